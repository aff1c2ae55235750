"""Limits on a launch. Triton compiles past them, and the kernel then fails to load or to start."""

from __future__ import annotations

from math import prod

from tritonlite.checks.rule import Rule
from tritonlite.dialects import tt, ttg
from tritonlite.hardware.alignment import align_up
from tritonlite.hardware.cards import MOST_THREADS_PER_CTA, REGISTERS_PER_SM
from tritonlite.hardware.occupancy import MOST_CTAS_IN_CLUSTER
from tritonlite.ir.target import (
    cluster_size,
    compute_capability,
    explicit_cluster_shape,
    module_attribute,
    warp_size,
    warps_at,
    warps_in_cta,
)
from tritonlite.syntax.rules import INT32, int_of, ints_of

THREADS = Rule("too-many-threads", "use num_warps=32 or fewer")
CLUSTER = Rule("cluster-too-large", f"use num_ctas={MOST_CTAS_IN_CLUSTER} or fewer; only up to 8 is portable")
REGISTERS = Rule("partition-registers", "ask for fewer registers in worker_num_regs, or raise maxnreg")

_FEWEST_REGISTERS, _REGISTER_STEP = 24, 8
"""PTX `setmaxnreg`."""


def check(function: tt.FuncOp) -> None:
    if not function.is_public or compute_capability(function) is None:
        return
    warps, own = warps_in_cta(function), warps_at(function)
    if (threads := warps * warp_size(function)) > MOST_THREADS_PER_CTA:
        who = f"{warps} warps" if warps == own else f"{own} warps and the {warps - own} of the partitions"
        fix = None if warps == own else "give the partitions fewer warps: 32 in all, counted in groups of 4"
        THREADS.report(
            function, f"{who} are {threads} threads, and a CTA has at most {MOST_THREADS_PER_CTA}", fix=fix
        )
        return
    if (ctas := cluster_size(function) * prod(explicit_cluster_shape(function))) > MOST_CTAS_IN_CLUSTER:
        CLUSTER.report(function, f"the cluster has {ctas} CTAs, and one has at most {MOST_CTAS_IN_CLUSTER}")
    for op in function.walk():
        if isinstance(op, ttg.WarpSpecializeOp) and op.requested_registers is not None:
            _check_registers(op, warps)


def _check_registers(op: ttg.WarpSpecializeOp, warps: int) -> None:
    """Partitions that share a group of four warps may get more than they ask for, and leave even less."""
    lanes, asked = warp_size(op), module_attribute(op, "ttg.maxnreg")
    each = REGISTERS_PER_SM // lanes // warps // _REGISTER_STEP * _REGISTER_STEP
    if asked is not None and INT32.accepts(asked):
        if (total := int_of(asked) * warps * lanes) > REGISTERS_PER_SM:
            cause = f"all {warps} warps start with maxnreg: {total} registers of {REGISTERS_PER_SM}"
            return REGISTERS.report(op, cause, certain=False, fix=f"lower maxnreg to {each}, or leave it out")
        each = int_of(asked)
    requests = zip(ints_of(op.partition_num_warps), ints_of(op.requested_registers))
    taken = sum(count * max(align_up(registers, _REGISTER_STEP), 0) for count, registers in requests)
    if (left := (each * warps - taken) // warps_at(op)) < _FEWEST_REGISTERS:
        cause = f"the partitions leave the default warps {max(left, 0)} registers a thread, and those need "
        REGISTERS.report(op, f"{cause}{_FEWEST_REGISTERS}, so Triton ignores every request", certain=False)
    return None
