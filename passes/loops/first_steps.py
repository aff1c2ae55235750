"""Loads, and perhaps converts, the next trip's first pieces of A while this trip's last dots run."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Operation

from tritonlite.analysis.dependence.graph import Crossing
from tritonlite.analysis.dependence.rules import Act
from tritonlite.analysis.values.contraction import MAY_ROUND_DIFFERENTLY, paired_ops
from tritonlite.analysis.wgmma.chains import DotChain, dot_chains
from tritonlite.analysis.wgmma.producers import made_for
from tritonlite.diagnostics import remark
from tritonlite.dialects import gpu, scf, ttg, ttng
from tritonlite.dialects.traits import SHARED, is_pure
from tritonlite.dialects.types import as_tensor
from tritonlite.ir.order import ops_from
from tritonlite.passes.editing import insert_before
from tritonlite.passes.loops.motion import move_before
from tritonlite.passes.loops.rotation import Rotation, can_rotate
from tritonlite.passes.wgmma.facts import Facts
from tritonlite.sync.running_dots import Dot, Wait, next_wait
from tritonlite.syntax.rules import int_of
from tritonlite.wording import counted

_NOT_READY = "the next trip's A is not ready before this trip ends"


def prefetch_steps(
    loop: scf.ForOp,
    facts: Facts,
    count: int,
    convert: bool,
    only_overlapped: bool,
) -> scf.ForOp:
    """Returns the loop that replaces `loop`.

    The loads go before the trip's last wait, with the waits that say that their data has landed. Where the
    rest of the trip is what brings that data, they go to its end, unless `only_overlapped`.
    """
    body = ops_from(loop.body.block.first_op)
    if not (chains := dot_chains(op for op in body if isinstance(op, Dot))):
        return loop
    first = chains[0].dots[0]
    chain_ops = made_for(chains[0].dots[:count])
    loads = [op for op in chain_ops if isinstance(op, ttg.LocalLoadOp)]
    if not loads:
        remark(first, "not prefetched: the first step loads nothing from shared memory in this trip")
        return loop
    if facts.has_partners:
        remark(
            first, "not prefetched: after the last trip, another partition or CTA may be filling that buffer"
        )
        return loop
    if not facts.fragile.isdisjoint(loads):
        remark(first, f"not prefetched: {MAY_ROUND_DIFFERENTLY}")
        return loop
    moved = _with_their_waits(body, loads, facts)
    closing = next_wait([op for op in body if isinstance(op, Dot)][-1])
    anchors = [*([closing] if closing else []), *([] if only_overlapped else [loop.terminator])]
    reasons = {anchor: _why_not(loop, body, moved, anchor, facts) for anchor in anchors}
    anchor = next((anchor for anchor in anchors if reasons[anchor] is None), None)
    if anchor is None:
        remark(first, f"not prefetched: {reasons[anchors[-1]] if anchors else _NOT_READY}")
        return loop
    if isinstance(anchor, Wait) and _frees_a_tile(anchor, chains, facts):
        _synchronize_refills(anchor, facts)
    math = _math_on(loop, moved, chain_ops, anchor) if convert else []
    commits = {op: _commits_crossed(body, op, anchor) for op in moved if isinstance(op, ttg.AsyncWaitOp)}
    rotation = Rotation(loop, [*moved, *math], anchor)
    for wait, counts in commits.items():
        for copy, crossed in zip(rotation.copies[wait], counts):
            copy.properties["num"] = IntegerAttr(int_of(wait.num) - crossed, i32)
    if anchor.next_op is not None:
        # The last wait is what frees the registers of the first step's A.
        move_before(anchor.next_op, [rotation.copies[op][1] for op in math])
    remark(loop, f"prefetched {counted(len(loads), 'shared load')} for the next trip")
    return rotation.finish()


def _with_their_waits(
    body: list[Operation], loads: Sequence[ttg.LocalLoadOp], facts: Facts
) -> list[Operation]:
    return [
        op
        for op in body[: body.index(loads[-1]) + 1]
        if op in loads
        or isinstance(op, ttg.AsyncWaitOp)
        or (isinstance(op, ttng.WaitBarrierOp) and facts.why_not_after(op, loads))
    ]


def _why_not(
    loop: scf.ForOp, body: list[Operation], moved: list[Operation], anchor: Operation, facts: Facts
) -> str | None:
    tail = ops_from(anchor)
    if any(op in tail for op in moved):
        return _NOT_READY
    past = Crossing(facts, tail)
    for op in moved:
        head = [earlier for earlier in body[: body.index(op)] if earlier not in moved]
        if edge := facts.why_not_before(op, head, recounts=True) or past.nearest(op, trips=1, recounts=True):
            return edge.reason
        if isinstance(op, ttg.AsyncWaitOp) and _commits_crossed(body, op, anchor)[1] > int_of(op.num):
            return _NOT_READY
    return None if can_rotate(loop, moved, anchor) else _NOT_READY


def _commits_crossed(body: list[Operation], wait: Operation, anchor: Operation) -> tuple[int, int]:
    """The cp.async groups that `wait` no longer comes after: before the loop, and inside it."""
    head, tail = (
        sum(isinstance(op, ttg.AsyncCommitGroupOp) for op in ops)
        for ops in (body[: body.index(wait)], ops_from(anchor))
    )
    return head, head + tail


def _math_on(
    loop: scf.ForOp, moved: list[Operation], chain_ops: list[Operation], anchor: Operation
) -> list[Operation]:
    """As much of the chain as needs only the moved loads and what is known a trip ahead.

    A product and its sum stay, since they are fused only where they share a block.
    """
    math: list[Operation] = []
    early = set(moved)
    paired = paired_ops(loop.walk())
    for op in chain_ops:
        is_plain = is_pure(op) and not op.regions and op not in paired
        follows = is_plain and any(used.owner in early for used in op.operands)
        if (
            follows
            and as_tensor(op.results[0].type) is not None
            and can_rotate(loop, [*early, op], anchor, paired)
        ):
            math.append(op)
            early.add(op)
    return math


def _frees_a_tile(wait: Wait, chains: Sequence[DotChain], facts: Facts) -> bool:
    not_last = {dot for chain in chains for dot in chain.dots[:-1]}
    return not all(entry <= not_last for entry in facts.flight.before(wait)[int_of(wait.pendings) :])


def _synchronize_refills(wait: Wait, facts: Facts) -> None:
    """Triton puts a barrier between a dot and the refill of its B, but may now put it before `wait`."""
    for op in ops_from(wait):
        writes = any(
            touch.space is SHARED and touch.act in (Act.WRITE, Act.MBARRIER) for touch in facts.of(op)
        )
        if writes and not isinstance(op, ttng.BarrierExpectOp):
            insert_before(op, gpu.BarrierOp.make(wait))
            return
    if (end := wait.parent and wait.parent.last_op) is not None:
        insert_before(end, gpu.BarrierOp.make(wait))
