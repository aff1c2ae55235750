"""The choices of Triton's and LLVM's that show in a kernel's bits, read off what they made of it.

The passes keep these by reasoning about the compiler. Comparing each candidate with the baseline makes sure.
"""

from __future__ import annotations

import re

from tritonlite.hardware.mma import NEVER_ADDS

FUSES_OTHERS = "Triton would fuse other products into their sums"
_MMA_SYNC = re.compile(r"tt\.dot .*? : tensor<[\dx]+b?f16, #ttg.dot_op<\{opIdx = 0, [^}]*kWidth = (\d+)\}")
_IN_ORDER = "2"
_PERIOD = re.compile(r"warp_group_dot .*maxNumImpreciseAcc = (\d+) .*xf8E")
_ASSEMBLY = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_HALF_ARITHMETIC = re.compile(r"\b(fma|mul|add|sub)(?:\.rn)?\.(b?f16)")


def other_bits(
    ttgir: str, ptx: str, baseline_ttgir: str, baseline_ptx: str, *, restructured: bool
) -> str | None:
    """Why a candidate's results may differ from the baseline's, or None."""
    if not takes_k_alike(ttgir, baseline_ttgir):
        return "Triton would add up its products in another order"
    ours, theirs = _half_arithmetic(ptx), _half_arithmetic(baseline_ptx)
    for half in ("f16", "bf16"):
        fused, multiplied = (("fma", half) in theirs), (("mul", half) in theirs)
        if fused != (("fma", half) in ours) or (fused and multiplied != (("mul", half) in ours)):
            return FUSES_OTHERS
        if restructured and fused and multiplied and theirs & {("add", half), ("sub", half)}:
            return "Triton fuses only some products into their sums, and might choose others"
    return None


def takes_k_alike(ttgir: str, other_ttgir: str) -> bool:
    return _shuffles(ttgir) == _shuffles(other_ttgir)


def periods(ttgir: str) -> set[str]:
    """After how many products its fp8 wgmmas add up in f32. Triton's pipeliner drops that for some."""
    return set(_PERIOD.findall(ttgir)) - {str(NEVER_ADDS)}


def _shuffles(ttgir: str) -> set[str]:
    return set(_MMA_SYNC.findall(ttgir)) - {_IN_ORDER}


def _half_arithmetic(ptx: str) -> set[tuple[str, str]]:
    """Outside inline assembly, which rounds the same wherever it stands."""
    return set(_HALF_ARITHMETIC.findall(_ASSEMBLY.sub("", ptx)))
