"""Kernels that Triton 3.6 gets wrong, or that a repair would slow, come out of the hook right."""

import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import triton
import triton.language as tl
from ml_dtypes import bfloat16
from triton.runtime.jit import MockTensor

from support.checking import findings, sabotaged
from support.hooked_kernels import (
    count_trips,
    fp8_gemm,
    scaled_gemm,
    specialized_gemm,
    specialized_rows,
    specialized_then_recurrence,
    split_gemm,
    split_sum,
)
from support.hooking import fresh_hook
from tritonlite import TritonliteError, execute, hook, parse, simulate
from tritonlite.hook.arithmetic import periods
from tritonlite.hook.inspection import is_settled_by_ptxas
from tritonlite.hook.installed import installed_release
from tritonlite.hook.lowering import Lowered
from tritonlite.hook.policy import Resources
from tritonlite.hook.recipes import Recipe
from tritonlite.tools.differential import in_executor
from tritonlite.tools.differential.build import build
from tritonlite.tools.differential.grammar import subject_of
from tritonlite.tools.sass_hazards import disassemble, hazards

pytestmark = pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="the faults are 3.6's")

ROWS_MOVED_TWICE, HALF_A_BOX, WHOLE_TILE_TWICE = 100252, 100565, 100448
SHORT_DOT, FP4_ORDER, UNROLLED, FLATTENED = 100836, 2001180, 100954, 2000460
COSTLY_REPAIR, FREE_REPAIR, NOT_SERIALIZED = 100327, 100579, 100072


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
        (FP4_ORDER, "fp4-register-order"),
        (UNROLLED, "empty-range"),
        (FLATTENED, "empty-range"),
    ],
)
def test_check_names_the_fault_and_the_hook_ends_it(seed, rule):
    stock, hooked = both(seed)
    assert rule in rules(stock) and rule not in rules(hooked)
    assert in_executor.observe(hooked).is_sound


@pytest.mark.parametrize("seed", [UNROLLED, FLATTENED])
def test_stock_does_run_a_trip_of_an_empty_range(seed):
    assert in_executor.observe(build(subject_of(seed), None)).error > 0.5


@pytest.mark.usefixtures(fresh_hook.__name__)
@pytest.mark.parametrize("flatten", [False, True])
def test_each_loop_over_an_empty_range_is_mended(flatten):
    def counts(first, end):
        count_trips[(1,)](out := np.zeros(2, np.int32), first, end, 3, flatten)
        return out.tolist()

    with simulate(target="sm_90"):
        assert counts(15, 3) == [3, 2]
        hook.enable()
        assert [counts(15, 3), counts(3, 15), counts(3, 19)] == [[0, 0], [9, 6], [12, 8]]


@pytest.mark.usefixtures(fresh_hook.__name__)
def test_partitions_that_triton_split_well_are_kept():
    hook.enable()
    ttgir = specialized_gemm.warmup(*[MockTensor(tl.float16)] * 3, 1024, grid=(1,)).asm["ttgir"]
    assert "partition1" in ttgir and "async_task_id" in ttgir and not findings(ttgir, "3.6")


@pytest.mark.usefixtures(fresh_hook.__name__)
@pytest.mark.parametrize("pipeline", hook.REWRITES[:2])
def test_rows_that_are_moved_twice_are_found_behind_a_broadcast(pipeline):
    def ttgir():
        return specialized_rows.warmup(*[MockTensor(tl.float16)] * 3, 1024, grid=(1,)).asm["ttgir"]

    assert "warning split-among-partitions" in findings(ttgir(), "3.6")
    hook.enable(pipeline)
    assert "ttg.warp_specialize" not in ttgir()


