"""`triton.autotune` with nothing to time. The autotuner's own choices, for a real card, are left alone."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from tritonlite.diagnostics import Diagnostic, Severity, TritonliteError
from tritonlite.execute.host.agreement import first_disagreement
from tritonlite.execute.host.launch import HostRun
from tritonlite.hook.simulation import messages

_trial = ContextVar[list[HostRun] | None]("tritonlite_trial", default=None)
"""Takes the run of a config that is only tried."""


class ConfigChooser:
    def __init__(self, choice: str | int) -> None:
        self._choice = choice
        self._seen: set[tuple[Any, ...]] = set()

    def keeps_aside(self, run: HostRun) -> bool:
        if (runs := _trial.get()) is not None:
            runs.append(run)
        return runs is not None

    def run(self, autotuner: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        autotuner.nargs = dict(zip(autotuner.arg_names, arguments))
        try:
            launch = _TunedCall(autotuner, arguments, named)
            configs = (
                list(autotuner.prune_configs(named)) if len(autotuner.configs) > 1 else autotuner.configs
            )
            if len(autotuner.configs) > 1 and launch.key not in self._seen:
                self._seen.add(launch.key)
                autotuner.pre_hook(launch.all_named(configs[0]), reset_only=True)
            if isinstance(self._choice, int):
                return launch.run(configs[self._choice % len(configs)])
            if self._choice == "all" and not named.get("warmup"):
                return launch.run(self._try_all(launch, configs))
            return launch.run_first_that_fits(configs)
        finally:
            autotuner.nargs = None

    def _try_all(self, launch: _TunedCall, configs: Sequence[Any]) -> Any:
        """Each gets the same inputs, as none writes to them. Returns the first that fits."""
        __tracebackhide__ = True
        first: tuple[Any, HostRun] | None = None
        for config in configs:
            token = _trial.set(runs := list[HostRun]())
            try:
                launch.run(config)
            except _misfits():
                continue
            finally:
                _trial.reset(token)
            first = first or (config, runs[-1])
            if found := first_disagreement(first[1], runs[-1]):
                message = f"the configs disagree on {found.element}"
                main = messages.at(found.op, Severity.WARNING, message, "configs-differ")
                sides = zip((first[0], config), found.values)
                notes = [Diagnostic(Severity.NOTE, f"it is {value:g} with {own}") for own, value in sides]
                messages.warn(replace(main, notes=(*main.notes, *notes)))
        return first[0] if first else configs[0]


class _TunedCall:
    def __init__(self, autotuner: Any, arguments: Sequence[Any], named: dict[str, Any]) -> None:
        self._autotuner, self._arguments, self._named = autotuner, arguments, named

    @property
    def key(self) -> tuple[Any, ...]:
        """Triton tunes once for each, and only then clears the arguments in `reset_to_zero`."""
        given = self._autotuner.nargs | self._named
        dtypes = [str(value.dtype) for value in given.values() if hasattr(value, "dtype")]
        return (self._autotuner, *(given.get(name) for name in self._autotuner.keys), *dtypes)

    def all_named(self, config: Any) -> dict[str, Any]:
        return self._autotuner.nargs | self._named | config.all_kwargs()

    def run(self, config: Any) -> Any:
        __tracebackhide__ = True
        self._autotuner.best_config = config
        if config.pre_hook is not None:
            config.pre_hook(self.all_named(config))
        try:
            return self._autotuner.fn.run(*self._arguments, **self._named, **config.all_kwargs())
        except TritonliteError as failure:
            first, *rest = failure.diagnostics
            note = Diagnostic(Severity.NOTE, f"the config is {config}")
            failure.diagnostics = (replace(first, notes=(*first.notes, note)), *rest)
            raise

    def run_first_that_fits(self, configs: Sequence[Any]) -> Any:
        __tracebackhide__ = True
        for config in configs[:-1]:
            try:
                return self.run(config)
            except _misfits():
                continue
        return self.run(configs[-1])


def _misfits() -> tuple[type[Exception], ...]:
    """What makes Triton's autotuner pass over a config."""
    runtime, compiler = (importlib.import_module(f"triton.{part}.errors") for part in ("runtime", "compiler"))
    return runtime.OutOfResources, runtime.PTXASError, compiler.CompileTimeAssertionFailure
