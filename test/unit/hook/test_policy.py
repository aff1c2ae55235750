"""Which candidates the hook keeps, and the occupancy that it judges them by."""

from dataclasses import replace

import pytest

from tritonlite.hardware.occupancy import resident_ctas
from tritonlite.hook.policy import Resources, objection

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


BUSY = replace(STOCK, issue_slots=10.0)


@pytest.mark.parametrize(
    ("change", "restructured", "expected"),
    [
        ({"issue_slots": 10.3}, False, None),
        ({"issue_slots": 12.0}, False, "1.19 times as long"),
        ({"issue_slots": 12.0}, True, "1.19 times as long"),
        ({"issue_slots": 9.0, "registers": 255}, True, "every register"),
        ({"issue_slots": 9.0, "stack_bytes": 8}, True, "spills"),
        ({"issue_slots": 8.0, "resident_ctas": 1}, True, "holds 1"),
        ({"issue_slots": 4.0, "registers": 255, "stack_bytes": 8, "resident_ctas": 1}, True, None),
    ],
)
def test_the_fewer_instructions_a_candidate_saves_the_less_it_may_cost(change, restructured, expected):
    found = objection(replace(BUSY, **change), BUSY, restructured=restructured)
    assert expected in found if expected else found is None


def test_instructions_that_the_tensor_cores_hide_are_free():
    assert (
        objection(replace(STOCK, issue_slots=0.6), replace(STOCK, issue_slots=0.3), restructured=False)
        is None
    )
