"""python -m tritonlite.tools.mutate FOLDER... [--dumps 40] [--mutants 10] [--seed 0] [--deletions]

A folder named after a release, such as `triton-3.6.0`, is read as that release.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from random import Random
from typing import TypeVar

from tritonlite.api import optimize, parse, to_text
from tritonlite.diagnostics import TritonliteError, collecting
from tritonlite.driver.validation import breakage
from tritonlite.execute import ArgumentError, Verdict
from tritonlite.execute.comparing.baseline import BaselineRuns
from tritonlite.release import Release
from tritonlite.tools.console import DONE, INPUT_ERROR, guarded
from tritonlite.tools.inputs import dumps_under, read_dump, release_of_folder, release_option
from tritonlite.tools.mutate.deletions import DeletionFate, deletions
from tritonlite.tools.mutate.mutations import Mutant, mutants
from tritonlite.tools.mutate.oracle import Oracle

_Column = TypeVar("_Column", bound=Enum)


class Fate(Enum):
    CAUGHT = "caught"
    MISSED = "missed"
    FAULT_ONLY = "fault only"
    """Refused for a race or a stray read, with the same stores. It counts neither way."""
    HARMLESS = "harmless"
    NOT_RUN = "not run"


def fates(
    path: Path, release: Release | None, count: int, seed: int, effort: float
) -> Iterator[tuple[Mutant, Fate, str]]:
    """Each with a launch that shows a missed fault."""
    module = read_dump(path, release)
    validation, oracle = BaselineRuns(module), Oracle(module, seed, effort)
    for mutant in mutants(module, count, Random(f"{seed} {path.parent.name} {path.name}")):
        with collecting():
            found, witness = validation.compare(mutant.module), None
            if breakage(found):
                fate = Fate.CAUGHT if found.difference or not found.after.finished else Fate.FAULT_ONLY
            elif (witness := oracle.witness(mutant.module)) is not None:
                fate = Fate.MISSED
            else:
                fate = Fate.HARMLESS if found.verdict is Verdict.EQUAL else Fate.NOT_RUN
        yield mutant, fate, witness or ""


def _drawn(options: argparse.Namespace) -> Iterator[tuple[Path, Release | None]]:
    paths = dumps_under(options.folders, (".ttgir", ".ttir"))
    Random(options.seed).shuffle(paths)
    for path in paths[: options.dumps]:
        yield path, release_option(options.triton_release) or release_of_folder(path)


def _print_table(counts: Mapping[str, Counter[_Column]], columns: Sequence[_Column]) -> Counter[_Column]:
    """Returns the totals."""
    total, width = sum(counts.values(), Counter[_Column]()), max([18, *map(len, counts)])
    print(" " * width + "".join(f"{column.value:>14}" for column in columns))
    for kind, row in *sorted(counts.items()), ("all", total):
        print(kind.ljust(width) + "".join(f"{row[column]:14}" for column in columns))
    return total


def _measure_deletions(options: argparse.Namespace) -> int:
    counts: dict[str, Counter[DeletionFate]] = defaultdict(Counter)
    for path, release in _drawn(options):
        try:
            module = read_dump(path, release)
            if options.passes:
                module = parse(optimize(to_text(module), options.passes, release), release)
            random = Random(f"{options.seed} {path.parent.name} {path.name}")
            for deletion in deletions(module, options.mutants, random):
                counts[deletion.op.name][deletion.fate] += 1
                if deletion.fate is DeletionFate.MISSED or options.verbose:
                    print(f"{deletion.fate.value}: {path}: {deletion.describe()}", flush=True)
        except (TritonliteError, ArgumentError) as failure:
            print(f"skipped: {path}: {failure}", flush=True)
    total = _print_table(counts, list(DeletionFate))
    flagged = total[DeletionFate.CHECK] + total[DeletionFate.RUN]
    needed = flagged + total[DeletionFate.MISSED]
    share = flagged / max(1, needed)
    print(f"flagged {flagged} of {needed} deletions that are not shown to be redundant ({share:.1%})")
    return DONE if 100 * share >= options.require else INPUT_ERROR


def _measure(options: argparse.Namespace) -> int:
    counts: dict[str, Counter[Fate]] = defaultdict(Counter)
    for path, release in _drawn(options):
        try:
            for mutant, fate, witness in fates(path, release, options.mutants, options.seed, options.effort):
                counts[mutant.kind][fate] += 1
                if fate in (Fate.MISSED, Fate.NOT_RUN) or options.verbose:
                    shown_by = f"\n  shown by {witness}" if witness else ""
                    print(f"{fate.value}: {mutant.description} [{mutant.kind}]{shown_by}", flush=True)
        except (TritonliteError, ArgumentError) as failure:
            print(f"skipped: {path}: {failure}", flush=True)
    total = _print_table(counts, list(Fate))
    changing = total[Fate.CAUGHT] + total[Fate.MISSED]
    share = total[Fate.CAUGHT] / max(1, changing)
    print(f"caught {total[Fate.CAUGHT]} of {changing} faults that change results ({share:.1%})")
    return DONE if 100 * share >= options.require else INPUT_ERROR


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "mutate", description="Plants faults in dumps, and counts those that --validate catches."
    )
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--dumps", type=int, help="how many to draw (default: all)")
    parser.add_argument("--mutants", type=int, default=10, help="of each dump")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--effort", type=float, default=2.0, help="of the judge of survivors, as a multiple of --validate's"
    )
    parser.add_argument("--require", type=float, default=95, metavar="PERCENT", help="fail below this share")
    parser.add_argument(
        "--deletions", action="store_true", help="delete waits, barriers and fences, and count those flagged"
    )
    parser.add_argument("--passes", metavar="PIPELINE", help="with --deletions, take the output of these")
    parser.add_argument("--triton-release", metavar="R")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every mutant")
    options = parser.parse_args(arguments)
    return guarded(parser.prog, lambda: (_measure_deletions if options.deletions else _measure)(options))


if __name__ == "__main__":
    sys.exit(main())
