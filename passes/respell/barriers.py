"""mbarriers, and the barriers of a CTA and of a cluster."""

from __future__ import annotations

from dataclasses import replace as changed

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from tritonlite.dialects import gpu, nvvm, ttg, ttng
from tritonlite.dialects.enums import BarrierSpace
from tritonlite.dialects.traits import ORDERING, effects_of
from tritonlite.dialects.ttng.mma import Gen5MMAOp
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, memdesc
from tritonlite.ir.target import cluster_size
from tritonlite.layout.encodings import SwizzledShared
from tritonlite.passes.editing import Builder, erase, replace, set_properties
from tritonlite.passes.respell.move import Move
from tritonlite.release import spelling
from tritonlite.syntax.op import TritonOp, schema_of
from tritonlite.syntax.rules import int_of, is_set


def _exists(move: Move, kind: type[TritonOp]) -> bool:
    return move.target in schema_of(kind).available.releases


def respell_mbarriers(move: Move) -> None:
    """Up to 3.6 each CTA has its own copy of a 1xi64 barrier. Later, they all share that one."""
    inits = [op for op in move.ops(ttng.InitBarrierOp) if cluster_size(op) > 1]
    if not inits:
        return
    ctas, pairs = cluster_size(inits[0]), [op for op in move.ops(Gen5MMAOp) if op.two_ctas is not None]
    was_wide = move.surely_had(spelling.CLUSTER_WIDE_MBARRIERS) or any(
        memdesc(op.alloc).shape != (1,) for op in inits
    )
    if was_wide == move.has(spelling.CLUSTER_WIDE_MBARRIERS):
        return
    for op in pairs:
        # Up to 3.6, a dot of two CTAs first waits for both. Later, the kernel itself sees to that.
        if not was_wide:
            Builder(op).op(ttng.ClusterBarrierOp)
            move.module.attributes["ttng.two-ctas"] = IntegerAttr.from_bool(True)
    move.changed()
    before, after = (ctas, 1) if was_wide else (1, ctas)
    for op in inits:
        if memdesc(op.alloc).shape != (before,):
            move.refuse(op, "several CTAs cannot share one mbarrier there")
    encodings = {encoding_of(op.alloc.type) for op in inits}
    cga = tuple((0 if was_wide else 1 << bit,) for bit in range(ctas.bit_length() - 1))

    def respelt(type: MemDescType) -> MemDescType:
        encoding = encoding_of(type)
        is_barrier = encoding in encodings and bits_of(type) == 64 and type.shape[-1] == before
        if not is_barrier or not isinstance(encoding, SwizzledShared):
            return type
        shape = (*type.shape[:-1], after)
        return type.changed(shape=shape, alloc_shape=shape, encoding=changed(encoding, cga=cga))

    move.map_types(respelt)


def respell_cta_barriers(move: Move) -> None:
    for op in move.ops(gpu.BarrierOp, nvvm.Barrier0Op, ttg.BarrierOp, ttg.LocalBarrierOp):
        spaces = BarrierSpace.LOCAL if isinstance(op, ttg.LocalBarrierOp) else BarrierSpace.ALL
        if isinstance(op, ttg.BarrierOp):
            spaces = BarrierSpace(int_of(op.addr_space))
        if _exists(move, ttg.BarrierOp):
            new = ttg.BarrierOp.make(op, addr_space=spaces)
        elif _exists(move, ttg.LocalBarrierOp) and spaces in BarrierSpace.LOCAL:
            new = ttg.LocalBarrierOp.make(op)
        else:
            new = gpu.BarrierOp.make(op)
        if type(new) is not type(op):
            replace(op, new)
    move.changed()


def respell_cluster_barriers(move: Move) -> None:
    for op in move.ops(ttng.ClusterBarrierOp) if not _exists(move, ttng.ClusterBarrierOp) else ():
        Builder(op).op(ttng.ClusterArriveOp, relaxed=is_set(op.relaxed))
        replace(op, ttng.ClusterWaitOp.make(op))
    for op in move.ops(ttng.ClusterArriveOp):
        if _exists(move, ttng.ClusterArriveOp):
            set_properties(op, relaxed=is_set(op.relaxed))
        elif (wait := _wait_after(op)) is not None:
            # Arriving later is safe, since nothing in between waits for another CTA.
            replace(wait, ttng.ClusterBarrierOp.make(wait, relaxed=is_set(op.relaxed) or None))
            erase(op)
    move.changed()


def respell_launch_control(move: Move) -> None:
    """fbtriton is told whether the whole cluster hears the answer. The others tell it to every CTA."""
    for op in move.ops(ttng.CLCTryCancelOp):
        whole_cluster = cluster_size(op) > 1
        if move.target in spelling.FB:
            op.properties.setdefault("multicast", IntegerAttr.from_bool(whole_cluster))
        elif (
            (given := op.properties.pop("multicast", None)) is not None
            and whole_cluster
            and not is_set(given)
        ):
            move.refuse(op, "its answer always goes to every CTA of the cluster there")


def _wait_after(arrive: Operation) -> Operation | None:
    op = arrive.next_op
    while op is not None and not isinstance(op, ttng.ClusterWaitOp):
        if (effects := effects_of(op)) is None or ORDERING in effects:
            return None
        op = op.next_op
    return op
