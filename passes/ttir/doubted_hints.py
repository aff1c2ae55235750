"""Keeps new layouts from relying on an author's hint, which may be false and harmless in the old ones."""

from __future__ import annotations

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation, SSAValue

from tritonlite.advice.assumptions import pointee_bytes
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.integers import CONSTANCY, CONTIGUITY, DIVISIBILITY, HINTS, hint_numbers
from tritonlite.analysis.values.shapes import copied_from
from tritonlite.analysis.values.signs import natural_indices
from tritonlite.dialects import arith, tt
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import element_of, shape_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import handed_from
from tritonlite.layout.banks import MAX_VECTOR_BYTES
from tritonlite.layout.linear import axis_bits
from tritonlite.passes.ttir.hints import deny_runs, drop_hints, tell_of_runs
from tritonlite.passes.ttir.operands import made_from, matrix_dots

_WRAPS = arith.RemSIOp | arith.RemUIOp | arith.MinSIOp | arith.MinUIOp
_ACCESSES = tt.LoadOp | tt.StoreOp | tt.AtomicRMWOp


def doubt_hints(root: Operation) -> bool:
    """Returns whether anything changed.

    Authors call `rows % M` contiguous and aligned, which is false at a ragged edge, so that hint is cut down.
    A tile may need any other for its vectors. A single row or column can do without them.
    """
    hinted = [op for op in root.walk() if op.results and any(key in op.attributes for key in HINTS)]
    if not hinted:
        return False
    values = Values({index for dot in matrix_dots(root) for index in natural_indices(dot)})
    unproven = {op for op in hinted if _has_unproven_hint(op, values)}
    wrapped = {op for op in unproven if CONTIGUITY in op.attributes and _is_from_a_wrap(op, values)}
    for op in wrapped:
        _keep_runs_of_divisors(op)
    unproven = {op for op in unproven if _has_unproven_hint(op, values)}
    rows = [op for op in root.walk() if _accesses_a_row(op) and _relies_on(op, unproven)]
    pointers = reached(
        [op.operands[0] for op in rows], lambda value: [*handed_from(value), *copied_from(value)]
    )
    for value in pointers:
        if isinstance(value.owner, Operation) and not value.owner.regions and shape_of(value.type):
            deny_runs(value.owner)
    return bool(wrapped or rows)


def _keep_runs_of_divisors(op: Operation) -> None:
    """Triton finds those of one remainder by itself, whatever its dividend's sign, but not those of two."""
    makers = (value.owner for value in made_from(op.results) if shape_of(value.type))
    dividends = {maker.lhs for maker in makers if isinstance(maker, arith.RemSIOp | arith.RemUIOp)}
    drop_hints(op)
    if len(dividends) > 1 and isinstance(element_of(op.results[0].type), IntegerType):
        tell_of_runs(op, Values(dividends).of(op.results[0]))


def _has_unproven_hint(op: Operation, values: Values) -> bool:
    value = op.results[0]
    shape, facts, unit = shape_of(value.type) or (1,), values.of(value), pointee_bytes(value.type)
    runs, multiples, equals = (
        hint_numbers(op.attributes.get(key), len(shape)) for key in (CONTIGUITY, DIVISIBILITY, CONSTANCY)
    )
    for axis, bits in enumerate(axis_bits(shape)):
        run = min(runs[axis], shape[axis]) if runs else facts.contiguity(shape, axis)
        if run > facts.contiguity(shape, axis):
            return True
        if multiples and facts.run_alignment(bits[: run.bit_length() - 1]) * unit % max(multiples[axis], 1):
            return True
        if equals and min(equals[axis], shape[axis]) > facts.constancy(shape, axis):
            return True
    return False


def _is_from_a_wrap(op: Operation, values: Values) -> bool:
    """A `tl.where` is one too, unless it chooses between whole vectors."""

    def wraps(index: SSAValue) -> bool:
        maker, shape = index.owner, shape_of(index.type)
        if isinstance(maker, arith.SelectOp) and shape_of(maker.condition.type):
            runs = (values.of(maker.condition).constancy(shape, axis) for axis in range(len(shape)))
            return any(run < min(size, MAX_VECTOR_BYTES) for run, size in zip(runs, shape))
        return isinstance(maker, _WRAPS) and bool(shape)

    return any(map(wraps, made_from(op.results)))


def _accesses_a_row(op: Operation) -> bool:
    return isinstance(op, _ACCESSES) and sum(size > 1 for size in shape_of(op.operands[0].type)) == 1


def _relies_on(access: Operation, hinted: set[Operation]) -> bool:
    def sources(value: SSAValue) -> list[SSAValue]:
        op = value.owner
        is_computed = isinstance(op, Operation) and is_pure(op) and not op.regions
        return list(op.operands if isinstance(op, Operation) and is_computed else handed_from(value))

    assert isinstance(access, _ACCESSES)
    inputs = reached([access.operands[0], *filter(None, [access.mask])], sources) if hinted else ()
    return any(value.owner in hinted for value in inputs)
