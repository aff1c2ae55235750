"""The loops and partitions around an op, within its function."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.dialects import scf, tt, ttg
from tritonlite.syntax.nesting import parents

LOOP = scf.ForOp | scf.WhileOp


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first, up to and without its function."""
    return takewhile(lambda parent: not isinstance(parent, tt.FuncOp), parents(op))


def loop_of(op: Operation) -> Operation | None:
    """The innermost loop around `op`."""
    return next((parent for parent in ancestors(op) if isinstance(parent, LOOP)), None)


def block_of(value: SSAValue) -> Block:
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    assert block is not None
    return block


def op_of(value: SSAValue) -> Operation:
    """The op that has the value as a result, or as an argument of one of its blocks."""
    op = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    assert op is not None
    return op


def team_of(op: Operation) -> tuple[ttg.WarpSpecializeOp, Region] | tuple[None, None]:
    """The `warp_specialize` around `op`, and the default region or partition that holds it."""
    for inner in (op, *ancestors(op)):
        parent, region = inner.parent_op(), inner.parent_region()
        if isinstance(parent, ttg.WarpSpecializePartitionsOp):
            parent = parent.parent_op()
        if isinstance(parent, ttg.WarpSpecializeOp) and region is not None:
            return parent, region
    return None, None
