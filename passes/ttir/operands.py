"""What computes a `tt.dot`'s operands, and how Triton will add up its products."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod

from xdsl.dialects.builtin import AnyFloat, IntegerType
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.shapes import joined_bits, source_bits, split_bits
from tritonlite.dialects import arith, tt
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import bits_of, element_of, encoding_of, shape_of
from tritonlite.graphs import reached
from tritonlite.hardware.mma import WARPS_PER_GROUP, WGMMA_M
from tritonlite.ir.flow import handed_from
from tritonlite.layout.gf2 import combine
from tritonlite.layout.linear import axis_bits

TtirDot = tt.DotOp | tt.DotScaledOp

_WGMMA_COLUMNS = 16
_WORD_BITS = 32


def matrix_products(root: Operation) -> list[TtirDot]:
    """Those that have two axes and no layouts yet."""
    dots = (op for op in root.walk() if isinstance(op, TtirDot))
    return [dot for dot in dots if len(shape_of(dot.d.type)) == 2 and encoding_of(dot.d.type) is None]


def matrix_dots(root: Operation) -> list[tt.DotOp]:
    return [dot for dot in matrix_products(root) if isinstance(dot, tt.DotOp)]


def is_warp_specialized(root: Operation) -> bool:
    return any("tt.warp_specialize" in op.attributes for op in root.walk())


def made_from(values: Iterable[SSAValue], *, with_indices: bool = False) -> list[SSAValue]:
    """`values`, and what they are computed from, back to and with the loads and the carried values.

    `with_indices` goes on through a load's address, as into the weights that index a table.
    """

    def operands(value: SSAValue) -> Sequence[SSAValue]:
        op = value.owner
        if isinstance(op, tt.LoadOp):
            return [op.ptr] if with_indices else ()
        return op.operands if isinstance(op, Operation) and _is_plain(op) else ()

    return reached(values, operands)


def _is_plain(op: Operation) -> bool:
    return is_pure(op) and not op.regions and not isinstance(op, tt.DotOp)


def loads_of(values: Iterable[SSAValue], *, with_indices: bool = False) -> list[tt.LoadOp]:
    parts = made_from(values, with_indices=with_indices)
    return [part.owner for part in parts if isinstance(part.owner, tt.LoadOp)]


def k_axes(dot: tt.DotOp) -> dict[tt.LoadOp, int | None]:
    """For each load behind the dot, its axis that runs along K. A row of scales has none."""

    def sources(place: tuple[SSAValue, int]) -> list[tuple[SSAValue, int]]:
        op, bit = place[0].owner, place[1]
        if not isinstance(op, Operation) or not _is_plain(op):
            return []
        bits = (
            joined_bits(op)
            if isinstance(op, tt.JoinOp)
            else split_bits(op)
            if isinstance(op, tt.SplitOp)
            else source_bits(op)
        )
        return [
            (used, bit if bits is None else combine(bits, bit)) for used in op.operands if shape_of(used.type)
        ]

    highest = [(used, max(axis_bits(shape_of(used.type))[axis])) for used, axis in ((dot.a, 1), (dot.b, 0))]
    found: dict[tt.LoadOp, int | None] = {}
    for value, bit in reached(highest, sources):
        if isinstance(value.owner, tt.LoadOp):
            axes = (axis for axis, bits in enumerate(axis_bits(shape_of(value.type))) if bit in bits)
            found[value.owner] = next(axes, found.get(value.owner))
    return found


def holds_converted_weights(operand: SSAValue) -> bool:
    """It is computed from, or looked up by, a tile of integers or 8-bit floats that comes from memory."""

    def is_narrow_tile(part: SSAValue) -> bool:
        shape = shape_of(part.type)
        is_narrow = isinstance(element_of(part.type), IntegerType) or bits_of(part.type) == 8
        is_tile = prod(shape) > max(shape, default=1) and prod(shape) * bits_of(part.type) >= prod(
            shape_of(operand.type)
        )
        return is_narrow and is_tile and not (isinstance(part.owner, Operation) and is_pure(part.owner))

    parts = made_from([operand])
    if any(source_bits(part.owner) is None for part in parts[:-1]) and any(map(is_narrow_tile, parts)):
        return True
    addresses = [load.ptr for load in loads_of([operand])]
    return any(is_narrow_tile(load.result) for load in loads_of(addresses))


def is_wgmma(rows: int, columns: int, warps: int) -> bool:
    """On Hopper. Other dots go to `mma.sync`."""
    return rows % WGMMA_M == 0 and columns % _WGMMA_COLUMNS == 0 and warps % WARPS_PER_GROUP == 0


def shuffled_span(dot: tt.DotOp, warps: int = 1) -> int:
    """Within runs of how many K the products may be added out of order; 0 where they are added in order.

    For `mma.sync`, Triton gives a thread as many neighbouring K as fill a word in the narrowest load behind
    either operand, or twice as many after a join, and deals those out to successive instructions.
    """
    rows, columns = shape_of(dot.d.type)
    if not isinstance(element_of(dot.d.type), AnyFloat) or is_wgmma(rows, columns, warps):
        return 0
    width = bits_of(dot.a.type)
    for operand in (dot.a, dot.b):
        behind = reached([operand], lambda value: _seen_by_triton(value.owner))
        loaded = (bits_of(value.type) for value in behind if _is_tile_load(value))
        narrowest = min([bits_of(operand.type), *loaded])
        width = min(
            width, narrowest // (2 if any(isinstance(value.owner, tt.JoinOp) for value in behind) else 1)
        )
    return 0 if width == bits_of(dot.a.type) else 8 * _WORD_BITS // max(width, 1)


def _seen_by_triton(op: object) -> Sequence[SSAValue]:
    is_seen = isinstance(op, Operation) and not op.regions and not isinstance(op, tt.DotOp | tt.SplatOp)
    return op.operands if isinstance(op, Operation) and is_seen else ()


def _is_tile_load(value: SSAValue) -> bool:
    return isinstance(value.owner, tt.LoadOp | tt.DescriptorLoadOp) and bool(shape_of(value.type))


def unlike_a_wgmma(dot: tt.DotOp, warps: int) -> str | None:
    """How Triton's `mma.sync` for this dot may give other bits."""
    rows, columns = shape_of(dot.d.type)
    if is_wgmma(rows, columns, warps):
        return None
    if shuffled_span(dot, warps):
        return "takes K in another order"
    if bits_of(dot.d.type) != 32:
        return "may round f16 sums otherwise"
    is_integer = isinstance(element_of(dot.d.type), IntegerType)
    return "ends an overflow otherwise" if is_integer and not _starts_at_zero(dot) else None


def _starts_at_zero(dot: tt.DotOp) -> bool:
    """Products of bytes alone fill 32 bits only from K = 131072 on."""

    def earlier(sums: SSAValue) -> list[SSAValue]:
        return [sums.owner.c] if isinstance(sums.owner, tt.DotOp) else handed_from(sums)

    return all(earlier(sums) or arith.constant_value(sums) == 0 for sums in reached([dot.c], earlier))
