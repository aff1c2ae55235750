"""Computes pieces of a dot's A operand, each from just the pieces of the loads that it needs.

It works back from the dot. At each value it either applies the op's rule, or stops and takes the piece out
of the whole value's registers. It stops where no rule applies, where the whole is needed anyway, and where
going on would move more data through shared memory or change which products are fused into their sums.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.memory.registers import known_layout, renames_registers
from tritonlite.analysis.memory.views import is_view
from tritonlite.analysis.values.aliases import staged_source
from tritonlite.analysis.values.contraction import Sum, deciding_operands, fusable_terms, terms_of
from tritonlite.dialects import arith, tt, ttg, ttng
from tritonlite.dialects.traits import Elementwise, class_has, is_pure
from tritonlite.dialects.types import as_tensor, bits_of, encoding_of, shape_of
from tritonlite.layout.banks import LINE_BYTES
from tritonlite.layout.encodings import DistributedEncoding
from tritonlite.layout.linear import WARP
from tritonlite.layout.shared import element_bytes
from tritonlite.passes.editing import erase_dead, move_before, op_after
from tritonlite.passes.wgmma.pieces import Cutter
from tritonlite.passes.wgmma.rules import PieceRule, Want, rule_for
from tritonlite.sync.running_dots import Dot
from tritonlite.syntax.rules import int_of

_DEEPEST_CHAIN = 100
_BARRIER_WAVEFRONTS = 64
"""What the two barriers of a layout conversion count for."""


class _Plan(NamedTuple):
    rule: PieceRule | None
    wavefronts: float
    slices: bool
    """Some instructions are emitted per piece that were emitted for a larger tensor."""


def _conversion_wavefronts(value: SSAValue) -> int:
    size = prod(shape_of(value.type)) * element_bytes(bits_of(value.type))
    return 2 * size // LINE_BYTES + _BARRIER_WAVEFRONTS


class Slicer:
    """Plans on construction, and changes nothing until `build`. New ops go before the last of `dots`."""

    def __init__(self, wants: Sequence[Want], dots: Sequence[Dot], graph: Dependences) -> None:
        self._wants, self._dots, self._graph = wants, dots, graph
        self._block = dots[0].parent
        self._stops = set(graph.fragile)
        self._kept: dict[SSAValue, float] = {}
        while blocked := self._plan_all():
            self._stops.add(blocked)
        self._built: dict[Want, SSAValue] = {}
        self._builders: dict[Operation | Block, Cutter] = {}
        self.builder = Cutter(dots[-1])

    @property
    def gains(self) -> bool:
        """It slices some work, or saves a trip through shared memory."""
        plans = [(self._plans[want], self._present_cost(want.value)) for want in self._wants]
        return any(plan.slices or plan.wavefronts < present for plan, present in plans)

    def _plan(self, want: Want, depth: int = 0) -> _Plan:
        if (plan := self._plans.get(want)) is not None:
            return plan
        op, cost = want.value.owner, self._present_cost(want.value)
        inside = isinstance(op, Operation) and op.parent is self._block
        if not want.stays_in_threads:
            runs_each_trip = inside or op is self._block
            cost += _conversion_wavefronts(want.value) // (1 if runs_each_trip else 16)
        plan = _Plan(None, cost, slices=False)
        if op not in self._stops and depth < _DEEPEST_CHAIN:
            for rule in self._rules(want):
                if inside or not rule.works:
                    plan = self._better(want, plan, rule, depth)
        self._plans[want] = plan
        return plan

    def _rules(self, want: Want) -> Iterator[PieceRule]:
        source = staged_source(want.value)
        if rule := rule_for(want):
            staging = self._present_cost(want.value) if source else 0
            yield replace(rule, wavefronts=rule.wavefronts + staging)
        if source:
            yield PieceRule((want._replace(value=source),))

    def _better(self, want: Want, best: _Plan, rule: PieceRule, depth: int) -> _Plan:
        op = want.value.owner
        inputs = [self._plan(needed, depth + 1) for needed in rule.inputs]
        cost = rule.wavefronts + sum(needed.wavefronts for needed in inputs) * _share(op)
        unjoins = isinstance(op, tt.JoinOp) and len(inputs) == 1
        slices = unjoins or (rule.works and want.cut.mask != 0) or any(needed.slices for needed in inputs)
        is_free = not rule.inputs and not rule.works and not _is_at_hand(want)
        wins_a_tie = best.rule is None and (slices or is_free or want.cut.mask != 0)
        wins = cost < best.wavefronts or (cost == best.wavefronts and wins_a_tie)
        return _Plan(rule, cost, slices) if wins else best

    def _present_cost(self, value: SSAValue, depth: int = 0) -> float:
        """The layout conversions that computing `value` takes now."""
        op = value.owner
        if not isinstance(op, Operation) or op.parent is not self._block or depth > _DEEPEST_CHAIN:
            return 0
        if value not in self._kept:
            staged = staged_source(value)
            sources = [staged] if staged else op.operands if _is_plain(op) else ()
            tensors = [used for used in sources if as_tensor(used.type) is not None]
            cost = sum(self._present_cost(used, depth + 1) for used in tensors) * _share(op)
            moves = staged or (isinstance(op, ttg.ConvertLayoutOp) and not renames_registers(op))
            self._kept[value] = cost + (_conversion_wavefronts(value) if moves else 0)
        return self._kept[value]

    def _planned(self, wants: Sequence[Want]) -> Iterator[tuple[Want, PieceRule | None]]:
        pending, seen = list(wants), set(wants)
        while pending:
            want = pending.pop()
            yield want, (rule := self._plans[want].rule)
            fresh = [needed for needed in dict.fromkeys(rule.inputs if rule else ()) if needed not in seen]
            seen.update(fresh)
            pending += fresh

    def _plan_all(self) -> Operation | None:
        """Returns an op that the plan would compute twice, or round differently, if there is one."""
        self._plans: dict[Want, _Plan] = {}
        for want in self._wants:
            self._plan(want)
        self._rebuilt: dict[Operation, list[Want]] = {}
        self._working = set[Operation]()
        needed = {used.owner for dot in self._dots for used in dot.operands[1:]}
        for want, rule in self._planned(self._wants):
            op = want.value.owner
            if rule is None:
                needed.add(op)
            elif isinstance(op, Operation) and op.parent is self._block:
                self._rebuilt.setdefault(op, []).append(want)
                self._working.update([op] if rule.works else [])
                if rule.works or not rule.inputs:
                    needed.update(used.owner for used in op.operands if as_tensor(used.type) is None)
        if rounded := next(filter(self._changes_fusion, self._rebuilt), None):
            return rounded
        self._window = _back_to(self._dots[-1], {*self._rebuilt, *self._dots})
        self._sunk = set[Operation]()
        self._reassembled: list[Operation] = []
        dying: set[Operation] = set(self._dots)
        for op in (op for op in reversed(self._window) if op in self._rebuilt or _may_die(op)):
            users = [use.operation for result in op.results for use in result.uses]
            others = [user for user in users if user not in dying]
            if op in needed or others or not users:
                if op not in self._working:
                    continue
                if op in needed or not self._sink_users(op, others, needed):
                    return op
            dying.add(op)
        return None

    def _changes_fusion(self, op: Operation) -> bool:
        """The plan would take a product out of the thread that adds it, or bring it there."""
        if not isinstance(op, Sum):
            return False
        operands = [op.operands[index] for index in deciding_operands(op)]
        return any(
            self._fuses(op, want._replace(value=operand)) != bool(fusable_terms(op, operand))
            for operand in operands
            if terms_of(operand)
            for want in self._rebuilt[op]
        )

    def _fuses(self, total: Sum, want: Want) -> bool:
        if (rule := self._plans[want].rule) is None:
            return want.stays_in_threads and bool(fusable_terms(total, want.value))
        if isinstance(want.value.owner, arith.MulFOp):
            return True
        return any(self._fuses(total, needed) for needed in rule.inputs if terms_of(needed.value))

    def _sink_users(self, op: Operation, users: list[Operation], needed: set[Operation | Block]) -> bool:
        """Lets the other users read the pieces, put together again after the dots. So does softmax's sum."""
        wants = self._rebuilt[op]
        first = wants[0]
        alike = {(want.value, want.cut.mask, want.shape, want.encoding) for want in wants}
        if len(op.results) > 1 or len(alike) > 1 or len(wants) != 1 << first.cut.mask.bit_count():
            return False
        if not first.cut.mask or not first.stays_in_threads or self._block is None:
            return False
        window, sunk = set(self._window), set[Operation]()
        while users:
            user = self._block.find_ancestor_op_in_block(users.pop())
            if user is not None and user in window and user not in sunk:
                if user in needed or user in self._working or not (is_pure(user) and _stays_in_warps(user)):
                    return False
                sunk.add(user)
                further = (use.operation for result in user.results for use in result.uses)
                users += (later for later in further if later not in self._dots)
        self._sunk |= sunk
        self._reassembled.append(op)
        return True

    def load(self, wants: Sequence[Want]) -> None:
        """Builds just the shared loads that these pieces need."""
        for want, rule in self._planned(wants):
            if rule is not None and rule.works and isinstance(want.value.owner, ttg.LocalLoadOp):
                self.build(want)

    def build(self, want: Want) -> SSAValue:
        if (value := self._built.get(want)) is not None:
            return value
        rule, op = self._plans[want].rule, want.value.owner
        if rule is None:
            inside = op is self._block or (isinstance(op, Operation) and op.parent is self._block)
            builder = self.builder if inside else self._builder_after(op)
            value = builder.piece(want.value, want.cut, want.shape, want.encoding)
        else:
            stays = isinstance(op, ttg.LocalLoadOp) and rule.works and not self._can_sink(op)
            builder = self._builder_after(op) if stays else self.builder
            inputs = [self.build(needed) for needed in rule.inputs]
            value = self.builder.fit(rule.build(builder, inputs), want.shape, want.encoding)
        self._built[want] = value
        return value

    def _builder_after(self, owner: Operation | Block) -> Cutter:
        if owner not in self._builders:
            self._builders[owner] = Cutter(op_after(owner))
        return self._builders[owner]

    def _can_sink(self, load: ttg.LocalLoadOp) -> bool:
        """Past an allocation or an expect it could, but its buffer would be held when the space is wanted."""
        crossed = self._window[self._window.index(load) + 1 :]
        inner = (each for op in crossed for each in (op.walk() if op.regions else [op]))
        wants_space = any(isinstance(op, ttg.LocalAllocOp | ttng.BarrierExpectOp) for op in inner)
        return not (wants_space or self._graph.why_not_after(load, crossed))

    def reassemble(self) -> None:
        """Call after the new dots are in."""
        for op in self._reassembled:
            old = op.results[0]
            encoding = encoding_of(old.type)
            assert isinstance(encoding, DistributedEncoding)
            wants = sorted(self._rebuilt[op], key=lambda want: want.cut.value)
            pieces = {want.cut: self._built[want] for want in wants}
            old.replace_all_uses_with(self.builder.assemble(pieces, shape_of(old.type), encoding))
        for op in (op for op in self._window if op in self._sunk):
            move_before(self._dots[-1], op)

    def clean_up(self) -> None:
        """Call after the old dots are gone."""
        erase_dead(op for op in self._window if op in self._rebuilt)


