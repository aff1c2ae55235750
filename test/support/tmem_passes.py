"""Runs the TMEM passes and returns what they decided."""

from dataclasses import dataclass
from itertools import product
from math import prod

from xdsl.context import Context

import tritonlite
from support.checking import diagnostics
from tritonlite.analysis.tmem import TmemPlacement
from tritonlite.analysis.tmem.problem import Problem
from tritonlite.analysis.tmem.stock import stock_placement
from tritonlite.analysis.tmem.usage import Usage
from tritonlite.analysis.verify import verify
from tritonlite.diagnostics import collecting
from tritonlite.dialects.types import bits_of
from tritonlite.ir.flow import functions
from tritonlite.ir.nesting import op_of
from tritonlite.passes import TmemPackPass, TmemReusePass
from tritonlite.passes.tmem.arena import build_arena
from tritonlite.release import Release
from tritonlite.release.tmem import SLOT_ARENA
from tritonlite.syntax.names import source_name
from tritonlite.syntax.rules import int_of
from tritonlite.syntax.source import set_candidates


@dataclass
class Outcome:
    text: str
    changed: bool
    placement: TmemPlacement | None
    messages: str
    release: str | None

    @property
    def buffers(self):
        return {buffer.name: buffer for buffer in self.placement.buffers}

    def overlap(self, first, second):
        """Read off the text, and not off what the pass says of it."""
        module = as_triton_places_it(self.text, self.release or "3.6")
        values = {source_name(value): value for op in module.walk() for value in op.results}
        return bool(cells_of(values[first]) & cells_of(values[second]))


def cells_of(view):
    """Each column of a buffer in an arena, with the halves of its lanes. A 64-row buffer has one half."""
    rows, first = view.type.shape[-2], 0
    width, halves = prod(view.type.shape) * bits_of(view.type) // (32 * rows), [0, 1][: rows // 64]
    while (op := op_of(view)).name != "ttng.tmem_alloc":
        is_capture = op.name == "ttg.warp_specialize.partitions"
        view = op.parent_op().operands[view.index] if is_capture else op.operands[0]
        if op.name == "ttng.tmem_subslice" and view.type.shape[-2] == 64:
            halves = [1]
        elif op.name == "ttng.tmem_subslice":
            first += int_of(op.offset) * (view.type.shape[-1] if int_of(op.dim, 1) == 0 else 1)
    return set(product(halves, range(first, first + width)))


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
    return Outcome(after, after != before, placements[-1] if placements else None, messages, release)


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
