"""Dots that miss the tensor cores, that miss the target's own instruction, or that cannot overlap."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from xdsl.ir import SSAValue

from tritonlite.advice.finding import SlowRule, Waste, Work
from tritonlite.advice.profile import Profile, products_of
from tritonlite.advice.rules.resources import spilled_registers
from tritonlite.analysis.memory.views import view_root
from tritonlite.dialects import scf, tt, ttg, ttng
from tritonlite.dialects.enums import InputPrecision
from tritonlite.dialects.types import MemDescType, bits_of, element_of, encoding_of, shape_in_cta, shape_of
from tritonlite.hardware.features import MMA_SYNC, TCGEN05, WGMMA
from tritonlite.hardware.mma import WARPS_PER_GROUP, WGMMA_M
from tritonlite.hardware.throughput import WGMMA_LATENCY
from tritonlite.ir.nesting import loop_of, team_of
from tritonlite.ir.target import warps_at
from tritonlite.layout.encodings import NvidiaMma
from tritonlite.sync.running_dots import next_wait
from tritonlite.syntax.rules import int_of, is_set
from tritonlite.wording import counted

_K_BITS = 256
"""One instruction takes this much of each row of A."""
_TF32X3_DOTS = 3


def wastes(profile: Profile) -> Iterator[Waste]:
    for dot in profile.dots:
        if isinstance(dot, ttng.WarpGroupDotOp):
            yield from _serialized(profile, dot)
        elif isinstance(dot, tt.DotOp) and isinstance(encoding_of(dot.d.type), NvidiaMma):
            yield from _old_mma(profile, dot)
        elif isinstance(dot, tt.DotOp) and MMA_SYNC.on(profile.capability):
            yield from _scalar(profile, dot)


def _loading(profile: Profile, operand: SSAValue) -> Work:
    return profile.work(operand.owner) if isinstance(operand.owner, ttg.LocalLoadOp) else Work()


def _scalar(profile: Profile, dot: tt.DotOp) -> Iterator[Waste]:
    element, k = str(element_of(dot.a.type)), shape_of(dot.a.type)[-1]
    precision = int_of(dot.input_precision, InputPrecision.IEEE)
    better = profile.on_tensor_cores(dot)
    if element == "f32" and precision == InputPrecision.IEEE:
        why = "it is f32 with ieee precision, which no tensor core multiplies"
        fix = 'pass input_precision="tf32x3" for nearly the same accuracy, or "tf32" for 10 bits of mantissa'
        better = better.times(_TF32X3_DOTS)
    elif k * bits_of(dot.a.type) < _K_BITS:
        why, fix = f"its K is only {k}", f"make BLOCK_K {_K_BITS // bits_of(dot.a.type)} or more"
    else:
        why = f"Triton has no tensor core instruction for this {element} dot, or for its layout"
        fix = "give tl.dot f16, bf16, tf32, fp8 or int8 tiles of 16x16 or more; in Gluon, use an NVMMA layout"
    work = Work.total([profile.work(dot), _loading(profile, dot.a), _loading(profile, dot.b)])
    saved = work.times(max(1 - better.cycles / work.cycles, 0) * profile.runs(dot))
    cause = f"this dot runs as scalar FMAs, and not on the tensor cores, because {why}"
    loads = [op for op in (dot.a.owner, dot.b.owner) if isinstance(op, ttg.LocalLoadOp)]
    yield Waste(SlowRule.SCALAR_DOT, dot, cause, fix, saved, loads)


def _old_mma(profile: Profile, dot: tt.DotOp) -> Iterator[Waste]:
    """The reasons are the tests of Triton's `supportMMA`."""
    is_hopper, bits = WGMMA.on(profile.capability), bits_of(dot.a.type)
    if not (is_hopper or TCGEN05.on(profile.capability)) or bits == 64:
        return
    shape, warps, k = shape_in_cta(dot.d.type), warps_at(dot), shape_of(dot.a.type)[-1]
    # The newer instructions read B from shared memory themselves.
    saved = Work.total([profile.work(dot).less(profile.on_tensor_cores(dot)), _loading(profile, dot.b)])
    rows = shape[0]
    if len(shape) > 2:
        why, fix = "it is a batched dot", "give each batch a program of its own, and use a 2-D tl.dot"
    elif rows < WGMMA_M:
        why = f"its tile has {rows} rows, and needs {WGMMA_M}"
        fix = f"make BLOCK_M {WGMMA_M} or more; if there are fewer rows, swap the operands: tl.dot(b.T, a.T)"
        if not profile.is_thin(dot):  # fewer programs then read each B
            spared = prod(shape_in_cta(dot.b.type)) * bits / 8 * (1 - rows / WGMMA_M)
            saved = saved._replace(memory=spared / profile.bytes_per_cycle)
    elif warps % WARPS_PER_GROUP or (warps > 8 and not is_hopper):
        why, fix = f"it has {counted(warps, 'warp')}", "use num_warps=4 or num_warps=8"
    elif k * bits < _K_BITS:
        why, fix = f"its K is only {k}", f"make BLOCK_K {_K_BITS // bits} or more"
    else:
        why = "its layout is the older instruction's"
        fix = f"make BLOCK_N 16 or more; in Gluon, call {'warpgroup_mma' if is_hopper else 'tcgen05_mma'}"
    cause = (
        f"this dot uses mma.sync, and not the faster {'wgmma' if is_hopper else 'tcgen05.mma'}, because {why}"
    )
    yield Waste(SlowRule.OLD_MMA, dot, cause, fix, saved.times(profile.runs(dot)))


