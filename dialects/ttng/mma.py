"""The tensor cores of Hopper and Blackwell."""

from __future__ import annotations

from typing import cast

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
    var_result_def,
)

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import I1, MEMDESC, NUMBER_TENSOR, TENSOR, TENSOR_OR_MEMDESC, TOKEN
from tritonlite.dialects.directives import dependency, indexed_list
from tritonlite.dialects.enums import InputPrecision, PackedArithKind, ScaleDotElemType
from tritonlite.dialects.events import Arrive, Commit, Engine, Event, Wait
from tritonlite.dialects.traits import PURE, Effects
from tritonlite.release import ALL_RELEASES, only, since
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import BOOL, FLAG, INT32, int_of, is_set, one_of


class WarpGroupDotOp(TritonOp):
    """Waits count asynchronous dots, so one of those is ordered even when nothing uses it."""

    name = "ttng.warp_group_dot"
    a = operand_def(TENSOR_OR_MEMDESC)
    b = operand_def(MEMDESC)
    c = operand_def(NUMBER_TENSOR)
    use_c = opt_operand_def(I1)
    d = result_def(NUMBER_TENSOR)
    input_precision = opt_prop_def(one_of(InputPrecision), prop_name="inputPrecision")
    max_num_imprecise_acc = opt_prop_def(INT32, prop_name="maxNumImpreciseAcc")
    is_async = opt_prop_def(BOOL, prop_name="isAsync")
    traits = traits_def(
        Effects(
            reads="a b",
            by=Engine.WGMMA,
            then=lambda op: [Commit(Engine.WGMMA), *([] if is_set(op.is_async) else [Wait(Engine.WGMMA)])],
            ordered=lambda op: is_set(op.is_async),
        ),
        Syntax(" $a, $b, $c(?, $use_c?){} : @a * @b -> @c", d="c"),
        Infers(inference.accumulated),
    )


class WarpGroupDotWaitOp(TritonOp):
    name = "ttng.warp_group_dot_wait"
    inputs = var_operand_def(TENSOR_OR_MEMDESC)
    outputs = var_result_def(TENSOR_OR_MEMDESC)
    pendings = prop_def(INT32)
    warp_group_local = opt_prop_def(FLAG, prop_name="warpGroupLocal")
    traits = traits_def(
        Effects(then=lambda op: [Wait(Engine.WGMMA, int_of(op.pendings))]),
        Syntax(" $inputs{} : @inputs", outputs="inputs"),
    )


_ACCUMULATOR_TOKEN = dependency("acc_dep")
_TOKENS = dict.fromkeys(("acc_dep", "token", "barrier_preds"), since("3.4"))
_BARRIERS = indexed_list("barriers", "barrier_preds")


class Gen5MMAOp(TritonOp):
    """In 3.3 a barrier has no predicate of its own, and `barrier_preds` is empty."""

    is_async = opt_prop_def(FLAG)
    two_ctas = opt_prop_def(FLAG)
    multicast = opt_prop_def(FLAG)

    @property
    def scales(self) -> tuple[SSAValue, ...]:
        return (self.a_scale, self.b_scale) if isinstance(self, TCGen5MMAScaledOp) else ()

    @property
    def commits(self) -> list[tuple[SSAValue, SSAValue | None]]:
        """Each barrier that it signals, with its predicate."""
        op = cast("AnyGen5MMA", self)
        return list(zip(op.barriers, op.barrier_preds or [None] * len(op.barriers)))

    def completion(self) -> list[Event]:
        """With no barrier and no `is_async`, Triton adds a commit and a wait."""
        if not (commits := self.commits) and not is_set(self.is_async):
            return [Commit(Engine.TCGEN05), Wait(Engine.TCGEN05)]
        return [Arrive(barrier, after=Engine.TCGEN05, pred=pred) for barrier, pred in commits]


class TCGen5MMAOp(Gen5MMAOp):
    name = "ttng.tc_gen5_mma"
    a = operand_def(MEMDESC)
    b = operand_def(MEMDESC)
    d = operand_def(MEMDESC)
    acc_dep = opt_operand_def(TOKEN)
    use_d = operand_def(I1)
    pred = operand_def(I1)
    barriers = var_operand_def(MEMDESC)
    barrier_preds = var_operand_def(I1)
    token = opt_result_def(TOKEN)
    is_unsigned = opt_prop_def(FLAG)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        Effects(reads="a b d", writes="d", by=Engine.TCGEN05, then=Gen5MMAOp.completion),
        Available(ALL_RELEASES, **_TOKENS, multicast=since("3.7"), is_unsigned=since("3.8") | FB),
        Syntax(
            " $a, $b, $d&token, $use_d, $pred&barriers{} : @a, @b, @d(?, @barriers?)",
            since("3.4"),
            exclusive=True,
            token=_ACCUMULATOR_TOKEN,
            barriers=_BARRIERS,
        ),
        Syntax(" $a, $b, $d, $use_d, $pred(?, $barriers?){} : @signature", only("3.3"), exclusive=True),
    )


class TCGen5MMAScaledOp(Gen5MMAOp):
    name = "ttng.tc_gen5_mma_scaled"
    a = operand_def(MEMDESC)
    b = operand_def(MEMDESC)
    d = operand_def(MEMDESC)
    acc_dep = opt_operand_def(TOKEN)
    a_scale = operand_def(MEMDESC)
    b_scale = operand_def(MEMDESC)
    use_d = operand_def(I1)
    pred = operand_def(I1)
    barriers = var_operand_def(MEMDESC)
    barrier_preds = var_operand_def(I1)
    token = opt_result_def(TOKEN)
    a_type = prop_def(one_of(ScaleDotElemType))
    b_type = prop_def(one_of(ScaleDotElemType))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        Effects(reads="a b d a_scale b_scale", writes="d", by=Engine.TCGEN05, then=Gen5MMAOp.completion),
        Available(ALL_RELEASES, **_TOKENS, multicast=since("3.8"), two_ctas=since("3.8") | FB),
        Syntax(
            " $a, $b, $d&token, $a_scale, $b_scale, $use_d, $pred lhs = $a_type rhs = $b_type&barriers{}"
            " : @a, @b, @d, @a_scale, @b_scale(?, @barriers?)",
            since("3.4"),
            exclusive=True,
            token=_ACCUMULATOR_TOKEN,
            barriers=_BARRIERS,
        ),
        Syntax(
            " $a, $b, $d, $a_scale, $b_scale, $use_d, $pred lhs = $a_type rhs = $b_type(?, $barriers?){}"
            " : @signature",
            only("3.3"),
            exclusive=True,
        ),
    )


AnyGen5MMA = TCGen5MMAOp | TCGen5MMAScaledOp


class TCGen5CommitOp(TritonOp):
    name = "ttng.tc_gen5_commit"
    barrier = operand_def(MEMDESC)
    pred = opt_operand_def(I1)
    descs = var_operand_def(MEMDESC)
    two_ctas = opt_prop_def(FLAG)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        Effects(then=lambda op: [Arrive(op.barrier, after=Engine.TCGEN05)]),
        Available(since("3.5"), descs=since("3.7")),
        Syntax(" $barrier(?, $pred?)(? descs $descs?){} : @barrier(?, @descs?)"),
    )


class PackedArithOp(TritonOp):
    name = "ttng.packed_arith"
    args = var_operand_def(TENSOR)
    result = result_def(TENSOR)
    op_kind = prop_def(one_of(PackedArithKind))
    traits = traits_def(PURE, Available(since("3.8")), Syntax(" $op_kind $args{} : @signature"))
