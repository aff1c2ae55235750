"""Stands between a compiled kernel and its launcher, and sends each launch to the kernel tuned for it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Any

from tritonlite.hook import ledger
from tritonlite.hook.fingerprint import hashed
from tritonlite.hook.recipes import Recipe
from tritonlite.hook.stages import HookWarning
from tritonlite.hook.tuning import card, store
from tritonlite.hook.tuning.launch import NotTunable, TunedLaunch, UninformativeData

autotuner_is_timing = ContextVar("tritonlite_autotuner_is_timing", default=False)
"""`triton.autotune` times many configs, and only the one that it picks is worth tuning."""

_MOST_POSTPONEMENTS = 1024
_TUNING = Lock()


def attach(kernel: Any, compile_recipe: Callable[[Recipe], Any]) -> None:
    kernel.tritonlite_dispatch = _Dispatch(kernel, compile_recipe)
    kernel.__class__ = _dispatching(kernel.__class__)


@cache
def _dispatching(kernel_type: Any) -> type:
    """A class of their own costs the launches of other kernels nothing."""

    def run(kernel: Any) -> Any:
        kernel.tritonlite_launcher = kernel_type.run.fget(kernel)  # it loads the kernel
        return kernel.tritonlite_dispatch

    return type(kernel_type.__name__, (kernel_type,), {"run": property(run)})


class _Dispatch:
    def __init__(self, untuned: Any, compile_recipe: Callable[[Recipe], Any]) -> None:
        self._untuned, self._compile = untuned, cache(compile_recipe)
        kinds: list[tuple[str, Any]] = list(untuned.src.signature.items())
        self._integers = {
            at: name for at, (name, kind) in enumerate(kinds) if kind in ("i32", "i64", "u32", "u64")
        }
        self._chosen: dict[tuple[int, ...], Any] = {}
        self._postponed: dict[tuple[int, ...], int] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._untuned.tritonlite_launcher, name)

    def __call__(
        self, x: int, y: int, z: int, stream: int, _function: Any, _metadata: Any, *rest: Any
    ) -> Any:
        arguments = rest[3:]  # after the launch's metadata and its two hooks
        sizes = (x, y, z, *[arguments[at] for at in self._integers])
        shape_class = tuple([(int(size) - 1).bit_length() for size in sizes])
        kernel = self._chosen.get(shape_class) or self._choose(
            shape_class, TunedLaunch((x, y, z), stream, arguments)
        )
        return TunedLaunch.launcher_of(kernel)(
            x, y, z, stream, kernel.function, kernel.packed_metadata, *rest
        )

    def _choose(self, shape_class: tuple[int, ...], launch: TunedLaunch) -> Any:
        is_simulated = getattr(self._untuned.tritonlite_launcher, "is_simulated", False)
        if is_simulated or autotuner_is_timing.get() or not all(launch.grid):
            return self._untuned
        where = {"card": card.name(), "shape": self._described(launch)}
        key = hashed(self._untuned.hash, where["card"], str(shape_class))
        try:
            if (choice := self._choice(key, where, shape_class, launch)) is None:
                return self._untuned
            kernel = self._compile(Recipe(**choice["recipe"])) if choice["recipe"] else self._untuned
            TunedLaunch.launcher_of(kernel)
        except NotTunable as reason:
            kernel, choice = self._untuned, where | {"source": "none", "why": str(reason)}
        except Exception as error:
            why = f"{type(error).__name__}: {error}"
            warnings.warn(
                f"tritonlite: tuning failed on kernel '{self._untuned.src.name}'. {why}",
                HookWarning,
                stacklevel=1,
            )
            kernel, choice = self._untuned, where | {"source": "none", "why": why}
        self._chosen[shape_class] = kernel
        ledger.add({"hash": self._untuned.hash, "tuning": choice | {"key": key}})
        return kernel

    def _choice(
        self, key: str, where: store.Choice, shape_class: tuple[int, ...], launch: TunedLaunch
    ) -> store.Choice | None:
        """None if this launch is no time to tune, and a later one may be."""
        if stored := store.choices().get(key):
            return stored | {"source": "store"}
        if not (budget_seconds := store.budget_seconds()):
            raise NotTunable("the store has no choice for it, and the budget is 0")
        if card.is_capturing() or not self._is_due(shape_class) or not _TUNING.acquire(blocking=False):
            return None
        try:
            from tritonlite.hook.tuning.search import Search

            timed = Search(self._untuned, self._compile, launch, where["shape"], budget_seconds).run()
        except UninformativeData:
            if self._postponed.setdefault(shape_class, 1) >= _MOST_POSTPONEMENTS:
                raise
            return None
        finally:
            _TUNING.release()
        ours = {"kernel": self._untuned.src.name} | where | timed
        kept = store.keep(key, ours)
        return kept | {"source": "timed" if kept is ours else "store"}

    def _is_due(self, shape_class: tuple[int, ...]) -> bool:
        """After a launch on zeros, say, it tries again at ever longer intervals."""
        if shape_class in self._postponed:
            self._postponed[shape_class] += 1
        return self._postponed.get(shape_class, 1).bit_count() == 1

    def _described(self, launch: TunedLaunch) -> str:
        sizes: Sequence[str] = [
            f"{name}={launch.arguments[at]}" for at, name in self._integers.items() if "stride" not in name
        ]
        return ", ".join([f"grid {'x'.join(map(str, launch.grid))}", *sizes[:4]])
