"""Shared and tensor memory: bytes per CTA, views of them, and checked reads and writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np
from xdsl.ir import Operation

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.diagnostics import Severity
from tritonlite.dialects.events import Engine
from tritonlite.execute.addressing import COLUMN_BYTES, Leg, Window, elements_by_warp, footprint, legs
from tritonlite.execute.faults import UNWRITTEN, Fault, FaultKind, FaultLog, Halt
from tritonlite.execute.numerics import Array, DType, as_unsigned, unsigned_type
from tritonlite.execute.races import race_fault
from tritonlite.execute.values import Value, per_element
from tritonlite.hardware.tmem import capacity
from tritonlite.ir.target import compute_capability
from tritonlite.layout.linear import LinearLayout
from tritonlite.sync.accesses import AccessLog, Space, Touch
from tritonlite.sync.clocks import Actor, Stamp
from tritonlite.sync.hazards import Hazard
from tritonlite.sync.mbarrier import Mbarrier

_WIDEST_ELEMENT = 8


class Buffer:
    """One allocation. Where Triton will put it is not known, so no access may leave it."""

    def __init__(
        self, op: Operation, size_bytes: int, ctas: int, *, tensor_memory: bool, rank: int = 0
    ) -> None:
        self.op = op
        self.rank = rank
        """Of its program, in an explicit cluster."""
        self.is_allocated = False
        self.size_bytes = size_bytes
        self.tensor_memory = tensor_memory
        self.data = np.zeros((ctas, size_bytes + -size_bytes % _WIDEST_ELEMENT), np.uint8)
        self.marks = np.full_like(self.data, UNWRITTEN)
        self.space = Space.TENSOR if tensor_memory else Space.SHARED
        self.logs = [AccessLog(self.space) for _ in range(ctas)]
        self.barriers: dict[tuple[int, int], Mbarrier] = {}
        self.invalidated: dict[tuple[int, int], Mbarrier] = {}
        """Both by CTA and first byte."""
        self.freed_by: Operation | None = None

    def renew(self) -> None:
        """An allocation in a loop gets the same bytes again, but may not rely on what they hold."""
        self.marks.fill(UNWRITTEN)
        self.freed_by = None


@dataclass(frozen=True, slots=True)
class View:
    """The value of a `!ttg.memdesc`."""

    buffer: Buffer
    base: int
    """The byte at which the window's tiling begins."""
    window: Window
    dtype: DType
    overrun: Operation | None = None
    """The op that took it outside its source. That is a fault only once the view is used."""
    slot_starts: tuple[int, ...] = ()
    """For a storage alias, whose slots need not be contiguous: the first byte of each."""

    def require_inside(self, op: Operation) -> None:
        if self.overrun is not None:
            message = f"{op.name} uses a view that lies outside its source"
            raise Halt(Fault(FaultKind.OUT_OF_BOUNDS, op, message, self.overrun, "the view is made here"))

    def reshaped(self, op: Operation, window: Window, base: int | None = None) -> View:
        overrun = self.overrun or (None if window.fits else op)
        return replace(self, window=window, base=self.base if base is None else base, overrun=overrun)


Completion = Callable[[Leg], Stamp]
"""When an asynchronous op's part of an access is done."""


