"""The state of one program while it runs.

TTGIR describes a whole cluster at once, so its CTAs step through the ops together. Each has its own memory
and its own clock, and that is what shows a missing cluster barrier.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import tt
from tritonlite.dialects.events import Engine, Event
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.ttng.tma import TMAOp
from tritonlite.execute.descriptors import Descriptor
from tritonlite.execute.dot_registers import DotRegisters
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import Fault, FaultLog
from tritonlite.execute.global_memory import GlobalMemory
from tritonlite.execute.global_races.detector import RaceDetector
from tritonlite.execute.limits import Progress
from tritonlite.execute.local_memory import Buffer, Completion, LocalAccess, View
from tritonlite.execute.numerics import Array
from tritonlite.execute.races import race_fault
from tritonlite.execute.values import Value
from tritonlite.layout.linear import LinearLayout
from tritonlite.sync.accesses import Space, TensorMaps
from tritonlite.sync.clocks import Actor, Stamp, Timeline
from tritonlite.sync.lowering import Lowering
from tritonlite.sync.mbarrier import HardwareBarrier

if TYPE_CHECKING:
    from tritonlite.execute.peers import Peers

Runtime = Value | View | Descriptor | None
"""A token holds None."""
_Kind = TypeVar("_Kind", Value, View)


@dataclass(frozen=True)
class Stalled:
    """A partition that cannot go on until `ready`."""

    ready: Callable[[], bool]
    deadlock: Callable[[], Fault]
    on_global_memory: bool = False
    """Then another program may end the wait."""
    on_whole_cluster: bool = False


Steps = Generator[Stalled | None, None, Sequence[Runtime]]
"""Work that may wait, or give way with None, before it returns its results."""


class Observer(Protocol):
    """Follows a launch from outside the ops."""

    def bound(self, partition: Partition, names: Sequence[SSAValue]) -> None:
        """After each op, with its results, and at the start of each block, with its arguments."""


@dataclass
class Program:
    functions: Mapping[str, tt.FuncOp]
    memory: GlobalMemory
    log: FaultLog
    ctas: int = 1
    grid: tuple[int, ...] = (1, 1, 1)
    index: tuple[int, ...] = (0, 0, 0)
    constants: dict[Operation, Value] = field(default_factory=dict[Operation, Value])
    progress: Progress = field(default_factory=Progress)
    lowering: Lowering = field(default_factory=Lowering)
    """Like the constants and the progress, shared by the programs of a launch."""
    observer: Observer | None = None
    tensor_maps: dict[int, Descriptor] = field(default_factory=dict[int, Descriptor])
    """By their address in global memory."""
    tensor_map_uses: TensorMaps = field(default_factory=TensorMaps)
    buffers: dict[Operation, Buffer] = field(default_factory=dict[Operation, Buffer])
    named_barriers: dict[tuple[int, int], list[HardwareBarrier]] = field(
        default_factory=dict[tuple[int, int], list[HardwareBarrier]]
    )
    """By their number and how many threads meet there, one for each CTA."""
    cluster_barriers: dict[object, HardwareBarrier] = field(default_factory=dict[object, HardwareBarrier])
    """By partition, where the CTAs step together."""
    scratch_addresses: dict[tuple[Operation, ...], int] = field(
        default_factory=dict[tuple[Operation, ...], int]
    )
    """By the calls that lead to an allocation, and its op."""
    races: RaceDetector | None = None
    take_over: Callable[[], tuple[int, ...] | None] = lambda: None
    """Cancels the launch of another cluster, and returns its first program's id."""
    peers: Peers | None = None
    """In one of fbtriton's explicit clusters, where each CTA is a program."""
    rank: int = 0
    partitions: int = 1
    """How many are running."""

    @property
    def cluster_ranks(self) -> range:
        return range(len(self.peers.programs) if self.peers else self.ctas)

    def allocate(self, op: Operation, size_bytes: int, *, tensor_memory: bool) -> Buffer:
        buffer = self.buffer_of(op, size_bytes, tensor_memory=tensor_memory)
        if buffer.is_allocated:
            buffer.renew()
        buffer.is_allocated = True
        return buffer

    def buffer_of(self, op: Operation, size_bytes: int, *, tensor_memory: bool) -> Buffer:
        """A peer may address it before this program comes to the allocation."""
        if op not in self.buffers:
            self.buffers[op] = Buffer(op, size_bytes, self.ctas, tensor_memory=tensor_memory, rank=self.rank)
        return self.buffers[op]


