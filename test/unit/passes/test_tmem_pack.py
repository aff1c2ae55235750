"""tmem-pack and the TMEM checks, with the executor as the judge of every rewrite."""

import json
import re

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import tritonlite
from support.dumps import ROOT, dump_id, dumps
from support.tmem import BARRIER, Desc, Kernel, long_kernel, random_kernel
from support.tmem_passes import as_triton_places_it, findings, packed, usage_of
from tritonlite.analysis.tmem import TmemOverflow
from tritonlite.diagnostics import TritonliteError
from tritonlite.execute import FaultKind, compare
from tritonlite.passes import TmemPackPass
from tritonlite.release import Release
from tritonlite.tools import tmem_gain

INPUTS = ROOT / "test/lit/tmem/Inputs"
EXAMPLES = ROOT / "docs/examples"
FORMS = pytest.mark.parametrize("release", ["3.6", "3.8", "3.9"])


def assert_equal(before, after, release, **arguments):
    """Triton's placement is made explicit, as the executor gives each allocation its own memory."""
    placed = as_triton_places_it(after, release)
    result = compare(tritonlite.parse(before, release), placed, arguments or None, grid=1)
    # The explicit form for 3.8 is read as 3.6, which adds fewer barriers and fences.
    excused = (FaultKind.UNSYNCHRONISED, FaultKind.MISSING_FENCE) if release == "3.8" else ()
    assert result.equal and all(fault.kind in excused for fault in result.new_faults), result.describe()


def assert_packs(kernel, release, **options):
    outcome = packed(kernel.text(), release, **options)
    assert outcome.changed
    for flag in (0, 1):
        assert_equal(kernel.text(), outcome.text, release, n=3, flag=flag)
    assert not packed(outcome.text, release).changed
    return outcome


@settings(derandomize=True, deadline=None, max_examples=12, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10**6), st.sampled_from(["3.6", "3.8", "3.9"]), st.integers(0, 3), st.integers(0, 1))
def test_a_generated_kernel_computes_the_same_when_packed(seed, release, trips, flag):
    text = random_kernel(seed, release, length=5).text()
    try:
        outcome = packed(text, release, force=True)
    except TmemOverflow:
        assume(False)
    assert "tmem-overlap" not in findings(outcome.text, release)
    assert_equal(text, outcome.text, release, n=trips, flag=flag)


@settings(derandomize=True, deadline=None, max_examples=6, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10**6))
def test_where_no_overlap_is_reported_tritons_placement_is_right(seed):
    text = random_kernel(seed, "3.6", length=3).text()
    stock = usage_of(text, "3.6").stock(Release.V3_6)
    assume(stock.placement.fits and not stock.clobbers)
    assert_equal(text, text, "3.6", n=2, flag=1)


@FORMS
@pytest.mark.parametrize(("name", "stock", "best"), [("m18", 544, 448), ("m24", 320, 256), ("m31", 576, 384)])
def test_fragmented_modules_reach_their_optimum(name, stock, best, release):
    text = (INPUTS / f"{name}.ttgir").read_text()
    outcome = packed(text, release)
    placement = outcome.placement
    assert (placement.stock.columns, placement.columns, placement.optimal) == (stock, best, True)
    assert_equal(text, outcome.text, release, n=2)


def test_two_hundred_buffers_are_placed():
    placement = packed(long_kernel(200).text()).placement
    assert len(placement.buffers) == 200
    assert placement.lower_bound <= placement.columns <= placement.stock.columns


@pytest.mark.parametrize("path", dumps("triton-*/*sm100*"), ids=dump_id)
def test_real_kernels_are_safe_and_tight_as_they_are(path):
    outcome = packed(path.read_text(), path.parent.name)
    assert not outcome.changed and "warning" not in outcome.messages
    assert outcome.placement.lower_bound <= outcome.placement.columns


@pytest.mark.parametrize(("release", "options"), [("3.6", {}), (None, {"portable": True})])
def test_attention_puts_p_over_s(release, options):
    text = (EXAMPLES / "tmem_attention.ttgir").read_text()
    outcome = packed(text, release, **options)
    assert (outcome.placement.stock.allocated, outcome.placement.allocated) == (512, 256)
    assert outcome.overlap("scores_18", "acc_50")
    assert_equal(text, outcome.text, "3.6", n=256)


