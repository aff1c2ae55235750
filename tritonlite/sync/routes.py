"""Which CTAs of a cluster an op involves: who issues it, and whose memory and barriers it uses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import ttng
from tritonlite.dialects.types import MemDescType, encoding_of
from tritonlite.ir.target import module_attribute
from tritonlite.layout.queries import cga_of
from tritonlite.release.synchronization import SHARES_BARRIERS
from tritonlite.syntax.rules import int_of, is_set
from tritonlite.syntax.source import surely_supports

_PAIR_BIT = 1


class Route(NamedTuple):
    """Each names CTAs by rank. A view of another CTA's memory goes there, whatever its route."""

    reads: Sequence[int]
    writes: Sequence[int]
    signals: Sequence[int]


def cta_group(cta: int, masks: Iterable[int], ctas: int) -> list[int]:
    """The CTAs whose ranks differ from `cta` only in the bits of one of the masks."""
    masks = [0, *masks]
    return [other for other in range(ctas) if any((other ^ cta) & ~mask == 0 for mask in masks)]


def replicating_bits(buffer: SSAValue) -> int:
    """The bits of a CTA's rank that do not change what it stores."""
    encoding = encoding_of(buffer.type)
    return sum(1 << bit for bit, basis in enumerate(cga_of(encoding) if encoding else ()) if not any(basis))


def sharing_bits(barrier: SSAValue) -> int:
    """The bits of a CTA's rank that do not change which mbarrier it uses."""
    owner = barrier.owner
    op = owner if isinstance(owner, Operation) else owner.parent_op()
    return replicating_bits(barrier) if op is not None and shares_barriers(op) else 0


def shares_barriers(op: Operation) -> bool:
    """Triton's pipeliner copies its barriers to every CTA only where they are not shared."""
    return surely_supports(op, SHARES_BARRIERS)


def has_tlx_pairs(op: Operation) -> bool:
    return is_set(module_attribute(op, "tlx.enable_paired_cta_mma"))


def works_in_pairs(op: Operation) -> bool:
    """Whether two CTAs share each tcgen05 op, which the one of even rank issues."""
    by_module = is_set(module_attribute(op, "ttng.two-ctas")) or has_tlx_pairs(op)
    return by_module or is_set(op.properties.get("two_ctas"))


def signalled_cta(op: Operation, receiver: int, named: int) -> int:
    """Whose barrier counts a multicast's bytes for `receiver`: in a pair, that on the `named` side."""
    in_pairs = is_set(op.properties.get("two_cta")) or works_in_pairs(op)
    return receiver & ~_PAIR_BIT | named & _PAIR_BIT if in_pairs else receiver


def route_of(
    op: Operation, cta: int, ctas: int, number: Callable[[SSAValue], int] = lambda _: 0
) -> Route | None:
    """None if another CTA issues the op for this one."""
    own = [cta]
    if isinstance(op, ttng.AnyGen5MMA | ttng.TCGen5CommitOp | ttng.TMEMCopyOp):
        pair = _PAIR_BIT if ctas > 1 and works_in_pairs(op) else 0
        both = cta_group(cta, [pair], ctas)
        masks = [pair, *(replicating_bits(operand) | pair for operand in _multicast_operands(op))]
        return None if cta & pair else Route(both, both, cta_group(cta, masks, ctas))
    if isinstance(op, ttng.CLCTryCancelOp | ttng.AsyncCLCTryCancelOp):
        return None if cta else Route(own, range(ctas), range(ctas))
    if isinstance(op, ttng.AnyTMALoad):
        if (targets := getattr(op, "multicast_targets", None)) is not None:
            group = [other for other in range(ctas) if number(targets) >> other & 1]
            return Route(own, group, group)
        bits = replicating_bits(op.dst) if is_set(op.multicast) else 0
        return None if cta & bits else Route(own, *[cta_group(cta, [bits], ctas)] * 2)
    if isinstance(op, ttng.ArriveBarrierOp | ttng.BarrierExpectOp):
        if cta & ~(issuers := int_of(op.from_cta, -1)):
            return None
        return Route(own, own, cta_group(cta, [~issuers | int_of(op.properties.get("multicastCTA"))], ctas))
    if (rank := getattr(op, "cta_rank", None)) is not None:
        return Route(own, *[[number(rank) % ctas]] * 2)
    return Route(own, own, own)


def _multicast_operands(op: Operation) -> Sequence[SSAValue]:
    """A commit also tells the CTAs that would refill these."""
    if isinstance(op, ttng.AnyGen5MMA) and is_set(op.multicast):
        operands = (op.a, op.b, *op.scales)
        return [each for each in operands if isinstance(each.type, MemDescType) and not each.type.in_tmem]
    return op.descs if isinstance(op, ttng.TCGen5CommitOp) else ()
