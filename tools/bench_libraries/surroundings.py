"""What the lifted functions take from their packages, answered as on an H100. They import every name."""

import enum
import importlib
import logging
import math
from typing import Any

torch: Any = importlib.import_module("torch")


class _H100:
    def is_cuda(self) -> bool:
        return True

    def is_rocm(self) -> bool:
        return False

    is_cuda_alike = is_cuda
    is_xpu = is_rocm

    def has_device_capability(self, capability: int) -> bool:
        return capability <= 90

    def is_device_capability_family(self, capability: int) -> bool:
        return capability == 90

    def fp8_dtype(self) -> Any:
        return torch.float8_e4m3fn


class KVQuantMode(enum.IntEnum):
    NONE = 0
    FP8_PER_TENSOR = 1
    INT8_PER_TOKEN_HEAD = 2
    FP8_PER_TOKEN_HEAD = 3
    INT4_PER_TOKEN_HEAD = 4


def get_max_shared_memory_bytes() -> int:
    return 227 * 1024


current_platform = _H100()
logger = logging.getLogger(__name__)
float8_info = torch.finfo(torch.float8_e4m3fn)
is_batch_invariant = is_gfx1100 = is_gfx1201 = False
BLOCK_QUANT_SIZE = 128
MAX_3D_QUERY_LEN = 8
RCP_LN2 = math.log2(math.e)
