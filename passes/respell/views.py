"""`memdesc_subview` against `memdesc_index` and `memdesc_subslice`."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import arith, ttg
from tritonlite.dialects.types import MemDescType, memdesc, shape_of
from tritonlite.passes.editing import Builder, erase_dead, replace
from tritonlite.passes.respell.move import Move
from tritonlite.release import spelling
from tritonlite.syntax.rules import ints_of


def give_rings_a_dimension(move: Move) -> None:
    """A ring of N barriers is Nxi64 in some releases, and Nx1xi64 in the others."""
    if not move.has(spelling.INDEX_AND_SUBSLICE):
        return
    rings = set[MemDescType]()
    for op in move.ops(ttg.MemDescSubviewOp, ttg.MemDescIndexOp):
        if isinstance(op, ttg.MemDescIndexOp) and move.has(spelling.INDEXES_FLAT_RINGS):
            continue
        if len(shape_of(op.src.type)) != 1 or shape_of(op.result.type) != (1,):
            continue
        if op.src.type == op.result.type:
            replace(op, [op.src])
            continue
        rings.add(memdesc(op.src))
        if isinstance(op, ttg.MemDescSubviewOp):
            replace(op, ttg.MemDescIndexOp.make(op, src=op.src, index=op.offsets[0], result=op.result.type))
    move.changed()

    def widened(type: MemDescType) -> MemDescType:
        if type in rings:
            return type.changed(shape=(*type.shape, 1), alloc_shape=(*type.shape, 1))
        is_slot = type.shape == (1,) and type.changed(shape=type.alloc_shape) in rings
        return type.changed(alloc_shape=(1,)) if is_slot else type

    move.map_types(widened)


def respell_views(move: Move) -> None:
    if not move.has(spelling.INDEX_AND_SUBSLICE):
        for op in move.ops(ttg.MemDescIndexOp, ttg.MemDescSubsliceOp):
            _to_subview(move, op)
    else:
        for op in move.ops(ttg.MemDescSubviewOp):
            _from_subview(move, op)
    move.changed()
    for op in move.ops(ttg.MemDescSubsliceOp, ttg.MemDescTransOp):
        whole = memdesc(op.src).alloc_shape[-len(shape_of(op.src.type)) :]
        if isinstance(op, ttg.MemDescTransOp):
            whole = [whole[dim] for dim in ints_of(op.order)]
        move.retype(op.result, memdesc(op.result).changed(alloc_shape=whole))


def _to_subview(move: Move, op: ttg.MemDescIndexOp | ttg.MemDescSubsliceOp) -> None:
    build = Builder(op)
    if isinstance(op, ttg.MemDescIndexOp):
        offsets = [op.index, *(build.constant(0) for _ in shape_of(op.src.type)[1:])]
    elif move.has(spelling.KEEPS_ALLOC_SHAPES):
        offsets = [build.constant(offset) for offset in ints_of(op.offsets)]
    else:
        return move.refuse(op, "it drops the alloc shape of a slice when it reads one from text")
    return replace(op, ttg.MemDescSubviewOp.make(op, src=op.src, offsets=offsets, result=op.result.type))


def _from_subview(move: Move, op: ttg.MemDescSubviewOp) -> None:
    source, result = memdesc(op.src), memdesc(op.result)
    indexed = len(source.shape) - len(result.shape)
    offsets = [arith.constant_value(offset) for offset in op.offsets[indexed:]]
    if indexed > 1:
        return move.refuse(op, "a view there drops at most one dimension")
    if None in offsets:
        return move.refuse(op, "a slice there has constant offsets")
    view: SSAValue = op.src
    last: Operation | None = None
    if indexed:
        slot = result.changed(shape=source.shape[1:], alloc_shape=source.shape[1:])
        last = Builder(op).op(ttg.MemDescIndexOp, src=view, index=op.offsets[0], result=slot)
        view = last.results[0]
    if last is None or any(offsets) or shape_of(view.type) != result.shape:
        last = ttg.MemDescSubsliceOp.make(op, src=view, offsets=offsets, result=result)
    constants = [offset.owner for offset in op.offsets if isinstance(offset.owner, Operation)]
    replace(op, last)
    return erase_dead(constants)
