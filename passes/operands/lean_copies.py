"""Hides from LLVM how the masks and pointers of a loop's `cp.async`s are made, where it would do worse.

It turns each `and` of a mask into a select on the copy's size, which ptxas compares with zero again. And it
takes each thread's column out of a tile of pointers, to add it back on every trip.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue, Use

from tritonlite.analysis.values.aliases import MASK_TETHER_ASM, POINTER_TETHER_ASM, is_uniform, untethered
from tritonlite.analysis.values.trips import Trips, is_carried
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.types import bits_of, encoding_of
from tritonlite.layout.encodings import Blocked
from tritonlite.passes.editing import Builder, set_operands
from tritonlite.passes.inline_asm import InlineAsm
from tritonlite.passes.ttir.hints import promise_aligned_runs, promise_equal_runs, promises_alignment
from tritonlite.syntax.rules import int_of

_MASK, _POINTER = InlineAsm(MASK_TETHER_ASM, "=b,b"), InlineAsm(POINTER_TETHER_ASM, "=l,l")


def lean_copies(loop: scf.ForOp) -> None:
    """Triton reads a copy's width off its operands, so each tether promises the width it states."""
    trips = Trips(loop)
    for copy in [op for op in loop.body.block.ops if isinstance(op, ttg.AsyncCopyGlobalToLocalOp)]:
        layout = encoding_of(copy.src.type)
        if copy.contiguity is None or (run := int_of(copy.contiguity)) < 2 or not isinstance(layout, Blocked):
            continue
        axis, has_changed = layout.order[0], False
        if copy.mask is not None and _is_conjunction(copy.mask):
            mask = _tethered(_MASK, copy.mask, copy)
            promise_equal_runs(mask, axis, run)
            set_operands(copy, mask=mask.results[0])
            has_changed = True
        pointers = copy.src
        if isinstance(widening := pointers.owner, tt.ExpandDimsOp) and axis != int_of(widening.axis):
            pointers, axis = widening.src, axis - (axis > int_of(widening.axis))
        if use := _start_of(pointers, trips):
            start = _tethered(_POINTER, use.operation.operands[use.index], loop)
            # An author's promise about the sum says nothing of the start, and Triton needs no other.
            alignment = 1 if promises_alignment(pointers) else run * bits_of(copy.dst.type) // 8
            promise_aligned_runs(start, axis, run, alignment)
            use.operation.operands[use.index] = start.results[0]
            has_changed = True
        if has_changed:
            remark(copy, "tethered this copy's mask or pointers, which then take fewer instructions")


def _tethered(asm: InlineAsm, value: SSAValue, before: Operation) -> Operation:
    return asm.emit(Builder(before), [value], [value.type])


def _is_conjunction(mask: SSAValue) -> bool:
    return isinstance(mask.owner, arith.AndIOp)


def _start_of(pointers: SSAValue, trips: Trips) -> Use | None:
    """The use of the tile that they start from, if they move as a whole and serve one copy alone."""
    step, loop = pointers.owner, trips.loop
    if not (isinstance(step, tt.AddPtrOp) and step.parent is loop.body.block and is_uniform(step.offset)):
        return None
    if is_carried(carried := step.ptr, loop):
        index = carried.index - 1
        use, users = Use(loop, len(loop.operands) - len(loop.init_args) + index), 2
        is_alone = carried.has_one_use() and not loop.results[index].first_use
        fits = is_alone and trips.following(carried) is pointers
    else:
        use, users, fits = Use(step, 0), 1, not loop.is_ancestor(step.ptr.owner)
    start = use.operation.operands[use.index]
    return use if fits and pointers.uses.get_length() == users and untethered(start) is start else None