class LocalAccess:
    """One op's reads and writes, made by the CTAs of one partition."""

    def __init__(
        self,
        op: Operation,
        actors: Sequence[Actor],
        log: FaultLog,
        engine: Engine = Engine.THREADS,
        completion: Completion | None = None,
    ) -> None:
        self._op, self._actors, self._log = op, actors, log
        self._engine, self._completion = engine, completion

    def read(self, view: View, registers: LinearLayout | None = None) -> Value:
        view.require_inside(self._op)
        shape = view.window.shape
        parts = legs(view.window, len(self._actors), registers, False)
        flat = self.read_legs(view.buffer, view.base, parts, view.dtype, prod(shape))
        return flat.moved(lambda array: array.reshape(shape))

    def write(self, view: View, value: Value, registers: LinearLayout | None = None) -> None:
        view.require_inside(self._op)
        self.write_legs(view.buffer, view.base, legs(view.window, len(self._actors), registers, True), value)

    def read_legs(self, buffer: Buffer, base: int, parts: Sequence[Leg], dtype: DType, count: int) -> Value:
        words = unsigned_type(dtype.itemsize)
        data, taint = np.zeros(count, words), np.zeros(count, np.uint8)
        for leg in parts:
            races = self._enter(buffer, base, leg, dtype.itemsize, write=False)
            positions = leg.positions + base // dtype.itemsize
            data[leg.elements] = buffer.data[leg.owner].view(words)[positions]
            marks = buffer.marks[leg.owner].view(words)[positions]
            if marks.any():
                marks = per_element(marks)
                marks[marks == UNWRITTEN] = self._log.mark_undefined(self._op)
                taint[leg.elements] = np.maximum(taint[leg.elements], marks)
            for fault, overlap in races:
                hit = _bits(overlap, buffer.size_bytes)[positions * dtype.itemsize]
                taint[leg.elements] = np.maximum(taint[leg.elements], hit * self._log.mark_race(fault))
        return Value(data.view(dtype), taint if taint.any() else None)

    def write_legs(self, buffer: Buffer, base: int, parts: Sequence[Leg], value: Value) -> None:
        data = as_unsigned(value.data).reshape(-1)
        for leg in parts:
            for fault, _ in self._enter(buffer, base, leg, data.itemsize, write=True):
                self._log.report(fault)
            positions = leg.positions + base // data.itemsize
            buffer.data[leg.owner].view(data.dtype)[positions] = data[leg.elements]
            marks = 0
            if value.taint is not None:
                marks = value.taint.reshape(-1)[leg.elements].repeat(data.itemsize).view(data.dtype)
            buffer.marks[leg.owner].view(data.dtype)[positions] = marks

    def release(
        self, buffer: Buffer, verb: str, matters: Callable[[Touch], bool], severity: Severity = Severity.ERROR
    ) -> None:
        """The memory goes to another user, which is like writing all of it."""
        for actor, log in zip(self._actors, buffer.logs):
            for earlier in log:
                if matters(earlier) and not actor.has_waited_for(earlier.end):
                    is_plain = earlier.engine is Engine.THREADS
                    hazard = earlier.unordered_with(actor) if is_plain else Hazard.EARLY_FREE
                    incident = earlier.incident(hazard, self._op, actor)
                    self._log.report(replace(race_fault(incident, buffer.space, verb), severity=severity))

    def _enter(
        self, buffer: Buffer, base: int, leg: Leg, size: int, *, write: bool
    ) -> list[tuple[Fault, int]]:
        """Checks and logs a leg of elements of `size` bytes. Returns each race, with the bytes concerned."""
        self._check_bounds(buffer, base, base + leg.footprint.bit_length())
        op, actor = self._op, self._actors[leg.actor]
        if write and not self._completion and not actor.knows(self._actors[leg.owner].start):
            message = f"{op.name} writes to another CTA before a cluster barrier shows that it has started"
            self._log.report(
                Fault(FaultKind.UNSYNCHRONISED, op, message, buffer.op, "the buffer", Severity.WARNING)
            )
        end = self._completion(leg) if self._completion else actor.issue(writes=write)
        by_warp = None if self._completion else partial(_by_warp, op, leg, base, size, actor.warps)
        touch = Touch(op, write, self._engine, actor, leg.footprint << base, end, actor.step(), by_warp)
        return [
            (race_fault(incident, buffer.space, "overwrites" if write else "reads"), earlier.footprint)
            for incident, earlier in buffer.logs[leg.owner].add(touch)
            # Copies of a replicated tensor may be written by several CTAs or warps in one op.
            if earlier.op is not op or self._completion
        ]

    def _check_bounds(self, buffer: Buffer, start: int, end: int) -> None:
        op, name = self._op, self._op.name
        unit, scale = ("column", COLUMN_BYTES) if buffer.tensor_memory else ("byte", 1)
        if start < 0 or end > buffer.size_bytes:
            reach = (start if start < 0 else end - 1) // scale
            message = f"{name} reaches {unit} {reach} of a buffer of {buffer.size_bytes // scale} {unit}s"
            raise Halt(Fault(FaultKind.OUT_OF_BOUNDS, op, message, buffer.op, "the buffer is allocated here"))
        if buffer.tensor_memory and end > (columns := capacity(compute_capability(op))) * COLUMN_BYTES:
            message = f"{name} reaches column {(end - 1) // scale}, and tensor memory has {columns}"
            self._log.report(Fault(FaultKind.OUT_OF_BOUNDS, op, message, buffer.op, "allocated here"))
        if buffer.freed_by is not None:
            message = f"{name} uses a buffer that has been freed"
            self._log.report(Fault(FaultKind.OUT_OF_BOUNDS, op, message, buffer.freed_by, "it is freed here"))


def _by_warp(op: Operation, leg: Leg, base: int, element_bytes: int, warps: int) -> list[int] | None:
    if leg.warps is not None:
        shares = leg.warps == np.arange(warps)[:, None]
    elif layout := next(
        filter(None, (known_layout(each.type) for each in (*op.operands, *op.results))), None
    ):
        if isinstance(leg.elements, slice) and prod(layout.shape) != len(leg.positions):
            return None
        shares = elements_by_warp(layout, leg.actor)[:, leg.elements]
    else:
        return None
    return [footprint(leg.positions[share] * element_bytes, element_bytes) << base for share in shares]


def _bits(footprint: int, count: int) -> Array:
    packed = np.frombuffer(footprint.to_bytes(count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little")
