"""Compiles a subject for sm_90, with or without the hook. Needs Triton, but neither a card nor PyTorch."""

from __future__ import annotations

import hashlib
import importlib
import os
import re
import runpy
import subprocess
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tritonlite import hook
from tritonlite.tools.differential.grammar.subject import BUFFERS, SCALARS, Matrix, Subject

_MOST_SHARED_BYTES = 232_448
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
    triton, began = _triton(), time.perf_counter()
    hook.enable(pipeline) if pipeline else hook.disable()
    options = {"num_warps": subject.warps, "num_stages": subject.stages, "num_ctas": subject.ctas}
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", hook.HookWarning)
        try:
            kernel = triton.compile(source_of(subject), target, options | {"maxnreg": subject.maxnreg})
        except Exception as error:
            return Built(subject, f"{type(error).__name__}: {str(error)[-_MESSAGE_LENGTH:]}")
    metadata: dict[str, Any] = kernel.metadata._asdict()
    if metadata["shared"] > _MOST_SHARED_BYTES:
        return Built(subject, f"needs {metadata['shared']} bytes of shared memory")
    facts = {name: value for name, value in metadata.items() if name.startswith("tritonlite")}
    if failures := [str(each.message) for each in caught if each.category is hook.HookWarning]:
        facts["warning"] = failures[0][:_MESSAGE_LENGTH]
    facts |= {"shared": metadata["shared"], "compile_s": round(time.perf_counter() - began, 2)}
    built = Built(subject, None, dict(kernel.metadata_group), kernel.hash, facts)
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", built.file(".cubin")])
    facts["registers"], facts["stack"] = map(int, re.findall(rb"REG:(\d+) STACK:(\d+)", usage)[0])
    return built


def source_of(subject: Subject) -> Any:
    """With the hints that a launch would give, as far as they hold in every workload."""
    triton, text = _triton(), subject.source()
    # Triton reads a kernel's text from its file.
    path = Path(triton.knobs.cache.dir, f"{hashlib.sha256(text.encode()).hexdigest()[:16]}-{os.getpid()}.py")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    workloads = [subject.large(), *subject.small()]
    signature = {name: _type(workloads[0].matrices[name]) for name in BUFFERS} | dict.fromkeys(SCALARS, "i32")
    aligned = [signature[name].startswith("*") for name in BUFFERS]
    aligned += [all(each.scalars[name] % _ALIGNMENT == 0 for each in workloads) for name in SCALARS]
    hints = {(index,): [["tt.divisibility", _ALIGNMENT]] for index, holds in enumerate(aligned) if holds}
    return triton.compiler.ASTSource(runpy.run_path(str(path))["kernel"], signature, {}, hints)


def _type(matrix: Matrix) -> str:
    return f"tensordesc<{matrix.type}{list(matrix.block)}>" if matrix.block else f"*{matrix.type}"
