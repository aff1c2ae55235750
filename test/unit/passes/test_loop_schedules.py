"""Any schedule that the dependence graph allows is expanded to a loop with the same bits and no hazard."""

from dataclasses import replace
from functools import partial

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tritonlite
from support.attention_kernels import KEYS, LOADS, Attention
from support.wgmma_kernels import FACTORS, Gemm
from tritonlite.analysis.async_order.findings import find_hazards
from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.dependence.handbacks import is_excused
from tritonlite.analysis.verify import verify
from tritonlite.analysis.wgmma.chains import dot_loops
from tritonlite.dialects.traits import is_pure
from tritonlite.execute import compare
from tritonlite.ir.flow import functions
from tritonlite.ir.slices import backward_slice
from tritonlite.passes.loops.dot_waits import without_waits
from tritonlite.passes.loops.expander import expand
from tritonlite.passes.loops.partitions.team import expand_partitions
from tritonlite.passes.loops.schedule import Partitioning, is_cheap
from tritonlite.passes.wgmma.waits import repair_races
from tritonlite.sync.running_dots import InFlight

SEEDED = {"derandomize": True, "deadline": None, "database": None, "phases": [Phase.generate]}

attentions = st.builds(
    Attention,
    warps=st.sampled_from([8, 4]),
    loads=st.sampled_from(LOADS),
    ahead=st.integers(1, 3),
    mask=st.sampled_from([None, "causal", "window"]),
    loops=st.integers(1, 2),
    scaled=st.booleans(),
    stores_by_tma=st.booleans(),
    release=st.sampled_from(["3.6", "3.9"]),
)
gemms = st.builds(
    Gemm,
    n=st.just(16),
    factors=st.lists(st.sampled_from(FACTORS), max_size=2, unique=True).map(tuple),
    tma=st.booleans(),
    ahead=st.integers(1, 3),
    pendings=st.integers(0, 1),
    dots=st.integers(1, 2),
    use_c=st.booleans(),
)


def assert_same(kernel, after):
    """For no trip, one, fewer than a ring holds, and enough to wrap every ring with a ragged last tile."""
    step = KEYS if isinstance(kernel, Attention) else kernel.k
    before = tritonlite.parse(kernel.text(), kernel.release)
    verify(after)
    hazards = find_hazards(functions(after)[0])
    assert not hazards.findings and not hazards.gaps
    for length in (0, step, 2 * step, 7 * step + step // 2):
        outcome = compare(before, after, kernel.arguments(length), grid=1)
        assert outcome.equal and outcome.after.ok, f"{length}: {outcome.describe()}"


def loops_of(function):
    return dot_loops(InFlight(function).dots)


def random_schedule(schedule, graph, random):
    """A walk through the legal ones: each step takes some ops ahead, or one to another place."""
    loop, body = schedule.loop, schedule.loop.body.block
    acting = [op for op in schedule.order if not is_pure(op)]
    may_peel = random.random() < 0.7
    for _ in range(24):
        op, before = random.choice(acting), random.choice(schedule.order)
        if op in schedule.ahead or random.random() < 0.4:
            order = [each for each in schedule.order if each is not op]
            order.insert(min(schedule.place[before], len(order) - 1), op)
            step = replace(schedule, order=tuple(order))
        else:
            needed = (
                backward_slice(op.operands, body)
                if random.random() < 0.5
                else schedule.order[: schedule.place[op]]
            )
            ops = [each for each in (*needed, op) if each not in schedule.ahead and not is_cheap(each)]
            step = schedule.moved_ahead(ops, random.choice([before, loop.terminator]))
        if step and (may_peel or not step.is_peeled) and not step.obstacle(graph, partial(is_excused, graph)):
            schedule = step
    return schedule


def reschedule(function, random):
    for loop in loops_of(function):
        written, graph = without_waits(loop), Dependences(function)
        expand(random_schedule(written, graph, random), graph)
    repair_races(function)


@settings(max_examples=8, **SEEDED)
@given(attentions | gemms, st.randoms(use_true_random=True))
def test_any_stages_and_order(kernel, random):
    module = tritonlite.parse(kernel.text(), kernel.release)
    reschedule(functions(module)[0], random)
    assert_same(kernel, module)


@settings(max_examples=6, **SEEDED)
@given(attentions | gemms, st.integers(2, 4), st.none() | st.randoms(use_true_random=True))
def test_any_partitions_and_then_any_stages(kernel, slots, random):
    assert_same_in_partitions(kernel, 1, slots, random)


@pytest.mark.parametrize(("loads", "release"), [("tma", "3.9"), ("cp.async", "3.6"), ("gathered", "3.9")])
@settings(max_examples=2, **SEEDED)
@given(kernel=attentions, slots=st.integers(2, 4), random=st.randoms(use_true_random=True))
def test_two_consumers_and_then_any_stages(loads, release, kernel, slots, random):
    assert_same_in_partitions(replace(kernel, warps=8, loads=loads, release=release), 2, slots, random)


def assert_same_in_partitions(kernel, consumers, slots, random):
    module = tritonlite.parse(kernel.text(), kernel.release)
    function = functions(module)[0]
    expand_partitions(function, Partitioning(loops_of(function), consumers, slots))
    reschedule(function, random) if random else repair_races(function)
    assert_same(kernel, module)


def test_a_slot_that_is_freed_a_trip_late_is_freed_before_the_next_wait():
    """With two slots, the producer could not otherwise send the tile that is waited for."""
    gemm = Gemm(n=16, pendings=1)
    function = functions(tritonlite.parse(gemm.text(), gemm.release))[0]
    expand_partitions(function, Partitioning(loops_of(function), 1, 2))
    written, graph = without_waits(loops_of(function)[0]), Dependences(function)
    wait, arrive = (op for op in written.order if op.name in ("ttng.wait_barrier", "ttng.arrive_barrier"))
    late, early = (written.moved_ahead([wait], place) for place in (written.order[-1], arrive))
    assert late.obstacle(graph, partial(is_excused, graph)) is None
    assert "must stay after the 'ttng.arrive_barrier'" in early.obstacle(graph, partial(is_excused, graph))
