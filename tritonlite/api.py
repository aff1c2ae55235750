"""Text in, text out: the functions that `tritonlite` exports, and those that the hook calls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.diagnostics import Severity, SourceFile, emit
from tritonlite.driver.logs import single_module
from tritonlite.driver.pipeline import Options, PipelineRun, run_pipeline
from tritonlite.driver.reading import read_module, read_unverified
from tritonlite.passes.building import Pipeline, build_passes
from tritonlite.release import Release
from tritonlite.syntax.printer import module_text

if TYPE_CHECKING:
    from tritonlite.advice.ranking import Advice

_HOPPER = 90


def _file(text: str) -> SourceFile:
    return single_module(SourceFile("<input>", text))


def _release(name: str | Release | None) -> Release | None:
    return None if name is None else Release.named(name)


def parse(text: str, release: str | Release | None = None) -> ModuleOp:
    """Reads and verifies TTGIR. Raises `TritonliteError`."""
    return read_module(_file(text), _release(release))


def to_text(module: Operation) -> str:
    """Prints a module for the release that it was read for."""
    return module_text(module)


def optimize(text: str, pipeline: Pipeline = "optimize", release: str | Release | None = None) -> str:
    """Text in, text out. `pipeline` is a string as for `-p`, a pass, or a list of both."""
    return _output(run_pipeline(_file(text), build_passes(pipeline), Options(release=_release(release))))


def advise_file(path: Path, release: Release | None = None) -> list[Advice]:
    """For a dump that Triton has compiled, and so has verified."""
    from tritonlite.advice.compiled import compiled_beside
    from tritonlite.advice.ranking import appraisals, costliest_first

    module = read_unverified(SourceFile(str(path), path.read_text("utf-8")), release, True)
    return costliest_first(appraisals(module, compiled_beside(module, is_as_read=True)))


def optimize_inside_triton(text: str, pipeline: Pipeline, release: Release) -> str:
    """For the hook, whose time is added to every compile."""
    options = Options(release=release, inside_triton=True)
    return _output(run_pipeline(SourceFile("<ttgir>", text), build_passes(pipeline), options))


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
    if capability != _HOPPER:
        return
    from tritonlite.passes.ttir.plans import carry_out, plans_for

    given, made = read_unverified(SourceFile("<ttir>", text), release), set[tuple[str, int]]()
    for plan in plans_for(given, num_warps, may_choose_warps=True, reorder=reorder):
        module = given.clone()
        passes = carry_out(plan, module, num_warps, reorder=reorder)
        warps = plan.warps if {"swap-operands", "widen-k"} & set(passes) else num_warps
        if passes and ((after := module_text(module)), warps) not in made:
            made.add((after, warps))
            yield Variant(after, warps, num_stages, passes)


def _output(run: PipelineRun) -> str:
    for found in run.diagnostics:
        if found.severity is not Severity.ERROR:
            emit(found)
    return run.output_or_raise()
