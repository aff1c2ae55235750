"""The cluster barriers that Triton adds as it lowers a kernel."""

from __future__ import annotations

from xdsl.ir import Operation, OpResult

from tritonlite.dialects import tt, ttng
from tritonlite.graphs import reached
from tritonlite.ir.nesting import team_of
from tritonlite.release.synchronization import PAIRS_MEET_BEFORE_MMA
from tritonlite.sync.routes import has_tlx_pairs, works_in_pairs
from tritonlite.syntax.rules import is_set
from tritonlite.syntax.source import release_of


def meets_pair_first(op: Operation) -> bool:
    """Of a two-CTA MMA. TLX kernels and partitions synchronize their pairs themselves."""
    if not isinstance(op, ttng.AnyGen5MMA) or not is_set(op.two_ctas):
        return False
    return release_of(op).has(PAIRS_MEET_BEFORE_MMA) and team_of(op)[0] is None and not has_tlx_pairs(op)


def meets_at_exit(kernel: tt.FuncOp) -> bool:
    """A pair frees its tensor memory together."""
    return works_in_pairs(kernel)


def _signals_peers(op: Operation) -> bool:
    if isinstance(op, ttng.AsyncTMACopyGlobalToLocalOp):
        return op.multicast_targets is not None
    return isinstance(op, ttng.MapToRemoteBufferOp | ttng.AsyncCLCTryCancelOp)


def hoisted_ops(kernel: tt.FuncOp) -> dict[Operation, None]:
    """In an explicit cluster, fbtriton initializes the barriers first, and the CTAs meet after that."""
    if not has_tlx_pairs(kernel) and not any(map(_signals_peers, kernel.walk())):
        return {}
    entry = kernel.body.blocks[0]
    inits: list[Operation] = [op for op in entry.ops if isinstance(op, ttng.InitBarrierOp)]
    moved = set(reached(inits, lambda op: (each.op for each in op.operands if isinstance(each, OpResult))))
    return dict.fromkeys(op for op in entry.ops if op in moved)
