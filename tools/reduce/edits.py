"""The ways to make a module smaller. Each keeps types right; the verifier judges the rest.

A kind of edit lists one action for each place, last place first. Any run of them may be applied together.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import cast

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    AnyFloat,
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerType,
    ModuleOp,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator

from tritonlite.dialects import cf, scf, tt, ttg, ub
from tritonlite.dialects.types import PointerType, as_tensor, element_of
from tritonlite.graphs import reached
from tritonlite.passes.editing import (
    Builder,
    erase,
    erase_dead,
    keep_results,
    move_before,
    replace,
    set_operands,
    with_results,
)
from tritonlite.syntax.fields import Arity
from tritonlite.syntax.locations import LOCATION_CLASSES
from tritonlite.syntax.op import TritonOp, schema_of
from tritonlite.syntax.source import attach_source, source_of

Edit = Callable[[], object]
Edits = Callable[[ModuleOp], Iterator[Edit]]
_StandIn = Callable[[Operation, Attribute], SSAValue]


def _ops(module: ModuleOp) -> list[Operation]:
    """Users before what they use, and an op's regions before it."""
    return list(module.walk())[:0:-1]


def _is_in_a_module(op: Operation) -> bool:
    """An earlier edit of the same run may have taken it out."""
    return op.parent is not None and isinstance(op.get_toplevel_object(), ModuleOp)


def _removable(module: ModuleOp) -> list[Operation]:
    inner = (op for op in _ops(module) if not isinstance(op, tt.FuncOp | ModuleOp))
    return [op for op in inner if not op.has_trait(IsTerminator, value_if_unregistered=False)]


def _scope_of(op: Operation) -> Operation | None:
    """The nearest op around it that it cannot see out of."""
    scope = op.parent_op()
    while scope and not scope.has_trait(IsolatedFromAbove, value_if_unregistered=False):
        scope = scope.parent_op()
    return scope


def _calls_of(function: tt.FuncOp) -> list[tt.CallOp]:
    calls = (op for op in (function.parent_op() or function).walk() if isinstance(op, tt.CallOp))
    return [call for call in calls if call.callee.string_value() == function.sym_name.data]


def _set_signature(function: tt.FuncOp, attributes: Sequence[DictionaryAttr]) -> None:
    inputs = [argument.type for argument in function.arguments]
    function.function_type = FunctionType.from_lists(inputs, function.function_type.outputs.data)
    function.arg_attrs = ArrayAttr(attributes) if any(each.data for each in attributes) else None


def _attributes_of_arguments(function: tt.FuncOp) -> list[DictionaryAttr]:
    return [DictionaryAttr(function.argument_attributes(each.index)) for each in function.arguments]


# Values that stand in for those of an op.


def _argument(op: Operation, type: Attribute) -> SSAValue:
    """Where there can be none, a poison value."""
    function = _scope_of(op)
    if not isinstance(function, tt.FuncOp) or _calls_of(function):
        return Builder(op).make(ub.PoisonOp, result=type)
    if known := next((argument for argument in function.arguments if argument.type == type), None):
        return known
    attributes, entry = _attributes_of_arguments(function), function.body.blocks[0]
    argument = entry.insert_arg(type, len(entry.args))
    _set_signature(function, [*attributes, DictionaryAttr({})])
    return argument


def _constant(number: int, op: Operation, type: Attribute) -> SSAValue:
    element = element_of(type)
    if (element is type or as_tensor(type)) and isinstance(element, IntegerType | AnyFloat):
        return Builder(op).constant(number, type)
    if as_tensor(type) and isinstance(element, PointerType):
        return Builder(op).make(tt.SplatOp, src=_argument(op, element), result=type)
    return _argument(op, type)


# Ops


def _cut(op: Operation, values: Callable[[SSAValue], SSAValue], with_producers: bool) -> None:
    if not _is_in_a_module(op):
        return
    producers = [value.owner for inner in op.walk() for value in inner.operands]
    for result in op.results:
        if result.first_use is not None:
            result.replace_all_uses_with(values(result))
    erase(op)
    if with_producers:
        erase_dead(owner for owner in producers if isinstance(owner, Operation) and _is_in_a_module(owner))