def test_an_epilogue_does_not_overwrite_an_accumulator_in_flight():
    """As Triton 3.9.0 printed it. The state is dead after the loop, but its last MMA still runs."""
    text = (INPUTS / "linear_attention.ttgir").read_text()
    assert "%o_68 on the columns of %S, which an asynchronous op is still using" in findings(text, "3.9")
    outcome = packed(text)
    assert outcome.changed and not outcome.overlap("S", "o_68")


def hidden_by(kind, release):
    """%late is written while %a or %b, which Triton may have lost sight of, is still to be read."""
    kernel = Kernel(release)
    a, b = kernel.alloc("a", 32, filled=True), kernel.alloc("b", 32, filled=True)
    if kind == "loop":
        with kernel.swapping_loop(a, b) as current:
            kernel.load(kernel.alloc("late", 64, filled=True))
            kernel.load(current)
        return kernel
    if kind == "while":
        name = kernel.emit(
            f"scf.while (%x = {a.name}) : ({a.type}) -> {a.type} {{ scf.condition(%false) %x : {a.type} }} do {{ ^bb0(%y: {a.type}): scf.yield {b.name} : {a.type} }}"
        )
        hidden = Desc(name, 32)
    elif kind == "branch":
        kernel.lines += [
            f"cf.cond_br %flag, ^join(%a : {a.type}), ^other",
            "^other:",
            f"cf.br ^join(%b : {a.type})",
            f"^join(%x: {a.type}):",
        ]
        hidden = Desc("%x", 32)
    else:
        hidden = kernel.slice(a, 16, 16) if kind == "slice" else getattr(kernel, kind)(a, b)
    kernel.load(kernel.alloc("late", 64, filled=True))
    kernel.load(hidden)
    return kernel


@FORMS
@pytest.mark.parametrize("kind", ["select", "either", "slice", "loop", "while", "branch"])
def test_a_buffer_that_triton_loses_sight_of_is_kept_apart(kind, release):
    kernel = hidden_by(kind, release)
    if release == "3.9" and kind in ("select", "either", "slice"):
        assert not packed(kernel.text(), release).changed
        assert "tmem-overlap" not in findings(kernel.text(), release)
        return
    assert "puts %late on the columns of %a, which is read afterwards" in findings(kernel.text(), release)
    wrong = compare(
        tritonlite.parse(kernel.text(), release),
        as_triton_places_it(kernel.text(), release),
        {"n": 2, "flag": 1},
    )
    assert not wrong.equal
    outcome = assert_packs(kernel, release)
    assert not outcome.overlap("a", "late")


def mma_then_store(release, between):
    kernel = Kernel(release)
    d, a = kernel.alloc("d", 32, filled=True), kernel.alloc("a", 64, filled=True, element="f16")
    barrier = kernel.mma(a, d)
    between(kernel, barrier)
    kernel.load(kernel.alloc("late", 32, filled=True))
    kernel.wait(barrier)
    kernel.load(d)
    return kernel


@FORMS
def test_an_operand_is_live_until_its_mma_is_waited_for(release):
    kernel = mma_then_store(release, lambda kernel, barrier: None)
    assert "%a, which an asynchronous op is still using" in findings(kernel.text(), release)
    assert not assert_packs(kernel, release).overlap("a", "late")


def test_an_mma_without_a_barrier_is_in_flight_until_a_later_commit():
    text = mma_then_store("3.9", lambda kernel, barrier: None).text()
    plain = re.sub(
        r"(tc_gen5_mma .*), (%\w+)\[%true\] \{is_async\}(.*), (!ttg.memdesc<1xi64.*)",
        r"\1\3\nttng.tc_gen5_commit \2 : \4",
        text,
    )
    assert "is_async" not in plain
    assert not packed(plain).overlap("a", "late")


def wait_in_a_branch(kernel, barrier):
    with kernel.branch():
        kernel.wait(barrier)


def commit_twice(kernel, barrier):
    """The wait below is for the first phase, so it says nothing of an MMA in the second."""
    mma = next(line for line in kernel.lines if "tc_gen5_mma" in line)
    kernel.lines.insert(kernel.lines.index(mma), f"ttng.tc_gen5_commit {barrier} : {BARRIER}")
    kernel.wait(barrier)


