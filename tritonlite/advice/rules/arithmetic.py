"""Arithmetic in 64 bits on data that has 32 or fewer."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from tritonlite.advice.finding import SlowRule, Waste, Work
from tritonlite.advice.instructions import instructions, is_f64, is_i64
from tritonlite.advice.names import listed, name_of
from tritonlite.advice.profile import Profile
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.types import shape_of

_DIVISIONS = arith.DivSIOp | arith.DivUIOp | arith.RemSIOp | arith.RemUIOp


def wastes(profile: Profile) -> Iterator[Waste]:
    """Doubles that are loaded or stored are meant. So are the sums and products of 64-bit offsets."""
    moved = (
        op for op in profile.ops if isinstance(op, tt.LoadOp | tt.StoreOp | tt.AtomicRMWOp | ttg.LocalLoadOp)
    )
    is_meant = any(
        is_f64(value) and shape_of(value.type) for op in moved for value in (*op.operands, *op.results)
    )
    tensors = [op for op in profile.ops if op.results and shape_of(op.results[0].type)]
    doubles = [] if is_meant else [op for op in tensors if any(map(is_f64, (*op.operands, *op.results)))]
    if doubles:
        makers = _given(profile, doubles, is_float=True)
        why, fix = "its operands are widened", "compute in tl.float32, and drop the .to(tl.float64)"
        if makers:
            names = listed(map(name_of, makers))
            why, fix = f"{names} is an f64", f"narrow {names} first, with tl.cast(value, tl.float32)"
        cause = f"this arithmetic is done in 64-bit floats, though no tile in memory has them, because {why}"
        yield _waste(profile, doubles, cause, fix)
    for op in tensors:
        if isinstance(op, _DIVISIONS) and is_i64(op.results[0]):
            makers = _given(profile, [op], is_float=False)
            why = f", because of {listed(map(name_of, makers))}" if makers else ""
            fix = "divide indices as tl.int32, and widen with .to(tl.int64) only to multiply by a stride"
            yield _waste(profile, [op], f"this division of indices is done in 64 bits{why}", fix)


def _given(profile: Profile, ops: list[Operation], *, is_float: bool) -> list[SSAValue]:
    """The 64-bit arguments and loaded scalars that the ops are computed from."""
    sources = profile.addresses.sources(value for op in ops for value in op.operands)
    return [
        value
        for value in sources
        if (is_f64 if is_float else is_i64)(value)
        and (isinstance(value.owner, tt.LoadOp) or value in profile.function.arguments)
    ]


def _waste(profile: Profile, ops: list[Operation], cause: str, fix: str) -> Waste:
    def saved(op: Operation) -> Work:
        narrow = instructions(op, profile.addresses.known, profile.capability, narrowed=True)
        return profile.work(op).less(profile.issued(op, narrow)).times(profile.runs(op))

    each = {op: saved(op) for op in ops}
    costliest = max(each, key=lambda op: each[op].cycles)
    return Waste(SlowRule.WIDE_ARITHMETIC, costliest, cause, fix, Work.total(each.values()))