def _cuts(stand_in: _StandIn, with_producers: bool, module: ModuleOp) -> Iterator[Edit]:
    for op in _removable(module):
        yield partial(_cut, op, lambda value, op=op: stand_in(op, value.type), with_producers)


def _bypasses(module: ModuleOp) -> Iterator[Edit]:
    def bypass(op: Operation, index: int) -> None:
        _cut(op, lambda _: op.operands[index], with_producers=True)

    for op in _removable(module):
        if len(op.results) == 1:
            alike = (at for at, type in enumerate(op.operand_types) if type == op.results[0].type)
            yield from (partial(bypass, op, index) for index in alike)


def _functions(module: ModuleOp) -> Iterator[Edit]:
    def drop(function: tt.FuncOp) -> None:
        for call in _calls_of(function):
            _cut(call, lambda value, call=call: _constant(0, call, value.type), with_producers=False)
        erase(function)

    functions = [op for op in _ops(module) if isinstance(op, tt.FuncOp)]
    yield from (partial(drop, function) for function in functions if len(functions) > 1)


# Control flow


def _inline(op: Operation, region: Region) -> None:
    """The region runs once, in place of its op."""
    if not _is_in_a_module(op) or len(region.blocks) != 1:
        return
    given = list(op.operands)
    values = [given[0], *given[3:]] if isinstance(op, scf.ForOp) else given
    for argument, value in zip(region.block.args, values):
        argument.replace_all_uses_with(value)
    *body, last = region.block.ops
    for inner in body:
        move_before(op, inner)
    passed_on = list(last.operands)[isinstance(last, scf.ConditionOp) :]
    if [value.type for value in passed_on] != list(op.result_types):
        passed_on = [_constant(0, op, type) for type in op.result_types]
    replace(op, passed_on)


def _regions(module: ModuleOp) -> Iterator[Edit]:
    for op in _ops(module):
        if isinstance(op, scf.ForOp | scf.IfOp):
            yield from (partial(_inline, op, region) for region in op.regions)
        elif isinstance(op, scf.WhileOp):
            yield partial(_inline, op, op.before)
        elif isinstance(op, ttg.WarpSpecializeOp):
            yield from (partial(_inline, op, region) for region in (op.default_region, *op.partition_regions))


def _carried_values(module: ModuleOp) -> Iterator[Edit]:
    """An op is replaced as it loses a result, so each edit finds it again by its first block."""

    def drop(block: Block, index: int) -> None:
        op = block.parent_op()
        assert isinstance(op, scf.ForOp | scf.IfOp)
        if isinstance(op, scf.ForOp):
            block.args[index + 1].replace_all_uses_with(op.init_args[index])
        result = op.results[index]
        if result.first_use is not None:
            first = op.init_args[index] if isinstance(op, scf.ForOp) else _constant(0, op, result.type)
            result.replace_all_uses_with(first)
        keep_results(op, [other.index for other in op.results if other is not result])

    for op in _ops(module):
        if isinstance(op, scf.ForOp | scf.IfOp):
            yield from (
                partial(drop, op.regions[0].block, index) for index in reversed(range(len(op.results)))
            )


def _branches(module: ModuleOp) -> Iterator[Edit]:
    def take(branch: cf.CondBranchOp, side: int) -> None:
        if not _is_in_a_module(branch) or (region := branch.parent_region()) is None:
            return
        values = list(schema_of(cf.CondBranchOp).split(branch).values())[1 + side]
        jump = cf.BranchOp.create(operands=values, successors=[branch.successors[side]])
        replace(branch, jump)
        live = reached([region.blocks[0]], lambda block: block.last_op.successors if block.last_op else ())
        for block in [block for block in region.blocks if block not in live]:
            region.detach_block(block).drop_all_references()

    branches = (op for op in _ops(module) if isinstance(op, cf.CondBranchOp))
    yield from (partial(take, branch, side) for branch in branches for side in (0, 1))


def _jumps(module: ModuleOp) -> Iterator[Edit]:
    def join(jump: cf.BranchOp) -> None:
        block = jump.dest
        for argument, value in zip(block.args, jump.operands):
            argument.replace_all_uses_with(value)
        for op in list(block.ops):
            move_before(jump, op)
        erase(jump)
        cast(Region, block.parent).detach_block(block)

    jumps = (op for op in _ops(module) if isinstance(op, cf.BranchOp))
    yield from (
        partial(join, jump) for jump in jumps if jump.dest.predecessors() == (jump.parent,) != (jump.dest,)
    )