class Partition:
    """The warps that run one region of a `warp_specialize`, or all of them outside it."""

    def __init__(self, program: Program, warps: int, parent: Partition | None = None) -> None:
        self.program = program
        self.log = program.log
        self.warps = warps
        self.actors: list[Actor] = [
            Actor(warps, program.rank + cta, parent.actors[cta] if parent else None)
            for cta in range(program.ctas)
        ]
        self.bindings: dict[SSAValue, Runtime] = {}
        self.dots = DotRegisters(program.log, self.actors[0])
        self.op: Operation | None = None
        """The op that is executing."""
        self._landed = [Timeline() for _ in self.actors]
        """For each CTA, the TMA stores that have reached global memory. Their queue tells only of reads."""
        self._open_trips = 0
        self.repeats = parent.repeats if parent else 1
        """The product of the trips of the `for` loops that are running."""
        self.trips = 0
        """Of all `for` loops so far."""
        self.calls: dict[str, Operation] = {}
        """The functions that are running, each with its call."""
        self.active_threads: Array | None = None
        """Inside a branch that only some threads take: which do."""

    def count_trip(self, loop: Operation) -> None:
        self._open_trips += 1
        if self._open_trips > (most := self.program.progress.most_open_trips):
            raise Unsupported(f"a loop that has not ended after {most} trips", loop)

    def bind(self, names: Sequence[SSAValue], values: Sequence[Runtime]) -> None:
        """Names that are left over are tokens."""
        for position, name in enumerate(names):
            value = values[position] if position < len(values) else None
            if self.dots.register_operands and self.bindings.get(name) is not value:
                self.dots.redefine(name)
            self.bindings[name] = value
        if self.program.observer:
            self.program.observer.bound(self, names)

    def passed_on(self, names: Sequence[SSAValue]) -> list[Runtime]:
        """For an op that only hands its operands on, and so does not read them."""
        return [self.bindings[name] for name in names]

    def value(self, name: SSAValue) -> Value:
        value = self._expect(name, Value)
        if self.dots.results and self.op is not None:
            self.dots.read(self.op, value)
        return value

    def view(self, name: SSAValue) -> View:
        view, peers = self._expect(name, View), self.program.peers
        if peers and view.buffer.rank != self.program.rank and self.op in self.program.lowering.events:
            peers.visit(self, view.buffer.rank)
        return view

    def _expect(self, name: SSAValue, kind: type[_Kind]) -> _Kind:
        found = self.bindings[name]
        if not isinstance(found, kind):
            raise Unsupported(f"this use of a value of type {name.type}")
        return found

    def integer(self, name: SSAValue, role: str = "decides an address or a branch") -> int:
        value = self.value(name)
        if value.taint is not None and self.op is not None:
            self.log.observe(self.op, value.taint, role)
        return int(value)

    def holds(self, predicate: SSAValue | None) -> bool:
        return predicate is None or bool(self.integer(predicate))

    def registers(self, name: SSAValue) -> LinearLayout | None:
        """A tensor's layout, where it decides which CTA makes an access."""
        return known_layout(name.type) if self.program.ctas > 1 else None

    def access(
        self, op: Operation, engine: Engine = Engine.THREADS, completion: Completion | None = None
    ) -> LocalAccess:
        return LocalAccess(op, self.actors, self.log, engine, completion)

    def issue(self, op: Operation, engine: Engine) -> LocalAccess:
        """The accesses of an op that joins each CTA's queue for `engine`."""
        stamps = [actor.issue(engine) for actor in self.actors]
        self.use_tensor_map(op, engine, stamps[0])
        return self.access(op, engine, lambda leg: stamps[leg.actor])

    def last_issued(self, engine: Engine) -> Stamp:
        return self.actors[0].last_issued(engine)

    def landing_of_stores(self, but_for: int = 0) -> list[Stamp]:
        """For each CTA, when the TMA stores so far, but for the last few, are in global memory."""
        return [Stamp(line, self.last_issued(Engine.TMA_STORE).time - but_for) for line in self._landed]

    def wait_for_landing(self, pending: int) -> None:
        for actor, (line, time) in zip(self.actors, self.landing_of_stores(pending)):
            actor.acquire({line: time})

    def perform(self, event: Event) -> None:
        """A commit, a wait, a fence or a rendezvous of its own warps."""
        for actor in self.actors:
            actor.perform(event)

    def use_tensor_map(self, op: Operation, engine: Engine, end: Stamp) -> None:
        """The one that `op` writes, or copies by, if it has any."""
        if isinstance(op, CreateTensormapOp | TMAOp):
            name, verb = (op.descriptor, "reads") if isinstance(op, TMAOp) else (op.desc_ptr, "overwrites")
            if isinstance(address := self.bindings[name], Value):
                for found in self.program.tensor_map_uses.use(op, int(address), self.actors[0], engine, end):
                    self.log.report(race_fault(found, Space.TENSOR_MAP, verb))
