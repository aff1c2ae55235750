"""The rules of tensor maps and bulk copies. The bytes that a barrier expects are in `hazards`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.ir import SSAValue

from tritonlite.analysis.memory.alignment import tile_starts
from tritonlite.analysis.memory.families import Families
from tritonlite.analysis.tma import DescribedCopy, TmaCopy, tma_copies, tma_copy
from tritonlite.analysis.tma.copies import CopyFlaw
from tritonlite.analysis.values.breaches import first_breach
from tritonlite.checks.rule import Rule
from tritonlite.dialects import arith, tt, ttg, ttng
from tritonlite.dialects.enums import DescriptorReduceKind
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.types import TensorDescIm2ColType, bits_of, encoding_of
from tritonlite.hardware import tma as hardware
from tritonlite.layout.encodings import NvmmaShared, Shape
from tritonlite.layout.shared import MAX_BOX_SIDE
from tritonlite.layout.tma import FP4_SWIZZLE_BYTES, MAX_RANK, TmaBox, TmaError, tma_box
from tritonlite.release.execution import FP4_COORDINATES_COUNT_NIBBLES
from tritonlite.release.tma import TMA_FOLLOWS_LAYOUT
from tritonlite.syntax.nesting import enclosing
from tritonlite.syntax.rules import int_of, keyword_of
from tritonlite.syntax.source import release_of
from tritonlite.wording import extents

_LEGALIZE = "run --tma-legalize"

SHARED_LAYOUT = Rule("tma-shared-layout", f"use an NVMMASharedLayout that is not transposed, or {_LEGALIZE}")
SWIZZLE_SPAN = Rule("tma-swizzle-span", f"use a narrower swizzle or a larger tile, or {_LEGALIZE}")
DESCRIPTOR_MISMATCH = Rule("tma-descriptor-mismatch", "give the tensor map and the tile one box and layout")
BOX_EXTENT = Rule("tma-box-extent", f"use 1 to {MAX_RANK} dimensions, each of 1 to {MAX_BOX_SIDE} elements")
INNER_EXTENT = Rule("tma-inner-extent", "make each CTA's rows a multiple of 16 bytes")
ELEMENT_TYPE = Rule("tma-element-type", "copy elements of 8, 16, 32 or 64 bits")
GLOBAL_ALIGNMENT = Rule("tma-global-alignment", "keep strides and the innermost offset multiples of 16 bytes")
SHARED_ALIGNMENT = Rule("tma-shared-alignment", "make each stage a multiple of 128 bytes")
SLICED_TILE = Rule("tma-sliced-tile", "copy a whole buffer, or one stage of a ring")
PADDED_FP4 = Rule("tma-padded-fp4", "use fp4_padded=True only for loads, with a 128-byte swizzle")
NEGATIVE_STORE = Rule("tma-negative-store", "start at 0 or later, or write that tile with a masked tl.store")
NAN_PADDING = Rule("tma-nan-padding", 'use padding_option="zero"')
GATHER_SHAPE = Rule(
    "tma-gather-shape", "move 8 or more rows of 32 or more bytes, in elements of up to 32 bits"
)

_RULE_OF = {
    CopyFlaw.NOT_NVMMA: SHARED_LAYOUT,
    CopyFlaw.TRANSPOSED: SHARED_LAYOUT,
    CopyFlaw.WRONG_WIDTH: SWIZZLE_SPAN,
    CopyFlaw.TOO_SMALL: SWIZZLE_SPAN,
    CopyFlaw.MISMATCH: DESCRIPTOR_MISMATCH,
}


def check(function: tt.FuncOp, *, before_legalizing: bool = False) -> None:
    """With `before_legalizing`, a tile that has a box but is not `nvmma_shared` is only a warning."""
    ops = list(function.walk())
    for op in ops:
        if isinstance(op, CreateTensormapOp):
            _check_tensor_map(op)
    if not any(map(tma_copy, ops)):
        return
    families = Families(function)
    for copy in tma_copies(function, families):
        if flaw := copy.flaw():
            certain = not (before_legalizing and flaw[0] is CopyFlaw.NOT_NVMMA and copy.tiling)
            _RULE_OF[flaw[0]].report(copy.op, flaw[1], certain=certain)
        elif copy.error and isinstance(copy.encoding, NvmmaShared):
            BOX_EXTENT.report(copy.op, copy.error)
        _check_operation(copy)
        _check_coordinates(copy)
        if copy.tiling is not None and _check_box(copy, copy.tiling):
            _check_alignment(copy, families)
            if not flaw:
                _check_layout(copy)
                _check_descriptor(copy)


def _constant(value: SSAValue) -> int | None:
    number = arith.constant_value(value)
    return None if number is None else int(number)


def _check_operation(copy: TmaCopy) -> None:
    op, encoding = copy.op, copy.encoding
    if isinstance(encoding, NvmmaShared) and encoding.fp4_padded:
        if encoding.swizzle_bytes != FP4_SWIZZLE_BYTES:
            PADDED_FP4.report(op, f"padded fp4 needs a 128-byte swizzle, not {encoding.swizzle_bytes}")
        elif copy.kind not in ("load", "gather"):
            PADDED_FP4.report(op, f"TMA can load padded fp4, but cannot {copy.kind} it")
    if isinstance(op, ttng.AsyncTMAReduceOp):
        kind = keyword_of(DescriptorReduceKind(int_of(op.kind)))
        element = str((copy.declared or copy.type).element_type)
        allowed = sorted(hardware.REDUCE_TYPES.get(kind, ()))
        if element not in allowed:
            fix = f"use one of {', '.join(allowed)}" if allowed else "name a reduction"
            ELEMENT_TYPE.report(op, f"TMA has no '{kind}' reduction of {element}", fix=fix)


def _check_coordinates(copy: TmaCopy) -> None:
    op, bits = copy.op, bits_of(copy.type)
    by_rows = isinstance(op, ttng.AsyncTMAGatherOp | ttng.AsyncTMAScatterOp)
    coordinates: Sequence[SSAValue] = [op.y_offset] if by_rows else op.coord
    rule, boundary = GLOBAL_ALIGNMENT, hardware.GLOBAL_ALIGNMENT_BYTES
    if isinstance(copy.encoding, NvmmaShared) and copy.encoding.fp4_padded:
        rule, boundary = PADDED_FP4, hardware.PADDED_FP4_RUN // 2
        bits = 4 if release_of(op).has(FP4_COORDINATES_COUNT_NIBBLES) else 8
    for column in coordinates[-1:]:
        if found := first_breach(column, lambda start: start * bits % (8 * boundary) != 0):
            where = f"at column {found.number}, byte {found.number * bits // 8} of a row"
            cause = f"{found.when or 'the kernel'} starts its TMA {copy.kind} {where}"
            fix = f"step along the last dimension by multiples of {boundary * 8 // max(bits, 8)} elements"
            rule.report(
                op, f"{cause}, which is not a multiple of {boundary}", certain=not found.when, fix=fix
            )
    for coordinate in coordinates if copy.kind in ("store", "reduce") else ():
        if found := first_breach(coordinate, lambda start: start < 0):
            cause = (
                f"{found.when or 'the kernel'} starts its TMA {copy.kind} at the coordinate {found.number}"
            )
            is_sure = not found.when and op.parent_op() is enclosing(op, tt.FuncOp)
            NEGATIVE_STORE.report(
                op, f"{cause}, and only a load may start before its tensor", certain=is_sure
            )


def _check_box(copy: TmaCopy, tiling: TmaBox) -> bool:
    op, bits = copy.op, bits_of(copy.type)
    inner = tiling.box[tiling.contiguous_dim] * bits // 8
    if bits not in hardware.ELEMENT_BITS:
        ELEMENT_TYPE.report(op, f"a tensor map has no type for {copy.type.element_type}")
    elif len(copy.box or ()) > MAX_RANK:
        BOX_EXTENT.report(op, f"a tensor map has at most {MAX_RANK} dimensions, not {len(copy.box or ())}")
    elif inner % hardware.INNER_EXTENT_BYTES:
        cause = f"a row of the {extents(tiling.box)} box is {inner} bytes, which is not a multiple of 16"
        INNER_EXTENT.report(op, cause)
    elif copy.by_rows and (
        tiling.tile[0] < hardware.GATHER_MIN_ROWS
        or inner < hardware.GATHER_MIN_ROW_BYTES
        or bits > hardware.GATHER_MAX_ELEMENT_BITS
    ):
        GATHER_SHAPE.report(op, f"TMA cannot {copy.kind} {extents(tiling.tile)}x{copy.type.element_type}")
    else:
        return True
    return False


def _check_alignment(copy: TmaCopy, families: Families) -> None:
    needed = hardware.swizzle_alignment(copy.swizzle_bytes)
    for start in tile_starts(families, copy.tile, needed):
        alloc = start.buffer.owner
        what = "the tile" if start.stage is None else f"stage {start.stage} of the ring"
        notes = [(alloc, "the buffer is allocated here")] if isinstance(alloc, ttg.LocalAllocOp) else []
        if start.offset % needed:
            boundary = hardware.SHARED_ALIGNMENT_BYTES
            if start.offset % boundary:
                demand = f"a TMA {'source' if hasattr(copy.op, 'src') else 'destination'}"
            else:
                demand, boundary = f"a tile with a {copy.swizzle_bytes}-byte swizzle", needed
            cause = f"{what} starts at byte {start.offset}, and {demand} must be {boundary}-byte aligned"
            fix = f"make each stage a multiple of {boundary} bytes, or allocate each on its own"
            return SHARED_ALIGNMENT.report(copy.op, cause, fix=fix, notes=notes)
        if isinstance(alloc, ttg.LocalAllocOp) and (granted := int_of(alloc.alignment, needed)) < needed:
            cause = f"the buffer asks for {granted}-byte alignment, and this copy needs {needed}"
            fix = f"set alignment = {needed} on the allocation, or leave it out"
            return SHARED_ALIGNMENT.report(copy.op, cause, certain=False, fix=fix, notes=notes)
    return None


def _check_layout(copy: TmaCopy) -> None:
    encoding, placement = copy.encoding, copy.placement
    if placement is None or not release_of(copy.op).has(TMA_FOLLOWS_LAYOUT):
        return
    if isinstance(encoding, NvmmaShared) and encoding.transposed and len(copy.shape) > 1:
        cause = (
            "TMA writes rows whatever the layout says, so a transposed tile does not hold its own elements"
        )
        SHARED_LAYOUT.report(copy.op, cause, certain=False)
    elif not placement.box_is_contiguous():
        part, whole = extents(copy.shape), extents(copy.buffer_shape)
        SLICED_TILE.report(copy.op, f"a message fills one run of bytes, which {part} of {whole} is not")


def _squeezed(box: Shape) -> Shape:
    return tuple(extent for extent in box if extent != 1)


def _check_descriptor(copy: DescribedCopy) -> None:
    """Compares the box that the copy is cut into with the one that its tensor map will hold."""
    box, declared, builders = copy.box or (), copy.declared, copy.source.builders
    if not release_of(copy.op).has(TMA_FOLLOWS_LAYOUT) or isinstance(declared, TensorDescIm2ColType):
        return None
    maps: list[tuple[Shape, int]] = []
    for builder in builders:
        sizes = [_constant(extent) for extent in reversed(builder.box_dim)]
        if None in sizes or int_of(builder.swizzle_mode) not in range(len(hardware.SWIZZLE_MODES)):
            return None
        maps.append((tuple(n or 0 for n in sizes), hardware.SWIZZLE_MODES[int_of(builder.swizzle_mode)]))
    if not builders and declared is not None and (encoding := encoding_of(declared)) is not None:
        try:
            maps.append((tma_box(encoding, declared.shape).box, copy.swizzle_bytes))
        except TmaError as error:
            return DESCRIPTOR_MISMATCH.report(copy.op, f"the descriptor has no box: {error}")
    if maps and (_squeezed(box), copy.swizzle_bytes) not in [(_squeezed(held), mode) for held, mode in maps]:
        held, mode = maps[0]
        # A box of the same rows and size fills the same bytes, whatever it calls its outer dimensions.
        if (held[-1:], prod(held), mode, copy.messages) == (box[-1:], prod(box), copy.swizzle_bytes, 1):
            return None
        cause = f"the copy needs a {extents(box)} box with swizzle {copy.swizzle_bytes}, "
        cause += f"but its tensor map has {extents(held)} with swizzle {mode}"
        notes = [(builder, "the tensor map is built here") for builder in builders[:1]]
        DESCRIPTOR_MISMATCH.report(copy.op, cause, notes=notes)
    return None


def _check_tensor_map(op: CreateTensormapOp) -> None:
    sizes = [_constant(extent) for extent in op.box_dim]
    if not 1 <= len(sizes) <= MAX_RANK:
        return BOX_EXTENT.report(op, f"a tensor map has 1 to {MAX_RANK} dimensions, not {len(sizes)}")
    for extent in sizes:
        if extent is not None and not 1 <= extent <= MAX_BOX_SIDE:
            BOX_EXTENT.report(op, f"a box extent is from 1 to {MAX_BOX_SIDE}, not {extent}")
    for step in map(_constant, op.element_stride):
        if step is not None and not 1 <= step <= hardware.MAX_ELEMENT_STRIDE:
            BOX_EXTENT.report(op, f"an element stride is from 1 to 8, not {step}", fix="use a stride of 1")
    is_fp4 = int_of(op.elem_type) == hardware.PADDED_FP4_TYPE
    rule, boundary = GLOBAL_ALIGNMENT, hardware.GLOBAL_ALIGNMENT_BYTES
    if is_fp4:
        rule, boundary = PADDED_FP4, hardware.PADDED_FP4_ALIGNMENT_BYTES
    for stride in map(_constant, op.global_stride):
        if stride is not None and stride % boundary:
            fix = f"pad the tensor's rows to a multiple of {boundary} bytes"
            rule.report(op, f"the stride of {stride} bytes is not a multiple of {boundary}", fix=fix)
    if is_fp4 and (width := next(map(_constant, op.global_dim), None)) and width % hardware.PADDED_FP4_RUN:
        cause = (
            f"a row of padded fp4 has {width} elements, which is not a multiple of {hardware.PADDED_FP4_RUN}"
        )
        PADDED_FP4.report(op, cause, fix="pad the tensor's rows to a multiple of 64 bytes")
    if int_of(op.fill_mode) and (is_fp4 or int_of(op.elem_type) in hardware.INTEGER_TYPES):
        NAN_PADDING.report(op, "TMA pads with NaN only in floats of 16 bits or more")
    return None
