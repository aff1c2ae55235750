"""One compile. Candidates are compiled inside Triton's `ttgir` stage, and later stages replay the chosen one.

So Triton's cache and its dumps only ever see the kernel that will run.
"""

from __future__ import annotations

import importlib
import logging
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tritonlite.hook.installed import library
from tritonlite.hook.ladder import WORK_FOR_OPTIMIZE, Candidate, Ladder
from tritonlite.hook.lowering import Metadata, StageInput, Stages, TritonLowering, stages_after_ttgir
from tritonlite.hook.recipes import Recipe
from tritonlite.hook.reports import plain_report, report_of
from tritonlite.hook.settings import Settings, Steps
from tritonlite.release import Release

_warned: set[str] = set()
"""The kernels of which we have said that they got fewer stages or miss a place. An autotuner tries many."""


class HookWarning(UserWarning):
    """The hook failed on a kernel, which is compiled without the rewrite."""


@dataclass
class Job:
    """One call of `triton.compile`, with the settings that its cache key names."""

    settings: Settings
    release: Release
    source: Any
    options: Any
    is_for_jit: bool
    """A `@triton.jit` function asked for it, and will launch it through Triton's own launcher."""
    compiled: bool = False
    failed: bool = False

    @property
    def place(self) -> Metadata:
        """The kernel as its author knows it."""
        if (function := getattr(self.source, "fn", None)) is None:
            return {"kernel": self.source.name.removeprefix("@"), "file": str(self.source.path), "line": 1}
        decorators = next(at for at, line in enumerate(function.raw_src) if line.lstrip().startswith("def "))
        line = function.starting_line_number + decorators
        return {"kernel": self.source.name, "file": function.fn.__code__.co_filename, "line": line}


