"""Keeps in registers an A that every trip of a loop multiplies, as attention does its queries."""

from __future__ import annotations

from math import prod

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.memory.views import view_root
from tritonlite.dialects import scf, ttg
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, memdesc, tensor_type
from tritonlite.ir.target import warp_size, warps_at
from tritonlite.layout.encodings import DotOperand, NvidiaMma
from tritonlite.passes.editing import Builder, erase, set_operands
from tritonlite.sync.running_dots import Dot


def hold_operands(loop: scf.ForOp, graph: Dependences, spare_registers: int) -> None:
    """A wgmma of 128 columns then reads a third less of shared memory."""
    for dot in loop.body.block.ops:
        if not isinstance(dot, Dot) or not isinstance(tile := dot.a.type, MemDescType):
            continue
        layout, registers = encoding_of(dot.d.type), prod(tile.shape) // (2 * warps_at(dot) * warp_size(dot))
        if loop.is_ancestor(dot.a.owner) or bits_of(tile) != 16 or registers > spare_registers:
            continue
        if not isinstance(layout, NvidiaMma) or layout.warps_per_cta[0] != warps_at(dot):
            continue
        held = tensor_type(tile.shape, tile.element_type, DotOperand(0, layout, 2))
        load = Builder(loop, dot).op(ttg.LocalLoadOp, dot.a, src=dot.a, result=held)
        if memdesc(view_root(dot.a)).mutable and graph.why_not_before(load, [loop]):
            erase(load)
        else:
            set_operands(dot, a=load.result)
            spare_registers -= registers
