"""Lowers one TLX pool to an allocation, and each of its members to a view.

A member's view starts at its first slot. Where the slots follow one another, that view has the member's own
type and nothing else changes. Where they do not, it is a longer multi-buffer and each index is scaled: its
elements are whole slots if the strides allow, and else a few columns or bytes, reinterpreted after indexing.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.tmem.buffers import remember_members
from tritonlite.analysis.tmem.pools import Member, Pool
from tritonlite.analysis.tmem.reuse_tree import Addressing
from tritonlite.analysis.tmem.sizes import failure
from tritonlite.dialects import arith, tlx, tt, ttg, ttng
from tritonlite.dialects.types import MemDescType, bits_of, memdesc
from tritonlite.graphs import reached
from tritonlite.hardware.tma import SHARED_ALIGNMENT_BYTES
from tritonlite.hardware.tmem import COLUMN_ALIGNMENT
from tritonlite.ir.flow import Links, handovers
from tritonlite.ir.nesting import op_of
from tritonlite.passes.editing import Builder, erase, insert_before, replace, set_type
from tritonlite.passes.raw import lowest_bit, plain_bytes, reinterpret, words
from tritonlite.syntax.names import take_name

_RETYPES = ttg.MemDescReinterpretOp | tlx.LocalAliasOp | tlx.RequireLayoutOp
_TAKES_ANY_STRIDE = ttg.MemDescIndexOp | ttg.LocalDeallocOp | ttng.WaitBarrierOp | tlx.ReuseGroupOp


class _Strided(NamedTuple):
    """How to index a member whose slots lie apart."""

    type: MemDescType
    indices: Addressing


class PoolLowering:
    def __init__(self, function: tt.FuncOp) -> None:
        self._links = Links(function.walk(), kinds=(MemDescType,))
        self._strided: dict[SSAValue, _Strided] = {}
        self._pools: list[tuple[tlx.StorageAliasSpecOp, Pool]] = []

    def add(self, spec: tlx.StorageAliasSpecOp, pool: Pool) -> None:
        self._pools.append((spec, pool))
        for member in pool.members.values():
            if not member.contiguous:
                self._follow(member, _strided(pool, member))

    def run(self) -> None:
        for value, strided in self._strided.items():
            if any(self._strided.get(giver) != strided for giver in self._links.givers(value)):
                message = "this may be one of two multi-buffers whose slots are not the same distance apart"
                raise failure(op_of(value), message, "index each first, and choose between the slots")
        for value, strided in self._strided.items():
            set_type(value, strided.type)
            self._scale_indices(value, strided.indices)
        for view in [value.owner for value in self._strided if isinstance(value.owner, _RETYPES)]:
            replace(view, [view.src])
        for spec, pool in self._pools:
            _allocate(spec, pool)

    def _follow(self, member: Member, strided: _Strided) -> None:
        """Finds every name of the whole multi-buffer."""

        def names(value: SSAValue) -> Iterator[SSAValue]:
            yield from self._links.receivers(value)
            for user in (use.operation for use in value.uses):
                if isinstance(user, _RETYPES) and _same_slots(memdesc(value), memdesc(user.result)):
                    yield user.result
                elif not (isinstance(user, _TAKES_ANY_STRIDE) or _hands_on(user, value)):
                    message = f"'{user.name}' takes all of %{member.name}, whose slots lie apart in the pool"
                    raise failure(user, message, "index one slot first")

        for value in reached([member.op.results[0]], names):
            self._strided.setdefault(value, strided)

    def _scale_indices(self, value: SSAValue, indices: Addressing) -> None:
        for user in [use.operation for use in value.uses]:
            if isinstance(user, ttg.MemDescIndexOp):
                slot = Builder(user).make(ttg.MemDescIndexOp, src=value, index=_scaled(user, indices))
                replace(user, cast(Operation, reinterpret(user, slot, memdesc(user.result)).owner))


def _same_slots(first: MemDescType, second: MemDescType) -> bool:
    no_wider = second.shape[-1] * bits_of(second) <= first.shape[-1] * bits_of(first)
    return no_wider and first.shape[0] == second.shape[0] and first.shape[:-1] == second.shape[:-1]


def _granules(pool: Pool, anchor: Operation, size: int, granule: int) -> MemDescType:
    count = -(-size // granule)
    return words(anchor, count, pool.rows, granule) if pool.in_tmem else plain_bytes(anchor, count, granule)


def _granule(pool: Pool, *sizes: int) -> int:
    return lowest_bit(gcd(*sizes), at_most=COLUMN_ALIGNMENT if pool.in_tmem else SHARED_ALIGNMENT_BYTES)


def _hands_on(user: Operation, value: SSAValue) -> bool:
    is_exit = user.next_op is None and not user.successors
    control = user.parent_op() or user if is_exit else user
    return any(value in given for given, _ in handovers(control))


def _strided(pool: Pool, member: Member) -> _Strided:
    addressing, declared = member.addressing, memdesc(member.op.results[0])
    strides = [addressing.stage_stride, *(stride for _, stride in addressing.digits)]
    span = member.end - addressing.offset
    if gcd(*strides) % member.size == 0:
        unit, shape = member.size, (span // member.size, *declared.shape[1:])
        type = declared.changed(shape=shape, alloc_shape=shape)
    else:
        unit = _granule(pool, *strides)
        type = _granules(pool, member.op, span, unit)
    digits = tuple((radix, stride // unit) for radix, stride in addressing.digits)
    return _Strided(type, Addressing(0, digits, addressing.stage_stride // unit))


def _scaled(op: ttg.MemDescIndexOp, indices: Addressing) -> SSAValue:
    build = Builder(op)
    if (known := arith.constant_value(op.index)) is not None:
        return build.constant(indices.start(int(known)))
    rest: SSAValue = op.index
    terms: list[SSAValue] = []
    for radix, stride in indices.digits:
        terms.append(build.binary(arith.MulIOp, build.binary(arith.RemUIOp, rest, radix), stride))
        rest = build.binary(arith.DivUIOp, rest, radix)
    total = build.binary(arith.MulIOp, rest, indices.stage_stride)
    for term in terms:
        total = build.binary(arith.AddIOp, total, term)
    return total


def _allocate(spec: tlx.StorageAliasSpecOp, pool: Pool) -> None:
    if pool.in_tmem:
        type = _granules(pool, spec, pool.size, _granule(pool, pool.size))
        alloc = ttng.TMEMAllocOp.make(spec, result=type)
        remember_members(alloc, tuple(pool.members.values()))
    else:
        alloc = ttg.LocalAllocOp.make(spec, result=plain_bytes(spec, pool.size), alignment=pool.alignment)
    insert_before(spec, alloc)
    take_name(alloc.result, spec.result)
    for op, member in pool.members.items():
        view: SSAValue = alloc.result
        if offset := member.addressing.offset:
            granule = _granule(pool, offset)
            granules = reinterpret(op, view, _granules(pool, op, pool.size, granule))
            view = Builder(op).make(
                ttg.MemDescIndexOp, src=granules, index=Builder(op).constant(offset // granule)
            )
        replace(op, ttg.MemDescReinterpretOp.make(op, src=view, result=op.results[0].type))
    erase(spec)
