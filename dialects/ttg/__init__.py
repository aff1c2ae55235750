"""Triton's GPU dialect."""

from tritonlite.dialects.ttg.barriers import BarrierOp, LocalBarrierOp
from tritonlite.dialects.ttg.memory import (
    AsyncCommitGroupOp,
    AsyncCopyGlobalToLocalOp,
    AsyncRemoteShmemCopyOp,
    AsyncRemoteShmemStoreOp,
    AsyncWaitOp,
    GlobalScratchAllocOp,
    LocalAllocOp,
    LocalAtomicScatterRMWOp,
    LocalDeallocOp,
    LocalGatherOp,
    LocalLoadOp,
    LocalScatterOp,
    LocalStoreOp,
    RemoteShmemStoreOp,
)
from tritonlite.dialects.ttg.pipelining import MaskOp, MaskReturnOp, PredicateStageOp
from tritonlite.dialects.ttg.registers import Clock64Op, ConvertLayoutOp, Fp4ToFpOp, InlineAsmOp, WarpIdOp
from tritonlite.dialects.ttg.views import (
    MemDescIndexOp,
    MemDescReinterpretOp,
    MemDescReshapeOp,
    MemDescSubsliceOp,
    MemDescSubviewOp,
    MemDescTransOp,
)
from tritonlite.dialects.ttg.warp_specialize import (
    WarpReturnOp,
    WarpSpecializeOp,
    WarpSpecializePartitionsOp,
    WarpYieldOp,
)

__all__ = [
    "AsyncCommitGroupOp",
    "AsyncCopyGlobalToLocalOp",
    "AsyncRemoteShmemCopyOp",
    "AsyncRemoteShmemStoreOp",
    "AsyncWaitOp",
    "BarrierOp",
    "Clock64Op",
    "ConvertLayoutOp",
    "Fp4ToFpOp",
    "GlobalScratchAllocOp",
    "InlineAsmOp",
    "LocalAllocOp",
    "LocalAtomicScatterRMWOp",
    "LocalBarrierOp",
    "LocalDeallocOp",
    "LocalGatherOp",
    "LocalLoadOp",
    "LocalScatterOp",
    "LocalStoreOp",
    "MaskOp",
    "MaskReturnOp",
    "MemDescIndexOp",
    "MemDescReinterpretOp",
    "MemDescReshapeOp",
    "MemDescSubsliceOp",
    "MemDescSubviewOp",
    "MemDescTransOp",
    "PredicateStageOp",
    "RemoteShmemStoreOp",
    "WarpIdOp",
    "WarpReturnOp",
    "WarpSpecializeOp",
    "WarpSpecializePartitionsOp",
    "WarpYieldOp",
]
