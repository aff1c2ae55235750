"""The `tma-block-shape` pass."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, ModuleOp, i32, i64

from tritonlite.analysis.tma import tma_copies
from tritonlite.checks import hazards, tma
from tritonlite.diagnostics import record, remark
from tritonlite.ir.flow import functions
from tritonlite.layout.tma_messages import Message
from tritonlite.passes.base import TritonPass
from tritonlite.wording import counted, extents

_LISTED_MESSAGES = 16


@dataclass(frozen=True)
class TmaBlockShapePass(TritonPass):
    """Infers the box of each TMA copy, and checks the copy against the rules of tensor maps.

    It sets `tritonlite.box`, the tensor map's extents with the outermost first, and `tritonlite.messages`,
    the number of bulk-copy instructions in each CTA.
    """

    name = "tma-block-shape"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            copies = tma_copies(function)
            tma.check(function, before_legalizing=True)
            if copies:
                hazards.check_expected_bytes(function)
            for copy in copies:
                if copy.box is None or copy.messages is None:
                    remark(copy.op, f"no box: {copy.error}")
                    continue
                copy.op.attributes["tritonlite.box"] = DenseArrayBase.from_list(i64, copy.box)
                messages = IntegerAttr(copy.messages, i32, truncate_bits=True)
                copy.op.attributes["tritonlite.messages"] = messages
                record(copy.op, copy)
                summary = f"box {extents(copy.box)}, in {counted(copy.messages, 'message')} per CTA"
                listed = copy.message_list() if 1 < copy.messages <= _LISTED_MESSAGES else ()
                remark(copy.op, "; ".join([summary, *(_route(found) for found in listed if found.cta == 0)]))


def _route(message: Message) -> str:
    same = message.unpacked_coords == message.coords
    unpacked = "" if same else f" ({list(message.unpacked_coords)} unpacked)"
    return f"element {list(message.coords)}{unpacked} is at byte {message.shared_offset}"
