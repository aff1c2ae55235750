"""How far the results of two modules may differ if they add in another order."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from math import log2

import numpy as np
from xdsl.dialects.builtin import AnyFloat, ModuleOp, f32
from xdsl.ir import Operation

from tritonlite.dialects import tt
from tritonlite.dialects.enums import InputPrecision
from tritonlite.dialects.types import element_of, encoding_of, shape_of
from tritonlite.execute.global_memory import Stores
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.numerics import Array, as_numbers, epsilon, is_float, smallest_normal
from tritonlite.syntax.rules import int_of

_SUMS = ("arith.addf", "math.fma", "tt.reduce", "tt.scan", "tt.dot", "tt.dot_scaled", "ttng.warp_group_dot")
_MMAS = ("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")
_ROUNDINGS = ("arith.truncf", "tt.fp_to_fp")
_EPSILONS_OF_A_SUM, _EPSILONS_OF_A_ROUNDING = 8, 2
_LEAST_SHARE = 2.0**-13
_SHARE_WITH_TF32 = 2.0**-7
"""Tensor cores cut 13 bits off the operands of such a dot, and other units do not."""
_RARELY = 16
"""A sum that moves in its last bits tips over at most one rounding in so many."""


@dataclass(frozen=True)
class Tolerance:
    """In shares of the largest magnitude that a launch stores to the same argument."""

    usual: float
    rare: float

    @staticmethod
    def between(before: ModuleOp, after: ModuleOp) -> Tolerance | None:
        """None if both have the same sums and products, and so must store the same bits."""
        first, second = (_floating(module, (*_SUMS, *_MMAS, "arith.mulf")) for module in (before, after))
        if Counter(map(_form, first)) == Counter(map(_form, second)):
            return None
        least = _SHARE_WITH_TF32 if any(map(_may_use_tf32, first)) else _LEAST_SHARE
        usual = max(least, _EPSILONS_OF_A_SUM * _epsilon(_floating(before, _SUMS)))
        return Tolerance(usual, max(usual, _EPSILONS_OF_A_ROUNDING * _epsilon(_floating(before, _ROUNDINGS))))

    def beyond(self, before: Stores, after: Stores, differing: Array) -> Array:
        """Those of the `differing` offsets that another order of sums does not explain."""
        if not is_float(before.values.dtype) or not np.array_equal(before.offsets, after.offsets):
            return differing
        old, new, at = (
            as_numbers(before.values),
            as_numbers(after.values),
            before.offsets.searchsorted(differing),
        )
        smallest = smallest_normal(before.values.dtype)
        largest = np.abs(old[np.isfinite(old) & before.defined]).max(initial=smallest)
        with np.errstate(invalid="ignore"):
            error = np.nan_to_num(np.abs(old[at] - new[at]) / largest, nan=np.inf)
        are_rare = (error > self.usual).sum() <= max(1, len(old) // _RARELY)
        return differing[error > (self.rare if are_rare else self.usual)]

    def __str__(self) -> str:
        rare = f", and 2^{log2(self.rare):.0f} for one element in {_RARELY}" * (self.rare > self.usual)
        return f"2^{log2(self.usual):.0f} of an argument's largest value{rare}"


def _floating(module: ModuleOp, names: tuple[str, ...]) -> list[Operation]:
    named = (op for op in module.walk() if op.name in names)
    return [op for op in named if op.name in _MMAS or isinstance(element_of(op.results[0].type), AnyFloat)]


def _form(op: Operation) -> object:
    """The kind of a dot's layout says whether tensor cores take it."""
    unit = type(encoding_of(op.results[0].type)) if isinstance(op, tt.DotOp) else None
    return op.name, unit, *(shape_of(value.type) for value in op.operands)


def _may_use_tf32(op: Operation) -> bool:
    is_wide = isinstance(op, tt.DotOp) and element_of(op.a.type) == f32
    return is_wide and int_of(op.properties.get("inputPrecision"), InputPrecision.IEEE) == InputPrecision.TF32


def _epsilon(ops: list[Operation]) -> float:
    """Of the coarsest of their results."""
    return max((epsilon(dtype_of(op.results[0].type)) for op in ops), default=0.0)
