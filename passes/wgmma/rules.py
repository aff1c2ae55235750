"""How a piece of each op's result is made from pieces of its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout, same_threads
from tritonlite.analysis.values.aliases import untethered
from tritonlite.analysis.values.shapes import joined_bits, source_bits
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.traits import Elementwise, class_has, is_pure
from tritonlite.dialects.types import MemDescType, as_tensor, bits_of, encoding_of, shape_of
from tritonlite.layout.banks import shared_access
from tritonlite.layout.build import linear_layout
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.encodings import DistributedEncoding, NvmmaShared, Shape, Slice, SwizzledShared
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import is_power_of_two, log2
from tritonlite.layout.linear import BLOCK, OFFSET, REGISTER, WARP, LinearLayout
from tritonlite.layout.positions import broadcast_bits, paired_bits, transposed_bits
from tritonlite.layout.shared import slices_cleanly
from tritonlite.passes.wgmma.cuts import Cut, moved, widened
from tritonlite.passes.wgmma.pieces import Cutter, layout_for, layout_of, like, spelt
from tritonlite.release.wgmma import LOADS_NVMMA_SLICES
from tritonlite.syntax.constants import SplatAttr
from tritonlite.syntax.rules import int_of, ints_of, is_set
from tritonlite.syntax.source import supports


class Want(NamedTuple):
    """A piece of `value`, reshaped to `shape` and held in `encoding`."""

    value: SSAValue
    cut: Cut
    shape: Shape
    encoding: DistributedEncoding

    @property
    def own_shape(self) -> Shape:
        """The piece's shape with the axes of `value`."""
        return self.cut.shape(shape_of(self.value.type))

    @property
    def own_layout(self) -> LinearLayout:
        layout = layout_for(self.encoding, self.shape)
        return layout if self.own_shape == self.shape else layout.reshape(self.own_shape)

    @property
    def own_encoding(self) -> DistributedEncoding:
        if self.own_shape == self.shape:
            return self.encoding
        return spelt(self.own_layout, encoding_of(self.value.type))

    @property
    def whole_layout(self) -> LinearLayout:
        """In which `value` could be cut without moving data between threads."""
        return widened(layout_for(self.encoding, self.shape), self.cut.mask, shape_of(self.value.type))

    @property
    def stays_in_threads(self) -> bool:
        return same_threads(layout_of(self.value), self.whole_layout)


@dataclass(frozen=True)
class PieceRule:
    inputs: tuple[Want, ...]
    build: Callable[[Cutter, Sequence[SSAValue]], SSAValue] = lambda _, inputs: inputs[0]
    """Gives the piece in any shape and encoding that has it in the wanted threads."""
    works: bool = False
    """It emits instructions, so that making both its whole and its pieces would be a waste."""
    wavefronts: float = 0
    """What it adds to the traffic in shared memory, for all pieces together."""


def source_piece(value: SSAValue, cut: Cut) -> tuple[SSAValue, Cut] | None:
    """The same elements in the same order, as a piece of an operand of the op that made `value`."""
    op = value.owner
    if (copied := untethered(value)) is not value:
        return copied, cut
    if isinstance(op, ttg.ConvertLayoutOp) or (isinstance(op, tt.ReshapeOp) and not is_set(op.allow_reorder)):
        return op.src, cut
    if isinstance(op, tt.SplitOp):
        return op.src, Cut(cut.mask << 1 | 1, cut.value << 1 | (value is op.out_rhs))
    if isinstance(op, tt.JoinOp) and cut.mask & 1:
        return op.operands[cut.value & 1], Cut(cut.mask >> 1, cut.value >> 1)
    if isinstance(op, tt.TransOp | tt.BroadcastOp) and (bits := source_bits(op)) is not None:
        return (op.src, cut.through(bits)) if cut.keeps_order(bits) else None
    return None


