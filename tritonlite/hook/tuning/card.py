"""All that the tuner asks of the GPU, through PyTorch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from tritonlite.hook.tuning.launch import NotTunable

_FLUSH_BYTES = 256 << 20
"""Several times any L2 cache. Reading it also takes long enough for the host to queue the next launch."""


def torch() -> Any:
    if "torch" not in sys.modules:
        raise NotTunable("the program does not use PyTorch")
    return sys.modules["torch"]


def name() -> str:
    return torch().cuda.get_device_name() if "torch" in sys.modules else "unknown"


def is_capturing() -> bool:
    return torch().cuda.is_current_stream_capturing()


def current_stream() -> int:
    return torch().cuda.current_stream().cuda_stream


def free_bytes() -> int:
    cuda = torch().cuda
    return cuda.mem_get_info()[0] + cuda.memory_reserved() - cuda.memory_allocated()


def microseconds(launches: Sequence[Callable[[], object]], prepare: Callable[[], object]) -> list[float]:
    """Each starts with a cold cache, as a layer of a model does. `prepare` runs before each, untimed."""
    cuda = torch().cuda
    flush = torch().zeros(_FLUSH_BYTES // 4, dtype=torch().float32, device="cuda")
    events = [(cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)) for _ in launches]
    for _ in range(4):
        flush.sum()
    for launch, (start, end) in zip(launches, events):
        prepare()
        flush.sum()  # a write would leave dirty lines, which the kernel would pay to evict
        start.record()
        launch()
        end.record()
    events[-1][1].synchronize()
    return [1e3 * start.elapsed_time(end) for start, end in events]
