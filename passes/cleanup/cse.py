"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.traits import Commutative, IsolatedFromAbove, IsTerminator

from tritonlite.analysis.dependence.graph import Crossing, Dependences
from tritonlite.diagnostics import remark
from tritonlite.dialects.traits import class_has, is_pure, only_reads
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass
from tritonlite.passes.editing import replace
from tritonlite.syntax.constants import SplatAttr, number_text
from tritonlite.wording import counted


@dataclass(frozen=True)
class CsePass(TritonPass):
    """Replaces an op by an identical one that dominates it.

    Two reads merge only within a block, and only if the second could move up to the first: past no write
    to its memory, wait for one, barrier or unknown op. Allocations never merge.
    """

    name = "cse"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            if merged := merge_repeated_ops(function):
                remark(function, f"merged {counted(merged, 'repeated op')}")


def merge_repeated_ops(function: Operation) -> int:
    merger = _Merger(Dependences(function))
    merger.visit_region(function.regions[0], {})
    return merger.merged


_Known = dict[Hashable, Operation]


class _Merger:
    def __init__(self, graph: Dependences) -> None:
        self._graph = graph
        self.merged = 0
        self._numbers: dict[Hashable, int] = {}
        self._by_identity: dict[int, tuple[int, Attribute]] = {}

    def number(self, attribute: Attribute) -> int:
        """Equal attributes get one number. Each is hashed once, since hashing a type is slow."""
        if (known := self._by_identity.get(id(attribute))) is None:
            element = attribute.element if isinstance(attribute, SplatAttr) else attribute
            # 0.0 equals -0.0, and NaNs differ only in their bits.
            exact = number_text(element) if element.__class__ is FloatAttr else None
            known = self._numbers.setdefault((attribute, exact), len(self._numbers)), attribute
            self._by_identity[id(attribute)] = known
        return known[0]

    def key(self, op: Operation) -> Hashable:
        operands = frozenset(op.operands) if class_has(op.__class__, Commutative) else tuple(op.operands)
        entries = frozenset(
            (name, self.number(value)) for name, value in (op.properties | op.attributes).items()
        )
        return op.__class__, operands, entries, tuple(self.number(result.type) for result in op.results)

    def visit_region(self, region: Region, known: _Known) -> None:
        """Only the entry block is taken to dominate the others."""
        outer = entry = len(known)
        for index, block in enumerate(region.blocks):
            self.visit_block(block, known)
            entry = entry if index else len(known)
            _truncate(known, entry)
        _truncate(known, outer)

    def visit_block(self, block: Block, known: _Known) -> None:
        reads: dict[Hashable, tuple[int, Operation]] = {}
        earlier = Crossing(self._graph)
        for index, op in enumerate(block.ops):
            for region in op.regions:
                self.visit_region(region, {} if class_has(op.__class__, IsolatedFromAbove) else known)
            if is_pure(op):
                if _may_merge(op):
                    self.merge(op, known.setdefault(self.key(op), op))
                continue
            if _may_merge(op) and only_reads(op):
                at, first = reads.get(key := self.key(op), (index, op))
                if first is not op and not any(earlier.edges(op, above=(at,))):
                    self.merge(op, first)
                    continue
                reads[key] = index, op
            earlier.add(op, (index,))

    def merge(self, op: Operation, first: Operation) -> None:
        if first is not op:
            replace(op, first.results)
            self.merged += 1


def _may_merge(op: Operation) -> bool:
    return bool(op.results) and not op.regions and not class_has(op.__class__, IsTerminator)


def _truncate(known: _Known, size: int) -> None:
    while len(known) > size:
        known.popitem()