class HookedStages:
    def __init__(self, job: Job, options: Any, stages_for: Callable[[Any], Stages], stock: Stages) -> None:
        self._job, self._options, self._stages_for, self._stock = job, options, stages_for, stock
        self._later = stages_after_ttgir(stock)
        self._pipeline = ""
        self._failure: Exception | None = None
        self._replay: dict[str, tuple[Any, Any]] = {}
        """Of each later stage, the input that it has had and its output."""
        self._frontend_text: str | None = None
        self._own_ttir: str | None = None

    def stages(self) -> Stages:
        first = {"ttir": self._make_ttir} if "ttir" in self._stock else {}
        later = {name: partial(self._run_later, name) for name in self._later}
        return first | {"ttgir": self._make_ttgir} | later

    def _make_ttir(self, source: Any, metadata: Metadata) -> Any:
        if not self._job.settings.may_have_place(self._options.ir_override):
            return self._stock["ttir"](source, metadata)
        self._frontend_text = str(source)
        self._own_ttir = str(module := self._stock["ttir"](source, metadata))
        return module

    def _make_ttgir(self, source: Any, metadata: Metadata) -> Any:
        text = str(source)  # the stage changes its module in place
        ttir = text if "ttir" in self._stock else None
        if ttir is None:
            self._frontend_text = text
        elif ttir != self._own_ttir:  # a file has overridden it
            self._frontend_text = None
        return self._rewritten(ttir, self._stock["ttgir"](source, metadata), metadata)

    def _run_later(self, stage: str, source: Any, metadata: Metadata) -> Any:
        if "tritonlite" not in metadata:  # Triton skips the `ttgir` stage of a file that is past it
            source = self._rewritten_file(source, metadata)
        given, output = self._replay.pop(stage, (None, None))
        if given is None or given != (str(source) if stage == self._later[0] else source):
            output = self._stock[stage](source, metadata)
        elif isinstance(output, Exception):
            raise output
        # Only now is it known that Triton accepts the kernel. If not, its own error is the one to see.
        if stage == self._later[-1] and self._failure is not None:
            self._report_failure(self._failure, metadata)
        return output

    def _rewritten_file(self, source: Any, metadata: Metadata) -> Any:
        if self._job.source.ext != "ttgir":
            self._note(metadata, "unchanged", plain_report("none", "its source is past TTGIR"))
            return source
        module = self._rewritten(None, source, metadata)
        _caches().get_cache_manager(metadata["hash"]).put(module, self._file_name("ttgir"))
        return module

    def _rewritten(self, ttir: str | None, module: Any, metadata: Metadata) -> Any:
        try:
            names = [self._job.source.name, module.get_entry_func_name()]
            steps = self._job.settings.steps_for(names, self._options.ir_override)
            self._pipeline, text = steps.name, str(module)
            if reason := self._why_left_alone(steps, text):
                self._note(metadata, "unchanged", plain_report(steps.name, reason))
                return module
            parse = partial(_parse, context=module.context)
            # Lowering uses a module up. Triton's own is the one lowered, so that its kernel is stock's.
            original, module = module, parse(text, "ttgir")
            start = StageInput(ttir, self._options.num_warps, self._options.num_stages)
            lowering = TritonLowering(
                self._options, self._stages_for, parse, dict(metadata), start, original, self._frontend_text
            )
            return self._climb(Ladder(steps, self._job.release, lowering), module, metadata)
        except Exception as error:
            if Recipe.of_tag(self._options.ir_override):
                raise  # the tuner has no use for a fallback
            self._failure = error
            self._note(metadata, "failed", plain_report(self._pipeline, _described(error)))
            return module

    def _climb(self, ladder: Ladder, stock: Any, metadata: Metadata) -> Any:
        lowering = ladder.lowering
        try:
            chosen = ladder.climb()
        except Exception as error:
            if ladder.retreat_reason is None or ladder.steps.recipe:
                raise
            cause = f"Triton's kernel is faulty, and could not be {ladder.retreat_reason}"
            raise ValueError(f"{cause}. {_described(error)}") from error
        finally:
            self._prepare_replay(stock, lowering.refusal)
        if chosen is None or (lowered := chosen.lowered) is None:
            # If Triton's own kernel is too large as well, its launch raises the usual error.
            if (lowered := lowering.lower(lowering.stock_start, lowering.stock_text)).resources:
                self._failure = ValueError(ladder.tried[0].rejected)
        else:
            self._failure = ladder.failure
        detour = chosen and chosen.start.detour
        changed = lowered.ttgir != lowering.stock_text or bool(detour and detour.has_changed)
        module = lowering.parse(lowered.ttgir, "ttgir") if changed else stock
        report = report_of(ladder, chosen, changed)
        self._pass_on_warnings(ladder, chosen, report)
        self._prepare_replay(module, lowered.outputs)
        metadata.update(lowered.metadata)
        self._note(metadata, "rewritten" if changed else "unchanged", report)
        return module

    def _prepare_replay(self, module: Any, outputs: dict[str, Any]) -> None:
        self._replay = dict(zip(outputs, zip([str(module), *outputs.values()], outputs.values())))

    def _why_left_alone(self, steps: Steps, text: str) -> str | None:
        if steps.is_stock:
            return "it is set to stock Triton"
        if self._is_overridden():
            return "a file overrides its IR"
        if steps.only_optimizes and not WORK_FOR_OPTIMIZE.search(text):
            return "it has no dot, asynchronous copy, tensor memory or cluster"
        return None

    def _is_overridden(self) -> bool:
        stages = ["ttgir", *self._later]
        if not importlib.import_module("triton").knobs.compilation.override:
            return (self._options.ir_override or "").endswith(tuple(f".{stage}" for stage in stages))
        files = _caches().get_override_manager(self._job.source.hash())
        return any(files.get_file(self._file_name(stage)) for stage in stages)

    def _note(self, metadata: Metadata, state: str, report: Metadata) -> None:
        self._job.compiled = True
        metadata["tritonlite"], metadata["tritonlite_report"] = state, report | self._job.place

    def _file_name(self, stage: str) -> str:
        return f"{self._job.source.name[:150]}.{stage}"

    def _pass_on_warnings(self, ladder: Ladder, chosen: Candidate | None, report: Metadata) -> None:
        kernel = self._job.source.name
        if (report["fitted_from_stages"] or ladder.missed_place) and kernel not in _warned:
            _warned.add(kernel)
            logging.getLogger("tritonlite").warning("tritonlite: kernel '%s': %s", kernel, report["reason"])
        if chosen and (said := [*ladder.remarks, *chosen.diagnostics]):
            from tritonlite.diagnostics import emit

            for found in said:
                emit(found)

    def _report_failure(self, error: Exception, metadata: Metadata) -> None:
        self._job.failed = True
        how = "without the step that failed" if metadata["tritonlite"] == "rewritten" else "unchanged"
        self._note(metadata, "failed", metadata["tritonlite_report"] | {"reason": _described(error)})
        warnings.warn(
            f"tritonlite: pipeline '{self._pipeline}' failed on kernel '{self._job.source.name}', which is "
            f"compiled {how}. {_described(error)}",
            HookWarning,
            stacklevel=1,
        )


def _parse(text: str, stage: str, context: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"candidate.{stage}")
        path.write_text(text, encoding="utf-8")
        module = library().ir.parse_mlir_module(str(path), context)
    module.context = context
    return module


def _caches() -> Any:
    return importlib.import_module("triton.runtime.cache")


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
