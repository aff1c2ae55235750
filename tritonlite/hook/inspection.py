"""What the hook asks about a TTGIR text. xDSL is imported only once there is a question."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from tritonlite.hardware.cubin import read_cubin
from tritonlite.hardware.main_loop import LoopTraffic
from tritonlite.hardware.sass import awaits_each_wgmma
from tritonlite.hook.lowering import Lowered
from tritonlite.release import Release

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from tritonlite.diagnostics import Diagnostic
    from tritonlite.dialects import tt

_MAY_WAIT = re.compile(r"scf\.while|tt\.atomic_poll|pure = false")


@lru_cache(maxsize=4)  # a baseline and a candidate each get several questions
def _module(ttgir: str, release: Release) -> ModuleOp:
    from tritonlite.diagnostics import SourceFile
    from tritonlite.driver.reading import read_unverified

    return read_unverified(SourceFile("<ttgir>", ttgir), release)


def _functions(ttgir: str, release: Release) -> list[tt.FuncOp]:
    from tritonlite.ir.flow import functions

    return functions(_module(ttgir, release))


def _findings(ttgir: str, release: Release, *checks: Callable[[tt.FuncOp], None]) -> list[Diagnostic]:
    from tritonlite.diagnostics import collecting

    with collecting() as sink:
        for function in _functions(ttgir, release):
            for check in checks:
                check(function)
    return sink.diagnostics


def fault_of_partitions(ttgir: str, release: Release) -> str | None:
    """What is wrong with the partitions that Triton made."""
    from tritonlite.checks import miscompiles, mma, tma

    faults = (miscompiles.SPLIT.name, tma.DESCRIPTOR_MISMATCH.name, mma.SHAPE.name)
    findings = _findings(ttgir, release, miscompiles.check, mma.check, tma.check)
    return next((found.message for found in findings if found.rule in faults), None)


def fault_of_cluster(ttgir: str, release: Release) -> str | None:
    """What is wrong with how Triton divided a dot among the CTAs."""
    from tritonlite.checks.clusters import check_dots

    return next((found.message for found in _findings(ttgir, release, check_dots)), None)


def knows_its_warps(ttir: str, release: Release) -> bool:
    from tritonlite.analysis.threads import knows_its_cta

    return any(knows_its_cta(op) for function in _functions(ttir, release) for op in function.walk())


def waits_for_other_programs(ttgir: str, release: Release) -> bool:
    if not _MAY_WAIT.search(ttgir):
        return False
    from tritonlite.analysis.programs import may_wait_for_another

    return any(map(may_wait_for_another, _module(ttgir, release).walk()))


def fuses_alike(ttgir: str, other_ttgir: str, release: Release) -> bool:
    """A layout conversion between a product and its sum keeps them apart."""
    from tritonlite.analysis.values.contraction import fuse_alike, wide_fusions

    return fuse_alike(*(wide_fusions(_module(text, release)) for text in (ttgir, other_ttgir)))


def lack_of_registers(ttgir: str, release: Release) -> str | None:
    """ptxas would refuse it, and Triton would print all of its PTX."""
    from tritonlite.checks import mma

    findings = _findings(ttgir, release, mma.check)
    return next((found.message for found in findings if found.rule == mma.REGISTERS.name), None)


def is_settled_by_ptxas(lowered: Lowered | None, release: Release) -> bool:
    """Its only faults are races on a wgmma's registers, and its machine code awaits each wgmma at once."""
    from tritonlite.checks import hazards, miscompiles, mma, tma

    if not (lowered and lowered.resources and lowered.resources.serialized):
        return False
    if not all(map(awaits_each_wgmma, read_cubin(lowered.outputs["cubin"], None).functions.values())):
        return False
    findings = _findings(lowered.ttgir, release, hazards.check, miscompiles.check, mma.check, tma.check)
    return all(found.rule == hazards.EARLY_ACCUMULATOR.name for found in findings)


@lru_cache(maxsize=8)  # a baseline is compared with several candidates
def traffic(ttgir: str, release: Release) -> LoopTraffic:
    from tritonlite.advice.loop_traffic import loop_traffic

    return max(map(loop_traffic, _functions(ttgir, release)))
