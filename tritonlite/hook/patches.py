"""Where the hook enters Triton: its stages, and the keys of its caches on disk and in memory.

Triton's own `add_stages_inspection_hook` holds one callable and is in no cache key of 3.6. Wrapping
the backend leaves that slot to its other users, whether they fill it before `enable` or after.
The wrappers stay once installed, and pass everything through while the hook is off.
"""

from __future__ import annotations

import importlib
import warnings
from contextvars import ContextVar
from functools import cache
from typing import Any

from tritonlite.hook.lowering import Stages
from tritonlite.hook.settings import Settings
from tritonlite.hook.stages import HookedStages, HookWarning, Job
from tritonlite.release import Release

_MARK = "-tritonlite-"
_active: Settings | None = None
_pinned = ContextVar[Settings | None]("tritonlite_settings")
"""The settings that a key was made from. Its compile keeps them, whatever other threads enable meanwhile."""
_job = ContextVar[Job | None]("tritonlite_job", default=None)


def active() -> Settings | None:
    return _active


def activate(settings: Settings | None) -> None:
    global _active
    _active = settings if settings is not None and _install() else None


@cache
def _install() -> bool:
    try:
        version: str = importlib.import_module("triton").__version__
    except ImportError as error:
        raise ImportError("tritonlite.hook needs Triton: pip install 'triton>=3.6'") from error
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
        job: Job | None = getattr(backend, "tritonlite_job", None)
        if job is not None and "ttgir" in stages:
            stages.update(HookedStages(job, options, stages_for, dict(stages)).stages())

    backend_type.hash, backend_type.add_stages = backend_hash, add_stages


def _wrap_compiler(compiler: Any, release: Release) -> None:
    """Programs hold `compile` itself under many names, so this wraps what it calls."""
    stock_key, stock_manager = compiler.get_cache_key, compiler.get_cache_manager
    mode = importlib.import_module("triton.runtime._async_compile").active_mode.get()
    queued_as_stock = set[str](mode.future_kernels if mode else ())

    def key_under(settings: Settings | None, *arguments: Any, **named: Any) -> str:
        token = _pinned.set(settings)
        try:
            return stock_key(*arguments, **named)
        finally:
            _pinned.reset(token)

    def get_cache_key(source: Any, backend: Any, *rest: Any, **named: Any) -> str:
        settings: Settings | None = getattr(source, "tritonlite_settings", _pinned.get(_active))
        if queued_as_stock and (key := key_under(None, source, backend, *rest, **named)) in queued_as_stock:
            queued_as_stock.remove(key)
            settings = None
        # Each compile makes its own backend.
        backend.tritonlite_job = job = None if settings is None else Job(settings, release, source)
        _job.set(job)
        return key_under(settings, source, backend, *rest, **named)

    def get_cache_manager(key: str) -> Any:
        manager, job = stock_manager(key), _job.get()
        _job.set(None)
        return manager if job is None else _CacheOfSuccesses(manager, job)

    compiler.get_cache_key, compiler.get_cache_manager = get_cache_key, get_cache_manager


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
        return _keyed(stock_key(*arguments), _active)

    def do_compile(function: Any, key: str, *rest: Any, **named: Any) -> Any:
        # `preload` brings the key of whichever process recorded it.
        token = _pinned.set(settings := _active)
        try:
            return stock_compile(function, _keyed(key.partition(_MARK)[0], settings), *rest, **named)
        finally:
            _pinned.reset(token)

    def key_in_queue(source: Any, *rest: Any, **named: Any) -> str:
        source.tritonlite_settings = _pinned.get(_active)  # another thread will compile it
        return stock_queue_key(source, *rest, **named)

    jit.compute_cache_key, jit.get_cache_key = compute_cache_key, key_in_queue
    jit.JITFunction._do_compile = do_compile


def _keyed(key: str, settings: Settings | None) -> str:
    return key if settings is None else f"{key}{_MARK}{settings.digest}"
