"""`fast-convert`: narrow weights become bf16 or f16 two at a time, in a few instructions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.analysis.values.aliases import untethered
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.contraction import MAY_ROUND_DIFFERENTLY, fragile_ops
from tritonlite.analysis.values.facts import Range
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import bits_of, element_of, shape_of, with_element
from tritonlite.ir.flow import functions
from tritonlite.ir.target import compute_capability
from tritonlite.layout.linear import REGISTER
from tritonlite.passes.base import TritonPass
from tritonlite.passes.convert import sequences
from tritonlite.passes.convert.demotion import demote_products
from tritonlite.passes.convert.lookups import MAX_DEPTH, Lookup, Lookups
from tritonlite.passes.convert.moves import move_again, moves_behind
from tritonlite.passes.convert.sequences import BitField, Fp8, Half
from tritonlite.passes.convert.shifted import convert_shifted, shifted_word
from tritonlite.passes.convert.tables import half_of, has_rule
from tritonlite.passes.editing import Builder, erase_dead, replace
from tritonlite.passes.inline_asm import InlineAsm
from tritonlite.syntax.op import TritonOp

_FIRST_WITH_BF16 = 80
_FP8 = {"f8E4M3FN": Fp8.E4M3, "f8E5M2": Fp8.E5M2}
_INT_TO_FLOAT = (arith.SIToFPOp, arith.UIToFPOp)
_FLOAT_TO_FLOAT = (tt.FpToFpOp, arith.ExtFOp, arith.TruncFOp)


@dataclass(frozen=True)
class FastConvertPass(TritonPass):
    """Replaces conversions of int8, uint8, int4, uint4, e4m3 and e5m2 to bf16 or f16 by packed inline PTX.

    The shifts, masks, joins and constant zero points around a conversion go with it. The result is exact
    for every input. A faster conversion changes who wins a race, so the pass also repairs the
    hazards of a function that it changes.
    """

    name = "fast-convert"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            if convert_fast(list(function.walk())):
                from tritonlite.passes.hazards.repair import repair_hazards

                repair_hazards(function)


def convert_fast(ops: Iterable[Operation]) -> int:
    """Rewrites the narrow conversions among `ops`, given in program order, and counts them."""
    candidates = [op for op in ops if _may_end_a_conversion(op)]
    capability = (compute_capability(candidates[0]) or 0) if candidates else 0
    if capability < _FIRST_WITH_BF16:
        for cast in candidates:
            if isinstance(cast, (*_INT_TO_FLOAT, tt.FpToFpOp)):
                remark(cast, "not converted: the sequences need an NVIDIA target of sm_80 or later")
        return 0
    blocks = dict.fromkeys(op.parent for op in candidates if op.parent)
    fragile = fragile_ops(op for block in blocks for op in block.ops)
    for cast in candidates:
        if cast in fragile and isinstance(cast, (*_INT_TO_FLOAT, tt.FpToFpOp)):
            remark(cast, f"not converted: {MAY_ROUND_DIFFERENTLY}")
    candidates = [op for op in candidates if op not in fragile]
    lookups = Lookups()
    candidates = list(filter(_may_end_a_conversion, demote_products(candidates, lookups.values)))
    candidates = [new for op in candidates for new in _with_zero_point_apart(op, lookups)]
    found = [(op, lookups.of(op.results[0])) for op in candidates]
    # Last first: the longest chain wins, and takes with it the shorter ones that only it used.
    return sum(
        _rewrite(op, lookup, lookups.values, capability)
        for op, lookup in reversed(found)
        if op.parent is not None
    )


def _may_end_a_conversion(op: Operation) -> bool:
    if not (has_rule(op) or isinstance(op, tt.JoinOp | tt.FpToFpOp)):
        return False
    # Triton refuses an asm that packs more elements than its tensors have.
    return math.prod(shape_of(op.results[0].type)) > 1 and half_of(op.results[0].type) is not None


def _rewrite(op: Operation, lookup: Lookup | None, values: Values, capability: int) -> bool:
    half = half_of(op.results[0].type)
    assert half is not None
    fields = lookup.fields() if lookup else ()
    if lookup and fields and all(field.fits(half) for field in fields):
        if len(fields) == 1 and (shifted := shifted_word(lookup.source, fields[0], values)):
            new = convert_shifted(op, *shifted, fields[0], values, capability)
        else:
            new = _unpack_integers(op, lookup, fields, half, capability)
        what = " and ".join(f"bits {field.shift}..{field.shift + field.width - 1}" for field in fields)
    elif (fp8 := _fp8_source(op)) and capability >= sequences.FIRST_WITH_FP8:
        source, kind = fp8
        new, what = _inline(op, sequences.fp8_to_half(kind, _pack(source), half), source, 1), kind.value
    else:
        if isinstance(op, _INT_TO_FLOAT):
            remark(op, "not converted: its integers are not known to fit a byte")
        return False
    remark(op, f"converted {what} to {half.value}, two at a time")
    _replace_chain(op, new)
    return True


def _replace_chain(last: Operation, new: Operation) -> None:
    inputs = [value.owner for value in last.operands if isinstance(value.owner, Operation)]
    replace(last, new)
    erase_dead(inputs)


def _fp8_source(op: Operation) -> tuple[SSAValue, Fp8] | None:
    """Every fp8 number is exact in the wider floats, so a detour through them changes nothing."""
    for _ in range(MAX_DEPTH):
        if not isinstance(op, _FLOAT_TO_FLOAT) or len(op.operands) > 1:
            break
        source = untethered(op.operands[0])
        if bits_of(source.type) < 16:
            kind = _FP8.get(element_of(source.type).name)
            return (source, kind) if kind else None
        if not isinstance(source.owner, Operation):
            break
        op = source.owner
    return None


def _unpack_integers(
    op: Operation, lookup: Lookup, fields: Sequence[BitField], half: Half, capability: int
) -> Operation:
    source = lookup.source
    if bits_of(source.type) == 64:
        source = _cast(op, arith.TruncIOp, source, i32).results[0]
    if len(fields) == 1:
        sequence = sequences.field_to_half(fields[0], bits_of(source.type), _pack(source), half, capability)
        return _inline(op, sequence, source, 1)
    if bits_of(source.type) > 8:
        source = _cast(op, arith.TruncIOp, source, i8).results[0]
    # A byte is loaded zero-extended, so this costs nothing.
    source = _cast(op, arith.ExtUIOp, source, i32).results[0]
    nibbles = _inline(op, sequences.nibbles_to_halves(fields[0], fields[1], half, capability), source, 2)
    return _rearranged(op, nibbles, lookup.moves)


def _cast(anchor: Operation, kind: type[TritonOp], value: SSAValue, element: Attribute) -> Operation:
    return Builder(anchor).op(kind, src=value, element=element)


def _pack(source: SSAValue) -> int:
    """Four where a thread holds bytes in runs of four, and so loads them as words."""
    layout = known_layout(source.type)
    if layout is None or bits_of(source.type) != 8:
        return 2
    first_steps = layout.bases[REGISTER][:2]
    return 4 if (1, 2) in zip(*first_steps) else 2


def _inline(cause: Operation, sequence: InlineAsm, source: SSAValue, results: int) -> Operation:
    type = with_element(source.type, element_of(cause.results[0].type))
    return sequence.emit(Builder(cause), [source], [type] * results)


def _rearranged(anchor: Operation, start: Operation, moves: Iterable[Operation]) -> Operation:
    """Applies copies of `moves` to the results of `start`, which have another element type."""
    for move in moves:
        start = move_again(anchor, move, start.results)
    return start


def _with_zero_point_apart(op: Operation, lookups: Lookups) -> list[Operation]:
    """`float(weights - broadcast(zero))` becomes `float(weights) - broadcast(float(zero))`.

    That frees the weights' chain of its second input. It is exact if nothing wraps or rounds.
    """
    half = half_of(op.results[0].type)
    difference = untethered(op.operands[0]).owner
    if not (half and isinstance(op, arith.SIToFPOp) and isinstance(difference, arith.SubIOp)):
        return [op]
    zero, moves = moves_behind(difference.rhs, to_scalar=True)
    left, right = lookups.values.signed(difference.lhs), lookups.values.signed(zero)
    if not (
        any(isinstance(move, tt.BroadcastOp | tt.SplatOp) for move in moves)
        and lookups.of(difference.lhs)
        and left.minus(right).within(Range.signed(bits_of(zero.type)))
        and all(map(half.holds, (*left, *right, *left.minus(right))))
    ):
        return [op]
    element = element_of(op.result.type)
    weights, zeros = (_cast(op, arith.SIToFPOp, value, element) for value in (difference.lhs, zero))
    _replace_chain(op, arith.SubFOp.make(op, lhs=weights, rhs=_rearranged(op, zeros, moves).results[0]))
    return [cast for cast in (weights, zeros) if _may_end_a_conversion(cast)]
