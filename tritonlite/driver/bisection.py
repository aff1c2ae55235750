"""Names the first pass in an `MLIR_ENABLE_DUMP` log after which a kernel faults or stores something else."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.verify import verify_as_read
from tritonlite.diagnostics import Diagnostic, Position, Severity, TritonliteError, collecting
from tritonlite.driver.logs import Dump
from tritonlite.driver.reading import read_unverified
from tritonlite.execute import ArgumentError, Run
from tritonlite.execute.comparing.baseline import interface_of
from tritonlite.execute.comparing.succession import Succession
from tritonlite.execute.comparing.tolerance import Tolerance
from tritonlite.execute.launch import find_kernel
from tritonlite.release import ALL_RELEASES, Release, newest
from tritonlite.syntax.source import candidates_of, set_candidates

_KERNEL = re.compile(r'tt\.func public @([\w.$]+|"[^"]*")')
_LOCATIONS = re.compile(r"(?m) loc\(#loc\d*\)|^#loc.*\n|^[ \t]*\n")
_LAST_REPAIRS = ("triton-nvidia-gpu-fence-insertion", "gluon-inline")
"""Once one of these has run, no pass is due to add a fence or a wait. Gluon's come from its author."""


@dataclass(frozen=True)
class Blame:
    dump: Dump
    evidence: tuple[Diagnostic, ...]
    run: Run | None = None


@dataclass
class Bisection:
    """Of one compile."""

    dumps: list[Dump]
    """Its first, and each that differs from the one before in more than locations."""
    is_finished: bool
    stopped_in: str | None = None
    """The pass that ended the compile, by failing or crashing."""
    release: Release | None = None
    culprit: Blame | None = None
    own_faults: Blame | None = None
    """Those that the kernel has in the first dump that can be executed."""
    reordered: dict[Dump, Tolerance] = field(default_factory=dict[Dump, Tolerance])
    uncompared: dict[Dump, Diagnostic] = field(default_factory=dict[Dump, Diagnostic])
    launches: int = 0
    thorough_launches: int = 0

    @property
    def kernel(self) -> str | None:
        return _kernel_of(self.dumps[0])

    def run(self, release: Release | None, allow_unregistered: bool) -> None:
        with collecting():
            modules = self._valid(self._read(release, allow_unregistered))
            # Before Hopper, a pass turns each descriptor into several arguments.
            stretches = groupby(modules, lambda dump: interface_of(find_kernel(modules[dump], None)))
            for number, (_, stretch) in enumerate(stretches):
                dumps = list(stretch)
                if number:
                    self.uncompared[dumps[0]] = _error_in(dumps[0], "the pass changed the kernel's arguments")
                if self._search(dumps, [modules[dump] for dump in dumps]):
                    return

    def _read(self, release: Release | None, allow_unregistered: bool) -> dict[Dump, ModuleOp]:
        """All for one release, since one compile made them."""
        modules: dict[Dump, ModuleOp] = {}
        for dump in self.dumps:
            try:
                modules[dump] = read_unverified(dump.file, release, allow_unregistered)
            except TritonliteError as failure:
                self.uncompared[dump] = failure.diagnostics[0]
        candidates = ALL_RELEASES
        for narrower in [*map(candidates_of, modules.values()), self.dumps[0].releases]:
            candidates = candidates & narrower or candidates
        for module in modules.values():
            set_candidates(module, candidates & candidates_of(module) or candidates_of(module))
        self.release = newest(candidates)
        return modules

    def _valid(self, modules: dict[Dump, ModuleOp]) -> dict[Dump, ModuleOp]:
        """Those before the first that is invalid or that a failed pass left, which is blamed meanwhile."""
        valid: dict[Dump, ModuleOp] = {}
        for dump in self.dumps:
            try:
                if dump in modules:
                    verify_as_read(modules[dump])
                if dump.is_of_a_failure:
                    raise TritonliteError(_error_in(dump, "Triton says that the pass failed"))
                if dump in modules:
                    find_kernel(modules[dump], None)
                    valid[dump] = modules[dump]
            except ArgumentError as refusal:
                self.uncompared[dump] = _error_in(dump, str(refusal))
            except TritonliteError as invalid:
                self.culprit = Blame(dump, invalid.diagnostics)
                break
        return valid

    def _search(self, dumps: list[Dump], modules: list[ModuleOp]) -> bool:
        """Whether one of these is broken."""
        found = Succession(modules, self.is_finished and dumps[-1] is self.dumps[-1])
        found.search()
        self.reordered |= {dumps[form]: tolerance for form, tolerance in found.reordered.items()}
        self.uncompared |= {dumps[form]: reason for form, reason in found.refused.items()}
        self.launches, self.thorough_launches = found.launches, found.thorough_launches
        if own := found.own_faults:
            self.own_faults = self.own_faults or Blame(dumps[own.form], own.evidence, own.run)
        if broken := found.broken:
            self.culprit = Blame(dumps[broken.form], broken.evidence, broken.run)
        elif not found.elements:
            reason = "the kernel stores nothing that is defined" if found.launches else "no launch finishes"
            self.uncompared = {dump: _error_in(dump, reason) for dump in dumps} | self.uncompared
        return broken is not None


def compiles_in(dumps: Sequence[Dump]) -> list[Bisection]:
    compiles: list[Bisection] = []
    previous = ""
    for dump in dumps:
        text = _LOCATIONS.sub("", dump.file.text)
        if not compiles or dump.made_by is None or _kernel_of(dump) not in (None, compiles[-1].kernel):
            compiles.append(Bisection([dump], is_finished=False))
        elif text != previous or dump.is_of_a_failure:
            compiles[-1].dumps.append(dump)
        compiles[-1].is_finished |= dump.made_by in _LAST_REPAIRS
        compiles[-1].stopped_in = dump.stopped_in or compiles[-1].stopped_in
        previous = text
    return compiles


def _kernel_of(dump: Dump) -> str | None:
    return found[1] if (found := _KERNEL.search(dump.file.text)) else None


def _error_in(dump: Dump, message: str) -> Diagnostic:
    return Diagnostic(Severity.ERROR, message, Position(dump.file, 0))
