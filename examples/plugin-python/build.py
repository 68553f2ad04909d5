"""Builds acme.wasm: plugin.py as a component, with the manifest and any list prices inside it."""

import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).absolute().parent
OUTPUT = HERE / "acme.wasm"
SECTIONS = {"aloft:manifest": HERE / "manifest.toml", "aloft:prices": HERE / "prices.toml"}


def sized(data: bytes) -> bytes:
    """The data after its length, in WebAssembly's encoding of numbers."""
    length, prefix = len(data), bytearray()
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + data


def main() -> None:
    tool = shutil.which("componentize-py") or shutil.which("componentize-py", path=Path(sys.executable).parent)
    if tool is None:
        sys.exit("componentize-py is not installed: run `pip install -r requirements.txt`")
    command = [tool, "--quiet", "-d", "wit", "-w", "provider", "componentize", "plugin", "-o", OUTPUT.name]
    # componentize-py follows no link out of a folder, and the SDK may be one.
    for folder in dict.fromkeys([(HERE / "aloft_sdk").resolve().parent, HERE.resolve()]):
        command += ["--python-path", str(folder)]
    if subprocess.run(command, cwd=HERE, check=False).returncode != 0:
        sys.exit("the build failed")
    with OUTPUT.open("ab") as component:
        for name, source in SECTIONS.items():
            if source.exists():
                component.write(b"\0" + sized(sized(name.encode()) + source.read_bytes()))
    print(f"Built {OUTPUT.name}")


if __name__ == "__main__":
    main()
