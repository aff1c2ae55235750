"""Bounds on the work of a run, so that a kernel gets a result or a quick refusal."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

from xdsl.ir import Block, Operation

from tritonlite.dialects import tt
from tritonlite.execute.errors import Unsupported
from tritonlite.syntax.limits import MAX_NESTING
from tritonlite.syntax.nesting import parents

MOST_TRIPS = 1_000_000
"""Of a nest of `for` loops, multiplied together."""
_MOST_OPEN_TRIPS = 20_000
"""Of all other loops of one partition."""
_MOST_PROGRAMS = 1_000_000
_MOST_CALLS = 100_000
_MOST_TIMES_LONGER, _ALWAYS_ALLOWED_BLOCKS = 100, 2000


class Progress:
    """The blocks that a launch has entered."""

    def __init__(self, expected: int | None = None, most_open_trips: int = _MOST_OPEN_TRIPS) -> None:
        """`expected` is how many another module entered in the same launch."""
        self.entered: set[Block] = set()
        self.count = 0
        self.most_open_trips = most_open_trips
        self.stalls = 0
        """How often no program could go on, which is when a wait with a timeout gives up."""
        self._most = inf if expected is None else _MOST_TIMES_LONGER * expected + _ALWAYS_ALLOWED_BLOCKS

    @property
    def overran(self) -> bool:
        return self.count > self._most

    def give_up(self, what: str, op: Operation) -> Unsupported:
        self._most = -1
        return Unsupported(what, op)

    def enter(self, block: Block) -> None:
        self.entered.add(block)
        self.count += 1
        if self.overran:
            what = f"a run that is more than {_MOST_TIMES_LONGER} times as long as the first module's"
            raise Unsupported(what, block.parent_op())


def require_bounded(kernel: tt.FuncOp, functions: Mapping[str, tt.FuncOp], programs: int) -> None:
    """Calls can nest, or double in number, past what any one function shows."""
    if programs > _MOST_PROGRAMS:
        raise Unsupported(f"a grid of more than {_MOST_PROGRAMS} programs", kernel)
    counted: dict[tuple[tt.FuncOp, int], int] = {}

    def calls_of(function: tt.FuncOp, depth: int, running: tuple[tt.FuncOp, ...]) -> int:
        if (function, depth) not in counted:
            total = 0
            for op in function.walk():
                callee = functions.get(op.callee.string_value()) if isinstance(op, tt.CallOp) else None
                if callee is None or callee in running:  # the interpreter refuses these, if it gets there
                    continue
                deeper = depth + sum(1 for _ in parents(op)) - 1
                if deeper > MAX_NESTING:
                    raise Unsupported(f"calls and regions that nest more than {MAX_NESTING} deep", op)
                total += 1 + calls_of(callee, deeper, (*running, callee))
                if total > _MOST_CALLS:
                    raise Unsupported(f"a function that makes more than {_MOST_CALLS} calls", op)
            counted[function, depth] = total
        return counted[function, depth]

    calls_of(kernel, 0, (kernel,))
