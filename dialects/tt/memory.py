"""Global memory through pointers."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Attribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser

from tritonlite.dialects.attributes import CachePolicyAttr
from tritonlite.dialects.constraints import (
    BOOL_LIKE,
    I32,
    I64,
    INT_LIKE,
    POINTER,
    POINTER_LIKE,
    VALUE,
    loaded_from,
    mask_of,
    pointee_of,
)
from tritonlite.dialects.directives import CACHE_HINTS
from tritonlite.dialects.enums import (
    CacheModifier,
    EvictionPolicy,
    MemSemantic,
    MemSyncScope,
    PaddingOption,
    RMWKind,
)
from tritonlite.dialects.traits import PURE, Effects
from tritonlite.dialects.types import PointerType, element_of
from tritonlite.release import since, until
from tritonlite.release.spelling import FB
from tritonlite.syntax.fields import OPERAND_SEGMENTS
from tritonlite.syntax.form import Syntax, Types
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import ANYTHING, BOOL, FLAG, INT32_ARRAY, int_of, ints_of, is_set, one_of


class CachedOp(TritonOp):
    """An access with cache hints: `cache` and `evict` up to 3.8, and `cache_policy` later."""

    cache = opt_prop_def(one_of(CacheModifier))
    evict = opt_prop_def(one_of(EvictionPolicy))
    cache_policy = opt_prop_def(ANYTHING, prop_name="cachePolicy")

    @property
    def hints(self) -> tuple[CacheModifier, EvictionPolicy]:
        """In either spelling. NVIDIA's own kind of policy counts as none."""
        if isinstance(self.cache_policy, CachePolicyAttr):
            return self.cache_policy.data
        modifier = CacheModifier(int_of(self.cache, CacheModifier.NONE))
        return modifier, EvictionPolicy(int_of(self.evict, EvictionPolicy.EVICT_NORMAL))


class LoadOp(CachedOp):
    name = "tt.load"
    ptr = operand_def(POINTER_LIKE)
    mask = opt_operand_def(BOOL_LIKE)
    other = opt_operand_def(VALUE)
    result = result_def(VALUE)
    boundary_check = opt_prop_def(INT32_ARRAY, prop_name="boundaryCheck")
    padding = opt_prop_def(one_of(PaddingOption))
    is_volatile = opt_prop_def(BOOL, prop_name="isVolatile")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        Effects(reads="ptr", ordered=lambda op: is_set(op.is_volatile)),
        Syntax(
            " $ptr(?, $mask?)(?, $other?)&hints{} : @ptr",
            hints=CACHE_HINTS,
            mask=mask_of("ptr"),
            other=pointee_of("ptr"),
            result=pointee_of("ptr"),
        ),
    )


class StoreOp(CachedOp):
    name = "tt.store"
    ptr = operand_def(POINTER_LIKE)
    value = operand_def(VALUE)
    mask = opt_operand_def(BOOL_LIKE)
    boundary_check = opt_prop_def(INT32_ARRAY, prop_name="boundaryCheck")
    ignore_cta = opt_prop_def(FLAG)
    traits = traits_def(
        Effects(writes="ptr"),
        Available(ignore_cta=since("3.8") | FB),
        Syntax(
            " $ptr, $value(?, $mask?)&hints{} : @ptr",
            hints=CACHE_HINTS,
            value=pointee_of("ptr"),
            mask=mask_of("ptr"),
        ),
    )


class AtomicOp(TritonOp):
    sem = prop_def(one_of(MemSemantic))
    scope = prop_def(one_of(MemSyncScope))
    traits = traits_def(Effects(reads="ptr", writes="ptr", ordered=True))


class AtomicRMWOp(AtomicOp):
    name = "tt.atomic_rmw"
    ptr = operand_def(POINTER_LIKE)
    val = operand_def(VALUE)
    mask = opt_operand_def(BOOL_LIKE)
    result = result_def(VALUE)
    atomic_rmw_op = prop_def(one_of(RMWKind))
    traits = traits_def(
        Syntax(
            " $atomic_rmw_op, $sem, $scope, $ptr, $val(?, $mask?){} : @signature",
            mask=mask_of("val"),
            result="val",
        )
    )


class AtomicCASOp(AtomicOp):
    name = "tt.atomic_cas"
    ptr = operand_def(POINTER_LIKE)
    cmp = operand_def(VALUE)
    val = operand_def(VALUE)
    result = result_def(VALUE)
    traits = traits_def(Syntax(" $sem, $scope, $ptr, $cmp, $val{} : @signature", result="val"))


class AtomicLoadOp(AtomicOp):
    name = "tt.atomic_load"
    ptr = operand_def(POINTER_LIKE)
    mask = opt_operand_def(BOOL_LIKE)
    result = result_def(VALUE)
    traits = traits_def(
        Available(since("3.9")),
        Syntax(
            " $sem, $scope, $ptr(?, $mask?){} : @signature", mask=mask_of("ptr"), result=pointee_of("ptr")
        ),
    )


class AtomicStoreOp(AtomicOp):
    name = "tt.atomic_store"
    ptr = operand_def(POINTER_LIKE)
    value = operand_def(VALUE)
    mask = opt_operand_def(BOOL_LIKE)
    traits = traits_def(
        Available(since("3.9")),
        Syntax(
            " $sem, $scope, $ptr, $value(?, $mask?){} : @ptr", value=pointee_of("ptr"), mask=mask_of("ptr")
        ),
    )


class AtomicPollOp(AtomicOp):
    name = "tt.atomic_poll"
    ptr = operand_def(POINTER_LIKE)
    expected = operand_def(INT_LIKE)
    timeout = opt_operand_def(I64)
    result = result_def(BOOL_LIKE)
    traits = traits_def(
        Available(since("3.9")),
        Syntax(" $sem, $scope, $ptr, $expected(? timeout $timeout?){} : @ptr, @expected -> @result"),
    )


def _base_of_block(types: Types) -> Attribute:
    return PointerType.to(element_of(loaded_from(types["result"][0])))


class MakeTensorPtrOp(TritonOp):
    name = "tt.make_tensor_ptr"
    base = operand_def(POINTER)
    shape = var_operand_def(I64)
    strides = var_operand_def(I64)
    offsets = var_operand_def(I32)
    result = result_def(POINTER)
    order = prop_def(INT32_ARRAY)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        PURE,
        Available(until("3.7") - FB),
        Syntax(" $base, [$shape], [$strides], [$offsets]{} : @~result", base=_base_of_block),
    )

    def after_parsing(self, parser: Parser, start: int) -> None:
        """The three lists are equally long, so Triton's generic form gives no segment sizes."""
        rank, rest = divmod(len(self.operands) - 1, 3)
        if not rest and 0 in ints_of(self.properties.get(OPERAND_SEGMENTS)):
            self.properties[OPERAND_SEGMENTS] = cast(Attribute, INT32_ARRAY.wrap((1, rank, rank, rank)))


class AdvanceOp(TritonOp):
    name = "tt.advance"
    ptr = operand_def(POINTER)
    offsets = var_operand_def(I32)
    result = result_def(POINTER)
    traits = traits_def(
        PURE, Available(until("3.7") - FB), Syntax(" $ptr, [$offsets]{} : @~ptr", result="ptr")
    )
