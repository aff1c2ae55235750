"""Where the hook enters Triton: its stages, and the keys of its caches on disk and in memory.

Triton's own `add_stages_inspection_hook` holds one callable and is in no cache key of 3.6. Wrapping
the backend leaves that slot to its other users, whether they fill it before `enable` or after.
The wrappers stay once installed, and pass everything through while the hook is off.
"""

from __future__ import annotations

import importlib
import logging
import os
import traceback
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from threading import Lock
from typing import Any, TypeVar

from tritonlite.hook import ledger
from tritonlite.hook.installed import from_triton
from tritonlite.hook.lowering import Stages
from tritonlite.hook.recipes import Recipe
from tritonlite.hook.settings import Settings
from tritonlite.hook.stages import HookedStages, HookWarning, Job
from tritonlite.hook.tuning import dispatch
from tritonlite.release import Release

_T = TypeVar("_T")
_MARK = "-tritonlite-"
_AHEAD_OF_TIME_TOOL = os.path.join("triton", "tools", "compile.py")
_STAYS_STOCK = "tritonlite: kernel '%s' is left to stock Triton, since triton.tools.compile fixes its warps"
_active: Settings | None = None
_has_been_set = False
_INSTALLING = Lock()
_pinned = ContextVar[Settings | None]("tritonlite_settings")
"""The settings that a key was made from. Its compile keeps them, whatever other threads enable meanwhile."""
_job = ContextVar[Job | None]("tritonlite_job", default=None)
"""The compile that this thread is in."""


def active() -> Settings | None:
    return _active


def has_been_set() -> bool:
    return _has_been_set


def activate(settings: Settings | None) -> None:
    global _active, _has_been_set
    _has_been_set = True
    if settings is not None:
        version: str = from_triton("triton").__version__
        with _INSTALLING:
            settings = settings if _install(version) else None
    _active = settings


@cache
def _install(version: str) -> bool:
    jit: Any = importlib.import_module("triton.runtime.jit")
    try:
        release = Release.named(version)
        if not hasattr(jit, "compute_cache_key"):
            raise ValueError(f"Triton {version} is too old for it")
    except ValueError as error:
        warnings.warn(f"tritonlite: the hook stays off: {error}", HookWarning, stacklevel=4)
        return False
    _wrap_backend(importlib.import_module("triton.backends.nvidia.compiler").CUDABackend)
    _wrap_compiler(importlib.import_module("triton.compiler.compiler"), release)
    _wrap_jit(jit)
    _wrap_autotuner(importlib.import_module("triton.runtime.autotuner").Autotuner)
    return True


def _wrap_backend(backend_type: Any) -> None:
    stock_hash, stock_stages = backend_type.hash, backend_type.add_stages

    def backend_hash(backend: Any) -> str:
        return _keyed(stock_hash(backend), _pinned.get(_active))

    def add_stages(backend: Any, stages: Stages, options: Any, *rest: Any, **named: Any) -> None:
        def stages_for(options: Any) -> Stages:
            fresh: Stages = {}
            stock_stages(backend, fresh, options, *rest, **named)
            return fresh

        stock_stages(backend, stages, options, *rest, **named)
        if (job := _job.get()) is not None and job.options is options and "ttgir" in stages:
            stages.update(HookedStages(job, options, stages_for, dict(stages)).stages())

    backend_type.hash, backend_type.add_stages = backend_hash, add_stages


