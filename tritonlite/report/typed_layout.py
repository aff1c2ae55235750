"""A tensor or memdesc type as the layout layer sees it, and the answers to questions about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from tritonlite.drawing.picture import Picture, picture_of
from tritonlite.layout.banks import SharedAccess, shared_accesses, widest_vector
from tritonlite.layout.build import linear_layout
from tritonlite.layout.conversion import ConversionPlan, plan_conversion
from tritonlite.layout.encodings import DistributedEncoding, Encoding, Shape, SharedEncoding, TmemEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.linear import BLOCK, LinearLayout
from tritonlite.layout.shared import padded_offset
from tritonlite.layout.tma import TmaBox, TmaError, checked_tma_box
from tritonlite.layout.tmem import TmemSize, tmem_size
from tritonlite.report.shared_json import access_json, plan_json

MOST_HOLDERS = 1024


@dataclass(frozen=True)
class TypedLayout:
    text: str
    encoding: Encoding
    shape: Shape
    alloc_shape: Shape
    """The whole buffer's shape if the type is a slice of one, else `shape`."""
    element_bits: int

    @property
    def layout(self) -> LinearLayout:
        return linear_layout(self.encoding, self.alloc_shape, self.element_bits)

    @property
    def tile(self) -> Shape:
        """`shape` without a multi-buffer's slots."""
        return self.shape[len(self.shape) - len(self.layout.shape) :]

    def tmem_size(self) -> TmemSize | None:
        if not isinstance(self.encoding, TmemEncoding):
            return None
        return tmem_size(self.encoding, (*self.shape[:-2], *self.layout.shape), self.element_bits)

    def tma_box(self) -> TmaBox | TmaError | None:
        """For shared memory, the box that TMA would fill it with, or why there is none."""
        if not isinstance(self.encoding, SharedEncoding):
            return None
        try:
            return checked_tma_box(self.encoding, self.tile)
        except TmaError as error:
            return error

    def picture(self, rows: int, columns: int, origin: Sequence[int]) -> Picture:
        shared = self.encoding if isinstance(self.encoding, SharedEncoding) else None
        return picture_of(
            self.layout,
            element_bits=self.element_bits,
            padded=partial(padded_offset, shared) if shared else int,
            rows=rows,
            columns=columns,
            origin=origin,
        )

    def as_json(self) -> dict[str, object]:
        bases = self.layout.bases
        facts: dict[str, object] = {"bases": bases, "out_dims": self.layout.shape}
        if isinstance(self.encoding, DistributedEncoding):
            facts["vector_elements"], _ = widest_vector(self.layout, self.element_bits)
        if size := self.tmem_size():
            # Triton shows only the rows and columns of a TMEM layout.
            facts |= {"block_bases": bases.pop(BLOCK), "tmem_rows": size.rows, "tmem_columns": size.columns}
        match self.tma_box():
            case TmaBox() as found:
                facts |= {"tma_box": found.box, "tma_messages": found.messages}
            case TmaError() as error:
                facts["tma_error"] = str(error)
            case None:
                pass
        return facts


@dataclass(frozen=True)
class Explanation:
    subject: TypedLayout
    element: Shape | None
    holders: tuple[dict[str, int], ...]
    """Of `element`; at most `MOST_HOLDERS`."""
    accesses: tuple[SharedAccess, ...]
    conversion: ConversionPlan | None

    def as_json(self) -> dict[str, object]:
        facts = self.subject.as_json()
        if self.element is not None:
            facts["holders"] = self.holders
        if self.accesses:
            facts["shared_accesses"] = [access_json(access) for access in self.accesses]
        if self.conversion:
            facts["conversion"] = plan_json(self.conversion)
        return facts


def explain(
    subject: TypedLayout, element: Shape | None, shared: TypedLayout | None, target: TypedLayout | None
) -> Explanation:
    """Raises `LayoutError` where a layout does not fit its shape, or a question does not fit the layouts."""
    layout, bits = subject.layout, subject.element_bits
    holders = () if element is None else tuple(islice(layout.holders(element), MOST_HOLDERS))
    accesses: tuple[SharedAccess, ...] = ()
    if shared:
        _require_alike(subject, shared, "--shared")
        if not isinstance(shared.encoding, SharedEncoding):
            raise LayoutError(f"--shared needs a layout of shared memory, not {shared.text}")
        if shared.element_bits != bits:
            raise LayoutError(f"--shared needs {bits}-bit elements, not {shared.element_bits}-bit ones")
        accesses = shared_accesses(layout, shared.layout, bits, shared.encoding)
    if target:
        _require_alike(subject, target, "--to")
        if not isinstance(target.encoding, DistributedEncoding):
            raise LayoutError(f"--to needs a layout of registers, not {target.text}")
    plan = plan_conversion(layout, target.layout, bits) if target else None
    return Explanation(subject, element, holders, accesses, plan)


def _require_alike(subject: TypedLayout, other: TypedLayout, option: str) -> None:
    if not isinstance(subject.encoding, DistributedEncoding):
        raise LayoutError(f"{option} starts from a tensor in registers, not from {subject.text}")
    if other.tile != subject.shape:
        raise LayoutError(f"{option} needs the shape {list(subject.shape)}, not {list(other.tile)}")
