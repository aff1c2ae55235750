"""The `tmem-slice` pass."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32

from tritonlite.analysis.tmem.slices import objection, slice_of
from tritonlite.diagnostics import error, record, remark, warning
from tritonlite.dialects import ttng
from tritonlite.passes.base import TritonPass
from tritonlite.release.tmem import SLICES_BY_LAYOUT
from tritonlite.syntax.source import candidates_of, release_of, supports


@dataclass(frozen=True)
class TmemSlicePass(TritonPass):
    """Resolves each TMEM slice to a row and a column.

    It sets `tritonlite.row` and `tritonlite.column`, the offsets that the module's release adds to the
    address of the slice's source. A slice that the release cannot address is an error.
    """

    name = "tmem-slice"

    def run(self, module: ModuleOp) -> None:
        release = release_of(module)
        for op in module.walk():
            if not isinstance(op, ttng.TMEMSubSliceOp):
                continue
            part = slice_of(op)
            if found := objection(part, release):
                message, is_refused = found
                if is_refused:
                    error(op, message)
                    continue
                warning(op, message)
            address = part.address(release)
            if any(
                not part.refusal(other) and part.address(other) != address for other in candidates_of(module)
            ):
                supports(op, SLICES_BY_LAYOUT)  # notes that the guess of the release mattered
            op.attributes["tritonlite.row"] = IntegerAttr(address.row, i32)
            op.attributes["tritonlite.column"] = IntegerAttr(address.column, i32)
            record(op, address)
            remark(op, f"the slice starts at row {address.row}, column {address.column} of its source")