def _wrap_compiler(compiler: Any, release: Release) -> None:
    """Programs hold `compile` itself under many names, so this wraps what it calls, in that order."""
    stock_key, stock_manager = compiler.get_cache_key, compiler.get_cache_manager
    stock_init = compiler.CompiledKernel.__init__
    mode = importlib.import_module("triton.runtime._async_compile").active_mode.get()
    queued_as_stock = set[str](mode.future_kernels if mode else ())

    def get_cache_key(source: Any, backend: Any, options: Any, *rest: Any, **named: Any) -> str:
        def key_under(settings: Settings | None) -> str:
            with _holding(_pinned, settings):
                return stock_key(source, backend, options, *rest, **named)

        is_for_jit = "tritonlite_settings" in vars(source) or _pinned.get(None) is not None
        settings: Settings | None = source.__dict__.pop("tritonlite_settings", _pinned.get(_active))
        if queued_as_stock and (key := key_under(None)) in queued_as_stock:
            queued_as_stock.remove(key)
            settings = None
        if settings and not is_for_jit and _is_for_c_launcher():
            logging.getLogger("tritonlite").warning(_STAYS_STOCK, source.name)
            settings = None
        _job.set(settings and Job(settings, release, source, options, is_for_jit))
        return key_under(settings)

    def get_cache_manager(key: str) -> Any:
        manager, job = stock_manager(key), _job.get()
        return manager if job is None else _CacheOfSuccesses(manager, job)

    def init_kernel(kernel: Any, source: Any, *rest: Any, **named: Any) -> None:
        stock_init(kernel, source, *rest, **named)
        job = _job.get()
        _job.set(None)
        if job is not None and job.source is source and hasattr(kernel.metadata, "tritonlite_report"):
            _hand_over(kernel, job)

    compiler.get_cache_key, compiler.get_cache_manager = get_cache_key, get_cache_manager
    compiler.CompiledKernel.__init__ = init_kernel


def _is_for_c_launcher() -> bool:
    """Triton's ahead-of-time tool writes the warps that it asked for into its launcher, not the kernel's."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    return any(file.endswith(_AHEAD_OF_TIME_TOOL) for file in files)


def _hand_over(kernel: Any, job: Job) -> None:
    if Recipe.of_tag(job.options.ir_override) is None:
        dumps = [
            os.path.abspath(path) for name, path in kernel.metadata_group.items() if name.endswith(".ttgir")
        ]
        place = job.place | {"ttgir": next(iter(dumps), None)}
        ledger.note_kernel(kernel.metadata._asdict(), cache_hit=not job.compiled, place=place)
    if (
        job.settings.tune
        and job.is_for_jit
        and not job.failed
        and kernel.metadata.tritonlite_report["tunable"]
    ):
        dispatch.attach(kernel, partial(_compile_recipe, job, kernel.metadata.target))


def _compile_recipe(job: Job, target: Any, recipe: Recipe) -> Any:
    with _holding(_pinned, job.settings):
        options = job.options.__dict__ | {"ir_override": recipe.tag}
        return importlib.import_module("triton").compile(job.source, target, options)


class _CacheOfSuccesses:
    """Triton finds an entry by its group, so a compile that writes none is done again by the next process."""

    def __init__(self, manager: Any, job: Job) -> None:
        self._manager, self._job = manager, job

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def put_group(self, *arguments: Any) -> Any:
        return None if self._job.failed else self._manager.put_group(*arguments)


def _wrap_jit(jit: Any) -> None:
    stock_key, stock_compile = jit.compute_cache_key, jit.JITFunction._do_compile
    stock_queue_key = jit.get_cache_key

    def compute_cache_key(*arguments: Any) -> str:
        return _keyed_in_memory(stock_key(*arguments), _active)

    def do_compile(function: Any, key: str, *rest: Any, **named: Any) -> Any:
        settings = _active
        with _holding(_pinned, settings):  # `preload` brings the key of whichever process recorded it
            return stock_compile(
                function, _keyed_in_memory(key.partition(_MARK)[0], settings), *rest, **named
            )

    def key_in_queue(source: Any, *rest: Any, **named: Any) -> str:
        source.tritonlite_settings = _pinned.get(_active)  # another thread will compile it
        return stock_queue_key(source, *rest, **named)

    jit.compute_cache_key, jit.get_cache_key = compute_cache_key, key_in_queue
    jit.JITFunction._do_compile = do_compile


def _wrap_autotuner(autotuner_type: Any) -> None:
    stock_bench = autotuner_type._bench

    def bench(*arguments: Any, **named: Any) -> Any:
        with _holding(dispatch.autotuner_is_timing, True):
            return stock_bench(*arguments, **named)

    autotuner_type._bench = bench


def _keyed(key: str, settings: Settings | None) -> str:
    return key if settings is None else f"{key}{_MARK}{settings.digest}"


def _keyed_in_memory(key: str, settings: Settings | None) -> str:
    return (
        f"{_keyed(key, settings)}-tuned" if settings is not None and settings.tune else _keyed(key, settings)
    )


@contextmanager
def _holding(variable: ContextVar[_T], value: _T) -> Generator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
