"""Values that must change their type together: a buffer with its views, a descriptor with its tensor map."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.views import is_view
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.tt.descriptors import ReinterpretPointerOp
from tritonlite.dialects.types import DescriptorType, MemDescType, PointerType
from tritonlite.ir.flow import Handover, Links, functions, handovers

Family = tuple[SSAValue, ...]


class Families(Links):
    """Links memdescs, descriptors and scalar pointers through views, control flow and calls.

    A `memdesc_reinterpret` is no link, since its result may have any type.
    """

    def __init__(self, root: Operation) -> None:
        self.functions = {function.sym_name.data: function for function in functions(root)}
        super().__init__(root.walk(), self._links, (MemDescType, DescriptorType, PointerType))
        self._families: dict[SSAValue, Family] = {}

    def callee(self, call: tt.CallOp) -> tt.FuncOp | None:
        return self.functions.get(call.callee.root_reference.data)

    def _links(self, op: Operation) -> Iterator[Handover]:
        if isinstance(op, ttg.MemDescReinterpretOp):
            return
        if is_view(op) or isinstance(op, ReinterpretPointerOp | ttng.TensorDescToTMAPtrOp):
            yield op.operands, op.results
        elif isinstance(op, tt.AddPtrOp):
            # A pipelined loop keeps a ring of tensor maps in one scratch allocation.
            if isinstance(op.operands[0].owner, ttg.GlobalScratchAllocOp):
                yield op.operands, op.results
        elif isinstance(op, tt.CallOp) and (callee := self.callee(op)):
            yield op.operands, callee.arguments
            exits = (block.last_op for block in callee.body.blocks)
            yield from ((last.operands, op.results) for last in exits if isinstance(last, tt.ReturnOp))
        else:
            yield from handovers(op)

    def of(self, value: SSAValue) -> Family:
        """The same tuple for every member."""
        if value not in self._families:
            members = self.connected(value)
            self._families.update(dict.fromkeys(members, tuple(members)))
        return self._families[value]

    def origins(self, family: Family) -> list[SSAValue]:
        return [value for value in family if not self.givers(value)]
