"""The one way to change IR: building ops, and putting them in, replacing them and taking them out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from xdsl.dialects.builtin import FunctionType, i32
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.traits import IsTerminator, MemoryEffectKind

from tritonlite.analysis.values.integers import HINTS, NEUTRAL
from tritonlite.diagnostics import inherit_location
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.traits import class_has, effects_of, is_pure
from tritonlite.dialects.types import element_of
from tritonlite.syntax.names import take_name
from tritonlite.syntax.op import TritonOp, schema_of
from tritonlite.syntax.unchecked import retype

_Op = TypeVar("_Op", bound=Operation)
_Kind = TypeVar("_Kind", bound=TritonOp)


def _block_of(anchor: Operation) -> Block:
    if anchor.parent is None:
        raise ValueError(f"nothing can be put beside this '{anchor.name}', which is in no block")
    return anchor.parent


def op_after(owner: Operation | Block) -> Operation:
    """The first op that can use the values of `owner`."""
    following = owner.first_op if isinstance(owner, Block) else owner.next_op
    assert following is not None
    return following


def insert_before(anchor: Operation, op: _Op) -> _Op:
    _block_of(anchor).insert_op_before(op, anchor)
    return op


def insert_after(anchor: Operation, op: _Op) -> _Op:
    _block_of(anchor).insert_op_after(op, anchor)
    return op


def move_before(anchor: Operation, op: _Op) -> _Op:
    op.detach()
    return insert_before(anchor, op)


def copy_of(
    op: _Op, operands: Sequence[SSAValue], types: Sequence[Attribute], regions: Sequence[Region] = ()
) -> _Op:
    """In no block yet. It has the properties, attributes and location of `op`."""
    properties, attributes = dict(op.properties), dict(op.attributes)
    new = op.create(
        operands=operands, result_types=types, properties=properties, attributes=attributes, regions=regions
    )
    inherit_location(new, op)
    return new


class Builder:
    """Puts new ops before an op, or last in a block but for its terminator.

    They take the location of `cause`. `make`, `constant` and `copy` give the same op for the same
    arguments; `make` only if it is pure.
    """

    def __init__(self, place: Operation | Block, cause: Operation | None = None) -> None:
        if (cause := cause or (place if isinstance(place, Operation) else place.parent_op())) is None:
            raise ValueError("a builder for a block that is in no op needs a cause")
        self.place, self.cause = place, cause
        self._made: dict[Hashable, Operation] = {}

    def add(self, op: _Op) -> _Op:
        if isinstance(self.place, Operation):
            return insert_before(self.place, op)
        if (last := self.place.last_op) and class_has(last.__class__, IsTerminator):
            return insert_before(last, op)
        self.place.add_op(op)
        return op

    def op(self, kind: type[_Kind], like: SSAValue | str | None = None, /, **fields: Any) -> _Kind:
        """From the fields of `kind.make`. `like` is a name, or a value that lends its name and location."""
        is_value = isinstance(like, SSAValue)
        op = kind.make(like.owner if is_value and isinstance(like.owner, Operation) else self.cause, **fields)
        for result in op.results if like else ():
            result.name_hint = like.name_hint if is_value else like
        return self.add(op)

    def make(self, kind: type[TritonOp], like: SSAValue | str | None = None, /, **fields: Any) -> SSAValue:
        if not schema_of(kind).results:
            raise TypeError(f"{kind.__name__} has no result; build it with 'op'")
        return self.make_all(kind, like, **fields)[0]

    def make_all(
        self, kind: type[TritonOp], like: SSAValue | str | None = None, /, **fields: Any
    ) -> Sequence[SSAValue]:
        """The results of such an op."""
        key = (
            kind,
            *fields,
            *(tuple(cast(list[Any], v)) if isinstance(v, list) else v for v in fields.values()),
        )
        op = self._once(key, lambda: self.op(kind, like, **fields))
        if not is_pure(op):
            del self._made[key]
        return op.results

    def constant(self, number: int | float, type: Attribute = i32) -> SSAValue:
        """A scalar, or a splat."""
        key = (repr(number), type)  # which tells 0.0 from -0.0
        return self._once(key, lambda: self.add(arith.ConstantOp.of(number, type, self.cause))).results[0]

    def cast(self, kind: type[TritonOp], value: SSAValue, element: Attribute) -> SSAValue:
        """Nothing is built if `value` has that element type."""
        return value if element_of(value.type) == element else self.make(kind, src=value, element=element)

    def binary(
        self, kind: type[TritonOp], lhs: SSAValue | int, rhs: SSAValue | int, like: str | None = None
    ) -> SSAValue:
        """A number takes the type of the other side. Nothing is built for `x + 0`, `x * 1` and their like."""
        number = rhs if isinstance(rhs, int) else arith.constant_value(rhs)
        if isinstance(lhs, SSAValue) and kind in NEUTRAL and number == NEUTRAL[kind]:
            return lhs
        type = next(side.type for side in (lhs, rhs) if not isinstance(side, int))
        lhs, rhs = (self.constant(side, type) if isinstance(side, int) else side for side in (lhs, rhs))
        return self.make(kind, like, lhs=lhs, rhs=rhs)

    def copy(self, op: Operation, operands: Sequence[SSAValue], types: Sequence[Attribute]) -> Operation:
        """`op` on operands of other shapes. Triton's hints are left out, since they describe the old ones."""

        def copied() -> Operation:
            new = copy_of(op, operands, types, [region.clone() for region in op.regions])
            new.attributes = {name: value for name, value in op.attributes.items() if name not in HINTS}
            for result, old in zip(new.results, op.results):
                result.name_hint = old.name_hint
            return self.add(new)

        return self._once((op, *operands, *types), copied)

    def clone(self, op: _Op, values: dict[SSAValue, SSAValue] | None = None) -> _Op:
        """A deep copy with the locations of `op`. It reads through `values`, and adds its own to them."""
        return self.add(op.clone(values))

    def only_if(self, condition: SSAValue) -> Builder:
        """Builds an `scf.if` with no results, and gives the builder for what it holds."""
        end = scf.YieldOp.make(self.cause)
        self.op(scf.IfOp, condition=condition, regions=[Region(Block([end])), Region()])
        return Builder(end, self.cause)

    def _once(self, key: Hashable, build: Callable[[], Operation]) -> Operation:
        if (op := self._made.get(key)) is None or op.parent is None:
            op = self._made[key] = build()
        return op


