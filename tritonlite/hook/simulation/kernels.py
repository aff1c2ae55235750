"""A kernel that Triton has compiled: to run, and to inspect."""

from __future__ import annotations

import importlib
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from tritonlite.checks.clusters import check_dots
from tritonlite.diagnostics import Diagnostic, Severity, SourceFile, TritonliteError, collecting, python_calls
from tritonlite.driver.pipeline import Options, PipelineRun, run_pipeline
from tritonlite.driver.reading import read_unverified
from tritonlite.execute.host.launch import HostKernel
from tritonlite.hardware.cards import MOST_THREADS_PER_CTA
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.hardware.tmem import capacity
from tritonlite.hook.installed import installed_release
from tritonlite.hook.policy import Resources
from tritonlite.hook.resources import resources_of_kernel
from tritonlite.hook.simulation import messages
from tritonlite.hook.simulation.guard import raise_errors
from tritonlite.passes.building import Pipeline, build_passes
from tritonlite.report import render
from tritonlite.syntax.locations import quoted


class SimulatedKernel:
    def __init__(self, compiled: Any) -> None:
        self.compiled = compiled
        """Triton's own `CompiledKernel`, with its `asm` and `metadata`."""
        self.name: str = compiled.name
        self._release = installed_release()
        paths = [*compiled.metadata_group.values(), getattr(compiled.src, "path", "")]
        if "ttgir" not in compiled.asm:
            why = "unset TRITON_STORE_BINARY_ONLY, and compile it from Python, TTIR or TTGIR"
            raise RuntimeError(f"Triton has kept no TTGIR of {self.name} to simulate: {why}")
        self.ttgir: str = compiled.asm["ttgir"]
        self.path = next(str(path) for path in paths if str(path).endswith(".ttgir"))
        """The TTGIR in Triton's cache, for the commands."""

    @staticmethod
    def of(compiled: Any) -> SimulatedKernel:
        if "tritonlite_simulated" not in vars(compiled):
            compiled.tritonlite_simulated = SimulatedKernel(compiled)
        return compiled.tritonlite_simulated

    def __repr__(self) -> str:
        return f"<{self.name} for sm_{self.capability}>"

    @property
    def capability(self) -> int:
        return self.compiled.metadata.target.arch

    @cached_property
    def _source(self) -> SourceFile:
        """Triton's cache key has no path, so the TTGIR may name an earlier copy of the kernel's file."""
        source = SourceFile(self.path, self.ttgir)
        if (function := getattr(self.compiled.src, "fn", None)) is None:
            return source
        if (current := f"{quoted(function.fn.__code__.co_filename)}:") in self.ttgir:
            return source
        if not (lines := python_calls(HostKernel(self._read(source)).function.location)):
            return source
        return SourceFile(self.path, self.ttgir.replace(f"{quoted(lines[0].file)}:", current))

    def _read(self, source: SourceFile) -> ModuleOp:
        with collecting():
            return read_unverified(source, self._release)

    def parse(self) -> ModuleOp:
        """A module of the caller's own."""
        return self._read(self._source)

    @cached_property
    def executable(self) -> HostKernel:
        """The executor would give the right result of a dot that a card gets wrong."""
        raise_errors(module := self.parse(), check_dots)
        return HostKernel(module)

    @cached_property
    def resources(self) -> Resources:
        return resources_of_kernel(self.compiled)

    def _through(self, pipeline: Pipeline) -> PipelineRun:
        options = Options(release=self._release, keep_texts=True)
        return run_pipeline(self._source, build_passes(pipeline), options)

    def check(self, pipeline: Pipeline = "check") -> list[Diagnostic]:
        """The errors and warnings of a pipeline, at their Python lines."""
        found = self._through(pipeline).diagnostics
        return [messages.in_python(each) for each in found if each.severity is not Severity.REMARK]

    def report(self, kind: str = "text", pipeline: Pipeline = "check") -> str:
        """What `tritonlite-opt --report` writes, as "text", "json" or "html"."""
        return render(self._through(pipeline), kind)

    def require_fit(self) -> None:
        """By Triton's own count, as its launch would."""
        metadata = self.compiled.metadata
        for resource, unit, needed, limit in (
            (
                "shared memory",
                "bytes of shared memory",
                metadata.shared,
                shared_memory_limit(self.capability),
            ),
            (
                "tensor memory",
                "columns of tensor memory",
                getattr(metadata, "tmem_size", 0) or 0,
                capacity(self.capability),
            ),
            ("threads", "threads", 32 * metadata.num_warps, MOST_THREADS_PER_CTA),
        ):
            if limit is not None and needed > limit:
                message = f"{self.name} needs {needed} {unit}, and sm_{self.capability} allows a CTA {limit}"
                raise _too_large_type()(needed, limit, resource, *self._why_too_large(resource, message))

    def _why_too_large(self, resource: str, message: str) -> list[Diagnostic]:
        main = messages.at(self.executable.function, Severity.ERROR, message, "too-large")
        causes = [found for found in self.check() if resource in found.message]
        fix = "use fewer warps" if resource == "threads" else "use smaller blocks, or a smaller num_stages"
        return [main, *causes] if causes else [replace(main, fix=fix)]


@cache
def _too_large_type() -> Any:
    """It is also Triton's own error, which autotuners and tests catch."""
    out_of_resources = importlib.import_module("triton.runtime.errors").OutOfResources

    class TooLarge(TritonliteError, out_of_resources):
        def __init__(self, required: int, limit: int, name: str, *diagnostics: Diagnostic) -> None:
            self.required, self.limit, self.name, self.diagnostics = required, limit, name, diagnostics

        def __reduce__(self) -> tuple[Any, ...]:
            return TritonliteError, self.diagnostics

    TooLarge.__qualname__ = TooLarge.__name__
    return TooLarge
