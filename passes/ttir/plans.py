"""Chooses the TTIR passes for a kernel, and their options. docs/ttir.md gives the reasons."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.analysis.threads import knows_its_cta
from tritonlite.diagnostics import remark
from tritonlite.dialects import scf, tt
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.hardware.alignment import ceil_div
from tritonlite.hardware.mma import WARPS_PER_GROUP, WGMMA_M
from tritonlite.ir.flow import functions
from tritonlite.ir.nesting import loop_of
from tritonlite.passes.ttir.base import DotPass
from tritonlite.passes.ttir.exactness import unsettled_after_dots, unsettled_by
from tritonlite.passes.ttir.memory_order import MemoryOrder
from tritonlite.passes.ttir.narrow_loads import NarrowLoadsPass
from tritonlite.passes.ttir.offsets import carry_offsets
from tritonlite.passes.ttir.operands import (
    holds_converted_weights,
    is_warp_specialized,
    is_wgmma,
    loads_of,
    made_from,
    matrix_dots,
    matrix_products,
    unlike_a_wgmma,
)
from tritonlite.passes.ttir.reindex import is_lane_free
from tritonlite.passes.ttir.stage_loads import StageLoadsPass
from tritonlite.passes.ttir.stages import is_remainder, restage, stages_for
from tritonlite.passes.ttir.swap_operands import SwapOperandsPass
from tritonlite.passes.ttir.turn_scaled import TurnScaledPass
from tritonlite.passes.ttir.while_to_for import WhileToForPass
from tritonlite.passes.ttir.widen_k import WidenKPass

_WIDEST_K = 128
_SMALL_TILE = 64 * 64
"""Past it, with many tokens, a trip of half that K is long enough, and a wider one costs resident CTAs."""
_TILE_REGISTERS = 160
"""For a thread's accumulators and, with `mma.sync`, its share of one trip's weights."""
_ACCUMULATOR_REGISTERS = 128
"""With a wgmma, whose weights are converted in steps."""
_LANES = 32
_MOST_BITS_PER_WEIGHT = 12
"""With its scale and zero point. Triton's own way sends 16 through shared memory."""


class TtirPlan(NamedTuple):
    k: int
    warps: int


def weight_dots(module: Operation) -> list[tt.DotOp]:
    """Those with converted weights as one operand. None if a loop's dots feed each other (attention)."""
    dots = matrix_dots(module)
    operands = (used for dot in dots if loop_of(dot) for used in (dot.a, dot.b))
    if any(isinstance(part.owner, tt.DotOp) for part in made_from(operands)):
        return []
    return [dot for dot in dots if holds_converted_weights(dot.a) != holds_converted_weights(dot.b)]


def _is_scaled_gemm(module: Operation) -> bool:
    """All its dots are scaled, and none feeds another."""
    dots = matrix_products(module)
    if any(isinstance(dot, tt.DotOp) for dot in dots) or not any(map(loop_of, dots)):
        return False
    return not any(part.owner in dots for part in made_from(used for dot in dots for used in (dot.a, dot.b)))


