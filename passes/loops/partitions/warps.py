"""Lays tensors out over one warpgroup."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import prod

from xdsl.ir import Operation

from tritonlite.analysis.values.sum_order import reduction_order
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import as_tensor, encoding_of, shape_of, tensor_type
from tritonlite.hardware.mma import WARPS_PER_GROUP
from tritonlite.layout.encodings import Blocked, DistributedEncoding, DotOperand, Linear, NvidiaMma, Slice
from tritonlite.passes.editing import set_type
from tritonlite.passes.loops.rounding import fusion_of, require_fusion
from tritonlite.passes.loops.schedule import Unschedulable
from tritonlite.syntax.constants import SplatAttr
from tritonlite.syntax.nesting import defined_values
from tritonlite.syntax.rules import is_set


def lay_out_for_warpgroup(ops: Sequence[Operation]) -> None:
    """In place. Each thread keeps its place in its warp, and the elements that it holds side by side."""
    for op in ops:
        if isinstance(op, tt.CatOp) or (isinstance(op, tt.ReshapeOp) and is_set(op.allow_reorder)):
            raise Unschedulable(op, "fewer warps might put these elements in another order")
    before = [(fusion_of(op), reduction_order(op)) for op in ops]
    _retype(ops)
    for op, (fusion, order) in zip(ops, before):
        require_fusion(op, fusion)
        if reduction_order(op) != order:
            raise Unschedulable(op, "fewer warps would add this up in another order")


def _retype(ops: Sequence[Operation]) -> None:
    for op in ops:
        for value in defined_values(op):
            if (tensor := as_tensor(value.type)) is None:
                continue
            old = encoding_of(tensor)
            if not isinstance(old, DistributedEncoding) or (new := _narrowed(old)) is None:
                raise Unschedulable(op, "this tensor's layout cannot be spread over fewer warps")
            set_type(value, tensor_type(shape_of(tensor), tensor.element_type, new))
        if isinstance(op, arith.ConstantOp) and as_tensor(op.result.type) is not None:
            if not isinstance(op.value, SplatAttr):
                raise Unschedulable(op, "this constant cannot be laid out anew")
            op.value = SplatAttr(op.value.element, op.result.type)


@cache
def _narrowed(encoding: DistributedEncoding) -> DistributedEncoding | None:
    match encoding:
        case Slice() | DotOperand():
            parent = _narrowed(encoding.parent)
            return parent and replace(encoding, parent=parent)
        case Linear() if len(encoding.warp) < WARPS_PER_GROUP.bit_length():
            return encoding
        case Linear():
            # Without its highest step along an axis, a layout covers half of that axis, or repeats.
            *kept, last = encoding.warp
            others = (*encoding.register, *encoding.lane, *kept)
            is_highest = all(step > other[dim] for dim, step in enumerate(last) if step for other in others)
            return _narrowed(replace(encoding, warp=tuple(kept))) if is_highest else None
        case Blocked() | NvidiaMma():
            counts = list(encoding.warps_per_cta)
            # By the order, so that the layouts on both sides of a transposition lose the same warps.
            for dim in reversed(encoding.order) if isinstance(encoding, Blocked) else range(len(counts)):
                counts[dim] //= min(counts[dim], max(prod(counts) // WARPS_PER_GROUP, 1))
            is_wgmma = isinstance(encoding, NvidiaMma) and encoding.version_major == 3
            return (
                None
                if is_wgmma and counts[0] % WARPS_PER_GROUP
                else replace(encoding, warps_per_cta=tuple(counts))
            )
