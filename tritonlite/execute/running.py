"""`run`, and what it does when the text does not say which release a module is for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.memory.lowering import lowering_of
from tritonlite.diagnostics import Sink, collecting
from tritonlite.execute.comparing.differences import first_difference
from tritonlite.execute.errors import ReleaseNeeded
from tritonlite.execute.inputs.arguments import Given
from tritonlite.execute.launch import Launch, find_kernel
from tritonlite.execute.op_checks.checker import OpChecker
from tritonlite.execute.results import Run
from tritonlite.release import Capability, Release, newest
from tritonlite.syntax.source import GuessMattered, candidates_of, release_of, set_candidates


def other_readings(sink: Sink) -> dict[Release, tuple[Release, Capability]]:
    """Releases that the text also fits and that run it differently, each with the guess and what differs."""
    found: dict[Release, tuple[Release, Capability]] = {}
    for op, guess in dict.fromkeys(sink.records):
        if isinstance(guess, GuessMattered):
            guessed, capability = release_of(op), guess.capability
            others = frozenset(r for r in candidates_of(op) if r.has(capability) != guessed.has(capability))
            found[newest(others)] = guessed, capability
    return found


def read_as(module: ModuleOp, release: Release) -> ModuleOp:
    """A copy for that release, or the module itself if its text does not fit it."""
    if release not in candidates_of(module):
        return module
    copy = module.clone()
    set_candidates(copy, frozenset({release}))
    return copy


def guess_matters(other: Release, guessed: Release, capability: Capability) -> ReleaseNeeded:
    return ReleaseNeeded(
        f"the text fits both Triton {other} and {guessed}, and the result depends on which it is: only "
        f"{other if other.has(capability) else guessed} {capability.what}. "
        "Say which with --triton-release, or with parse(text, release) from Python"
    )


def run(
    module: ModuleOp,
    args: Given | None = None,
    grid: int | Sequence[int] | None = None,
    *,
    kernel: str | None = None,
    seed: int = 0,
) -> Run:
    """Executes a kernel. Faults are in the result; only arguments that do not fit raise `ArgumentError`.

    `args` maps names to numbers or arrays, or lists them as a Triton launch does. The rest are seeded.
    """
    function = find_kernel(module, kernel)
    launch = Launch.of(module, function, args, grid, seed)

    def checked_run(module: ModuleOp) -> Run:
        checked = replace(launch, observer=OpChecker(module, is_seeded=True))
        return checked.run(module, find_kernel(module, kernel))

    with collecting() as sink:
        result = checked_run(module)
    for other, guess in other_readings(sink).items():
        with collecting():
            second = checked_run(read_as(module, other))
        if second.status is not result.status or first_difference(result, second):
            raise guess_matters(other, *guess)
    for older in _with_fewer_barriers(module) if result.ok else ():
        with collecting():
            if checked_run(read_as(module, older)).faults:
                caveat = (
                    f"run as Triton {release_of(module)}, but the text also fits {older}, where it has faults"
                )
                return replace(result, caveat=f"{caveat}: say which with --triton-release")
    return result


def _with_fewer_barriers(module: ModuleOp) -> list[Release]:
    """Releases that the text fits, and that lack a fence or a barrier which the guessed one adds to it."""
    lacking = (candidates_of(module) - capability.releases for capability in lowering_of(module).relied_on)
    return [newest(releases) for releases in lacking if releases]
