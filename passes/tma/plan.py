"""Chooses one swizzle for the copies that share descriptors or buffers, and a strategy for each buffer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import cast

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.alignment import tile_starts
from tritonlite.analysis.memory.families import Families
from tritonlite.analysis.tma import DescribedCopy, TmaCopy
from tritonlite.analysis.tma.copies import Strategy
from tritonlite.analysis.tma.descriptors import DescriptorFamily
from tritonlite.dialects import ttg, ttng
from tritonlite.dialects.types import DescriptorType, MemDescType, bits_of, encoding_of, memdesc
from tritonlite.graphs import reached
from tritonlite.hardware.tma import ELEMENT_BITS, INNER_EXTENT_BYTES, SWIZZLE_MODES, swizzle_alignment
from tritonlite.layout.encodings import NvmmaShared, SwizzledShared
from tritonlite.layout.gf2 import is_power_of_two
from tritonlite.layout.queries import shape_per_cta, tensor_map_of
from tritonlite.layout.tma import FP4_SWIZZLE_BYTES, MAX_RANK, swizzle_misfit
from tritonlite.passes.tma.retyping import (
    Obstacle,
    Retyping,
    as_nvmma,
    keeps_every_byte,
    require_free_layout,
    require_readable_operands,
    retyping,
    tile_layout,
)
from tritonlite.passes.tma.staging import expectation_of
from tritonlite.syntax.rules import int_of

Expectations = dict[Operation, ttng.BarrierExpectOp]
"""By staged load, the op that counts its bytes."""


@dataclass(frozen=True)
class BufferPlan:
    """With the strategy "identical" and no `types`, each copy gets a reinterpreted view of its tile."""

    copies: Sequence[DescribedCopy]
    strategy: Strategy
    types: Retyping = field(default_factory=Retyping)
    allocations: Sequence[ttg.LocalAllocOp] = ()
    """Those that the tiles lie in, and that must be aligned for the swizzle."""
    expectations: Expectations = field(default_factory=Expectations)
    reason: str = ""
    """Why it is staged."""


@dataclass(frozen=True)
class Plan:
    target: NvmmaShared
    buffers: Sequence[BufferPlan]


def groups(families: Families, copies: Sequence[DescribedCopy]) -> list[list[DescribedCopy]]:
    """A descriptor and a buffer that meet in one copy must agree, and so must all that they meet in turn."""
    keys = {copy.op: (copy.source.values[0], families.of(copy.tile)[0]) for copy in copies}
    neighbours = defaultdict[SSAValue, list[SSAValue]](list)
    for descriptor, buffer in keys.values():
        neighbours[descriptor].append(buffer)
        neighbours[buffer].append(descriptor)
    leader: dict[SSAValue, SSAValue] = {}
    found = defaultdict[SSAValue, list[DescribedCopy]](list)
    for copy in copies:
        if (first := keys[copy.op][0]) not in leader:
            leader |= dict.fromkeys(reached([first], neighbours.__getitem__), first)
        found[leader[first]].append(copy)
    return list(found.values())


def tile_as(copy: TmaCopy, target: NvmmaShared) -> MemDescType:
    return copy.type.changed(encoding=as_nvmma(target, copy.encoding, len(copy.shape)))


def plans_for(
    families: Families, group: Sequence[DescribedCopy]
) -> list[tuple[Plan, Sequence[DescribedCopy]]]:
    """One for all, unless the host's maps differ. Each buffer then keeps its layout. Raises `Obstacle`."""
    if targets := _as_the_host_builds(group, _targets(group)):
        return [(_best_plan(families, group, targets, may_retype=True), group)]
    sources = dict.fromkeys(copy.source for copy in group)
    parts = [[copy for copy in group if copy.source is source] for source in sources]
    return [
        (_best_plan(families, part, _as_the_host_builds(part, _targets(part)), may_retype=False), part)
        for part in parts
    ]


