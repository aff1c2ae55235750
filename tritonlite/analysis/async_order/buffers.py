"""Sets of a function's buffers in shared memory, as integers, so that no op has to look at all of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.shared_memory import SharedUse, shared_use
from tritonlite.dialects import tt


class SharedBuffers:
    def __init__(self, function: tt.FuncOp) -> None:
        self._function = function
        self._bits: dict[SSAValue, int] = {}
        self._roots: list[SSAValue] = []

    @cached_property
    def use(self) -> SharedUse:
        return shared_use(self._function)

    def bit(self, root: SSAValue) -> int:
        if root not in self._bits:
            self._bits[root] = 1 << len(self._roots)
            self._roots.append(root)
        return self._bits[root]

    def members(self, bits: int) -> Iterator[SSAValue]:
        while bits:
            yield self._roots[(bits & -bits).bit_length() - 1]
            bits &= bits - 1

    def dead_at(self, op: Operation) -> int:
        """The allocations whose memory the allocator may give to `op`."""
        return self._dead[self.use.positions[op]]

    def begins_during(self, root: SSAValue, op: Operation) -> bool:
        """Whether `root` is allocated while the buffer that `op` allocates is live, and so lies elsewhere."""
        own = next(filter(None, map(self.use.buffers.get, op.results)), None)
        return own is not None and own.first < self.use.buffers[root].first <= own.last

    @cached_property
    def _dead(self) -> list[int]:
        flips = defaultdict[int, int](int)
        for root, buffer in self.use.buffers.items():
            for position in 0, buffer.first, buffer.last + 1:
                flips[position] ^= self.bit(root)
        changes = (flips[at] for at in range(max(self.use.positions.values()) + 1))
        return list(accumulate(changes, int.__xor__))
