"""A function's TMEM allocations, and which of them each descriptor may refer to."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, cast

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.parts import narrowing
from tritonlite.analysis.memory.views import Views, view_root
from tritonlite.analysis.tmem.placement import name_of
from tritonlite.analysis.tmem.problem import BOTH, LOWER, UPPER, Item, mask_of, members
from tritonlite.analysis.tmem.sizes import in_tmem, is_tmem_pool, size_of
from tritonlite.dialects import tt, ttng
from tritonlite.dialects.types import memdesc
from tritonlite.hardware.tmem import HALF_ROWS
from tritonlite.ir.order import Order
from tritonlite.layout.tmem import TmemSize

if TYPE_CHECKING:
    from tritonlite.analysis.tmem.pools import Member
    from tritonlite.dialects.tlx import StorageAliasSpecOp

_MEMBERS_KEY = "pool_members"


def is_allocation(op: Operation) -> bool:
    return isinstance(op, ttng.TMEMAllocOp) or is_tmem_pool(op)


def remember_members(alloc: Operation, pool_members: tuple[Member, ...]) -> None:
    """Lets later reports show a lowered pool as the buffers that the input named."""
    vars(alloc)[_MEMBERS_KEY] = pool_members


class TmemBuffer:
    """A `tmem_alloc`, or a TLX pool that is not lowered yet."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.name = name_of(op.results[0])
        self.members: tuple[Member, ...] = vars(op).get(_MEMBERS_KEY, ())
        if is_tmem_pool(op):
            from tritonlite.analysis.tmem.pools import plan_pool

            pool = plan_pool(cast("StorageAliasSpecOp", op))
            self.members = tuple(pool.members.values())
            self.values: list[SSAValue] = [member.results[0] for member in pool.members]
            self.size = self.whole_tile_size = TmemSize(pool.rows, pool.size)
        else:
            self.values = [op.results[0]]
            self.size = size_of(memdesc(op.results[0]), op)
            self.whole_tile_size = size_of(memdesc(op.results[0]), op, whole_tiles=True)

    @property
    def is_lowered_pool(self) -> bool:
        return _MEMBERS_KEY in vars(self.op)


class Buffers:
    def __init__(self, function: tt.FuncOp) -> None:
        self.function = function
        self.order = Order(function)
        self.ops = list(self.order.start)
        self.users = [op for op in self.ops if any(in_tmem(v.type) for v in (*op.operands, *op.results))]
        """The ops that take or give a TMEM descriptor."""
        self.all = [TmemBuffer(op) for op in self.ops if is_allocation(op)]
        self.index_of = {buffer.op: index for index, buffer in enumerate(self.all)}
        self._index_of_value = {
            value: index for index, buffer in enumerate(self.all) for value in buffer.values
        }

    @cached_property
    def views(self) -> Views:
        return Views(self.function)

    @property
    def takes_descriptors(self) -> bool:
        return any(in_tmem(argument.type) for argument in self.function.arguments)

    def mask(self, value: SSAValue) -> int:
        """The buffers that `value` may refer to."""
        if not in_tmem(value.type):
            return 0
        known = self._index_of_value
        return mask_of(known[root] for root in self.views.buffers_of(value) if root in known)

    def whole(self, value: SSAValue) -> int:
        """The buffer that `value` is certain to describe all of, if there is one."""
        while (taken := narrowing(value.owner)) and memdesc(taken.source).shape == (1, *memdesc(value).shape):
            value = taken.source
        return self.mask(value) if isinstance(value.owner, ttng.TMEMAllocOp) else 0

    def items(self, whole_tiles: bool) -> tuple[Item, ...]:
        """With `whole_tiles`, each is at least as wide as the older releases make it."""
        found: list[Item] = []
        for index, buffer in enumerate(self.all):
            columns = max(buffer.size.columns, buffer.whole_tile_size.columns * whole_tiles)
            tied = self._lane_groups.get(index, 0)
            if buffer.size.rows != HALF_ROWS:
                found.append(Item(columns, (BOTH,)))
            elif any(self.all[other].size.rows != HALF_ROWS for other in members(tied)):
                found.append(Item(columns, (LOWER,)))
            else:
                found.append(Item(columns, (LOWER, UPPER), tied or None))
        return tuple(found)

    @cached_property
    def _lane_groups(self) -> dict[int, int]:
        """An MMA reads a 64-row A on the lanes of its accumulator, so the two must move together."""
        groups: dict[int, int] = {}
        for op in self.users:
            if isinstance(op, ttng.AnyGen5MMA) and self.mask(op.a) and self._is_half(op):
                group = self.mask(op.a) | self.mask(op.d)
                for index in members(group):
                    group |= groups.get(index, 0)
                groups.update(dict.fromkeys(members(group), group))
        return groups

    def _is_half(self, op: ttng.AnyGen5MMA) -> bool:
        return any(self.all[i].size.rows == HALF_ROWS for i in members(self.mask(op.a) | self.mask(op.d)))

    def is_direct(self, value: SSAValue) -> bool:
        """Whether `value` comes from an allocation through views alone."""
        return view_root(value) in self._index_of_value
