"""What changes no result: cache hints, and the notes that Triton's scheduler leaves behind."""

from __future__ import annotations

from enum import IntEnum
from typing import TypeVar, cast

from xdsl.ir import Attribute, Operation

from tritonlite.diagnostics import warning
from tritonlite.dialects import tt, ttng
from tritonlite.dialects.attributes import CachePolicyAttr, NvidiaCachePolicyAttr
from tritonlite.dialects.enums import CacheModifier, EvictionPolicy
from tritonlite.dialects.tt.memory import CachedOp
from tritonlite.dialects.ttng.tma import TMAOp
from tritonlite.passes.respell.move import Move
from tritonlite.release.spelling import CACHE_POLICY, FB
from tritonlite.syntax.rules import INT32, ints_of, keyword_of

_E = TypeVar("_E", bound=IntEnum)
_SCHEDULING_NOTES = ("ttg.partition", "ttg.partition.outputs", "ttg.partition.stages", "tt.warp_specialize")
"""They have done their work, and each release has its own idea of where they must be."""
_NO_HINTS = CacheModifier.NONE, EvictionPolicy.EVICT_NORMAL


def drop_scheduling_notes(move: Move) -> None:
    for op in move.ops(Operation):
        for key in _SCHEDULING_NOTES if op.attributes else ():
            op.attributes.pop(key, None)


def drop_empty_boundary_checks(move: Move) -> None:
    for op in move.ops(tt.LoadOp, tt.StoreOp):
        if not ints_of(op.boundary_check):
            op.properties.pop("boundaryCheck", None)


def respell_cache_hints(move: Move) -> None:
    for op in move.ops(CachedOp):
        modifier, eviction = _take_hints(move, op)
        if move.has(CACHE_POLICY):
            hints = (CacheModifier.NONE if isinstance(op, TMAOp) else modifier), eviction
            if hints != _NO_HINTS and not isinstance(op, ttng.AsyncTMAReduceOp):
                op.properties["cachePolicy"] = CachePolicyAttr(hints)
        elif _has_keywords(move, op):
            for key, hint, default in zip(("cache", "evict"), (modifier, eviction), _NO_HINTS):
                if hint != default:
                    op.properties[key] = cast(Attribute, INT32.wrap(hint))


def _has_keywords(move: Move, op: CachedOp) -> bool:
    if isinstance(op, ttng.AsyncTMACopyLocalToGlobalOp | ttng.AsyncTMAReduceOp):
        return move.target in FB
    return not isinstance(op, ttng.AsyncTMAGatherOp | ttng.AsyncTMAScatterOp)


def _take_hints(move: Move, op: CachedOp) -> tuple[CacheModifier, EvictionPolicy]:
    hints = op.hints
    *_, policy = (op.properties.pop(key, None) for key in ("cache", "evict", "cachePolicy"))
    if isinstance(policy, NvidiaCachePolicyAttr):
        entries = dict(policy.data)
        if move.has(CACHE_POLICY):
            op.properties["cachePolicy"] = policy
            return _NO_HINTS
        if entries.keys() - {"cache_modifier", "l1"}:
            warning(op, f"Triton {move.target} has no L2 cache policies, so '{op.name}' loses this hint")
        return _named(entries.get("cache_modifier"), _NO_HINTS[0]), _named(entries.get("l1"), _NO_HINTS[1])
    return hints


def _named(word: object, default: _E) -> _E:
    return next((choice for choice in type(default) if keyword_of(choice) == word), default)
