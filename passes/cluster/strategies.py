"""Chooses how to write a conversion out, from the room and the barriers that its kernel allows."""

from __future__ import annotations

from math import prod
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.cluster.conversions import Conversion, Decision, Strategy
from tritonlite.analysis.cluster.stock import common_cga
from tritonlite.analysis.cluster.surroundings import ClusterSurroundings
from tritonlite.analysis.memory.registers import register_layout
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.layout.conversion import Scope
from tritonlite.layout.exchange import LINE_BYTES, plan_exchange
from tritonlite.layout.gf2 import powers_below
from tritonlite.layout.shared import element_bytes, slot_bytes
from tritonlite.layout.swizzle import best_swizzle
from tritonlite.passes.cluster import lowerings
from tritonlite.passes.cluster.emitter import Emitter
from tritonlite.passes.editing import replace

_MOST_ROUNDS = 8
"""Each round repeats every load and store under a predicate, so the code grows with their number."""


class Strategies:
    """Each method replaces the conversion, unless its decision is to keep it."""

    def __init__(self, module: ModuleOp) -> None:
        self._around = ClusterSurroundings(module)

    def explicit(self, conversion: Conversion) -> Decision:
        """For a conversion inside each CTA."""
        op, plan = conversion.op, conversion.plan
        if (cga := common_cga(op)) is None:
            return self.exchange(conversion, "no swizzled_shared buffer fits both layouts", optional=True)
        bits = 8 * element_bytes(bits_of(op.src.type))
        best = best_swizzle(register_layout(op.src.type), register_layout(op.result.type), bits, cga)
        size, free = slot_bytes(best.encoding, shape_of(op.src.type), bits), self._around.free_bytes(op)
        if size > free:
            return Decision.kept(plan, _no_room(size, free))
        _replace(conversion, lowerings.through_swizzle(Emitter(op, self._around), best.encoding))
        ways = best.store.ways, best.load.ways
        conflicts = "no bank conflicts" if ways == (1, 1) else "{}-way stores and {}-way loads".format(*ways)
        why = f"it goes through {size} bytes of shared memory, with {conflicts}"
        return Decision(plan, Strategy.SHARED, why, size)

    def exchange(self, conversion: Conversion, cause: str, optional: bool = False) -> Decision:
        """An `optional` one is kept where shared memory is short, and not sent through global memory."""
        op, plan = conversion.op, conversion.plan
        layouts = (register_layout(side.type, keep_copies=True) for side in (op.src, op.result))
        exchange = plan_exchange(*layouts, element_bytes(bits_of(op.src.type)))
        size, free, remote = exchange.size_bytes, self._around.free_bytes(op), plan.scope is Scope.CTA
        rounds = _fewest_rounds(size, free)
        if rounds is None and optional:
            return Decision.kept(plan, _no_room(size, free))
        if (remote or rounds is None) and (obstacle := self._around.why_no_cluster_barrier(op)):
            return Decision.kept(plan, obstacle)
        if rounds is None:
            return self._scratch(conversion, f"{cause}, and {_no_room(size, free)}")
        _replace(conversion, lowerings.through_exchange(Emitter(op, self._around), exchange, rounds, remote))
        strategy = Strategy.DISTRIBUTED if remote else Strategy.SHARED
        in_rounds = f" in {rounds} rounds" if rounds > 1 else ""
        why = f"it goes through {size // rounds} bytes of {strategy} per CTA{in_rounds}, as {cause}"
        return Decision(plan, strategy, why, size // rounds, rounds)

    def _scratch(self, conversion: Conversion, cause: str) -> Decision:
        tensor = conversion.op.src.type
        size = prod(shape_of(tensor)) * element_bytes(bits_of(tensor))
        _replace(conversion, lowerings.through_global_scratch(Emitter(conversion.op, self._around), size))
        why = f"it goes through {size} bytes of global scratch, which needs triton.set_allocator, as {cause}"
        return Decision(conversion.plan, Strategy.GLOBAL, why, size)


def _fewest_rounds(size: int, free: int) -> int | None:
    allowed = (n for n in powers_below(2 * _MOST_ROUNDS) if n == 1 or size // n >= LINE_BYTES)
    return next((rounds for rounds in allowed if size // rounds <= free), None)


def _no_room(size: int, free: int) -> str:
    return f"it needs {size} bytes of shared memory per CTA and {max(0, free)} are free"


def _replace(conversion: Conversion, value: SSAValue) -> None:
    replace(conversion.op, cast(Operation, value.owner))