@pytest.mark.parametrize(
    ("between", "complete"),
    [
        (lambda kernel, barrier: kernel.wait(barrier), True),
        (lambda kernel, barrier: kernel.wait(barrier, phase=1), False),
        (lambda kernel, barrier: kernel.wait(barrier, predicate="%flag"), False),
        (lambda kernel, barrier: kernel.wait(barrier, predicate="%false"), False),
        (lambda kernel, barrier: kernel.wait(kernel.barrier(), phase=1), False),
        (wait_in_a_branch, False),
        (commit_twice, False),
    ],
)
def test_only_a_certain_wait_frees_the_operand(between, complete):
    assert packed(mma_then_store("3.9", between).text(), force=True).overlap("a", "late") == complete


def taking_turns(release, predicate="%true", slots=0):
    kernel = Kernel(release)
    first, second = kernel.alloc("first", 64, slots=slots), kernel.alloc("second", 64)
    with kernel.loop():
        kernel.store(kernel.slot(first, 0), predicate)
        kernel.load(kernel.slot(first, 0))
        kernel.store(second)
        kernel.load(second)
    return kernel


@FORMS
def test_buffers_that_take_turns_share_columns_and_barriers(release):
    outcome = assert_packs(taking_turns(release), release)
    assert outcome.placement.columns == 64
    assert outcome.text.count("gpu.barrier") == (2 if release == "3.6" else 0)


def test_a_barrier_that_is_there_is_not_doubled():
    text = re.sub(r"(ttng.tmem_store \S+ %second)", r"gpu.barrier\n\1", taking_turns("3.6").text())
    assert packed(text, "3.6").text.count("gpu.barrier") == 2


@pytest.mark.parametrize("options", [{"predicate": "%flag"}, {"slots": 2}])
def test_a_write_that_may_be_partial_keeps_the_old_contents(options):
    assert not packed(taking_turns("3.9", **options).text()).changed


@FORMS
def test_a_64_row_operand_stays_on_the_lanes_of_its_accumulator(release):
    kernel = Kernel(release)
    other = kernel.alloc("other", 128, filled=True, rows=64)
    d = kernel.alloc("d", 64, filled=True, rows=64)
    kernel.wait(kernel.mma(kernel.alloc("a", 64, filled=True, rows=64, element="f16"), d))
    kernel.load(d)
    kernel.load(other)
    outcome = packed(kernel.text(), release, force=True)
    assert outcome.placement.columns == 128
    assert not outcome.overlap("a", "other") and not outcome.overlap("d", "other")
    assert_equal(kernel.text(), outcome.text, release, n=1, flag=1)
    assert "tmem-lanes" not in findings(outcome.text, release)


def test_an_operand_on_other_lanes_than_its_accumulator_is_an_error():
    kernel = Kernel()
    pair = kernel.alloc("pair", 64, rows=64, block_n=32, element="f16")
    upper = Desc("%upper", 32, rows=64, element="f16", parent="64x64")
    kernel.emit(f"ttng.tmem_subslice %pair {{offset = 32 : i32}} : {pair.type} -> {upper.type}", "upper")
    kernel.wait(kernel.mma(upper, kernel.alloc("d", 32, filled=True, rows=64)))
    assert "the A operand starts at lane 16 and the accumulator at lane 0 [tmem-lanes]" in findings(
        kernel.text(), "3.9"
    )


@FORMS
def test_partitions_never_share_but_each_reuses_its_own(release):
    kernel = Kernel(release)

    def take_turns(prefix):
        for desc in [kernel.alloc(f"{prefix}{i}", 64) for i in range(2)]:
            kernel.store(desc)
            kernel.load(desc)

    kernel.specialize(lambda: take_turns("main"), lambda: take_turns("worker"))
    outcome = packed(kernel.text(), release)
    assert not any(outcome.overlap(f"main{i}", f"worker{j}") for i in range(2) for j in range(2))
    assert outcome.placement.columns == 128
    assert_equal(kernel.text(), outcome.text, release, n=1, flag=1)


