"""Values that are another under a new name, and pointers that may be into the same tensor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.traits import GLOBAL, memory_of
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.dialects.types import MemDescType
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.syntax.rules import ints_of

TETHER_ASM = {
    8: "mov.b16 $0, $1; // tether",
    16: "mov.b32 $0, $1; // tether",
    32: "mov.b32 $0, $1; // tether",
}
"""By element width. A tether is a copy that LLVM cannot see through, and that ptxas then drops."""
MASK_TETHER_ASM, POINTER_TETHER_ASM = "mov.pred $0, $1; // tether", "mov.b64 $0, $1; // tether"
_TETHERS = {*TETHER_ASM.values(), MASK_TETHER_ASM, POINTER_TETHER_ASM}


def is_uniform(value: SSAValue) -> bool:
    """It is written as one number for every element."""
    return isinstance(value.owner, tt.SplatOp) or arith.constant_value(value) is not None


def untethered(value: SSAValue) -> SSAValue:
    op = value.owner
    if isinstance(op, tt.ElementwiseInlineAsmOp) and op.asm_string.data in _TETHERS:
        return op.operands[0]
    return value


def staged_source(value: SSAValue, *, transposed: bool = False) -> SSAValue | None:
    """The tensor that was put in a buffer only to be loaded as `value`: a layout conversion, spelt out.

    With `transposed`, the matrix whose transpose is loaded so.
    """
    load = value.owner
    alloc = load.src.owner if isinstance(load, ttg.LocalLoadOp) else None
    if transposed:
        is_turned = isinstance(alloc, ttg.MemDescTransOp) and ints_of(alloc.order) == (1, 0)
        alloc = alloc.operands[0].owner if isinstance(alloc, Operation) and is_turned else None
    if not isinstance(alloc, ttg.LocalAllocOp) or alloc.src is None or alloc.parent is not load.parent:
        return None
    is_fixed = isinstance(alloc.result.type, MemDescType) and not alloc.result.type.mutable
    return alloc.src if is_fixed and known_layout(alloc.src.type) is not None else None


def pointers_behind(values: Iterable[SSAValue], links: Links) -> set[SSAValue]:
    """The pointers and descriptors among `values`, and all that those are computed from."""

    def sources(value: SSAValue) -> Iterator[SSAValue]:
        """An address may go through integers. One that is loaded is of another tensor."""
        maker = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        found = links.givers(value) or (maker.operands if maker else ())
        is_address = isinstance(maker, tt.IntToPtrOp) or memory_of(value.type) is not GLOBAL
        if not is_address:
            return _pointers(found)
        return iter(()) if isinstance(maker, tt.LoadOp | AtomicOp) else iter(found)

    return set(_pointers(reached(_pointers(values), sources)))


def _pointers(values: Iterable[SSAValue]) -> Iterator[SSAValue]:
    return (value for value in values if memory_of(value.type) is GLOBAL)
