"""Runs only the ops that steer one program, and notes what each of them meets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.analysis.values.integers import CONTIGUITY, HINTS, hint_numbers
from tritonlite.dialects import cf, scf, tt, ttg
from tritonlite.dialects.types import (
    DescriptorType,
    MemDescType,
    PointerType,
    element_of,
    encoding_of,
    shape_of,
)
from tritonlite.execute.comparing.unreached import STORES
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import FaultLog, Halt
from tritonlite.execute.global_memory import GlobalMemory
from tritonlite.execute.interpreter import execute
from tritonlite.execute.launch import Launch
from tritonlite.execute.numerics import Array
from tritonlite.execute.ops.control import trips_of
from tritonlite.execute.ops.tma import TileCopy, is_fp4_padded, tile_indices
from tritonlite.execute.search.steering import CLAIMS, COMPARISONS, DIVISIONS, SHIFTS, SteeringOps
from tritonlite.execute.state import Partition, Program, Runtime
from tritonlite.execute.values import Value
from tritonlite.layout.errors import LayoutError

Site = tuple[Operation, int]
"""An op, and for a tile copy one dimension of its tensor."""
_MOST_STEPS = 12_000
_TRIPS_WATCHED, _TRIPS_WATCHED_FOR_STORES = 12, 140
_MANY_TRIPS = (6, 9, 17, 33)
TRIP_TARGETS = {**{f"{n} trips": n for n in range(6)}, **{f"{n}+ trips": n + 1 for n in _MANY_TRIPS}}
_QUOTIENT_TARGETS = {"quotient 0": 0.4, "quotient 1": 1.4, "quotient 2+": 3.4, "quotient 8+": 11.4}


class Gauge(NamedTuple):
    """A number that knobs can move, from a site's first execution."""

    value: float
    targets: dict[str, float]
    """For some cases, a value at which the site should meet them."""


class _TooLong(Exception):
    pass


def _hint(op: Operation, key: str, rank: int) -> Sequence[int]:
    return [max(1, each) for each in hint_numbers(op.attributes.get(key), rank)] or [1] * rank


def _keeps_hints(op: Operation, data: Array) -> bool:
    """What `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy` promise."""
    data = np.atleast_1d(data).astype(np.int64)
    for axis, rising, multiple, alike in zip(range(data.ndim), *(_hint(op, key, data.ndim) for key in HINTS)):
        rows = np.moveaxis(data, axis, -1)
        steps, after = np.diff(rows), np.arange(1, int(rows.shape[-1]))
        starts = rows[..., ::rising] if CONTIGUITY in op.attributes else rows.flat[0]
        if (steps[..., after % rising != 0] != 1).any() or steps[..., after % alike != 0].any():
            return False
        if np.any(starts % multiple):
            return False
    return True


