"""Loads each dialect the first time that a name of it is read."""

from __future__ import annotations

from functools import cache, partial
from importlib import import_module
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.ir import Attribute, Dialect, Operation

TRITON_DIALECTS = ("tt", "ttg", "ttng", "tlx", "nvg", "nvws", "proton", "tti")
MLIR_DIALECTS = ("arith", "math", "scf", "cf", "ub", "gpu", "llvm", "nvvm")
_SHARED_MODULES = ("types", "encodings", "attributes")


@cache
def load_dialect(name: str) -> Dialect:
    """Every op and attribute class whose name starts with the dialect's."""
    found: dict[Any, None] = {}
    for module in (name, *_SHARED_MODULES):
        for value in vars(import_module(f"tritonlite.dialects.{module}")).values():
            if isinstance(value, type) and str(getattr(value, "name", "")).startswith(f"{name}."):
                found[value] = None
    # A failing `issubclass` asks every subclass of an abstract base, which is a tenth of a whole run.
    ops = [kind for kind in found if Operation in kind.__mro__]
    return Dialect(name, ops, [kind for kind in found if Attribute in kind.__mro__])


def new_context(allow_unregistered: bool = False) -> Context:
    context = Context(allow_unregistered=allow_unregistered)
    context.load_dialect(Builtin)
    for name in TRITON_DIALECTS + MLIR_DIALECTS:
        context.register_dialect(name, partial(load_dialect, name))
    return context
