"""Ordinary loads, stores and wgmmas whose data lies in the shared memory of another CTA."""

from __future__ import annotations

from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.cluster.stock import divided_differently
from tritonlite.analysis.memory.registers import tensor_and_buffer
from tritonlite.checks.rule import Rule
from tritonlite.dialects import tt, ttng
from tritonlite.dialects.rules.layouts import layout_of
from tritonlite.dialects.types import encoding_of
from tritonlite.ir.target import cluster_size
from tritonlite.layout.conversion import INSIDE_CTA
from tritonlite.layout.gf2 import Span
from tritonlite.layout.linear import BLOCK, OFFSET
from tritonlite.layout.queries import cga_of
from tritonlite.release.execution import NEEDS_EQUAL_CTA_LAYOUTS
from tritonlite.syntax.source import release_of

ACROSS_CTAS = Rule(
    "shared-across-ctas", "convert the tensor first, to a layout whose CTAs divide it as the buffer's do"
)


def check(function: tt.FuncOp) -> None:
    if cluster_size(function) == 1:
        return
    ops = list(function.walk())
    has_barrier = any(isinstance(op, ttng.ClusterBarrierOp | ttng.ClusterWaitOp) for op in ops)
    for op in ops:
        if sides := tensor_and_buffer(op):
            _check_access(op, sides[0].type, sides[1].type, has_barrier)
    check_dots(function)


def _check_access(op: Operation, tensor: Attribute, buffer: Attribute, has_barrier: bool) -> None:
    if divided_differently(tensor, buffer) and (release := release_of(op)).has(NEEDS_EQUAL_CTA_LAYOUTS):
        cause = f"the CTAs divide the tensor and the buffer differently, which Triton {release} cannot lower"
        ACROSS_CTAS.report(op, cause, fix="run --optimize or --cta-convert")
    elif not has_barrier and _leaves_its_cta(tensor, buffer):
        cause = "this reaches another CTA's shared memory, and Triton adds no cluster barrier for it"
        ACROSS_CTAS.report(op, cause, certain=False)


def _leaves_its_cta(tensor: Attribute, buffer: Attribute) -> bool:
    held, stored = layout_of(tensor), layout_of(buffer)
    if held is None or stored is None or held.shape != stored.shape:
        return False
    shifts = (ours ^ theirs for ours, theirs in zip(held.images(BLOCK), stored.images(BLOCK)))
    own = Span(stored.images(OFFSET))
    return not all(image in own for image in (*held.images(*INSIDE_CTA), *shifts))


def check_dots(function: tt.FuncOp) -> None:
    for op in function.walk():
        if isinstance(op, ttng.WarpGroupDotOp):
            _check_operands(op)


def _check_operands(op: ttng.WarpGroupDotOp) -> None:
    """A CTA multiplies its own rows of A by its own columns of B, along all of K."""
    for name, operand, axis, side in (("A", op.a, 0, "rows"), ("B", op.b, 1, "columns")):
        if any(_steps(operand, 1 - axis)):
            how, fix = f"{name} along K", f"all of {name}'s K"
        elif _steps(operand, axis) != _steps(op.d, axis):
            how, fix = f"{name}'s {side} unlike the result's", f"the {side} of {name} that its result has"
        else:
            continue
        cause = f"the CTAs divide {how}, and a wgmma reads only its own CTA's memory"
        ACROSS_CTAS.report(op, cause, fix=f"give each CTA {fix}, or use num_ctas=1")


def _steps(tile: SSAValue, axis: int) -> list[int]:
    """Along one axis, for each bit of a CTA's number."""
    encoding = encoding_of(tile.type)
    return [step[axis - 2] for step in cga_of(encoding)] if encoding else []
