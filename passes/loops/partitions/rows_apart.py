"""Whether two consumers stay out of each other's global memory.

The barriers that Triton adds no longer order one warpgroup's accesses with the other's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from xdsl.ir import Attribute, Operation

from tritonlite.analysis.values.aliases import pointers_behind
from tritonlite.dialects import scf, tt
from tritonlite.dialects.enums import MemSemantic
from tritonlite.dialects.events import Access
from tritonlite.dialects.traits import GLOBAL, events_of, memory_of
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.dialects.types import PointerType, element_of, shape_of, signless_element
from tritonlite.ir.flow import Links
from tritonlite.ir.nesting import loop_of
from tritonlite.ir.slices import forward_slice
from tritonlite.passes.loops.partitions.shares import Needs
from tritonlite.passes.loops.schedule import Unschedulable
from tritonlite.sync.running_dots import Dot
from tritonlite.syntax.rules import int_of

_EXCHANGES = tt.ReduceOp | tt.ScanOp | tt.TransOp | tt.GatherOp | Dot
_STORED_OVER = "the other warpgroup may store over what this loads"


def require_rows_apart(function: tt.FuncOp, inside: Sequence[Operation], needs: Needs) -> None:
    """`inside` are the ops that go into the partitions, and `needs` are a consumer's."""
    accesses = list(_global_accesses(inside))
    late = list(takewhile(lambda op: not _is_dot_loop(op), reversed(inside)))
    stores = [(op, access) for op, access in accesses if access.writes]
    _require_own_state([op for op in inside if not (op in late or _is_dot_loop(op))], stores, needs)
    _require_no_exchange(late, needs)
    _require_no_signal(accesses)
    links = Links(function.walk())
    behind = {access.buffer: pointers_behind([access.buffer], links) for _, access in accesses}
    for op, store in stores:
        for user, other in accesses:
            is_once = user is op and loop_of(op) is loop_of(inside[0])
            if not is_once and behind[other.buffer] & behind[store.buffer]:
                raise Unschedulable(op, "the other warpgroup may use the memory that this stores to")


def _require_own_state(
    early: Iterable[Operation], stores: Sequence[tuple[Operation, Access]], needs: Needs
) -> None:
    """What a kernel loads before a loop, it may update after it, through any argument of that type."""
    for op, load in _global_accesses(early):
        if isinstance(op, tt.LoadOp) and op in needs.axes and shape_of(op.result.type):
            updates = (other for other, store in stores if _moved_by(store) == _moved_by(load))
            if not all(_are_cut_alike(op, other, needs) for other in updates):
                raise Unschedulable(op, _STORED_OVER)


def _require_no_exchange(late: Iterable[Operation], needs: Needs) -> None:
    """Once threads have exchanged what they loaded, a kernel may store over it, through any argument."""
    for outer in late:
        assert outer.parent is not None
        for load in (op for op in outer.walk() if isinstance(op, tt.LoadOp)):
            users = (outer, *forward_slice(outer.results, outer.parent))
            is_exchanged = any(isinstance(op, _EXCHANGES) for user in users for op in user.walk())
            if is_exchanged or len(needs.axes.get(load, ())) > 1:
                raise Unschedulable(load, _STORED_OVER)


def _require_no_signal(accesses: Sequence[tuple[Operation, Access]]) -> None:
    """An atomic that releases or acquires would speak for one warpgroup only."""
    writers = {op for op, access in accesses if access.writes}
    for op in (op for op, _ in accesses if isinstance(op, AtomicOp)):
        is_alone = writers == {op} and op is accesses[-1][0]
        if int_of(op.sem) != MemSemantic.RELAXED and not is_alone:
            raise Unschedulable(op, "this atomic would no longer order the other warpgroup's accesses")


def _global_accesses(ops: Iterable[Operation]) -> Iterator[tuple[Operation, Access]]:
    for op in (inner for outer in ops for inner in outer.walk()):
        for event in events_of(op):
            if isinstance(event, Access) and memory_of(event.buffer.type) is GLOBAL:
                yield op, event


def _are_cut_alike(first: Operation, second: Operation, needs: Needs) -> bool:
    axes = needs.axes.get(first, [])
    return len(axes) == 1 and axes[0] is not None and axes == needs.axes.get(second)


def _moved_by(access: Access) -> Attribute:
    """The type of its elements."""
    type = access.buffer.type
    pointer = element_of(type)
    return signless_element(pointer.pointee if isinstance(pointer, PointerType) else type)


def _is_dot_loop(op: Operation) -> bool:
    return isinstance(op, scf.ForOp) and any(isinstance(inner, Dot) for inner in op.walk())
