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
