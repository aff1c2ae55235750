"""Which candidates the hook keeps, and the occupancy that it judges them by."""

from dataclasses import replace

import pytest

from tritonlite.hardware.main_loop import LoopCost, LoopTraffic
from tritonlite.hardware.occupancy import resident_ctas
from tritonlite.hardware.outer_cost import OuterCost
from tritonlite.hook.policy import Gain, Resources, against_cap, estimated_gain, objection, register_cap

STOCK = Resources(
    registers=128, stack_bytes=0, shared_bytes=65536, warps=4, resident_ctas=2, serialized=False
)


@pytest.mark.parametrize(
    ("capability", "warps", "registers", "shared_bytes", "ctas"),
    [
        (90, 4, 32, 0, 16),
        (90, 1, 16, 0, 32),
        (90, 4, 168, 0, 3),
        (90, 4, 169, 0, 2),
        (90, 8, 129, 0, 1),
        (90, 4, 32, 113 * 1024, 2),
        (90, 4, 32, 113 * 1024 + 1, 1),
        (86, 4, 32, 0, 12),
    ],
)
def test_occupancy(capability, warps, registers, shared_bytes, ctas):
    assert resident_ctas(capability, warps, registers, shared_bytes) == ctas


@pytest.mark.parametrize(
    ("change", "plain", "restructured"),
    [
        ({"registers": 255}, None, None),
        ({"stack_bytes": 540}, "spills", "spills"),
        ({"resident_ctas": 1}, "holds 1", None),
        ({"serialized": True}, "serializes", None),
    ],
)
def test_objections(change, plain, restructured):
    for expected, flag in ((plain, False), (restructured, True)):
        found = objection(replace(STOCK, **change), STOCK, gain=None, restructured=flag)
        assert expected in found if expected else found is None


def test_what_stock_has_too_is_no_objection():
    poor = replace(STOCK, stack_bytes=540, serialized=True, resident_ctas=1)
    assert objection(poor, poor, gain=None, restructured=False) is None


def test_a_cooperative_grid_keeps_every_resident_cta():
    many, fewer = replace(STOCK, resident_ctas=16), replace(STOCK, resident_ctas=15)
    assert objection(fewer, many, gain=None, restructured=True) is None
    assert objection(fewer, many, gain=None, restructured=True, cooperative=True)


@pytest.mark.parametrize("cooperative", [False, True])
def test_only_a_cooperative_grid_is_capped_whatever_that_costs(cooperative):
    stock = replace(STOCK, registers=48, resident_ctas=10)
    repaired, capped = replace(stock, registers=56, resident_ctas=9), replace(stock, stack_bytes=256)
    assert register_cap(repaired, stock, cooperative=cooperative) == (48 if cooperative else None)
    assert (against_cap(capped, repaired, cooperative=cooperative) is None) == cooperative


def loop(arithmetic=5, alone=10, loads=0, is_fed_by_tma=False, has_softmax=False, products=65536):
    return LoopCost(arithmetic, 0, alone, loads, is_fed_by_tma, has_softmax, products)


def looping(*cost, around=None, **traits):
    resources = {name: traits.pop(name) for name in vars(STOCK) if name in traits}
    outside = replace(OuterCost(0, 0, False), **around or {})
    return replace(STOCK, main_loop=loop(*cost, **traits), outside=outside, **resources)


def gain_of(candidate, baseline, trip_k=32):
    return estimated_gain(candidate, baseline, LoopTraffic(), LoopTraffic(trip_k=trip_k))


@pytest.mark.parametrize(
    ("gain", "stack_bytes", "restructured", "expected"),
    [
        (1.11, 0, False, None),
        (1.05, 0, False, "gain 1.05x, and under 1.10x"),
        (1.099, 0, False, "gain 1.09x, and under 1.10x"),
        (0.83, 0, True, "gain 0.83x"),
        (1.25, 8, True, "spills"),
        (2.5, 8, False, "spills"),
        (2.5, 8, True, None),
        (2.5, 72, True, "spills"),
    ],
)
def test_a_candidate_must_gain_and_only_a_sure_one_may_spill(gain, stack_bytes, restructured, expected):
    found = objection(
        looping(stack_bytes=stack_bytes), looping(), gain=Gain(gain, gain, gain), restructured=restructured
    )
    assert expected in found if expected else found is None


@pytest.mark.parametrize(
    ("traits", "repaired", "is_kept"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"has_softmax": True, "is_fed_by_tma": True}, False, True),
        ({"has_softmax": True}, False, False),
    ],
)
def test_where_no_loss_is_enough(traits, repaired, is_kept):
    kernel = looping(**traits)
    assert (
        objection(kernel, kernel, gain=Gain(1, 1, 1), restructured=False, repaired=repaired) is None
    ) == is_kept
    assert objection(kernel, kernel, gain=Gain(0.9, 1, 1), restructured=False, repaired=repaired)


@pytest.mark.parametrize(("ctas", "restructured"), [(2, True), (1, False)])
def test_a_repair_is_no_reason_to_restructure_or_to_lose_a_cta(ctas, restructured):
    kernels, gain = (looping(resident_ctas=ctas), looping()), Gain(1.05, 1.05, 1.05)
    assert "under 1.10x" in objection(*kernels, gain=gain, restructured=restructured, repaired=True)


