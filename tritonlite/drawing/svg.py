"""Draws a `Picture` as an SVG that brings its own background, so it reads in light and dark."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, tostring

from tritonlite.drawing.picture import INK, Picture

CHARACTER_WIDTH = 6.7
_ROW_HEIGHT = 18
_MARGIN = 8
_FAINT = "#59636e"


def to_svg(picture: Picture) -> str:
    cell_width = _text_width(picture.label_width) + 6
    left = _MARGIN + _text_width(max(map(len, picture.row_names))) + 6
    top = _MARGIN + _ROW_HEIGHT
    bottom = top + _ROW_HEIGHT * len(picture.cells)
    grid_width = left + cell_width * len(picture.column_names)
    width = max(grid_width, _MARGIN + _text_width(max(map(len, picture.caption)))) + _MARGIN
    height = bottom + _ROW_HEIGHT * len(picture.caption) + 2 * _MARGIN

    root = Element("svg", _attributes(xmlns="http://www.w3.org/2000/svg", width=width, height=height))
    root.attrib |= _attributes(viewBox=f"0 0 {width} {height}", font_family="monospace", font_size=11)
    SubElement(root, "rect", _attributes(width=width, height=height, fill="#ffffff", rx=4))
    boxes = SubElement(root, "g", stroke="#ffffff")
    labels = SubElement(root, "g", _attributes(fill=INK, text_anchor="middle"))
    column_names = SubElement(root, "g", _attributes(fill=_FAINT, text_anchor="middle"))
    row_names = SubElement(root, "g", _attributes(fill=_FAINT, text_anchor="end"))
    caption = SubElement(root, "g", fill=_FAINT)

    for column, name in enumerate(picture.column_names):
        _text(column_names, left + column * cell_width + cell_width // 2, _MARGIN, name)
    for row, (name, cells) in enumerate(zip(picture.row_names, picture.cells)):
        y = top + row * _ROW_HEIGHT
        _text(row_names, left - 4, y, name)
        for column, cell in enumerate(cells):
            x = left + column * cell_width
            SubElement(
                boxes, "rect", _attributes(x=x, y=y, width=cell_width, height=_ROW_HEIGHT, fill=cell.colour)
            )
            _text(labels, x + cell_width // 2, y, cell.label)
    for index, line in enumerate(picture.caption):
        _text(caption, _MARGIN, bottom + _MARGIN + index * _ROW_HEIGHT, line)
    return tostring(root, encoding="unicode")


def _text_width(characters: int) -> int:
    return round(characters * CHARACTER_WIDTH)


def _text(parent: Element, x: int, row_top: int, text: str) -> None:
    SubElement(parent, "text", _attributes(x=x, y=row_top + 13)).text = text


def _attributes(**values: str | int) -> dict[str, str]:
    return {name.replace("_", "-"): str(value) for name, value in values.items()}
