"""Times tritonlite-opt beside Triton's own parser and printer, and measures how each pass scales.

python -m tritonlite.tools.bench_speed TRITON_PYTHON DUMP...
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tritonlite.passes import PASS_NAMES
from tritonlite.tools.bench_speed.growth import longer_function, more_dots, more_functions, write_grown

_OURS = [sys.executable, "-c", "from tritonlite.tools.opt import main; raise SystemExit(main())"]
_BESIDE_TRITON = ("Dump", "Task", "tritonlite, CPU s", "Triton, CPU s", "Ratio")
_SCALING = ("Dump", "Pass", "Ten times the", "Process time", "Peak memory", "Pass time")
_TRITON_PRINT = """
import sys
from triton._C.libtriton import ir, nvidia
context = ir.context()
ir.load_dialects(context)
nvidia.load_dialects(context)
print(ir.parse_mlir_module(sys.argv[1], context).str())
"""


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mib: float
    step_seconds: float
    """In the passes alone, where `-mlir-timing` says."""


def measure(command: list[str]) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        log.seek(0)
        said = log.read()
    rows = re.findall(r"^ +([\d.]+) \(.*\)  (.*)$", said, re.MULTILINE)
    # A grown dump is over its budget of memory, and `check` has done its work when it says so.
    if status and not any(name == "check" for _, name in rows):
        raise SystemExit(f"{' '.join(command[3:])} failed:\n{said[-2000:]}")
    steps = sum(float(seconds) for seconds, name in rows if not re.match("parse|print|verify|Total", name))
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, steps)


def compared(command: list[str], baseline: list[str], rounds: int) -> tuple[Cost, Cost, Cost]:
    """The median of each, and of their ratio within a round: a machine's speed drifts between rounds."""
    pairs = [(measure(command), measure(baseline)) for _ in range(rounds)]
    rows = [(*pair, Cost(*(ours / max(theirs, 1e-4) for ours, theirs in zip(*pair)))) for pair in pairs]
    ours, theirs, ratio = (Cost(*map(median, zip(*costs))) for costs in zip(*rows))
    return ours, theirs, ratio


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def beside_triton(baseline: list[str], dumps: list[Path], scratch: Path, rounds: int, mixed: bool) -> None:
    def compare(name: str, task: str, path: Path, *flags: str) -> None:
        costs = compared([*_OURS, str(path), *flags], [*baseline, str(path)], rounds)
        print_row(name, task, *(f"{cost.cpu_seconds:.2f}" for cost in costs))

    hundred = scratch / "hundred.ttgir"
    if mixed:
        # Triton's own printing gives the locations of all these functions their aliases back.
        merged = write_grown(hundred, more_functions, dumps, 100)
        hundred.write_bytes(subprocess.check_output([baseline[0], "-c", _TRITON_PRINT, merged]))
        compare(f"{len(dumps)} dumps", "100 functions", hundred)
        return
    for dump in dumps:
        compare(dump.stem, "--optimize", dump, "--optimize")
        compare(dump.stem, "100 functions", write_grown(hundred, more_functions, [dump], 100))


_GROWTHS = {"functions": more_functions, "length": longer_function, "dots": more_dots}


def scaling(dump: Path, scratch: Path, names: list[str], given: argparse.Namespace) -> None:
    copies, rounds = given.copies, given.rounds
    for what in given.grow:
        grow = _GROWTHS[what]
        paths = [
            write_grown(scratch / f"{count}.ttgir", grow, [dump], count) for count in (copies, 10 * copies)
        ]
        if paths[0].read_bytes() == paths[1].read_bytes():
            continue
        for name in names:
            small, large = ([*_OURS, str(path), f"--{name}", "-mlir-timing"] for path in paths)
            print_row(dump.stem, name, what, *(f"{ratio:.1f}" for ratio in compared(large, small, rounds)[2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("python", help="the Python of the Triton that printed the dumps")
    parser.add_argument("dumps", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--baseline", help="a script and its arguments, to print a file in place of the built-in one"
    )
    parser.add_argument(
        "--mixed", action="store_true", help="draw 100 functions from all dumps, of one target"
    )
    parser.add_argument(
        "--scaling", nargs="*", metavar="PASS", help="these passes, or all, at ten times the input"
    )
    parser.add_argument("--copies", type=int, default=10, help="in the smaller input of --scaling")
    parser.add_argument(
        "--grow", nargs="+", choices=_GROWTHS, default=[*_GROWTHS], help="what --scaling grows"
    )
    given = parser.parse_args()
    columns = _BESIDE_TRITON if given.scaling is None else _SCALING
    print_row(*columns)
    print_row(*["---"] * len(columns))
    with tempfile.TemporaryDirectory() as folder:
        if given.scaling is None:
            script = shlex.split(given.baseline) if given.baseline else ["-c", _TRITON_PRINT]
            beside_triton([given.python, *script], given.dumps, Path(folder), given.rounds, given.mixed)
            return
        for dump in given.dumps:
            scaling(dump, Path(folder), given.scaling or list(PASS_NAMES), given)


if __name__ == "__main__":
    main()
