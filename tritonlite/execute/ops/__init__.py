"""The meaning of each op. Importing this package registers them with the interpreter."""

from tritonlite.execute.ops import (
    barriers,
    buffers,
    casts,
    control,
    dots,
    elementwise,
    global_access,
    inline_asm,
    launch_control,
    raw_memory,
    reductions,
    shapes,
    tcgen05,
    tma,
    views,
)

__all__ = [
    "barriers",
    "buffers",
    "casts",
    "control",
    "dots",
    "elementwise",
    "global_access",
    "inline_asm",
    "launch_control",
    "raw_memory",
    "reductions",
    "shapes",
    "tcgen05",
    "tma",
    "views",
]