@pytest.mark.usefixtures(fresh_hook.__name__)
@pytest.mark.parametrize(("kernel", "recipe"), [(split_sum, None), (split_gemm, Recipe(0, "all"))])
def test_an_empty_split_adds_nothing_with_no_dot_or_with_swapped_operands(kernel, recipe):
    hook.enable()
    arguments = (MockTensor(tl.int8), MockTensor(tl.float16), MockTensor(tl.float32), 160)
    compiled = kernel.warmup(*arguments, grid=(1,), ir_override=recipe and recipe.tag)
    assert recipe is None or "swap-operands" in compiled.metadata.tritonlite_report["reason"]
    ones = np.ones(64 * 1024, np.int8)
    arrays = [ones, ones.astype(np.float16), np.zeros(64 * 64, np.float32), 160]
    run = execute.run(parse(compiled.asm["ttgir"], "3.6"), arrays, grid=4)
    assert run.ok and run.arrays["C"][0] == 160


@pytest.mark.parametrize("seed", [COSTLY_REPAIR, 2000410], ids=["operand", "accumulator"])
def test_a_race_that_ptxas_has_ended_is_not_repaired_at_a_loss(seed):
    hooked = build(subject_of(seed), "optimize")
    assert (
        hooked.facts["tritonlite"] == "unchanged"
        and "by serializing" in hooked.facts["tritonlite_report"]["reason"]
    )
    assert not hazards(disassemble(hooked.file(".cubin").read_bytes()))


def test_a_kernel_that_is_changed_anyway_gets_that_repair():
    hooked = build(subject_of(25000132), "optimize")
    assert "without warp_specialize" in hooked.facts["tritonlite_report"]["reason"]
    assert "wgmma-register-race" not in rules(hooked)


def test_ptxas_ends_no_race_in_shared_memory():
    hooked = build(subject_of(COSTLY_REPAIR), "optimize")
    text, cubin = hooked.file(".ttgir").read_text(), hooked.file(".cubin").read_bytes()
    used = Resources(68, 0, 0, 8, 3, serialized=True)
    unwaited = next(
        each for each in sabotaged(text, "late_copy_wait") if "async-" in str(findings(each, "3.6"))
    )
    settled = [
        is_settled_by_ptxas(Lowered(each, {"cubin": cubin}, {}, used), installed_release())
        for each in (text, unwaited)
    ]
    assert settled == [True, False]
    racing = build(subject_of(NOT_SERIALIZED), None).file(".cubin").read_bytes()
    assert not is_settled_by_ptxas(Lowered(text, {"cubin": racing}, {}, used), installed_release())


@pytest.mark.parametrize("seed", [FREE_REPAIR, NOT_SERIALIZED])
def test_any_other_race_is_repaired(seed):
    stock, hooked = build(subject_of(seed), None), build(subject_of(seed), "optimize")
    assert "wgmma-register-race" in rules(stock) - rules(hooked)
    assert stock.facts["resources"]["serialized"] == (seed == FREE_REPAIR)


def test_a_form_that_lacks_registers_under_a_cap_is_dropped_quietly():
    hooked = build(subject_of(2001450), "optimize")
    assert (
        hooked.facts["tritonlite"] != "failed" and "registers" in hooked.facts["tritonlite_report"]["reason"]
    )


def test_a_candidate_need_only_match_a_repair_that_costs_time():
    report = build(subject_of(6000037), "optimize").facts["tritonlite_report"]
    names = [each["name"] for each in report["candidates"]]
    assert names[:3] == ["as given", "rewrites=all", "rewrites=none"] and report["chosen"] == 1
    assert all(name.startswith("rewrites=none,maxnreg=") for name in names[3:]) and len(names) <= 4


@pytest.mark.parametrize(
    ("seed", "more"),
    [(30006471, 1), (5000379, 1), (30003388, 1), (15001100, 2), (30001327, 0), (30002130, 0), (3000021, 0)],
    ids=["one stage", "two stages", "small tiles", "persistent", "large tiles", "costs CTAs", "attention"],
)
def test_a_gemm_that_loses_its_producer_gets_more_stages(seed, more):
    report = build(subject_of(seed), "optimize").facts["tritonlite_report"]
    assert "without warp_specialize" in report["reason"]
    assert report["candidates"][0]["num_stages"] == subject_of(seed).stages + more


