"""The hook's way into the passes. It loads xDSL, so it is imported only once a kernel has work for them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tritonlite.diagnostics import SourceFile
from tritonlite.driver.pipeline import Options, run_for_text
from tritonlite.driver.reading import read_unverified
from tritonlite.hardware.mma import HOPPER
from tritonlite.passes.building import Pipeline, build_passes
from tritonlite.release import Release
from tritonlite.syntax.printer import module_text


def optimize_inside_triton(text: str, pipeline: Pipeline, release: Release) -> str:
    options = Options(release=release, inside_triton=True)
    return run_for_text(SourceFile("<ttgir>", text), build_passes(pipeline), options)


class Deeper(NamedTuple):
    ttir: str
    is_persistent: bool


def with_more_stages(ttir: str, release: Release, num_stages: int) -> list[Deeper]:
    """Deepest first. In a persistent kernel, no other CTA runs while one waits, so it may get two."""
    from tritonlite.ir.nesting import loop_of
    from tritonlite.passes.ttir.stages import add_a_stage

    module = read_unverified(SourceFile("<ttir>", ttir), release)
    if not (loops := add_a_stage(module, num_stages)):
        return []
    one_more = Deeper(module_text(module), all(map(loop_of, loops)))
    if one_more.is_persistent and add_a_stage(module, num_stages):
        return [Deeper(module_text(module), True), one_more]
    return [one_more]


def with_order_kept(ttir: str, release: Release) -> str:
    """Whatever the counts of warps and stages, no load then passes a store."""
    from tritonlite.ir.flow import functions
    from tritonlite.passes.ttir.memory_order import MemoryOrder

    module = read_unverified(SourceFile("<ttir>", ttir), release)
    for function in functions(module):
        MemoryOrder(function).keep()
    return module_text(module)


def for_other_layouts(ttir: str, release: Release) -> str:
    """A false hint may be harmless only in the layouts of the launch's own warps."""
    from tritonlite.passes.ttir.doubted_hints import doubt_hints

    module = read_unverified(SourceFile("<ttir>", ttir), release)
    return module_text(module) if doubt_hints(module) else ttir


@dataclass(frozen=True)
class Variant:
    """A kernel's TTIR after the passes named, with the counts of warps and stages that suit it."""

    text: str
    num_warps: int
    num_stages: int
    passes: tuple[str, ...]


def ttir_variants(
    text: str, release: Release, *, capability: int, num_warps: int, num_stages: int, reorder: bool
) -> Iterator[Variant]:
    """The forms of a one-CTA kernel that should be faster, best first. Each is made when it is asked for."""
    if capability != HOPPER:
        return
    from tritonlite.passes.hazards.miscompiles import mend_miscompiles
    from tritonlite.passes.ttir.plans import carry_out, plans_for

    given, made = read_unverified(SourceFile("<ttir>", text), release), set[tuple[str, int]]()
    mend_miscompiles(given)  # the passes would hide what it looks for
    for plan in plans_for(given, num_warps, may_choose_warps=True, reorder=reorder):
        module = given.clone()
        passes = carry_out(plan, module, num_warps, reorder=reorder, is_pipelined=num_stages > 1)
        warps = plan.warps if {"swap-operands", "widen-k"} & set(passes) else num_warps
        if passes and ((after := module_text(module)), warps) not in made:
            made.add((after, warps))
            yield Variant(after, warps, num_stages, passes)
