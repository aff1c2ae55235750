"""Barriers of one CTA."""

from __future__ import annotations

from xdsl.ir import Attribute
from xdsl.irdl import prop_def, traits_def
from xdsl.parser import Parser

from tritonlite.dialects.enums import BarrierSpace
from tritonlite.dialects.traits import RENDEZVOUS
from tritonlite.release import only, since
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import INT32, PropertyRule, int_of


def _parse_spaces(parser: Parser) -> BarrierSpace:
    spaces = BarrierSpace.NONE
    while True:
        word = parser.parse_keyword_in([name.lower() for name in BarrierSpace.__members__])
        spaces |= BarrierSpace[word.upper()]
        if not parser.parse_optional_characters("|"):
            return spaces


_SPACES = PropertyRule[Attribute](
    "a set of address spaces",
    lambda found: INT32.accepts(found) and 0 <= int_of(found) <= BarrierSpace.ALL,
    INT32.wrap,
    _parse_spaces,
    lambda attr: str(BarrierSpace(int_of(attr)).name).lower(),
)


class BarrierOp(TritonOp):
    name = "ttg.barrier"
    addr_space = prop_def(_SPACES, prop_name="addrSpace")
    traits = traits_def(RENDEZVOUS, Available(since("3.7")), Syntax(" $addr_space{}"))


class LocalBarrierOp(TritonOp):
    name = "ttg.local_barrier"
    traits = traits_def(RENDEZVOUS, Available(only("3.6")), Syntax("{}"))
