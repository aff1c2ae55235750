"""What the kernel around a conversion leaves it: shared memory, and the cluster's barrier."""

from __future__ import annotations

from xdsl.ir import Block, Operation

from tritonlite.analysis.memory.shared_memory import shared_use
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.hardware.features import CLUSTERS
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.ir.flow import functions
from tritonlite.ir.target import compute_capability, worker_groups
from tritonlite.syntax.nesting import enclosing, parents

_ALIGNMENT_SLACK = 1024
"""Left free for the gaps between buffers, whose alignment goes up to this."""
_SMALLEST_LIMIT = 48 * 1024


class ClusterSurroundings:
    """Facts about a module as it was before any conversion was lowered."""

    def __init__(self, module: Operation) -> None:
        ops = list(module.walk())
        self.worker_groups = worker_groups(module)
        self.has_tma = any(op.name.startswith("ttng.async_tma_") for op in ops)
        self._capability = compute_capability(module) or CLUSTERS.first
        self._used_bytes = _used_bytes(module, any(isinstance(op, tt.CallOp) for op in ops))
        self._inside_split_barrier = _inside_split_barrier(ops)

    def free_bytes(self, op: Operation) -> int:
        limit = shared_memory_limit(self._capability) or _SMALLEST_LIMIT
        return limit - self._used_bytes.get(op, 0) - _ALIGNMENT_SLACK

    def why_no_cluster_barrier(self, op: Operation) -> str | None:
        if not CLUSTERS.on(self._capability):
            return f"cuda:{self._capability} has no clusters"
        if self.worker_groups and (enclosing(op, ttg.WarpSpecializeOp) or not in_kernel(op)):
            return "a cluster barrier waits for every warp, and only some of the kernel's warps may run it"
        if any(around in self._inside_split_barrier for around in (op, *parents(op))):
            return "it may run between the kernel's own ttng.cluster_arrive and ttng.cluster_wait"
        return None


def in_kernel(op: Operation) -> bool:
    """Rather than in a function that a kernel calls."""
    function = enclosing(op, tt.FuncOp)
    return function is not None and function.is_public


def _used_bytes(module: Operation, has_calls: bool) -> dict[Operation, int]:
    """While each op runs. With calls, every other function may be at its peak."""
    uses = [(use.positions, use.live_bytes()) for use in map(shared_use, functions(module))]
    peaks = [max(live) if has_calls else 0 for _, live in uses]
    total = sum(peaks)
    return {
        op: live[position] + total - peak
        for (positions, live), peak in zip(uses, peaks)
        for op, position in positions.items()
    }


def _inside_split_barrier(ops: list[Operation]) -> set[Operation]:
    """All ops, if some pair spans blocks or a call. A thread must not arrive twice without waiting."""
    arrived: set[Block | None] = set()
    inside: set[Operation] = set()
    for op in ops:
        if isinstance(op, ttng.ClusterArriveOp):
            arrived.add(op.parent)
        elif isinstance(op, ttng.ClusterWaitOp):
            if op.parent not in arrived:
                return set(ops)
            arrived.remove(op.parent)
        elif arrived and isinstance(op, tt.CallOp):
            return set(ops)
        elif op.parent in arrived:
            inside.add(op)
    return set(ops) if arrived else inside
