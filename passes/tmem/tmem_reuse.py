"""The `tmem-reuse` pass."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.views import view_root
from tritonlite.analysis.tmem.pools import Pool, plan_pool
from tritonlite.analysis.tmem.usage import tmem_placement
from tritonlite.diagnostics import record, remark, warning
from tritonlite.dialects import tlx, tt, ttg
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass
from tritonlite.passes.editing import erase, replace
from tritonlite.passes.tmem.pool import PoolLowering


@dataclass(frozen=True)
class TmemReusePass(TritonPass):
    """Lowers TLX storage aliases and reuse groups: TMEM in columns, shared memory in bytes.

    Each pool becomes one allocation, and each of its buffers a view. Distinct buffers never overlap, and
    the order of a group's children does not change the size.
    """

    name = "tmem-reuse"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            ops = list(function.walk())
            if any(isinstance(op, tlx.StorageAliasSpecOp) for op in ops):
                self._lower(function, ops)

    def _lower(self, function: tt.FuncOp, ops: list[Operation]) -> None:
        pools = {op: plan_pool(op) for op in ops if isinstance(op, tlx.StorageAliasSpecOp)}
        # fbtriton's own rewrite of `local_alias` takes only allocations as sources, and these become views.
        for op in ops:
            if isinstance(op, tlx.LocalAliasOp) and _is_pooled(op.src):
                replace(op, ttg.MemDescReinterpretOp.make(op, src=op.src, result=op.result.type))
        for op in reversed(ops):
            is_tree = isinstance(op, tlx.SetBufferOverlapOp | tlx.ReuseGroupOp)
            if is_tree and not any(result.first_use for result in op.results):
                erase(op)
        lowering = PoolLowering(function)
        for spec, pool in pools.items():
            if pool.members:
                remark(spec, _summary(pool))
                record(spec, pool)
                lowering.add(spec, pool)
            else:
                warning(spec, "no buffer is allocated from this storage alias spec")
                erase(spec)
        lowering.run()
        if placement := tmem_placement(function):
            record(function, placement)


def _is_pooled(value: SSAValue) -> bool:
    return isinstance(view_root(value).owner, tlx.StorageAliasLocalAllocOp)


def _summary(pool: Pool) -> str:
    starts = (f"%{member.name} at {', '.join(map(str, member.slots))}" for member in pool.members.values())
    return f"the pool takes {pool.size} {'columns' if pool.in_tmem else 'bytes'}: {'; '.join(starts)}"
