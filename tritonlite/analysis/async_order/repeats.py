"""Lets a trace skip the trips of a long loop that only repeat those before.

The last trips are taken as two equal runs. If every integer in them stands still or moves by a fixed amount
from one run to the next, so will it in further runs, until some comparison or quotient changes.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, lcm
from typing import Any

from xdsl.ir import Operation

from tritonlite.dialects import arith
from tritonlite.dialects.types import bits_of

Entry = tuple[Operation, Sequence[int]]
"""An op that ran, and the integers that it computed from or was steered by."""

_FIRST_TRIPS = 8
_LONGEST_PERIOD = 128
_LINEAR = ("tt.addptr", "addi", "subi", "extsi", "extui", "index_cast", "index_castui", "select")
_COMPARING = ("cmpi", "minsi", "minui", "maxsi", "maxui")


class Repeats:
    """Watches one loop. `log` is where the trace puts each entry."""

    def __init__(self, log: list[Entry], carried: Sequence[Any]) -> None:
        self._log = log
        self._trips: list[tuple[int, Sequence[Any]]] = [(len(log), carried)]

    def skip(self, carried: Sequence[Any], trips_left: int, stride: int = 1) -> tuple[int, list[Any]]:
        """Call after each trip. Gives how many to skip, a multiple of `stride`, and what is carried then."""
        self._trips.append((len(self._log), carried))
        done = len(self._trips) - 1
        longest = min(done // 2, _LONGEST_PERIOD) if done >= _FIRST_TRIPS and trips_left else 0
        for period in range(1, longest + 1):
            whole = lcm(period, stride) // period
            if runs := int(min(self._runs_alike(period), trips_left // period)) // whole * whole:
                earlier = self._trips[-1 - period][1]
                moved = [
                    now + (now - then) * runs if isinstance(now, int) else now
                    for then, now in zip(earlier, carried)
                ]
                self._trips = [(len(self._log), moved)]
                return runs * period, moved
        return 0, list(carried)

    def _runs_alike(self, period: int) -> float:
        (start, first), (middle, second), (end, third) = (self._trips[-1 - period * n] for n in (2, 1, 0))
        if middle - start != end - middle or not all(map(_moves_evenly, first, second, third)):
            return 0
        runs = inf
        for at in range(start, middle):
            (op, before), (again, after) = self._log[at], self._log[at + middle - start]
            if op is not again or (
                before != after and not (runs := min(runs, _steady_runs(op, before, after)))
            ):
                return 0
        return runs


def _moves_evenly(first: Any, second: Any, third: Any) -> bool:
    if all(isinstance(held, int) for held in (first, second, third)):
        return second - first == third - second
    return getattr(second, "op", second) == getattr(third, "op", third)


def _steady_runs(op: Operation, before: Sequence[int], after: Sequence[int]) -> float:
    """For how many more runs the op's result moves evenly, while its operands do."""
    name = op.name.removeprefix("arith.")
    if name in _LINEAR:
        return 0 if isinstance(op, arith.SelectOp) and before[0] != after[0] else inf
    if name in _COMPARING:
        return _runs_until_zero(before[0] - before[1], after[0] - after[1])
    if name == "trunci":
        bits = bits_of(op.results[0].type)
        return inf if bits >= 32 or (after[0] - before[0]) % (1 << bits) == 0 else 0
    if len(after) != 2 or (name == "muli" and before[0] == after[0]):
        return inf if name == "muli" else 0
    if before[1] != after[1] or min(*before, *after) < 0:
        return 0
    if name in ("muli", "shli"):
        return inf
    divisor = _divisor(name, after[1])
    if divisor and (after[0] - before[0]) % divisor == 0:
        return inf
    if not divisor or name == "andi" or after[0] < before[0] or before[0] // divisor != after[0] // divisor:
        return 0
    return (divisor - 1 - after[0] % divisor) // (after[0] - before[0])


def _divisor(name: str, constant: int) -> int:
    """Of an op that takes the quotient or the remainder, or some bits of that. Otherwise 0."""
    if name == "andi":
        return 1 << constant.bit_length()
    if name.startswith("shr"):
        return 1 << (constant & 63)
    return constant if name.startswith(("div", "rem", "floordiv")) else 0


def _runs_until_zero(before: int, after: int) -> float:
    if before == after:
        return inf
    if before * after <= 0:
        return 0
    return inf if abs(after) > abs(before) else (abs(after) - 1) // abs(after - before)