# What is left around the ops


def _optional_operands(module: ModuleOp) -> Iterator[Edit]:
    for op in _removable(module):
        if isinstance(op, TritonOp):
            schema = schema_of(type(op))
            values = schema.split(op)
            for field in reversed(schema.operands):
                if field.arity is Arity.OPTIONAL and values[field.name]:
                    yield partial(set_operands, op, **{field.name: None})


def _unused_arguments(module: ModuleOp) -> Iterator[Edit]:
    def drop(op: Operation, entries: list[Block], index: int) -> None:
        attributes = _attributes_of_arguments(op) if isinstance(op, tt.FuncOp) else []
        for entry in entries:
            entry.erase_arg(entry.args[index])
        for giver in _calls_of(op) if isinstance(op, tt.FuncOp) else [op]:
            giver.operands = [*giver.operands[:index], *giver.operands[index + 1 :]]
        if isinstance(op, tt.FuncOp):
            _set_signature(op, [*attributes[:index], *attributes[index + 1 :]])

    for op in _ops(module):
        if isinstance(op, tt.FuncOp | ttg.WarpSpecializeOp):
            regions = op.regions if isinstance(op, tt.FuncOp) else op.partition_regions
            entries = [region.blocks[0] for region in regions if region.blocks]
            for index, group in reversed(list(enumerate(zip(*(entry.args for entry in entries))))):
                if all(argument.first_use is None for argument in group):
                    yield partial(drop, op, entries, index)


def _returned_values(module: ModuleOp) -> Iterator[Edit]:
    def drop(function: tt.FuncOp, index: int) -> None:
        signature = function.function_type
        kept = [other for other in range(len(signature.outputs)) if other != index]
        for call in _calls_of(function):
            if (result := call.results[index]).first_use is not None:
                result.replace_all_uses_with(_constant(0, call, result.type))
            with_results(call, call.operands, kept)
        for last in (block.last_op for block in function.body.blocks):
            if isinstance(last, tt.ReturnOp):
                last.operands = [last.operands[other] for other in kept]
        outputs = [signature.outputs.data[other] for other in kept]
        function.function_type = FunctionType.from_lists(function.function_type.inputs.data, outputs)
        function.res_attrs = None

    for op in _ops(module):
        if isinstance(op, tt.FuncOp):
            yield from (partial(drop, op, index) for index in reversed(range(len(op.function_type.outputs))))


def _attributes(module: ModuleOp) -> Iterator[Edit]:
    for op in _ops(module):
        yield from (partial(op.attributes.pop, key) for key in op.attributes if isinstance(op, TritonOp))
        if isinstance(op, tt.FuncOp) and op.arg_attrs:
            yield partial(op.properties.pop, "arg_attrs")


def _locations(module: ModuleOp) -> Iterator[Edit]:
    def drop() -> None:
        for op in module.walk():
            arguments = (each for region in op.regions for block in region.blocks for each in block.args)
            for located in (op, *arguments):
                located.location = UNKNOWN_LOC
        source = source_of(module)
        aliases = [alias for alias in source.aliases if type(alias.value) not in LOCATION_CLASSES]
        attach_source(module, dataclasses.replace(source, aliases=aliases))

    yield drop


KINDS_OF_EDIT: dict[str, Edits] = {
    "dropped the locations": _locations,
    "dropped functions": _functions,
    "replaced ops, and what fed them, by zeros": partial(_cuts, partial(_constant, 0), True),
    "ran a region once in place of its op": _regions,
    "dropped carried values": _carried_values,
    "dropped returned values": _returned_values,
    "took one side of a branch": _branches,
    "joined blocks": _jumps,
    "replaced ops by one of their operands": _bypasses,
    "dropped optional operands": _optional_operands,
    "replaced ops by ones": partial(_cuts, partial(_constant, 1), False),
    "replaced ops by arguments": partial(_cuts, _argument, False),
    "dropped arguments": _unused_arguments,
    "dropped attributes": _attributes,
}
"""Those that gain most come first."""
