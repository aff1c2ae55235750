"""One record per TMA copy, with its box and whether the release can lower its layout."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import ttng
from tritonlite.dialects.types import (
    DescriptorType,
    MemDescType,
    TensorDescIm2ColType,
    bits_of,
    encoding_of,
    memdesc,
)
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import NvmmaShared, Shape, SharedEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.queries import rank_of, shape_per_cta, tensor_map_of
from tritonlite.layout.tma import TmaBox, TmaError, swizzle_misfit, tma_box
from tritonlite.layout.tma_messages import Message, TilePlacement
from tritonlite.release.tma import DESCRIPTOR_STATES_LAYOUT, TMA_FOLLOWS_LAYOUT, TRANSPOSED_TMA
from tritonlite.syntax.source import candidates_of, release_of, supports

if TYPE_CHECKING:
    from tritonlite.analysis.memory.families import Families
    from tritonlite.analysis.tma.descriptors import DescriptorFamily, Origin

Kind = Literal["load", "store", "reduce", "gather", "scatter"]
Strategy = Literal["identical", "retype", "stage", "descriptor"]

_KINDS: dict[type[Operation], Kind] = {
    ttng.AsyncTMACopyGlobalToLocalOp: "load",
    ttng.AsyncTMACopyLocalToGlobalOp: "store",
    ttng.AsyncTMAReduceOp: "reduce",
    ttng.AsyncTMAGatherOp: "gather",
    ttng.AsyncTMAScatterOp: "scatter",
}


class CopyFlaw(Enum):
    """What is wrong with a copy's layout. `tma-legalize` repairs each."""

    NOT_NVMMA = auto()
    TOO_SMALL = auto()
    TRANSPOSED = auto()
    WRONG_WIDTH = auto()
    MISMATCH = auto()


class Legalized(NamedTuple):
    """What `tma-legalize` did to one copy."""

    strategy: Strategy


