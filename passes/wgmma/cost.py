"""Chooses how to issue each chain of dots. docs/hopper.md gives the reasons and the measurements."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from xdsl.ir import SSAValue

from tritonlite.analysis.producers import made_for
from tritonlite.analysis.wgmma import Dot, Wait
from tritonlite.analysis.wgmma_chains import DotChain, registers_per_thread
from tritonlite.dialects import scf, ttg
from tritonlite.dialects.traits import Elementwise, class_has, is_pure
from tritonlite.dialects.types import bits_of, encoding_of, shape_of
from tritonlite.layout.encodings import NvidiaMma
from tritonlite.passes.wgmma.steps import is_one_tile
from tritonlite.release.wgmma import SLICES_SURVIVE_PARSING, SUBSLICE
from tritonlite.syntax.source import candidates_of, surely_supports

STEPS = 4
"""More steps cost more in waits than they overlap. Fewer hold more of A in registers at once."""
SHORT_STEP = 32
"""A shorter step is taken only to have two."""
NARROW = 64
"""Accumulator columns per warpgroup up to which a wgmma is too short to hide cp.async's address work."""
NARROW_STEP = 128
REGISTER_BUDGET = 216
"""For tiles. The other 39 of a thread's 255 registers hold addresses and counters."""


class Choice(NamedTuple):
    reason: str
    k: int | None = None
    """None to leave the dots as they are."""
    loads_ahead: int = 0
    prefetch: bool = False
    overlaps: bool = True
    """The loop has work that the dots can hide, so its barriers are worth moving."""


def choose(chain: DotChain) -> Choice:
    choice = _by_work(chain)
    if choice.k is not None and choice.k < chain.k and not _can_slice(chain):
        return Choice("the release may be one that cannot take these slices", chain.k)
    return choice


def _can_slice(chain: DotChain) -> bool:
    """In every release that the text may be for. Triton 3.3 prints no slices, so a split dot rules it out."""
    dot = chain.dots[0]
    one_spelling = len({release.has(SUBSLICE) for release in candidates_of(dot)}) == 1
    return one_spelling and (len(chain.dots) > 1 or surely_supports(dot, SLICES_SURVIVE_PARSING))


def _by_work(chain: DotChain) -> Choice:
    if chain.k < shape_of(chain.b.type)[0] or not is_one_tile(chain):
        return Choice("A is already computed step by step", overlaps=False)
    first, block = chain.dots[0], chain.dots[0].parent
    assert block is not None
    tile = chain.m * chain.k
    makers = made_for(chain.dots)
    on_tile = [op for op in makers if prod(shape_of(op.results[0].type)) * 2 >= tile]
    math = [op for op in on_tile if class_has(op.__class__, Elementwise) or isinstance(op, ttg.Fp4ToFpOp)]
    accumulators = _accumulator_registers(chain)
    operand = registers_per_thread(first.a) * len(chain.dots)
    k = max(chain.k // STEPS, min(SHORT_STEP, chain.k // 2))
    if any(
        used.owner is block and _is_accumulator(used)
        for op in filter(is_pure, makers)
        for used in op.operands
    ):
        return Choice("A comes from a carried accumulator, which steps would wait for", overlaps=False)
    if any(isinstance(op, Dot | Wait) for op in makers):
        # The f32 probabilities stay live until their row sums are taken, after the dots.
        registers = accumulators + operand + operand * 32 // bits_of(first.a.type)
        if not any(op.name in ("math.exp2", "math.exp") for op in math):
            return Choice("A comes from another dot, with no exponential to overlap", overlaps=False)
        if registers > REGISTER_BUDGET:
            return Choice(f"its tiles would take {registers} registers")
        k = min(max(k, SHORT_STEP), chain.k)
        return Choice("each step's exponentials overlap the step before", k)
    if not math and len(chain.dots) > 1:
        return Choice("loading each step's A apart ends the race without a full wait", k)
    if not math:
        return Choice("A needs no arithmetic that could overlap the dots", overlaps=False)
    has_room = accumulators + operand + operand * k // chain.k <= REGISTER_BUDGET
    # Each warpgroup issues one wgmma per 64 rows that it holds, so more rows count as more columns.
    columns = registers_per_thread(first.d) * 64 // bits_of(first.d.type)
    if columns <= NARROW and any(isinstance(op, ttg.AsyncWaitOp) for op in block.ops):
        k = min(NARROW_STEP, chain.k // 2)
        prefetch = has_room and k == NARROW_STEP
        return Choice("a narrow tile fed by cp.async", k, int(has_room and not prefetch), prefetch)
    return Choice("each step's conversion overlaps the step before", k, int(has_room))


def _is_accumulator(value: SSAValue) -> bool:
    return isinstance(encoding_of(value.type), NvidiaMma)


def _accumulator_registers(chain: DotChain) -> int:
    """Of the accumulators that the loop carries, or at least the chain's own."""
    loop = chain.dots[0].parent_op()
    carried = loop.iter_args if isinstance(loop, scf.ForOp) else ()
    held = sum(registers_per_thread(value) for value in carried if _is_accumulator(value))
    return max(held, registers_per_thread(chain.dots[0].d))
