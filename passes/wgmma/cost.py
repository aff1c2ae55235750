"""Chooses how to issue each chain of dots. docs/hopper.md gives the rules."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.memory.register_budget import tile_budget
from tritonlite.analysis.memory.registers import registers_per_thread
from tritonlite.analysis.wgmma.chains import DotChain
from tritonlite.analysis.wgmma.hoisting import can_be_tethered, stays_in_place
from tritonlite.analysis.wgmma.producers import made_for
from tritonlite.analysis.wgmma.rings import is_in_deep_ring
from tritonlite.dialects import arith, tt, ttg, ttng
from tritonlite.dialects.traits import Elementwise, class_has, is_pure
from tritonlite.dialects.types import bits_of, encoding_of, shape_of
from tritonlite.ir.nesting import team_of
from tritonlite.layout.encodings import NvidiaMma
from tritonlite.passes.wgmma.steps import is_one_tile
from tritonlite.release.spelling import INDEX_AND_SUBSLICE, KEEPS_ALLOC_SHAPES
from tritonlite.sync.running_dots import Dot, Wait, next_wait
from tritonlite.syntax.rules import int_of, is_set
from tritonlite.syntax.source import candidates_of, surely_supports

STEPS = 4
"""More steps cost more in waits than they overlap. Fewer hold more of A in registers at once."""
SHORT_STEP = 32
"""A shorter step is taken only to have two."""
NARROW = 64
"""Accumulator columns per warpgroup up to which a wgmma is too short to hide cp.async's address work."""
NARROW_STEP = 128
_HOPELESS = 24
"""Accumulators that exceed the budget by more than this spill whatever is done."""


class Choice(NamedTuple):
    reason: str
    k: int | None = None
    """None to leave the dots as they are."""
    loads_ahead: int = 0
    prefetch: bool = False
    overlaps: bool = True
    """The loop has work that the dots can hide, so its barriers are worth moving."""
    running: int | None = None
    """How many steps may run on while the next is computed, if not all."""


class Body(NamedTuple):
    """What else the block of a chain does."""

    accumulator_registers: int
    budget: int
    """The registers that a thread has for tiles."""
    uses_cp_async: bool
    uses_tma: bool
    loads_from_global: bool
    starts_a_product: bool
    """A dot starts from a constant: it is scaled before it is added up, and has registers of its own."""

    @staticmethod
    def of(block: Block) -> Body:
        ops = list(block.ops)
        return Body(
            sum(registers_per_thread(value) for value in block.args if _is_accumulator(value)),
            tile_budget(ops[0]),
            any(isinstance(op, ttg.AsyncWaitOp) for op in ops),
            any(isinstance(op, ttng.BarrierExpectOp) for op in ops),
            any(isinstance(op, tt.LoadOp) for op in ops),
            any(isinstance(op, Dot) and isinstance(op.c.owner, arith.ConstantOp) for op in ops),
        )


def choose(chain: DotChain, body: Body) -> Choice:
    choice = _by_work(chain, body)
    if choice.k is not None and choice.k < chain.k and not _can_slice(chain):
        return Choice("the release may be one that cannot take these slices", chain.k)
    return choice


def _can_slice(chain: DotChain) -> bool:
    """In every release that the text may be for. Triton 3.3 prints no slices, so a split dot rules it out."""
    dot = chain.dots[0]
    one_spelling = len({release.has(INDEX_AND_SUBSLICE) for release in candidates_of(dot)}) == 1
    return one_spelling and (len(chain.dots) > 1 or surely_supports(dot, KEEPS_ALLOC_SHAPES))


def _by_work(chain: DotChain, body: Body) -> Choice:
    if chain.k < shape_of(chain.b.type)[0] or not is_one_tile(chain):
        return Choice("A is already computed step by step", overlaps=False)
    block, makers = chain.dots[0].parent, made_for(chain.dots)
    assert block is not None
    used = (value for op in makers if is_pure(op) for value in op.operands)
    if any(value.owner is block and _is_accumulator(value) for value in used):
        return Choice("A comes from a carried accumulator, which steps would wait for", overlaps=False)
    on_tile = [op for op in makers if prod(shape_of(op.results[0].type)) * 2 >= chain.m * chain.k]
    math = [op for op in on_tile if class_has(op.__class__, Elementwise) or isinstance(op, ttg.Fp4ToFpOp)]
    if any(isinstance(op, Dot | Wait) for op in makers):
        return _for_softmax(chain, math, body)
    if sum(isinstance(use.operation, Dot) for use in chain.dots[0].a.uses) > 1:
        return Choice("another dot needs the same A, so steps would free no registers", overlaps=False)
    if (math or len(chain.dots) > 1) and (cramped := _when_cramped(chain, body)):
        return cramped
    if math:
        return _for_weights(chain, math, body)
    if len(chain.dots) > 1:
        return Choice("loading each step's A apart ends the race without a full wait", _step_k(chain))
    return Choice("A needs no arithmetic that could overlap the dots", overlaps=False)


