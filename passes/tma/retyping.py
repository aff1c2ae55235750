"""Whether a buffer can take an nvmma_shared layout, and the type that each of its views then has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.families import Families, Family
from tritonlite.analysis.tma import TmaCopy
from tritonlite.dialects import arith, cf, scf, tt, ttg, ttng, ub
from tritonlite.dialects.ttng.mma import Gen5MMAOp
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, memdesc
from tritonlite.layout.build import linear_layout
from tritonlite.layout.core_matrix import core_matrix
from tritonlite.layout.encodings import Clustered, Encoding, NvmmaShared, PaddedShared
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.linear import OFFSET, LinearLayout
from tritonlite.layout.queries import cga_of
from tritonlite.layout.shared import slices_cleanly
from tritonlite.syntax.rules import ints_of

Retyping = dict[SSAValue, MemDescType]

_PASSES_ON = (
    arith.SelectOp | cf.BranchOp | cf.CondBranchOp | scf.ConditionOp | scf.ForOp | scf.WhileOp | scf.YieldOp
    | tt.CallOp | tt.ReturnOp | ttg.LocalDeallocOp | ttg.MaskReturnOp | ttg.MemDescIndexOp | ttg.WarpYieldOp
    | ttg.MemDescSubviewOp | ttg.WarpSpecializeOp | ttng.WarpGroupDotWaitOp | ttng.WaitBarrierOp
)  # fmt: skip
_BY_ELEMENT = (
    ttg.LocalLoadOp | ttg.LocalStoreOp | ttg.LocalGatherOp | ttg.LocalScatterOp | ttg.LocalAtomicScatterRMWOp
    | ttg.MemDescTransOp | ttng.AnyTMALoad | ttng.AnyTMAStore
)  # fmt: skip
_MMA = ttng.WarpGroupDotOp | Gen5MMAOp


class Obstacle(Exception):
    """Why a strategy does not apply."""


def as_nvmma(target: NvmmaShared, old: Encoding | None, rank: int) -> NvmmaShared:
    """`target` at `rank`, divided among the CTAs as `old` is."""
    cga = tuple(((0,) * rank + step)[-rank:] for step in (cga_of(old) if old else ()))
    if isinstance(old, Clustered) and cga and cga == old.cga:
        return replace(target, rank=rank, cga=cga, cta_order=old.cta_order, ctas_per_cga=old.ctas_per_cga)
    return replace(target, rank=rank, cga=cga)


def tile_layout(type: MemDescType, rank: int) -> LinearLayout | None:
    encoding = encoding_of(type)
    try:
        return encoding and linear_layout(encoding, type.alloc_shape[-rank:])
    except LayoutError:
        return None


def keeps_every_byte(old: MemDescType, new: MemDescType, rank: int) -> bool:
    before, after = tile_layout(old, rank), tile_layout(new, rank)
    padded = isinstance(encoding_of(old), PaddedShared)
    return not padded and before is not None and after is not None and before.same_map(after)


def retyping(families: Families, family: Family, copies: Sequence[TmaCopy], target: NvmmaShared) -> Retyping:
    """The new type of every member, such that each copy's tile is `target`. Raises `Obstacle`."""
    rank = len(copies[0].shape)
    if any(len(copy.shape) != rank for copy in copies):
        raise Obstacle("copies of different ranks share the buffer")
    types: Retyping = {}
    for value, transposed in _orientations(families, copies).items():
        old = memdesc(value)
        if len(old.shape) < rank:
            raise Obstacle("a view drops one of the tile's dimensions")
        encoding = replace(as_nvmma(target, encoding_of(old), rank), transposed=transposed)
        types[value] = old.changed(encoding=encoding)
        if tile_layout(types[value], rank) is None:
            raise Obstacle("one of its views has no such layout")
        for user in (use.operation for use in value.uses):
            if len(old.shape) > rank and not isinstance(user, _PASSES_ON | ttg.MemDescSubsliceOp):
                raise Obstacle(f"'{user.name}' takes several of its stages at once")
            if isinstance(user, tt.CallOp) and families.callee(user) is None:
                raise Obstacle("it is passed to a function that has no body")
    assert len(types) == len(family)
    return types


def _orientations(families: Families, copies: Sequence[TmaCopy]) -> dict[SSAValue, bool]:
    """For each member, whether it sees the copied tile transposed."""
    transposed = dict.fromkeys((copy.tile for copy in copies), False)
    pending = list(transposed)
    while pending:
        value = pending.pop()
        links = [(source, value) for source in families.givers(value)]
        links += [(receiver, receiver) for receiver in families.receivers(value)]
        for other, derived in links:
            wanted = transposed[value] ^ _turns(derived)
            if other not in transposed:
                pending.append(other)
            if transposed.setdefault(other, wanted) != wanted:
                raise Obstacle("it is copied both as it is and transposed")
    return transposed


def _turns(derived: SSAValue) -> bool:
    view = derived.owner
    if isinstance(view, ttg.MemDescTransOp):
        order = ints_of(view.order)
        if order == (1, 0) or order == tuple(range(len(order))):
            return order == (1, 0)
    if isinstance(view, ttg.MemDescTransOp | ttg.MemDescReshapeOp | ttng.MapToRemoteBufferOp):
        raise Obstacle(f"'{view.name}' has no nvmma_shared result here")
    return False


def require_free_layout(families: Families, family: Family, types: Retyping, rank: int) -> None:
    """Raises `Obstacle` unless the elements may move: nothing depends on which byte holds which."""
    for origin in families.origins(family):
        if not isinstance(origin.owner, ttg.LocalAllocOp | ub.PoisonOp):
            maker = f"'{origin.owner.name}'" if isinstance(origin.owner, Operation) else "the caller"
            raise Obstacle(f"its bytes are laid out by {maker}")
    for value, new in types.items():
        for user in (use.operation for use in value.uses):
            if not _follows(user, memdesc(value), new, rank):
                raise Obstacle(f"'{user.name}' depends on its present layout")


def require_readable_operands(types: Retyping) -> None:
    """Raises `Obstacle` if an MMA could not read its A or B. A plain row-major tile is no such layout."""
    for value, new in types.items():
        readers = [use.operation for use in value.uses if isinstance(use.operation, _MMA) and use.index < 2]
        layout = tile_layout(new, 2) if readers and len(new.shape) == 2 else None
        if layout and core_matrix(layout, bits_of(new)) is None:
            raise Obstacle(f"'{readers[0].name}' cannot read that layout")


def _follows(user: Operation, old: MemDescType, new: MemDescType, rank: int) -> bool:
    layout = cast(LinearLayout, tile_layout(new, rank))
    if isinstance(user, ttg.MemDescSubsliceOp | ttg.MemDescSubviewOp):
        return slices_cleanly(layout, old.shape[-rank:], memdesc(user.result).shape)
    if isinstance(user, _MMA):
        return rank == 2 and core_matrix(layout, bits_of(new)) is not None
    if isinstance(user, ttg.AsyncCopyGlobalToLocalOp):
        # cp.async moves four bytes or more, so the direction in which elements are adjacent must stay.
        before = tile_layout(old, rank)
        adjacent = before is None or before.images(OFFSET)[:1] == layout.images(OFFSET)[:1]
        return adjacent and user.barrier is None
    return isinstance(user, _PASSES_ON | _BY_ELEMENT)