def test_a_candidate_need_only_match_a_kernel_that_has_lost_its_partitions():
    reason = build(subject_of(15001100), "optimize").facts["tritonlite_report"]["reason"]
    assert "without warp_specialize" in reason and reason.endswith("kept rewrites=all")


@pytest.mark.usefixtures(fresh_hook.__name__)
@pytest.mark.parametrize(
    ("pipeline", "own_stages", "launch_stages", "recipe", "is_deeper"),
    [
        ("optimize", None, 2, None, True),
        ("optimize", 2, 3, None, True),
        ("optimize", None, 2, Recipe(None, "all"), True),
        ("optimize", 1, 2, None, False),
        ("optimize{rewrites=none}", None, 2, None, False),
    ],
)
def test_no_other_loop_gets_the_third_stage(pipeline, own_stages, launch_stages, recipe, is_deeper):
    hook.enable(pipeline)
    arguments = (MockTensor(tl.float16), MockTensor(tl.float32), MockTensor(tl.float32), 256, own_stages)
    compiled = specialized_then_recurrence.warmup(
        *arguments, grid=(1,), num_stages=launch_stages, ir_override=recipe and recipe.tag
    )
    assert ("with more stages" in compiled.metadata.tritonlite_report["reason"]) == is_deeper
    assert ("memdesc<3x128x32xf16" in compiled.asm["ttgir"]) == is_deeper
    arrays = [np.ones(128 * 256, np.float16), np.ones(9 * 512, np.float32), np.zeros(128 * 128, np.float32)]
    run = execute.run(parse(compiled.asm["ttgir"], "3.6"), [*arrays, 256], grid=1)
    assert run.ok and run.arrays["B"][::512].tolist() == list(range(1, 10))


@pytest.mark.parametrize(
    ("seed", "form"), [(10000959, "turn-scaled"), (14000724, "stage-loads")], ids=["along K", "by columns"]
)
def test_a_dot_that_triton_divides_wrongly_is_compiled_with_one_cta(seed, form):
    subject = subject_of(seed)
    stock, hooked = build(subject, None), build(subject, "optimize")
    assert "error shared-across-ctas" in findings(stock.file(".ttgir").read_text(), "3.6")
    assert re.match(f"compiled with one CTA.*kept {form}", hooked.facts["tritonlite_report"]["reason"])
    launch = json.loads(hooked.file(".json").read_text())
    assert (launch["num_ctas"], launch["num_warps"]) == (1, 8)
    assert in_executor.observe(hooked).is_sound


def test_a_racing_kernel_tries_the_mild_rewrites_before_it_is_only_repaired():
    report = build(subject_of(10000148), "optimize").facts["tritonlite_report"]
    assert report["reason"].endswith("kept rewrites=mild")


@pytest.mark.parametrize("seed", [12000656, 12000550])
def test_a_mend_that_costs_a_cta_gives_way_to_a_candidate_that_keeps_it(seed):
    stock, hooked = build(subject_of(seed), None), build(subject_of(seed), "optimize")
    assert "empty-range" in rules(stock) - rules(hooked)
    assert hooked.facts["resources"]["resident_ctas"] == stock.facts["resources"]["resident_ctas"]


def hooked_cluster(numbers_threads, **options):
    hook.enable()
    types = (tl.bfloat16, tl.uint8, tl.uint8, tl.float32)
    return scaled_gemm.warmup(*map(MockTensor, types), 256, numbers_threads, grid=(1,), **options).metadata


@pytest.mark.usefixtures(fresh_hook.__name__)
@pytest.mark.parametrize(("numbers_threads", "warps"), [(False, 8), (True, 4)])
def test_one_cta_gets_more_warps_only_if_no_thread_knows_its_number(numbers_threads, warps):
    launch = hooked_cluster(numbers_threads, num_ctas=2)
    assert (launch.num_ctas, launch.num_warps) == (1, warps)


