"""Writes a kernel's text, and spells its integer arithmetic and its tile accesses in many ways."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass

from tritonlite.tools.differential.grammar.dice import Dice
from tritonlite.tools.differential.grammar.subject import BUFFERS, SCALARS, Subject

POINTER_STYLES = ("carried", "recomputed")
DESCRIPTOR_STYLES = ("host", "device")
LEAST_BOX_BYTES = 16


class SourceWriter:
    def __init__(self, subject: Subject) -> None:
        self.dice = Dice(subject.spelling)
        self._lines: list[str] = []
        self._first_lines: list[str] = []
        self._depth = 1

    def __call__(self, *lines: str) -> None:
        self._lines += ["    " * self._depth + line for line in lines]

    def at_entry(self, line: str) -> None:
        self._first_lines.append(f"    {line}")

    @contextmanager
    def block(self, header: str) -> Generator[None]:
        self(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def text(self) -> str:
        header = ["import triton", "import triton.language as tl", "", "", "@triton.jit"]
        header.append(f"def kernel({', '.join(BUFFERS + SCALARS)}):")
        return "\n".join([*header, *self._first_lines, *self._lines, ""])

    def divided(self, value: str, divisor: int) -> str:
        if divisor == 1:
            return value
        shifts = self.dice.chance(0.2) and divisor.bit_count() == 1
        return f"({value} >> {divisor.bit_length() - 1})" if shifts else f"({value} // {divisor})"

    def remainder(self, value: str, power: int) -> str:
        return f"({value} & {power - 1})" if self.dice.chance(0.2) else f"({value} % {power})"

    def times(self, value: str, power: int) -> str:
        return f"({value} << {power.bit_length() - 1})" if self.dice.chance(0.2) else f"({value} * {power})"

    def transposed(self, value: str) -> str:
        return self.dice.pick(f"{value}.T", f"tl.trans({value})")


@dataclass(frozen=True)
class Side:
    """One axis of a tile, as expressions of the kernel."""

    size: int
    start: str
    index: str
    extent: str
    mask: str | None = None
    step: int = 0
    """How far a trip moves it. `first_start` and `first_index` are then those of the first trip."""
    first_start: str | None = None
    first_index: str | None = None


def spread(vector: str, axis: int) -> str:
    operand = vector if vector.isidentifier() else f"({vector})"
    return operand + ("[None, :]" if axis else "[:, None]")


class TileAccess:
    """A tile of a row-major matrix. With `flipped`, the kernel's value is the tile's transpose."""

    def __init__(
        self, write: SourceWriter, base: str, stride: str, style: str, sides: tuple[Side, Side], flipped: bool
    ) -> None:
        self._write, self._base, self._stride, self._style = write, base, stride, style
        self._sides, self._flipped = sides, flipped
        self._name = f"{base.lower()}_tile"
        self._direct = flipped and style not in DESCRIPTOR_STYLES and write.dice.chance(0.6)
        """The indices are transposed, and not the value."""
        self._advances = style == "carried" or (style == "block" and write.dice.chance(0.5))

    def prepare(self) -> None:
        """Before the loop."""
        rows, columns = self._sides
        if self._style == "device":
            self._write.at_entry(
                f"{self._name} = tl.make_tensor_descriptor({self._base}, [{rows.extent}, {columns.extent}], "
                f"[{self._stride}, 1], [{rows.size}, {columns.size}])"
            )
        elif self._advances:
            make = self._block if self._style == "block" else self._pointers
            self._write(f"{self._name} = {make(first=True)}")

    def load(self, other: str | None) -> str:
        if self._style in DESCRIPTOR_STYLES:
            value = f"{self._descriptor()}.load({self._corner()})"
        elif self._style == "block":
            padding = ", padding_option='zero'" * bool(self._checks())
            value = f"tl.load({self._name if self._advances else self._block()}{self._checks()}{padding})"
        else:
            fill = f", other={other}" if other and self._mask() else ""
            hint = ", eviction_policy='evict_last'" * self._write.dice.chance(0.1)
            value = f"tl.load({self._name if self._advances else self._pointers()}{self._mask()}{fill}{hint})"
        return self._oriented(value)

    def advance(self) -> None:
        """At the end of a trip."""
        rows, columns = self._sides
        if self._advances and self._style == "block":
            self._write(f"{self._name} = tl.advance({self._name}, {self._pair(rows.step, columns.step)})")
        elif self._advances:
            self._write(f"{self._name} += {f'{rows.step} * {self._stride}' if rows.step else columns.step}")

    def store(self, value: str) -> None:
        value = self._oriented(value)
        if self._style in DESCRIPTOR_STYLES:
            self._write(f"{self._descriptor()}.store({self._corner()}, {value})")
        elif self._style == "block":
            self._write(f"tl.store({self._block()}, {value}{self._checks()})")
        else:
            self._write(f"tl.store({self._pointers()}, {value}{self._mask()})")

    def add(self, value: str) -> None:
        order = ", sem='relaxed'" * self._write.dice.chance(0.7)
        self._write(f"tl.atomic_add({self._pointers()}, {self._oriented(value)}{self._mask()}{order})")

    def _oriented(self, value: str) -> str:
        return self._write.transposed(value) if self._flipped and not self._direct else value

    def _descriptor(self) -> str:
        return self._base if self._style == "host" else self._name

    def _corner(self) -> str:
        return f"[{self._sides[0].start}, {self._sides[1].start}]"

    def _pair(self, of_rows: object, of_columns: object) -> str:
        return f"({of_columns}, {of_rows})" if self._direct else f"({of_rows}, {of_columns})"

    def _pointers(self, first: bool = False) -> str:
        rows, columns = (
            spread(first and side.first_index or side.index, axis ^ self._direct)
            for axis, side in enumerate(self._sides)
        )
        offsets = f"{rows} * {self._stride} + {columns}"
        return f"{self._base} + {self._write.dice.pick(offsets, f'({offsets})')}"

    def _mask(self) -> str:
        masks = [spread(side.mask, axis ^ self._direct) for axis, side in enumerate(self._sides) if side.mask]
        return f", mask={' & '.join(masks)}" if masks else ""

    def _block(self, first: bool = False) -> str:
        rows, columns = self._sides
        corner = self._pair(*(first and side.first_start or side.start for side in self._sides))
        return (
            f"tl.make_block_ptr({self._base}, {self._pair(rows.extent, columns.extent)}, "
            f"{self._pair(self._stride, 1)}, {corner}, {self._pair(rows.size, columns.size)}, "
            f"{self._pair(1, 0)})"
        )

    def _checks(self) -> str:
        axes = sorted(axis ^ self._direct for axis, side in enumerate(self._sides) if side.mask)
        return f", boundary_check={tuple(axes)}" if axes else ""
