"""Parse, run, print: one module through a list of passes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from time import process_time
from typing import NamedTuple, cast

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
from tritonlite.driver.files import LOWERED
from tritonlite.driver.reading import read_module, read_unverified
from tritonlite.passes.optimize import OptimizePass
from tritonlite.passes.stock.stock_pass import StockPass
from tritonlite.release import ALL_RELEASES, Release, describe
from tritonlite.syntax.printer import module_text
from tritonlite.syntax.source import GuessMattered, candidates_of, release_of


class Options(NamedTuple):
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
            _Runner(run, passes, sink).run_all()
        except TritonliteError as failure:
            sink.diagnostics += failure.diagnostics
    run.diagnostics = sink.diagnostics
    if run.errors:
        run.output = None
    return run


def run_for_text(file: SourceFile, passes: Sequence[ModulePass], options: Options) -> str:
    """Passes the warnings and remarks on, and raises the errors."""
    run = run_pipeline(file, passes, options)
    for found in run.diagnostics:
        if found.severity is not Severity.ERROR:
            emit(found)
    return run.output_or_raise()


class _Runner:
    def __init__(self, run: PipelineRun, passes: Sequence[ModulePass], sink: Sink) -> None:
        self.run = run
        self.passes = passes
        self.sink = sink
        self.options = run.options
        self.clock = cpu_clock()
        self.unread = run.file
        """The IR, while `run.module` is None."""
        wheels = (each.wheel.release for each in passes if isinstance(each, StockPass))
        self.release = run.options.release or next(wheels, None)
        self.candidates = ALL_RELEASES

    def lap(self, name: str) -> None:
        started, self.clock = self.clock, cpu_clock()
        self.run.cpu_seconds.append((name, self.clock - started))

    def text(self, module: ModuleOp) -> str:
        options = self.options
        return module_text(
            module, generic=options.generic, debuginfo=options.debuginfo, aliases=options.aliases
        )

    def module(self) -> ModuleOp:
        """Reads the text when it is first needed, since Triton's passes take text that we cannot read."""
        run, options = self.run, self.options
        if run.module is None:
            if run.steps and re.search(LOWERED, self.unread.text):
                raise TritonliteError.at(
                    self.unread, 0, "only Triton's passes can follow the lowering to LLVM"
                )
            if options.inside_triton:
                run.module = read_unverified(self.unread, self.release)
            else:
                run.module = read_module(
                    self.unread, self.release, options.allow_unregistered, bool(self.passes)
                )
            run.release = run.release or release_of(run.module)
            self.candidates = candidates_of(run.module)
            self.lap("parse and verify")
        return run.module

    def run_all(self) -> None:
        run, options = self.run, self.options
        for are_tritons, group in groupby(self.passes, lambda each: isinstance(each, StockPass)):
            if are_tritons:
                self.run_stock(cast(list[StockPass], list(group)))
            else:
                for step in _flattened(list(group), self.module()):
                    self.run_step(step, self.module())
        if run.module is None and self.passes and not self.needs_module():
            run.output = self.unread.text
            return
        module = self.module()
        if any(isinstance(module_pass, OptimizePass) for module_pass in self.passes):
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
            self.warn_of_guess(self.candidates)

    def needs_module(self) -> bool:
        """Or else what Triton printed last is the output."""
        options = self.options
        shown = options.generic or options.debuginfo or not options.aliases or options.keep_texts
        return bool(options.to_release) or (shown and not re.search(LOWERED, self.unread.text))

    def run_stock(self, passes: Sequence[StockPass]) -> None:
        run, options, wheel = self.run, self.options, passes[0].wheel
        if options.release and wheel.release not in (None, options.release):
            message = (
                f"the IR is for Triton {options.release}, but '{passes[0].name}' is that of {wheel.version}"
            )
            raise TritonliteError.at(
                run.file, 0, message, "install that release, or leave --triton-release out"
            )
        run.release = run.release or wheel.release
        if run.module is not None and run.steps:
            self.unread = SourceFile(f"{run.file.name} after {run.steps[-1].name}", module_text(run.module))
        keep = options.keep_texts or options.validate
        texts = wheel.run([each.request for each in passes], self.unread, keep)
        for stock, text in zip(passes, texts, strict=True):
            if stock is passes[0]:
                self.lap(", ".join(each.name for each in passes))  # one process has run them all
            run.steps.append(step := Step(stock.name, self.unread.text if keep else "", text if keep else ""))
            is_checked = options.validate and step.after != step.before
            if is_checked and re.search(LOWERED, text):
                emit(Diagnostic(Severity.WARNING, f"'{stock.name}' was not validated: it is past TTGIR"))
                is_checked = False
            before = self.module() if is_checked else None
            run.module, self.unread = None, SourceFile(f"{run.file.name} after {stock.name}", text)
            if before is not None:
                self.validate(stock.name, before, self.module(), reorder=True)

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
            self.lap(step.name)
        if self.sink.errors:
            raise TritonliteError
        if keep or not type(module_pass).__module__.startswith("tritonlite.passes."):
            _verify_after(f"'{step.name}'", module)
        if keep:
            step.after = self.text(module)
        if before is None or step.after == step.before:
            return
        if getattr(module_pass, "mends", False):
            emit(Diagnostic(Severity.WARNING, f"'{step.name}' was not validated: it changes wrong results"))
        else:
            self.validate(step.name, before, module, getattr(module_pass, "reorder", False) is True)

    def validate(self, name: str, before: ModuleOp, after: ModuleOp, reorder: bool = False) -> None:
        from tritonlite.driver.validation import validate

        validate(name, before, after, reorder)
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


def cpu_clock() -> float:
    """In seconds, with those of child processes, such as Triton's passes and ptxas."""
    times = os.times()
    return process_time() + times.children_user + times.children_system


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
