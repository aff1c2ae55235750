"""Global memory through tensor descriptors."""

from __future__ import annotations

from collections.abc import Mapping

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

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import DESCRIPTOR, I32, I64, INT_TENSOR, POINTER, TENSOR
from tritonlite.dialects.directives import CACHE_HINTS, keyword_list
from tritonlite.dialects.enums import DescriptorReduceKind, PaddingOption
from tritonlite.dialects.events import Fence, Proxy
from tritonlite.dialects.traits import PURE, Effects
from tritonlite.dialects.tt.memory import CachedOp
from tritonlite.release import Release, only, since
from tritonlite.release.spelling import FB, UPSTREAM
from tritonlite.syntax.fields import OPERAND_SEGMENTS
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import INT32, one_of


class MakeTensorDescOp(TritonOp):
    name = "tt.make_tensor_descriptor"
    base = operand_def(POINTER)
    shape = var_operand_def(I32)
    strides = var_operand_def(I64)
    desc_ptr = opt_operand_def(POINTER)
    result = result_def(DESCRIPTOR)
    padding = opt_prop_def(one_of(PaddingOption))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        PURE,
        Available(desc_ptr=FB, padding=since("3.5")),
        Syntax(" $base, [$shape], [$strides]{} : @~base, @~result", UPSTREAM),
        Syntax(" $base, [$shape], [$strides](?, descPtr = $desc_ptr : @desc_ptr?){} : @base, @result", FB),
    )

    def spelt_properties(self, release: Release) -> Mapping[str, Attribute]:
        """Upstream, the two lists are equally long, and the op has no segment sizes."""
        return {
            key: value for key, value in self.properties.items() if key != OPERAND_SEGMENTS or release in FB
        }


class DescriptorLoadOp(CachedOp):
    name = "tt.descriptor_load"
    desc = operand_def(DESCRIPTOR)
    indices = var_operand_def(I32)
    result = result_def(TENSOR)
    traits = traits_def(
        Effects(reads="desc"),
        Available(since("3.4")),
        Syntax(" $desc[$indices]&hints{} : @desc -> @result", hints=CACHE_HINTS),
        Infers(inference.block_in_registers),
    )


class DescriptorStoreOp(TritonOp):
    name = "tt.descriptor_store"
    desc = operand_def(DESCRIPTOR)
    src = operand_def(TENSOR)
    indices = var_operand_def(I32)
    reduce_kind = opt_prop_def(one_of(DescriptorReduceKind))
    traits = traits_def(
        Effects(writes="desc"),
        Available(since("3.4"), reduce_kind=FB),
        Syntax(
            " $desc[$indices], $src&kind{} : @desc, @src",
            kind=keyword_list(reduce_kind=("reduce_kind", DescriptorReduceKind)),
        ),
    )


class DescriptorReduceOp(TritonOp):
    name = "tt.descriptor_reduce"
    desc = operand_def(DESCRIPTOR)
    src = operand_def(TENSOR)
    indices = var_operand_def(I32)
    kind = prop_def(one_of(DescriptorReduceKind))
    traits = traits_def(
        Effects(reads="desc", writes="desc"),
        Available(since("3.4")),
        Syntax(" $kind, $desc[$indices], $src{} : @desc, @src"),
    )


class DescriptorGatherOp(TritonOp):
    name = "tt.descriptor_gather"
    desc = operand_def(DESCRIPTOR)
    x_offsets = operand_def(INT_TENSOR)
    y_offset = operand_def(I32)
    result = result_def(TENSOR)
    traits = traits_def(
        Effects(reads="desc"), Available(since("3.4")), Syntax(" $desc[$x_offsets, $y_offset]{} : @signature")
    )


class DescriptorScatterOp(TritonOp):
    name = "tt.descriptor_scatter"
    desc = operand_def(DESCRIPTOR)
    x_offsets = operand_def(INT_TENSOR)
    y_offset = operand_def(I32)
    src = operand_def(TENSOR)
    traits = traits_def(
        Effects(writes="desc"),
        Available(since("3.4")),
        Syntax(" $desc[$x_offsets, $y_offset], $src{} : @operands"),
    )


class ReinterpretPointerOp(TritonOp):
    raw_desc = operand_def(POINTER)
    result = result_def(DESCRIPTOR)
    traits = traits_def(PURE, Syntax(" $raw_desc{} : @raw_desc to @result"))


class ReinterpretTensorDescOp(ReinterpretPointerOp):
    name = "tt.reinterpret_tensor_descriptor"
    traits = traits_def(Available(only("3.3")))


class CreateTensormapOp(TritonOp):
    """Writes a tensor map. Its lists run from the innermost dimension out."""

    desc_ptr = operand_def(POINTER)
    global_address = operand_def(POINTER)
    box_dim = var_operand_def(I32)
    global_dim = var_operand_def(I32)
    global_stride = var_operand_def(I64)
    element_stride = var_operand_def(I32)
    elem_type = prop_def(INT32)
    interleave_layout = prop_def(INT32)
    swizzle_mode = prop_def(INT32)
    fill_mode = prop_def(INT32)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        Effects(writes="desc_ptr", ordered=True),
        Syntax(
            " $desc_ptr, $global_address, [$box_dim], [$global_dim], [$global_stride], [$element_stride]{}"
            " : @signature"
        ),
    )


class AcquireTensormapOp(TritonOp):
    desc_ptr = operand_def(POINTER)
    traits = traits_def(
        Effects(writes="desc_ptr", then=lambda op: [Fence(Proxy.TENSORMAP)]),
        Syntax(" $desc_ptr{} : @desc_ptr"),
    )


class ExperimentalTensormapCreateOp(CreateTensormapOp):
    name = "tt.experimental_tensormap_create"
    traits = traits_def(Available(only("3.3")))


class ExperimentalTensormapFenceproxyAcquireOp(AcquireTensormapOp):
    name = "tt.experimental_tensormap_fenceproxy_acquire"
    traits = traits_def(Available(only("3.3")))
