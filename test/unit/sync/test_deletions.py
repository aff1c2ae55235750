"""What the passes emit has no hazard, and gets one when any wait, barrier or fence that it needs is deleted."""

from collections import Counter
from random import Random

import pytest

import tritonlite
from support.attention_kernels import Attention
from support.dumps import DATA, ROOT
from support.racing_kernels import RACING_KERNELS, SHORT_RING
from support.remarks import rewritten
from support.tma_kernels import STRATEGIES
from support.wgmma_kernels import Gemm
from tritonlite.analysis.async_order.findings import Hazards, find_hazards
from tritonlite.diagnostics import collecting
from tritonlite.ir.flow import functions
from tritonlite.passes.wgmma.waits import repair_races
from tritonlite.tools.mutate.__main__ import main as mutate
from tritonlite.tools.mutate.deletions import DeletionFate, deletions

EVERY = 1000


def dump(name):
    return (DATA / f"triton-3.6.0/{name}.ttgir").read_text()


OUTPUTS = {
    "cp.async loop": (dump("mixed_int4_groupscale_sm90_64x64x128_s4"), "optimize"),
    "TMA loop": (Gemm(ahead=3, pendings=1).text(), "optimize"),
    "two warpgroups": (dump("mixed_fp8_tma_sm90"), "optimize"),
    "partitions of a GEMM": (Gemm(ahead=3).text(), "specialize-warps"),
    "staged copies": (STRATEGIES["stage_ring"][1].text(), "tma-legalize"),
    "repaired": ((ROOT / "docs/examples/warp_race.ttgir").read_text(), "repair-hazards"),
}


def fates(text, release="3.6"):
    with collecting():
        return [
            (each.op.name, each.fate) for each in deletions(tritonlite.parse(text, release), EVERY, Random(0))
        ]


@pytest.mark.parametrize("name", OUTPUTS)
def test_each_deletion_from_a_passes_output_is_flagged_or_redundant(name):
    given, pipeline = OUTPUTS[name]
    text = tritonlite.optimize(given, pipeline, "3.6")
    assert find_hazards(functions(tritonlite.parse(text, "3.6"))[0]) == Hazards()
    counts = Counter(fate for _, fate in fates(text))
    assert counts[DeletionFate.CHECK] and not counts[DeletionFate.MISSED]


def test_the_wait_before_a_refill_comes_with_its_barrier():
    [function] = functions(tritonlite.parse(SHORT_RING.text(sound=False), "3.6"))
    assert {each.incident.hazard for each in find_hazards(function).findings} == {SHORT_RING.hazard}
    assert repair_races(function) and find_hazards(function) == Hazards()


def test_an_added_wait_holds_the_warps_before_the_dots_memory_is_reused():
    """No finding would ask for this barrier later, as the store is to another buffer."""
    kernel = RACING_KERNELS["reuse under the other warps' dot"]
    start = kernel.body[: kernel.body.index("%sums =")]
    refill = (
        "%new = ttg.local_alloc : () -> !b\nttg.local_store %b_ones, %new : tensor<16x16xf16, #mma> -> !b"
    )
    text, _ = rewritten(kernel._replace(body=start + refill).text(sound=False), "repair-hazards")
    names = [op.name for op in tritonlite.parse(text, "3.6").walk()]
    assert names[-5:-1] == ["ttng.warp_group_dot_wait", "gpu.barrier", "ttg.local_alloc", "ttg.local_store"]


UNFENCED_QUERIES = (
    Attention(loads="plain").text().replace("ttng.fence_async_shared {bCluster = false}", "", 1)
)
"""The fence of the first keys serves the queries too, until cp.async replaces the keys' stores."""


@pytest.mark.parametrize(
    "text", [Gemm(ahead=3).text(), UNFENCED_QUERIES], ids=["slot loaded", "tile stored before"]
)
def test_partitions_come_with_their_fences_and_need_no_repair(text):
    assert find_hazards(functions(tritonlite.parse(text, "3.6"))[0]) == Hazards()
    _, said = rewritten(text, "specialize-warps")
    assert "specialized:" in said and "repaired" not in said


def test_a_staged_tile_is_fenced_for_the_engine_that_reads_it():
    text = STRATEGIES["stage_ring"][1].text()
    text = tritonlite.optimize(text, "tma-legalize", "3.6")
    stores = [op for op in tritonlite.parse(text, "3.6").walk() if op.name == "ttg.local_store"]
    assert len(stores) == 3 and {op.next_op.name for op in stores} == {"ttng.fence_async_shared"}


def test_what_orders_nothing_is_told_from_what_does():
    sound = RACING_KERNELS["write under a store"].text(sound=True)
    doubled = sound.replace(
        "tt.return", "ttng.async_tma_store_wait {pendings = 0 : i32}\ngpu.barrier\ntt.return"
    )
    assert Counter(fates(doubled)) == {
        ("ttng.fence_async_shared", DeletionFate.CHECK): 1,
        ("ttng.async_tma_store_wait", DeletionFate.CHECK): 1,
        ("ttng.async_tma_store_wait", DeletionFate.IDLE): 2,
        ("gpu.barrier", DeletionFate.IDLE): 1,
    }
    assert ("ttng.fence_async_shared", DeletionFate.READDED) in fates(sound, "3.7")


def test_a_barrier_that_only_global_memory_needs_is_not_idle(capsys):
    locked = str(DATA / "triton-3.9.0/locked_histogram_sm90.ttgir")
    mutate([locked, "--deletions", "--triton-release=3.8", "-v"])
    assert "idle: " not in (said := capsys.readouterr().out) and "ttg.barrier" in said
