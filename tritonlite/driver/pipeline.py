"""Parse, run, print: one module through a list of passes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from time import process_time

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tritonlite.analysis.verify import verify, verify_repaired
from tritonlite.diagnostics import (
    Diagnostic,
    Position,
    Severity,
    Sink,
    SourceFile,
    TritonliteError,
    collecting,
    emit,
)
from tritonlite.dialects.registry import new_context
from tritonlite.driver.reading import read_module, read_unverified
from tritonlite.passes.optimize import OptimizePass
from tritonlite.release import Release, describe
from tritonlite.syntax.printer import module_text
from tritonlite.syntax.source import GuessMattered, candidates_of, release_of


@dataclass(frozen=True)
class Options:
    release: Release | None = None
    to_release: Release | None = None
    allow_unregistered: bool = False
    validate: bool = False
    keep_texts: bool = False
    """Print the module after every pass, for `Step.before` and `Step.after`."""
    inside_triton: bool = False
    """Triton has verified the input and will verify the output, so we need not."""
    generic: bool = False
    debuginfo: bool = False
    aliases: bool = True


@dataclass
class Step:
    name: str
    before: str = ""
    after: str = ""
    diagnostics: list[Diagnostic] = field(default_factory=list[Diagnostic])
    records: list[tuple[Operation, object]] = field(default_factory=list[tuple[Operation, object]])


@dataclass
class PipelineRun:
    """All that happened to one module. `output` is None when there was an error."""

    file: SourceFile
    options: Options
    release: Release | None = None
    """Of the input; None when it could not be read."""
    module: ModuleOp | None = None
    """As the last pass left it."""
    output: str | None = None
    steps: list[Step] = field(default_factory=list[Step])
    diagnostics: list[Diagnostic] = field(default_factory=list[Diagnostic])
    cpu_seconds: list[tuple[str, float]] = field(default_factory=list[tuple[str, float]])

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity is Severity.ERROR]

    @property
    def gave_up(self) -> bool:
        """Whether a check stopped short, so that its silence does not mean "clean"."""
        from tritonlite.analysis.async_order.gaps import Gap

        return any(isinstance(found, Gap) for step in self.steps for _, found in step.records)

    def output_or_raise(self) -> str:
        if self.output is None:
            raise TritonliteError(*self.errors)
        return self.output

    def read_input(self) -> ModuleOp:
        """A fresh copy of the module as it was read."""
        with collecting():
            return read_module(self.file, self.options.release, self.options.allow_unregistered)


def run_pipeline(file: SourceFile, passes: Sequence[ModulePass], options: Options) -> PipelineRun:
    run = PipelineRun(file, options)
    with collecting() as sink:
        try:
            _Runner(run, sink).run_all(passes)
        except TritonliteError as failure:
            sink.diagnostics += failure.diagnostics
    run.diagnostics = sink.diagnostics
    if run.errors:
        run.output = None
    return run


class _Runner:
    def __init__(self, run: PipelineRun, sink: Sink) -> None:
        self.run = run
        self.sink = sink
        self.options = run.options
        self.clock = process_time()

    def lap(self, name: str) -> None:
        started, self.clock = self.clock, process_time()
        self.run.cpu_seconds.append((name, self.clock - started))

    def text(self, module: ModuleOp) -> str:
        options = self.options
        return module_text(
            module, generic=options.generic, debuginfo=options.debuginfo, aliases=options.aliases
        )

    def run_all(self, passes: Sequence[ModulePass]) -> None:
        run, options = self.run, self.options
        if options.inside_triton:
            module = read_unverified(run.file, options.release)
        else:
            module = read_module(run.file, options.release, options.allow_unregistered, bool(passes))
        run.module = module
        run.release, candidates = release_of(module), candidates_of(module)
        self.lap("parse and verify")
        for step in _flattened(passes, module):
            self.run_step(step, module)
        if any(isinstance(module_pass, OptimizePass) for module_pass in passes):
            verify_repaired(module)  # `optimize` promises output that compiles
        if options.to_release:
            from tritonlite.passes.respell import respell

            before = module.clone() if options.validate else None
            respell(module, options.to_release)
            self.lap("to-release")
            if before is not None and not self.sink.errors:
                self.validate("to-release", before, module)
        run.output = self.text(module)
        self.lap("print")
        if run.steps and run.output != run.file.text and not options.inside_triton:
            _verify_after("the pipeline", module)
            self.lap("verify")
            self.warn_of_guess(candidates)

    def run_step(self, module_pass: ModulePass, module: ModuleOp) -> None:
        run, keep = self.run, self.options.keep_texts or self.options.validate
        step = Step(module_pass.name)
        if keep:
            step.before = run.steps[-1].after if run.steps else self.text(module)
        run.steps.append(step)
        before = module.clone() if self.options.validate else None
        diagnostics, records = len(self.sink.diagnostics), len(self.sink.records)
        try:
            module_pass.apply(new_context(self.options.allow_unregistered), module)
        except TritonliteError as failure:
            step.after = step.before
            step.diagnostics += failure.diagnostics
            raise
        finally:
            step.diagnostics[:0] = self.sink.diagnostics[diagnostics:]
            step.records = self.sink.records[records:]
        if self.sink.errors:
            raise TritonliteError
        self.lap(step.name)
        if keep or not type(module_pass).__module__.startswith("tritonlite.passes."):
            _verify_after(f"'{step.name}'", module)
        if keep:
            step.after = self.text(module)
        if before is not None and step.after != step.before:
            self.validate(step.name, before, module)

    def validate(self, name: str, before: ModuleOp, after: ModuleOp) -> None:
        from tritonlite.driver.validation import validate

        validate(name, before, after)
        self.lap(f"validate {name}")

    def warn_of_guess(self, candidates: frozenset[Release]) -> None:
        asked = {found.capability.what for _, found in self.sink.records if isinstance(found, GuessMattered)}
        if asked and self.run.output != self.text(self.run.read_input()):
            message = (
                f"the text fits Triton {describe(candidates)}; the output is for {self.run.release}, "
                f"and may not suit the others, which differ in: {'; '.join(sorted(asked))}"
            )
            fix = "say which Triton will compile it with --triton-release"
            emit(Diagnostic(Severity.WARNING, message, Position(self.run.file, 0), fix=fix))


def _flattened(passes: Sequence[ModulePass], module: ModuleOp) -> Iterator[ModulePass]:
    """Lazily, since `optimize` chooses its steps from the module as the passes before it left it."""
    for module_pass in passes:
        yield from module_pass.steps(module) if isinstance(module_pass, OptimizePass) else [module_pass]


def _verify_after(what: str, module: ModuleOp) -> None:
    try:
        verify(module)
    except TritonliteError as failure:
        blame = Diagnostic(Severity.ERROR, f"{what} left invalid IR", notes=failure.diagnostics)
        raise TritonliteError(blame) from None
