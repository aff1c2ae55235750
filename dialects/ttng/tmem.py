"""Blackwell's tensor memory."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import Attribute
from xdsl.irdl import (
    AttrSizedResultSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import I1, MEMDESC, TENSOR, TOKEN
from tritonlite.dialects.directives import dependency
from tritonlite.dialects.enums import TMEMWaitKind
from tritonlite.dialects.events import Arrive, Engine
from tritonlite.dialects.traits import ORDERED, PURE, VIEW, Effects
from tritonlite.dialects.ttg.memory import ALLOCATES, ALLOCATION
from tritonlite.dialects.types import shape_of
from tritonlite.release import Release, since, spelling, until
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import ANYTHING, BOOL, INT32, int_of, one_of
from tritonlite.syntax.token_parser import require


class TMEMAllocOp(TritonOp):
    name = "ttng.tmem_alloc"
    src = opt_operand_def(TENSOR)
    result = result_def(MEMDESC)
    token = opt_result_def(TOKEN)
    traits = traits_def(ALLOCATES, Available(token=since("3.4")), ALLOCATION, Infers(inference.in_memory))


class TMEMLoadOp(TritonOp):
    name = "ttng.tmem_load"
    src = operand_def(MEMDESC)
    dep = opt_operand_def(TOKEN)
    result = result_def(TENSOR)
    token = opt_result_def(TOKEN)
    red = opt_result_def(TENSOR)
    red_op = opt_prop_def(ANYTHING, prop_name="redOp")
    abs = opt_prop_def(BOOL)
    nan = opt_prop_def(BOOL, prop_name="NaN")
    irdl_options = (AttrSizedResultSegments(as_property=True),)
    traits = traits_def(
        Effects(reads="src"),
        Available(dep=since("3.4"), token=since("3.4"), red=since("3.7")),
        Syntax(" $src&token{} : @src -> @result(?, @red?)", token=dependency("dep")),
        Infers(inference.in_registers),
    )


class TMEMStoreOp(TritonOp):
    name = "ttng.tmem_store"
    dst = operand_def(MEMDESC)
    dep = opt_operand_def(TOKEN)
    src = operand_def(TENSOR)
    pred = operand_def(I1)
    token = opt_result_def(TOKEN)
    traits = traits_def(
        Effects(writes="dst"),
        Available(dep=since("3.4"), token=since("3.4")),
        Syntax(" $src, $dst&token, $pred{} : @src -> @dst", token=dependency("dep")),
    )


class TMEMCopyOp(TritonOp):
    name = "ttng.tmem_copy"
    src = operand_def(MEMDESC)
    dst = operand_def(MEMDESC)
    barrier = opt_operand_def(MEMDESC)
    traits = traits_def(
        Effects(
            reads="src",
            writes="dst",
            by=Engine.TCGEN05,
            then=lambda op: [] if op.barrier is None else [Arrive(op.barrier, after=Engine.TCGEN05)],
        ),
        Available(barrier=until("3.7")),
        Syntax(" $src, $dst(?, $barrier?){} : @operands", since("3.5"), exclusive=True),
        Syntax(" $src, $dst, $barrier{} : @signature", until("3.4"), exclusive=True),
    )


class TMEMSubSliceOp(TritonOp):
    name = "ttng.tmem_subslice"
    src = operand_def(MEMDESC)
    result = result_def(MEMDESC)
    offset = prop_def(INT32)
    dim = opt_prop_def(INT32)
    traits = traits_def(PURE, VIEW, Available(since("3.4")), Syntax(" $src{} : @src -> @result"))

    def dimension(self, knows_dim: bool) -> int:
        """Without `dim`, a release that knows it takes dimension 1, and an older one takes the last."""
        return int_of(self.dim, 1 if knows_dim else len(shape_of(self.src.type)) - 1)

    def after_parsing(self, parser: Parser, start: int) -> None:
        older = self.attributes.pop("N", self.properties.pop("N", None))
        if older is not None:
            self.properties["offset"] = older
        if "offset" in self.properties:
            require(parser, spelling.TMEM_SLICE_OFFSET if older is None else spelling.TMEM_SLICE_N, start)

    def spelt_properties(self, release: Release) -> Mapping[str, Attribute]:
        if release.has(spelling.TMEM_SLICE_OFFSET):
            return self.properties
        return {"N" if key == "offset" else key: value for key, value in self.properties.items()}


class TMEMWaitOp(TritonOp):
    name = "ttng.tmem_wait"
    kind = prop_def(one_of(TMEMWaitKind))
    traits = traits_def(ORDERED, Available(since("3.9")), Syntax(" $kind{}"))


class TCGen5GlobalAllocOp(TritonOp):
    name = "ttng.tcgen5_global_alloc"
    tensor_memory_size = prop_def(INT32)
    two_ctas = opt_prop_def(BOOL)
    traits = traits_def(ORDERED, Available(FB), Syntax("{}"))
