"""Where Triton's own passes leave IR that does not compute what the kernel says."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple, TypeVar

from xdsl.ir import Operation, Region, SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.analysis.values.trips import guarded_end
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.types import as_tensor, encoding_of, shape_of
from tritonlite.graphs import reached
from tritonlite.layout.encodings import DotOperand, NvidiaMma
from tritonlite.layout.linear import REGISTER, LinearLayout
from tritonlite.syntax.rules import int_of

_Op = TypeVar("_Op", bound=Operation)

THREADS_PER_ROW = 4
"""Of an operand of `mma.sync`."""
_TASK = "async_task_id"
"""Marks what Triton's own warp specialization for Hopper has placed."""


def overlong_run(dot: tt.DotOp) -> int | None:
    """The K that the threads of a row hold, if the dot has less. They hold copies, and each is added."""
    held = encoding_of(dot.a.type)
    if not (isinstance(held, DotOperand) and isinstance(held.parent, NvidiaMma)):
        return None
    run = THREADS_PER_ROW * held.k_width
    return run if run > shape_of(dot.a.type)[-1] else None


class EarlyStart(NamedTuple):
    """Of the loops that take the trips which unrolling leaves over. Loops over one range share it."""

    first: SSAValue | None
    """Of the whole range. None for 0."""
    users: list[scf.ForOp | arith.SubIOp]
    """Such a loop, or its length if it was flattened."""


def early_starts(count: arith.DivUIOp) -> Iterator[EarlyStart]:
    """Triton counts the trips of a loop that it unrolls by this unsigned division.

    Its dividend is negative for a range that ends a step before it starts. The left-over loop then starts
    before the range, and runs.
    """
    if isinstance(count.lhs.owner, arith.MaxSIOp):
        return
    for start, first in _rounded_ends(count):
        if any(user.location == count.location for user in _users(start, scf.ForOp, arith.SubIOp)):
            loops = [op for op in _users(start, scf.ForOp) if op.lower_bound is start and not guarded_end(op)]
            ends = {op: op.upper_bound for op in loops}
            lengths = {op: op.lhs for op in _users(start, arith.SubIOp) if op.rhs is start and _is_length(op)}
            users = [op for op, end in (*ends.items(), *lengths.items()) if not _is_at_least(end, first)]
            if users:
                yield EarlyStart(first, users)


def _is_length(difference: arith.SubIOp) -> bool:
    """Of a flattened loop, which multiplies its trips by those of the loop inside."""
    return bool(_users(difference.result, arith.CeilDivSIOp, arith.MulIOp))


def _rounded_ends(count: arith.DivUIOp) -> Iterator[tuple[SSAValue, SSAValue | None]]:
    """Each `first + (count - count % factor) * step`, with its `first`."""
    for whole in _users(count.result, arith.SubIOp):
        if isinstance(rest := whole.rhs.owner, arith.RemSIOp) and rest.lhs is whole.lhs is count.result:
            for span in (op.result for op in _users(whole.result, arith.MulIOp)):
                yield span, None
                yield from (
                    (op.result, op.lhs if op.rhs is span else op.rhs) for op in _users(span, arith.AddIOp)
                )


def _users(value: SSAValue, *kinds: type[_Op]) -> list[_Op]:
    return [use.operation for use in value.uses if isinstance(use.operation, kinds)]


def _is_at_least(end: SSAValue, first: SSAValue | None) -> bool:
    floors = end.owner.operands if isinstance(end.owner, arith.MaxSIOp) else ()
    return first in floors if first else 0 in map(arith.constant_value, floors)


def inexact_empty_test(branch: scf.IfOp) -> arith.CmpIOp | None:
    """For a flattened pair of loops, the test that picks the form whose inner loop is empty.

    It asks for a count of exactly 0. The other form runs one trip for a negative count.
    """
    test = branch.condition.owner
    if not isinstance(test, arith.CmpIOp) or test.location != branch.location:
        return None
    if int_of(test.predicate) != CmpIPredicate.EQ or arith.constant_value(test.rhs) != 0:
        return None
    floors = (use.operation for use in test.lhs.uses if isinstance(use.operation, arith.MaxSIOp))
    is_fused = any(
        op.parent_region() is branch.regions[1] and arith.constant_value(op.rhs) == 1 for op in floors
    )
    return test if is_fused and _is_from_a_difference(test.lhs) else None


def _is_from_a_difference(length: SSAValue) -> bool:
    """Every persistent GEMM has such a test, and its K is taken not to be negative."""
    return any(isinstance(value.owner, arith.SubIOp) for value in _sources([length]))


def _sources(values: list[SSAValue]) -> list[SSAValue]:
    return list(
        reached(values, lambda value: op.operands if isinstance(op := value.owner, Operation) else ())
    )


def unpacked_layout(op: ttg.Fp4ToFpOp) -> LinearLayout | None:
    """The one that Triton gives the result, if its type says another. A byte fills two registers in a row."""
    packed, stated, axis = known_layout(op.src.type), known_layout(op.result.type), int_of(op.axis)
    if packed is None or stated is None:
        return None
    unit = tuple(int(dim == axis) for dim in range(len(stated.shape)))
    bases = {
        name: [tuple(value << step for value, step in zip(basis, unit)) for basis in vectors]
        for name, vectors in packed.bases.items()
    }
    made = LinearLayout.from_bases(bases | {REGISTER: [unit, *bases[REGISTER]]}, stated.shape)
    return None if made.bases == stated.bases else made


def repeated_partitions(team: ttg.WarpSpecializeOp) -> bool:
    """Triton could not halve the tile, and gave both consumers all of it."""

    def work(region: Region) -> list[object]:
        return [(op.name, op.properties) for op in region.walk()]

    return any(first == second for first, second in combinations(map(work, _consumers(team)), 2))


def offsets_added_twice(team: ttg.WarpSpecializeOp) -> list[arith.AddIOp]:
    """Triton moves the second consumer's rows both in a descriptor's coordinate and in each `tl.arange`.

    It replaces the coordinate wherever that is used, so a tensor of indices that is made of it gets both.
    """
    offsets = [*map(_offsets_in_tensors, _consumers(team))]
    counts = [Counter(arith.constant_value(add.rhs) for add in each) for each in offsets]
    return [
        add
        for adds, own in zip(offsets, counts)
        for add in adds
        if arith.constant_value(add.rhs) in own - counts[0]
    ]


def _consumers(team: ttg.WarpSpecializeOp) -> list[Region]:
    return [
        region for region in team.partition_regions if any(_TASK in op.attributes for op in region.walk())
    ]


def _offsets_in_tensors(region: Region) -> list[arith.AddIOp]:
    """The sums of a scalar and a constant that tensors are computed from."""
    splats = [op.src for op in region.walk() if isinstance(op, tt.SplatOp)]
    sources = _sources(splats)
    sums = (value.owner for value in sources if as_tensor(value.type) is None)
    return [op for op in sums if isinstance(op, arith.AddIOp) and arith.constant_value(op.rhs) is not None]
