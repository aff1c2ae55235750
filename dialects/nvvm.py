"""The `nvvm` barrier that `gpu.barrier` becomes."""

from __future__ import annotations

from xdsl.irdl import traits_def

from tritonlite.dialects.traits import RENDEZVOUS
from tritonlite.release import until
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp


class Barrier0Op(TritonOp):
    name = "nvvm.barrier0"
    traits = traits_def(RENDEZVOUS, Available(until("3.7") - FB), Syntax("{}"))
