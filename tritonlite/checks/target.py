"""What the module's target does not have."""

from __future__ import annotations

import re
from collections.abc import Iterator

from xdsl.ir import Operation

from tritonlite.analysis.tma import tma_copy
from tritonlite.checks.rule import Rule
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.enums import RoundingMode
from tritonlite.dialects.types import element_of, encoding_of
from tritonlite.hardware import features
from tritonlite.hardware.features import Feature
from tritonlite.ir.target import cluster_size, compute_capability
from tritonlite.layout.encodings import NvidiaMma, NvmmaShared
from tritonlite.syntax.rules import int_of

TARGET = Rule("target-mismatch", "compile the kernel for the GPU that it will run on")

_BY_PREFIX = {
    "ttg.async_copy_global_to_local": features.CP_ASYNC,
    "ttng.async_tma_gather": features.TMA_GATHER,
    "ttng.async_tma_scatter": features.TMA_SCATTER,
    "ttng.async_tma_": features.TMA,
    "ttng.tensormap_": features.TMA,
    "tt.experimental_tensormap_": features.TMA,
    "ttng.warp_group_dot": features.WGMMA,
    "ttng.tc_gen5_": features.TCGEN05,
    "ttng.tmem_": features.TCGEN05,
    "ttng.clc_": features.CLUSTER_LAUNCH_CONTROL,
    "ttng.cluster_": features.CLUSTERS,
    "ttng.barrier_expect": features.MBARRIER_TRANSACTIONS,
    "ttng.fence_async_shared": features.PROXY_FENCE,
    "tt.grid_dependency_": features.GRID_DEPENDENCY,
    "ttng.map_to_remote_buffer": features.CLUSTERS,
    "ttg.remote_shmem_": features.CLUSTERS,
    "ttg.async_remote_shmem_": features.CLUSTERS,
    "ttng.async_store": features.TMA,
    "ttng.init_barrier": features.MBARRIER,
}
_PREFIXES = tuple(_BY_PREFIX)
_COMMENTS = re.compile(r"//.*|/\*(?s:.*?)\*/")
_INSTEAD = {
    features.E4M3_CONVERSION: "use tl.float8e5 in place of tl.float8e4nv",
    features.MMA_SYNC_FP8: "convert the operands with .to(tl.float16)",
    features.GRID_DEPENDENCY: "put gdc_wait() and gdc_launch_dependents() under a constexpr condition",
    features.TMEM_LOAD_REDUCTION: "call load() and then gl.max or gl.min",
    features.STOCHASTIC_ROUNDING: "round to nearest",
    features.CLUSTERS: "use num_ctas=1",
}


def _features_of(op: Operation) -> Iterator[Feature]:
    if op.name.startswith(_PREFIXES):
        yield next(feature for prefix, feature in _BY_PREFIX.items() if op.name.startswith(prefix))
        copy = tma_copy(op)
        if (
            copy
            and copy.kind == "load"
            and isinstance(copy.encoding, NvmmaShared)
            and copy.encoding.fp4_padded
        ):
            yield features.TMA_PADDED_FP4
        if isinstance(op, ttng.TMEMLoadOp) and op.red is not None:
            yield features.TMEM_LOAD_REDUCTION
    elif isinstance(op, tt.FpToFpOp):
        if "f8E4M3FN" in (str(element_of(side.type)) for side in (op.src, op.result)):
            yield features.E4M3_CONVERSION
        if int_of(op.rounding) == RoundingMode.RS:
            yield features.STOCHASTIC_ROUNDING
    elif isinstance(op, tt.DotOp) and isinstance(mma := encoding_of(op.d.type), NvidiaMma):
        if mma.version_minor == 0:  # Turing's shapes are minor version 1
            yield features.MMA_SYNC_FP8 if str(element_of(op.a.type)).startswith("f8") else features.MMA_SYNC
    elif isinstance(op, tt.ElementwiseInlineAsmOp | ttg.InlineAsmOp):
        text = _COMMENTS.sub("", op.asm_string.data)
        yield from (each for each in features.IN_ASSEMBLY if re.search(rf"(?<![\w.:])(?:{each.ptx})", text))


def check(function: tt.FuncOp) -> None:
    """Names each missing feature once, at its first use, and only one for an op."""
    if (target := compute_capability(function)) is None:
        return
    is_missing = cluster_size(function) > 1 and not features.CLUSTERS.on(target)
    uses: dict[Feature, Operation] = {features.CLUSTERS: function} if is_missing else {}
    for op in function.walk():
        if missing := next((feature for feature in _features_of(op) if not feature.on(target)), None):
            uses.setdefault(missing, op)
    for feature, op in uses.items():
        fix = f"{_INSTEAD[feature]}, or {TARGET.fix}" if feature in _INSTEAD else None
        TARGET.report(op, f"{feature.name} needs {feature.targets}, and the target is sm_{target}", fix=fix)
