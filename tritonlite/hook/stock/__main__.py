"""Runs Triton's passes for `passes/stock/`, in a process of its own because a failed assertion ends it.

It reads one JSON request. Each answer is a line of JSON in the file named, written as soon as it is known.
"""

from __future__ import annotations

import json
import re
import resource
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tritonlite.hardware.mma import HOPPER
from tritonlite.hook.installed import from_triton, library
from tritonlite.hook.stock.catalogue import CatalogueEntry, added_by, catalogue

_DEFAULTS: dict[str, object] = {
    "cluster-dims": "1,1,1",
    "hoist-layout-conversion": True,
    "max-vec-bits": 128,
    "num-ctas": 1,
    "num-stages": 3,
    "num-warps": 4,
    "threads-per-warp": 32,
}
"""`triton-opt`'s, which a wheel does not show. The rest are false, zero or empty."""


def _listing() -> Iterator[object]:
    passes = {name: entry.printed.options for name, entry in catalogue().items()}
    yield {"version": from_triton("triton").__version__, "passes": passes}


def _arguments(entry: CatalogueEntry, options: dict[str, Any], text: str) -> tuple[object, ...]:
    target = re.search(r'ttg\.target"? = "cuda:(\d+)', text)
    capability = options.get("compute-capability") or (int(target[1]) if target else HOPPER)
    values = _DEFAULTS | {"compute-capability": capability, "capability": capability}
    if "ptx-version" in entry.positions and "ptx-version" not in options:
        newest_ptx = from_triton("triton.backends.nvidia.compiler").get_ptx_version_from_options
        values["ptx-version"] = newest_ptx(SimpleNamespace(ptx_version=None), capability)
    arguments = list(entry.probe)
    for key, at in entry.positions.items():
        value = (values | options).get(key, type(arguments[at])())
        arguments[at] = [*map(int, str(value).split(","))] if isinstance(arguments[at], list) else value
    return tuple(arguments)


def _running(path: str, passes: list[tuple[str, dict[str, Any]]], every_text: bool) -> Iterator[object]:
    """One answer once the file is read, and one after each pass."""
    ir, text = library().ir, Path(path).read_text("utf-8")
    context = ir.context()
    for part in ("ir", "nvidia", "tlx", "proton"):
        if load := getattr(getattr(library(), part, None), "load_dialects", None):
            load(context)
    module = ir.parse_mlir_module(path, context)
    yield None
    for number, (name, options) in enumerate(passes, 1):
        entry, manager = catalogue()[name], ir.pass_manager(context)
        arguments = _arguments(entry, options, text)
        printed = added_by(entry.add, arguments, context).options
        for key in options.keys() - entry.positions.keys():
            if str(options[key]).lower() != printed[key]:
                sys.exit(f"a wheel of Triton runs it only with {key}={printed[key]}")
        entry.add(manager, *arguments)
        manager.run(module, name)
        shown = module.str if "loc(" in text else module.str_nodebug
        yield shown() if every_text or number == len(passes) else ""


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    request = json.load(sys.stdin)
    with open(sys.argv[1], "w", encoding="utf-8") as answers:
        try:
            for answer in _running(**request) if request else _listing():
                print(json.dumps(answer), file=answers, flush=True)
        except (RuntimeError, TypeError, ValueError) as failure:
            sys.exit(f"{type(failure).__name__}: {failure}")


if __name__ == "__main__":
    main()
