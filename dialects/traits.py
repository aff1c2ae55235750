"""What passes need to know of an op without knowing the op: its events, their effects, and its kind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import (
    Commutative,
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    OpTrait,
    Pure,
    RecursiveMemoryEffect,
    Resource,
)

from tritonlite.dialects.events import (
    Access,
    Allocate,
    Arrive,
    AwaitPhase,
    BarrierEvent,
    Commit,
    Engine,
    Event,
    Free,
    Opaque,
    Ordered,
    Rendezvous,
    Wait,
)
from tritonlite.dialects.types import DescriptorType, MemDescType, PointerType, element_of
from tritonlite.syntax.op import TritonOp, schema_of

PURE = Pure()


@dataclass(frozen=True)
class MemorySpace(Resource):
    space: str

    def name(self) -> str:
        return self.space


GLOBAL, SHARED, TENSOR = MemorySpace("global"), MemorySpace("shared"), MemorySpace("tensor")
ORDERING = EffectInstance(MemoryEffectKind.WRITE, None, MemorySpace("ordering"))
"""The effect of a wait, a fence or a barrier: it touches no named buffer, but nothing may move across it."""


def memory_of(type: Attribute) -> MemorySpace | None:
    """What a value of this type points into."""
    if isinstance(type, MemDescType):
        return TENSOR if type.in_tmem else SHARED
    return GLOBAL if isinstance(type, DescriptorType) or isinstance(element_of(type), PointerType) else None


@dataclass(frozen=True)
class Effects(MemoryEffect):
    """Declares an op's events. Each string lists fields; one whose value lives in registers has no effect."""

    reads: str = ""
    writes: str = ""
    allocates: str = ""
    frees: str = ""
    by: Engine | Callable[[Any], Engine] = Engine.THREADS
    """What does the reading and writing."""
    then: Callable[[Any], Iterable[Event]] | None = None
    """The events that follow the accesses, in order."""
    ordered: bool | Callable[[Any], bool] = False
    unknown: bool | Callable[[Any], bool] = False

    def events(self, op: Operation) -> Iterator[Event]:
        if _holds(self.unknown, op):
            yield Opaque()
            return
        if self.reads or self.writes or self.allocates or self.frees:
            yield from self._on_buffers(op)
        if self.then:
            yield from self.then(op)
        if _holds(self.ordered, op):
            yield Ordered()

    def _on_buffers(self, op: Operation) -> Iterator[Event]:
        values = schema_of(op.__class__).split(op)
        engine = self.by if isinstance(self.by, Engine) else self.by(op)

        def buffers(names: str) -> list[SSAValue]:
            return [value for name in names.split() for value in values[name] if memory_of(value.type)]

        yield from map(Allocate, buffers(self.allocates))
        yield from (Access(buffer, False, engine) for buffer in buffers(self.reads))
        # An allocation writes its buffer only when it is given a source.
        if op.operands or not self.allocates:
            yield from (Access(buffer, True, engine) for buffer in buffers(self.writes))
        yield from map(Free, buffers(self.frees))

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        """The events in xDSL's coarser terms. What ends the op's own accesses orders nothing else."""
        found, has_accesses = set[EffectInstance](), False
        for event in events_of(op):
            match event:
                case Opaque():
                    return None
                case Access(buffer, writes):
                    has_accesses = True
                    found.add(_effect(MemoryEffectKind.WRITE if writes else MemoryEffectKind.READ, buffer))
                case Allocate(buffer):
                    found.add(_effect(MemoryEffectKind.ALLOC, buffer))
                case Free(buffer):
                    found.add(_effect(MemoryEffectKind.FREE, buffer))
                case BarrierEvent(barrier):
                    found.add(_effect(MemoryEffectKind.WRITE, barrier))
                    only_arrives = isinstance(event, Arrive) and event.expects_bytes is None
                    if isinstance(event, AwaitPhase) or (only_arrives and not has_accesses):
                        found.add(ORDERING)
                case Commit() | Wait() if has_accesses:
                    pass
                case _:
                    found.add(ORDERING)
        return found


ORDERED = Effects(ordered=True)
UNKNOWN = Effects(unknown=True)
RENDEZVOUS = Effects(then=lambda op: [Rendezvous()])


def _holds(condition: bool | Callable[[Any], bool], op: Operation) -> bool:
    return condition if isinstance(condition, bool) else condition(op)


def _effect(kind: MemoryEffectKind, buffer: SSAValue) -> EffectInstance:
    return EffectInstance(kind, buffer, memory_of(buffer.type) or SHARED)


def events_of(op: Operation) -> tuple[Event, ...]:
    """Its own, in order, and not those of the ops inside it. None happens while its `pred` is false."""
    trait = _effect_trait(op.__class__)
    if isinstance(trait, Effects):
        return tuple(trait.events(op))
    if isinstance(trait, NoMemoryEffect | RecursiveMemoryEffect):
        return ()
    return (Opaque(),) if trait is None else (Ordered(),)


@cache
def _effect_trait(kind: type[Operation]) -> MemoryEffect | None:
    return kind.get_trait(MemoryEffect)


def effects_of(op: Operation) -> frozenset[EffectInstance] | None:
    """As xDSL's `get_effects`, but quicker. None means that `op` may touch any memory."""
    trait = _effect_trait(op.__class__)
    if isinstance(trait, RecursiveMemoryEffect):
        found = set[EffectInstance]()
        for inner in (inner for region in op.regions for block in region.blocks for inner in block.ops):
            if (effects := effects_of(inner)) is None:
                return None
            found |= effects
        return frozenset(found)
    effects = trait and trait.get_effects(op)
    return None if effects is None else frozenset(effects)


@cache
def _never_has_effects(kind: type[Operation]) -> bool:
    return isinstance(_effect_trait(kind), NoMemoryEffect)


def is_pure(op: Operation) -> bool:
    return _never_has_effects(op.__class__) or effects_of(op) == frozenset()


def only_reads(op: Operation) -> bool:
    if _never_has_effects(op.__class__):
        return True
    effects = effects_of(op)
    return effects is not None and all(effect.kind is MemoryEffectKind.READ for effect in effects)


class Elementwise(OpTrait):
    """Each element of the results depends only on the same element of the operands."""


class BufferView(OpTrait):
    """Its result is a memdesc of the memory that its first operand describes."""


ELEMENTWISE, VIEW, COMMUTATIVE = Elementwise(), BufferView(), Commutative()


@cache
def class_has(kind: type[Operation], trait: type[OpTrait]) -> bool:
    """As `Operation.has_trait`, remembered, and false for an op that we do not know."""
    return kind.get_trait(trait) is not None


def _verify(op: Operation) -> None:
    from tritonlite.dialects.rules import verify_op

    verify_op(op)


TritonOp.VERIFIERS.append(_verify)
