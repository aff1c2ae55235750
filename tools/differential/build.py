"""Compiles a subject for sm_90, with or without the hook. Needs Triton, but neither a card nor PyTorch."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import runpy
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tritonlite import hook
from tritonlite.driver.pipeline import cpu_clock
from tritonlite.hardware.mma import HOPPER
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.hook.resources import resources_of_kernel
from tritonlite.tools.differential.grammar.subject import BUFFERS, SCALARS, Matrix, Subject
from tritonlite.tools.differential.rungs import collected_rungs
from tritonlite.tools.sass_hazards import disassemble, hazards

_MESSAGE_LENGTH = 400
_ALIGNMENT = 16


@dataclass(frozen=True)
class Built:
    """A kernel in Triton's cache, or why there is none."""

    subject: Subject
    refusal: str | None = None
    files: dict[str, str] = field(default_factory=dict[str, str])
    key: str = ""
    facts: dict[str, Any] = field(default_factory=dict[str, Any])
    """Its resources, and what the hook recorded."""

    def file(self, suffix: str) -> Path:
        return next(Path(path) for name, path in self.files.items() if name.endswith(suffix))


def _triton() -> Any:
    return importlib.import_module("triton")


def start() -> None:
    importlib.import_module("triton.compiler")


def build(subject: Subject, pipeline: str | None) -> Built:
    triton, began = _triton(), cpu_clock()
    hook.enable(pipeline) if pipeline else hook.disable()
    options = {"num_warps": subject.warps, "num_stages": subject.stages, "num_ctas": subject.ctas}
    target = triton.backends.compiler.GPUTarget("cuda", HOPPER, 32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", hook.HookWarning)
        try:
            kernel = triton.compile(source_of(subject), target, options | {"maxnreg": subject.maxnreg})
        except Exception as error:
            return Built(subject, f"{type(error).__name__}: {str(error)[-_MESSAGE_LENGTH:]}")
    metadata: dict[str, Any] = kernel.metadata._asdict()
    if metadata["shared"] > (shared_memory_limit(HOPPER) or 0):
        return Built(subject, f"needs {metadata['shared']} bytes of shared memory")
    facts = {name: value for name, value in metadata.items() if name.startswith("tritonlite")}
    if failures := [str(each.message) for each in caught if each.category is hook.HookWarning]:
        facts["warning"] = failures[0][:_MESSAGE_LENGTH]
    resources = resources_of_kernel(kernel)
    if not resources.resident_ctas:
        return Built(subject, f"needs {resources.registers} registers in each of {resources.warps} warps")
    facts |= {"resources": asdict(resources), "compile_s": round(cpu_clock() - began, 2)}
    if facts.get("tritonlite") == "rewritten" and "wgmma" in kernel.asm["ptx"]:
        facts["register_races"] = [each.text for each in hazards(disassemble(kernel.asm["cubin"]))]
    return Built(subject, None, dict(kernel.metadata_group), kernel.hash, facts)


def build_with_rungs(subject: Subject, pipeline: str) -> dict[str, Built]:
    """`hooked`, and each candidate that is not an earlier one's kernel."""
    with collected_rungs() as candidates, _triton().knobs.compilation.scope():
        _triton().knobs.compilation.always_compile = True
        builds = {"hooked": build(subject, pipeline)}
    for number, candidate in enumerate(candidates):
        lowered = candidate.lowered
        if lowered is None or any(lowered is earlier.lowered for earlier in candidates[:number]):
            continue
        key = f"{lowered.metadata['hash']}-{number}"
        metadata, cubin = (Path(_triton().knobs.cache.dir, key + suffix) for suffix in (".json", ".cubin"))
        metadata.write_text(json.dumps(lowered.metadata, default=vars), encoding="utf-8")
        cubin.write_bytes(lowered.outputs["cubin"])
        files, facts = {path.name: str(path) for path in (metadata, cubin)}, candidate.to_json()
        del facts["rejected"]
        builds[f"rung {number}"] = Built(subject, None, files, key, facts)
    return builds


def source_of(subject: Subject) -> Any:
    """With the hints that a launch would give, as far as they hold in every workload."""
    triton, text = _triton(), subject.source()
    # Triton reads a kernel's text from its file.
    path = Path(triton.knobs.cache.dir, f"{hashlib.sha256(text.encode()).hexdigest()[:16]}-{os.getpid()}.py")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    workloads = [subject.plain().large(), *subject.plain().small()]
    signature = {name: _type(workloads[0].matrices[name]) for name in BUFFERS} | dict.fromkeys(SCALARS, "i32")
    aligned = [signature[name].startswith("*") for name in BUFFERS]
    aligned += [all(each.scalars[name] % _ALIGNMENT == 0 for each in workloads) for name in SCALARS]
    hints = {(index,): [["tt.divisibility", _ALIGNMENT]] for index, holds in enumerate(aligned) if holds}
    return triton.compiler.ASTSource(runpy.run_path(str(path))["kernel"], signature, {}, hints)


def _type(matrix: Matrix) -> str:
    return f"tensordesc<{matrix.type}{list(matrix.block)}>" if matrix.block else f"*{matrix.type}"
