"""Matrix products that are written so as to miss the tensor cores, or their full rate."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.advice.finding import SlowRule, Waste, Work
from tritonlite.advice.profile import AnyDot, Profile, products_of
from tritonlite.dialects import arith, tt, ttg, ttng
from tritonlite.dialects.types import bits_of, element_of, shape_of
from tritonlite.hardware.features import MMA_SYNC
from tritonlite.hardware.throughput import tensor_products
from tritonlite.ir.nesting import loop_of, op_of
from tritonlite.syntax.rules import int_of

_WIDENINGS = arith.ExtFOp, tt.FpToFpOp
_STORES = ttg.LocalStoreOp, ttng.TMEMStoreOp
_MOVES = (
    *_WIDENINGS,
    ttg.ConvertLayoutOp,
    ttg.LocalAllocOp,
    ttg.LocalLoadOp,
    ttg.MemDescSubsliceOp,
    ttg.MemDescTransOp,
    ttng.TMEMAllocOp,
    tt.BroadcastOp,
    tt.ExpandDimsOp,
    tt.TransOp,
)
_SMALLEST_SIDE = 16
"""Of the tiles that every release's `tl.dot` takes."""
_TF32X3_BITS = 3 * 32


def wastes(profile: Profile) -> Iterator[Waste]:
    if MMA_SYNC.on(profile.capability):
        yield from filter(None, (_widened(profile, dot) for dot in profile.dots))
        sums = (op for op in profile.ops if isinstance(op, tt.ReduceOp))
        yield from filter(None, (_written_out(profile, op) for op in sums))


def _way_to(operand: SSAValue) -> list[tuple[Operation, SSAValue]]:
    """Backwards, each op that only moves or widens its numbers, with the tile that it takes."""
    way = list[tuple[Operation, SSAValue]]()
    while True:
        stores = [
            op for use in operand.uses if isinstance(op := use.operation, _STORES) and op.dst is operand
        ]
        if stores:
            step = max(stores, key=lambda store: loop_of(store) is not None)
            source = step.src
        elif isinstance(step := operand.owner, _MOVES) and step.operands:
            source = step.operands[0]
        else:
            return way
        if bits_of(source.type) > bits_of(operand.type) or (step, source) in way:
            return way
        way.append((step, operand := source))


def _narrowest(operand: SSAValue) -> Attribute:
    return min((element_of(tile.type) for _, tile in [(None, operand), *_way_to(operand)]), key=bits_of)


def _repeated_axes(operand: SSAValue) -> list[int]:
    tiles = [tile for op, tile in _way_to(operand) if isinstance(op, tt.BroadcastOp)]
    return sorted({axis for tile in tiles for axis, side in enumerate(shape_of(tile.type)) if side == 1})


def _widened(profile: Profile, dot: AnyDot) -> Waste | None:
    narrow = _narrowest(dot.a)
    if bits_of(dot.a.type) != 32 or bits_of(narrow) != 16 or narrow != _narrowest(dot.b):
        return None
    way = (*_way_to(dot.a), *_way_to(dot.b))
    removed = [dot, *(op for op, tile in way if bits_of(tile.type) == 32 or isinstance(op, _WIDENINGS))]
    better = products_of(dot) / tensor_products(profile.capability, 16) * profile.runs(dot)
    return Waste(
        SlowRule.WIDENED_DOT,
        dot,
        f"this dot multiplies in f32, though both of its operands were widened from {narrow}",
        "drop the .to(tl.float32) on both: tl.dot forms the same products, and still sums them in f32",
        profile.spent_on(removed).less(Work(tensor=better)),
        removed,
    )


def _written_out(profile: Profile, total: tt.ReduceOp) -> Waste | None:
    """As in `tl.sum(a[:, :, None] * b[None, :, :], 1)`."""
    product, shape = op_of(total.operands[0]), shape_of(total.operands[0].type)
    is_sum = [type(op) for op in total.combine_op.block.ops] == [arith.AddFOp, tt.ReduceReturnOp]
    if not is_sum or not isinstance(product, arith.MulFOp) or len(shape) != 3 or min(shape) < _SMALLEST_SIDE:
        return None
    bits = max(bits_of(_narrowest(factor)) for factor in product.operands)
    kept_axes = [[axis] for axis in range(3) if axis != int_of(total.axis)]
    if sorted(map(_repeated_axes, product.operands)) != kept_axes or bits > 32:
        return None
    removed = [total, product, *(op for factor in product.operands for op, _ in _way_to(factor))]
    removed += (
        use.operation for use in total.results[0].uses if isinstance(use.operation, ttg.ConvertLayoutOp)
    )
    better = prod(shape) / tensor_products(profile.capability, _TF32X3_BITS if bits == 32 else 16)
    return Waste(
        SlowRule.SCALAR_DOT,
        total,
        "this sum of products is a matrix product, and runs as scalar FMAs, not on the tensor cores",
        'write it as tl.dot(a, b), with input_precision="tf32x3" if they are f32',
        profile.spent_on(removed).less(Work(tensor=better * profile.runs(total))),
        removed,
    )
