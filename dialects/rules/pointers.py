"""The rules of memory accesses through pointers."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.dialects import tt
from tritonlite.dialects.constraints import loaded_from
from tritonlite.dialects.enums import MemSemantic
from tritonlite.dialects.rules.base import Flaws, Place, rule, same_shape, show
from tritonlite.syntax.rules import int_of, ints_of
from tritonlite.wording import counted


def _points_to(op: Operation, index: int, name: str) -> Flaws:
    loaded, given = loaded_from(op.operands[0].type), op.operands[index].type
    if loaded != given:
        yield f"needs its ptr type to match its {name} type, but has {show(op, loaded)} and {show(op, given)}"


@rule(tt.AtomicRMWOp)
def read_modify_write(op: tt.AtomicRMWOp, place: Place) -> Flaws:
    yield from _points_to(op, 1, "value")


@rule(tt.AtomicCASOp)
def compare_and_swap(op: tt.AtomicCASOp, place: Place) -> Flaws:
    yield from _points_to(op, 1, "cmp")
    yield from _points_to(op, 2, "value")
    if op.result.type != op.val.type:
        yield f"needs its result type to match its value type, {show(op, op.val.type)}"


@rule(tt.AtomicLoadOp, tt.AtomicStoreOp, tt.AtomicPollOp)
def ordering(op: tt.AtomicLoadOp | tt.AtomicStoreOp | tt.AtomicPollOp, place: Place) -> Flaws:
    one_way = MemSemantic.RELEASE if isinstance(op, tt.AtomicStoreOp) else MemSemantic.ACQUIRE
    if int_of(op.sem) not in (MemSemantic.RELAXED, one_way):
        yield f"supports only relaxed and {one_way.name.lower()} semantics"
    if isinstance(op, tt.AtomicPollOp):
        yield from _points_to(op, 1, "expected value's")
        yield from same_shape(op.expected.type, op.result.type, "the expected value and the result")


@rule(tt.MakeTensorPtrOp)
def block_pointer(op: tt.MakeTensorPtrOp, place: Place) -> Flaws:
    rank = len(op.shape)
    if not len(op.strides) == len(op.offsets) == rank:
        yield f"has {counted(rank, 'size')}, so it needs as many strides and offsets"
    if sorted(ints_of(op.order)) != list(range(len(ints_of(op.order)))):
        yield f"has the order {list(ints_of(op.order))}, which is not a permutation"
