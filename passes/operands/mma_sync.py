"""What `optimize` does to a loop of `mma.sync` dots that unpacks its weights."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.analysis.producers import made_for
from tritonlite.analysis.wgmma_motion import Facts
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.types import shape_of
from tritonlite.passes.operands.operand_layouts import lay_out_operands, register_dots


def unpacking_loops(function: Operation) -> list[scf.ForOp]:
    """Those that only accumulate. Attention has no registers to spare for a rewrite."""

    def unpacks(loop: scf.ForOp) -> bool:
        dots = register_dots(loop)
        casts = (op for op in loop.body.block.ops if isinstance(op, arith.SIToFPOp | arith.UIToFPOp))
        is_gemm = bool(dots) and all(isinstance(dot, tt.DotOp) and dot.c in loop.iter_args for dot in dots)
        return is_gemm and any(len(shape_of(cast.src.type)) > 1 for cast in casts)

    return [op for op in function.walk() if isinstance(op, scf.ForOp) and unpacks(op)]


def speed_up_unpacking(loop: scf.ForOp, function: Operation, *, prefetch: bool) -> None:
    from tritonlite.passes.fast_convert import convert_fast
    from tritonlite.passes.wgmma.scales import prefetch_scales

    lay_out_operands(loop)
    convert_fast(made_for(register_dots(loop), with_b=True))
    if prefetch:
        prefetch_scales(loop, Facts(function))
