"""Which conversions a release lowers itself, and which buffers it takes for one that is written out."""

from __future__ import annotations

from itertools import groupby
from typing import cast

from xdsl.ir import Attribute

from tritonlite.analysis.memory.registers import needs_shared_memory, register_layout
from tritonlite.dialects import ttg
from tritonlite.dialects.rules.layouts import layout_of
from tritonlite.dialects.types import encoding_of
from tritonlite.layout.build import linear_layout
from tritonlite.layout.conversion import INSIDE_CTA
from tritonlite.layout.encodings import Bases, Blocked, Clustered, Encoding, NvidiaMma, Slice, SwizzledShared
from tritonlite.layout.gf2 import Span, powers_below
from tritonlite.layout.linear import BLOCK, OFFSET
from tritonlite.layout.queries import cga_of
from tritonlite.release import Capability, cluster, spelling
from tritonlite.syntax.source import surely_supports

_TILED = (Blocked, NvidiaMma, Slice)


def needed_capability(convert: ttg.ConvertLayoutOp) -> Capability | None:
    """What a release must have to lower `convert` itself. None if every release can."""
    source, target = register_layout(convert.src.type), register_layout(convert.result.type)
    same_ctas = source.images(BLOCK) == target.images(BLOCK)
    first, second = (cast(Encoding, encoding_of(side.type)) for side in (convert.src, convert.result))
    copied_slice = _is_copied_slice(first) or _is_copied_slice(second)
    tiled = isinstance(first, _TILED) and isinstance(second, _TILED) and bool(source.images(BLOCK))
    # Unless it needs shared memory anyway, an older release judges by the encodings' text, not their meaning.
    alike = not copied_slice and _spelt_alike(first, second)
    if same_ctas and (not tiled or alike or needs_shared_memory(source, target)):
        return cluster.CONVERTS_COPIED_SLICES if copied_slice else None
    if tiled and not copied_slice and _in_plain_order(cga_of(first)):
        return cluster.CONVERTS_TILES_ACROSS_CTAS
    return cluster.CONVERTS_ACROSS_CTAS


def _spelt_alike(first: Encoding, second: Encoding) -> bool:
    if cga_of(first) != cga_of(second):
        return False
    if isinstance(first, Clustered) and isinstance(second, Clustered):
        return (first.cta_order, first.ctas_per_cga) == (second.cta_order, second.ctas_per_cga)
    return True


def _is_copied_slice(encoding: Encoding) -> bool:
    """As after a reduction along an axis that is divided among CTAs."""
    return isinstance(encoding, Slice) and not all(map(any, cga_of(encoding)))


def divided_differently(tensor: Attribute, buffer: Attribute) -> bool:
    """Whether the CTAs hold other parts of a tensor than they store of a whole buffer of its shape."""
    held, stored = layout_of(tensor), layout_of(buffer)
    if held is None or stored is None or held.shape != stored.shape:
        return False
    return held.images(BLOCK) != stored.images(BLOCK)


def common_cga(convert: ttg.ConvertLayoutOp) -> Bases | None:
    """The CTA layout of a `swizzled_shared` buffer that is local to both sides, if the release has one."""
    encoding = encoding_of(convert.src.type)
    cga = cga_of(encoding) if encoding else ()
    if not cga:
        return cga
    spelt = _in_plain_order(cga) or surely_supports(convert, spelling.CGA_LAYOUT)
    if not (spelt and surely_supports(convert, cluster.STORES_SHARED_IN_CLUSTERS)):
        return None
    return cga if _divides_as(convert.src.type, cga) and _divides_as(convert.result.type, cga) else None


def _divides_as(tensor: Attribute, cga: Bases) -> bool:
    layout = register_layout(tensor)
    shared = linear_layout(SwizzledShared(1, 1, 1, tuple(range(len(layout.shape))), cga=cga), layout.shape)
    tile = Span(shared.images(OFFSET))
    inside = all(image in tile for image in layout.images(*INSIDE_CTA))
    return inside and layout.images(BLOCK) == shared.images(BLOCK)


def _in_plain_order(cga: Bases) -> bool:
    """Whether CTA ids count through one axis after another, and then through the copies."""
    axes = [next((axis for axis, step in enumerate(basis) if step), None) for basis in cga]
    runs = [
        (axis, [sum(basis) for _, basis in run])
        for axis, run in groupby(zip(axes, cga), lambda pair: pair[0])
    ]
    counting = all(axis is None or steps == powers_below(1 << len(steps)) for axis, steps in runs)
    return counting and len(runs) == len(set(axes)) and all(axis is not None for axis, _ in runs[:-1])
