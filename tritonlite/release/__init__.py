"""Triton releases. The modules beside this one list what each spells, accepts and can lower."""

from __future__ import annotations

import re
from enum import Enum
from typing import NamedTuple


class Release(Enum):
    """Oldest first. fbtriton 3.7 forks upstream 3.7, so a range that holds 3.7 holds it too."""

    V3_3 = "3.3"
    V3_4 = "3.4"
    V3_5 = "3.5"
    V3_6 = "3.6"
    FB3_7 = "3.7+fb"
    V3_7 = "3.7"
    V3_8 = "3.8"
    V3_9 = "3.9"

    def __str__(self) -> str:
        return self.value

    def has(self, capability: Capability) -> bool:
        return self in capability.releases

    @staticmethod
    def named(name: str | Release) -> Release:
        """Reads `3.6`, or a version as `triton.__version__` gives it: `3.6.0`, `3.7.4+fb`."""
        if isinstance(name, Release):
            return name
        match = re.fullmatch(r"(fbtriton-|triton-)?(\d+\.\d+)(?:\.\d[\w.]*)?(\+.*)?", name.strip())
        if match:
            forked = match[1] == "fbtriton-" or (match[3] or "").startswith("+fb")
            wanted = match[2] + ("+fb" if forked else "")
            for release in Release:
                if release.value == wanted:
                    return release
        known = ", ".join(release.value for release in Release)
        raise ValueError(f"unknown Triton release '{name}'; the known ones are {known}")


ALL_RELEASES = frozenset(Release)
_OLDEST_FIRST = tuple(Release)


def newest(releases: frozenset[Release]) -> Release:
    return max(releases, key=_OLDEST_FIRST.index)


def describe(releases: frozenset[Release]) -> str:
    return ", ".join(release.value for release in Release if release in releases)


class Capability(NamedTuple):
    """Something that only some releases spell, accept or can lower."""

    what: str
    releases: frozenset[Release]


def between(first: str, last: str) -> frozenset[Release]:
    start = Release.FB3_7 if first == "3.7" else Release(first)
    return frozenset(_OLDEST_FIRST[_OLDEST_FIRST.index(start) : _OLDEST_FIRST.index(Release(last)) + 1])


def since(first: str) -> frozenset[Release]:
    return between(first, _OLDEST_FIRST[-1].value)


def until(last: str) -> frozenset[Release]:
    return between(_OLDEST_FIRST[0].value, last)


def only(*names: str) -> frozenset[Release]:
    return frozenset(Release(name) for name in names)
