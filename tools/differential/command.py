"""Compares hooked kernels with stock Triton's, on a card or in the executor. See docs/fuzzing.md."""

from __future__ import annotations

import argparse
import ast
import json
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, fields, replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from tritonlite.tools.bench_hopper.card import hopper_name
from tritonlite.tools.console import DONE, INPUT_ERROR, UsageError, guarded
from tritonlite.tools.differential import build, on_card
from tritonlite.tools.differential.campaign import records
from tritonlite.tools.differential.grammar import subject_of
from tritonlite.tools.differential.grammar.subject import Subject
from tritonlite.tools.differential.isolation import WorkerCannotStart, WorkerPool
from tritonlite.tools.differential.summary import remark, summary
from tritonlite.tools.differential.trial import Record, Rig
from tritonlite.tools.differential.verdict import FAILURES

_PROGRAM = "python -m tritonlite.tools.differential"
_COMPILE_SECONDS, _CARD_SECONDS = 120, 10
_SEEDS_SEARCHED = 1_000_000
_WAITING_FOR_CARD = 128
"""Trials beyond one for each compiler, so that compiles go on while the card's process starts again."""


def _trait(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not TRAIT=VALUE")
    with suppress(ValueError, SyntaxError):
        return name, ast.literal_eval(value)
    return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=_PROGRAM, description=__doc__)
    add = parser.add_argument
    add("--card", action="store_true", help="run and time on a Hopper card, and not in the executor")
    add("--start", type=int, default=0, metavar="SEED", help="the first seed (default 0)")
    add("--count", type=int, help="how many kernels (default 20, or as many as --seconds allows)")
    add("--seconds", type=float, help="stop after this long")
    add("--seed", type=int, nargs="+", help="these seeds and no others")
    add("--only", type=_trait, nargs="+", default=[], metavar="TRAIT=VALUE", help="skip other kernels")
    add("--set", type=_trait, nargs="+", default=[], metavar="TRAIT=VALUE", help="change each kernel")
    add("--show", action="store_true", help="print each kernel's traits and source, and run nothing")
    add("--pipeline", default="optimize", help="what the hook runs (default optimize)")
    add("--reorder", action="store_true", help="allow other bits, with at most twice stock's error")
    add(
        "--rungs", action="store_true", help="with --card, also time every candidate that the hook could keep"
    )
    add("--jobs", type=int, default=max(1, (os.cpu_count() or 1) - 1), help="compiling processes")
    add("--json", type=Path, metavar="FILE", help="write a line for each kernel")
    add("--keep", type=Path, metavar="FOLDER", help="use this as Triton's cache, which holds each stage's IR")
    return parser


def _subjects(options: argparse.Namespace) -> Iterator[tuple[int, Subject]]:
    known = {field.name for family in Subject.__subclasses__() for field in fields(family)}
    for name, _ in options.only + options.set:
        if name not in known:
            raise UsageError(f"there is no trait '{name}'; there are {', '.join(sorted(known))}")

    def drawn() -> Iterator[tuple[int, Subject]]:
        for seed in options.seed or range(options.start, options.start + _SEEDS_SEARCHED):
            subject = subject_of(seed)
            if all(
                hasattr(subject, name) and getattr(subject, name) == value for name, value in options.only
            ):
                yield (
                    seed,
                    replace(subject, **{name: new for name, new in options.set if hasattr(subject, name)}),
                )

    is_bounded = options.seed or (options.seconds and not options.show)
    return islice(drawn(), 20 if options.count is None and not is_bounded else options.count)


def _rig(options: argparse.Namespace, stack: ExitStack) -> Rig:
    if find_spec("triton") is None:
        raise UsageError("this needs Triton: pip install 'triton>=3.6'")
    if options.jobs < 1 or (options.rungs and not options.card):
        raise UsageError("--jobs must be at least 1" if options.jobs < 1 else "--rungs needs --card")
    if options.card and not hopper_name():
        raise UsageError("--card needs a Hopper card")
    cache = options.keep or stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    os.environ |= {"TRITON_CACHE_DIR": str(Path(cache).resolve()), "OPENBLAS_NUM_THREADS": "1"}
    multiprocessing.set_forkserver_preload([__name__, "triton.compiler", "tritonlite.hook.rewriting"])

    compilers = stack.enter_context(closing(WorkerPool(options.jobs, _COMPILE_SECONDS, build.start)))
    card = stack.enter_context(closing(WorkerPool(1, _CARD_SECONDS, on_card.start))) if options.card else None
    pipeline = (
        "optimize{reorder=true}" if options.reorder and options.pipeline == "optimize" else options.pipeline
    )
    return Rig(compilers, card, pipeline, options.reorder, options.rungs)


def _fuzz(options: argparse.Namespace) -> int:
    subjects, began, done = _subjects(options), time.monotonic(), list[Record]()
    if options.show:
        for seed, subject in subjects:
            print(f"# seed {seed}: {subject}\n{subject.source()}")
        return DONE
    with ExitStack() as stack:
        lines = stack.enter_context(open(options.json or os.devnull, "w", encoding="utf-8"))
        rig = _rig(options, stack)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        at_once = options.jobs + _WAITING_FOR_CARD * options.card
        try:
            for record in stack.enter_context(closing(records(rig, subjects, at_once, options.seconds))):
                done.append(record)
                print(json.dumps(asdict(record)), file=lines, flush=True)
                if line := remark(record):
                    print(line, flush=True)
        except WorkerCannotStart as failure:
            raise UsageError(f"a worker cannot start: {failure}") from failure
        finally:
            print(summary(done, time.monotonic() - began), flush=True)
    return INPUT_ERROR if any(record.outcome in FAILURES for record in done) else DONE


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    return guarded(_PROGRAM, lambda: _fuzz(options))
