from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import bits_of, encoding_of, shape_of, with_shape
from tritonlite.passes import TtirPass
from tritonlite.passes.editing import Builder, erase, erase_dead, set_type


class SubtileEpilogue(TtirPass):
    """Stores a tile in two halves, so that its TMA store needs half the shared memory."""

    name = "subtile-epilogue"

    def run(self, module: ModuleOp) -> None:
        stores = [op for op in module.walk() if isinstance(op, tt.DescriptorStoreOp)]
        for desc in dict.fromkeys(store.desc for store in stores):
            own = [store for store in stores if store.desc is desc]
            if reason := obstacle(module, desc, own):
                remark(own[0], f"not subtiled: {reason}")
                continue
            rows, columns = shape_of(desc.type)
            set_type(desc, with_shape(desc.type, (rows, columns // 2)))
            for store in own:
                remark(store, f"stores {columns} columns as two tiles of {columns // 2}")
                subtile(store, columns // 2)


def obstacle(module: ModuleOp, desc: SSAValue, stores: Sequence[tt.DescriptorStoreOp]) -> str | None:
    block, function = shape_of(desc.type), desc.owner.parent_op()
    is_argument = isinstance(function, tt.FuncOp) and function.is_public and desc in function.arguments
    if not is_argument and not isinstance(desc.owner, tt.MakeTensorDescOp):
        return "its descriptor is made elsewhere"
    if any(use.operation not in stores for use in desc.uses):
        return "its descriptor has other users, which need the whole block"
    if any("tt.warp_specialize" in op.attributes for op in module.walk()):
        return "Triton's warp specialization for Hopper crashes on a split"
    if any(encoding_of(store.src.type) for store in stores):
        return "layouts are already chosen; run this pass on TTIR"
    if len(block) != 2 or any(shape_of(store.src.type) != block for store in stores):
        return "the tile is not 2D"
    if block[1] // 2 * bits_of(desc.type) < 8 * 128:
        return "half a row would not fill the 128 bytes of a swizzle"
    return None


def subtile(store: tt.DescriptorStoreOp, width: int) -> None:
    build, (row, column) = Builder(store), store.indices
    starts = column, build.make(arith.AddIOp, lhs=column, rhs=build.constant(width))
    for side, start in enumerate(starts):
        tile = half(build, store.src, side)
        build.copy(store, [store.desc, tile, row, start], [])
    whole = store.src.owner
    erase(store)
    erase_dead([whole] if isinstance(whole, Operation) else [])


def half(build: Builder, value: SSAValue, side: int) -> SSAValue:
    """The left or right half. Casts come after the split, so that only one half is held twice."""
    (rows, columns), op = shape_of(value.type), value.owner
    if isinstance(op, arith.TruncFOp | tt.FpToFpOp) and len(op.operands) == 1 and value.has_one_use():
        type = with_shape(value.type, (rows, columns // 2))
        return build.copy(op, [half(build, op.src, side)], [type]).results[0]
    sides = build.make(tt.ReshapeOp, src=value, shape=(rows, 2, columns // 2))
    pairs = build.make(tt.TransOp, src=sides, order=(0, 2, 1))
    return build.make_all(tt.SplitOp, "half", src=pairs)[side]