def _as_the_host_builds(copies: Sequence[DescribedCopy], targets: list[NvmmaShared]) -> list[NvmmaShared]:
    """A launcher may build a host descriptor's map from the unchanged kernel, so that must stay right.

    Where the type states a layout that no map has, Triton's own choice stands in: the widest swizzle.
    """
    for copy in (copy for copy in copies if copy.source.arguments):
        own = _targets([copy])
        kept = [target for target in own if _is_as_built(copy, target)]
        is_nvmma = copy.declared is not None and isinstance(encoding_of(copy.declared), NvmmaShared)
        if is_nvmma and not kept and copy.declared and prod(copy.declared.shape) > prod(copy.shape):
            # Triton's warp specialization halves a tile so, and may then give a partition wrong offsets too.
            raise Obstacle("it takes part of a block, for which the host's tensor map is too wide")
        if not (kept and is_nvmma):
            kept.append(max(own, key=lambda target: target.swizzle_bytes))
        targets = [target for target in targets if target in kept]
    return targets


def _best_plan(
    families: Families, copies: Sequence[DescribedCopy], targets: Sequence[NvmmaShared], may_retype: bool
) -> Plan:
    """Stages as few buffers as it can, then moves the elements of as few."""
    by_buffer = defaultdict[SSAValue, list[DescribedCopy]](list)
    for copy in copies:
        by_buffer[families.of(copy.tile)[0]].append(copy)
    plans: list[Plan] = []
    obstacles: list[Obstacle] = []
    for target in targets:
        try:
            plans.append(
                Plan(
                    target, [_plan_buffer(families, same, target, may_retype) for same in by_buffer.values()]
                )
            )
        except Obstacle as obstacle:
            obstacles.append(obstacle)
    if not plans:
        raise obstacles[0] if obstacles else Obstacle("the host builds its maps in different layouts")
    costliest_first = ("stage", "retype", "identical")
    return min(plans, key=lambda p: [sum(b.strategy == cost for b in p.buffers) for cost in costliest_first])


def _targets(copies: Sequence[DescribedCopy]) -> list[NvmmaShared]:
    """The layouts that every copy could have, the closest to the present one first."""
    first = copies[0]
    bits = bits_of(first.type)
    padding = {isinstance(copy.encoding, NvmmaShared) and copy.encoding.fp4_padded for copy in copies}
    if len(padding) > 1 or any(bits_of(copy.type) != bits for copy in copies):
        raise Obstacle("the copies that share its descriptor or buffer have different kinds of element")
    for copy in copies:
        _require_tensor_map(copy)
    for source in dict.fromkeys(copy.source for copy in copies):
        _require_one_shape(source)
    padded = padding.pop()
    present = _present_swizzle(first)
    # Where the present one will not do, a narrower one is tried first, and else the widest.
    swizzles = sorted(SWIZZLE_MODES, key=lambda swizzle: (swizzle > present, -swizzle))
    targets = [NvmmaShared(n, False, bits, padded) for n in swizzles if not padded or n == FP4_SWIZZLE_BYTES]
    for copy in copies:
        rank = len(copy.shape)
        targets = [t for t in targets if not swizzle_misfit(as_nvmma(t, copy.encoding, rank), copy.shape)]
        if not targets:
            raise Obstacle("padded fp4 needs a 128-byte swizzle, and the tile is too small for one")
    for copy in copies:
        targets = [target for target in targets if not copy.source.opaque or _is_as_built(copy, target)]
        if not targets:
            raise Obstacle("its tensor map is built elsewhere, in a layout that no nvmma_shared tile has")
    return targets