def _serialized(profile: Profile, dot: ttng.WarpGroupDotOp) -> Iterator[Waste]:
    layout = encoding_of(dot.d.type)
    if not isinstance(layout, NvidiaMma) or len(layout.instr_shape) != 3:
        return
    groups = max(warps_at(dot) // WARPS_PER_GROUP, 1)
    # While one warpgroup waits, another can keep the tensor cores busy.
    stall = profile.stall(WGMMA_LATENCY * profile.runs(dot) * WARPS_PER_GROUP / max(profile.warps, 1))
    if found := _why_ptxas_serializes(profile):
        count = products_of(dot) / (WARPS_PER_GROUP * prod(layout.instr_shape)) / groups
        cause = f"ptxas makes each wgmma of this dot wait for the one before, because {found[0]}"
        yield Waste(SlowRule.SERIALIZED_WGMMA, dot, cause, found[1], stall.times(max(count - 1, 0)))
    elif _is_drained_for_nothing(dot):
        cause = "each trip waits for its own wgmma, though only the next trip's wgmma uses the result"
        fix = "pass is_async=True, leave one running with warpgroup_mma_wait(1), and drain after the loop"
        yield Waste(SlowRule.SERIALIZED_WGMMA, dot, cause, fix, stall)


def _why_ptxas_serializes(profile: Profile) -> tuple[str, str] | None:
    serialized = profile.code and profile.code.serialized
    if serialized is False:
        return None
    if profile.calls:
        fix = "remove tl.device_print and noinline=True calls, even where they never run"
        return "the kernel calls a function or prints", fix
    if not serialized:
        return None
    if spilled_registers(profile) or profile.registers >= profile.pressure.cap:
        return "it is short of registers", "use a smaller tile, or more warps (num_warps)"
    fix = "if the loop always runs, say so with tl.assume(K > 0) before it; Triton 3.9 does not need that"
    return "other instructions set its accumulator while it may run, as where a loop may have no trip", fix


def _is_drained_for_nothing(dot: ttng.WarpGroupDotOp) -> bool:
    """Both operands are in rings, so nothing would overwrite them if the dot ran on."""
    loop, result = loop_of(dot), dot.d
    if not isinstance(loop, scf.ForOp) or dot.c not in loop.iter_args or team_of(dot)[0] is not None:
        return False  # a partition waits so as to release its slot, while another multiplies
    if is_set(dot.is_async):
        wait = next_wait(dot)
        if wait is None or int_of(wait.pendings) > 0 or dot.d not in wait.operands:
            return False
        result = wait.results[wait.operands.index(dot.d)]
    slots = (shape_of(view_root(operand).type)[:-2] for operand in (dot.a, dot.b))
    in_rings = isinstance(dot.a.type, MemDescType) and all(prod(count) > 1 for count in slots)
    return in_rings and [use.operation for use in result.uses] == [loop.terminator]
