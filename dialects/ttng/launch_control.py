"""Cluster launch control: a running cluster takes over the work of one that has not started."""

from __future__ import annotations

from xdsl.irdl import operand_def, opt_prop_def, prop_def, result_def, traits_def

from tritonlite.dialects.constraints import I1, I32, I128, MEMDESC, TENSOR
from tritonlite.dialects.enums import ProgramDim
from tritonlite.dialects.events import Deliver, Engine
from tritonlite.dialects.traits import ORDERED, PURE, Effects
from tritonlite.release import since
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import BOOL, one_of

_REPLY_BYTES = 16
_LAUNCH_CONTROL = Available(since("3.8") | FB)


class CLCTryCancelOp(TritonOp):
    name = "ttng.clc_try_cancel"
    dst = operand_def(MEMDESC)
    mbarrier = operand_def(MEMDESC)
    multicast = opt_prop_def(BOOL)
    traits = traits_def(
        Effects(
            writes="dst",
            by=Engine.LAUNCH_CONTROL,
            ordered=True,
            then=lambda op: [Deliver(op.mbarrier, _REPLY_BYTES)],
        ),
        _LAUNCH_CONTROL,
        Syntax(" $dst, $mbarrier{} : @dst, @mbarrier"),
    )


class CLCTryCancelSyncOp(TritonOp):
    name = "ttng.clc_try_cancel_sync"
    response = result_def(TENSOR)
    traits = traits_def(ORDERED, Available(since("3.9")), Syntax("{} : @response"))


class CLCLoadResultOp(TritonOp):
    name = "ttng.clc_load_result"
    src = operand_def(MEMDESC)
    clc_result = result_def(I128)
    traits = traits_def(Effects(reads="src"), _LAUNCH_CONTROL, Syntax(" $src{} : @src -> @clc_result"))


class CLCIsCanceledOp(TritonOp):
    name = "ttng.clc_is_canceled"
    clc_result = operand_def(I128)
    is_canceled = result_def(I1)
    traits = traits_def(PURE, _LAUNCH_CONTROL, Syntax(" $clc_result{} : @clc_result -> @is_canceled"))


class CLCGetProgramIdOp(TritonOp):
    name = "ttng.clc_get_program_id"
    clc_result = operand_def(I128)
    result = result_def(I32)
    dim = prop_def(one_of(ProgramDim))
    traits = traits_def(PURE, _LAUNCH_CONTROL, Syntax(" $clc_result, $dim{} : @clc_result -> @result"))


class AsyncCLCTryCancelOp(TritonOp):
    name = "ttng.async_clc_try_cancel"
    mbar_alloc = operand_def(MEMDESC)
    clc_res_alloc = operand_def(MEMDESC)
    traits = traits_def(
        Effects(
            writes="clc_res_alloc",
            by=Engine.LAUNCH_CONTROL,
            ordered=True,
            then=lambda op: [Deliver(op.mbar_alloc, _REPLY_BYTES)],
        ),
        Available(FB),
        Syntax(" $mbar_alloc, $clc_res_alloc{} : @operands"),
    )


class CLCQueryCancelOp(TritonOp):
    name = "ttng.clc_query_cancel"
    clc_res_alloc = operand_def(MEMDESC)
    cta_id_x = result_def(I32)
    cta_id_y = result_def(I32)
    cta_id_z = result_def(I32)
    traits = traits_def(
        Effects(reads="clc_res_alloc", ordered=True), Available(FB), Syntax(" $clc_res_alloc{} : @signature")
    )
