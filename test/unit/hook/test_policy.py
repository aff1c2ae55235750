"""Which candidates the hook keeps, and the occupancy that it judges them by."""

from dataclasses import replace

import pytest

from tritonlite.hardware.main_loop import LoopCost, LoopTraffic
from tritonlite.hardware.occupancy import resident_ctas
from tritonlite.hook.policy import Gain, Resources, estimated_gain, objection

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


def looping(arithmetic=5, alone=10, *, loads=0, has_softmax=False, **resources):
    return replace(STOCK, main_loop=LoopCost(arithmetic, 0, alone, loads, has_softmax), **resources)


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
    ("loop", "repaired", "is_kept"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"has_softmax": True}, False, True),
        ({"has_softmax": True, "loads": 1}, False, False),
    ],
)
def test_where_no_loss_is_enough(loop, repaired, is_kept):
    kernel = looping(**loop)
    assert (
        objection(kernel, kernel, gain=Gain(1, 1, 1), restructured=False, repaired=repaired) is None
    ) == is_kept
    assert objection(kernel, kernel, gain=Gain(0.9, 1, 0.9), restructured=False, repaired=repaired)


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
    assert estimated_gain(candidate, baseline, LoopTraffic(), LoopTraffic()).usual == pytest.approx(gain)


def test_a_full_sm_takes_two_waves_of_a_candidate_with_fewer_ctas():
    gain = estimated_gain(looping(resident_ctas=3), looping(resident_ctas=4), LoopTraffic(), LoopTraffic())
    assert gain.on_a_full_sm == pytest.approx((5 + 10 / 4) / (5 + 10 / 2))


@pytest.mark.parametrize("repaired", [False, True])
@pytest.mark.parametrize(
    ("ctas", "baseline_ctas", "on_a_full_sm", "is_kept"),
    [(3, 4, 1.15, True), (3, 4, 1.05, False), (8, 10, 0.96, True), (8, 10, 0.9, False)],
)
def test_a_second_wave_must_not_eat_the_gain(ctas, baseline_ctas, on_a_full_sm, is_kept, repaired):
    candidate, baseline = looping(resident_ctas=ctas), looping(resident_ctas=baseline_ctas)
    found = objection(
        candidate, baseline, gain=Gain(1.3, on_a_full_sm, 1.3), restructured=False, repaired=repaired
    )
    assert found is None if is_kept else "on a full SM" in found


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


@pytest.mark.parametrize(("baseline_loads", "is_kept"), [(0, False), (1, True)])
def test_a_load_in_place_of_a_copy_must_gain_more(baseline_loads, is_kept):
    found = objection(
        looping(loads=1), looping(loads=baseline_loads), gain=Gain(1.2, 1.2, 1.2), restructured=True
    )
    assert (found is None) == is_kept


@pytest.mark.parametrize(("alone", "is_kept"), [(10, True), (20, False)])
def test_less_traffic_is_not_trusted_to_pay_for_much_longer_waits(alone, is_kept):
    candidate, baseline = looping(alone=alone), looping()
    gain = estimated_gain(candidate, baseline, LoopTraffic(1), LoopTraffic(6))
    found = objection(candidate, baseline, gain=gain, restructured=True)
    assert gain.usual > 1.1 and (found is None if is_kept else "with less traffic" in found)
