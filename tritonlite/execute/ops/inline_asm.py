"""Inline PTX: which thread holds which elements."""

from __future__ import annotations

from math import prod

import numpy as np
from xdsl.ir import Attribute

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.types import shape_of
from tritonlite.execute.addressing import WARP_LANES, element_indices
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.local_memory import View
from tritonlite.execute.numerics import Array, as_unsigned, unsigned_type
from tritonlite.execute.ops.raw_memory import Cluster, shared_address
from tritonlite.execute.ops.views import first_byte
from tritonlite.execute.ptx.syntax import parse_ptx
from tritonlite.execute.ptx.threads import Threads, run_elementwise, run_registers
from tritonlite.execute.ptx.warps import COLLECTIVES
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value
from tritonlite.layout.encodings import Shape
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP
from tritonlite.syntax.rules import int_of


def elements_by_thread(type: Attribute, ctas: int) -> Array:
    """Indexed by CTA, warp, lane and register. A scalar has one copy for each CTA."""
    layout = known_layout(type)
    if layout is None:
        count = prod(shape_of(type))
        return np.broadcast_to(np.arange(count), (ctas, 1, 1, count))
    indices = element_indices(layout, BLOCK, WARP, LANE, REGISTER)
    return indices[np.arange(ctas) % len(indices)]


def _collected(shape: Shape, elements: Array, data: Array, taint: Array) -> Value:
    """A tensor from the threads' registers. Copies of an element must agree, as in any valid kernel."""
    whole, marks = np.zeros(prod(shape), data.dtype), np.zeros(prod(shape), np.uint8)
    whole[elements] = data
    if taint.any():
        np.maximum.at(marks, elements, taint)
    if (
        elements.size > whole.size
        and ((as_unsigned(whole)[elements] != as_unsigned(data)) & (marks[elements] == 0)).any()
    ):
        raise Unsupported("inline PTX that gives different results to the copies of one element")
    return Value(whole.reshape(shape), marks.reshape(shape) if marks.any() else None)


def _tells_lanes_apart(text: str) -> bool:
    return "%laneid" in text or any(instruction.opcode in COLLECTIVES for instruction in parse_ptx(text))


@executes(tt.ElementwiseInlineAsmOp)
def elementwise_asm(op: tt.ElementwiseInlineAsmOp, partition: Partition) -> list[Runtime]:
    pack, type = int_of(op.packed_element), op.outputs[0].type
    operands = [partition.value(operand) for operand in op.args]
    shape, elements = shape_of(type), elements_by_thread(type, partition.program.ctas)
    if not shape and (shape := np.broadcast_shapes(*(operand.data.shape for operand in operands))):
        # The asm is in the region of a reduction, which runs on whole arrays. Each element is a thread's.
        operands = [operand.moved(lambda array: np.broadcast_to(array, shape)) for operand in operands]
        elements = np.arange(prod(shape)).reshape(1, -1, 1, 1)
    elif not shape and _tells_lanes_apart(op.asm_string.data):
        elements = elements.repeat(WARP_LANES, axis=2)
    registers = elements.shape[-1]
    # Triton pads a last group that is short.
    padded = np.pad(elements, [(0, 0)] * 3 + [(0, -registers % pack)], mode="edge")
    taint = np.zeros(padded.size // pack, np.uint8)
    for operand in operands:
        if operand.taint is not None:
            taint = np.maximum(taint, operand.taint.ravel()[padded].reshape(-1, pack).max(axis=1))
    cluster = Cluster(op, partition, (*padded.shape[:3], padded.shape[3] // pack), taint)
    inputs = [operand.data.ravel()[padded].ravel() for operand in operands]
    dtypes = [dtype_of(result.type) for result in op.outputs]
    threads = Threads(len(taint), cluster)
    outputs = run_elementwise(op.asm_string.data, op.constraints.data, pack, inputs, dtypes, threads)
    marks = cluster.taint.repeat(pack).reshape(padded.shape)[..., :registers]
    return [
        _collected(shape, elements, output.reshape(padded.shape)[..., :registers], marks)
        for output in outputs
    ]


@executes(ttg.InlineAsmOp)
def per_thread_asm(op: ttg.InlineAsmOp, partition: Partition) -> list[Runtime]:
    """Each register of each tensor is an operand of its own."""
    ctas = partition.program.ctas
    grid = (ctas, partition.warps, WARP_LANES)

    def by_register(type: Attribute) -> Array:
        elements = elements_by_thread(type, ctas)
        return np.broadcast_to(elements, (*grid, elements.shape[-1])).reshape(prod(grid), -1).T

    inputs: list[Array] = []
    taint = np.zeros(prod(grid), np.uint8)
    for name, operand in zip(op.args, partition.passed_on(op.args)):
        if isinstance(operand, View):
            address = shared_address(partition, operand.buffer, first_byte(operand, ctas))
            inputs.append(np.full(prod(grid), address, np.uint64))
        else:
            value, elements = partition.value(name), by_register(name.type)
            inputs.extend(as_unsigned(value.data).ravel()[elements].astype(np.uint64))
            taint = np.maximum(taint, value.marks().ravel()[elements].max(axis=0))
    cluster = Cluster(op, partition, (*grid, 1), taint)
    layouts = [by_register(result.type) for result in op.outputs]
    threads = Threads(len(taint), cluster)
    words = iter(
        run_registers(op.asm_string.data, op.constraints.data, inputs, sum(map(len, layouts)), threads)
    )
    results: list[Runtime] = []
    for result, elements in zip(op.outputs, layouts):
        dtype = dtype_of(result.type)
        data = np.stack([next(words) for _ in elements]).astype(unsigned_type(dtype.itemsize)).view(dtype)
        marks = np.broadcast_to(cluster.taint, data.shape)
        results.append(_collected(shape_of(result.type), elements, data, marks))
    return results
