"""Starts the hook in a Python that has not run `tritonlite-hook.pth`, and then the user's `sitecustomize`."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def _start_hook() -> None:
    if find_spec("tritonlite") and find_spec("xdsl"):
        __import__("tritonlite.autostart").autostart.start()
    elif find_spec("triton"):
        print(f"tritonlite: the hook stays off: it is not installed for {sys.executable}", file=sys.stderr)


def _run_the_one_that_this_hides() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    later = sys.path[[os.path.abspath(folder) for folder in sys.path].index(here) + 1 :]
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


try:
    _start_hook()
finally:
    _run_the_one_that_this_hides()
