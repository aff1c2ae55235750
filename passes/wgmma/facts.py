"""What the Hopper rewrites know of one function."""

from __future__ import annotations

from functools import cached_property

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.values.aliases import pointers_behind
from tritonlite.analysis.values.contraction import fragile_ops
from tritonlite.dialects.events import Access, Arrive, BarrierEvent, Event, Opaque
from tritonlite.dialects.traits import GLOBAL, memory_of
from tritonlite.dialects.types import MemDescType
from tritonlite.ir.flow import Links


class Facts(Dependences):
    """Each as of its first use. The rewrites that share them add no dot, and loosen no wait."""

    @cached_property
    def fragile(self) -> set[Operation]:
        """The ops that must stay as they are, or a sum may be rounded differently."""
        return fragile_ops(self.function.walk())

    @cached_property
    def may_release_slices(self) -> bool:
        """Whether the kernel may refill, or hand back, a part of a tile while the rest is in use."""
        return any(_may_release_a_slice(op, event) for op, own in self.events.items() for event in own)

    def may_be_stored_to(self, pointer: SSAValue) -> bool:
        """Whether some store's address comes from the same pointer argument."""
        return not pointers_behind([pointer], self._links).isdisjoint(self._stored_to)

    @cached_property
    def _stored_to(self) -> set[SSAValue]:
        stores = (op for op, own in self.events.items() if not op.regions and any(map(_may_store, own)))
        return pointers_behind((used for op in stores for used in op.operands), self._links)

    @cached_property
    def _links(self) -> Links:
        return Links(self.function.walk())


def _may_release_a_slice(op: Operation, event: Event) -> bool:
    match event:
        case Arrive(expects_bytes=None):
            return True
        case Access(view, writes=True) | BarrierEvent(view) if isinstance(type := view.type, MemDescType):
            return type.alloc_shape[-len(type.shape) :] != type.shape
        case _:
            is_given_a_buffer = any(isinstance(used.type, MemDescType) for used in op.operands)
            return isinstance(event, Opaque) and not op.regions and is_given_a_buffer


def _may_store(event: Event) -> bool:
    return isinstance(event, Opaque) or (
        isinstance(event, Access) and event.writes and memory_of(event.buffer.type) is GLOBAL
    )
