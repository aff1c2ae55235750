"""`turn-scaled`: a `tl.dot_scaled` with the weights first gets its activations copied ahead."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from tritonlite.analysis.values.analysis import Values
from tritonlite.diagnostics import remark
from tritonlite.dialects import scf, tt
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.passes.editing import replace
from tritonlite.passes.ttir.base import DotPass
from tritonlite.passes.ttir.operands import is_wgmma
from tritonlite.passes.ttir.reindex import Skipped
from tritonlite.passes.ttir.stages import obstacle_in
from tritonlite.passes.ttir.writer import Writer
from tritonlite.syntax.rules import int_of


@dataclass(frozen=True)
class TurnScaledPass(DotPass[tt.DotScaledOp]):
    """Spells a scaled dot as its transpose where only A has scales, so that Triton pipelines the load of B.

    Triton turns it back, and so computes the same. But it then lays B's buffer out along K, not across,
    and only such a buffer can a `cp.async` fill from memory that is contiguous along K.
    """

    name = "turn-scaled"
    kinds = (tt.DotScaledOp,)

    num_warps: int = 4
    """Of the launch, which decides what instruction Triton uses."""

    def concerns(self, dot: tt.DotScaledOp) -> bool:
        has_one_scale = dot.a_scale is not None and dot.b_scale is None
        return has_one_scale and bits_of(dot.b.type) == 16 and isinstance(dot.parent_op(), scf.ForOp)

    def rewrite(self, dot: tt.DotScaledOp) -> bool:
        rows, columns = shape_of(dot.d.type)
        if not (is_wgmma(rows, columns, self.num_warps) and _loads_b_along_k(dot)):
            return False
        if not all(int_of(packed, 1) for packed in (dot.lhs_k_pack, dot.rhs_k_pack)):
            raise Skipped("its weights are not packed along K, which Triton forgets when it turns a dot")
        if obstacle := obstacle_in(cast(scf.ForOp, dot.parent_op())):
            raise Skipped(obstacle)
        writer = Writer(dot)
        turned = writer.make(
            tt.DotScaledOp,
            a=writer.transpose(dot.b),
            b=writer.transpose(dot.a),
            c=writer.transpose(dot.c),
            b_scale=dot.a_scale,
            a_elem_type=dot.b_elem_type,
            b_elem_type=dot.a_elem_type,
            fast_math=dot.fast_math,
        )
        remark(dot, "is spelt as its transpose, so that its second operand can be copied ahead")
        replace(dot, writer.transpose(turned))
        return True


def _loads_b_along_k(dot: tt.DotScaledOp) -> bool:
    """Through pointers, on each trip. A tile that TMA loads has the layout of its descriptor."""
    tile, axis = (dot.b.owner.src, 1) if isinstance(dot.b.owner, tt.TransOp) else (dot.b, 0)
    if not isinstance(load := tile.owner, tt.LoadOp) or load.parent is not dot.parent:
        return False
    shape = shape_of(load.ptr.type)
    return bool(shape) and Values().of(load.ptr).contiguity(shape, axis) > 1
