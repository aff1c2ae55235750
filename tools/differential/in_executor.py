"""Observes a compiled kernel with no card: its TTGIR goes through the executor and through `check`."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

import tritonlite
from tritonlite.checks.offsets import OVERFLOW
from tritonlite.diagnostics import Severity, SourceFile
from tritonlite.driver.pipeline import Options, run_pipeline
from tritonlite.execute import run
from tritonlite.hook.installed import installed_release
from tritonlite.passes.building import build_passes
from tritonlite.tools.differential.build import Built
from tritonlite.tools.differential.contents import flat_array, relative_error, without_padding
from tritonlite.tools.differential.grammar.subject import BUFFERS, OUTPUTS, SCALARS, Matrix, SubjectInputs
from tritonlite.tools.differential.verdict import Observation


def observe(built: Built) -> Observation | str:
    """A string says what the executor cannot run."""
    release = installed_release()
    text = built.file(".ttgir").read_text(encoding="utf-8")
    checked = run_pipeline(SourceFile("<ttgir>", text), build_passes("check"), Options(release=release))
    findings = [each for each in checked.diagnostics if each.severity in (Severity.ERROR, Severity.WARNING)]
    findings = [each for each in findings if each.rule != OVERFLOW.name]  # no input here is that large
    module, digest, errors = tritonlite.parse(text, release), list[int](), list[float]()
    for workload in built.subject.plain().small():
        arguments = [_argument(workload.matrices[name]) for name in BUFFERS]
        result = run(module, [*arguments, *(workload.scalars[name] for name in SCALARS)], workload.grid)
        if result.unsupported:
            return result.unsupported.message
        findings += result.diagnostics
        final = dict(zip(BUFFERS, result.arrays.values(), strict=True))
        digest += [zlib.crc32(final[name].tobytes()) for name in OUTPUTS]
        output = workload.matrices["O"]
        actual = final["O"][: output.rows, : output.columns].astype(np.float64)
        errors.append(relative_error(actual, _expected(built, workload)))
    return Observation(tuple(digest), max(errors), findings[0].message if findings else None)


def _argument(matrix: Matrix) -> Any:
    """A descriptor takes its extents from the array. A pointer also reaches the padding."""
    flat = flat_array(matrix)
    return without_padding(flat, matrix) if matrix.block else flat.reshape(max(matrix.rows, 1), -1)


def _expected(built: Built, workload: SubjectInputs) -> Any:
    def read(name: str) -> Any:
        values = without_padding(flat_array(workload.matrices[name]), workload.matrices[name])
        return values.astype(np.int64 if values.dtype.kind in "iu" else np.float64)

    return built.subject.expected(workload, read, np)
