"""The rest of the ops that only fbtriton has."""

from __future__ import annotations

from xdsl.irdl import operand_def, opt_operand_def, result_def, traits_def, var_operand_def

from tritonlite.dialects.constraints import (
    BOOL_LIKE,
    DESCRIPTOR,
    I1,
    I32,
    INT_LIKE,
    MEMDESC,
    POINTER,
    POINTER_LIKE,
)
from tritonlite.dialects.directives import CACHE_HINTS
from tritonlite.dialects.events import Commit, Engine
from tritonlite.dialects.traits import ORDERED, PURE, VIEW, Effects
from tritonlite.dialects.tt.memory import CachedOp
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp


class AsyncTMAPrefetchOp(CachedOp):
    name = "ttng.async_tma_prefetch"
    desc = operand_def(DESCRIPTOR)
    coord = var_operand_def(I32)
    pred = operand_def(I1)
    traits = traits_def(
        Effects(reads="desc", ordered=True),
        Available(FB),
        Syntax(" $desc[$coord], $pred&hints{} : @desc", hints=CACHE_HINTS),
    )


class PrefetchOp(CachedOp):
    name = "ttng.prefetch"
    ptr = operand_def(POINTER_LIKE)
    mask = opt_operand_def(BOOL_LIKE)
    traits = traits_def(
        Effects(reads="ptr", ordered=True),
        Available(FB),
        Syntax(" $ptr(?, $mask?)&hints{} : @ptr(?, @mask?)", hints=CACHE_HINTS),
    )


class PrefetchTensormapOp(TritonOp):
    name = "ttng.prefetch_tensormap"
    desc = operand_def(DESCRIPTOR)
    traits = traits_def(ORDERED, Available(FB), Syntax(" $desc{} : @desc"))


class AsyncStoreOp(TritonOp):
    name = "ttng.async_store"
    src = operand_def(MEMDESC)
    dst = operand_def(POINTER)
    size = operand_def(I32)
    traits = traits_def(
        Effects(reads="src", writes="dst", by=Engine.TMA_STORE, then=lambda op: [Commit(Engine.TMA_STORE)]),
        Available(FB),
        Syntax(" $src, $dst, $size{} : @src, @dst"),
    )


class MapToRemoteBufferOp(TritonOp):
    name = "ttng.map_to_remote_buffer"
    src = operand_def(MEMDESC)
    cta_rank = operand_def(I32)
    result = result_def(MEMDESC)
    traits = traits_def(PURE, VIEW, Available(FB), Syntax(" $src, $cta_rank{} : @src -> @result"))


class ClusterSize1DOp(TritonOp):
    name = "ttng.cluster_size_1d"
    result = result_def(I32)
    traits = traits_def(PURE, Available(FB), Syntax("{}"))


class VoteBallotSyncOp(TritonOp):
    name = "ttng.vote_ballot_sync"
    mask = operand_def(I32)
    pred = operand_def(BOOL_LIKE)
    result = result_def(INT_LIKE)
    traits = traits_def(ORDERED, Available(FB), Syntax(" $mask, $pred{} : @pred -> @result"))
