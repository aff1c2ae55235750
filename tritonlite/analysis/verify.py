"""Checks that IR is well formed, and reports every independent error.

One walk finds the flaws. Each names the releases that refuse it, and `verdict` turns them into errors.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp, StringAttr, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import DiagnosticException

from tritonlite.analysis.verdict import FoundFlaw, raise_errors, settle
from tritonlite.dialects.rules import Rules, apply_rules, rules_of
from tritonlite.dialects.rules.base import Flaw, Place, show
from tritonlite.dialects.rules.launch import LAUNCH_KEYS, launch_attribute_flaws, place_inside, place_of
from tritonlite.dialects.rules.partitions import PARTITION_KEYS, partition_flaws
from tritonlite.dialects.rules.types import launch_flaws, type_flaws
from tritonlite.dialects.types import encoding_of
from tritonlite.ir.dominance import dominator_tree
from tritonlite.layout.queries import root_of
from tritonlite.syntax.names import source_name
from tritonlite.syntax.op import TritonOp, identity_key
from tritonlite.syntax.source import candidates_of, release_of, source_of
from tritonlite.syntax.unchecked import operands_of, successors_of

_CHECKED_KEYS = LAUNCH_KEYS | PARTITION_KEYS


def verify(root: Operation) -> None:
    """Raises `TritonliteError` for a module or a function that its release would refuse."""
    raise_errors(findings_in(root), release_of(root))


def verify_as_read(module: ModuleOp, passes_follow: bool = True) -> None:
    """As `verify`, but IR that only some of the candidate releases take rules the others out.

    Unless `passes_follow`, what a pass could have repaired is an error too.
    """
    written = [type for _, type in source_of(module).type_positions.values()]
    findings = findings_in(module, written)
    source_of(module).awaits_repair = any(found.flaw.passed_to for found in findings)
    settle(module, findings, passes_follow)


def verify_repaired(module: ModuleOp) -> None:
    """Raises for what was left to a pass, is still there, and would be refused by every candidate release."""
    if not source_of(module).awaits_repair:
        return
    candidates = candidates_of(module)
    left = [
        found for found in findings_in(module) if found.flaw.passed_to and candidates <= found.flaw.releases
    ]
    raise_errors(left, release_of(module), repairable=True)


def findings_in(root: Operation, more_types: Iterable[Attribute] = ()) -> list[FoundFlaw]:
    walk = _Walk()
    walk.visit_all([root], place_of(root), set(root.operands))
    for type in more_types:
        walk.type_holds(root, type)
    return walk.findings


class _OpKind(NamedTuple):
    rules: Rules
    terminator: bool
    isolated: bool
    constant: bool
    """Only the type of its value bears on its rules."""
    plain: bool
    """One of ours that has no regions or successors, and nothing to check beyond its own rules."""


@cache
def _kind(cls: type[Operation]) -> _OpKind:
    rules = rules_of(cls)
    terminator, isolated = (cls.get_trait(trait) is not None for trait in (IsTerminator, IsolatedFromAbove))
    plain = issubclass(cls, TritonOp) and not (rules.context or terminator or cls.name == "tt.call")
    return _OpKind(rules, terminator, isolated, cls.name == "arith.constant", plain)


def _type_identity(value: Attribute) -> Hashable:
    return value.__class__, id(getattr(value, "type", value))


def _is_fatal(flaws: Sequence[Flaw]) -> bool:
    return any(flaw.is_fatal for flaw in flaws)


class _Walk:
    def __init__(self) -> None:
        self.findings: list[FoundFlaw] = []
        # Keyed by identity, which is safe while the IR holds the types and properties.
        self._own: dict[Place, dict[Hashable, Sequence[Flaw]]] = {}
        self._types: dict[int, bool] = {}
        self._launches: dict[tuple[int, Place], bool] = {}
        self._blamed = set[Hashable]()
        self._misfits = set[Hashable]()
        self._broken = set[Operation]()
        self._calls: list[Operation] = []

    def report(self, op: Operation, flaws: Iterable[Flaw]) -> None:
        self.findings += (FoundFlaw(op if flaw.at is None else flaw.at, flaw) for flaw in flaws)

    def refuse(self, op: Operation, message: str) -> None:
        self.findings.append(FoundFlaw(op, Flaw(message)))

    # Types. A bad one is blamed once, and the ops that use it are not judged.

    def type_holds(self, op: Operation, type: Attribute) -> bool:
        if (holds := self._types.get(id(type))) is None:
            flaws = list(type_flaws(type))
            holds = self._types[id(type)] = not _is_fatal(flaws)
            if flaws and type not in self._blamed:
                self._blamed.add(type)
                position, _ = source_of(op).type_positions.get(id(type), (None, None))
                for flaw in flaws:
                    message = f"{show(op, type)} is not a valid type: {flaw.message}"
                    self.findings.append(FoundFlaw(op, flaw._replace(message=message), position, True))
        return holds

    def fits_launch(self, op: Operation, type: Attribute, place: Place) -> bool:
        if (holds := self._launches.get((id(type), place))) is None:
            flaws = list(launch_flaws(type, place))
            holds = self._launches[id(type), place] = not _is_fatal(flaws)
            for flaw in flaws:
                if (cause := (root_of(encoding_of(type)), flaw.message)) not in self._misfits:
                    self._misfits.add(cause)
                    message = f"has an invalid layout or size in {show(op, type)}: {flaw.message}"
                    self.findings.append(FoundFlaw(op, flaw._replace(message=message)))
        return holds

    # Ops

    def own_flaws(self, op: Operation, rules: Rules, place: Place) -> Sequence[Flaw]:
        if op.name == "tt.make_range" and (flaws := apply_rules(rules.local, op, place)):
            return flaws  # its type follows from its range, so the range is the cause
        holds = True
        for value in (*op.operands, *op.results):
            type = value.type
            if not self.type_holds(op, type) or (rules.fits_launch and not self.fits_launch(op, type, place)):
                holds = False
        return apply_rules(rules.local, op, place) if holds else _BLAMED_ELSEWHERE

    def visit_all(self, ops: Iterable[Operation], place: Place, visible: set[SSAValue]) -> None:
        known = self._own.setdefault(place, {})
        for op in ops:
            kind = _kind(op.__class__)
            key = identity_key(op, _type_identity if kind.constant else id)
            if (flaws := known.get(key)) is None:
                flaws = known[key] = self.own_flaws(op, kind.rules, place)
            if flaws and flaws is not _BLAMED_ELSEWHERE:
                self.report(op, flaws)
            if not visible.issuperset(operands_of(op)):
                self.refuse_unseen(op, visible)
            if op.attributes and not _CHECKED_KEYS.isdisjoint(op.attributes):
                self.report(op, apply_rules((launch_attribute_flaws, partition_flaws), op, place))
            if not kind.plain or op.regions or successors_of(op):
                self.visit_structure(op, kind, place, visible, sound=not _is_fatal(flaws))
            visible.update(op.results)

    def refuse_unseen(self, op: Operation, visible: set[SSAValue]) -> None:
        for index, value in enumerate(op.operands):
            if value in visible or value in self._blamed:
                continue
            self._blamed.add(value)
            name = f"operand #{index}" + (f" (%{known})" if (known := source_name(value)) else "")
            scope: Operation | None = op.parent_op()
            while scope is not None and not _kind(scope.__class__).isolated:
                scope = scope.parent_op()
            if value.owner.parent is None:
                self.refuse(op, f"has an {name} whose definition is not in the module")
            elif scope is not None and not scope.is_ancestor(value.owner):
                self.refuse(op, f"uses {name}, defined outside '{scope.name}', which is isolated from above")
            else:
                self.refuse(op, f"has an {name} whose definition does not dominate this use")

    def visit_structure(
        self, op: Operation, kind: _OpKind, place: Place, visible: set[SSAValue], sound: bool
    ) -> None:
        if kind.terminator and op.parent is not None:
            if op.next_op is not None:
                self.refuse(op, "is a terminator, so it must be the last op of its block")
            elif isinstance(op.parent_op(), ModuleOp):
                self.refuse(op, "is a terminator, and a module is not a parent that takes one")
        if not sound:
            self._broken.add(op)
        elif isinstance(op, TritonOp):
            self.visit_context(op, kind, place)
        elif not isinstance(op, UnregisteredOp | ModuleOp):
            self.ask_xdsl(op)
        if isinstance(op, ModuleOp):
            self.visit_module(op, place_inside(op, 0, place))
            return
        if op.name == "tt.func" and self._misfits:  # each function is told of its own bad layouts
            for memory in self._own, self._launches, self._misfits:
                memory.clear()
        for index, region in enumerate(op.regions):
            self.visit_region(op, region, place_inside(op, index, place), set() if kind.isolated else visible)

    def visit_context(self, op: TritonOp, kind: _OpKind, place: Place) -> None:
        definition = op.get_irdl_definition()
        if (op.regions and not definition.regions) or (op.successors and not definition.successors):
            self.refuse(op, "takes no regions or successors")
        elif op.name == "tt.call":
            self._calls.append(op)
        elif op.name == "tt.func":
            signature = cast(Any, op).function_type
            for type in (*signature.inputs, *signature.outputs):
                self.type_holds(op, type)
        self.report(op, apply_rules(kind.rules.context, op, place))

    def ask_xdsl(self, op: Operation) -> None:
        try:
            op.verify_()
        except DiagnosticException as failure:
            self.refuse(op, f"is malformed: {str(failure).strip().splitlines()[0]}")

    # Regions

    def visit_module(self, module: ModuleOp, place: Place) -> None:
        ops = [op for region in module.regions for block in region.blocks for op in block.ops]
        blocks = [block for region in module.regions for block in region.blocks]
        if (
            module.operands
            or module.results
            or len(module.regions) != 1
            or len(blocks) != 1
            or blocks[0].args
        ):
            self.refuse(module, "holds one region of one block, and has no operands, results or arguments")
        if not isinstance(module.properties.get("sym_name"), StringAttr | None):
            self.refuse(module, "needs a string as its sym_name")
        symbols: dict[str, Operation] = {}
        for op in ops:
            name = op.properties.get("sym_name")
            if isinstance(name, StringAttr) and symbols.setdefault(name.data, op) is not op:
                self.refuse(op, f"is a redefinition of the symbol @{name.data}")
        outer, self._calls = self._calls, []
        # The order of a module's ops means nothing.
        self.visit_all(ops, place, {result for op in ops for result in op.results})
        for call in self._calls:
            from tritonlite.dialects.rules.program import call_flaws

            callee = symbols.get(cast(Any, call).callee.string_value())
            if callee not in self._broken:
                self.report(call, apply_rules([lambda op, _, to=callee: call_flaws(op, to)], call, place))
        self._calls = outer

    def visit_region(self, owner: Operation, region: Region, place: Place, visible: set[SSAValue]) -> None:
        entry = region.first_block
        if entry is None:
            return
        tree = {entry: list[Block]()} if entry is region.last_block else dominator_tree(region)
        pending = [(entry, True)]
        while pending:
            block, entering = pending.pop()
            if entering:
                self.visit_block(owner, block, place, visible)
                pending += [(block, False), *((child, True) for child in reversed(tree[block]))]
            else:
                visible.difference_update(_values_of([block]))
        if unreached := [block for block in region.blocks if block not in tree]:
            # Nothing dominates a block that never runs, so it may use any value of its region.
            anywhere = _values_of(region.blocks)
            visible.update(anywhere)
            for block in unreached:
                self.visit_block(owner, block, place, visible)
            visible.difference_update(anywhere)

    def visit_block(self, owner: Operation, block: Block, place: Place, visible: set[SSAValue]) -> None:
        for argument in block.args:
            self.type_holds(owner, argument.type)
        visible.update(block.args)
        self.visit_all(block.ops, place, visible)
        last = block.last_op
        if isinstance(owner, UnregisteredOp) or isinstance(last, UnregisteredOp):
            return
        if last is None:
            self.refuse(owner, "has an empty block, which needs at least a terminator")
        elif not _kind(last.__class__).terminator and not any(_kind(type(op)).terminator for op in block.ops):
            self.refuse(last, f"ends a block with no terminator, in '{owner.name}'")


_BLAMED_ELSEWHERE = (Flaw("has a bad type"),)


def _values_of(blocks: Iterable[Block]) -> list[SSAValue]:
    return [
        value
        for block in blocks
        for values in (block.args, *[op.results for op in block.ops])
        for value in values
    ]
