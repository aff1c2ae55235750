"""One `with simulate(...)` block, and each launch in it."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal

from tritonlite.diagnostics import Diagnostic, Severity, TritonliteError
from tritonlite.execute.errors import ArgumentError, Unsupported
from tritonlite.execute.faults import FaultKind
from tritonlite.execute.host.arrays import HostArray
from tritonlite.execute.host.launch import HostRun, LaunchHost
from tritonlite.hardware.cards import CARDS, LARGEST_GRID, Card
from tritonlite.hook.simulation import autotuning, entry, messages
from tritonlite.hook.simulation.arguments import flattened
from tritonlite.hook.simulation.cuda_tensors import NO_CUDA, cuda_as_cpu
from tritonlite.hook.simulation.kernels import SimulatedKernel
from tritonlite.hook.simulation.progress import ProgressLines
from tritonlite.hook.simulation.tensors import host_array, live_tensors
from tritonlite.layout.encodings import Shape
from tritonlite.wording import did_you_mean, extents

Autotune = Literal["first", "all"] | int


@dataclass(frozen=True)
class SimulatedLaunch:
    kernel: SimulatedKernel
    grid: Shape
    diagnostics: tuple[Diagnostic, ...]


@dataclass(eq=False)
class Simulation:
    card: Card
    autotune: Autotune
    allowed: frozenset[FaultKind]
    shows_progress: bool
    redirects_cuda: bool
    launches: list[SimulatedLaunch] = field(default_factory=list[SimulatedLaunch])
    """In order, those that failed included."""
    kernels: list[SimulatedKernel] = field(default_factory=list[SimulatedKernel])
    """Each specialization that was loaded, once."""
    _exposed: list[HostArray] = field(default_factory=list[HostArray])
    _undo: list[ExitStack] = field(default_factory=list[ExitStack])

    def __post_init__(self) -> None:
        self.configs = autotuning.ConfigChooser(self.autotune)

    def __enter__(self) -> Simulation:
        with ExitStack() as undo:
            undo.enter_context(entry.entered(self))
            if self.redirects_cuda:
                undo.enter_context(cuda_as_cpu())
            self._undo.append(undo.pop_all())
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        self._undo.pop().close()
        if failure is not None and not self.redirects_cuda and NO_CUDA.search(str(failure)):
            failure.add_note("simulate(redirect_cuda=True) gives CPU tensors in place of CUDA's")

    def expose(self, **arrays: Any) -> None:
        """Lets kernels reach NumPy arrays by their addresses. PyTorch's tensors are found without it."""
        found = (host_array(name, array) for name, array in arrays.items())
        self._exposed += [array for array in found if isinstance(array, HostArray)]

    def load(self, compiled: Any) -> SimulatedKernel:
        kernel = SimulatedKernel.of(compiled)
        if kernel not in self.kernels:
            self.kernels.append(kernel)
        kernel.require_fit()
        return kernel

    def launch(self, kernel: SimulatedKernel, grid: Shape, given: Sequence[Any]) -> None:
        __tracebackhide__ = True
        run = self._run(kernel, grid, given)
        what = f"{kernel.name} ran for sm_{kernel.capability} on a grid of {extents(grid)}"
        found = tuple(messages.of_fault(fault, what) for fault in run.faults)
        self.launches.append(SimulatedLaunch(kernel, grid, found))
        if any(each.severity is Severity.ERROR for each in found):
            raise TritonliteError(*sorted(found, key=lambda each: each.severity is not Severity.ERROR))
        if not self.configs.keeps_aside(run):
            run.write_back()
        for each in found:
            messages.warn(each)

    def _run(self, kernel: SimulatedKernel, grid: Shape, given: Sequence[Any]) -> HostRun:
        __tracebackhide__ = True
        arguments, function = flattened(kernel.compiled, given), kernel.executable.function
        if reason := self._why_refused(kernel, grid):
            raise TritonliteError(messages.at(function, Severity.ERROR, reason, "too-large"))
        if not prod(grid):
            return HostRun((), ())
        host = LaunchHost(
            lambda: [*self._exposed, *live_tensors()],
            print,
            ProgressLines(kernel.name, grid) if self.shows_progress else lambda _program, _op: None,
            self.allowed,
        )
        try:
            return kernel.executable.run(arguments, grid, host)
        except ArgumentError as misfit:
            raise TritonliteError(messages.at(function, Severity.ERROR, str(misfit))) from None
        except Unsupported as refusal:
            message = f"the simulator cannot execute {refusal}"
            found = messages.at(refusal.op or function, Severity.ERROR, message, "unsupported")
            raise TritonliteError(found) from None

    def _why_refused(self, kernel: SimulatedKernel, grid: Shape) -> str | None:
        if not all(0 <= side <= most for side, most in zip(grid, LARGEST_GRID)):
            return f"the grid is {grid}, and a card takes from 0 up to {LARGEST_GRID}"
        if getattr(kernel.compiled.metadata, "launch_cooperative_grid", False):
            resident = self.card.sms * kernel.resources.resident_ctas
            if prod(grid) * kernel.compiled.metadata.num_ctas > resident:
                return f"a cooperative grid must fit at once, and {self.card.sms} SMs hold {resident} CTAs"
        return None


def simulate(
    target: str | int = "sm_90",
    *,
    autotune: Autotune = "first",
    allow: Collection[str] = (),
    sms: int | None = None,
    redirect_cuda: bool = False,
    progress: bool = True,
) -> Simulation:
    """Inside the block Triton compiles for `target`, and launches run on the CPU's tensors and arrays.

    A fault raises `TritonliteError`, and leaves the memory as it was. The kinds in `allow` only warn.
    `autotune` picks the config of a `triton.autotune`: the "first" that fits, one by its index, or "all".
    `sms` is the count that the card claims; a small one makes a persistent kernel loop at small sizes.
    With `redirect_cuda`, PyTorch makes CPU tensors where it is asked for "cuda".
    """
    number = re.fullmatch(r"(?:sm_?)?(\d+)a?", str(target))
    if not number or (card := CARDS.get(int(number[1]))) is None:
        raise ValueError(
            f"unknown target '{target}'; the known ones are {', '.join(f'sm_{n}' for n in CARDS)}"
        )
    if autotune not in ("first", "all") and type(autotune) is not int:
        raise ValueError(f"autotune takes 'first', 'all' or the index of a config, not {autotune!r}")
    if sms is not None and sms < 1:
        raise ValueError(f"a card has at least one SM, not {sms}")
    kinds = [allow] if isinstance(allow, str) else allow
    for kind in kinds:
        if kind not in list(FaultKind):
            raise ValueError(f"unknown kind of fault '{kind}'. {did_you_mean(kind, FaultKind)}".strip())
    card, allowed = card._replace(sms=sms or card.sms), frozenset(map(FaultKind, kinds))
    return Simulation(card, autotune, allowed, progress, redirect_cuda)
