"""Kernels that Triton 3.6 gets wrong, or that a repair would slow, come out of the hook right."""

from dataclasses import replace

import pytest
import triton
import triton.language as tl
from triton.runtime.jit import MockTensor

from support.checking import findings
from support.hooked_kernels import specialized_gemm
from support.hooking import fresh_hook
from tritonlite import hook
from tritonlite.tools.differential import in_executor
from tritonlite.tools.differential.build import build
from tritonlite.tools.differential.grammar import subject_of

pytestmark = pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="the faults are 3.6's")

ROWS_MOVED_TWICE, HALF_A_BOX, WHOLE_TILE_TWICE = 100252, 100565, 100448
SHORT_DOT, EMPTY_RANGE, SERIALIZED = 100836, 100954, 100327


@pytest.fixture(autouse=True)
def hook_off():
    yield
    hook.disable()


def both(seed, **traits):
    subject = replace(subject_of(seed), **traits)
    return build(subject, None), build(subject, "optimize{rewrites=none}")


def rules(built):
    return {found.split()[-1] for found in findings(built.file(".ttgir").read_text(), "3.6")}


@pytest.mark.parametrize(
    ("seed", "rule"),
    [
        (ROWS_MOVED_TWICE, "split-among-partitions"),
        (WHOLE_TILE_TWICE, "split-among-partitions"),
        (HALF_A_BOX, "tma-descriptor-mismatch"),
        (SHORT_DOT, "mma-shape"),
        (EMPTY_RANGE, "unrolled-empty-range"),
    ],
)
def test_check_names_the_fault_and_the_hook_ends_it(seed, rule):
    stock, hooked = both(seed)
    assert rule in rules(stock) and not rules(hooked)
    assert in_executor.observe(hooked).is_sound


def test_an_unrolled_loop_does_run_a_trip_of_an_empty_range():
    assert in_executor.observe(build(subject_of(EMPTY_RANGE), None)).error > 0.5


@pytest.mark.usefixtures(fresh_hook.__name__)
def test_partitions_that_triton_split_well_are_kept():
    hook.enable()
    ttgir = specialized_gemm.warmup(*[MockTensor(tl.float16)] * 3, 1024, grid=(1,)).asm["ttgir"]
    assert "partition1" in ttgir and "async_task_id" in ttgir and not findings(ttgir, "3.6")


def test_a_repair_costs_no_resident_cta():
    stock, hooked = both(SERIALIZED)
    report = hooked.facts["tritonlite_report"]
    uncapped, capped = (each["resources"]["resident_ctas"] for each in report["candidates"])
    assert uncapped < capped == stock.facts["resources"]["resident_ctas"]
    assert hooked.facts["resources"]["resident_ctas"] == capped and report["races_repaired"]


def test_registers_are_not_capped_where_stock_has_no_more_ctas():
    _, hooked = both(100072)
    report = hooked.facts["tritonlite_report"]
    assert report["races_repaired"] and hooked.facts["resources"]["registers"] in range(129, 153)
    assert len(report["candidates"]) == 1
