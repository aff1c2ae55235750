"""Runs of register-A dots that together multiply one tile, a slice of K at a time."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.parts import slice_origin
from tritonlite.analysis.memory.registers import known_layout
from tritonlite.analysis.memory.views import view_root
from tritonlite.analysis.values.casts import TO_FLOAT
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.traits import is_pure, only_reads
from tritonlite.dialects.types import MemDescType, bits_of, element_of, shape_of
from tritonlite.graphs import reached
from tritonlite.sync.running_dots import Dot, Wait
from tritonlite.syntax.nesting import enclosing
from tritonlite.syntax.rules import int_of, is_set

_INSTRUCTION_K_BITS = 256
"""A wgmma takes 16 halves, 32 bytes or 8 tf32 values along K (PTX ISA, "Matrix Shape")."""


class DotChain(NamedTuple):
    """Each dot adds to the one before, and reads the next rows of `b`. An un-split dot is a chain too."""

    dots: tuple[Dot, ...]
    between: tuple[Wait | ttng.FenceAsyncSharedOp, ...]
    """The waits and fences after the first dot and before the last."""
    b: SSAValue
    first_row: int

    @property
    def m(self) -> int:
        return shape_of(self.dots[0].a.type)[0]

    @property
    def n(self) -> int:
        return shape_of(self.dots[0].b.type)[1]

    @property
    def step_k(self) -> int:
        return shape_of(self.dots[0].a.type)[1]

    @property
    def k(self) -> int:
        return self.step_k * len(self.dots)

    @property
    def smallest_k(self) -> int:
        """One instruction's K, or more where cutting would move the additions of an fp8 dot."""
        instruction = _INSTRUCTION_K_BITS // bits_of(self.dots[0].a.type)
        period = imprecise_period(self.dots[0])
        if period is None:
            return min(instruction, self.step_k)
        period = max(1, -(-period // instruction)) * instruction
        return period if self.step_k % period == 0 else self.step_k

    @property
    def largest_k(self) -> int:
        """The most that tiles the chain in aligned slices."""
        if imprecise_period(self.dots[0]) is not None and self.smallest_k == self.step_k:
            return self.step_k
        span = self.k | self.first_row
        return span & -span


def imprecise_period(dot: Dot | tt.DotOp) -> int | None:
    """Along how much of K an fp8 dot sums in the tensor core before it adds in f32. None if it never adds."""
    is_fp8 = bits_of(dot.a.type) == 8 and isinstance(element_of(dot.a.type), AnyFloat)
    period = int_of(dot.max_num_imprecise_acc, 0)
    return period if is_fp8 and bits_of(dot.d.type) == 32 and period <= shape_of(dot.a.type)[-1] else None


def _rows_of(view: SSAValue) -> tuple[SSAValue, int]:
    row = 0
    while (origin := slice_origin(view)) and shape_of(origin[0].type)[1:] == shape_of(view.type)[1:]:
        view, row = origin[0], row + origin[1][0]
    return view, row


def has_register_a(dot: Dot | tt.DotOp) -> bool:
    return known_layout(dot.a.type) is not None and len(shape_of(dot.a.type)) == 2


def why_not_subtiled(dot: Dot) -> str:
    """For a dot that is in no chain."""
    advice = "; B holds converted weights, so compute the transpose, tl.dot(w.T, x.T)"
    return f"not subtiled: A is not a matrix in registers{advice if _holds_converted(dot.b) else ''}"


def _holds_converted(view: SSAValue) -> bool:
    """Its tile is widened from narrow numbers on each trip of the loop around it."""
    alloc = view_root(view).owner
    if (
        not isinstance(alloc, ttg.LocalAllocOp)
        or alloc.src is None
        or not enclosing(alloc, scf.ForOp, scf.WhileOp)
    ):
        return False

    def makers(op: Operation) -> Iterable[Operation]:
        owners = (used.owner for used in op.operands if op is alloc or is_pure(op))
        return (owner for owner in owners if isinstance(owner, Operation) and owner.parent is op.parent)

    size = prod(shape_of(view.type))
    casts = (op for op in reached([alloc], makers) if isinstance(op, TO_FLOAT))
    return any(
        bits_of(op.operands[0].type) < bits_of(view.type)
        or not isinstance(element_of(op.operands[0].type), AnyFloat)
        for op in casts
        if 2 * prod(shape_of(op.results[0].type)) >= size
    )


def dot_chains(dots: Iterable[Dot]) -> list[DotChain]:
    """Of dots given in program order, each that has A in registers is in just one."""
    chains: list[DotChain] = []
    chained = set[Dot]()
    for dot in dots:
        if dot not in chained and has_register_a(dot):
            chains.append(_chain_from(dot))
            chained.update(chains[-1].dots)
    return chains


def _chain_from(first: Dot) -> DotChain:
    b, first_row = _rows_of(first.b)
    dots = [first]
    between: list[Wait | ttng.FenceAsyncSharedOp] = []
    kept = 0
    total: SSAValue = first.d
    op = first.next_op
    while op is not None and total.has_one_use():
        if isinstance(op, Dot):
            row = first_row + len(dots) * shape_of(first.a.type)[1]
            if not (op.c is total and _continues(op, first) and _rows_of(op.b) == (b, row)):
                break
            dots.append(op)
            total, kept = op.d, len(between)
        elif isinstance(op, Wait):
            others = [result for result, given in zip(op.outputs, op.inputs) if given is not total]
            if len(others) != len(op.inputs) - 1 or not all(map(_is_unused_view, others)):
                break
            between.append(op)
            total = next(result for result in op.outputs if result not in others)
        elif isinstance(op, ttng.FenceAsyncSharedOp):
            between.append(op)
        elif op.regions or not only_reads(op):
            break
        op = op.next_op
    return DotChain(tuple(dots), tuple(between[:kept]), b, first_row)


def _is_unused_view(value: SSAValue) -> bool:
    return isinstance(value.type, MemDescType) and value.first_use is None


def _continues(dot: Dot, first: Dot) -> bool:
    return (
        dot.a.type == first.a.type
        and (dot.use_c is None or arith.constant_value(dot.use_c) == 1)
        and is_set(dot.is_async) == is_set(first.is_async)
        and dot.input_precision == first.input_precision
        and imprecise_period(dot) == imprecise_period(first)
    )


def dot_loops(dots: Iterable[Dot | tt.DotOp]) -> list[scf.ForOp]:
    """The loops that have one of `dots` directly in their body."""
    parents = dict.fromkeys(dot.parent_op() for dot in dots)
    return [parent for parent in parents if isinstance(parent, scf.ForOp)]
