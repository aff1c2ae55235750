"""The meaning of each op. Importing this package registers them with the interpreter."""

from tritonlite.execute.ops import (
    barriers,
    buffers,
    control,
    dots,
    elementwise,
    global_access,
    inline_asm,
    launch_control,
    reductions,
    shapes,
    tcgen05,
    tma,
    views,
)

__all__ = [
    "barriers",
    "buffers",
    "control",
    "dots",
    "elementwise",
    "global_access",
    "inline_asm",
    "launch_control",
    "reductions",
    "shapes",
    "tcgen05",
    "tma",
    "views",
]
