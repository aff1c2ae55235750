"""Searching a graph that a function spells out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def reached(starts: Iterable[_Node], step: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
    """The starts and all that steps lead to, each once, nearest first. `step` is asked once for each."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for other in step(node):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
