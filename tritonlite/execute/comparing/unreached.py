"""The stores and branches that no launch got to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set

from xdsl.ir import Block, Operation

from tritonlite.dialects import scf, tt, ttng

STORES = (
    tt.StoreOp,
    tt.AtomicStoreOp,
    tt.AtomicRMWOp,
    tt.AtomicCASOp,
    tt.DescriptorStoreOp,
    tt.DescriptorReduceOp,
    tt.DescriptorScatterOp,
    ttng.AsyncTMACopyLocalToGlobalOp,
    ttng.AsyncTMAReduceOp,
    ttng.AsyncTMAScatterOp,
)
"""The ops that write a kernel's results."""


def unreached(
    kernel: tt.FuncOp, functions: Mapping[str, tt.FuncOp], reached: Set[Block | Operation]
) -> Iterator[tuple[Operation, str]]:
    """Each place with the words for it. What lies inside a place that was not reached is not listed."""
    called = [each for each in functions.values() if each is not kernel and each.body.blocks[0] in reached]
    for function in (kernel, *called):
        for op in function.walk():
            if op.parent is not None and op.parent not in reached and op is not function:
                continue
            if isinstance(op, STORES) and op not in reached:
                yield op, f"this {op.name} stores nothing"
            if isinstance(op, scf.IfOp | scf.ForOp | scf.WhileOp | tt.FuncOp):
                for number, region in enumerate(op.regions):
                    for block in region.blocks:
                        if block not in reached and (place := _place(op, number, block)):
                            yield place


def _place(op: Operation, region: int, block: Block) -> tuple[Operation, str] | None:
    if block.first_op is block.last_op and block.last_op is not None and not block.last_op.operands:
        return None  # there is nothing in it to go wrong
    if isinstance(op, tt.FuncOp):
        return block.first_op or op, "the block that starts here is not entered"
    if isinstance(op, scf.IfOp):
        return op, f"the '{'else' if region else 'then'}' side of this scf.if is not taken"
    return op, f"the body of this {op.name} does not run"
