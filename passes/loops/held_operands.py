"""Keeps in registers an A that every trip of a loop multiplies, as attention does its queries."""

from __future__ import annotations

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.dialects import scf, ttg
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, tensor_type
from tritonlite.layout.encodings import DotOperand, NvidiaMma
from tritonlite.passes.editing import Builder, erase, set_operands
from tritonlite.sync.running_dots import Dot


def hold_operands(loop: scf.ForOp, graph: Dependences) -> None:
    """A wgmma of 128 columns then reads a third less of shared memory."""
    for dot in loop.body.block.ops:
        if not isinstance(dot, Dot) or not isinstance(tile := dot.a.type, MemDescType):
            continue
        layout = encoding_of(dot.d.type)
        if loop.is_ancestor(dot.a.owner) or bits_of(tile) != 16 or not isinstance(layout, NvidiaMma):
            continue
        held = tensor_type(tile.shape, tile.element_type, DotOperand(0, layout, 2))
        load = Builder(loop, dot).op(ttg.LocalLoadOp, dot.a, src=dot.a, result=held)
        if graph.why_not_before(load, [loop]):
            erase(load)
        else:
            set_operands(dot, a=load.result)
