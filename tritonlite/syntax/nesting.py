"""What is around an op, and what it brings into scope."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

_Op = TypeVar("_Op", bound=Operation)


def parents(op: Operation) -> Iterator[Operation]:
    """Innermost first."""
    while (parent := op.parent_op()) is not None:
        yield parent
        op = parent


def enclosing(op: Operation, *kinds: type[_Op]) -> _Op | None:
    """The innermost op around `op` that is of one of `kinds`."""
    return next((parent for parent in parents(op) if isinstance(parent, kinds)), None)


def defined_values(op: Operation) -> list[SSAValue]:
    """Its results, and the arguments of its own regions."""
    return [*op.results, *(arg for region in op.regions for block in region.blocks for arg in block.args)]
