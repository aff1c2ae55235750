"""Races between warps on columns of tensor memory that Triton's allocator gives to several buffers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from xdsl.ir import Operation, SSAValue

from tritonlite.diagnostics import TritonliteError
from tritonlite.dialects import tt, ttng
from tritonlite.dialects.events import Engine
from tritonlite.release.synchronization import TRACKS_TMEM
from tritonlite.sync.accesses import AccessLog, Space, Touch
from tritonlite.sync.hazards import Hazard, Incident
from tritonlite.syntax.source import release_of


def tmem_starts(function: tt.FuncOp, ops: Iterable[Operation]) -> dict[SSAValue, int]:
    """Where each allocation's footprints begin. Empty if the release guards all reuse with barriers."""
    release = release_of(function)
    if release.has(TRACKS_TMEM) or sum(isinstance(op, ttng.TMEMAllocOp) for op in ops) < 2:
        return {}
    from tritonlite.analysis.memory.footprints import tmem_start
    from tritonlite.analysis.tmem.buffers import Buffers
    from tritonlite.analysis.tmem.problem import UPPER
    from tritonlite.analysis.tmem.stock import stock_placement

    with suppress(TritonliteError):  # the rules of tensor memory report a type with no size
        spots = zip((buffers := Buffers(function)).all, stock_placement(buffers, release)[1])
        return {each.op.results[0]: tmem_start(spot.column, spot.halves == UPPER) for each, spot in spots}
    return {}


class ReusedColumns:
    """All of one CTA's tensor memory, as one buffer."""

    def __init__(self, starts: Mapping[SSAValue, int]) -> None:
        self._starts, self._log = starts, AccessLog(Space.TENSOR)
        self._roots: dict[Operation, SSAValue] = {}

    def add(self, root: SSAValue, touch: Touch) -> Iterator[Incident]:
        """What an engine may still be doing to another buffer is `tmem-overlap`'s to find."""
        if (start := self._starts.get(root)) is None:
            return

        def by_warp() -> list[int] | None:
            shares = touch.by_warp and touch.by_warp()
            return [share << start for share in shares] if shares else None

        self._roots[touch.op] = root
        for incident, earlier in self._log.add(
            touch._replace(footprint=touch.footprint << start, by_warp=by_warp)
        ):
            is_reuse = earlier.engine is Engine.THREADS and self._roots[earlier.op] is not root
            if is_reuse and incident.hazard is Hazard.WARP_RACE:
                yield earlier.incident(Hazard.REUSED_BY_WARPS, touch.op, touch.actor, timing=True)
