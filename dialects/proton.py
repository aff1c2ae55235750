"""The marks that Triton's profiler puts into a kernel while it instruments."""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation
from xdsl.irdl import operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind

from tritonlite.dialects.constraints import INT_LIKE
from tritonlite.dialects.traits import MemorySpace
from tritonlite.release import since
from tritonlite.syntax.form import Directive, Parsed, Syntax
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import FLAG, STRING


class _WritesTheProfile(MemoryEffect):
    """It orders none of the kernel's own accesses, so a profiled kernel is rewritten as the plain one is."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.WRITE, None, MemorySpace("profile"))}


def _parse_edge(parser: Parser, parsed: Parsed) -> None:
    if parser.parse_keyword_in(("start", "end")) == "start":
        parsed.properties["isStart"] = UnitAttr()


_EDGE = Directive(
    _parse_edge,
    lambda printer, op, _: printer.print_string("start" if "isStart" in op.properties else "end"),
    ("isStart",),
)


class RecordOp(TritonOp):
    name = "proton.record"
    is_start = opt_prop_def(FLAG, prop_name="isStart")
    scope = prop_def(STRING, prop_name="name")
    traits = traits_def(_WritesTheProfile(), Syntax(" &edge $scope{}", edge=_EDGE))


class AllocateEventOp(TritonOp):
    name = "proton.allocate_event"
    event = result_def(INT_LIKE)
    scope = prop_def(STRING, prop_name="name")
    traits = traits_def(_WritesTheProfile(), Available(since("3.8")), Syntax(" $scope{} : @event"))


class EventOp(TritonOp):
    name = "proton.event"
    event = operand_def(INT_LIKE)
    is_start = opt_prop_def(FLAG, prop_name="isStart")
    traits = traits_def(
        _WritesTheProfile(), Available(since("3.8")), Syntax(" &edge $event{} : @event", edge=_EDGE)
    )
