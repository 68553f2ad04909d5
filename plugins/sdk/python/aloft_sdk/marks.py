"""Writing marks into names and tags, and reading them back."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from wit_world.imports.types import Marks, Site

MARKS = "([0-9a-f]{8})-([0-9a-f]{6})-([0-9a-f]{4})"
TAGS = ("aloft-owner", "aloft-cluster", "aloft-attempt")


class Name(NamedTuple):
    marks: Marks
    suffix: str


def name(site: Site, suffix: str, longest: int) -> str:
    """`aloft-NAME-OWNER-CLUSTER-ATTEMPT-SUFFIX`. Only the cluster's name is cut to fit."""
    tail = f"{site.marks.owner}-{site.marks.cluster}-{site.marks.attempt}-{suffix}".rstrip("-")
    room = max(0, longest - len(f"aloft--{tail}"))
    readable = re.sub("[^A-Za-z0-9]", "-", site.cluster_name)[:room].strip("-").lower()
    return "-".join(part for part in ("aloft", readable, tail) if part)


def read_name(text: str) -> Name | None:
    """None unless `name` made it."""
    found = re.fullmatch(f"aloft-(?:.*-)?{MARKS}(?:-(.*))?", text)
    return Name(Marks(found[1], found[2], found[3]), found[4] or "") if found else None


def tags(marks: Marks) -> dict[str, str]:
    return dict(zip(TAGS, (marks.owner, marks.cluster, marks.attempt), strict=True))


def read_tags(given: Mapping[str, str]) -> Marks | None:
    """None unless all three marks are there, well formed."""
    found = re.fullmatch(MARKS, "-".join(given.get(tag, "") for tag in TAGS))
    return Marks(found[1], found[2], found[3]) if found else None