def twin_of(op: _Op) -> _Op:
    """A deep copy that prints as `op` does. It is in no block yet."""
    values: dict[SSAValue, SSAValue] = {}
    twin = op.clone(values)
    for old, new in values.items():
        take_name(new, old)
    return twin


def replace(old: Operation, new: Operation | SSAValue | Sequence[SSAValue]) -> None:
    """Erases `old`. A new op is put in its place and takes its names, so that its users print unchanged."""
    if isinstance(new, Operation):
        if new.parent is None:
            insert_before(old, new)
        for result, replaced in zip(new.results, old.results):
            take_name(result, replaced)
        new = new.results
    for result, value in zip(old.results, [new] if isinstance(new, SSAValue) else new, strict=True):
        hint = value.name_hint
        result.replace_all_uses_with(value)
        if hint is None:
            value.name_hint = None  # xDSL would rename the survivor
    erase(old)


def set_operands(op: TritonOp, **fields: SSAValue | Sequence[SSAValue] | None) -> None:
    """By field name. A field may change its length."""
    schema = schema_of(op.__class__)
    groups = {name: list(values) for name, values in schema.split(op).items()}
    groups |= {name: schema.maker.operand_values(name, given) for name, given in fields.items()}
    op.operands = [value for field in schema.operands for value in groups[field.name]]
    op.properties.update(schema.segments(groups))


