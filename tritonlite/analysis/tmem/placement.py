"""A placement of a function's TMEM buffers, as passes, checks and reports share it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from tritonlite.diagnostics import Diagnostic, Severity, TritonliteError, python_line
from tritonlite.hardware.tmem import HALF_ROWS
from tritonlite.syntax.names import source_name

TO_SAVE_COLUMNS = "use smaller tiles or fewer slots, or keep an MMA's A operand in shared memory"
_LISTED_BUFFERS = 16


def name_of(value: SSAValue) -> str:
    return source_name(value) or value.name_hint or "unnamed"


@dataclass(frozen=True)
class PlacedBuffer:
    name: str
    """In the input, without `%`."""
    op: Operation
    row: int
    rows: int
    columns: int
    """Of one slot."""
    slots: tuple[int, ...]
    """The first column of each."""
    live: tuple[tuple[int, int], ...]
    """Half-open ranges of steps."""

    def describe(self) -> str:
        slots = f" ({len(self.slots)} slots of {self.columns})" if len(self.slots) > 1 else ""
        half = f" of {HALF_ROWS} rows" if self.rows == HALF_ROWS else ""
        line = python_line(self.op.location)
        place = f" at {line.file}:{line.line}" if line else ""
        return f"%{self.name} takes {self.columns * len(self.slots)} columns{half}{slots}{place}"


@dataclass(frozen=True)
class TmemPlacement:
    buffers: tuple[PlacedBuffer, ...]
    columns: int
    """The extent used."""
    allocated: int
    """What Triton rounds that up to."""
    capacity: int
    lower_bound: int
    """The columns that are live together at the peak."""
    peak_buffers: tuple[PlacedBuffer, ...]
    peak_op: Operation
    peak_position: int
    steps: int
    origin: str = "triton"
    """Or the name of the pass that chose it."""
    applied: bool = True
    """False where `tmem-pack` found it but left the IR as it was."""
    optimal: bool = False
    """No placement takes fewer columns."""
    stock: TmemPlacement | None = None
    """What Triton alone does with the input of `tmem-pack`."""

    @property
    def peak(self) -> tuple[str, ...]:
        return tuple(buffer.name for buffer in self.peak_buffers)

    @property
    def fits(self) -> bool:
        return self.columns <= self.capacity

    def overflow(self) -> str:
        """Why it does not fit."""
        live = f"{self.lower_bound} columns are live here"
        if self.columns > self.lower_bound:
            placer = "the best placement" if self.origin == "tmem-pack" else "Triton's allocator"
            live = f"{placer} takes {self.columns} columns ({live})"
        largest = sorted(self.peak_buffers, key=lambda buffer: -buffer.columns * len(buffer.slots))
        listed = [buffer.describe() for buffer in largest[:_LISTED_BUFFERS]]
        if len(largest) > _LISTED_BUFFERS:
            listed.append(f"and {len(largest) - _LISTED_BUFFERS} smaller ones")
        return f"out of tensor memory: {live}, and the target has {self.capacity}: {', '.join(listed)}"


class TmemOverflow(TritonliteError):
    """No placement fits the target."""

    def __init__(self, placement: TmemPlacement) -> None:
        super().__init__(
            Diagnostic.at(placement.peak_op, Severity.ERROR, placement.overflow(), fix=TO_SAVE_COLUMNS)
        )
        self.required = placement.columns
        self.limit = placement.capacity
