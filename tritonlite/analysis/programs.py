"""What one program of a grid may ask of the others."""

from __future__ import annotations

import re
from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import scf, tt
from tritonlite.dialects.enums import CacheModifier
from tritonlite.dialects.traits import is_pure, only_reads
from tritonlite.graphs import reached
from tritonlite.ir.flow import handed_from
from tritonlite.ir.nesting import op_of
from tritonlite.syntax.rules import int_of, is_set

_BRANCH = re.compile(r"\bbra\b")
_PAST_THE_CACHE = (CacheModifier.CG, CacheModifier.CV)


def may_wait_for_another(op: Operation) -> bool:
    """It polls memory, in a loop of the kernel's, of its own assembly, or of a library such as NVSHMEM."""
    match op:
        case scf.WhileOp():
            return _ends_by_memory(op)
        case tt.ElementwiseInlineAsmOp():
            return not is_set(op.pure) and _BRANCH.search(op.asm_string.data) is not None
        case tt.ExternElementwiseOp():
            return not is_set(op.pure)
        case _:
            return isinstance(op, tt.AtomicPollOp)


def _ends_by_memory(loop: scf.WhileOp) -> bool:
    def sources(value: SSAValue) -> Sequence[SSAValue]:
        return [*handed_from(value), *op.operands] if loop.is_ancestor(op := op_of(value)) else ()

    def polls(op: Operation) -> bool:
        """A search does not: its plain loads move on with each trip, and no fence makes them see news."""
        if not isinstance(op, tt.LoadOp) or is_set(op.is_volatile) or int_of(op.cache) in _PAST_THE_CACHE:
            return not op.regions and not is_pure(op)
        return not only_reads(loop) or loop not in map(op_of, reached([op.ptr], sources))

    last = loop.before.block.last_op
    makers = map(op_of, reached(last.operands[:1] if last else (), sources))
    return any(map(polls, filter(loop.is_ancestor, makers)))
