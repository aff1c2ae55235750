"""How values pass through control flow unchanged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, Region, SSAValue

from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.graphs import reached

Handover = tuple[Sequence[SSAValue], Sequence[SSAValue]]


def functions(root: Operation) -> list[tt.FuncOp]:
    """The functions with a body in a module and the modules inside it; for a function, itself."""
    if isinstance(root, tt.FuncOp):
        return [root] if root.body.blocks else []
    if isinstance(root, ModuleOp):
        return [function for op in root.body.ops for function in functions(op)]
    return []


def handovers(op: Operation) -> Iterator[Handover]:
    """Each way that `op`, or a terminator of its regions, hands a list of values to a list of names."""
    if isinstance(op, arith.SelectOp):
        yield [op.true_value], op.results
        yield [op.false_value], op.results
    elif isinstance(op, scf.ForOp):
        for given in (op.init_args, *_yielded(op.body)):
            yield given, op.iter_args
            yield given, op.results
    elif isinstance(op, scf.IfOp | ttg.MaskOp):
        for region in op.regions:
            yield from ((given, op.results) for given in _yielded(region))
    elif isinstance(op, scf.WhileOp):
        for given in (op.operands, *_yielded(op.after)):
            yield given, op.before.block.args
        for given in _yielded(op.before):
            yield given[1:], op.after.block.args
            yield given[1:], op.results
    elif isinstance(op, ttg.WarpSpecializeOp):
        yield from ((op.operands, region.blocks[0].args) for region in op.partition_regions)
        yield from ((given, op.results) for given in _yielded(op.default_region))
    elif op.name == "ttng.warp_group_dot_wait":
        yield op.operands, op.results
    elif op.name == "cf.br":
        yield op.operands, op.successors[0].args
    elif op.name == "cf.cond_br":
        for field, block in zip(("true_operands", "false_operands"), op.successors):
            yield getattr(op, field), block.args


def _yielded(region: Region) -> list[Sequence[SSAValue]]:
    exits = (cast(Operation, block.last_op) for block in region.blocks)
    return [last.operands for last in exits if not last.successors]


class Links:
    """Who hands a value to whom, in one step. With `kinds`, only to names of those types."""

    def __init__(
        self,
        ops: Iterable[Operation],
        handed: Callable[[Operation], Iterable[Handover]] = handovers,
        kinds: tuple[type[Attribute], ...] = (),
    ) -> None:
        self._givers = defaultdict[SSAValue, list[SSAValue]](list)
        self._receivers = defaultdict[SSAValue, list[SSAValue]](list)
        for op in ops:
            for given, names in handed(op):
                for giver, receiver in zip(given, names):
                    if not kinds or isinstance(receiver.type, kinds):
                        self._givers[receiver].append(giver)
                        self._receivers[giver].append(receiver)

    def givers(self, value: SSAValue) -> Sequence[SSAValue]:
        return self._givers.get(value, ())

    def receivers(self, value: SSAValue) -> Sequence[SSAValue]:
        return self._receivers.get(value, ())

    def all_givers(self) -> Iterable[SSAValue]:
        return self._receivers.keys()

    def connected(self, value: SSAValue) -> list[SSAValue]:
        """`value`, then all that it is linked to in either direction."""
        return reached([value], lambda member: (*self.givers(member), *self.receivers(member)))
