"""Which buffers a memdesc may describe."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects.traits import BufferView, class_has
from tritonlite.dialects.types import MemDescType
from tritonlite.graphs import reached
from tritonlite.ir.flow import Handover, Links, handovers
from tritonlite.syntax.nesting import defined_values


def is_view(op: Operation) -> bool:
    return class_has(op.__class__, BufferView)


def view_root(value: SSAValue) -> SSAValue:
    """What is left once the views are peeled off. It does not look through control flow."""
    while isinstance(owner := value.owner, Operation) and is_view(owner):
        value = owner.operands[0]
    return value


def _described(op: Operation) -> Iterable[Handover]:
    return [(op.operands, op.results)] if is_view(op) else handovers(op)


def _may_name_a_memdesc(op: Operation) -> bool:
    for result in op.results:
        if result.type.__class__ is MemDescType:
            return True
    return bool(op.regions) or op.next_op is None


class Views:
    """Follows every view, select, loop, branch, wait and capture under `root`.

    A buffer is a memdesc that comes from no other: an allocation's result, a function's argument, a poison
    value, or the result of a call or of an op that we do not know.
    """

    def __init__(self, root: Operation) -> None:
        ops = [op for op in root.walk() if _may_name_a_memdesc(op)]
        links = Links(ops, _described, (MemDescType,))
        memdescs = [
            value for op in ops for value in defined_values(op) if value.type.__class__ is MemDescType
        ]
        known = dict.fromkeys((*memdescs, *links.all_givers()))
        self.buffers = [value for value in known if not links.givers(value)]
        self._aliases = {buffer: tuple(reached([buffer], links.receivers)) for buffer in self.buffers}
        self._buffers_of = defaultdict[SSAValue, list[SSAValue]](list)
        for buffer, aliases in self._aliases.items():
            for value in aliases:
                self._buffers_of[value].append(buffer)

    def buffers_of(self, value: SSAValue) -> tuple[SSAValue, ...]:
        """In program order. A value made after this analysis is traced through its views."""
        return tuple(self._buffers_of.get(value) or self._buffers_of.get(root := view_root(value)) or [root])

    def aliases_of(self, buffer: SSAValue) -> tuple[SSAValue, ...]:
        """Every memdesc that may describe some of `buffer`, itself first."""
        return self._aliases.get(buffer, (buffer,))

    def allocations_of(self, value: SSAValue) -> tuple[SSAValue, ...]:
        """Its buffers, if they overlap no others. Otherwise none."""
        buffers = self.buffers_of(value)
        return buffers if all(map(_is_private, buffers)) else ()


def _is_private(buffer: SSAValue) -> bool:
    """Arguments, call results and the members of a TLX pool may overlap other buffers."""
    owner = buffer.owner
    return isinstance(owner, Operation) and owner.name in ("ttg.local_alloc", "ttng.tmem_alloc", "ub.poison")
