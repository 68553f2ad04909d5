"""The exception by which a plugin tells aloft what went wrong."""

from wit_world.imports.types import Error, ErrorKind, ErrorScope


class CloudError(Exception):
    """The kind says what aloft should do next, and the scope how much is ruled out."""

    def __init__(
        self,
        kind: ErrorKind,
        scope: ErrorScope,
        message: str,
        hint: str | None = None,
        retry_after_ms: int | None = None,
    ) -> None:
        super().__init__(message)
        self.error = Error(kind, scope, message, hint, retry_after_ms, [])


def unsupported(message: str) -> CloudError:
    return CloudError(ErrorKind.UNSUPPORTED, ErrorScope.ACCOUNT, message)


def unclear(changes: bool, message: str) -> CloudError:
    """For a request with no usable answer. If it changes something, it may have been carried out."""
    return CloudError(ErrorKind.OUTCOME_UNKNOWN if changes else ErrorKind.TRANSIENT, ErrorScope.REGION, message)
