"""The rules of functions, returns and calls. The verifier looks a call's symbol up."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.dialects import tt
from tritonlite.dialects.rules.base import Flaws, Place, context_rule, matching_types, rule
from tritonlite.dialects.rules.regions import ends_with, takes
from tritonlite.dialects.tt.program import VISIBILITIES
from tritonlite.syntax.rules import ints_of
from tritonlite.wording import counted


@rule(tt.FuncOp)
def signature(op: tt.FuncOp, place: Place) -> Flaws:
    if op.sym_visibility is not None and op.sym_visibility.data not in VISIBILITIES:
        yield f"has the visibility '{op.sym_visibility.data}', which is not public, private or nested"
    sides = (
        ("argument", op.arg_attrs, op.function_type.inputs),
        ("result", op.res_attrs, op.function_type.outputs),
    )
    for noun, dictionaries, types in sides:
        if dictionaries is not None and len(dictionaries) != len(types):
            yield f"has {counted(len(types), noun)}, but attributes for {len(dictionaries)}"


@context_rule(tt.FuncOp)
def body(op: tt.FuncOp, place: Place) -> Flaws:
    if op.body.blocks:
        yield from takes(op, op.body, op.function_type.inputs.data, "body")
        yield from ends_with(op, op.body, tt.ReturnOp, op.function_type.outputs.data)
    elif op.is_public:
        yield "is a declaration with no body, so it cannot have public visibility"


def call_flaws(op: tt.CallOp, callee: Operation | None) -> Flaws:
    if not isinstance(callee, tt.FuncOp):
        yield f"calls {op.callee}, which is not a function of this module"
    else:
        inputs, outputs = callee.function_type.inputs.data, callee.function_type.outputs.data
        yield from matching_types(op, op.operand_types, inputs, "operand", f"the callee {op.callee} takes")
        yield from matching_types(op, op.result_types, outputs, "result", f"the callee {op.callee} returns")


@rule(tt.PrintOp)
def printing(op: tt.PrintOp, place: Place) -> Flaws:
    if len(ints_of(op.is_signed)) < len(op.args):
        yield f"prints {counted(len(op.args), 'value')}, but isSigned has {len(ints_of(op.is_signed))}"
