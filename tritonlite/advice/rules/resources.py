"""Too many registers for a thread, and too few warps on an SM."""

from __future__ import annotations

from collections.abc import Iterator

from tritonlite.advice.finding import SlowRule, Waste, Work
from tritonlite.advice.names import tile_of
from tritonlite.advice.profile import Profile
from tritonlite.analysis.memory.registers import registers_per_thread
from tritonlite.analysis.memory.shared_memory import shared_use
from tritonlite.analysis.memory.stages import stages_within
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.types import encoding_of
from tritonlite.hardware.occupancy import MOST_REGISTERS, resident_ctas, shared_bytes_for
from tritonlite.hardware.sass import spills_in_loops
from tritonlite.hardware.throughput import MEMORY_LATENCY, SCHEDULERS
from tritonlite.ir.nesting import LOOP, loop_of, team_of
from tritonlite.ir.target import module_attribute, warp_size, warps_at
from tritonlite.layout.encodings import NvidiaMma
from tritonlite.wording import counted

_NEVER_TILES = 12
"""Registers that even the simplest loop needs beside its tiles."""
_WHEN_CRAMPED = 96
"""What a kernel whose tiles do not fit mostly spills beyond them."""
_SINES = ("math.sin", "math.cos")
"""Like a call or a print, their slow path takes stack without any spill."""
_CYCLES_IN_L1, _CYCLES_IN_L2 = 2, 8
"""Of one wavefront of spills."""
_L1_FOR_SPILLS_BYTES = 64 << 10
_ENOUGH_WARPS = 16


def wastes(profile: Profile) -> Iterator[Waste]:
    yield from _spill(profile) if spilled_registers(profile) else _occupancy(profile)


def spilled_registers(profile: Profile) -> int:
    code, pressure = profile.code, profile.pressure
    if code is None:
        must_spill = pressure.tiles and pressure.registers + _NEVER_TILES > pressure.cap
        return pressure.registers + _WHEN_CRAMPED - pressure.cap if must_spill else 0
    has_calls = profile.calls or any(
        isinstance(op, tt.ExternElementwiseOp) or op.name in _SINES for op in profile.ops
    )
    return 0 if has_calls and code.registers < pressure.cap else code.stack_bytes // 4


def _spill(profile: Profile) -> Iterator[Waste]:
    op, tiles, registers, cap = profile.pressure
    reasons = [f"each thread spills {profile.code.stack_bytes} bytes"] if profile.code else []
    if tiles and (alone := registers_per_thread(tiles[0])) + _NEVER_TILES > cap:
        kind = "accumulator" if isinstance(encoding_of(tiles[0].type), NvidiaMma) else "largest tile"
        reasons.append(f"the {kind} alone, a {tile_of(tiles[0])}, needs {alone} registers a thread")
    elif tiles:
        reasons.append(f"the tiles that are live here need {registers} registers a thread, without addresses")
    cause = (
        ": ".join(reasons) + f", and a thread may have {cap}" + ("" if profile.code else ", so it must spill")
    )
    # Each spilled register is stored and loaded again on every trip, and the thread waits for it.
    runs = profile.runs_inside(op) if isinstance(op, LOOP | tt.FuncOp) else profile.runs(op)
    if runs > 1 and _spills_only_outside_loops(profile):
        runs = 1
    spilled = spilled_registers(profile)
    fits = 4 * spilled * warp_size(op) * warps_at(op) * profile.resident_ctas <= _L1_FOR_SPILLS_BYTES
    waiting = profile.moved(op, 2 * spilled).l1 * (_CYCLES_IN_L1 if fits else _CYCLES_IN_L2) * runs
    yield Waste(SlowRule.SPILL, op, cause, _against_spills(profile), Work(waiting=waiting))


def _spills_only_outside_loops(profile: Profile) -> bool:
    """Only Hopper's machine code is read."""
    code = profile.code and profile.code.functions.get(profile.function.sym_name.data)
    return profile.capability == 90 and bool(code) and not spills_in_loops(code or b"")


def _against_spills(profile: Profile) -> str:
    op, _, registers, cap = profile.pressure
    warps = warps_at(op)
    if team_of(op)[0] is not None:
        return "give this partition more registers (worker_num_regs) or more warps, or use a smaller tile"
    if module_attribute(op, "ttg.maxnreg") is not None and cap < MOST_REGISTERS and warps <= 8:
        return f"raise maxnreg above {cap}, or use a smaller tile"
    # Beyond 8 warps, a thread's share of the SM's registers shrinks as fast as its tile.
    for more in (2, 4, 8):
        if more > warps and registers * warps / more <= MOST_REGISTERS - _WHEN_CRAMPED / 2:
            return f"use {more} warps (num_warps={more}), or a smaller tile"
    return "use a smaller tile, or keep fewer tiles live at once; more warps would each get fewer registers"


def _occupancy(profile: Profile) -> Iterator[Waste]:
    """Warps hide each other's waits. A kernel with partitions hides its own."""
    ctas, warps, capability = profile.resident_ctas, profile.warps, profile.capability
    is_specialized = any(isinstance(op, ttg.WarpSpecializeOp) for op in profile.ops)
    if ctas * warps >= _ENOUGH_WARPS or is_specialized or not profile.function.is_public:
        return
    loads = {loop_of(op): op for op in profile.ops if isinstance(op, tt.LoadOp) and not profile.dots}
    waiting = profile.stall(MEMORY_LATENCY * sum(map(profile.runs, loads.values()))).waiting / 2
    work = profile.in_loops
    # With one warp for each scheduler, the units take turns. That costs nothing where memory is the limit.
    if ctas * warps <= SCHEDULERS and work.memory <= (2 * work.tensor if profile.dots else work.issue):
        waiting += work.issue + work.tensor + work.l1 - Work(*work[:3]).cycles
    cause = f"an SM holds only {counted(ctas, 'program')} of {counted(warps, 'warp')}, too few to hide waits"
    if resident_ctas(capability, warps, profile.registers, 0) > ctas:
        cause += f", because each takes {profile.shared_bytes} bytes of shared memory"
        use = shared_use(profile.function)
        stages = stages_within(use, shared_bytes_for(capability, ctas + 1))
        fix = "use smaller tiles or fewer stages, so that more programs fit, or more warps (num_warps)"
        if stages is not None and stages > 1:
            fix = f"use num_stages={stages}, so that another program fits, or more warps (num_warps)"
        op = max(use.buffers.values(), key=lambda buffer: buffer.size).op if use.buffers else profile.function
    else:
        about = "" if profile.code else "about "
        cause += f", because each thread takes {about}{profile.registers} registers"
        op, fix = profile.pressure.op, "use a smaller tile, or more warps (num_warps) for the same tile"
    yield Waste(SlowRule.OCCUPANCY, op, cause, fix, Work(waiting=waiting))
