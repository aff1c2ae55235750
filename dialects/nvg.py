"""The one op of Triton's NVGPU dialect that reaches TTGIR. Its others appear only while lowering."""

from __future__ import annotations

from xdsl.irdl import result_def, traits_def

from tritonlite.dialects.constraints import I32
from tritonlite.dialects.traits import PURE
from tritonlite.release import since
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp


class ClusterIdOp(TritonOp):
    """In spite of its name, the CTA's rank within its cluster."""

    name = "nvg.cluster_id"
    result = result_def(I32)
    traits = traits_def(PURE, Available(since("3.6")), Syntax("{}"))
