"""Checks a kernel before Triton lowers it, where a failure would end the process and name no line."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from tritonlite.checks import lowering, mma, target
from tritonlite.checks.rule import report_errors
from tritonlite.diagnostics import SourceFile, TritonliteError, collecting
from tritonlite.dialects import tt
from tritonlite.driver.reading import read_unverified
from tritonlite.hook.installed import installed_release
from tritonlite.hook.simulation import messages


def guarded(stock_make_llir: Callable[..., Any]) -> Callable[..., Any]:
    def make_llir(backend: Any, module: Any, *rest: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        with collecting():
            parsed = read_unverified(SourceFile("<ttgir>", str(module)), installed_release())
        raise_errors(parsed, target.check, lowering.check, mma.check)
        return stock_make_llir(backend, module, *rest, **named)

    return make_llir


def raise_errors(module: ModuleOp, *checks: Callable[[tt.FuncOp], None]) -> None:
    __tracebackhide__ = True
    with collecting() as sink:
        report_errors(module, checks)
    # For want of registers ptxas raises an error of its own, on which an autotuner tries the next config.
    if errors := [found for found in sink.errors if found.rule != mma.REGISTERS.name]:
        raise TritonliteError(*map(messages.in_python, errors))
