"""Cuts the cost of importing xDSL and the passes, which is most of a run on one kernel."""

from __future__ import annotations

import dataclasses
import gc
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cache, partial
from threading import Lock
from typing import Any

_Method = Callable[..., Any]
_HURRYING = Lock()


@contextmanager
def hurried() -> Generator[None]:
    """Leaves Python as it found it, and changes no class but xDSL's and ours."""
    if not _HURRYING.acquire(blocking=False):  # whoever came first puts things back
        yield
        return
    collecting, modules = gc.isenabled(), len(sys.modules)
    gc.disable()  # new classes and IR would set off collections that walk the whole program's heap
    dataclasses.__dict__.update({name: partial(_SHORTCUTS[name], stock) for name, stock in _STOCK.items()})
    try:
        _answer_subclass_checks()
        yield
    finally:
        dataclasses.__dict__.update(_STOCK)
        if collecting:
            if len(sys.modules) > modules and not gc.get_freeze_count():
                gc.freeze()  # what was imported stays, so this files it as old without walking it
                gc.unfreeze()
            gc.enable()
        _HURRYING.release()


def _is_ours(module: str) -> bool:
    return module.startswith(("xdsl.", "tritonlite."))


def _process_class(stock: _Method, kind: type, *options: Any, **named: Any) -> type:
    """A dataclass with no docstring gets its signature as one, which is slow to work out."""
    if not kind.__doc__ and _is_ours(kind.__module__):
        kind.__doc__ = kind.__name__
    return stock(kind, *options, **named)


def _create_fn(stock: _Method, name: str, *source: Any, **scope: Any) -> _Method:
    """Compiles a method when it is first called, as one in eight is. Python 3.13 has no such function."""
    home: dict[str, str] = scope.get("globals") or {}
    if not _is_ours(home.get("__name__", "")):
        return stock(name, *source, **scope)
    compiled: list[_Method] = []

    def method(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        if not compiled:
            compiled.append(stock(name, *source, **scope))
        for owner in type(self).__mro__:
            if vars(owner).get(name) is method:
                setattr(owner, name, compiled[0])
        return compiled[0](self, *arguments, **keywords)

    method.__name__ = name
    return method


_SHORTCUTS: dict[str, _Method] = {"_process_class": _process_class, "_create_fn": _create_fn}
_STOCK = {name: function for name, function in vars(dataclasses).items() if name in _SHORTCUTS}


@cache
def _answer_subclass_checks() -> None:
    """These have no virtual subclasses, yet a failing `isinstance` would ask each of their descendants."""
    from xdsl.ir import Attribute, Operation
    from xdsl.irdl import AttrConstraint, RangeConstraint
    from xdsl.traits import OpTrait

    roots: tuple[Any, ...] = (Attribute, Operation, AttrConstraint, RangeConstraint, OpTrait)
    for root in roots:
        root.__subclasshook__ = classmethod(type.__subclasscheck__)