def swap_operand(op: Operation, old: SSAValue, new: SSAValue) -> None:
    """The first that is `old`."""
    op.operands[list(op.operands).index(old)] = new


def set_properties(op: TritonOp, **fields: Any) -> None:
    """By field name, and as plain values. None takes one away."""
    for name, given in fields.items():
        key, value = schema_of(op.__class__).maker.property_entry(name, given)
        if value is None:
            op.properties.pop(key, None)
        else:
            op.properties[key] = value


class Carried(NamedTuple):
    """A value that goes round a loop: `argument` inside it, and `result` after it."""

    loop: scf.ForOp
    argument: SSAValue
    result: OpResult

    def set_next(self, value: SSAValue) -> None:
        """What the next trip gets."""
        self.loop.terminator.operands[self.result.index] = value


def add_carried(loop: scf.ForOp, first: SSAValue) -> Carried:
    """In place. The loop hands `first` on unchanged until `set_next` is called."""
    body = loop.body.block
    argument = body.insert_arg(first.type, len(body.args))
    result = OpResult(first.type, loop, len(loop.results))
    loop.operands = [*loop.operands, first]
    loop.terminator.operands = [*loop.terminator.operands, argument]
    loop.results = SSAValues([*loop.results, result])
    return Carried(loop, argument, result)


def with_results(op: _Op, operands: Sequence[SSAValue], kept: Sequence[int]) -> _Op:
    """Replaces an op by one that has its regions, and the `kept` ones of its results."""
    types = [op.results[index].type for index in kept]
    new = insert_before(op, copy_of(op, operands, types, [op.detach_region(region) for region in op.regions]))
    for result, index in zip(new.results, kept):
        take_name(result, op.results[index])
        op.results[index].replace_all_uses_with(result)
    erase(op)
    return new


def keep_results(op: scf.ForOp | scf.IfOp, kept: Sequence[int]) -> None:
    """Drops the other results, with what is yielded and carried for them. Nothing may use those."""
    if len(kept) == len(op.results):
        return
    for last in filter(None, (block.last_op for region in op.regions for block in region.blocks)):
        last.operands = [last.operands[index] for index in kept]
    operands: Sequence[SSAValue] = op.operands
    if isinstance(op, scf.ForOp):
        operands = [*op.operands[:3], *(op.init_args[index] for index in kept)]
        for argument in [argument for argument in op.iter_args if argument.index - 1 not in kept]:
            op.body.block.erase_arg(argument, safe_erase=False)
    with_results(op, operands, kept)


def set_type(value: SSAValue, type: Attribute) -> None:
    """In place, so that the value keeps its name and its uses. A signature follows its argument."""
    retype(value, type)
    function = value.block.parent_op() if isinstance(value, BlockArgument) else None
    if isinstance(function, tt.FuncOp) and value.owner is function.body.first_block:
        inputs = [argument.type for argument in function.arguments]
        function.function_type = FunctionType.from_lists(inputs, function.function_type.outputs.data)


def erase(op: Operation) -> None:
    op.detach()
    op.drop_all_references()


def is_dead(op: Operation) -> bool:
    unused = all(result.first_use is None for result in op.results)
    return unused and not class_has(op.__class__, IsTerminator) and is_removable(op)


def is_removable(op: Operation) -> bool:
    """It only reads memory, or writes what it allocates."""
    if is_pure(op):
        return True
    effects = effects_of(op)
    return effects is not None and all(
        effect.kind is MemoryEffectKind.READ
        or (isinstance(effect.value, SSAValue) and effect.value.owner is op)
        for effect in effects
    )


def erase_dead(ops: Iterable[Operation]) -> None:
    """Erases those of `ops` that are dead, and then whatever only they used."""
    pending = list(ops)
    while pending:
        op = pending.pop()
        if op.parent is not None and is_dead(op):
            used = [operand.owner for inner in op.walk() for operand in inner.operands]
            pending += (owner for owner in used if isinstance(owner, Operation) and not op.is_ancestor(owner))
            erase(op)
