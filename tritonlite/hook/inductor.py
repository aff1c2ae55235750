"""Carries the hook into `torch.compile`, which compiles in worker processes and has caches of its own.

Nothing here imports PyTorch: each part of Inductor is attached once it has loaded.
"""

from __future__ import annotations

import importlib
import inspect
import json
import pickle
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from tritonlite.hook import ledger, patches
from tritonlite.hook.autotuning import distinct_without_pipelines
from tritonlite.hook.fingerprint import hashed
from tritonlite.hook.settings import Settings
from tritonlite.hook.stages import HookWarning
from tritonlite.imports import after_import

_keyed_under = ContextVar[Settings | None]("tritonlite_graph_settings", default=None)
"""The settings in the key of the graph that this thread compiles."""


def follow() -> None:
    """Makes Inductor's next compile use the hook's current settings."""
    for name, (last_needed, attach) in _PARTS.items():
        if hasattr(sys.modules.get(name), last_needed):
            attach(sys.modules[name])
        elif patches.active() is not None:
            after_import(name, follow)
    # Inductor writes this hash of the backend into each kernel's source, which keys its smaller caches.
    if backend_hash := getattr(sys.modules.get("torch.utils._triton"), "triton_hash_with_backend", None):
        backend_hash.cache_clear()


@cache
def _attach_keys(codecache: Any) -> None:
    """The system is in the key of every cached graph, in any thread, and in the name of vLLM's folder."""
    stock_system = codecache.CacheBase.get_system

    def get_system() -> dict[str, Any]:
        system: dict[str, Any] = stock_system()
        _keyed_under.set(settings := patches.active())
        return system if settings is None else system | {"hash": hashed(system["hash"], settings.digest)}

    vars(get_system)["cache_clear"] = stock_system.cache_clear
    codecache.CacheBase.get_system = staticmethod(get_system)


@cache
def _attach_bundles(bundles: Any) -> None:
    """A cached graph holds loaded kernels, which skip `triton.compile` and its key."""
    bundler = bundles.TritonBundler
    stock_put, stock_read = bundler.put_static_autotuner, bundler.read_and_emit

    def put_static_autotuner(key: str, autotuner: Any) -> None:
        failed = any(ledger.has_failed(result.kernel.hash) for result in autotuner.compile_results)
        if not failed and _keyed_under.get() is patches.active():
            stock_put(key, autotuner)

    def read_and_emit(bundle: Any) -> Any:
        for file in (file for kernel in bundle.kernel_artifacts for file in kernel.artifacts):
            if file.filename.endswith(".json") and b'"tritonlite_report"' in file.payload:
                ledger.note_kernel(json.loads(file.payload), cache_hit=True)
        return stock_read(bundle)

    bundler.put_static_autotuner = staticmethod(put_static_autotuner)
    bundler.read_and_emit = staticmethod(read_and_emit)


@cache
def _attach_workers(compiler: Any) -> None:
    stock_use_pool = compiler.AsyncCompile.use_process_pool
    has_task = hasattr(compiler, "_worker_compile_triton")

    def use_process_pool(*_: Any) -> bool:
        settings = patches.active()
        if not has_task or (settings is not None and not _can_travel(settings)):
            return settings is None and stock_use_pool()
        # A filter for another category may not pickle, and cannot match.
        filters = [
            (*rule[:2], HookWarning, *rule[3:])
            for rule in warnings.filters
            if issubclass(HookWarning, rule[2])
        ]
        compiler._worker_compile_triton = partial(_compile_in_worker, settings, filters)
        return stock_use_pool()

    compiler.AsyncCompile.use_process_pool = staticmethod(use_process_pool)


@cache
def _attach_codegen(wrapper: Any) -> None:
    """Inductor drops `ir_override`, so of the configs that differ in nothing else it gets one."""
    stock_define = wrapper.PythonWrapperCodegen.define_user_defined_triton_kernel

    def define(*arguments: Any, **named: Any) -> Any:
        call = inspect.signature(stock_define).bind(*arguments, **named)
        configs, grids = call.arguments["configs"], call.arguments.get("grids", ())
        kept = distinct_without_pipelines(configs)
        call.arguments["configs"] = [configs[at] for at in kept]
        if len(grids) == len(configs):
            call.arguments["grids"] = [grids[at] for at in kept]
        return stock_define(*call.args, **call.kwargs)

    wrapper.PythonWrapperCodegen.define_user_defined_triton_kernel = define


_PARTS: dict[str, tuple[str, Callable[[Any], None]]] = {
    "torch._inductor.codecache": ("CacheBase", _attach_keys),
    "torch._inductor.triton_bundler": ("TritonBundler", _attach_bundles),
    "torch._inductor.async_compile": ("AsyncCompile", _attach_workers),
    "torch._inductor.codegen.wrapper": ("PythonWrapperCodegen", _attach_codegen),
}


def _can_travel(settings: Settings) -> bool:
    """A worker cannot import a pass from the main script, from a function or from `load_passes`."""
    try:
        pickle.dumps(settings)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    homes = (sys.modules[kind.__module__] for kind in settings.pass_types())
    return all(home.__name__ != "__main__" and home.__spec__ is not None for home in homes)


def _compile_in_worker(settings: Settings | None, filters: list[Any], *arguments: Any) -> Any:
    task = importlib.import_module("torch._inductor.runtime.compile_tasks")._worker_compile_triton
    # The copy takes its digest anew, as this process may have imported a pass whose file has changed.
    patches.activate(settings and replace(settings))
    with warnings.catch_warnings(), ledger.diverted() as entries:
        vars(warnings)["filters"][:0] = filters
        autotuner, *rest = task(*arguments)
    autotuner.tritonlite_entries = _Homeward(entries)
    return autotuner, *rest


@dataclass
class _Homeward:
    """Unpickling it, as the main process does with a worker's result, puts its entries in that ledger."""

    entries: list[ledger.Entry]

    def __reduce__(self) -> tuple[Any, ...]:
        return ledger.add, tuple(self.entries)
