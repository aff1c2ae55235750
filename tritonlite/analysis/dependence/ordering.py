"""The one test of whether an op keeps another from moving across it, whatever memory the two name.

Barriers, atomics, fences, calls, volatile loads, assertions, assembly with side effects and unknown ops order
everything. Only the ops of `_ORDERS_ONLY` are known to order less. The caller checks data dependences.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import UnionType

from xdsl.ir import Operation
from xdsl.traits import NoMemoryEffect, RecursiveMemoryEffect

from tritonlite.dialects import llvm, tt, ttg, ttng
from tritonlite.dialects.traits import ORDERING, class_has, effects_of

_CP_ASYNC = ttg.AsyncCopyGlobalToLocalOp | ttg.AsyncCommitGroupOp
_ORDERS_ONLY: dict[type[Operation], UnionType | tuple[()]] = {
    llvm.AssumeOp: (),
    ttng.WarpGroupDotOp: (),
    ttng.WarpGroupDotWaitOp: (),
    ttg.AsyncCommitGroupOp: _CP_ASYNC | ttg.AsyncWaitOp,
    ttg.AsyncWaitOp: _CP_ASYNC | ttng.AnyTMALoad | ttg.LocalLoadOp,
    ttng.FenceAsyncSharedOp: ttng.AnyTMALoad | ttg.LocalLoadOp,
    ttng.TMAStoreWaitOp: ttg.AsyncCopyGlobalToLocalOp | ttng.AnyTMALoad | tt.LoadOp,
}
"""Which loads, copies, commits, expects and waits each of these orders."""
_KNOWN_MOVERS = (
    _CP_ASYNC | ttng.AnyTMALoad | ttg.LocalLoadOp | tt.LoadOp
    | ttg.AsyncWaitOp | ttng.WaitBarrierOp | ttng.BarrierExpectOp
)  # fmt: skip


def is_ordering(op: Operation) -> bool:
    """It, or an op inside it, orders something."""
    effects = effects_of(op)
    return effects is None or ORDERING in effects


def ordering_op(
    moved: Operation, crossed: Iterable[Operation], excused: Callable[[Operation], bool] = lambda _: False
) -> Operation | None:
    """The first op in `crossed` that `moved` may not cross. The caller has proved `excused` ones harmless."""
    for op in crossed:
        if class_has(op.__class__, NoMemoryEffect):
            continue
        if class_has(op.__class__, RecursiveMemoryEffect):
            inner = (each for region in op.regions for block in region.blocks for each in block.ops)
            if found := ordering_op(moved, inner, excused):
                return found
        elif is_ordering(op) and _concerns(op, moved) and not excused(op):
            return op
    return None


def _concerns(op: Operation, moved: Operation) -> bool:
    kinds = _ORDERS_ONLY.get(op.__class__)
    return kinds is None or not isinstance(moved, _KNOWN_MOVERS) or isinstance(moved, kinds)