def _step_k(chain: DotChain) -> int:
    return max(chain.k // STEPS, min(SHORT_STEP, chain.k // 2))


def _when_cramped(chain: DotChain, body: Body) -> Choice | None:
    """ptxas keeps a step's A until a wait retires it. Where all of A does not fit, fewer steps may run on."""
    accumulators, operand = _tile_registers(chain, body)
    spare = body.budget - accumulators
    if operand <= spare or spare < -_HOPELESS or body.starts_a_product:
        return None
    reason = f"all of A does not fit beside the accumulators in {body.budget} registers"
    # One step runs, one is converted, and one is loaded.
    fitting = (k for k in (_step_k(chain), chain.smallest_k) if 3 * operand * k <= spare * chain.k)
    k = next(fitting, None)
    return Choice(reason, k or chain.smallest_k, running=1 if k else 0)


def _for_softmax(chain: DotChain, math: Sequence[Operation], body: Body) -> Choice:
    exponentials = {op.name for op in math} & {"math.exp2", "math.exp"}
    if not exponentials:
        return Choice("A comes from another dot, with no exponential to overlap", overlaps=False)
    # The f32 probabilities stay live until their row sums are taken, after the dots.
    accumulators, operand = _tile_registers(chain, body)
    registers = accumulators + operand + operand * 32 // bits_of(chain.dots[0].a.type)
    if registers > body.budget:
        return Choice(f"its tiles would take {registers} registers")
    refills_gain = not (is_in_deep_ring(chain.b) or body.loads_from_global)
    if "math.exp2" not in exponentials and chain.k < STEPS * SHORT_STEP and not refills_gain:
        return Choice("two steps of exp are slower than one")
    k = min(max(_step_k(chain), SHORT_STEP), chain.k)
    # The place of a paged tile is itself loaded, and a TMA load that went earlier would wait for it.
    is_paged = body.loads_from_global and body.uses_tma
    return Choice("each step's exponentials overlap the step before", k, overlaps=not is_paged)


def _for_weights(chain: DotChain, math: Sequence[Operation], body: Body) -> Choice:
    (accumulators, operand), k = _tile_registers(chain, body), _step_k(chain)
    product = chain.dots[0].d
    if team_of(chain.dots[0])[0]:
        return Choice("in a partition, steps would add waits to a loop that only converts", overlaps=False)
    if body.starts_a_product:
        registers = accumulators + registers_per_thread(product) + operand
        if registers > body.budget:
            return Choice(f"its tiles would take {registers} registers", overlaps=False)
        return Choice("each step's conversion overlaps the step before", k)
    # The compiler may convert a step as soon as it is loaded, into registers that the last trip still reads.
    stays = any(stays_in_place(op) or can_be_tethered(op, is_last=op is math[-1]) for op in math)
    is_safe = stays or _is_waited_for(chain.dots[-1])
    ahead = is_safe and accumulators + operand + operand * k // chain.k <= body.budget
    # Each warpgroup issues one wgmma per 64 rows that it holds, so more rows count as more columns.
    columns = registers_per_thread(product) * 64 // bits_of(product.type)
    if columns <= NARROW and body.uses_cp_async:
        k = min(NARROW_STEP, chain.k // 2)
        prefetch = ahead and k == NARROW_STEP
        return Choice("a narrow tile fed by cp.async", k, int(ahead and not prefetch), prefetch)
    return Choice("each step's conversion overlaps the step before", k, int(ahead))


def _is_waited_for(dot: Dot) -> bool:
    wait = next_wait(dot)
    return not is_set(dot.is_async) or (wait is not None and int_of(wait.pendings) == 0)


def _is_accumulator(value: SSAValue) -> bool:
    return isinstance(encoding_of(value.type), NvidiaMma)


def _tile_registers(chain: DotChain, body: Body) -> tuple[int, int]:
    """Of the accumulators that the loop carries, or at least the chain's own; and of all of A."""
    first = chain.dots[0]
    accumulators = max(body.accumulator_registers, registers_per_thread(first.d))
    return accumulators, registers_per_thread(first.a) * len(chain.dots)
