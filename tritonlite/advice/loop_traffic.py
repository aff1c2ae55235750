"""What the main loop of a kernel moves through the L1 and shared memory."""

from __future__ import annotations

from collections import Counter

from xdsl.ir import Operation

from tritonlite.advice.profile import Profile, products_of
from tritonlite.dialects import tt
from tritonlite.dialects.types import shape_of
from tritonlite.hardware.main_loop import PRODUCTS, LoopTraffic
from tritonlite.ir.nesting import loop_of


def loop_traffic(function: tt.FuncOp) -> LoopTraffic:
    """Of the first loop whose own dots make most products. Nothing if no loop has a dot."""
    profile, made = Profile(function, None), Counter[Operation]()
    for dot in profile.dots:
        if (loop := loop_of(dot)) and profile.runs_inside(loop):
            made[loop] += products_of(dot)
    if not made:
        return LoopTraffic()
    ((main, products),) = made.most_common(1)
    ops = [op for op in profile.ops if loop_of(op) is main]
    loads = {
        op: access
        for op in ops
        if isinstance(op, tt.LoadOp) and (access := profile.addresses.accesses.get(op))
    }
    requests = sum(access.request_count(access.width) * profile.runs(op) for op, access in loads.items())
    beside_loads = profile.spent_on(op for op in ops if op not in loads).l1 / profile.runs_inside(main)
    per_load = requests and profile.spent_on(loads).l1 / requests
    trip_k = sum(shape_of(dot.a.type)[-1] for dot in profile.dots if loop_of(dot) is main)
    return LoopTraffic(beside_loads * PRODUCTS / products, per_load, trip_k)
