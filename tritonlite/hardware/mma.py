"""What the tensor cores take: Hopper's `wgmma.mma_async` and Blackwell's `tcgen05.mma`.

Source: the PTX ISA, under each instruction and under "Matrix Shape". Types have their MLIR names.
"""

from __future__ import annotations

from typing import NamedTuple


class MmaKind(NamedTuple):
    """One family of instructions. A and B may be any two of `operands`."""

    name: str
    operands: frozenset[str]
    accumulators: frozenset[str]
    k: int
    """Elements along K in one instruction."""
    mn_major: bool
    """Whether an operand in shared memory may be contiguous along M or N, and not only along K."""
    max_n: int = 256


def _types(names: str) -> frozenset[str]:
    return frozenset(names.split())


_FP8 = "f8E4M3FN f8E5M2"
_INT8 = "i8 ui8 si8"

WGMMA_KINDS = (
    MmaKind("f16", _types("f16"), _types("f16 f32"), k=16, mn_major=True),
    MmaKind("bf16", _types("bf16"), _types("f32"), k=16, mn_major=True),
    MmaKind("tf32", _types("f32"), _types("f32"), k=8, mn_major=False),
    MmaKind("fp8", _types(_FP8), _types("f16 f32"), k=32, mn_major=False),
    # Triton stops at N = 224 for integers.
    MmaKind("s8", _types(_INT8), _types("i32"), k=32, mn_major=False, max_n=224),
)
HOPPER = 90
"""The one compute capability that has wgmmas."""
NEVER_ADDS = 1 << 30
"""The `maxNumImpreciseAcc` with which Triton sums all of K in the tensor core."""
WGMMA_M = 64
_WGMMA_OTHER_REGISTERS = 26
WARPS_PER_GROUP = 4

TCGEN05_KINDS = (
    MmaKind("f16", _types("f16"), _types("f16 f32"), k=16, mn_major=True),
    MmaKind("f16", _types("f16 bf16"), _types("f32"), k=16, mn_major=True),
    # An MN-major tf32 operand needs a swizzle with 32-byte atoms, for which Triton has no layout.
    MmaKind("tf32", _types("f32"), _types("f32"), k=8, mn_major=False),
    MmaKind("f8f6f4", _types(_FP8), _types("f16 f32"), k=32, mn_major=True),
    MmaKind("i8", _types(_INT8), _types("i32"), k=32, mn_major=True),
)
TCGEN05_M = (64, 128)
"""Rows of the accumulator in each CTA."""
TCGEN05_INT8_TARGETS = frozenset({100, 101, 110})

SCALED_KIND = MmaKind("mxf8f6f4", _types("e4m3 e5m2 e2m3 e3m2 e2m1"), _types("f32"), k=32, mn_major=True)
"""Its operands have the names of `ScaleDotElemType`. Two K-major fp4 operands take twice the K."""
SCALED_TARGETS = frozenset({100, 101, 103, 110})
"""The targets that the rules for scales and for padded fp4 are known to hold on."""


def n_step(kind: MmaKind, n: int, ctas: int = 1) -> int:
    """N is a multiple of this. Integer instructions skip every other size above 32."""
    if "i32" in kind.accumulators and (n > 32 or ctas > 1):
        return 16 * ctas
    return 8 * ctas


def scale_vectors(packed_fp4: bool, scale_type: str) -> tuple[int, ...]:
    """How many elements along K may share a scale. `packed_fp4` is both operands in unpadded e2m1."""
    if scale_type == "f8E4M3FN":
        return (16,) if packed_fp4 else ()
    return (16, 32) if packed_fp4 else (32,)


def wgmma_registers(n: int, accumulator_bits: int) -> int:
    """ptxas refuses the instruction unless a thread has so many at launch, whatever `setmaxnreg` adds."""
    return n * accumulator_bits // 64 + _WGMMA_OTHER_REGISTERS
