"""Ops that the module's target does not have."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.analysis.tma import tma_copy
from tritonlite.checks.rule import Rule
from tritonlite.dialects import tt
from tritonlite.hardware import features
from tritonlite.hardware.features import Feature
from tritonlite.ir.target import cluster_size, compute_capability
from tritonlite.layout.encodings import NvmmaShared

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
    "ttng.init_barrier": features.MBARRIER,
}
_PREFIXES = tuple(_BY_PREFIX)


def _feature_of(op: Operation) -> Feature | None:
    if not op.name.startswith(_PREFIXES):
        return None
    copy = tma_copy(op)
    if copy and copy.kind == "load" and isinstance(copy.encoding, NvmmaShared) and copy.encoding.fp4_padded:
        return features.TMA_PADDED_FP4
    return next(feature for prefix, feature in _BY_PREFIX.items() if op.name.startswith(prefix))


def check(function: tt.FuncOp) -> None:
    """Names each missing feature once, at its first use."""
    if (target := compute_capability(function)) is None:
        return
    uses: dict[Feature, Operation] = {features.CLUSTERS: function} if cluster_size(function) > 1 else {}
    for op in function.walk():
        if feature := _feature_of(op):
            uses.setdefault(feature, op)
    for feature, op in uses.items():
        if not feature.on(target):
            TARGET.report(op, f"{feature.name} needs {feature.targets}, and the target is sm_{target}")
