"""Removes a layout conversion by computing its source in the layout that it leads to.

Each new op stands where the old one stood, so nothing moves across a wait or a barrier.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.dependence.contacts import Contacts
from tritonlite.analysis.memory.registers import known_layout, renames_registers
from tritonlite.analysis.values.aliases import staged_source
from tritonlite.analysis.values.contraction import fragile_ops, paired_ops, terms_of
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.types import as_tensor, bits_of, encoding_of, shape_of
from tritonlite.graphs import reached
from tritonlite.ir.slices import in_order
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.encodings import Blocked, DistributedEncoding
from tritonlite.layout.linear import LANE, REGISTER, LinearLayout
from tritonlite.passes.editing import erase_dead, op_after
from tritonlite.passes.wgmma.cuts import Cut
from tritonlite.passes.wgmma.pieces import Cutter, like
from tritonlite.passes.wgmma.rules import PieceRule, Want, rule_for
from tritonlite.syntax.rules import is_set

_MOST_LOADS_PER_THREAD = 8
"""Of a global load that is issued anew. Each is an instruction of its own there."""
_MOST_LINES_PER_WARP = 32
"""That those touch in all. Each takes the L1 cache a cycle."""
_DEEPEST_CHAIN = 150


def converted_source(op: Operation) -> SSAValue | None:
    """If `op` gives it another layout by way of other threads."""
    if isinstance(op, ttg.ConvertLayoutOp):
        return op.src if known_layout(op.src.type) and not renames_registers(op) else None
    if not isinstance(op, ttg.LocalLoadOp):
        return None
    return staged_source(op.result) or staged_source(op.result, transposed=True)


class Roundings:
    """What the sums of a block forbid. A removed conversion changes that only by the sums that it builds."""

    def __init__(self, block: Block) -> None:
        self.fragile, self.paired = fragile_ops(block.ops), paired_ops(block.ops)

    def add(self, ops: Sequence[Operation]) -> None:
        self.fragile |= fragile_ops(ops)
        self.paired |= paired_ops(ops)


def remove_conversion(conversion: Operation, roundings: Roundings, contacts: Contacts) -> bool:
    """Only if less data then moves between threads on each trip, and no rounding can change."""
    block, result = cast(Block, conversion.parent), conversion.results[0]
    encoding = encoding_of(result.type)
    if not isinstance(encoding, DistributedEncoding):
        return False
    root = Want(result, Cut(), shape_of(result.type), encoding)
    plan = _RelayoutPlan(block, conversion, roundings, contacts)
    if not plan.settle(root):
        return False
    result.replace_all_uses_with(plan.build(root))
    erase_dead([conversion])
    roundings.add([op for op in plan.made if op.parent is block])
    return True


class _RelayoutPlan:
    def __init__(self, block: Block, conversion: Operation, roundings: Roundings, contacts: Contacts) -> None:
        self._block, self._conversion, self._roundings = block, conversion, roundings
        self._contacts = contacts
        self._rules: dict[Want, PieceRule | None] = {}
        self._stops = set[Operation]()
        self._built: dict[Want, SSAValue] = {}
        self.made: list[Operation] = []

    def settle(self, root: Want) -> bool:
        while True:
            self._rules.clear()
            self._choose(root, 0)
            wants = reached([root], self._inputs)
            if not (shared := self._needed_anyway(wants)):
                break
            self._stops |= shared
        moved = [want.value for want in wants if self._rules[want] is None and self._moves_each_trip(want)]
        before = {op for want in wants if isinstance(op := want.value.owner, Operation) and self._rules[want]}
        removed = [source for op in before if op.parent is self._block and (source := converted_source(op))]
        # A product that crosses a conversion is rounded before it is added, and one that does not is fused.
        products = (term.product for value in (*moved, *removed) for term in terms_of(value))
        if not self._roundings.paired.isdisjoint(products):
            return False
        return sum(map(_bits, moved)) < sum(map(_bits, removed))

    def _inputs(self, want: Want) -> Sequence[Want]:
        return rule.inputs if (rule := self._rules[want]) else ()

    def _moves_each_trip(self, want: Want) -> bool:
        owner = want.value.owner
        return (owner is self._block or owner.parent is self._block) and not want.stays_in_threads

    def _choose(self, want: Want, depth: int) -> None:
        if want in self._rules:
            return
        self._rules[want] = None
        op = want.value.owner
        is_at_hand = (
            want.stays_in_threads and op is not self._conversion and not self._hides_conversion(want.value)
        )
        is_stop = op in self._stops or op in self._roundings.fragile
        if is_at_hand or is_stop or depth > _DEEPEST_CHAIN or not isinstance(op, Operation):
            return
        rule = self._rules[want] = self._rule(op, want)
        for needed in rule.inputs if rule else ():
            self._choose(needed, depth + 1)
        # Pointers that a loop carries would have to be converted in its place.
        if isinstance(op, tt.LoadOp) and any(
            self._rules[part] is None and self._moves_each_trip(part)
            for part in reached([want], self._inputs)
        ):
            self._rules[want] = None

    def _hides_conversion(self, value: SSAValue) -> bool:
        return isinstance(value.owner, Operation) and converted_source(value.owner) is not None

    def _rule(self, op: Operation, want: Want) -> PieceRule | None:
        if source := staged_source(want.value):
            return PieceRule((want._replace(value=source),))
        if source := staged_source(want.value, transposed=True):
            layout = want.own_layout.permute((1, 0))
            needed = Want(source, Cut(), layout.shape, as_encoding(layout))
            return (
                None
                if want.cut.mask
                else PieceRule((needed,), lambda builder, v: builder.transpose(v[0], (1, 0)))
            )
        if not isinstance(op, tt.LoadOp):
            return rule_for(want)
        if not _is_small(op, want.own_layout) or is_set(op.is_volatile) or op.parent is not self._block:
            return None
        if self._contacts.may_be_stored_to(op.ptr):  # a thread may read back its own store, with no barrier
            return None
        result = like(want.value, want.own_shape, want.own_encoding)
        inputs = tuple(Want(operand, want.cut, want.own_shape, want.own_encoding) for operand in op.operands)
        return PieceRule(
            inputs, lambda builder, operands: builder.copy(op, operands, [result]).results[0], works=True
        )

    def _needed_anyway(self, wants: Sequence[Want]) -> set[Operation]:
        """The work of a trip that would be done twice. Addresses are cheap, and often shared."""
        rebuilt = {want.value.owner for want in wants if self._rules[want]}
        data = reached(
            wants[:1], lambda want: () if isinstance(want.value.owner, tt.LoadOp) else self._inputs(want)
        )
        kept = set[Operation]()
        inside = [op for op in rebuilt if isinstance(op, Operation) and op.parent is self._block]
        for op in reversed(in_order(inside)):
            if op is not self._conversion and any(user in kept or user not in rebuilt for user in _users(op)):
                kept.add(op)
        working = {want.value.owner for want in data if (rule := self._rules[want]) and rule.works}
        return {op for op in kept if op in working}

    def build(self, want: Want) -> SSAValue:
        if want not in self._built:
            owner, rule = want.value.owner, self._rules[want]
            inputs = [self.build(needed) for needed in rule.inputs] if rule else []
            builder = Cutter(op_after(owner))
            if rule is None:
                self._built[want] = builder.piece(want.value, want.cut, want.shape, want.encoding)
            else:
                value = rule.build(builder, inputs)
                self.made += [value.owner] if isinstance(value.owner, Operation) else []
                self._built[want] = builder.fit(value, want.shape, want.encoding)
        return self._built[want]


def _is_small(load: tt.LoadOp, layout: LinearLayout) -> bool:
    """Triton laid the load out along memory. Lanes that differ in another dimension get other lines."""
    if as_tensor(load.ptr.type) is None:
        return False
    held, own, shape = layout.in_size(REGISTER), encoding_of(load.result.type), shape_of(load.result.type)
    along = next((dim for dim in own.order if shape[dim] > 1), None) if isinstance(own, Blocked) else None
    across = [dim for dim in range(len(shape)) if along not in (None, dim)]
    lines = 1 << sum(any(basis[dim] for dim in across) for basis in layout.bases[LANE])
    return held <= _MOST_LOADS_PER_THREAD and held * lines <= _MOST_LINES_PER_WARP


def _users(op: Operation) -> Iterator[Operation]:
    """A buffer stands for what reads it."""
    for user in (use.operation for result in op.results for use in result.uses):
        yield from _users(user) if isinstance(user, ttg.LocalAllocOp | ttg.MemDescTransOp) else [user]


def _bits(value: SSAValue) -> int:
    """A byte costs as much as two, since the exchange must take words apart for it."""
    return prod(shape_of(value.type)) * max(bits_of(value.type), 16)