def _require_tensor_map(copy: DescribedCopy) -> None:
    bits = bits_of(copy.type)
    if copy.encoding is None or bits not in ELEMENT_BITS or not 1 <= len(copy.shape) <= MAX_RANK:
        raise Obstacle("no tensor map describes such a tile")
    if not all(map(is_power_of_two, (*copy.shape, *copy.buffer_shape))):
        raise Obstacle("the tile's extents are not powers of two")
    if (row := shape_per_cta(copy.encoding, copy.shape)[-1] * bits // 8) % INNER_EXTENT_BYTES:
        raise Obstacle(f"its rows have {row} bytes, and TMA moves multiples of {INNER_EXTENT_BYTES}")


def _require_one_shape(source: DescriptorFamily) -> None:
    shapes = {value.type.shape for value in source.values if isinstance(value.type, DescriptorType)}
    ranks = {len(builder.box_dim) for builder in source.builders} | set(map(len, shapes))
    if len(shapes) > 1 or len(ranks) > 1:
        raise Obstacle("tensor maps of different shapes share one address")


def _present_swizzle(copy: TmaCopy) -> int:
    if isinstance(copy.encoding, NvmmaShared):
        return copy.encoding.swizzle_bytes
    plain = isinstance(copy.encoding, SwizzledShared) and copy.encoding.max_phase == 1
    return 0 if plain else max(SWIZZLE_MODES)


def _is_as_built(copy: DescribedCopy, target: NvmmaShared) -> bool:
    """Whether a tensor map that we cannot change, and that fits its declared layout, fits `target`."""
    declared = copy.declared and encoding_of(copy.declared) or copy.encoding
    if isinstance(declared, NvmmaShared):
        return tensor_map_of(declared) == tensor_map_of(target)
    stated = copy.type.changed(encoding=declared)
    return keeps_every_byte(stated, tile_as(copy, target), len(copy.shape))


def _plan_buffer(
    families: Families, copies: Sequence[DescribedCopy], target: NvmmaShared, may_retype: bool
) -> BufferPlan:
    wanted = tensor_map_of(target)
    wrong = [copy for copy in copies if copy.encoding and tensor_map_of(copy.encoding) != wanted]
    if not wrong:
        return BufferPlan(copies, "descriptor")
    try:
        if not may_retype:
            raise Obstacle("the host builds the maps of its copies in different layouts")
        return _in_place(families, copies, target)
    except Obstacle as obstacle:
        reason = str(obstacle)
    layouts = [tile_layout(copy.type, len(copy.shape)) for copy in wrong]
    if any(layout is None or layout.shape != copy.buffer_shape for layout, copy in zip(layouts, wrong)):
        raise Obstacle(f"the buffer has no valid layout, and cannot get another: {reason}")
    loads = [copy for copy in wrong if isinstance(copy.op, ttng.AnyTMALoad)]
    try:
        expectations = {
            cast(Operation, c.op): expectation_of(families, cast(ttng.AnyTMALoad, c.op)) for c in loads
        }
    except Obstacle as obstacle:
        raise Obstacle(f"the buffer must keep its layout ({reason}), and {obstacle}") from None
    copied = defaultdict[Operation, int](int)
    for copy in loads:
        copied[expectations[copy.op]] += copy.bytes_per_cta
        if copied[expectations[copy.op]] > int_of(expectations[copy.op].size):
            raise Obstacle("its barrier expects fewer bytes than it copies")
    return BufferPlan(wrong, "stage", expectations=expectations, reason=reason)


def _in_place(families: Families, copies: Sequence[DescribedCopy], target: NvmmaShared) -> BufferPlan:
    family, rank = families.of(copies[0].tile), len(copies[0].shape)
    alignment = swizzle_alignment(target.swizzle_bytes)
    allocations: dict[ttg.LocalAllocOp, None] = {}
    for copy in copies:
        placement = TmaCopy(copy.op, copy.kind, copy.tile, tile_as(copy, target), None).placement
        if placement is None or not placement.box_is_contiguous():
            raise Obstacle("the tile is a slice that messages cannot fill")
        for start in tile_starts(families, copy.tile, alignment):
            if start.offset % alignment:
                raise Obstacle(f"the tile may start at byte {start.offset}, not {alignment}-byte aligned")
            if isinstance(start.buffer.owner, ttg.LocalAllocOp):
                allocations[start.buffer.owner] = None
    identical = all(keeps_every_byte(copy.type, tile_as(copy, target), len(copy.shape)) for copy in copies)
    try:
        types = retyping(families, family, copies, target)
    except Obstacle:
        if identical and all(copy.shape == copy.buffer_shape for copy in copies):
            return BufferPlan(copies, "identical", allocations=list(allocations))
        raise
    require_readable_operands(types)
    tiles = [(memdesc(old), new) for old, new in types.items() if len(new.shape) == rank]
    if all(keeps_every_byte(old, new, rank) for old, new in tiles):
        return BufferPlan(copies, "identical", types, list(allocations))
    require_free_layout(families, family, types, rank)
    return BufferPlan(copies, "retype", types, list(allocations))
