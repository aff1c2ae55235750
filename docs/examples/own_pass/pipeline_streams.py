from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32
from xdsl.traits import MemoryEffectKind

from tritonlite.diagnostics import remark
from tritonlite.dialects import scf, tt
from tritonlite.dialects.traits import effects_of, is_pure
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.passes import TritonPass
from tritonlite.passes.queries import Values, backward_slice


@dataclass(frozen=True)
class PipelineStreams(TritonPass):
    """Has Triton pipeline the loads of a loop with no dot, such as a norm's, which it otherwise leaves.

    Triton reads the mark in `tritongpu-assign-latencies`, so this pass must run before that one.
    """

    name = "pipeline-streams"

    stages: int = 3

    def run(self, module: ModuleOp) -> None:
        values = Values()
        for loop in module.walk():
            if not isinstance(loop, scf.ForOp) or "tt.num_stages" in loop.attributes:
                continue
            if reason := obstacle(loop, values):
                remark(loop, f"not pipelined: {reason}")
            else:
                remark(loop, f"its loads run {self.stages - 1} trips ahead")
                loop.attributes["tt.num_stages"] = IntegerAttr(self.stages, i32)


def obstacle(loop: scf.ForOp, values: Values) -> str | None:
    body = loop.body.block
    if any(isinstance(op, tt.DotOp | tt.DotScaledOp | scf.ForOp | scf.WhileOp) for op in body.walk()):
        return "it holds a dot or another loop"
    # The pipeliner moves a load above the stores of earlier trips, and never asks where they point.
    effects = effects_of(loop)
    if effects is None or any(effect.kind is not MemoryEffectKind.READ for effect in effects):
        return "it does more to memory than read it"
    loads = [op for op in body.ops if isinstance(op, tt.LoadOp)]
    if not all(map(is_pure, backward_slice([load.ptr for load in loads], body))):
        return "an address comes from another load"
    if not any(contiguous_bytes(load, values) >= 16 for load in loads):
        return "no load reads 16 bytes in a row"
    return None


def contiguous_bytes(load: tt.LoadOp, values: Values) -> int:
    shape, facts = shape_of(load.ptr.type), values.of(load.ptr)
    run = max((facts.contiguity(shape, axis) for axis in range(len(shape))), default=1)
    return run * bits_of(load.result.type) // 8
