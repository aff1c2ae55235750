"""Each slow kernel of the benchmark gets its finding, and the twin that follows the fix does not."""

import re
import subprocess
from pathlib import Path

import pytest
import triton

from support.advised_kernels import advice
from support.real_triton import RELEASE
from tritonlite import hook
from tritonlite.advice.finding import SlowRule
from tritonlite.hardware.cubin import read_cubin
from tritonlite.hook.advice import advise_file
from tritonlite.release import Release
from tritonlite.tools.bench_advice.pairs import PAIRS


def rules(launch):
    [path] = [path for name, path in launch.compiled().metadata_group.items() if name.endswith(".ttgir")]
    return [advice.rule for advice in advise_file(Path(path))]


@pytest.mark.parametrize("pair", [*SlowRule, "slow-old-mma:16-rows", "slow-repeated-load:gather"])
def test_the_fix_ends_the_finding(pair):
    rule = SlowRule(pair.partition(":")[0])
    if rule is SlowRule.SERIALIZED_WGMMA and RELEASE is Release.V3_9:
        pytest.skip("this release's ptxas does not serialize the slow kernel")
    if pair.endswith(":gather") and RELEASE is Release.V3_9:
        pytest.skip("this release's warps go along the gathered rows")
    slow, fixed = map(rules, PAIRS[pair])
    assert rule in slow[: 1 if pair == rule else None] and rule not in fixed


def test_a_decode_step_may_keep_its_few_rows():
    tiled = PAIRS["slow-old-mma"][0]
    text = tiled.compiled().asm["ttgir"]
    whole = text.replace("tt.get_program_id x : i32", "arith.constant 0 : i32")
    assert [[found.rule for found in advice(each)] for each in (text, whole)] == [["slow-old-mma"], []]


def test_a_cubin_is_read_as_cuobjdump_reads_it(tmp_path):
    cubin = PAIRS["slow-spill"][0].compiled().asm["cubin"]
    (path := tmp_path / "k.cubin").write_bytes(cubin)
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path], text=True)
    code = read_cubin(cubin, None)
    assert re.findall(r"REG:(\d+) STACK:(\d+)", usage) == [(str(code.registers), str(code.stack_bytes))]


def test_the_hooks_summary_has_the_advice():
    hook.enable()
    try:
        PAIRS["slow-narrow-access"][0].compiled()
    finally:
        hook.disable()
    [kernel] = [each for each in hook.summary()["kernels"] if each["kernel"] == "add"]
    assert [(each["rule"], each["python"]["file"]) for each in kernel["advice"]] == [
        ("slow-narrow-access", kernel["file"])
    ]
