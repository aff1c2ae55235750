"""Runs Triton's tutorials unchanged under `tritonlite.simulate`, and holds their results against PyTorch's.

python -m tritonlite.tools.simulate_tutorials triton/python/tutorials --targets sm_80 sm_90 sm_100

Each file is run for its definitions, without its top-level calls, which are benchmarks and large tests.
"""

from __future__ import annotations

import argparse
import ast
import importlib
import io
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tritonlite
from tritonlite.wording import counted

torch: Any = importlib.import_module("torch")
Cases = Iterator[tuple[str, Callable[[], object]]]
"""Each raises if the results differ."""


def _definitions(path: Path) -> Any:
    tree = ast.parse(path.read_text("utf-8"))
    tree.body = [statement for statement in tree.body if not isinstance(statement, ast.Expr)]
    names: dict[str, Any] = {"__name__": "tutorial"}
    with redirect_stdout(io.StringIO()):
        exec(compile(tree, str(path), "exec"), names)
    return SimpleNamespace(**names)


def _vector_add(tutorial: Any) -> Cases:
    x, y = torch.rand(2, 3000)
    yield "3000 elements", lambda: torch.testing.assert_close(tutorial.add(x, y), x + y, atol=0, rtol=0)


def _softmax(tutorial: Any) -> Cases:
    x = torch.randn(37, 781)
    yield "37x781", lambda: torch.testing.assert_close(tutorial.softmax(x), x.softmax(1))


def _matmul(tutorial: Any) -> Cases:
    def check(dtype: Any) -> None:
        a, b = torch.randn(200, 176).to(dtype), torch.randn(272, 176).to(dtype).T
        torch.testing.assert_close(
            tutorial.matmul(a, b), (a.float() @ b.float()).half(), atol=1e-2, rtol=1e-3
        )

    yield "f16", partial(check, torch.float16)
    yield "fp8", partial(check, torch.float8_e5m2)


def _layer_norm(tutorial: Any) -> Cases:
    yield "forward and backward", partial(tutorial.test_layer_norm, 300, 200, torch.float32)
    yield "the same in f16", partial(tutorial.test_layer_norm, 24, 1000, torch.float16)


def _attention(tutorial: Any) -> Cases:
    test = partial(tutorial.test_op, 1, 2, 256, 64)
    yield "causal, forward and backward", partial(test, True, False, "bwd", "triton-fp16")
    if torch.cuda.get_device_capability() >= (8, 9):  # Triton cannot compile it for earlier cards
        yield "fp8, forward", partial(test, False, False, "fwd", "triton-fp8")
    if tutorial.is_blackwell():
        yield "warp-specialized", partial(test, True, True, "bwd", "triton-fp16")


_TUTORIALS = {
    "01-vector-add.py": _vector_add,
    "02-fused-softmax.py": _softmax,
    "03-matrix-multiplication.py": _matmul,
    "05-layer-norm.py": _layer_norm,
    "06-fused-attention.py": _attention,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--targets", nargs="+", default=["sm_90"])
    options, failures = parser.parse_args(argv), 0
    if missing := [name for name in _TUTORIALS if not (options.folder / name).is_file()]:
        parser.error(f"{options.folder} has no {missing[0]}")
    for target in options.targets:
        for name, cases in _TUTORIALS.items():
            with tritonlite.simulate(target, progress=False):
                for case, check in cases(_definitions(options.folder / name)):
                    start, outcome = time.process_time(), "matches"
                    try:
                        check()
                    except (AssertionError, tritonlite.TritonliteError) as failure:
                        outcome, failures = f"FAILS\n{failure}", failures + 1
                    print(
                        f"{target} {name}, {case} ({time.process_time() - start:.1f} s): {outcome}",
                        flush=True,
                    )
    print(counted(failures, "failure"))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
