"""The command: `python -m tritonlite.tools.bench_hopper`."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import json
import re
import sys
from pathlib import Path

from tritonlite import hook
from tritonlite.tools.bench_hopper.card import hopper_name
from tritonlite.tools.bench_hopper.problems import PROBLEMS, Contender
from tritonlite.tools.bench_hopper.results import Peaks, Row, table


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tritonlite.tools.bench_hopper",
        description="Time stock Triton, tritonlite, cuBLAS and _weight_int4pack_mm in one run on Hopper.",
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="rows to run, such as 'int4 8192x16'")
    parser.add_argument(
        "--pipeline", action="append", help="a pipeline to search; repeatable (default: hook.REWRITES)"
    )
    parser.add_argument("--launches", type=int, default=100, help="checked launches per kernel (100)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="every timing, rewritten after each row")
    parser.add_argument("--hbm", type=float, default=3.35, metavar="TB/S", help="peak (H100 SXM: 3.35)")
    parser.add_argument("--tensor", type=float, default=989, metavar="TFLOP/S", help="peak (H100 SXM: 989)")
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    pipelines: list[str] = options.pipeline or list(hook.REWRITES)
    try:
        problems = [problem for problem in PROBLEMS if re.search(options.only, str(problem))]
        for pipeline in pipelines:
            hook.choice(pipeline)
    except (re.error, ValueError) as error:
        parser.error(str(error))
    if not problems:
        parser.error("--only matches none of:\n" + "\n".join(map(str, PROBLEMS)))
    card = hopper_name()
    if not (card and importlib.util.find_spec("torch") and importlib.util.find_spec("triton")):
        parser.error("this benchmark needs a Hopper GPU, PyTorch and Triton")
    from tritonlite.tools.bench_hopper.schedule import run

    plan = {
        problem: [
            Contender(config, pipeline) for config in problem.configs for pipeline in (None, *pipelines)
        ]
        for problem in problems
    }
    rows: list[Row] = []
    for row in run(plan, options.launches):
        rows.append(row)
        print(f"[{len(rows)}/{len(plan)}] {row.problem}", file=sys.stderr, flush=True)
        if options.json:
            options.json.write_text(json.dumps({"card": card, "rows": [dataclasses.asdict(r) for r in rows]}))
    print(f"{card}, Triton {importlib.import_module('triton').__version__}\n")
    print(table(rows, Peaks(options.hbm * 1e12, options.tensor * 1e12)))
    faults = [fault for row in rows for fault in row.faults()]
    print("", *faults or [f"Every rewritten kernel was right in {options.launches} launches."], sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
