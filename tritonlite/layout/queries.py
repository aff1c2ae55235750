"""What an encoding says without a shape: its rank, its warps and how its CTAs divide a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tritonlite.layout.encodings import (
    Bases,
    Blocked,
    DistributedEncoding,
    DotOperand,
    Encoding,
    Linear,
    NvidiaMma,
    NvmmaShared,
    PaddedShared,
    Shape,
    SharedLinear,
    Slice,
    SwizzledShared,
)
from tritonlite.layout.linear import BLOCK, LANE, OFFSET, REGISTER, WARP, LinearLayout


def explicit_bases(encoding: Linear | SharedLinear | PaddedShared) -> dict[str, Bases]:
    """The bases that an encoding spells out, by input."""
    if isinstance(encoding, Linear):
        return {REGISTER: encoding.register, LANE: encoding.lane, WARP: encoding.warp, BLOCK: encoding.block}
    return {OFFSET: encoding.offset, BLOCK: encoding.block}


def explicit_layout(encoding: Linear | SharedLinear | PaddedShared, rank: int = 0) -> LinearLayout:
    """Over the least shape that holds the bases. `rank` counts only where there are none."""
    bases = explicit_bases(encoding)
    return LinearLayout.from_bases(bases, None if any(bases.values()) else (1,) * rank)


def rank_of(encoding: Encoding) -> int:
    """How many trailing dimensions the encoding lays out. A multi-buffer has one more in front."""
    match encoding:
        case Blocked() | SwizzledShared():
            return len(encoding.order)
        case NvidiaMma():
            return len(encoding.warps_per_cta)
        case Slice():
            return rank_of(encoding.parent) - 1
        case DotOperand():
            return rank_of(encoding.parent)
        case NvmmaShared():
            return len(encoding.cga[0]) if encoding.cga else encoding.rank
        case PaddedShared() if encoding.shape:
            return len(encoding.shape)
        case Linear() | SharedLinear() | PaddedShared():
            return next((len(bases[0]) for bases in explicit_bases(encoding).values() if bases), 0)
        case _:
            return 2


def root_of(encoding: Encoding | None) -> Encoding | None:
    """What is left once slices and dot operands are peeled off."""
    while isinstance(encoding, Slice | DotOperand):
        encoding = encoding.parent
    return encoding


def k_axis(operand: DotOperand) -> int:
    """The axis that the dot sums over."""
    return rank_of(operand) - 1 - operand.op_idx


def cga_of(encoding: Encoding) -> Bases:
    """Per CTA id bit, the step in whole per-CTA tiles. A zero vector replicates. Empty for one CTA."""
    match encoding:
        case Slice():
            return tuple(step[: encoding.dim] + step[encoding.dim + 1 :] for step in cga_of(encoding.parent))
        case DotOperand():
            k = k_axis(encoding)
            return tuple((*step[:k], 0, *step[k + 1 :]) for step in cga_of(encoding.parent))
        case Linear() | SharedLinear() | PaddedShared():
            # CTAs may interleave here, so a step counts its place among those along the same axis.
            steps = [sorted({0, *column}) for column in zip(*encoding.block)]
            return tuple(
                tuple((1 << along.index(value)) >> 1 for value, along in zip(basis, steps))
                for basis in encoding.block
            )
        case _:
            return encoding.cga


def cta_splits(encoding: Encoding) -> Shape:
    """Into how many parts the CTAs cut each axis."""
    cga = cga_of(encoding)
    return tuple(1 << sum(any(step[axis : axis + 1]) for step in cga) for axis in range(rank_of(encoding)))


def shape_per_cta(encoding: Encoding, shape: Sequence[int]) -> Shape:
    """The part of `shape` that one CTA holds. Leading buffer dimensions are kept whole."""
    splits = ((1,) * len(shape) + cta_splits(encoding))[-len(shape) :]
    return tuple(max(1, size // split) for size, split in zip(shape, splits))


def num_ctas(encoding: Encoding) -> int:
    return 1 << len(cga_of(encoding))


def num_warps(encoding: DistributedEncoding) -> int:
    match encoding:
        case Slice() | DotOperand():
            return num_warps(encoding.parent)
        case Linear():
            return 1 << len(encoding.warp)
        case _:
            return prod(encoding.warps_per_cta)


def num_lanes(encoding: DistributedEncoding) -> int:
    match encoding:
        case Slice() | DotOperand():
            return num_lanes(encoding.parent)
        case Linear():
            return 1 << len(encoding.lane)
        case Blocked():
            return prod(encoding.threads_per_warp)
        case NvidiaMma():
            return 32


def tensor_map_of(encoding: Encoding) -> tuple[int, bool, int, bool] | None:
    """The fields that a TMA descriptor and its tile must share. Their ranks may differ."""
    if not isinstance(encoding, NvmmaShared):
        return None
    return encoding.swizzle_bytes, encoding.transposed, encoding.element_bits, encoding.fp4_padded
