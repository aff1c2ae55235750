"""Runs passes of ours between two of Triton's.

A stage adds all of its passes to one pass manager and then runs it, so there is no moment between them. The
stage is therefore called twice: first it is stopped at the place, and then it adds only the passes after it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from threading import Lock
from typing import Any

from tritonlite.hook.installed import library
from tritonlite.hook.places import PipelinePlace
from tritonlite.hook.stock.catalogue import Adder, added_by, adders

_Stage = Callable[[Any, Any], Any]
_STAGES_WITH_PASSES = ("ttir", "ttgir", "llir")
_WRAPPING = Lock()
_gate = ContextVar[Callable[[Adder, Any, tuple[object, ...]], None] | None]("tritonlite_gate", default=None)
"""What this thread's stage calls in place of a function that adds a pass."""


class _Arrived(BaseException):
    """Not an `Exception`, so that no handler in a stage stops it."""

    def __init__(self, pass_manager: Any) -> None:
        self.pass_manager = pass_manager


@dataclass(eq=False)
class Detour:
    """For the candidates of one compile."""

    place: PipelinePlace
    rewrite: Callable[[str], str]
    parse: Callable[[str, str], Any]
    was_taken: bool = False
    has_changed: bool = False
    _passes: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    """Of each stage, up to the place."""

    def into(self, stages: dict[str, _Stage]) -> dict[str, _Stage]:
        with _WRAPPING:
            _wrap_adders()
        ours = {
            name: partial(self._run, name, stages[name]) for name in _STAGES_WITH_PASSES if name in stages
        }
        return stages | ours

    def _run(self, name: str, stage: _Stage, module: Any, metadata: Any) -> Any:
        place, earlier = self.place, _STAGES_WITH_PASSES[: _STAGES_WITH_PASSES.index(name)]
        due = place.occurrence - sum(self._passes.get(each, []).count(place.pass_name) for each in earlier)
        passes = self._passes[name] = []

        def up_to_the_place(add: Adder, pass_manager: Any, arguments: tuple[object, ...]) -> None:
            passes.append(added_by(add, arguments, module.context).name)
            has_arrived = passes[-1] == place.pass_name and passes.count(place.pass_name) == due
            if not (has_arrived and place.is_before):
                add(pass_manager, *arguments)
            if has_arrived:
                raise _Arrived(pass_manager)

        try:
            return _through(up_to_the_place, stage, module, metadata)
        except _Arrived as arrival:
            arrival.pass_manager.run(module, f"make_{name}")
        self.was_taken, text = True, str(module)
        if (rewritten := self.rewrite(text)) != text:
            self.has_changed, module = True, self.parse(rewritten, name)
        done = iter(passes[: len(passes) - place.is_before])
        return _through(partial(_after, done), stage, module, metadata)


def _after(done: Iterator[str], add: Adder, pass_manager: Any, arguments: tuple[object, ...]) -> None:
    if next(done, None) is None:
        add(pass_manager, *arguments)


def _through(gate: Any, stage: _Stage, module: Any, metadata: Any) -> Any:
    token = _gate.set(gate)
    try:
        return stage(module, metadata)
    finally:
        _gate.reset(token)


@cache
def _wrap_adders() -> None:
    """The wrappers stay, and do nothing of their own outside a detour."""
    for module, name in adders(library()):
        setattr(module, name, _gated(getattr(module, name)))


def _gated(stock: Adder) -> Adder:
    @wraps(stock)
    def add(pass_manager: Any, *arguments: object) -> None:
        gate = _gate.get()
        return stock(pass_manager, *arguments) if gate is None else gate(stock, pass_manager, arguments)

    return add
