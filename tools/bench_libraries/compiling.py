"""Compiles a workload's kernel as its launch would, with no GPU. Each call needs its own process."""

from __future__ import annotations

import importlib
import warnings
from types import SimpleNamespace
from typing import Any
from unittest import mock

from tritonlite import hook
from tritonlite.hook.resources import resources_of_kernel
from tritonlite.tools.bench_libraries.cases import LibraryCase
from tritonlite.tools.bench_libraries.modes import CompileMode
from tritonlite.tools.bench_libraries.results import KernelUsage
from tritonlite.tools.bench_libraries.store import LibraryStore
from tritonlite.tools.bench_libraries.workloads import workload

triton: Any = importlib.import_module("triton")


def compiled_kernel(case: LibraryCase, mode: CompileMode, store: LibraryStore) -> Any:
    warnings.simplefilter("error", hook.HookWarning)
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: 0, get_current_stream=mock.Mock(), get_current_target=lambda: target
    )
    triton.runtime.driver.set_active(driver)
    mode.switch_on()
    kernels: list[Any] = []
    run = triton.JITFunction.run

    def compile_instead(function: Any, *arguments: Any, **named: Any) -> None:
        kernels.append(run(function, *arguments, **named | {"warmup": True}))

    with mock.patch.object(triton.JITFunction, "run", compile_instead):
        workload(case, store, "meta").launch(0)
    (kernel,) = kernels
    return kernel


def build_launcher(kernel: Any) -> None:
    """Triton 3.6 builds one with the C compiler for each signature, which the card need not wait for."""
    driver: Any = importlib.import_module("triton.backends.nvidia.driver")
    if hasattr(driver, "make_launcher"):
        driver.CudaLauncher(kernel.src, kernel.metadata)


def usage_of(kernel: Any) -> KernelUsage:
    used = resources_of_kernel(kernel)
    report = getattr(kernel.metadata, "tritonlite_report", None)
    return KernelUsage(used.registers, used.stack_bytes, used.shared_bytes, report and report["reason"])
