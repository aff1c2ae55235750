"""`operand-layouts`: weights are unpacked by the threads that hand them to the tensor cores."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.dependence.contacts import Contacts
from tritonlite.analysis.wgmma.producers import AnyDot, made_for
from tritonlite.diagnostics import remark
from tritonlite.dialects import scf, tt, ttg
from tritonlite.dialects.types import encoding_of
from tritonlite.ir.flow import functions
from tritonlite.ir.target import cluster_size
from tritonlite.layout.encodings import DotOperand, NvidiaMma
from tritonlite.passes.base import TritonPass
from tritonlite.passes.operands.relayout import Roundings, converted_source, remove_conversion
from tritonlite.passes.operands.swizzle import reswizzle
from tritonlite.syntax.nesting import enclosing


@dataclass(frozen=True)
class OperandLayoutsPass(TritonPass):
    """Computes the register operands of a loop's dots in the dots' own layout, straight from shared memory.

    It then swizzles the buffers that they come from, so that those loads meet the fewest bank conflicts.
    """

    name = "operand-layouts"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            loops = [op for op in function.walk() if isinstance(op, scf.ForOp)]
            if sum(map(lay_out_operands, loops)):
                from tritonlite.passes.hazards.repair import repair_hazards

                repair_hazards(function)  # a conversion may have been all that held an operand back


def register_dots(loop: scf.ForOp) -> list[AnyDot]:
    """Those in its body whose A the tensor cores take from registers."""

    def is_in_registers(dot: AnyDot) -> bool:
        held = encoding_of(dot.a.type)
        return isinstance(held, DotOperand) and isinstance(held.parent, NvidiaMma)

    dots = (op for op in loop.body.block.ops if isinstance(op, AnyDot))
    return list(filter(is_in_registers, dots)) if cluster_size(loop) == 1 else []


def lay_out_operands(loop: scf.ForOp) -> bool:
    """Returns whether anything changed."""
    if not (dots := register_dots(loop)):
        return False
    with_b, changed = all(isinstance(dot, tt.DotOp) for dot in dots), False
    roundings, contacts = Roundings(loop.body.block), Contacts(enclosing(loop, tt.FuncOp) or loop)
    makers = made_for(dots, with_b=with_b)
    # `dot_scaled` converts only its scales, and it is slower for each thread to load its own.
    for op in () if any(isinstance(op, ttg.Fp4ToFpOp) for op in makers) else reversed(makers):
        if op.parent is not None and converted_source(op) and remove_conversion(op, roundings, contacts):
            remark(op, "removed this layout conversion: its source is now computed in the dot's layout")
            changed = True
    loads = [op for op in made_for(dots, with_b=with_b) if isinstance(op, ttg.LocalLoadOp)]
    return sum(map(reswizzle, loads)) > 0 or changed
