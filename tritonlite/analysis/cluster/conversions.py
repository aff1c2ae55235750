"""What each `ttg.convert_layout` moves, and the record of what `cta-convert` did about it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from xdsl.ir import Attribute, Operation

from tritonlite.analysis.memory.registers import register_layout
from tritonlite.dialects import ttg
from tritonlite.dialects.types import bits_of
from tritonlite.layout.conversion import ConversionPlan, plan_conversion
from tritonlite.layout.errors import LayoutError


@dataclass(frozen=True)
class Conversion:
    op: ttg.ConvertLayoutOp
    plan: ConversionPlan


class Strategy(StrEnum):
    KEPT = "kept"
    FOLDED = "folded"
    SHARED = "shared memory"
    DISTRIBUTED = "distributed shared memory"
    GLOBAL = "global scratch"


@dataclass(frozen=True)
class Decision:
    plan: ConversionPlan
    strategy: Strategy
    why: str
    buffer_bytes: int = 0
    """Per CTA, of the memory that `strategy` names."""
    rounds: int = 1

    @staticmethod
    def kept(plan: ConversionPlan, reason: str) -> Decision:
        return Decision(plan, Strategy.KEPT, f"kept, as {reason}")


def plan_between(source: Attribute, target: Attribute) -> ConversionPlan | None:
    """None where a layout is a placeholder, or the two do not fit each other."""
    try:
        return plan_conversion(register_layout(source), register_layout(target), bits_of(source))
    except LayoutError:
        return None


def conversions(root: Operation) -> tuple[Conversion, ...]:
    """Those that have a plan, in program order."""
    converts = (op for op in root.walk() if isinstance(op, ttg.ConvertLayoutOp))
    return tuple(
        Conversion(op, plan) for op in converts if (plan := plan_between(op.src.type, op.result.type))
    )
