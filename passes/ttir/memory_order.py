"""Keeps the order of a kernel's loads and stores where only Triton's choices for the old TTIR had kept it.

Triton pipelines innermost loops, and takes past anything each load that it can copy, as it may a new one.
An outer loop becomes innermost if it is flattened, or if the one inside has a single trip. And a thread
that reads back its own store needs no barrier, until the two get different layouts.
"""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.aliases import pointers_behind
from tritonlite.analysis.values.trips import known_trips
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, gpu, scf, tt
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import shape_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.passes.editing import Builder, op_after
from tritonlite.passes.ttir.operands import TtirDot, is_warp_specialized
from tritonlite.passes.ttir.stages import FLATTEN, STAGES, is_remainder, ordering_in

_ATOMICS = tt.AtomicRMWOp | tt.AtomicCASOp
_WRITES = tt.StoreOp | _ATOMICS | tt.CallOp


class MemoryOrder:
    """Of the loops and accesses under `root`, as a pass finds them."""

    def __init__(self, root: Operation) -> None:
        self._root = root
        self._outer = {op for op in root.walk() if isinstance(op, scf.ForOp) and _has_lasting_loops(op)}

    def keep(self) -> None:
        """Once the loads, the loops or the count of warps have changed."""
        for loop in [op for op in self._root.walk() if isinstance(op, scf.ForOp)]:
            if STAGES in loop.attributes or FLATTEN in loop.attributes or _has_dot(loop):
                _keep_trips_apart(loop, is_outer=loop in self._outer and _has_lasting_loops(loop))
        if not is_warp_specialized(self._root):  # Triton could not divide a loop with a barrier
            for write in list(_writes_to_shared_pointers(self._root)):
                _put_between_barriers(write)


def _keep_trips_apart(loop: scf.ForOp, *, is_outer: bool) -> None:
    held = {key: value for key, value in loop.attributes.items() if key != FLATTEN}
    held |= {} if is_outer else {STAGES: IntegerAttr(1, i32)}
    if held != loop.attributes and (reason := ordering_in(loop)):
        remark(loop, f"copies no tile ahead of its own trip: {reason}")
        loop.attributes = held


def _writes_to_shared_pointers(root: Operation) -> Iterator[Operation]:
    """Those through an argument that another access goes through too."""
    ops = list(root.walk())
    links = Links(ops)
    behind = {op: pointers_behind(op.operands, links) for op in ops if isinstance(op, tt.LoadOp | _WRITES)}
    for write, pointers in behind.items():
        others = (op for op in behind if op is not write and not pointers.isdisjoint(behind[op]))
        if isinstance(write, _WRITES) and any(_meet_by_layouts(write, op) for op in others):
            yield write


def _meet_by_layouts(*accesses: Operation) -> bool:
    has_layout = any(isinstance(op, tt.CallOp) or shape_of(op.operands[0].type) for op in accesses)
    return has_layout and not all(isinstance(op, _ATOMICS) for op in accesses)


def _put_between_barriers(write: Operation) -> None:
    for place, step in ((write, "prev_op"), (op_after(write), "next_op")):
        beside: Operation | None = getattr(write, step)
        while beside and is_pure(beside) and not beside.regions:
            beside = getattr(beside, step)
        if not (beside and beside.name.endswith(".barrier")):
            Builder(place).op(gpu.BarrierOp)


def _has_dot(loop: Operation) -> bool:
    return any(isinstance(op, TtirDot) for op in loop.walk())


def _has_lasting_loops(outer: scf.ForOp) -> bool:
    """One without a dot may be invariant, and so be moved out."""
    inner = [op for op in outer.body.block.ops if isinstance(op, scf.ForOp | scf.WhileOp) and _has_dot(op)]
    counted = [op for op in inner if isinstance(op, scf.ForOp) and not is_remainder(op)]
    return bool(counted or any(isinstance(op, scf.WhileOp) for op in inner)) and all(map(_lasts, counted))


def _lasts(loop: scf.ForOp) -> bool:
    """Triton also counts the trips from `start` to `start + 128`."""
    if (known := known_trips(loop)) is not None:
        return known > 1
    return _unknowns_in(loop.upper_bound) != _unknowns_in(loop.lower_bound)


def _unknowns_in(bound: SSAValue) -> set[SSAValue]:
    def operands(value: SSAValue) -> list[SSAValue]:
        op = value.owner
        return list(op.operands) if isinstance(op, Operation) and op.dialect_name() == "arith" else []

    parts = reached([bound], operands)
    return {part for part in parts if not operands(part) and arith.constant_value(part) is None}
