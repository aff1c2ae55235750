"""A class for each of Triton's passes, so that a pipeline names it and sets its options like any other."""

from __future__ import annotations

import re
from dataclasses import field, make_dataclass
from functools import cache

from tritonlite.passes import PASS_NAMES
from tritonlite.passes.registry import TritonMissing
from tritonlite.passes.stock.stock_pass import STOCK_PREFIX, StockPass
from tritonlite.passes.stock.wheel import installed_wheel

_NAMED_LIKE_TRITONS = re.compile(
    r"(stock|triton\w*|gluon|nvgpu|nvws|tlx|convert|allocate|symbol|loop-invariant)-.*|inline|sccp"
)


def stock_pass_names() -> list[str]:
    wheel = installed_wheel()
    return sorted(STOCK_PREFIX * (name in PASS_NAMES) + name for name in wheel.passes) if wheel else []


@cache
def find_stock_pass(name: str) -> type[StockPass] | None:
    if (wheel := installed_wheel()) is None:
        if _NAMED_LIKE_TRITONS.fullmatch(name):
            raise TritonMissing(f"'{name}' would be one of Triton's own passes: pip install 'triton>=3.6'")
        return None
    own_name = name.removeprefix(STOCK_PREFIX)
    if own_name not in wheel.passes:
        return None
    fields = [
        (key.replace("-", "_"), _type_of(sample) | None, field(default=None))
        for key, sample in wheel.passes[own_name].items()
    ]
    namespace = {"name": STOCK_PREFIX * (own_name in PASS_NAMES) + own_name, "wheel": wheel}
    kind = make_dataclass(own_name, fields, bases=(StockPass,), namespace=namespace, frozen=True)
    kind.__module__, kind.__doc__ = __name__, f"From Triton {wheel.version}"
    return kind


def _type_of(sample: str) -> type:
    return bool if sample in ("true", "false") else int if re.fullmatch(r"-?\d+", sample) else str
