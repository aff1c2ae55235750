"""What `tritonlite-layout` prints on a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tritonlite.drawing.picture import INK, Picture
from tritonlite.layout.banks import SharedAccess, bank_loads, widest_vector
from tritonlite.layout.conversion import ConversionPlan
from tritonlite.layout.encodings import DistributedEncoding, SharedEncoding
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout
from tritonlite.layout.queries import shape_per_cta
from tritonlite.layout.shared import allocation_bytes, element_bytes
from tritonlite.layout.tma import TmaBox
from tritonlite.report.terminal import printable
from tritonlite.report.typed_layout import Explanation, TypedLayout
from tritonlite.report.wording import SCOPE_COSTS, conflicts, remote_traffic
from tritonlite.wording import counted, extents

_MOST_LISTED = 32


def _section(title: str, rows: Iterator[tuple[str, str]]) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(Text(name), Text(value))
    return Group(printable(title, "bold"), table, Text())


def sections(explanation: Explanation) -> list[RenderableType]:
    parts = [_section(explanation.subject.text, _summary_rows(explanation.subject))]
    if explanation.element is not None:
        parts.append(
            _holders(explanation.subject.layout, explanation.element, explanation.holders[:_MOST_LISTED])
        )
    if explanation.accesses:
        parts.append(_banks(explanation.accesses))
    if explanation.conversion:
        parts.append(_conversion(explanation.conversion))
    return parts


def _summary_rows(subject: TypedLayout) -> Iterator[tuple[str, str]]:
    layout, bits = subject.layout, subject.element_bits
    for name, vectors in layout.bases.items():
        if vectors or name != BLOCK:
            yield name, str([list(vector) for vector in vectors])
    if subject.tile != layout.shape:
        yield "slice", f"{extents(subject.tile)} of a {extents(layout.shape)} buffer, whose layout this is"
    if layout.in_size(BLOCK) > 1:
        part = extents(shape_per_cta(subject.encoding, layout.shape))
        yield "cluster", f"{layout.in_size(BLOCK)} CTAs, each with {part} elements"
    if isinstance(subject.encoding, DistributedEncoding):
        yield "threads", f"{counted(layout.in_size(WARP), 'warp')} of {layout.in_size(LANE)} lanes"
        yield "per thread", counted(layout.in_size(REGISTER), "element")
        elements, axis = widest_vector(layout, bits)
        along = f" along dim{axis}" if elements > 1 else ""
        yield (
            "vector width",
            f"{counted(elements, 'element')}{along}, {counted(elements * element_bytes(bits), 'byte')}",
        )
        if copied := [
            f"{1 << mask.bit_count()} {name}s" for name, mask in layout.free_variable_masks().items() if mask
        ]:
            yield "copies", f"each element is in {' x '.join(copied)}"
    if isinstance(subject.encoding, SharedEncoding):
        size = allocation_bytes(subject.encoding, layout.shape, bits)
        yield (
            "shared memory",
            f"{counted(size, 'byte')} per CTA" + (" and slot" if subject.tile != subject.shape else ""),
        )
    if size := subject.tmem_size():
        slots = f" ({size.slots} slots of {size.slot_columns})" if size.slots > 1 else ""
        yield "tensor memory", f"{size.rows} rows, {counted(size.columns, 'column')}{slots} per CTA"
    if isinstance(box := subject.tma_box(), TmaBox):
        yield "TMA", f"box {extents(box.box)}, {counted(box.messages, 'message')} per CTA"
    elif box is not None:
        yield "TMA", f"refused: {box}"


def _holders(layout: LinearLayout, element: Sequence[int], found: Sequence[dict[str, int]]) -> RenderableType:
    shown = [name for name in layout.in_dims if name != BLOCK or layout.in_size(BLOCK) > 1]
    lines = [", ".join(f"{name} {holder[name]}" for name in shown) for holder in found]
    more = [f"and {layout.copies - len(found)} more"] if layout.copies > len(found) else []
    return Group(Text(f"Element {list(element)} is held by", "bold"), *map(Text, lines + more), Text())


def _banks(accesses: Sequence[SharedAccess]) -> RenderableType:
    def rows() -> Iterator[tuple[str, str]]:
        for access in accesses:
            work = counted(access.instructions, "instruction"), counted(access.wavefronts, "wavefront")
            cost = f"{' and '.join(work)} per warp"
            yield access.instruction, f"{conflicts(access)}; {access.vector_bytes}-byte vectors; {cost}"
            if access.conflicts:
                yield (
                    "  words per bank",
                    " ".join(str(n or ".") for n in bank_loads(access.worst_phase, access.vector_bytes)),
                )

    return _section("Between registers and shared memory", rows())


def _conversion(plan: ConversionPlan) -> RenderableType:
    def rows() -> Iterator[tuple[str, str]]:
        yield "scope", str(plan.scope)
        yield "cost", SCOPE_COSTS[plan.scope]
        if plan.transfers:
            yield "remote", remote_traffic(plan)
        for transfer in plan.transfers[:_MOST_LISTED]:
            yield f"CTA {transfer.sender} to {transfer.receiver}", counted(transfer.elements, "element")
        if len(plan.transfers) > _MOST_LISTED:
            yield "", f"and {len(plan.transfers) - _MOST_LISTED} more pairs"

    return _section("Conversion", rows())


def _fitted(subject: TypedLayout, rows: int, origin: Sequence[int], width: int) -> Picture:
    """The most columns, by powers of two, that a line of `width` holds."""
    columns = 64
    while True:
        picture = subject.picture(rows, columns, origin)
        needed = max(map(len, picture.row_names)) + len(picture.column_names) * (picture.label_width + 1)
        if needed <= width or columns == 1:
            return picture
        columns //= 2


def drawing(
    subject: TypedLayout, rows: int, columns: int | None, origin: Sequence[int], line_width: int
) -> RenderableType:
    picture = (
        subject.picture(rows, columns, origin) if columns else _fitted(subject, rows, origin, line_width)
    )
    margin, width = max(map(len, picture.row_names)), picture.label_width
    lines = [Text(" " * margin + "".join(f" {name:>{width}}" for name in picture.column_names), "dim")]
    for name, cells in zip(picture.row_names, picture.cells):
        painted = ((f" {cell.label:>{width}}", f"{INK} on {cell.colour}") for cell in cells)
        lines.append(Text.assemble((f"{name:>{margin}}", "dim"), *painted))
    for line in lines:
        line.no_wrap, line.overflow = True, "ignore"
    return Group(*lines, *(Text(line, "dim") for line in picture.caption))