def test_a_simulation_refuses_the_divided_dot_and_runs_the_hooks_kernel():
    x, w, e = np.ones(64 * 64, bfloat16), np.full(256 * 64, 0x22, np.uint8), np.full(256 * 64, 127, np.uint8)
    launch = partial(scaled_gemm[(1,)], x, w, e, out := np.zeros(64 * 256, np.float32), 64, False, num_ctas=2)
    with simulate(target="sm_90"):
        with pytest.raises(TritonliteError, match="the CTAs divide B along K"):
            launch()
        hook.enable()
        launch()
    assert (out == 64).all()


@pytest.mark.usefixtures(fresh_hook.__name__)
def test_the_warning_names_tritons_fault_if_one_cta_does_not_compile():
    with pytest.warns(hook.HookWarning, match="is faulty, .* one CTA: the CTAs divide B along K"):
        hooked_cluster(False, num_ctas=4, num_warps=16, maxnreg=56)


def test_a_dot_that_repeats_products_is_mended_without_an_exchange_between_threads():
    hooked = build(subject_of(11001030), "optimize{rewrites=none}")
    assert "more than once" in str(hooked.facts["tritonlite_report"]["remarks"])
    assert not re.search(r"convert_layout .*dot_op", hooked.file(".ttgir").read_text())
    assert in_executor.observe(hooked).is_sound


@pytest.mark.parametrize("seed", [15000132, 13000593])
def test_the_mend_of_an_unrolled_loop_leaves_ptxas_its_choice_of_registers(seed):
    stock, hooked = both(seed)
    assert "empty-range" in rules(stock) - rules(hooked)
    assert hooked.facts["resources"]["resident_ctas"] == stock.facts["resources"]["resident_ctas"]


@pytest.mark.parametrize(
    ("seed", "stays"),
    [(14000695, True), (15001437, True), (13001364, False)],
    ids=["free", "spills round the loop", "spills in it"],
)
def test_a_repair_that_costs_a_cta_is_capped_at_tritons_registers_unless_a_loop_then_spills(seed, stays):
    hooked = build(subject_of(seed), "optimize")
    report, resources = hooked.facts["tritonlite_report"], hooked.facts["resources"]
    stock, *_, capped = report["candidates"]
    assert "maxnreg" in capped["name"] and (capped["rejected"] is None) == stays
    assert (resources["resident_ctas"] == stock["resources"]["resident_ctas"]) == stays
    assert not resources["loop_spills"] and not hooked.facts.get("register_races")


def compiled_fp8(period, how, stages):
    types = (tl.int8, tl.float8e4nv, tl.float32)
    return fp8_gemm.warmup(*map(MockTensor, types), 4096, period, how, grid=(1,), num_stages=stages)


@pytest.mark.usefixtures(fresh_hook.__name__)
@pytest.mark.parametrize(
    ("period", "how", "stages"), [(128, "for", 1), (32, "for", 1), (128, "while", 3), (128, "specialized", 3)]
)
def test_no_loop_is_pipelined_that_would_lose_the_period_of_its_fp8_sums(period, how, stages):
    assert periods(compiled_fp8(128, "for", 3).asm["ttgir"]) == set()
    assert periods(compiled_fp8(period, how, stages).asm["ttgir"]) == {str(period)}
    hook.enable(reorder=True)
    hooked = compiled_fp8(period, how, stages)
    assert hooked.metadata.tritonlite != "failed" and periods(hooked.asm["ttgir"]) == {str(period)}


@pytest.mark.usefixtures(fresh_hook.__name__)
def test_an_fp8_loop_with_no_period_gets_its_stages():
    hook.enable()
    assert "stage-loads" in compiled_fp8(None, "for", 1).metadata.tritonlite_report["reason"]
