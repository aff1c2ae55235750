"""The TMEM map: columns down, time across."""

from __future__ import annotations

from collections.abc import Mapping

from tritonlite.analysis.tmem import TmemPlacement
from tritonlite.hardware.tmem import ROWS
from tritonlite.report.figures.shapes import Box, Figure, Label, Line, hue
from tritonlite.report.places import SourcePlace

_LEFT, _TOP, _WIDTH, _HEIGHT = 40, 22, 470, 280


def tmem_map(placement: TmemPlacement, extent: int, hues: Mapping[str, int]) -> Figure:
    """`extent` is the columns on the axis, so that two maps can share a scale."""

    def x(step: float) -> float:
        return _LEFT + _WIDTH * step / max(1, placement.steps)

    def y(column: float) -> float:
        return _TOP + _HEIGHT * column / extent

    right, bottom = _LEFT + _WIDTH, _TOP + _HEIGHT
    figure = Figure(right + 10, bottom + 24, f"Tensor memory against time: {placement.columns} columns")
    for column in range(0, extent + 1, 1 << max(0, extent.bit_length() - 3)):
        figure.grid.append(Line(_LEFT, y(column), right, y(column), "grid"))
        figure.labels.append(Label(_LEFT - 6, y(column), str(column), anchor="end"))
    figure.labels.append(Label(right, bottom + 14, "program order \N{RIGHTWARDS ARROW}", anchor="end"))
    figure.labels.append(Label(2, 8, "column", anchor="start"))

    # Members of one reuse group share columns and time, so each gets a part of the bar.
    sharing: dict[tuple[object, ...], list[tuple[int, int]]] = {}
    for buffer in sorted(placement.buffers, key=lambda buffer: -buffer.columns):
        # Two 64-row buffers can share columns. Each is drawn on one half of the band.
        height = (y(buffer.columns) - _TOP) * buffer.rows / ROWS
        bars = sharing.setdefault((buffer.row, buffer.live), [])
        for first in buffer.slots:
            last = first + buffer.columns
            under = sum(start < last and first < end for start, end in bars)
            bars.append((first, last))
            cells = f"columns {first} to {last - 1}, {buffer.rows} rows from row {buffer.row}"
            tip = f"%{buffer.name}: {cells}, at {SourcePlace.of(buffer.op)}"
            for start, end in buffer.live:
                left = x(end - (end - start) / (1 + 2 * under))
                top = y(first) + (height if buffer.row else 0)
                box = Box(left, top, max(2, x(end) - left), max(2, height), hue(hues[buffer.name]), tip)
                figure.add_box(box, f"%{buffer.name}")

    if placement.capacity < extent:
        figure.marks.append(Line(_LEFT, y(placement.capacity), right, y(placement.capacity), "limit"))
        figure.labels.append(
            Label(right, y(placement.capacity) + 9, f"limit {placement.capacity}", "bad", "end")
        )
    peak = x(placement.peak_position + 0.5)
    figure.marks.append(Line(peak, _TOP - 6, peak, bottom, "peak"))
    figure.labels.append(
        Label(min(max(peak, _LEFT + 50), right - 30), 8, f"peak {placement.lower_bound}", "strong")
    )
    return figure
