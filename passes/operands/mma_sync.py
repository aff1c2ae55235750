"""What `optimize` does to a loop of `mma.sync` dots that unpacks its weights."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.values.contraction import paired_ops
from tritonlite.analysis.wgmma.producers import made_for
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.passes.operands.operand_layouts import lay_out_operands, register_dots

_CONVERSIONS = arith.SIToFPOp | arith.UIToFPOp | tt.FpToFpOp


def unpacking_loops(function: Operation) -> list[scf.ForOp]:
    """Those whose dots do not feed each other. Attention has no registers to spare for a rewrite."""

    def gains(loop: scf.ForOp) -> bool:
        dots = register_dots(loop)
        casts = (op for op in loop.body.block.ops if isinstance(op, _CONVERSIONS))
        is_gemm = bool(dots) and all(isinstance(dot, tt.DotOp) for dot in dots)
        is_gemm = is_gemm and not any(op in dots for op in made_for(dots, with_b=True))
        unpacks = is_gemm and any(len(shape_of(cast.src.type)) > 1 for cast in casts)
        # In this layout, whether LLVM fuses a 16-bit product into its sum hangs on how the weights are made.
        return unpacks and not any(
            bits_of(op.results[0].type) == 16 for op in paired_ops(loop.body.block.ops)
        )

    return [op for op in function.walk() if isinstance(op, scf.ForOp) and gains(op)]


def speed_up_unpacking(loop: scf.ForOp, function: Operation, *, prefetch: bool) -> None:
    from tritonlite.passes.convert.fast_convert import convert_fast
    from tritonlite.passes.loops.scales import prefetch_scales

    lay_out_operands(loop)
    convert_fast(made_for(register_dots(loop), with_b=True))
    if prefetch:
        prefetch_scales(loop, Dependences(function))
