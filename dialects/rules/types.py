"""The rules of tensor and memdesc types: by themselves, and against the launch that they are used in."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Attribute

from tritonlite.dialects.attributes import SHARED_MEMORY, TENSOR_MEMORY, SharedClusterMemorySpace
from tritonlite.dialects.encodings import EncodingAttr
from tritonlite.dialects.rules.base import LATEST, Flaw, Place, left_to, refused, wrong
from tritonlite.dialects.types import (
    MemDescType,
    PointerType,
    TensorDescIm2ColType,
    as_tensor,
    bits_of,
    element_of,
    encoding_of,
    shape_of,
)
from tritonlite.layout.encodings import (
    DistributedEncoding,
    NvmmaShared,
    PaddedShared,
    SharedEncoding,
    SharedLinear,
    SwizzledShared,
    TensorMemory,
    TensorMemoryScales,
    TmemEncoding,
)
from tritonlite.layout.gf2 import is_power_of_two
from tritonlite.layout.linear import LinearLayout
from tritonlite.layout.queries import (
    cta_splits,
    explicit_bases,
    num_ctas,
    num_lanes,
    num_warps,
    rank_of,
    shape_per_cta,
)
from tritonlite.release import between, only, since
from tritonlite.release.spelling import FB
from tritonlite.wording import extents

MAX_TENSOR_ELEMENTS = 1 << 20


def type_flaws(type: Attribute) -> Iterator[Flaw]:
    """What is wrong with a type wherever it is."""
    if isinstance(type, MemDescType):
        yield from _memdesc(type)
    elif isinstance(type, TensorDescIm2ColType) and len(type.shape) != 2:
        yield Flaw(f"an im2col descriptor needs a block of rank 2, not of rank {len(type.shape)}")
    if isinstance(element := element_of(type), PointerType) and as_tensor(element.pointee) is not None:
        yield refused(LATEST, "a pointer cannot point to a tensor type")


def _memdesc(type: MemDescType) -> Iterator[Flaw]:
    shape, whole, encoding = type.shape, type.alloc_shape, encoding_of(type)
    if not shape:
        yield Flaw("a memdesc of rank 0 is not allowed; give it a shape")
    elif 0 in shape:
        yield Flaw(f"the memdesc's shape {extents(shape)} has a dimension of 0; each must be non-zero")
    elif len(whole) < len(shape):
        yield Flaw(f"the alloc shape {extents(whole)} has fewer dimensions than the shape {extents(shape)}")
    elif not bits_of(type):
        yield Flaw("the element type of a memdesc must be an integer, a float or a pointer")
    elif encoding is None and not type.encoding.name.startswith("tlx."):
        yield Flaw("a memdesc needs a shared or tensor memory encoding")
    elif isinstance(encoding, DistributedEncoding):
        yield wrong(since("3.5"), "a memdesc needs a shared or tensor memory encoding, not a register one")
    else:
        yield from _extents(type)
        if isinstance(encoding, SharedEncoding):
            yield from _shared(type, encoding)
        elif encoding is not None:
            yield from _tensor_memory(type, encoding)


def _extents(type: MemDescType) -> Iterator[Flaw]:
    shape, whole = type.shape, type.alloc_shape
    if any(size > limit for size, limit in zip(shape, whole[-len(shape) :])):
        message = f"the memdesc's shape {extents(shape)} must not exceed its alloc shape {extents(whole)}"
        yield wrong(since("3.5"), message)
    if not all(map(is_power_of_two, shape[1:])):
        # 3.9 slices tensor memory into any number of columns.
        loose = type.in_tmem and all(map(is_power_of_two, whole[1:]))
        message = (
            f"each dimension of a memdesc but the first must be a power of 2; its shape is {extents(shape)}"
        )
        yield refused(between("3.5", "3.8"), message) if loose else wrong(since("3.5"), message)


def _shared(type: MemDescType, encoding: SharedEncoding) -> Iterator[Flaw]:
    if type.memory_space != SHARED_MEMORY and not isinstance(type.memory_space, SharedClusterMemorySpace):
        yield Flaw("a memdesc with a shared encoding must have the shared memory space, #ttg.shared_memory")
    rank = rank_of(encoding)
    if rank and rank not in (len(type.shape), len(type.shape) - 1):
        # Before 3.6, nvmma_shared often left its rank out, and a view kept its parent's encoding.
        yield (refused if isinstance(encoding, NvmmaShared | SwizzledShared) else wrong)(
            since("3.6"),
            f"the encoding has rank {rank} and the memdesc rank {len(type.shape)}; "
            "the encoding's must be equal, or one less for a multi-buffer",
        )
    elif isinstance(encoding, SharedLinear | PaddedShared) and rank:
        given = encoding.shape if isinstance(encoding, PaddedShared) else ()
        laid_out = given or LinearLayout.from_bases(explicit_bases(encoding)).shape
        if laid_out != type.alloc_shape[-rank:]:
            yield (wrong if isinstance(encoding, PaddedShared) else refused)(
                since("3.6" if isinstance(encoding, PaddedShared) else "3.7"),
                f"shape mismatch: the encoding lays out {extents(laid_out)}, "
                f"but the memdesc's alloc shape is {extents(type.alloc_shape)}",
            )
    elif isinstance(encoding, NvmmaShared):
        tile = shape_per_cta(encoding, type.alloc_shape[-rank:])
        row_bits = tile[0 if encoding.transposed else -1] * encoding.element_bits << encoding.fp4_padded
        if row_bits < 8 * encoding.swizzle_bytes:
            message = f"its contiguous dimension is too small for a swizzle of {encoding.swizzle_bytes} bytes"
            yield left_to("check", since("3.7"), message)
    if rank == len(type.alloc_shape) and not is_power_of_two(type.alloc_shape[0]):
        yield refused(only("3.9"), "each dimension that the encoding lays out must be a power of 2")
    if bits_of(type) % 8:
        yield refused(only("3.9"), "the elements of shared memory must be a multiple of 8 bits wide")


def _tensor_memory(type: MemDescType, encoding: TmemEncoding) -> Iterator[Flaw]:
    bits, rank = bits_of(type), len(type.shape)
    if type.memory_space != TENSOR_MEMORY:
        yield wrong(since("3.5"), "a tensor memory encoding needs the memory space #ttng.tensor_memory")
    if rank not in (2, 3):
        yield Flaw(f"a memdesc in tensor memory must have rank 2 or 3, not {rank}")
    elif isinstance(encoding, TensorMemoryScales):
        if bits != 8:
            yield wrong(since("3.5"), f"the bit width of scales in tensor memory must be 8, not {bits}")
        if rank != 2:
            yield refused(
                since("3.5") - FB, "scales in tensor memory cannot be multi-buffered; they need rank 2"
            )
    else:
        yield from _tensor_memory_data(type, encoding, bits)


def _tensor_memory_data(type: MemDescType, encoding: TensorMemory, bits: int) -> Iterator[Flaw]:
    if bits * encoding.col_stride > 32:
        yield wrong(
            since("3.6"),
            f"the bit width times colStride must be at most 32, not {bits} times {encoding.col_stride}",
        )
    (rows, columns), splits = type.alloc_shape[-2:], cta_splits(encoding)
    least = encoding.block_m * splits[0], min(encoding.block_n, type.shape[-1]) * splits[1]
    message = f"the allocation shape must be at least {extents(least)}, not {rows}x{columns}"
    if rows < least[0] or columns < least[1]:
        yield refused(since("3.5"), message)
    elif type.shape[-1] < least[1]:
        yield refused(
            only("3.9"), f"the shape must be at least {least[1]} columns wide, not {type.shape[-1]}"
        )


def launch_flaws(type: Attribute, place: Place) -> Iterator[Flaw]:
    """What is wrong with a type on one of Triton's own ops."""
    encoding, shape, tensor = encoding_of(type), shape_of(type), as_tensor(type)
    if tensor is None:
        if isinstance(type, MemDescType) and encoding and place.ctas not in (None, num_ctas(encoding)):
            # Older releases leave the CTAs out of barriers, and cannot say that tensor memory is replicated.
            kind = refused if type.in_tmem or bits_of(type) == 64 else wrong
            yield kind(LATEST if type.in_tmem else since("3.7"), _ctas(num_ctas(encoding), place))
    elif (count := prod(shape)) > MAX_TENSOR_ELEMENTS:
        yield Flaw(f"the number of elements of a tensor is at most {MAX_TENSOR_ELEMENTS}, not {count}")
    elif not is_power_of_two(count) and tensor.element_type.name != "nvws.token":
        yield Flaw(f"the number of elements of a tensor must be a power of two, and {extents(shape)} is not")
    elif isinstance(encoding, DistributedEncoding):
        yield from _distributed(encoding, len(shape), place)
    elif encoding is not None:
        yield Flaw("a tensor needs a distributed layout; a shared or tensor memory one is for a memdesc")
    elif not isinstance(tensor.encoding, NoneAttr | EncodingAttr) and "tlx." not in tensor.encoding.name:
        yield Flaw("the encoding of a tensor must be a distributed layout")


def _distributed(encoding: DistributedEncoding, rank: int, place: Place) -> Iterator[Flaw]:
    if rank_of(encoding) != rank:
        yield Flaw(f"the layout has rank {rank_of(encoding)}, but its tensor has rank {rank}")
    elif num_lanes(encoding) != place.lanes:
        yield Flaw(
            f"the layout has {num_lanes(encoding)} threads per warp, "
            f"but the module has {place.lanes} threads per warp"
        )
    elif place.warps and num_warps(encoding) != place.warps:
        yield Flaw(
            f"the layout has {num_warps(encoding)} warps per CTA, "
            f"but this op runs with {place.warps} warps per CTA"
        )
    elif place.ctas and num_ctas(encoding) != place.ctas:
        yield Flaw(_ctas(num_ctas(encoding), place))


def _ctas(count: int, place: Place) -> str:
    return f"the layout has {count} CTAs per CGA, but the module has {place.ctas} CTAs per CGA"
