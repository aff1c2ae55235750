"""Keeps the rounding of an accumulator behind the wait for its wgmmas.

CUDA 12's ptxas joins two roundings to 16 bits into one instruction, forgets that they come after a wait, and
may issue it before. It does not do so to a rounding that the PTX already makes in pairs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import BFloat16Type
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout, renames_registers
from tritonlite.analysis.values.trips import known_trips
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.enums import RoundingMode
from tritonlite.dialects.types import bits_of, element_of, encoding_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import handed_to
from tritonlite.layout.encodings import DotOperand, NvmmaShared
from tritonlite.layout.linear import REGISTER
from tritonlite.passes.editing import Builder, replace
from tritonlite.passes.inline_asm import InlineAsm
from tritonlite.sync.running_dots import Dot, Wait
from tritonlite.syntax.rules import int_of, is_set

Cast = arith.TruncFOp | tt.FpToFpOp
_SUFFIXES = {RoundingMode.RTNE: "rn", RoundingMode.RTZ: "rz"}


def round_in_pairs(root: Operation) -> None:
    for cast in _users_of_registers([sums for op in root.walk() for sums in _awaited(op)]):
        if isinstance(cast, Cast) and (mode := _suffix(cast)) and _may_be_single(cast):
            remark(cast, "rounded in pairs, which keeps ptxas from doing so before the wgmmas have ended")
            half = "bf16" if isinstance(element_of(cast.result.type), BFloat16Type) else "f16"
            pairs = InlineAsm(f"cvt.{mode}.{half}x2.f32 $0, $2, $1;", "=r,f,f", pack=2)
            replace(cast, pairs.emit(Builder(cast), [cast.src], [cast.result.type]))


def _awaited(op: Operation) -> Sequence[SSAValue]:
    """Triton itself puts a wait behind a dot that is not asynchronous."""
    return op.results if isinstance(op, Wait) or (isinstance(op, Dot) and not is_set(op.is_async)) else ()


def _users_of_registers(values: Sequence[SSAValue]) -> list[Operation]:
    def renamed(value: SSAValue) -> Iterator[SSAValue]:
        for use in value.uses:
            if renames_registers(use.operation):
                yield from use.operation.results
            elif _ends_a_loop_that_may_be_unrolled(use.operation):
                yield from handed_to(use.operation, use.index)

    users = (use.operation for value in reached(values, renamed) for use in value.uses)
    return list(dict.fromkeys(user for user in users if not renames_registers(user)))


def _ends_a_loop_that_may_be_unrolled(op: Operation) -> bool:
    """What follows any other loop is behind a branch, and ptxas leaves it there."""
    loop = op.parent_op()
    return isinstance(loop, scf.ForOp) and op is loop.terminator and known_trips(loop) is not None


def _suffix(cast: Cast) -> str | None:
    """PTX's name for its rounding. Triton writes a `truncf` only for the nearest."""
    if isinstance(cast, arith.TruncFOp):
        return "rn" if cast.rounding is None else None
    return _SUFFIXES.get(RoundingMode(int_of(cast.rounding, RoundingMode.RTNE)))


def _may_be_single(cast: Cast) -> bool:
    """LLVM pairs the roundings itself where each user takes a thread's neighbours as one word."""
    if (bits_of(cast.src.type), bits_of(cast.result.type)) != (32, 16):
        return False
    neighbour = _neighbour(cast.result)
    return neighbour is not None and not all(
        _takes_words(use.operation, neighbour) for use in cast.result.uses
    )


def _neighbour(value: SSAValue) -> tuple[int, ...] | None:
    """Where a thread's second element lies, seen from its first."""
    layout = known_layout(value.type)
    return next(map(tuple, layout.bases[REGISTER]), None) if layout else None


def _takes_words(user: Operation, neighbour: tuple[int, ...]) -> bool:
    if isinstance(user, ttg.ConvertLayoutOp):
        is_operand = isinstance(encoding_of(user.result.type), DotOperand)
        return _neighbour(user.result) == neighbour and (is_operand or not renames_registers(user))
    if isinstance(user, ttg.LocalAllocOp | ttg.LocalStoreOp):
        buffer = encoding_of((user.result if isinstance(user, ttg.LocalAllocOp) else user.dst).type)
        return isinstance(buffer, NvmmaShared) and neighbour == ((1, 0) if buffer.transposed else (0, 1))
    return False
