"""Runs the TMEM passes and returns what they decided."""

from dataclasses import dataclass

from xdsl.context import Context

import tritonlite
from support.checking import diagnostics
from tritonlite.analysis.tmem import TmemPlacement
from tritonlite.analysis.tmem.problem import Problem
from tritonlite.analysis.tmem.stock import stock_placement
from tritonlite.analysis.tmem.usage import Usage
from tritonlite.analysis.verify import verify
from tritonlite.diagnostics import collecting
from tritonlite.ir.flow import functions
from tritonlite.passes import TmemPackPass, TmemReusePass
from tritonlite.passes.tmem.arena import build_arena
from tritonlite.release import Release
from tritonlite.release.tmem import SLOT_ARENA
from tritonlite.syntax.source import set_candidates


@dataclass
class Outcome:
    text: str
    changed: bool
    placement: TmemPlacement | None
    messages: str

    @property
    def buffers(self):
        return {buffer.name: buffer for buffer in self.placement.buffers}

    def overlap(self, first, second):
        a, b = self.buffers[first], self.buffers[second]
        same_rows = a.row == b.row or 128 in (a.rows, b.rows)
        return same_rows and any(x < y + b.columns and y < x + a.columns for x in a.slots for y in b.slots)


def apply(text, release, *passes):
    module = tritonlite.parse(text, release)
    before = tritonlite.to_text(module)
    with collecting() as sink:
        for one in passes:
            one.apply(Context(), module)
    verify(module)
    after = tritonlite.to_text(module)
    placements = [result for _, result in sink.records if isinstance(result, TmemPlacement)]
    messages = "\n".join(f"{found.severity.value}: {found.message}" for found in sink.diagnostics)
    return Outcome(after, after != before, placements[-1] if placements else None, messages)


def packed(text, release="3.9", **options):
    return apply(text, release, TmemPackPass(**options))


def lowered(text):
    return apply(text, None, TmemReusePass())


def findings(text, release):
    return "\n".join(map(str, diagnostics(text, release)))


def usage_of(text, release):
    return Usage(functions(tritonlite.parse(text, release))[0])


def as_triton_places_it(text, release):
    """The module with its buffers where the release's allocator puts them, for the executor to see."""
    usage, release = usage_of(text, release), Release.named(release)
    items, spots = stock_placement(usage.buffers, release)
    module = usage.function.parent_op()
    set_candidates(module, frozenset({Release.V3_9 if release.has(SLOT_ARENA) else Release.V3_6}))
    build_arena(usage, items, spots, Problem(tuple(items), ()).extent(spots), release.has(SLOT_ARENA))
    return module