class Rehearsal:
    """Of the last program of a launch. A value that comes from floats or from shared memory stays unknown."""

    def __init__(self, steering: SteeringOps, launch: Launch) -> None:
        self.cases: Counter[tuple[Site, str]] = Counter()
        self.entered: Counter[Block] = Counter()
        self.gauges: dict[Site, Gauge] = {}
        self.effects: set[Hashable] = set()
        """The stores that stored, the loops that ran, and the tensors from which a tile was read."""
        self.broken: set[Operation] = set()
        """The ops whose promise, assertion or divisor this launch does not respect."""
        self.cost = self.steps = 0
        self._last_cases: dict[Site, str] = {}
        self.finished = False
        self._steering, self._running = steering, {steering.kernel}
        log = FaultLog()
        memory, index = GlobalMemory(log), launch.only_program or tuple(side - 1 for side in launch.grid)
        self._partition = Partition(Program(steering.functions, memory, log, 1, launch.grid, index), 1)
        self._known = self._partition.bindings
        with suppress(Halt, _TooLong), np.errstate(all="ignore"):
            self._run(steering.kernel.body, launch.place(steering.kernel, memory))
            self.finished = True
        self.cases.update(self._last_cases.items())
        del self._partition, self._known

    def _bind(self, names: Sequence[SSAValue], values: Sequence[Runtime]) -> None:
        for position, name in enumerate(names):
            if position < len(values) and values[position] is not None:
                self._known[name] = values[position]
            else:
                self._known.pop(name, None)

    def _values(self, names: Sequence[SSAValue]) -> list[Runtime]:
        return [self._known.get(name) for name in names]

    def _data(self, name: SSAValue) -> Array | None:
        value = self._known.get(name)
        return value.data if isinstance(value, Value) else None

    def _run(self, region: Region, arguments: Sequence[Runtime]) -> list[Runtime]:
        block = region.first_block
        while block is not None and (last := block.last_op) is not None:
            self._bind(block.args, arguments)
            script = self._steering.scripts[block]
            self.entered[block] += 1
            self.cost += self._steering.costs[block]
            self.steps += 1 + len(script)
            if self.steps > _MOST_STEPS:
                raise _TooLong
            for op in script:
                self._step(op)
            if isinstance(last, cf.BranchOp):
                block, arguments = last.dest, self._values(last.dest_operands)
            elif isinstance(last, cf.CondBranchOp):
                sides = (last.false_dest, last.false_operands), (last.true_dest, last.true_operands)
                if (condition := self._data(last.condition)) is None:
                    block, operands = min(sides, key=lambda side: (self.entered[side[0]], -len(side[0].ops)))
                else:
                    block, operands = sides[bool(condition)]
                arguments = self._values(operands)
            else:
                return self._values(last.operands)
        return []

    def _step(self, op: Operation) -> None:
        if op in self._steering.computed:
            self._bind(op.results, ())
            if all(operand in self._known for operand in op.operands):
                with suppress(Unsupported, LayoutError):
                    execute(op, self._partition)
        elif isinstance(op, scf.ForOp):
            self._bind(op.results, self._for(op))
        elif op.regions or isinstance(op, tt.CallOp):
            self._bind(op.results, self._enter(op))
        if isinstance(op, TileCopy):
            self._watch_copy(op)
        elif isinstance(op, STORES):
            mask = self._data(mask) if (mask := getattr(op, "mask", None)) is not None else None
            self._watch_store(op, mask is None or bool(mask.any()))
            self.cases[(op, 0), "holds back"] += mask is not None and not mask.all()
        elif op in self._steering.inputs and not op.regions:
            self._watch(op)

    def _enter(self, op: Operation) -> Sequence[Runtime]:
        if isinstance(op, scf.IfOp):
            if (condition := self._data(op.condition)) is not None:
                return self._run(op.then_region if condition else op.else_region, ())
            self._run(op.then_region, ())
        elif isinstance(op, scf.WhileOp):
            carried = self._values(op.inits)
            while True:
                going_on, *carried = self._run(op.before, carried)
                if isinstance(going_on, Value) and not going_on.data:
                    return carried
                carried = self._run(op.after, carried)
                if going_on is None:
                    break
        elif isinstance(op, ttg.WarpSpecializeOp):
            for region in op.partition_regions:
                self._run(region, self._values(op.explicit_captures))
            return self._run(op.default_region, ())
        elif isinstance(op, tt.CallOp):
            callee = self._steering.functions.get(op.callee.string_value())
            if callee is not None and callee not in self._running:
                self._running.add(callee)
                results = self._run(callee.body, self._values(op.arguments))
                self._running.remove(callee)
                return results
        return ()

    def _for(self, op: scf.ForOp) -> Sequence[Runtime]:
        carried = self._values(op.init_args)
        lower, upper, step = map(self._data, (op.lower_bound, op.upper_bound, op.step))
        if lower is None or upper is None or step is None:
            self._run(op.body, [None, *carried])
            return ()
        trips = trips_of(op, self._partition)[: 1 << 30]
        # Aimed at the middle of the last trip, so that it is ragged if it can be.
        exact = (int(upper) - int(lower)) / trips.step + 0.5 * (trips.step > 1)
        self.gauges.setdefault((op, 0), Gauge(exact, {**TRIP_TARGETS, "0 trips": -1}))
        cases = [f"{len(trips)} trips"] * (len(trips) < 6) + [
            f"{n}+ trips" for n in _MANY_TRIPS if len(trips) >= n
        ]
        self.cases.update(((op, 0), case) for case in cases)
        self.effects.update([op] if trips else [])
        watched = trips[: _TRIPS_WATCHED_FOR_STORES if op in self._steering.storing_loops else _TRIPS_WATCHED]
        start, done = self.cost, 0
        for trip in watched:
            carried = self._run(op.body, [Value(np.array(trip).astype(lower.dtype)), *carried])
            done += 1
            if self.steps > _MOST_STEPS // 3:
                break
        self.cost += (self.cost - start) * (len(trips) - done) // max(1, done)
        return carried if done == len(trips) else ()

    def _watch_store(self, op: Operation, stores: bool) -> None:
        self.cases[(op, 0), "stores" if stores else "masked off"] += 1
        self.effects.update([op] if stores else [])

    def _watch_copy(self, op: TileCopy) -> None:
        types = [
            value.type for value in (*op.results, *op.operands) if not isinstance(value.type, DescriptorType)
        ]
        tile = max(types, key=lambda type: (np.prod(shape_of(type)), isinstance(type, MemDescType)))
        if (predicate := getattr(op, "pred", None)) is not None and self._data(predicate) == 0:
            return
        try:
            descriptor, indices = tile_indices(
                op, self._partition, shape_of(tile), is_fp4_padded(encoding_of(tile))
            )
        except (KeyError, Unsupported, Halt):  # something that it takes is unknown
            self.effects.update([op] if isinstance(op, STORES) else [])
            return
        for axis, (index, size) in enumerate(zip(indices, descriptor.shape)):
            self._watch_order((op, axis), index, np.array(size))
        inside = all(((index >= 0) & (index < size)).any() for index, size in zip(indices, descriptor.shape))
        if isinstance(op, STORES):
            self._watch_store(op, inside)
        elif inside:
            self.effects.add(descriptor.address)

    def _watch(self, op: Operation) -> None:
        operands = [self._data(operand) for operand in op.operands]
        right = operands[-1] if operands else None
        if any(key in op.attributes for key in HINTS) and op.results:
            data = self._data(op.results[0])
            is_pointer = isinstance(element_of(op.results[0].type), PointerType)
            self.broken.update(
                [op] if data is not None and not is_pointer and not _keeps_hints(op, data) else []
            )
        if right is None:
            return
        if isinstance(op, CLAIMS):
            self.broken.update([] if right.all() else [op])
        elif isinstance(op, SHIFTS):
            self.broken.update([] if ((right >= 0) & (right < 8 * right.itemsize)).any() else [op])
            self.gauges.setdefault((op, 0), Gauge(float(right.max()), {"shifts": 5}))
            self.cases[(op, 0), "shifts"] += op not in self.broken
        elif (left := operands[0]) is not None and isinstance(op, COMPARISONS):
            self._watch_order((op, 0), left, right)
        elif left is not None and isinstance(op, DIVISIONS):
            self._watch_division(op, left, right)

    def _watch_order(self, site: Site, left: Array, right: Array) -> None:
        if left.ndim or right.ndim:
            gaps = left.astype(np.int64) - right
            low, high = int(gaps.min()), int(gaps.max())
            equal = low <= 0 <= high and not gaps.all()
            negative = left.min() < 0 or right.min() < 0
        else:
            low = high = int(left) - int(right)
            equal, negative = not low, left < 0 or right < 0
        met = {
            "below": high < 0,
            "above": low > 0,
            "equal": equal,
            "cuts": low < 0 < high,
            "just below": high == -1,
            "just above": low == 1,
            "negative": negative,
        }
        for case in met:
            if met[case]:
                self.cases[site, case] += 1
        if site in self.gauges and (left.ndim or right.ndim):  # a mask may hide what the last trip does
            self._last_cases[site] = "ends below" if high < 0 else "ends above" if low > 0 else "ends cut"
        if site not in self.gauges:
            half = (high - low) / 2
            targets = {
                "below": -3 * half - 17,
                "above": 3 * half + 17,
                "just below": -half - 1,
                "just above": half + 1,
            }
            self.gauges[site] = Gauge((low + high) / 2, targets | {"cuts" if half > 1 else "equal": 0})

    def _watch_division(self, op: Operation, left: Array, right: Array) -> None:
        site, low, high, divisor = (op, 0), int(left.min()), int(left.max()), int(right.max())
        if not divisor and not right.any():
            self.broken.add(op)
        if divisor <= 0:
            self.cases[site, "negative"] += divisor < 0
            return
        quotient = high // divisor
        met = {
            "quotient 0": low < divisor,
            "quotient 1": quotient == 1,
            "quotient 2+": quotient >= 2,
            "quotient 8+": quotient >= 8,
            "no remainder": low % divisor == 0,
            "last remainder": high % divisor == divisor - 1,
            "large remainder": 2 * (high % divisor) >= divisor > 2,
            "divisor 2+": divisor > 1,
            "negative": low < 0,
        }
        for case in met:
            if met[case]:
                self.cases[site, case] += 1
        self.gauges.setdefault(site, Gauge(high / divisor, _QUOTIENT_TARGETS))
