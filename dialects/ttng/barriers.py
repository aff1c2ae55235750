"""mbarriers, fences and cluster barriers."""

from __future__ import annotations

from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
)

from tritonlite.dialects.constraints import I1, I32, MEMDESC, TENSOR
from tritonlite.dialects.events import (
    Arrive,
    AwaitPhase,
    Deliver,
    Engine,
    Fence,
    Initialize,
    Invalidate,
    NamedRendezvous,
    Proxy,
    Rendezvous,
    RendezvousScope,
)
from tritonlite.dialects.traits import Effects
from tritonlite.release import only, since, until
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import ANYTHING, BOOL, FLAG, INT32, STRING, int_of, is_set


class InitBarrierOp(TritonOp):
    name = "ttng.init_barrier"
    alloc = operand_def(MEMDESC)
    count = prop_def(INT32)
    traits = traits_def(
        Effects(then=lambda op: [Initialize(op.alloc, int_of(op.count))]),
        Syntax(" $alloc, $count{} : @alloc"),
    )


class InvalBarrierOp(TritonOp):
    name = "ttng.inval_barrier"
    alloc = operand_def(MEMDESC)
    traits = traits_def(Effects(then=lambda op: [Invalidate(op.alloc)]), Syntax(" $alloc{} : @alloc"))


class BarrierExpectOp(TritonOp):
    name = "ttng.barrier_expect"
    alloc = operand_def(MEMDESC)
    pred = operand_def(I1)
    size = prop_def(INT32)
    from_cta = opt_prop_def(INT32, prop_name="fromCTA")
    traits = traits_def(
        Effects(then=lambda op: [Arrive(op.alloc, expects_bytes=int_of(op.size))]),
        Available(from_cta=since("3.9")),
        Syntax(" $alloc, $size{}, $pred : @alloc"),
    )


class WaitBarrierOp(TritonOp):
    name = "ttng.wait_barrier"
    alloc = operand_def(MEMDESC)
    phase = operand_def(I32)
    pred = opt_operand_def(I1)
    deps = var_operand_def(MEMDESC)
    constraints = opt_prop_def(ANYTHING)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        Effects(then=lambda op: [AwaitPhase(op.alloc, op.phase)]),
        Syntax(" $alloc, $phase(?, $pred?)(? deps $deps?){} : @alloc(?, @deps?)", since("3.4")),
        Syntax(" $alloc, $phase{}(?, $pred?)(? deps $deps?) : @alloc(?, @deps?)", only("3.3")),
    )


class ArriveBarrierOp(TritonOp):
    name = "ttng.arrive_barrier"
    alloc = operand_def(MEMDESC)
    pred = opt_operand_def(I1)
    count = prop_def(INT32)
    from_cta = opt_prop_def(INT32, prop_name="fromCTA")
    multicast_cta = opt_prop_def(INT32, prop_name="multicastCTA")
    cta_mask = opt_prop_def(INT32, prop_name="ctaMask")
    per_thread = opt_prop_def(FLAG, prop_name="perThread")
    constraints = opt_prop_def(ANYTHING)
    traits = traits_def(
        Effects(
            then=lambda op: [
                Arrive(op.alloc, 1, per_thread=True)
                if is_set(op.per_thread)
                else Arrive(op.alloc, int_of(op.count))
            ]
        ),
        Available(
            since("3.4"),
            from_cta=since("3.9"),
            multicast_cta=since("3.9"),
            cta_mask=only("3.8"),
            per_thread=FB,
        ),
        Syntax(" $alloc, $count(?, $pred?){} : @alloc"),
    )


class AsyncCopyMbarrierArriveOp(TritonOp):
    name = "ttng.async_copy_mbarrier_arrive"
    barrier = operand_def(MEMDESC)
    no_increment = opt_prop_def(FLAG, prop_name="noIncrement")
    traits = traits_def(
        Effects(
            then=lambda op: [
                Arrive(op.barrier, int(is_set(op.no_increment)), per_thread=True, after=Engine.CP_ASYNC)
            ]
        ),
        Available(since("3.5")),
        Syntax(" $barrier{} : @barrier"),
    )


class AsyncSharedStoreOp(TritonOp):
    name = "ttng.async_shared_store"
    src = operand_def(TENSOR)
    dst = operand_def(MEMDESC)
    mbarrier = operand_def(MEMDESC)
    traits = traits_def(
        Effects(writes="dst", by=Engine.REMOTE_STORE, then=lambda op: [Deliver(op.mbarrier)]),
        Available(since("3.8")),
        Syntax(" $src, $dst, $mbarrier{} : @src -> @dst, @mbarrier"),
    )


class FenceAsyncSharedOp(TritonOp):
    name = "ttng.fence_async_shared"
    b_cluster = prop_def(BOOL, prop_name="bCluster")
    traits = traits_def(Effects(then=lambda op: [Fence(Proxy.ASYNC)]), Syntax("{}"))


class FenceMBarrierInitReleaseClusterOp(TritonOp):
    name = "ttng.fence_mbarrier_init_release_cluster"
    traits = traits_def(
        Effects(then=lambda op: [Fence(Proxy.GENERIC)]), Available(since("3.7")), Syntax("{}")
    )


class FenceOp(TritonOp):
    name = "ttng.fence"
    scope = prop_def(STRING)
    traits = traits_def(Effects(then=lambda op: [Fence(Proxy.GENERIC)]), Available(FB), Syntax("{}"))


class ClusterArriveOp(TritonOp):
    name = "ttng.cluster_arrive"
    relaxed = opt_prop_def(BOOL)
    traits = traits_def(
        Effects(
            then=lambda op: [Rendezvous(RendezvousScope.CLUSTER, waits=False, relaxed=is_set(op.relaxed))]
        ),
        Available(until("3.8")),
        Syntax("{}"),
    )


class ClusterWaitOp(TritonOp):
    name = "ttng.cluster_wait"
    traits = traits_def(
        Effects(then=lambda op: [Rendezvous(RendezvousScope.CLUSTER, arrives=False)]),
        Available(until("3.8")),
        Syntax("{}"),
    )


class ClusterBarrierOp(TritonOp):
    name = "ttng.cluster_barrier"
    relaxed = opt_prop_def(BOOL)
    traits = traits_def(
        Effects(then=lambda op: [Rendezvous(RendezvousScope.CLUSTER, relaxed=is_set(op.relaxed))]),
        Available(since("3.8") | FB),
        Syntax("{}"),
    )


class NamedBarrierArriveOp(TritonOp):
    name = "ttng.arrive_barrier_named"
    bar = operand_def(I32)
    num_threads = operand_def(I32)
    traits = traits_def(
        Effects(then=lambda op: [NamedRendezvous(op.bar, op.num_threads, waits=False)]),
        Available(FB),
        Syntax(" $bar, $num_threads{} : @operands"),
    )


class NamedBarrierWaitOp(TritonOp):
    name = "ttng.wait_barrier_named"
    bar = operand_def(I32)
    num_threads = operand_def(I32)
    traits = traits_def(
        Effects(then=lambda op: [NamedRendezvous(op.bar, op.num_threads, waits=True)]),
        Available(FB),
        Syntax(" $bar, $num_threads{} : @operands"),
    )
