"""The rules of the software pipeliner's masked regions."""

from __future__ import annotations

from tritonlite.dialects import ttg
from tritonlite.dialects.rules.base import Flaws, Place, context_rule
from tritonlite.dialects.rules.regions import ends_with, one_block, takes


@context_rule(ttg.MaskOp)
def mask(op: ttg.MaskOp, place: Place) -> Flaws:
    yield from one_block(op.region, "masked")
    yield from takes(op, op.region, (), "masked")
    yield from ends_with(op, op.region, ttg.MaskReturnOp, op.result_types)
