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
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i32
from xdsl.ir import Operation, SSAValue

import tritonlite
from tritonlite.dialects import scf, tt, ttng
from tritonlite.dialects.rules.launch import WARPS
from tritonlite.ir.flow import functions
from tritonlite.ir.target import warps_at
from tritonlite.passes import PASS_NAMES
from tritonlite.passes.editing import add_carried, insert_after, insert_before
from tritonlite.release import ALL_RELEASES
from tritonlite.syntax.source import candidates_of, set_candidates

_OURS = [sys.executable, "-c", "from tritonlite.tools.opt import main; raise SystemExit(main())"]
_BESIDE_TRITON = ("Dump", "Task", "tritonlite, CPU s", "Triton, CPU s", "Ratio")
_SCALING = ("Dump", "Pass", "Ten times the", "Process time", "Peak memory", "Pass time")
_DOTS = tt.DotOp | ttng.WarpGroupDotOp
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
    if status:
        raise SystemExit(f"{' '.join(command[3:])} failed:\n{said[-2000:]}")
    rows = re.findall(r"^ +([\d.]+) \(.*\)  (.*)$", said, re.MULTILINE)
    steps = sum(float(seconds) for seconds, name in rows if not re.match("parse|print|verify|Total", name))
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, steps)


def compared(command: list[str], baseline: list[str], rounds: int) -> tuple[Cost, Cost, Cost]:
    """The median of each, and of their ratio within a round: a machine's speed drifts between rounds."""
    pairs = [(measure(command), measure(baseline)) for _ in range(rounds)]
    rows = [(*pair, Cost(*(ours / max(theirs, 1e-4) for ours, theirs in zip(*pair)))) for pair in pairs]
    ours, theirs, ratio = (Cost(*map(median, zip(*costs))) for costs in zip(*rows))
    return ours, theirs, ratio


def more_functions(texts: list[str], count: int) -> str:
    """The first function of each text, again and again."""
    modules = [tritonlite.parse(text) for text in texts]
    originals = [functions(module)[0] for module in modules]
    for function in originals[1:]:
        function.attributes[WARPS] = IntegerAttr(warps_at(function), i32)
    set_candidates(modules[0], ALL_RELEASES.intersection(*map(candidates_of, modules)))
    last = originals[0]
    for number in range(1, count):
        last = insert_after(last, originals[number % len(originals)].clone())
        last.sym_name = StringAttr(f"{last.sym_name.data}_{number}")
    return tritonlite.to_text(modules[0])


def longer_function(texts: list[str], copies: int) -> str:
    module = tritonlite.parse(texts[0])
    *body, last = functions(module)[0].body.block.ops
    for _ in range(1, copies):
        mapper: dict[SSAValue, SSAValue] = {}
        for op in body:
            insert_before(last, op.clone(mapper))
    return tritonlite.to_text(module)


def more_dots(texts: list[str], copies: int) -> str:
    """As Triton pipelines an unrolled loop: each dot has its own buffers, and all refills come last."""
    module = tritonlite.parse(texts[0])
    *ops, end = functions(module)[0].body.block.ops
    loop = next(filter(_has_dots, ops), None)
    if not isinstance(loop, scf.ForOp):
        return texts[0]
    *body, last = loop.body.block.ops
    cut = 1 + max(index for index, op in enumerate(body) if isinstance(op, _DOTS | ttng.WarpGroupDotWaitOp))
    first_refill, at = [*body, last][cut], ops.index(loop)
    carried = list(zip(loop.init_args, loop.iter_args, last.operands, loop.results))
    sums = {op.operands[2] for op in body if isinstance(op, _DOTS)}
    for _ in range(1, copies):
        values: dict[SSAValue, SSAValue] = {}
        for op in ops[:at]:
            insert_before(loop, op.clone(values))
        places: list[int] = []
        for first, argument, _, result in carried:
            if argument in sums:
                values[argument] = last.operands[result.index]
            else:
                _, values[argument], result = add_carried(loop, values.get(first, first))
                values[loop.results[len(places)]] = result
            places.append(result.index)
        for index, op in enumerate(body):
            insert_before(first_refill if index < cut else last, op.clone(values))
        for place, (_, _, following, _) in zip(places, carried):
            last.operands[place] = values.get(following, following)
        for op in ops[at + 1 :]:
            insert_before(end, op.clone(values))
    return tritonlite.to_text(module)


def _has_dots(op: Operation) -> bool:
    return isinstance(op, scf.ForOp) and any(isinstance(inner, _DOTS) for inner in op.body.block.ops)


def write_grown(path: Path, grow: Callable[[list[str], int], str], dumps: list[Path], count: int) -> Path:
    """In another process, because a child starts with the peak memory of its parent."""
    with ProcessPoolExecutor(1) as pool:
        texts = [dump.read_text("utf-8") for dump in dumps]
        path.write_text(pool.submit(grow, texts, count).result(), "utf-8")
    return path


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