@pytest.mark.parametrize(
    ("candidate", "baseline", "gain"),
    [
        (looping(resident_ctas=4), looping(), 1),
        (looping(arithmetic=2, alone=4), looping(), 2.5),
        (looping(arithmetic=1, alone=19), looping(), 15 / 20),
        (looping(arithmetic=7, alone=5, resident_ctas=10), looping(resident_ctas=10), 6 / 7.5),
        (looping(resident_ctas=3), looping(resident_ctas=4), 7.5 / (5 + 10 / 3)),
        (looping(warps=8, resident_ctas=1), looping(), 1),
        (looping(0, 12, resident_ctas=1), looping(10, 10), 15 / 12),
    ],
    ids=[
        "more CTAs than a grid may bring",
        "faster in every way",
        "a lone CTA waits longer",
        "a full SM has more to issue",
        "fewer CTAs hide less",
        "twice the warps in half the CTAs",
        "two CTAs take turns",
    ],
)
def test_the_gain_is_that_of_the_worst_grid(candidate, baseline, gain):
    assert gain_of(candidate, baseline).usual == pytest.approx(gain, rel=1e-4)


def test_a_full_sm_takes_two_waves_of_a_candidate_with_fewer_ctas():
    gain = gain_of(looping(resident_ctas=3), looping(resident_ctas=4))
    assert gain.at_worst < (5 + 10 / 4) / (5 + 10 / 2) < gain.usual


@pytest.mark.parametrize(
    ("fences", "ctas", "is_kept"), [(0, 4, True), (16, 4, True), (0, 3, True), (16, 3, False)]
)
def test_a_second_wave_waits_again_at_each_fence(fences, ctas, is_kept):
    candidate = looping(3, 4, resident_ctas=ctas, around={"fences": fences})
    baseline = looping(resident_ctas=4, around={"fences": fences})
    found = objection(candidate, baseline, gain=gain_of(candidate, baseline), restructured=True)
    assert found is None if is_kept else "in a short loop or on a full SM" in found


@pytest.mark.parametrize(
    ("leftover", "has_atomics", "is_kept"), [(None, True, True), (22, False, True), (22, True, False)]
)
def test_slow_leftover_trips_eat_the_gain_of_a_split_loop(leftover, has_atomics, is_kept):
    rest = leftover and loop(alone=leftover)
    candidate = looping(4, 5, products=4 * 65536, around={"leftover_loop": rest})
    baseline = looping(around={"has_atomics": has_atomics})
    gain = gain_of(candidate, baseline)
    assert (
        gain.usual > 1.5 and (objection(candidate, baseline, gain=gain, restructured=True) is None) == is_kept
    )


@pytest.mark.parametrize(("wavefronts", "gains"), [(1, True), (1.2, True), (3, False)])
def test_bank_conflicts_may_eat_a_gain(wavefronts, gains):
    assert (
        estimated_gain(looping(3, 6), looping(), LoopTraffic(wavefronts), LoopTraffic(1)).usual > 1.1
    ) == gains


@pytest.mark.parametrize(("loads", "gains"), [(0.5, True), (1, False), (2, False)])
def test_scattered_loads_leave_nothing_to_gain_unless_there_are_fewer(loads, gains):
    scattered = LoopTraffic(per_load=32)
    gain = estimated_gain(looping(3, 6, loads=loads), looping(loads=1), scattered, scattered)
    assert (gain.usual > 1.1) == gains


@pytest.mark.parametrize(
    ("loads", "baseline_loads", "restructured", "least"),
    [(0, 1, True, 1.1), (1, 1, False, 1.1), (1, 1, True, 1.24), (1, 0, False, 1.32), (1, 0, True, 1.32)],
)
def test_a_new_or_restructured_load_must_gain_more(loads, baseline_loads, restructured, least):
    kernels = looping(loads=loads), looping(loads=baseline_loads)
    below, above = (
        objection(*kernels, gain=Gain(gain, gain, gain), restructured=restructured)
        for gain in (least - 0.01, least + 0.01)
    )
    assert f"under {least:.2f}x" in below and above is None


@pytest.mark.parametrize(("alone", "is_kept"), [(10, True), (20, False)])
def test_less_traffic_is_not_trusted_to_pay_for_much_longer_waits(alone, is_kept):
    candidate, baseline = looping(alone=alone), looping()
    gain = estimated_gain(candidate, baseline, LoopTraffic(1), LoopTraffic(6))
    found = objection(candidate, baseline, gain=gain, restructured=True)
    assert gain.usual > 1.1 and (found is None if is_kept else "with less traffic" in found)


@pytest.mark.parametrize(
    ("ctas", "baseline_ctas", "at_worst", "is_kept"),
    [(3, 4, 1.15, True), (3, 4, 1.05, False), (8, 10, 1.05, True), (8, 10, 1.02, False)],
)
def test_a_second_wave_of_few_warps_must_not_eat_the_gain(ctas, baseline_ctas, at_worst, is_kept):
    kernels = looping(resident_ctas=ctas), looping(resident_ctas=baseline_ctas)
    found = objection(*kernels, gain=Gain(1.3, at_worst, 1.3), restructured=False)
    assert found is None if is_kept else "on a full SM" in found


def test_a_softmax_that_tma_feeds_may_seem_to_lose_a_little():
    kernel = looping(has_softmax=True, is_fed_by_tma=True)
    assert objection(kernel, kernel, gain=Gain(0.985, 0.985, 0.985), restructured=False) is None


@pytest.mark.parametrize(("trip_k", "is_kept"), [(32, True), (256, False)])
def test_a_split_may_leave_one_wide_trip_to_pay_for_a_lost_cta(trip_k, is_kept):
    candidate, baseline = looping(2, 2, resident_ctas=1), looping(around={"has_atomics": True})
    found = objection(candidate, baseline, gain=gain_of(candidate, baseline, trip_k), restructured=True)
    assert (found is None) == is_kept