def rule_for(want: Want) -> PieceRule | None:
    op = want.value.owner
    if not isinstance(op, Operation) or op.regions:
        return None
    if any(as_tensor(used.type) is not None and known_layout(used.type) is None for used in op.operands):
        return None
    if source := source_piece(want.value, want.cut):
        return PieceRule((want._replace(value=source[0], cut=source[1]),))
    match op:
        case arith.ConstantOp() | tt.SplatOp():
            return _uniform(op, want)
        case tt.MakeRangeOp():
            return _range(op, want)
        case tt.BroadcastOp() | tt.ExpandDimsOp():
            return _stretch(op, want)
        case tt.TransOp():
            return _transpose(op, want)
        case tt.JoinOp() if op.lhs is op.rhs:
            return _doubled(op, want)
        case tt.JoinOp() | ttg.Fp4ToFpOp():
            return _pairs(op, want)
        case ttg.LocalLoadOp():
            return _load(op, want)
        case _:
            return _elementwise(op, want) if class_has(op.__class__, Elementwise) and is_pure(op) else None


def _uniform(op: arith.ConstantOp | tt.SplatOp, want: Want) -> PieceRule | None:
    result = like(want.value, want.shape, want.encoding)
    if isinstance(op, tt.SplatOp):
        return PieceRule((), lambda builder, _: builder.copy(op, [op.src], [result]).results[0])
    if not isinstance(op.value, SplatAttr):
        return None
    splat = SplatAttr(op.value.element, result)
    return PieceRule(
        (), lambda builder, _: builder.make(arith.ConstantOp, want.value, value=splat, result=result)
    )


def _range(op: tt.MakeRangeOp, want: Want) -> PieceRule | None:
    if (corner := want.cut.corner(shape_of(want.value.type))) is None:
        return None
    start = int_of(op.start) + corner[0]
    result = like(want.value, want.own_shape, want.own_encoding)
    end = start + want.own_shape[0]
    return PieceRule(
        (), lambda builder, _: builder.make(tt.MakeRangeOp, want.value, start=start, end=end, result=result)
    )


def _stretch(op: tt.BroadcastOp | tt.ExpandDimsOp, want: Want) -> PieceRule:
    source, encoding = shape_of(op.src.type), want.own_encoding
    result = like(want.value, want.own_shape, encoding)
    if isinstance(op, tt.BroadcastOp):
        cut = want.cut.through(broadcast_bits(source, shape_of(op.result.type)))
    else:
        cut, encoding = want.cut, Slice(int_of(op.axis), encoding)
    needed = Want(op.src, cut, cut.shape(source), encoding)
    return PieceRule((needed,), lambda builder, inputs: builder.copy(op, inputs, [result]).results[0])


def _doubled(op: tt.JoinOp, want: Want) -> PieceRule:
    """`tl.interleave(x, x)` is a broadcast, so the two copies need not be in one thread."""
    cut, encoding = want.cut.through(joined_bits(op)), as_encoding(want.own_layout)
    shape = cut.shape(shape_of(op.lhs.type))

    def build(builder: Cutter, inputs: Sequence[SSAValue]) -> SSAValue:
        single, both = (like(want.value, sizes, encoding) for sizes in ((*shape, 1), want.own_shape))
        column = builder.make(tt.ExpandDimsOp, want.value, src=inputs[0], axis=len(shape), result=single)
        return builder.make(tt.BroadcastOp, want.value, src=column, result=both)

    return PieceRule((Want(op.lhs, cut, shape, Slice(len(shape), encoding)),), build)


def _transpose(op: tt.TransOp, want: Want) -> PieceRule:
    order, source = ints_of(op.order), shape_of(op.src.type)
    cut = want.cut.through(transposed_bits(source, order))
    shape = cut.shape(source)
    layout = moved(want.own_layout, transposed_bits(shape, order), shape)
    return PieceRule(
        (Want(op.src, cut, shape, spelt(layout)),), lambda builder, v: builder.transpose(v[0], order)
    )


