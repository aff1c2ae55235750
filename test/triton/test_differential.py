"""The quick form of the differential fuzzer, and that it can tell a wrong kernel."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import triton

from tritonlite import hook
from tritonlite.tools.differential import in_executor
from tritonlite.tools.differential.build import build, build_with_rungs
from tritonlite.tools.differential.grammar import subject_of
from tritonlite.tools.differential.verdict import FuzzOutcome, judge

SEEDS = ["6", "7", "8", "3049", "3068", "4950"]


def test_hooked_kernels_have_the_bits_of_stock_and_no_hazard(tmp_path):
    lines = tmp_path / "kernels.jsonl"
    command = [sys.executable, "-m", "tritonlite.tools.differential", "--jobs", "1", "--json", lines]
    done = subprocess.run([*command, "--seed", *SEEDS], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    outcomes = [json.loads(line)["outcome"] for line in lines.read_text().splitlines()]
    assert len(outcomes) == len(SEEDS) and "unjudged" not in outcomes
    assert outcomes.count("same") + outcomes.count("repaired") >= 4


def test_a_planted_fault_differs(tmp_path):
    stock = build(subject_of(5).plain(), None)
    hook.disable()
    text = stock.file(".ttgir").read_text()
    assert "arith.mulf" in text
    (planted := tmp_path / "kernel.ttgir").write_text(text.replace("arith.mulf", "arith.addf", 1))
    right, wrong = (
        in_executor.observe(each) for each in (stock, replace(stock, files={".ttgir": str(planted)}))
    )
    assert judge(right, right, lambda: right, reorder=False) is FuzzOutcome.SAME
    assert judge(wrong, right, lambda: right, reorder=True) is FuzzOutcome.DIFFERS


def test_the_rungs_hold_the_kept_kernel_and_the_baseline():
    builds = build_with_rungs(subject_of(6), "optimize")
    hook.disable()
    kept = builds.pop("hooked").file(".cubin").read_bytes()
    rungs = {built.facts["name"]: built.file(".cubin").read_bytes() for built in builds.values()}
    assert kept in rungs.values() and rungs["rewrites=none"] != kept


@pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="the seeds were chosen under 3.6")
def test_the_plain_kernel_is_no_reference_for_a_cluster_with_another_order_of_k(tmp_path):
    lines = tmp_path / "kernels.jsonl"
    command = [sys.executable, "-m", "tritonlite.tools.differential", "--jobs", "1", "--json", lines]
    subprocess.run(
        [*command, "--seed", "11001622", "10000959"], capture_output=True, check=True, cwd=tmp_path
    )
    outcomes = {each["seed"]: each["outcome"] for each in map(json.loads, lines.read_text().splitlines())}
    assert outcomes == {11001622: "arbitrated", 10000959: "repaired"}


def test_an_unrolled_loop_that_stock_gets_wrong_has_a_reference(tmp_path):
    command = [sys.executable, "-m", "tritonlite.tools.differential", "--jobs", "1", "--seed", "23000031"]
    done = subprocess.run(command, capture_output=True, check=True, text=True, cwd=tmp_path)
    assert "1 rewritten" in done.stdout and "arbitrated" not in done.stdout
