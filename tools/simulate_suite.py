"""Runs a seeded sample of someone else's tests under `tritonlite.simulate`, and counts those that pass.

python -m tritonlite.tools.simulate_suite triton/python/test/unit/language/test_core.py -- --device cpu

A test that skips itself, or that asks PyTorch for a GPU, is left out, and another is drawn in its place.
"""

from __future__ import annotations

import argparse
import importlib
import json
import random
import re
import signal
import sys
from collections import Counter
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import tritonlite
from tritonlite.hook.simulation.cuda_tensors import NO_CUDA
from tritonlite.wording import counted

_ASKS_FOR_A_GPU = re.compile(
    rf"{NO_CUDA.pattern}|No module named 'torch\._C\._cuda|pin_memory"
    r"|has no attribute '_cuda_|cannot time a kernel"
)
PASSED, FAILED, SKIPPED, NEEDS_GPU = "passed", "failed", "skipped", "calls CUDA"
pytest: Any = importlib.import_module("pytest")


class Sample:
    """A pytest plugin. Outcomes are appended to `log` as they come, so a run can be taken up again."""

    def __init__(self, size: int, each: int | None, seed: int, seconds: int, log: Path | None) -> None:
        self._size, self._each, self._seed, self._seconds, self._log = size, each, seed, seconds, log
        lines = log.read_text("utf-8").splitlines() if log and log.exists() else []
        self._earlier = {record["test"]: record for record in map(json.loads, lines)}
        self.records: dict[str, dict[str, str]] = {}

    def counts(self) -> Counter[str]:
        return Counter(record["outcome"] for record in self.records.values())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        items = sorted(session.items, key=lambda item: item.nodeid)
        random.Random(self._seed).shuffle(items)
        ran = Counter[str]()
        for item in items:
            counts = self.counts()
            if counts[PASSED] + counts[FAILED] >= self._size:
                break
            if ran[function := item.nodeid.partition("[")[0]] == self._each:
                continue
            record = self._earlier.get(item.nodeid)
            if record is None or record["outcome"] == FAILED:
                self.records[item.nodeid] = {"test": item.nodeid, "outcome": PASSED, "reason": ""}
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
                if self._log:
                    with self._log.open("a", encoding="utf-8") as log:
                        print(json.dumps(self.records[item.nodeid]), file=log)
            else:
                self.records[item.nodeid] = record
            ran[function] += self.records[item.nodeid]["outcome"] != SKIPPED
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        def give_up(*_: object) -> None:
            raise TimeoutError(f"it took over {self._seconds} s")

        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(self._seconds)
        try:
            return (yield)
        finally:
            signal.alarm(0)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, Any]:
        report = yield
        if report.skipped:
            self.records[item.nodeid]["outcome"] = SKIPPED
        elif report.failed:
            reason = call.excinfo.exconly() if call.excinfo else str(report.longrepr)
            outcome = NEEDS_GPU if _ASKS_FOR_A_GPU.search(reason) else FAILED
            self.records[item.nodeid] |= {"outcome": outcome, "reason": reason}
        return report


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tests", nargs="+", help="files of tests, and after `--` options for pytest")
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--redirect-cuda", action="store_true", help="for tests that name the device")
    parser.add_argument("--size", type=int, default=500, help="how many tests count")
    parser.add_argument("--each", type=int, help="draw no more cases than this of any one test function")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=int, default=120, help="a test that takes longer fails")
    parser.add_argument("--log", type=Path, help="keeps the outcomes; a later run repeats only the failures")
    options = parser.parse_args(argv)
    sample = Sample(options.size, options.each, options.seed, options.seconds, options.log)
    with tritonlite.simulate(options.target, redirect_cuda=options.redirect_cuda, progress=False):
        quiet = ["-p", "no:cacheprovider", "-qq", "--tb=no", "-rN", "--disable-warnings"]
        pytest.main([*quiet, *options.tests], plugins=[sample])
    for record in sample.records.values():
        if record["outcome"] == FAILED:
            print(f"{record['test']}: {' '.join(record['reason'].split())[:300]}")
    counts = sample.counts()
    if not (total := counts[PASSED] + counts[FAILED]):
        print("no test ran", file=sys.stderr)
        return 2
    print(
        f"{counts[PASSED]} of {counted(total, 'test')} passed ({counts[PASSED] / total:.1%}); left out: "
        f"{counts[SKIPPED]} that skip themselves, {counts[NEEDS_GPU]} that call CUDA"
    )
    return int(counts[FAILED] > 0)


if __name__ == "__main__":
    sys.exit(main())
