"""The parts of the differential fuzzer that need no Triton."""

import ast
import os
import time
from contextlib import closing

import pytest

from tritonlite.tools.differential.command import main
from tritonlite.tools.differential.grammar import subject_of
from tritonlite.tools.differential.isolation import CallFailed, Worker
from tritonlite.tools.differential.summary import summary
from tritonlite.tools.differential.trial import Record
from tritonlite.tools.differential.verdict import FuzzOutcome, Observation, judge

RIGHT = Observation((1,), 1e-3)
OTHER_BITS = Observation((2,), 1.5e-3)
LESS_EXACT = Observation((3,), 3e-3)
RACY = Observation((1,), 1e-3, "launches differ")
SLIGHTLY_WRONG = Observation((5,), 0.02)
GARBAGE = Observation((4,), 1.0)


def test_a_seed_always_gives_one_kernel_and_no_two_seeds_the_same():
    sources = [subject_of(seed).source() for seed in range(300)]
    assert sources == [subject_of(seed).source() for seed in range(300)]
    assert len({ast.dump(ast.parse(source)) for source in sources}) == 300


@pytest.mark.parametrize(
    ("hooked", "stock", "plain", "reorder", "outcome"),
    [
        (RIGHT, RIGHT, None, False, FuzzOutcome.SAME),
        (RACY, RIGHT, None, False, FuzzOutcome.DIFFERS),
        (GARBAGE, GARBAGE, None, False, FuzzOutcome.INHERITED),
        (RIGHT, RACY, None, False, FuzzOutcome.REPAIRED),
        (RIGHT, GARBAGE, RIGHT, False, FuzzOutcome.REPAIRED),
        (OTHER_BITS, GARBAGE, RIGHT, False, FuzzOutcome.DIFFERS),
        (RIGHT, GARBAGE, GARBAGE, False, FuzzOutcome.ARBITRATED),
        (RIGHT, SLIGHTLY_WRONG, SLIGHTLY_WRONG, False, FuzzOutcome.ARBITRATED),
        (RIGHT, SLIGHTLY_WRONG, RIGHT, False, FuzzOutcome.REPAIRED),
        (OTHER_BITS, SLIGHTLY_WRONG, RIGHT, False, FuzzOutcome.DIFFERS),
        (SLIGHTLY_WRONG, RIGHT, RIGHT, False, FuzzOutcome.DIFFERS),
        (Observation((6,), 0), LESS_EXACT, LESS_EXACT, False, FuzzOutcome.DIFFERS),
        (OTHER_BITS, RIGHT, RIGHT, False, FuzzOutcome.DIFFERS),
        (OTHER_BITS, RIGHT, RIGHT, True, FuzzOutcome.REORDERED),
        (LESS_EXACT, RIGHT, RIGHT, True, FuzzOutcome.DIFFERS),
    ],
)
def test_verdicts(hooked, stock, plain, reorder, outcome):
    assert judge(hooked, stock, lambda: plain, reorder) is outcome


def test_a_worker_outlives_a_crash_an_error_and_a_hang():
    with closing(Worker(2, os.getpid)) as worker:
        for call, said in [
            ((os._exit, 1), "crashed"),
            ((int, "x"), "ValueError"),
            ((time.sleep, 60), "hung"),
        ]:
            with pytest.raises(CallFailed, match=said):
                worker.call(*call)
        assert worker.call(abs, -3) == 3


def test_the_summary_counts_only_rewritten_kernels():
    rows = [
        (FuzzOutcome.SAME, 4.0),
        (FuzzOutcome.REPAIRED, 0.9),
        (FuzzOutcome.DIFFERS, 0.5),
        (FuzzOutcome.UNCHANGED, None),
    ]
    records = [Record(0, "gemm", {}, outcome, speedup=speedup) for outcome, speedup in rows]
    report = {"chosen": 1, "candidates": [{"name": "rewrites=none"}, {"name": "rewrites=all"}]}
    records[0].kernels["hooked"] = {"tritonlite_report": report}
    text = summary(records, 1)
    assert "  rewrites=all: 1 timed, geometric mean 4.000x" in text
    assert "3 rewritten, 1 wrong or broken" in text
    assert "geometric mean 1.216x, least 0.50x, 2 (66.7%) under 0.95x, 1 (33.3%) under 0.85x" in text


def test_show_takes_a_filter_and_a_change(capsys):
    assert main(["--show", "--count", "1", "--only", "loop=while", "--set", "bm=32"]) == 0
    shown = capsys.readouterr().out
    assert "while k0 < ke:" in shown and "tl.cdiv(M, 32)" in shown
    assert main(["--show", "--only", "lop=while"]) == 2
    assert "there is no trait 'lop'" in capsys.readouterr().err
