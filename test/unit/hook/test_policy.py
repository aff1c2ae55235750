"""Which candidates the hook keeps, and the occupancy that it judges them by."""

from dataclasses import replace

import pytest

from tritonlite.hardware.main_loop import LoopCost
from tritonlite.hardware.occupancy import resident_ctas
from tritonlite.hook.policy import Resources, objection, objection_to_conflicts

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
        found = objection(replace(STOCK, **change), STOCK, restructured=flag)
        assert expected in found if expected else found is None


def test_what_stock_has_too_is_no_objection():
    poor = replace(STOCK, stack_bytes=540, serialized=True, resident_ctas=1)
    assert objection(poor, poor, restructured=False) is None


def test_a_cooperative_grid_keeps_every_resident_cta():
    many, fewer = replace(STOCK, resident_ctas=16), replace(STOCK, resident_ctas=15)
    assert objection(fewer, many, restructured=True) is None
    assert objection(fewer, many, restructured=True, cooperative=True)


def costing(cycles, **more):
    return LoopCost(cycles / 2, cycles, **{"loads_from_global": False, "has_softmax": False} | more)


BUSY = replace(STOCK, main_loop=costing(10))


@pytest.mark.parametrize(
    ("change", "restructured", "expected"),
    [
        ({"main_loop": costing(9)}, False, None),
        ({"main_loop": costing(9.5)}, False, "gain 1.05x, and under 1.08x"),
        ({"main_loop": costing(12)}, True, "gain 0.83x"),
        ({"main_loop": costing(9, loads_from_global=True)}, True, "gain 1.11x, and under 1.19x"),
        ({"main_loop": costing(9), "serialized": True}, False, "gain 1.11x, and under 1.19x"),
        ({"main_loop": costing(6), "resident_ctas": 1}, False, "gain 1.11x, and under 1.19x"),
        ({"main_loop": costing(10), "resident_ctas": 4}, False, "gain 1.00x"),
        ({"main_loop": costing(8), "stack_bytes": 8}, True, "spills"),
        ({"main_loop": costing(4), "stack_bytes": 8}, False, "spills"),
        ({"main_loop": costing(4), "stack_bytes": 8, "resident_ctas": 1}, True, None),
    ],
)
def test_the_more_a_candidate_risks_the_more_it_must_gain(change, restructured, expected):
    found = objection(replace(BUSY, **change), BUSY, restructured=restructured)
    assert expected in found if expected else found is None


@pytest.mark.parametrize(
    ("loop", "repaired", "is_kept"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"has_softmax": True}, False, True),
        ({"has_softmax": True, "loads_from_global": True}, False, False),
    ],
)
def test_where_no_loss_is_enough(loop, repaired, is_kept):
    even, slower = (replace(STOCK, main_loop=costing(cycles, **loop)) for cycles in (10, 11))
    assert (objection(even, even, restructured=False, repaired=repaired) is None) == is_kept
    assert objection(slower, even, restructured=False, repaired=repaired)


def test_a_gain_that_a_full_sm_would_not_see_is_not_trusted():
    stock = replace(STOCK, resident_ctas=10, main_loop=LoopCost(14.3, 89.4, False, False))
    assert objection(
        replace(stock, resident_ctas=8, main_loop=LoopCost(16.2, 59.2, False, False)),
        stock,
        restructured=False,
    )


@pytest.mark.parametrize(("wavefronts", "is_kept"), [(1, True), (1.2, True), (3, False)])
def test_bank_conflicts_may_eat_a_gain(wavefronts, is_kept):
    faster = replace(BUSY, main_loop=costing(6))
    assert (objection_to_conflicts(faster, BUSY, wavefronts, 1) is None) == is_kept
