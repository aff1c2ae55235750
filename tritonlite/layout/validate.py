"""The rules that an encoding must meet by itself, and the part of a shape that it lays out."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from tritonlite.layout.encodings import (
    Blocked,
    Clustered,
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
    TensorMemory,
    TensorMemoryScales,
)
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import log2
from tritonlite.layout.linear import LinearLayout
from tritonlite.layout.queries import explicit_layout, rank_of


def tile_shape(encoding: Encoding, shape: Shape) -> Shape:
    """`shape` without the leading dimensions that count a multi-buffer's slots. Validates both."""
    validate(encoding)
    rank = rank_of(encoding) or len(shape)
    if len(shape) < rank or (len(shape) > rank and isinstance(encoding, DistributedEncoding)):
        raise LayoutError(f"the encoding has rank {rank}, but the shape {list(shape)} has rank {len(shape)}")
    tile = shape[len(shape) - rank :]
    _powers_of_two("dimension of the shape", tile)
    return tile


@lru_cache(maxsize=4096)
def validate(encoding: Encoding) -> None:
    """Raises `LayoutError` for an encoding that no shape could have."""
    match encoding:
        case Blocked():
            _blocked(encoding)
        case NvidiaMma():
            _mma(encoding)
        case Slice():
            validate(encoding.parent)
            rank = rank_of(encoding.parent)
            _require(rank >= 2, "the parent of a slice must have at least two dimensions")
            _require(
                0 <= encoding.dim < rank, f"slice dim = {encoding.dim} is not below the parent's rank {rank}"
            )
        case DotOperand():
            _dot_operand(encoding)
        case Linear():
            _linear(encoding)
        case SwizzledShared():
            _order(encoding.order)
            _require(
                min(encoding.vec, encoding.per_phase, encoding.max_phase) > 0,
                "vec, perPhase and maxPhase must be positive",
            )
        case NvmmaShared():
            _one_of("swizzlingByteWidth", encoding.swizzle_bytes, (0, 32, 64, 128))
            _one_of("elementBitWidth", encoding.element_bits, (1, 2, 4, 8, 16, 32, 64, 128))
        case SharedLinear():
            log2(encoding.alignment, "alignment")
            _one_to_one(explicit_layout(encoding))
        case PaddedShared():
            _padded(encoding)
        case TensorMemory():
            _tensor_memory(encoding)
        case TensorMemoryScales():
            pass
    if isinstance(encoding, Clustered) and encoding.cga:
        rank = rank_of(encoding)
        _require(
            all(len(step) == rank for step in encoding.cga), f"each CGALayout basis must have rank {rank}"
        )
        _one_bit_each(LinearLayout.from_bases({"block": encoding.cga}), "CGALayout")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise LayoutError(otherwise)


def _one_of(what: str, value: int, allowed: Shape) -> None:
    choices = f"{', '.join(map(str, allowed[:-1]))} or {allowed[-1]}"
    _require(value in allowed, f"{what} must be {choices}, not {value}")


def _powers_of_two(what: str, values: Iterable[int]) -> None:
    for value in values:
        log2(value, f"each {what}")


def _order(order: Shape) -> None:
    _require(sorted(order) == list(range(len(order))), f"order {list(order)} must name each dimension once")


def _one_to_one(layout: LinearLayout, what: str = "the layout") -> None:
    _require(layout.is_surjective, f"{what} misses some elements of {list(layout.shape)}")
    for name in layout.in_dims:
        layout = layout.without_zero_bases(name)
    _require(layout.is_injective, f"the nonzero bases of {what} must be independent")


def _one_bit_each(layout: LinearLayout, what: str) -> None:
    for image in layout.images(*layout.in_dims):
        _require(
            image.bit_count() <= 1,
            f"basis {list(layout.unpack(image))} of {what} must be a power of two along one dimension",
        )
    _one_to_one(layout, what)


def _blocked(encoding: Blocked) -> None:
    counts = {
        "sizePerThread": encoding.size_per_thread,
        "threadsPerWarp": encoding.threads_per_warp,
        "warpsPerCTA": encoding.warps_per_cta,
    }
    for name, values in counts.items():
        _require(len(values) == len(encoding.order), f"{name} and order must have the same rank")
        _powers_of_two(f"entry of {name}", values)
    _order(encoding.order)


def _mma(encoding: NvidiaMma) -> None:
    _one_of("versionMajor", encoding.version_major, (2, 3))
    rank = rank_of(encoding)
    _require(rank >= 2, "an nvidia_mma encoding must have at least two dimensions")
    _powers_of_two("entry of warpsPerCTA", encoding.warps_per_cta)
    entries = 3 if encoding.version_major == 3 else rank
    _require(len(encoding.instr_shape) == entries, f"instrShape must have {entries} entries")
    _powers_of_two("entry of instrShape", encoding.instr_shape)


def _dot_operand(encoding: DotOperand) -> None:
    parent = encoding.parent
    validate(parent)
    _one_of("opIdx", encoding.op_idx, (0, 1))
    _require(rank_of(parent) >= 2, "the parent of a dot_op must have at least two dimensions")
    if isinstance(parent, NvidiaMma):
        _require(encoding.k_width != 0, "a dot_op of an nvidia_mma parent needs a kWidth")
        log2(encoding.k_width, "kWidth")
        _require(
            encoding.op_idx == 0 or parent.version_major != 3,
            "opIdx must be 0 for a version 3 parent: WGMMA takes only A from registers",
        )
    else:
        _require(
            isinstance(parent, Blocked), "the parent of a dot_op must be a blocked or nvidia_mma encoding"
        )
        _require(encoding.k_width == 0, "a dot_op of a blocked parent takes no kWidth")


def _linear(encoding: Linear) -> None:
    layout = explicit_layout(encoding)
    if encoding.generic:
        _require(layout.is_surjective, f"the layout misses some elements of {list(layout.shape)}")
    else:
        _one_bit_each(layout, "a linear encoding")


def _padded(encoding: PaddedShared) -> None:
    _require(bool(encoding.paddings), "padded_shared needs at least one interval")
    _powers_of_two("interval and padding", (value for pair in encoding.paddings for value in pair))
    if encoding.shape:
        _require(len(encoding.order) == len(encoding.shape), "order and shape must have the same rank")
        _order(encoding.order)
        _powers_of_two("entry of shape", encoding.shape)
    else:
        _one_to_one(explicit_layout(encoding))


def _tensor_memory(encoding: TensorMemory) -> None:
    _one_of("blockM", encoding.block_m, (64, 128))
    log2(encoding.block_n, "blockN")
    _require(encoding.block_n <= 512, f"blockN must be at most 512, not {encoding.block_n}")
    _one_of("colStride", encoding.col_stride, (1, 2, 4))
    _require(not encoding.fp4_padded or encoding.col_stride == 1, "fp4Padded needs colStride = 1")
    _require(
        not encoding.two_ctas or encoding.cga[:1] in ((), ((1, 0),)),
        "twoCTAs needs [1, 0] as the first CGALayout basis",
    )