@dataclass(frozen=True)
class TmaCopy:
    op: ttng.AnyTMALoad | ttng.AnyTMAStore
    kind: Kind
    tile: SSAValue
    """The memdesc that is copied into or out of."""
    type: MemDescType
    declared: DescriptorType | None
    """The descriptor's type, unless it is a bare pointer."""

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def buffer_shape(self) -> Shape:
        """What the encoding lays out. It is larger than `shape` for a slice."""
        return self.type.alloc_shape[-len(self.shape) :]

    @property
    def by_rows(self) -> bool:
        return self.kind in ("gather", "scatter")

    @cached_property
    def encoding(self) -> SharedEncoding | None:
        encoding = encoding_of(self.type)
        if isinstance(encoding, NvmmaShared) and not encoding.cga:
            return replace(encoding, rank=len(self.shape))
        return encoding if isinstance(encoding, SharedEncoding) else None

    @cached_property
    def _box(self) -> TmaBox | str:
        if self.encoding is None:
            return "the tile has no shared layout"
        im2col = isinstance(self.declared, TensorDescIm2ColType)
        try:
            return tma_box(self.encoding, self.shape, gather=self.by_rows, im2col=im2col)
        except TmaError as error:
            return str(error)

    @property
    def tiling(self) -> TmaBox | None:
        return self._box if isinstance(self._box, TmaBox) else None

    @property
    def error(self) -> str | None:
        """Why there is no box."""
        return self._box if isinstance(self._box, str) else None

    @property
    def box(self) -> Shape | None:
        """The tensor map's extents. A descriptor may have leading ones that its tile leaves out."""
        if self.tiling is None:
            return None
        tiled = self.declared is not None and not isinstance(self.declared, TensorDescIm2ColType)
        dropped = len(self.declared.shape) - len(self.shape) if tiled and self.declared else 0
        return (1,) * dropped + self.tiling.box

    @property
    def messages(self) -> int | None:
        return self.tiling.messages if self.tiling else None

    @property
    def swizzle_bytes(self) -> int:
        return self.tiling.swizzle_bytes if self.tiling else 0

    @property
    def bytes_per_cta(self) -> int:
        """What the copy adds to its barrier's transaction count. The padding of fp4 is not counted."""
        tile = shape_per_cta(self.encoding, self.shape) if self.encoding else self.shape
        return prod(tile) * bits_of(self.type) // 8

    @cached_property
    def placement(self) -> TilePlacement | None:
        if self.tiling is None or self.encoding is None or rank_of(self.encoding) != len(self.shape):
            return None
        try:
            linear_layout(self.encoding, self.shape)
            linear_layout(self.encoding, self.buffer_shape)
        except LayoutError:
            return None
        return TilePlacement(self.tiling, self.encoding, self.buffer_shape, bits_of(self.type))

    def message_list(self) -> tuple[Message, ...]:
        return self.placement.messages() if self.placement else ()

    def flaw(self) -> tuple[CopyFlaw, str] | None:
        """Why the release refuses this copy's layout, crashes on it, or lowers it to the wrong bytes."""
        encoding = self.encoding
        if encoding is None or not self.shape or not release_of(self.op).has(TMA_FOLLOWS_LAYOUT):
            return None
        if not isinstance(encoding, NvmmaShared):
            name = self.type.encoding.name.removeprefix("ttg.")
            return (
                CopyFlaw.NOT_NVMMA,
                f"Triton lowers a TMA copy only for nvmma_shared, and this tile is {name}",
            )
        if encoding.element_bits != (bits := bits_of(self.type)):
            stated = f"elementBitWidth = {encoding.element_bits}"
            return CopyFlaw.WRONG_WIDTH, f"the layout has {stated}, but the elements have {bits} bits"
        if misfit := swizzle_misfit(encoding, self.shape):
            return CopyFlaw.TOO_SMALL, misfit
        if encoding.transposed and not self._takes_transposed():
            return CopyFlaw.TRANSPOSED, "the layout of a TMA tile must not be transposed"
        stated = self.declared and encoding_of(self.declared)
        if stated is not None and tensor_map_of(stated) != tensor_map_of(encoding):
            return CopyFlaw.MISMATCH, "the descriptor's layout differs from that of the tile in shared memory"
        if self.declared and stated is None and release_of(self.op).has(DESCRIPTOR_STATES_LAYOUT):
            return CopyFlaw.MISMATCH, "the descriptor's type has no layout, and needs that of the tile"
        return None

    def _takes_transposed(self) -> bool:
        if len(self.shape) == 1:
            return bool(candidates_of(self.op) & TRANSPOSED_TMA.releases)
        return supports(self.op, TRANSPOSED_TMA)


@dataclass(frozen=True)
class DescribedCopy(TmaCopy):
    source: DescriptorFamily

    @property
    def descriptor(self) -> Origin:
        return self.source.origin


def tma_copy(op: Operation) -> TmaCopy | None:
    """The copy that `op` is, from its types alone."""
    if (kind := _KINDS.get(op.__class__)) is None:
        return None
    copy = cast(ttng.AnyTMALoad | ttng.AnyTMAStore, op)
    declared = copy.desc.type if isinstance(copy.desc.type, DescriptorType) else None
    return TmaCopy(copy, kind, copy.tile, memdesc(copy.tile), declared)


def tma_copies(root: Operation, families: Families | None = None) -> tuple[DescribedCopy, ...]:
    """Every copy in a function or module, in program order, with where its descriptor comes from."""
    copies = [copy for op in root.walk() if (copy := tma_copy(op))]
    if not copies:
        return ()
    # `optimize` needs only `tma_copy`, and should not pay for the import.
    from tritonlite.analysis.memory.families import Families
    from tritonlite.analysis.tma.descriptors import describe_descriptor

    families = families or Families(root)
    sources: dict[SSAValue, DescriptorFamily] = {}
    for copy in copies:
        if copy.op.desc not in sources:
            source = describe_descriptor(families, copy.op.desc)
            sources.update(dict.fromkeys(source.values, source))
    return tuple(
        DescribedCopy(copy.op, copy.kind, copy.tile, copy.type, copy.declared, sources[copy.op.desc])
        for copy in copies
    )
