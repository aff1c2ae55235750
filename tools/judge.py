"""Has a real Triton print or compile TTGIR. It runs in that Triton's Python, and imports nothing of ours.

    python judge.py print|compile < paths

It reads one path per line, and writes one JSON object per path: `text`, or `error`. A failed C++ assertion
ends the process, so a forked worker does the work and is replaced when it dies.
"""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import IO, Any

_ERROR_LENGTH = 2000


def _reprint(path: str) -> str:
    library: Any = import_module("triton._C.libtriton")
    context = library.ir.context()
    if hasattr(context, "disable_multithreading"):
        context.disable_multithreading()
    for part in ("ir", "nvidia", "tlx", "proton"):
        if load := getattr(getattr(library, part, None), "load_dialects", None):
            load(context)
    return library.ir.parse_mlir_module(path, context).str()


def _compile(path: str) -> str:
    """The PTX, once it has also been assembled."""
    target = re.search(r'ttg\.target"? = "cuda:(\d+)', Path(path).read_text(encoding="utf-8"))
    if target is None:
        raise ValueError("the module names no ttg.target to compile for")
    triton: Any = import_module("triton")
    gpu = import_module("triton.backends.compiler").GPUTarget("cuda", int(target[1]), 32)
    return triton.compile(path, target=gpu).asm["ptx"]


def _logged(log: IO[str]) -> str:
    log.seek(0)
    return log.read(_ERROR_LENGTH)


def _work(action: Callable[[str], str], paths: Sequence[str], answers: IO[str], log: IO[str]) -> None:
    os.dup2(log.fileno(), 1)
    os.dup2(log.fileno(), 2)
    for path in paths:
        log.seek(0)
        log.truncate()
        try:
            answer = {"text": action(path)}
        except Exception as failure:
            answer = {"error": f"{_logged(log)}{failure}"[:_ERROR_LENGTH]}
        print(json.dumps(answer), file=answers, flush=True)


def _judge_some(action: Callable[[str], str], paths: Sequence[str]) -> list[str]:
    """The answers for `paths`, up to the first that kills the worker."""
    with tempfile.TemporaryFile("w+") as answers, tempfile.TemporaryFile("w+", errors="replace") as log:
        if (worker := os.fork()) == 0:
            try:
                _work(action, paths, answers, log)
            finally:
                os._exit(0)
        os.waitpid(worker, 0)
        answers.seek(0)
        lines = answers.read().splitlines()
        return lines + [json.dumps({"error": f"Triton crashed: {_logged(log)}"})] * (len(lines) < len(paths))


def main() -> None:
    import_module("triton")
    action = {"print": _reprint, "compile": _compile}[sys.argv[1]]
    paths = sys.stdin.read().splitlines()
    while paths:
        answers = _judge_some(action, paths)
        print(*answers, sep="\n", flush=True)
        paths = paths[len(answers) :]


if __name__ == "__main__":
    main()
