"""Copies by the tensor memory accelerator, and its tensor maps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)

from tritonlite.dialects.constraints import (
    DESCRIPTOR,
    I1,
    I16,
    I32,
    INT_TENSOR,
    MEMDESC,
    POINTER,
    TMA_DESCRIPTOR,
    TOKEN,
)
from tritonlite.dialects.directives import CACHE_HINTS, CACHE_KEYWORDS, indexed_list, keyword_list
from tritonlite.dialects.enums import DescriptorReduceKind, TensorMode
from tritonlite.dialects.events import Arrive, Commit, Deliver, Engine, Rendezvous, Wait
from tritonlite.dialects.traits import PURE, Effects
from tritonlite.dialects.tt.descriptors import AcquireTensormapOp, CreateTensormapOp, ReinterpretPointerOp
from tritonlite.dialects.tt.memory import CachedOp
from tritonlite.dialects.types import PointerType
from tritonlite.release import Capability, only, since, spelling
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp, schema_of
from tritonlite.syntax.rules import BOOL, FLAG, INT32, TypeRule, int_of, one_of


class TMAOp(CachedOp):
    """An op of the tensor memory accelerator, on the descriptor `desc`."""

    @property
    def descriptor(self) -> SSAValue:
        return schema_of(type(self)).split(self)["desc"][0]

    @property
    def tile(self) -> SSAValue:
        """The shared memory that it fills or reads."""
        values = schema_of(type(self)).split(self)
        return (values.get("dst") or values["src"])[0]

    def spellings(self) -> Iterator[Capability]:
        yield from super().spellings()
        for desc in schema_of(type(self)).split(self).get("desc", ()):  # unverified, it may have none
            is_pointer = isinstance(desc.type, PointerType)
            yield spelling.DESCRIPTOR_IS_POINTER if is_pointer else spelling.DESCRIPTOR_IS_TYPED


_LOADS = Effects(reads="desc", writes="dst", by=Engine.TMA_LOAD, then=lambda op: [Deliver(op.barrier)])
_STORES = Effects(reads="src", writes="desc", by=Engine.TMA_STORE, then=lambda op: [Commit(Engine.TMA_STORE)])
_UNSUPPORTED = TypeRule("absent, as it is outside one pass of fbtriton", lambda type: False)
_LOAD_HINTS = keyword_list(**CACHE_KEYWORDS, tensorMode=("tensorMode", TensorMode))


class AsyncTMACopyGlobalToLocalOp(TMAOp):
    name = "ttng.async_tma_copy_global_to_local"
    multicast_targets = opt_operand_def(I32)
    desc = operand_def(TMA_DESCRIPTOR)
    coord = var_operand_def(I32)
    offsets = var_operand_def(I16)
    barrier = operand_def(MEMDESC)
    dst = operand_def(MEMDESC)
    pred = operand_def(I1)
    multicast = opt_prop_def(FLAG)
    is_volatile = opt_prop_def(BOOL, prop_name="isVolatile")
    two_cta = opt_prop_def(BOOL)
    tensor_mode = opt_prop_def(one_of(TensorMode), prop_name="tensorMode")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        _LOADS,
        Available(multicast_targets=FB, offsets=since("3.7"), multicast=since("3.7"), two_cta=FB),
        Syntax(
            " $desc[$coord](? offsets = [$offsets]?) $dst, $barrier, $pred(?, $multicast_targets?)&hints{}"
            " : @desc, @barrier -> @dst",
            hints=_LOAD_HINTS,
        ),
    )


class AsyncTMACopyLocalToGlobalOp(TMAOp):
    name = "ttng.async_tma_copy_local_to_global"
    desc = operand_def(TMA_DESCRIPTOR)
    coord = var_operand_def(I32)
    src = operand_def(MEMDESC)
    token = opt_result_def(TOKEN)
    traits = traits_def(
        _STORES,
        Available(token=FB),
        Syntax(" $desc[$coord] $src&hints{} : @desc, @src(? -> @token?)", hints=CACHE_HINTS),
    )


class AsyncTMAReduceOp(TMAOp):
    name = "ttng.async_tma_reduce"
    desc = operand_def(TMA_DESCRIPTOR)
    coord = var_operand_def(I32)
    src = operand_def(MEMDESC)
    token = opt_result_def(TOKEN)
    kind = prop_def(one_of(DescriptorReduceKind))
    traits = traits_def(
        replace(_STORES, reads="src desc"),
        Available(since("3.4"), token=FB),
        Syntax(" $kind, $desc[$coord] $src&hints{} : @desc, @src(? -> @token?)", hints=CACHE_HINTS),
    )


class AsyncTMAGatherOp(TMAOp):
    name = "ttng.async_tma_gather"
    desc = operand_def(TMA_DESCRIPTOR)
    x_offsets = operand_def(INT_TENSOR)
    y_offset = operand_def(I32)
    barrier = operand_def(MEMDESC)
    dst = operand_def(MEMDESC)
    pred = operand_def(I1)
    multicast = opt_prop_def(FLAG)
    traits = traits_def(
        _LOADS,
        Available(multicast=since("3.8")),
        Syntax(" $desc[$x_offsets, $y_offset] $dst, $barrier, $pred{} : @operands"),
    )


class AsyncTMAScatterOp(TMAOp):
    name = "ttng.async_tma_scatter"
    desc = operand_def(TMA_DESCRIPTOR)
    x_offsets = operand_def(INT_TENSOR)
    y_offset = operand_def(I32)
    src = operand_def(MEMDESC)
    traits = traits_def(_STORES, Syntax(" $desc[$x_offsets, $y_offset] $src{} : @operands"))


class TMAStoreWaitOp(TritonOp):
    name = "ttng.async_tma_store_wait"
    pendings = prop_def(INT32)
    read_only = opt_prop_def(FLAG)
    traits = traits_def(Effects(then=lambda op: [Wait(Engine.TMA_STORE, int_of(op.pendings))]), Syntax("{}"))


class TMAStoreTokenWaitOp(TritonOp):
    name = "ttng.async_tma_store_token_wait"
    token = operand_def(TOKEN)
    barriers = var_operand_def(MEMDESC)
    barrier_preds = var_operand_def(I1)
    channels = var_operand_def(_UNSUPPORTED)
    channel_indices = var_operand_def(_UNSUPPORTED)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        Effects(
            then=lambda op: [
                Wait(Engine.TMA_STORE, token=op.token),
                *[Rendezvous()] * bool(op.barriers),  # so that the arrival speaks for every warp
                *(Arrive(barrier, pred=pred) for barrier, pred in zip(op.barriers, op.barrier_preds)),
            ]
        ),
        Available(FB),
        Syntax(
            " $token &barriers {} : @token(?, @barriers?)", barriers=indexed_list("barriers", "barrier_preds")
        ),
    )


class ReinterpretTensorDescOp(ReinterpretPointerOp):
    name = "ttng.reinterpret_tensor_descriptor"
    traits = traits_def(Available(since("3.4")))


class TensorDescToTMAPtrOp(TritonOp):
    name = "ttng.tensor_desc_to_tma_ptr"
    desc = operand_def(DESCRIPTOR)
    result = result_def(POINTER)
    traits = traits_def(PURE, Available(only("3.3")), Syntax(" $desc{} : @desc to @result"))


class TensormapCreateOp(CreateTensormapOp):
    name = "ttng.tensormap_create"
    traits = traits_def(Available(since("3.4")))


class TensormapFenceproxyAcquireOp(AcquireTensormapOp):
    name = "ttng.tensormap_fenceproxy_acquire"
    traits = traits_def(Available(since("3.4")))


AnyTMALoad = AsyncTMACopyGlobalToLocalOp | AsyncTMAGatherOp
AnyTMAStore = AsyncTMACopyLocalToGlobalOp | AsyncTMAReduceOp | AsyncTMAScatterOp
