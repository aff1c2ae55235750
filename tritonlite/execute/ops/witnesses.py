"""Tells the detector of global races which warps make an access, and when it is done."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects.events import Engine
from tritonlite.dialects.rules.launch import WARPS
from tritonlite.dialects.types import shape_of
from tritonlite.execute.addressing import ABSENT, WARP_LANES, holders
from tritonlite.execute.global_races.detector import Holders, WitnessedAccess
from tritonlite.execute.global_races.shadow import Use
from tritonlite.execute.local_memory import View
from tritonlite.execute.numerics import Array
from tritonlite.execute.ops.threads import first_holders
from tritonlite.execute.state import Partition
from tritonlite.ir.target import module_attribute
from tritonlite.layout.linear import WARP, LinearLayout
from tritonlite.sync.clocks import Stamp


def _witness(
    op: Operation,
    partition: Partition,
    use: Use,
    engine: Engine,
    stamps: Sequence[Stamp] | None,
    who: Callable[[], Holders],
) -> WitnessedAccess | None:
    program, actors = partition.program, partition.actors
    if program.races is None or op not in program.races.survey.watched:
        return None
    if engine is Engine.THREADS:
        stamps = [actor.issue(writes=use is not Use.LOAD) for actor in actors]
    stamps = stamps or [actor.last_issued(engine) for actor in actors]
    return WitnessedAccess(program.races, op, use, program.index, actors, stamps, engine, who())


@lru_cache(maxsize=256)
def _holders_in(layout: LinearLayout, ctas: int) -> Holders:
    cta, warp = np.divmod(first_holders(layout) // WARP_LANES, layout.in_size(WARP))
    return Holders(warp.astype(np.uint32), *((cta, holders(layout, ctas)) if ctas > 1 else ()))


def by_pointers(
    op: Operation,
    partition: Partition,
    use: Use,
    pointers: SSAValue,
    addresses: Array,
    engine: Engine = Engine.THREADS,
) -> WitnessedAccess | None:
    """An engine must have been given the op already."""

    def who() -> Holders:
        if layout := known_layout(pointers.type):
            return _holders_in(layout, partition.program.ctas)
        if shape_of(pointers.type) or module_attribute(op, WARPS) is None:
            return Holders(None)
        return Holders(np.arange(addresses.size, dtype=np.uint32) // WARP_LANES)

    return _witness(op, partition, use, engine, None, who)


def by_unknown_warps(op: Operation, partition: Partition, use: Use) -> WitnessedAccess | None:
    """For inline PTX, and for a copy that is yet to be lowered, with whatever barriers that takes."""
    return _witness(op, partition, use, Engine.THREADS, None, lambda: Holders(None))


def by_copy_engine(
    op: Operation, partition: Partition, use: Use, view: View, ends: Sequence[Stamp] | None = None
) -> WitnessedAccess | None:
    """The first warp of each CTA starts its part. A load has `ends`, and a store has been issued."""

    def who() -> Holders:
        stored = view.window.table(partition.program.ctas) != ABSENT
        return Holders(
            np.zeros(stored.shape[1], np.uint32), stored.argmax(axis=0) if len(stored) > 1 else None
        )

    if ends is None:
        return _witness(op, partition, use, Engine.TMA_STORE, partition.landing_of_stores(), who)
    return _witness(op, partition, use, Engine.TMA_LOAD, ends, who)