def _is_plain(op: Operation) -> bool:
    return not op.regions and is_pure(op)


def _may_die(op: Operation) -> bool:
    return _is_plain(op) or isinstance(op, ttg.LocalAllocOp)


def _share(op: Operation | Block) -> float:
    """Of its operands' cost, for each result."""
    return 0.5 if isinstance(op, tt.SplitOp) else 1


def _stays_in_warps(op: Operation) -> bool:
    """Triton would take a barrier between a dot and its wait for one that has freed the dot's B."""
    if isinstance(op, tt.ReduceOp):
        layout = known_layout(op.operands[0].type)
        return layout is not None and not any(basis[int_of(op.axis)] for basis in layout.bases[WARP])
    is_free = isinstance(op, tt.SplatOp) or is_view(op) or renames_registers(op)
    return is_free or class_has(op.__class__, Elementwise)


def _is_at_hand(want: Want) -> bool:
    type = want.value.type
    return shape_of(type) == want.shape and encoding_of(type) == want.encoding


def _back_to(last: Operation, wanted: set[Operation]) -> list[Operation]:
    """The ops up to `last`, in order, from the earliest of `wanted`."""
    window: list[Operation] = []
    op: Operation | None = last
    while wanted and op is not None:
        window.append(op)
        wanted.discard(op)
        op = op.prev_op
    return window[::-1]