def test_a_captured_buffer_is_live_all_through_the_team():
    kernel = Kernel()
    passed = kernel.alloc("passed", 64)
    kernel.specialize(
        lambda: kernel.load(kernel.alloc("own", 64, filled=True)), lambda: kernel.store(passed), [passed]
    )
    kernel.load(passed)
    assert not packed(kernel.text(), force=True).overlap("passed", "own")


def test_what_a_cta_pair_writes_shares_with_nothing():
    kernel = Kernel("3.7+fb")
    kernel.load(kernel.alloc("early", 32, filled=True))
    d = kernel.alloc("d", 32)
    kernel.wait(kernel.mma(kernel.alloc("a", 64, filled=True, element="f16"), d, accumulate="%false"))
    assert packed(kernel.text(), "3.7+fb", force=True).overlap("early", "d")
    paired = kernel.text().replace("{is_async}", "{is_async, two_ctas}")
    assert not packed(paired, "3.7+fb", force=True).overlap("early", "d")


def test_a_loop_that_outlives_its_allocation_is_refused():
    kernel = taking_turns("3.9")
    start = kernel.alloc("start", 32, filled=True)
    bounds = f"%i = {kernel.int(0)} to %n step {kernel.int(1)}"
    kernel.lines.append(f"%last = scf.for {bounds} iter_args(%old = %start) -> ({start.type}) : i32 {{")
    kernel.alloc("new", 32, filled=True)
    kernel.load(Desc("%old", 32))
    kernel.lines += [f"scf.yield %new : {start.type}", "}"]
    with pytest.raises(TritonliteError, match="cannot be repaired, as a loop allocates %new again"):
        packed(kernel.text())
    assert "earlier iteration's %new" in findings(kernel.text(), "3.9")


def test_a_branch_that_outlives_its_allocation_is_refused():
    kernel = taking_turns("3.9")
    start = kernel.alloc("start", 32, filled=True)
    kernel.lines += [f"cf.br ^again(%start : {start.type})", f"^again(%old: {start.type}):"]
    kernel.alloc("new", 32, filled=True)
    kernel.load(Desc("%old", 32))
    kernel.lines += [f"cf.cond_br %flag, ^again(%new : {start.type}), ^done", "^done:"]
    with pytest.raises(TritonliteError, match="cannot be repaired, as a loop allocates %new again"):
        packed(kernel.text())


def test_a_wait_early_in_a_loop_frees_the_operand_of_the_trip_before():
    kernel = Kernel()
    d, a = kernel.alloc("d", 32, filled=True), kernel.alloc("a", 64, element="f16")
    barrier = kernel.barrier()
    with kernel.loop():
        kernel.wait(barrier)
        kernel.load(kernel.alloc("between", 32, filled=True))
        kernel.store(a)
        own = kernel.mma(a, d)
    assert packed(kernel.text().replace(f"{own}[", f"{barrier}["), force=True).overlap("a", "between")
    assert not packed(kernel.text(), force=True).overlap("a", "between")


def test_a_buffer_that_goes_to_another_function_is_left_alone():
    kernel = taking_turns("3.9")
    type = Desc("", 64).type
    kernel.lines.append(f"tt.call @helper(%first) : ({type}) -> ()")
    text = kernel.text()[:-2] + f"  tt.func private @helper(%x: {type}) {{ tt.return }}\n}}\n"
    outcome = packed(text)
    assert not outcome.changed and "'tt.call' may use TMEM" in outcome.messages


@FORMS
def test_tokens_and_immutable_buffers_survive(release):
    kernel = taking_turns(release)
    fixed = kernel.alloc("fixed", 32, filled=True, mutable=False)
    kernel.load(kernel.select(fixed, kernel.alloc("twin", 32, filled=True, mutable=False)))
    desc = Desc("%tracked", 32)
    kernel.lines.append(f"%tracked, %token = ttng.tmem_alloc : () -> ({desc.type}, !ttg.async.token)")
    kernel.emit(
        f"ttng.tmem_store {kernel.data(desc)}, %tracked[%token], %true : {desc.tensor()} -> {desc.type}"
    )
    kernel.load(desc)
    assert "ub.poison : !ttg.async.token" in assert_packs(kernel, release).text


