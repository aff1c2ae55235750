"""What the software pipeliner guards its stages with."""

from __future__ import annotations

from xdsl.irdl import (
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator, RecursiveMemoryEffect

from tritonlite.dialects.constraints import ANY, COUNTER, I1
from tritonlite.dialects.traits import PURE
from tritonlite.release import since
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import INT32


class PredicateStageOp(TritonOp):
    name = "ttg.predicate_stage"
    iv = operand_def(COUNTER)
    ub = operand_def(COUNTER)
    step = operand_def(COUNTER)
    result = result_def(I1)
    max_stage = prop_def(INT32, prop_name="maxStage")
    stage = prop_def(INT32)
    traits = traits_def(
        PURE,
        Available(since("3.4")),
        Syntax(" $iv, $ub, $step maxStage $max_stage stage $stage{} : @iv -> @result", ub="iv", step="iv"),
    )


class MaskOp(TritonOp):
    name = "ttg.mask"
    pred = operand_def(I1)
    outputs = var_result_def(ANY)
    region = region_def()
    traits = traits_def(RecursiveMemoryEffect(), Available(since("3.4")))


class MaskReturnOp(TritonOp):
    name = "ttg.mask.return"
    values = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator(), Available(since("3.4")), Syntax("(? $values?){} : @values"))
