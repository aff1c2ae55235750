"""One trip of a WGMMA loop, with a lane for each kind of work."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from tritonlite.analysis.wgmma.schedule import Activity, Schedule, Unit
from tritonlite.drawing.svg import CHARACTER_WIDTH
from tritonlite.report.figures.shapes import Box, Figure, Label, Line, hue
from tritonlite.report.places import SourcePlace
from tritonlite.report.sections import event_text
from tritonlite.wording import counted, extents

_LEFT, _WIDTH, _LANE, _DOT_LANE = 112, 960, 24, 16
_MOST_DOT_LANES = 8
_LANES = {
    Unit.GLOBAL: ("global memory", 6),
    Unit.BARRIER: ("barrier", 7),
    Unit.SHARED: ("shared memory", 0),
    Unit.MATH: ("arithmetic", 1),
    Unit.WAIT: ("wait (pending)", 3),
    Unit.WGMMA: ("WGMMA in flight", 2),
}


def _name(event: Activity) -> str:
    return _size(event) + " (+1)" * event.is_ahead


def _size(event: Activity) -> str:
    if event.unit is Unit.MATH:
        return counted(len(event.ops), "op")
    if event.unit is Unit.WAIT:
        return str(event.pendings)
    return extents(event.shape) if event.shape else ""


def schedule_chart(schedule: Schedule) -> Figure:
    events = schedule.events
    wanted = [14 if e.unit is Unit.WGMMA else max(14, len(_name(e)) * CHARACTER_WIDTH + 8) for e in events]
    scale = max(0.5, _WIDTH / sum(wanted))
    edges = list(accumulate((width * scale for width in wanted), initial=_LEFT))
    tops = {unit: index * _LANE for index, unit in enumerate(_LANES)}
    figure = Figure(max(_LEFT + _WIDTH, edges[-1]) + 4, 0, "The order of one trip of the loop")
    for unit, (title, _) in _LANES.items():
        figure.grid.append(Line(0, tops[unit], figure.width, tops[unit], "grid"))
        figure.labels.append(Label(0, tops[unit] + _LANE / 2, title, anchor="start"))

    for index, event in enumerate(events):
        if event.unit is not Unit.WGMMA:
            across = (edges[index], tops[event.unit] + 3, edges[index + 1] - edges[index], _LANE - 6)
            figure.add_box(Box(*across, hue(_LANES[event.unit][1]), _tip(event)), _name(event))
    figure.height = tops[Unit.WGMMA] + max(_LANE, _draw_dots(figure, events, edges, tops[Unit.WGMMA]))
    return figure


def _tip(event: Activity) -> str:
    listed = f": {', '.join(op.name for op in event.ops)}" if event.unit is Unit.MATH else ""
    return f"{event_text(event)} at {SourcePlace.of(event.ops[0])}{listed}"


def _draw_dots(figure: Figure, events: Sequence[Activity], edges: Sequence[float], top: float) -> float:
    """Each bar runs to the wait that retires its dot, around the back edge if need be. Returns the height."""
    count, style = len(events), hue(_LANES[Unit.WGMMA][1])
    lanes: list[set[int]] = []
    for index, event in enumerate(events):
        if event.unit is not Unit.WGMMA:
            continue
        end = count + index if event.retired_at is None else min(event.retired_at + 1, count + index)
        during = {time % count for time in range(index, end)}
        lane = next((lane for lane, busy in enumerate(lanes) if not busy & during), len(lanes))
        lanes[lane : lane + 1] = [during.union(*lanes[lane : lane + 1])]
        y = top + 3 + lane % _MOST_DOT_LANES * _DOT_LANE
        bar = Box(edges[index], y, edges[min(end, count)] - edges[index], _DOT_LANE - 1, style, _tip(event))
        figure.add_box(bar, _name(event))
        if end > count:
            carried = bar._replace(x=edges[0], width=edges[end - count] - edges[0], style=f"{style} carried")
            figure.add_box(carried, "from the last trip")
    return 6 + min(len(lanes), _MOST_DOT_LANES) * _DOT_LANE
