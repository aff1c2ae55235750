"""About how many instructions each thread issues for an op's arithmetic."""

from __future__ import annotations

from xdsl.dialects.builtin import Float64Type, IntegerType
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout, renames_registers
from tritonlite.analysis.values.analysis import Values
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.traits import Elementwise, class_has, memory_of
from tritonlite.dialects.types import bits_of, element_of
from tritonlite.hardware.throughput import f64_slowdown
from tritonlite.layout.linear import LANE, REGISTER
from tritonlite.layout.positions import position_of_basis
from tritonlite.syntax.rules import int_of

_SPECIAL = "exp exp2 log log2 sqrt rsqrt divf approx_divf precise_divf precise_sqrt"
_LIBRARY = "sin cos erf tanh remf extern_elementwise"
_INSTRUCTIONS = {
    **dict.fromkeys(_SPECIAL.split(), (6, 30)),
    **dict.fromkeys(_LIBRARY.split(), (20, 50)),
    **dict.fromkeys(["divsi", "divui", "remsi", "remui"], (20, 60)),
    **dict.fromkeys(["extf", "truncf", "sitofp", "uitofp", "fptosi", "fptoui"], (1, 4)),
    **dict.fromkeys(["extsi", "extui", "trunci"], (1, 1)),
    "muli": (1, 4),
}
"""For one element, in 32 bits and in 64. A slow unit's instruction counts for the slots that it blocks."""
_BY_A_CONSTANT = (3, 10)
_SHUFFLE = 3


def is_f64(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), Float64Type)


def is_i64(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), IntegerType) and bits_of(value.type) == 64


def instructions(op: Operation, values: Values, capability: int, *, narrowed: bool = False) -> float:
    """With `narrowed`, as if the op worked on 32 bits."""
    if isinstance(op, tt.ReduceOp | tt.ScanOp) and (layout := known_layout(op.operands[0].type)):
        axis, held = int_of(op.axis), layout.without_zero_bases(REGISTER)
        folded, shuffles = (sum(basis[axis] > 0 for basis in held.bases[unit]) for unit in (REGISTER, LANE))
        steps = held.in_size(REGISTER) + _SHUFFLE * shuffles * (held.in_size(REGISTER) >> folded)
        return steps * (len(op.regions[0].block.ops) - 1)
    is_elementwise = class_has(op.__class__, Elementwise) or isinstance(op, ttg.Fp4ToFpOp)
    if not is_elementwise or not op.results or renames_registers(op) or memory_of(op.results[0].type):
        return 0
    name, sides = op.name.partition(".")[2], (*op.operands, *op.results)
    costs = _INSTRUCTIONS.get(name, (1, 2))
    if name.startswith(("div", "rem")) and name.endswith("i") and arith.constant_value(op.operands[1]):
        costs = _BY_A_CONSTANT
    each = costs[not narrowed and any(map(is_i64, sides))]
    if not narrowed and any(map(is_f64, sides)):
        each = costs[1] * f64_slowdown(capability) / (1 if name in _INSTRUCTIONS else 2)
    if isinstance(op, tt.ElementwiseInlineAsmOp):
        each = max(op.asm_string.data.count(";"), 1) / max(int_of(op.packed_element), 1)
    return each * _computed_elements(op.results[0], values)


def _computed_elements(value: SSAValue, values: Values) -> int:
    """Elements that are equal, or that differ by a constant, are computed once."""
    if (layout := known_layout(value.type)) is None:
        return 1
    rest = values.of(value).rest_bits
    return 1 << sum(bool(position_of_basis(basis, layout.shape) & rest) for basis in layout.bases[REGISTER])
