"""Arithmetic in 64 bits on data that has 32 or fewer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from xdsl.ir import Operation, SSAValue

from tritonlite.advice.finding import SlowRule, Waste, Work
from tritonlite.advice.instructions import instructions, is_f64, is_i64
from tritonlite.advice.names import listed, name_of
from tritonlite.advice.profile import Profile
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.types import shape_of

_MOVES = tt.LoadOp | tt.StoreOp | tt.AtomicRMWOp | ttg.LocalLoadOp | ttg.LocalAllocOp | ttg.LocalStoreOp
_DIVISIONS = arith.DivSIOp | arith.DivUIOp | arith.RemSIOp | arith.RemUIOp


def wastes(profile: Profile) -> Iterator[Waste]:
    """A kernel that loads or stores tiles of a 64-bit type means to compute in it."""
    moves = (op for op in profile.ops if isinstance(op, _MOVES))
    moved = [value for op in moves for value in (*op.operands, *op.results) if shape_of(value.type)]
    on_tiles = [op for op in profile.ops if op.results and shape_of(op.results[0].type) and not op.regions]
    doubles, longs = (
        [op for op in on_tiles if any(map(is_wide, (*op.operands, *op.results)))]
        for is_wide in (is_f64, is_i64)
    )
    if doubles and not any(map(is_f64, moved)):
        why, fix = "its operands are widened", "compute in tl.float32, and drop the .to(tl.float64)"
        if names := _given(profile, doubles, is_f64):
            why, fix = f"of {names}", f"narrow {names} first, with tl.cast(value, tl.float32)"
        cause = f"this arithmetic is done in 64-bit floats, though no tile in memory has them, because {why}"
        yield _waste(profile, doubles, cause, fix)
    if any(map(is_i64, moved)):
        longs = [op for op in longs if isinstance(op, _DIVISIONS)]
    if longs:
        why = f", because of {names}" if (names := _given(profile, longs, is_i64)) else ""
        fix = "compute each element's index in tl.int32, and add the 64-bit start to the pointer as a scalar"
        yield _waste(
            profile, longs, f"this integer arithmetic is done in 64 bits for every element{why}", fix
        )


def _given(profile: Profile, ops: Sequence[Operation], is_wide: Callable[[SSAValue], bool]) -> str:
    """The 64-bit arguments and loaded values that the ops are computed from."""
    sources = profile.addresses.sources(value for op in ops for value in op.operands)
    given = (
        value
        for value in sources
        if isinstance(value.owner, tt.LoadOp) or value in profile.function.arguments
    )
    names = [name_of(value) for value in given if is_wide(value)]
    return listed(names) if names else ""


def _waste(profile: Profile, ops: Sequence[Operation], cause: str, fix: str) -> Waste:
    def saved(op: Operation) -> Work:
        narrow = instructions(op, profile.addresses.known, profile.capability, narrowed=True)
        return profile.work(op).less(profile.issued(op, narrow)).times(profile.runs(op))

    each = {op: saved(op) for op in ops}
    costliest = max(each, key=lambda op: each[op].cycles)
    return Waste(SlowRule.WIDE_ARITHMETIC, costliest, cause, fix, Work.total(each.values()))
