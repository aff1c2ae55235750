"""`narrow-loads`: a word that holds eight weights is loaded once, not eight times."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from math import prod

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.facts import AxisFacts
from tritonlite.analysis.values.signs import natural_indices
from tritonlite.analysis.values.trips import Trips
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.types import element_of, shape_of
from tritonlite.layout.linear import axis_bits
from tritonlite.layout.positions import same_bits
from tritonlite.passes.editing import replace
from tritonlite.passes.ttir.base import DotPass
from tritonlite.passes.ttir.operands import loads_of, made_from, shuffled_span
from tritonlite.passes.ttir.reindex import Reindexer, Selection, Skipped
from tritonlite.passes.ttir.writer import Writer
from tritonlite.syntax.nesting import enclosing
from tritonlite.syntax.rules import is_set
from tritonlite.wording import extents

_BY_ROW = arith.SubIOp | arith.ShRSIOp | arith.ShRUIOp
"""Their second operand, a zero point or a shift, is often the same in each row or column."""


@dataclass(frozen=True)
class NarrowLoadsPass(DotPass[tt.DotOp]):
    """Loads each packed word, scale and zero point behind a dot once, and repeats it in registers.

    The new load reads some of the addresses that the old one read, under the same mask.
    """

    name = "narrow-loads"

    def rewrite(self, dot: tt.DotOp) -> bool:
        values, narrowed = Values(natural_indices(dot)), False
        for load in loads_of([dot.a, dot.b], with_indices=True):
            try:
                # What the dot tells of signs holds only where the dot runs.
                narrowed |= _narrow(load, values if load.parent is dot.parent else Values())
            except Skipped as reason:
                remark(load, f"not narrowed: {reason}")
        return _narrow_integers(dot, values) or narrowed


def _narrow(load: tt.LoadOp, values: Values) -> bool:
    shape = shape_of(load.result.type)
    if shape != shape_of(load.ptr.type):
        return False
    kept = values.of(load.ptr).varies
    if prod(shape) == 1 << kept.bit_count():
        if kept & ~_without_negative_dividends(load).varies:
            raise Skipped(
                "it divides an index that may be negative; "
                "before the loop, `tl.assume(start >= 0)` of the index's start rules that out"
            )
        return False
    if is_set(load.is_volatile):
        raise Skipped("it is volatile")
    # Where a mask can only turn off along a run, the first of the run is read whenever any is.
    kept |= values.of(load.mask).rises if load.mask else 0
    bits = tuple(bit for bit in same_bits(shape) if bit & kept)
    selection = Selection.of(tuple(1 << (sum(axis) & kept).bit_count() for axis in axis_bits(shape)), bits)
    if selection.shape == shape:
        raise Skipped("its mask may differ between elements that have one address")
    writer, loop = Writer(load), enclosing(load, scf.ForOp)
    reindexer = Reindexer(writer, values, Trips(loop) if loop else None)
    once = reindexer.load(load, selection)
    back = tuple(1 << bits.index(bit) if bit & kept else 0 for bit in same_bits(shape))
    whole = writer.rearrange(once, back, shape)
    if load.mask and any(values.of(used).varies & ~kept for used in load.operands[1:]):
        other = load.other or writer.constant(0, load.result.type)
        whole = writer.make(arith.SelectOp, condition=load.mask, true_value=whole, false_value=other)
    remark(load, f"loads {extents(selection.shape)} elements for {extents(shape)}, each address once")
    replace(load, whole)
    return True


def _without_negative_dividends(load: tt.LoadOp) -> AxisFacts:
    """What would be known of its addresses then."""
    function = enclosing(load, tt.FuncOp) or load
    return Values({op.lhs for op in function.walk() if isinstance(op, arith.DivSIOp)}).of(load.ptr)


def _narrow_integers(dot: tt.DotOp, values: Values) -> bool:
    """Computes shifts and zero points once for all the rows that share them.

    `(pid * 64 + r) % 8 * 4` is then spelt without `pid`, so that `fast-convert` can tell what it is.
    """
    span, changed = shuffled_span(dot), False
    for value in made_from([dot.a, dot.b]):
        op = value.owner
        if isinstance(op, _BY_ROW) and op.parent is dot.parent and _is_wasteful(old := op.rhs, values):
            with suppress(Skipped):
                op.operands[1] = _once_for_all(old, values, Writer(op))
            if shuffled_span(dot) != span:
                op.operands[1] = old
            changed |= op.rhs is not old
    return changed


def _once_for_all(value: SSAValue, values: Values, writer: Writer) -> SSAValue:
    facts, shape = values.of(value), shape_of(value.type)
    if facts.is_known:
        return writer.spread(writer.counted(facts, shape, element_of(value.type)), shape)
    bits = tuple(bit if sum(axis) & facts.varies else 0 for axis in axis_bits(shape)[::-1] for bit in axis)
    return Reindexer(writer, values).whole(value, Selection.of(shape, bits))


def _is_wasteful(value: SSAValue, values: Values) -> bool:
    facts, shape = values.of(value), shape_of(value.type)
    parts = made_from([value]) if shape else []
    if facts.is_known and not all(
        isinstance(part.owner, tt.MakeRangeOp | arith.ConstantOp) or _has_operands(part) for part in parts
    ):
        return True
    source = value.owner.src if isinstance(value.owner, tt.BroadcastOp | tt.SplatOp) else value
    needed = prod(size for size, axis in zip(shape, axis_bits(shape)) if sum(axis) & facts.varies)
    return facts.constant is None and needed < prod(shape_of(source.type))


def _has_operands(value: SSAValue) -> bool:
    return isinstance(value.owner, Operation) and bool(value.owner.operands)
