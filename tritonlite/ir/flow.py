"""How values pass through control flow unchanged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, Region, SSAValue

from tritonlite.dialects import scf, tt, ttg
from tritonlite.graphs import reached
from tritonlite.ir.nesting import op_of

Handover = tuple[Sequence[SSAValue], Sequence[SSAValue]]


def functions(root: Operation) -> list[tt.FuncOp]:
    """The functions with a body in a module and the modules inside it; for a function, itself."""
    if isinstance(root, tt.FuncOp):
        return [root] if root.body.blocks else []
    if isinstance(root, ModuleOp):
        return [function for op in root.body.ops for function in functions(op)]
    return []


def handovers(op: Operation) -> Sequence[Handover]:
    """Each way that `op`, or a terminator of its regions, hands a list of values to a list of names."""
    if op.regions:
        return [(giver.operands[start:], names) for giver, start, names in _routes(op)]
    match op.name:
        case "arith.select":
            return [([choice], op.results) for choice in op.operands[1:]]
        case "ttng.warp_group_dot_wait":
            return [(op.operands, op.results)]
        case "cf.br":
            return [(op.operands, op.successors[0].args)]
        case "cf.cond_br":
            fields = zip(("true_operands", "false_operands"), op.successors)
            return [(getattr(op, field), block.args) for field, block in fields]
        case _:
            return ()


def handed_to(op: Operation, index: int) -> list[SSAValue]:
    """The names that one operand of a loop, a branch or their terminators gets."""
    holder = op if op.regions or op.next_op else op.parent_op()
    routes = _routes(holder) if holder and holder.regions else ()
    return [names[index - start] for giver, start, names in routes if giver is op and index >= start]


def handed_from(value: SSAValue) -> list[SSAValue]:
    """What a result or argument of a loop, a branch or a partition may be. A loop's first value is first."""
    holder = op_of(value)
    if isinstance(holder, ttg.WarpSpecializePartitionsOp):
        holder = holder.parent_op()
    routes = _routes(holder) if holder else ()
    return [giver.operands[start + names.index(value)] for giver, start, names in routes if value in names]


def _routes(op: Operation) -> Iterator[tuple[Operation, int, Sequence[SSAValue]]]:
    """Each op whose operands, from some index on, become the arguments of a region of `op` or its results."""
    if isinstance(op, scf.ForOp):
        for giver, start in ((op, 3), *((last, 0) for last in _exits(op.body))):
            yield giver, start, op.iter_args
            yield giver, start, op.results
    elif isinstance(op, scf.IfOp | ttg.MaskOp):
        yield from ((last, 0, op.results) for region in op.regions for last in _exits(region))
    elif isinstance(op, scf.WhileOp):
        yield from ((giver, 0, op.before.block.args) for giver in (op, *_exits(op.after)))
        for last in _exits(op.before):
            yield last, 1, op.after.block.args
            yield last, 1, op.results
    elif isinstance(op, ttg.WarpSpecializeOp):
        yield from ((op, 0, region.blocks[0].args) for region in op.partition_regions)
        yield from ((last, 0, op.results) for last in _exits(op.default_region))


def _exits(region: Region) -> list[Operation]:
    return [last for block in region.blocks if (last := block.last_op) and not last.successors]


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