def _pairs(op: tt.JoinOp | ttg.Fp4ToFpOp, want: Want) -> PieceRule | None:
    """Both make two neighbours in one thread from each element of an operand."""
    whole, source = shape_of(op.result.type), shape_of(op.operands[0].type)
    axis = len(source) if isinstance(op, tt.JoinOp) else int_of(op.axis)
    if want.cut.mask & prod(whole[axis + 1 :]):
        return None
    cut, layout = want.cut.through(paired_bits(whole, axis)), want.own_layout
    halved = moved(layout, paired_bits(layout.shape, axis), cut.shape(source))
    paired = widened(halved, prod(layout.shape[axis + 1 :]), layout.shape)
    if not same_threads(paired, layout):
        return None
    encoding = spelt(halved, encoding_of(op.operands[0].type))
    inputs = tuple(Want(operand, cut, halved.shape, encoding) for operand in op.operands)
    if isinstance(op, tt.JoinOp):
        return PieceRule(inputs, lambda builder, halves: builder.join(*halves))
    if halved.in_size(REGISTER) < 4:  # Triton unpacks four bytes at a time
        return None
    result = like(want.value, layout.shape, spelt(paired, want.encoding))
    return PieceRule(
        inputs, lambda builder, packed: builder.copy(op, packed, [result]).results[0], works=True
    )


def _elementwise(op: Operation, want: Want) -> PieceRule | None:
    if isinstance(op, tt.ElementwiseInlineAsmOp) and not _keeps_packs(want, int_of(op.packed_element)):
        return None
    tensors = [operand for operand in op.operands if as_tensor(operand.type) is not None]
    types = [like(result, want.shape, want.encoding) for result in op.results]

    def build(builder: Cutter, inputs: Sequence[SSAValue]) -> SSAValue:
        pieces = dict(zip(tensors, inputs))
        new = builder.copy(op, [pieces.get(operand, operand) for operand in op.operands], types)
        return new.results[op.results.index(want.value)]

    return PieceRule(tuple(want._replace(value=tensor) for tensor in tensors), build, works=True)


def _keeps_packs(want: Want, packed: int) -> bool:
    """Inline assembly may rely on which thread runs it, and on which elements share a register."""
    if not is_power_of_two(packed) or not want.stays_in_threads:
        return False
    wanted = want.whole_layout.images(REGISTER)[len(want.cut.fixed_bits()) :]
    return wanted[: log2(packed)] == layout_of(want.value).images(REGISTER)[: log2(packed)]


def sliceable_layout(buffer: SSAValue, shape: Shape) -> LinearLayout | None:
    """The buffer's layout, if Triton takes slices of this shape: none may cut across the swizzle."""
    type, encoding = buffer.type, encoding_of(buffer.type)
    if not (isinstance(type, MemDescType) and isinstance(encoding, SwizzledShared | NvmmaShared)):
        return None
    try:
        layout = linear_layout(encoding, type.alloc_shape[-len(shape) :])
        is_whole = not layout.images(BLOCK) and len(layout.shape) == len(shape)
        is_clean = is_whole and slices_cleanly(layout, layout.shape, shape)
    except LayoutError:
        return None
    return layout if is_clean and layout.in_size(OFFSET) == prod(layout.shape) else None


def _load(op: ttg.LocalLoadOp, want: Want) -> PieceRule | None:
    corner, shape = want.cut.corner(shape_of(op.src.type)), want.own_shape
    stored = sliceable_layout(op.src, shape)
    if corner is None or stored is None:
        return None
    if isinstance(encoding_of(op.src.type), NvmmaShared) and not supports(op, LOADS_NVMMA_SLICES):
        return None
    extra = 0
    if not want.stays_in_threads:
        before, after = (
            shared_access(layout, stored, bits_of(op.result.type)).wavefronts * layout.in_size(WARP)
            for layout in (layout_of(op.result), want.whole_layout)
        )
        extra = max(0, after - before)
    result = like(want.value, shape, want.own_encoding)

    def build(builder: Cutter, _: Sequence[SSAValue]) -> SSAValue:
        return builder.copy(op, [builder.view(op.src, corner, shape), *op.operands[1:]], [result]).results[0]

    return PieceRule((), build, works=True, wavefronts=extra)