def plans_for(module: ModuleOp, warps: int, *, may_choose_warps: bool, reorder: bool) -> Iterator[TtirPlan]:
    """Best first. The last keeps the kernel's own K step and warps."""
    if _is_scaled_gemm(module):
        yield TtirPlan(_WIDEST_K, warps)  # no pass widens a scaled dot
        return
    dots = list(filter(loop_of, weight_dots(module)))
    if not dots:
        remark(
            module, "nothing to optimize: no loop has a dot that accumulates products of converted weights"
        )
        return
    if is_warp_specialized(module):
        remark(dots[0], "nothing to optimize on TTIR: the kernel is warp-specialized")
        return
    dot = dots[0]
    (tokens, columns), step = shape_of(dot.d.type), shape_of(dot.a.type)[1]
    if holds_converted_weights(dot.a):
        tokens, columns = columns, tokens
    sharing = sum(other.parent is dot.parent for other in dots)

    def registers(plan: TtirPlan) -> int:
        held = tokens * bits_of(dot.d.type) + plan.k * bits_of(dot.a.type)
        return sharing * columns * held // (32 * _LANES * plan.warps)

    best = TtirPlan(max(step, _WIDEST_K), warps)
    may_choose_warps = may_choose_warps and _suits_any_warps(module, reorder)
    is_unlike = any(unlike_a_wgmma(each, warps) for each in weight_dots(module))
    may_swap = reorder or not (is_unlike or unsettled_after_dots(module))
    if may_swap and is_wgmma(columns, tokens, WARPS_PER_GROUP if may_choose_warps else warps):
        if tokens >= WGMMA_M and tokens * columns > _SMALL_TILE:
            best = best._replace(k=max(step, _WIDEST_K // 2))
        if may_choose_warps:
            groups = ceil_div(registers(TtirPlan(0, WARPS_PER_GROUP)), _ACCUMULATOR_REGISTERS)
            best = best._replace(warps=_warps_for_wgmma(warps, columns, groups))
    else:
        if may_choose_warps and all(_is_mma_sync_with_weights_as_b(each, warps) for each in dots):
            best = best._replace(warps=min(warps, _warps_that_share_no_weights(tokens, columns)))
        while best.k > step and registers(best) > _TILE_REGISTERS:
            best = best._replace(k=best.k // 2)
    yield from dict.fromkeys([best, best._replace(k=max(step, best.k // 2)), TtirPlan(step, warps)])


def _warps_for_wgmma(warps: int, columns: int, fewest_groups: int) -> int:
    """Warpgroups divide the columns. Any more divide the tokens, and convert the same weights again."""
    groups = min(warps // WARPS_PER_GROUP, columns // WGMMA_M)
    needed = 1 << (fewest_groups - 1).bit_length()  # Triton takes only a power of two
    return WARPS_PER_GROUP * max(groups, min(needed, max(2, warps // WARPS_PER_GROUP)))


def _is_mma_sync_with_weights_as_b(dot: tt.DotOp, warps: int) -> bool:
    rows, columns = shape_of(dot.d.type)
    return holds_converted_weights(dot.b) and not is_wgmma(rows, columns, warps)


def _warps_that_share_no_weights(tokens: int, columns: int) -> int:
    """Triton divides the columns among warps until each has no more 16x8 tiles across than down.

    Further warps divide the tokens, and so convert the same weights again. One warp alone would spill.
    """
    return max(2, 2 * columns // tokens)


def _suits_any_warps(module: ModuleOp, reorder: bool) -> bool:
    """Every function gets the new count, and with it new layouts and perhaps other instructions."""
    ops, dots = list(module.walk()), weight_dots(module)
    assembly = (op for op in ops if isinstance(op, tt.ElementwiseInlineAsmOp))
    counts_threads = any(map(knows_its_cta, ops)) or not all(map(is_lane_free, assembly))
    if counts_threads or any(op.name.startswith("tt.dot") and op not in dots for op in ops):
        return False
    return reorder or not (unsettled_by(module) or unsettled_after_dots(module))


def carry_out(
    plan: TtirPlan, module: ModuleOp, warps: int, *, reorder: bool, is_pipelined: bool = True
) -> tuple[str, ...]:
    """Returns the names of the passes that changed something. `warps` and `is_pipelined` are the launch's."""

    def run(step: DotPass[Any]) -> list[str]:
        return [step.name for function in functions(module) if step.run_on(function)]

    # An author who put narrow weights first has tuned for them, and a wgmma's B only takes more memory.
    gains_from_k = any(_is_mma_sync_with_weights_as_b(dot, warps) for dot in weight_dots(module))
    done = run(WhileToForPass(reorder))
    for function in functions(module):
        carry_offsets(function)
    if _is_scaled_gemm(module):
        done += run(TurnScaledPass(reorder, warps))
    done += run(NarrowLoadsPass(reorder))
    for dot in filter(loop_of, weight_dots(module)):
        if (bits := _bits_per_weight(dot)) > _MOST_BITS_PER_WEIGHT:
            remark(dot, f"not swapped or widened: the kernel loads {bits:.0f} bits for each weight")
            return tuple(done)
    done += run(SwapOperandsPass(reorder, warps))
    if done or gains_from_k:
        done += run(WidenKPass(reorder, plan.k, num_warps=plan.warps))
    if "widen-k" in done:
        done += run(NarrowLoadsPass(reorder))
    if not done:
        return () if is_pipelined else tuple(run(StageLoadsPass(reorder, warps))[:1])
    for dot in weight_dots(module) or matrix_products(module):
        loop = dot.parent_op()
        if isinstance(loop, scf.ForOp) and not is_remainder(loop):
            restage(loop, stages_for(loop), plan.warps)
    for function in functions(module):  # new warps reach the functions that no pass changed
        MemoryOrder(function).keep()
    return tuple(dict.fromkeys(done))


def _bits_per_weight(dot: tt.DotOp) -> float:
    weights = dot.b if holds_converted_weights(dot.b) else dot.a
    tiles = [load.result.type for load in loads_of([weights], with_indices=True) if load.parent is dot.parent]
    return sum(prod(shape_of(tile)) * bits_of(tile) for tile in tiles) / prod(shape_of(weights.type))
