"""The few shapes that the page's figures are made of. The style sheet gives them their colours."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tritonlite.drawing.svg import CHARACTER_WIDTH

HUES = 8

Anchor = Literal["start", "middle", "end"]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    style: str
    tip: str = ""


class Line(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float
    style: str


class Label(NamedTuple):
    x: float
    y: float
    """Of its middle."""
    text: str
    style: str = "faint"
    anchor: Anchor = "middle"


@dataclass
class Figure:
    width: float
    height: float
    description: str
    grid: list[Line] = field(default_factory=list[Line])
    boxes: list[Box] = field(default_factory=list[Box])
    marks: list[Line] = field(default_factory=list[Line])
    labels: list[Label] = field(default_factory=list[Label])

    def add_box(self, box: Box, *names: str) -> None:
        """Writes in it the first of `names` that fits."""
        self.boxes.append(box)
        fitting = [name for name in names if len(name) * CHARACTER_WIDTH + 2 <= box.width]
        if fitting and box.height >= 11:
            self.labels.append(Label(box.x + box.width / 2, box.y + box.height / 2, fitting[0], "inside"))


def hue(index: int) -> str:
    return f"hue{index % HUES}"