def test_a_better_placement_of_the_same_size_is_reported_and_not_applied(opt, tmp_path):
    kept = Kernel()
    held = kept.alloc("held", 256, filled=True)
    for desc in [kept.alloc("first", 64), kept.alloc("second", 64)]:
        kept.store(desc)
        kept.load(desc)
    kept.load(held)
    (tmp_path / "in.ttgir").write_text(kept.text())
    status, out, _ = opt(tmp_path / "in.ttgir", "--tmem-pack", f"--report={tmp_path / 'report.json'}")
    tmem = json.loads((tmp_path / "report.json").read_text())["functions"][0]["tmem"]
    assert status == 0 and "arena" not in out
    assert (tmem["columns"], tmem["applied"]) == (320, False)


def test_nothing_fits():
    with pytest.raises(
        TmemOverflow, match=r"best placement takes 544 columns \(512 columns are live"
    ) as raised:
        packed((INPUTS / "m38.ttgir").read_text())
    assert (raised.value.required, raised.value.limit) == (544, 512)


def test_the_error_names_python_lines_and_sm_107_has_more_columns():
    text = (EXAMPLES / "tmem_over_budget.ttgir").read_text()
    located = re.sub(r"(%a = ttng.tmem_alloc.*)", r'\1 loc("gemm.py":7:3)', text)
    with pytest.raises(TmemOverflow, match="%d takes 512 columns, %a takes 32 columns at gemm.py:7"):
        packed(located)
    assert packed(text.replace("cuda:100", "cuda:107")).placement.fits


def test_the_budget_check_points_to_the_pass_only_where_it_helps():
    assert "run --tmem-pack, which finds 448 columns" in findings((INPUTS / "m18.ttgir").read_text(), "3.9")
    assert "tmem-pack" not in findings((INPUTS / "m38.ttgir").read_text(), "3.9")


def test_a_guessed_release_gets_a_form_for_all_or_a_warning(opt):
    status, out, err = opt(INPUTS / "m24.ttgir", "--optimize")
    assert (status, err) == (0, "") and "tmem_subslice" not in out and "gpu.barrier" in out
    status, out, err = opt(INPUTS / "m24.ttgir", "--tmem-pack")
    assert status == 0 and "dim = 0" in out and "--triton-release" in err


def test_what_only_an_arena_can_gain_is_said():
    kernel = Kernel("3.8")
    first, second = kernel.alloc("first", 64), kernel.alloc("second", 64)
    for desc in (first, second, first):
        kernel.store(desc)
        kernel.load(desc)
    outcome = packed(kernel.text(), "3.8")
    assert not outcome.changed
    assert "an arena would take 64 columns, not 128, but Triton 3.8 takes none" in outcome.messages
    assert "give --triton-release" in packed(kernel.text(), None, portable=True).messages
    assert packed(kernel.text(), "3.9").placement.columns == 64


def test_a_negative_effort_is_refused():
    with pytest.raises(ValueError, match="effort"):
        TmemPackPass(effort=-1)


def test_the_driver_counts_the_gain(capsys):
    assert tmem_gain.main(["--triton-release=3.6", str(EXAMPLES / "tmem_attention.ttgir")]) == 0
    assert "1 kernels, 1 use fewer columns, 1 allocate fewer" in capsys.readouterr().out


def kernel_with_a_hidden_life(unused):
    """Triton takes %first for dead after the select, and the gap of %early draws %late away from it."""
    kernel = Kernel("3.6")
    early = kernel.alloc("early", 32, filled=True)
    first = kernel.alloc("first", 32, filled=True)
    if unused:
        kernel.emit(f"ttng.tmem_load {early.name} : {early.type} -> {early.tensor()}")
    else:
        kernel.load(early)
    second = kernel.select(first, first)
    late = kernel.alloc("late", 32, filled=True)
    kernel.load(second)
    kernel.load(late)
    return kernel


def test_a_buffer_that_triton_erases_keeps_nothing_apart():
    kernel = kernel_with_a_hidden_life(unused=True)
    assert "may then put %late on the columns of %first" in findings(kernel.text(), "3.6")
    assert not assert_packs(kernel, "3.6").overlap("first", "late")
    assert not findings(kernel_with_a_hidden_life(unused=False).text(), "3.6")
