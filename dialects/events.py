"""What an op does to memory, and how it synchronizes. Each op declares its events with `traits.Effects`.

An asynchronous copy and its wait, for example, are four events on three ops:

    ttg.async_copy_global_to_local   Access(src, read, CP_ASYNC), Access(dst, write, CP_ASYNC)
    ttg.async_commit_group           Commit(CP_ASYNC)
    ttg.async_wait {num = 1}         Wait(CP_ASYNC, 1)

"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from xdsl.ir import SSAValue


class Proxy(Enum):
    """A path to memory. Accesses by two paths are ordered only by a fence (PTX manual, "Proxies")."""

    GENERIC = auto()
    ASYNC = auto()
    TENSORMAP = auto()


class Engine(Enum):
    """What performs an access. All but the threads go on working after the op that starts them."""

    THREADS = "access"
    CP_ASYNC = "cp.async copy"
    REMOTE_STORE = "st.async store"
    TMA_LOAD = "TMA load"
    TMA_STORE = "TMA store"
    LAUNCH_CONTROL = "launch-control request"
    WGMMA = "wgmma"
    TCGEN05 = "tcgen05 operation"

    @property
    def proxy(self) -> Proxy:
        is_generic = self in (Engine.THREADS, Engine.CP_ASYNC, Engine.REMOTE_STORE)
        return Proxy.GENERIC if is_generic else Proxy.ASYNC


class RendezvousScope(Enum):
    """Who takes part in a rendezvous."""

    PARTITION = auto()
    """The warps that run the op: a partition's, or outside `ttg.warp_specialize` the CTA's."""
    CLUSTER = auto()


@dataclass(frozen=True, slots=True)
class Access:
    """Of all the memory that `buffer` describes: a memdesc, pointers or a tensor descriptor."""

    buffer: SSAValue
    writes: bool
    engine: Engine = Engine.THREADS


@dataclass(frozen=True, slots=True)
class Allocate:
    buffer: SSAValue


@dataclass(frozen=True, slots=True)
class Free:
    buffer: SSAValue


@dataclass(frozen=True, slots=True)
class Commit:
    """Closes a group of all that the engine was given since the last one."""

    engine: Engine


@dataclass(frozen=True, slots=True)
class Wait:
    """Until at most `pending` of the engine's groups, the youngest, are unfinished."""

    engine: Engine
    pending: int = 0
    token: SSAValue | None = None
    """If given, it waits for the group of the op that made the token, and `pending` means nothing."""

    @property
    def left_running(self) -> int:
        return max(0, self.pending)


@dataclass(frozen=True, slots=True)
class BarrierEvent:
    """Anything that happens to an mbarrier."""

    barrier: SSAValue


@dataclass(frozen=True, slots=True)
class Initialize(BarrierEvent):
    count: int


@dataclass(frozen=True, slots=True)
class Invalidate(BarrierEvent):
    pass


@dataclass(frozen=True, slots=True)
class Arrive(BarrierEvent):
    """Whoever waits for this phase learns all that the arriving warps know."""

    count: int = 1
    per_thread: bool = False
    """Every thread arrives `count` times. Otherwise one thread does."""
    after: Engine | None = None
    """It arrives once all that the engine was given has finished, and tells the waiter so."""
    expects_bytes: int | None = None
    pred: SSAValue | None = None
    """Of this arrival alone."""


@dataclass(frozen=True, slots=True)
class Deliver(BarrierEvent):
    """The op's writes count toward the bytes that the phase expects, and end before it does."""

    size_bytes: int | SSAValue | None = None
    """By default, those of the buffer that it writes."""


@dataclass(frozen=True, slots=True)
class AwaitPhase(BarrierEvent):
    parity: SSAValue


@dataclass(frozen=True, slots=True)
class Fence:
    """Orders the thread's generic accesses with those of `proxy`."""

    proxy: Proxy


@dataclass(frozen=True, slots=True)
class Rendezvous:
    """A hardware barrier: who waits learns all that those who arrive know."""

    scope: RendezvousScope = RendezvousScope.PARTITION
    arrives: bool = True
    waits: bool = True
    relaxed: bool = False
    """It orders execution, but publishes no write."""


@dataclass(frozen=True, slots=True)
class NamedRendezvous:
    """Of any `threads` threads of the CTA that give the same `name`. All arrive, and some also wait."""

    name: SSAValue
    threads: SSAValue
    waits: bool


@dataclass(frozen=True, slots=True)
class Ordered:
    """No other event says why, but the op keeps its place: a print, an atomic, a volatile load."""


@dataclass(frozen=True, slots=True)
class Opaque:
    """It may touch any memory, and wait for or signal anything."""


Event = (
    Access | Allocate | Free | Commit | Wait | BarrierEvent | Fence | Rendezvous | NamedRendezvous
    | Ordered | Opaque
)  # fmt: skip
