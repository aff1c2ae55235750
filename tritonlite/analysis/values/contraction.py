"""Which products the compiler fuses into the sums that use them, and so rounds once and not twice.

LLVM fuses a product into a sum when both are in one basic block and one thread, whatever else uses the
product. ptxas does the same with the product that ends a division. Whether fusion is on at all is an option
that the IR does not show, so a rewrite can only keep each pair together or apart, as it was.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, Block, Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout, registers_per_thread, renames_registers
from tritonlite.analysis.values.aliases import is_uniform, staged_source, untethered
from tritonlite.dialects import arith, math, tt, ttg
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.graphs import reached
from tritonlite.ir.order import ops_from
from tritonlite.layout.linear import REGISTER

MAY_ROUND_DIFFERENTLY = "the compiler might then fuse other products into their sums, and round differently"

Sum = arith.AddFOp | arith.SubFOp
_SPREADS = tt.BroadcastOp | tt.SplatOp
_CASTS = arith.ExtFOp | arith.TruncFOp
RESHAPES = tt.ReshapeOp | tt.TransOp | tt.SplitOp | tt.JoinOp
_REARRANGES = RESHAPES | tt.ExpandDimsOp | ttg.ConvertLayoutOp
Fusions = dict[Attribute, set[frozenset[Attribute]]]
"""For the location of a sum, those of the products that each copy of it may be fused with."""


class Term(NamedTuple):
    """A product, and the way by which it reaches an operand of a sum."""

    product: Operation
    in_thread: bool
    is_spread: bool
    is_cast: bool


def terms_of(value: SSAValue, *, with_functions: bool = False) -> list[Term]:
    """The products that `value` holds, but for their signs and places. A math function may end in one."""

    def sources(way: tuple[SSAValue, bool, bool, bool]) -> Iterator[tuple[SSAValue, bool, bool, bool]]:
        held, in_thread, is_spread, is_cast = way
        op = held.owner
        if (staged := staged_source(held)) is not None:
            yield staged, False, is_spread, is_cast
        elif isinstance(op, _REARRANGES | _SPREADS | _CASTS | arith.NegFOp) or untethered(held) is not held:
            assert isinstance(op, Operation)
            stays = in_thread and (not isinstance(op, ttg.ConvertLayoutOp) or renames_registers(op))
            for used in op.operands:
                yield used, stays, is_spread or isinstance(op, _SPREADS), is_cast or isinstance(op, _CASTS)

    ways = reached([(value, True, False, False)], sources)
    terms = (Term(held.owner, *way) for held, *way in ways if isinstance(held.owner, Operation))
    return [term for term in terms if _multiplies(term, with_functions)]


def _multiplies(term: Term, with_functions: bool) -> bool:
    """LLVM narrows a product between casts, but no division or function."""
    op = term.product
    is_function = isinstance(op, tt.ExternElementwiseOp) or op.name.startswith("math.")
    hides_one = isinstance(op, arith.DivFOp) or (with_functions and is_function)
    return isinstance(op, arith.MulFOp) or (hides_one and not term.is_cast)


def guards_of(value: SSAValue) -> list[arith.SelectOp]:
    """The selects between `value` and the products that it may hold."""
    if not isinstance(select := value.owner, arith.SelectOp):
        return []
    inner = [guard for choice in select.operands[1:] for guard in guards_of(choice)]
    return [select, *inner] if inner or any(map(terms_of, select.operands[1:])) else []


def shows_fusion(op: Operation) -> bool:
    """A sum, but for the `0 - x` of a sigmoid. Fused, that changes at most the sign of a zero exponent."""
    if not isinstance(op, Sum):
        return False
    is_exponent = all(isinstance(use.operation, math.ExpOp | math.Exp2Op) for use in op.result.uses)
    return not (is_exponent and arith.constant_value(op.lhs) == 0)


def fusable_terms(total: Operation, value: SSAValue) -> list[Term]:
    """Those of `value` that would be in the block and the thread of `total`, if that took it as it is."""
    return [term for term in terms_of(value) if term.in_thread and term.product.parent is total.parent]


def ops_between_fused(block: Block) -> set[Operation]:
    """Those that stand after a product, and before a sum that may be fused with it."""
    between, awaited = set[Operation](), set[Operation]()
    for op in reversed(block.ops):
        awaited.discard(op)
        if awaited:
            between.add(op)
        if isinstance(op, Sum):
            awaited.update(term.product for used in op.operands for term in fusable_terms(op, used))
    return between


def deciding_operands(total: Sum) -> Sequence[int]:
    """Those whose fusion shows in the result. Of two products LLVM fuses the one with fewer uses."""
    for index, (own, other) in enumerate((total.operands, total.operands[::-1])):
        ours, theirs = fusable_terms(total, own), terms_of(other)
        is_plain = ours and all(_is_used_once(term) for term in ours)
        if is_plain and theirs and all(_is_shared(term, total) for term in theirs):
            return [index]
    return [0, 1]


def _is_used_once(term: Term) -> bool:
    return not (term.is_spread or term.is_cast) and term.product.results[0].has_one_use()


def _is_shared(term: Term, total: Sum) -> bool:
    """A thread adds each of its elements more than once. With no layouts yet, any broadcast counts."""
    if not term.is_spread or not term.in_thread or known_layout(total.result.type) is None:
        return term.is_spread
    return registers_per_thread(term.product.results[0]) < registers_per_thread(total.result)


def _is_fragile(total: Sum) -> bool:
    """What is fused hangs on choices of LLVM's that any change to the operands can tip.

    It orders two products by how they were made, narrows arithmetic between casts, and may merge the blocks
    around a branch.
    """
    operands = [total.operands[index] for index in deciding_operands(total)]
    terms = [(operand, term) for operand in operands for term in fusable_terms(total, operand)]
    return len({operand for operand, _ in terms}) == 2 or any(
        term.is_cast or _may_part(total, operand, term) or any(map(_branches, ops_from(term.product, total)))
        for operand, term in terms
    )


def _may_part(total: Sum, operand: SSAValue, term: Term) -> bool:
    """LLVM pairs 16-bit operations where it sees a gain, and fuses only two paired or two unpaired ones.

    Both go the same way if each pair of sums takes a pair of products that share a factor, and that factor
    is one number or comes the way that the addend does: a scale and its zero point.
    """
    if known_layout(operand.type) is None:
        return term.is_spread
    if bits_of(operand.type) != 16:
        return False
    if _pairs_from(operand) is not term.product.results[0]:
        return True
    addend = _pairs_from(total.rhs if operand is total.lhs else total.lhs)
    factors = map(_pairs_from, term.product.operands)
    return not any(is_uniform(factor) or _are_twins(factor, addend) for factor in factors)


def _first_step(value: SSAValue) -> tuple[tuple[int, ...], ...]:
    """From a thread's first element to its second."""
    layout = known_layout(value.type)
    return layout.bases[REGISTER][:1] if layout else ()


def _pairs_from(value: SSAValue) -> SSAValue:
    """The earliest value whose neighbours in a thread's registers are still those of `value`."""
    while True:
        op = value.owner
        if isinstance(op, ttg.ConvertLayoutOp):
            if not renames_registers(op) or _first_step(op.src) != _first_step(value):
                return value
        elif not isinstance(op, tt.ReshapeOp | tt.TransOp | arith.NegFOp | _CASTS):
            return value
        value = op.operands[0]


def _are_twins(factor: SSAValue, addend: SSAValue) -> bool:
    """Both are broadcast over each pair, and come from memory through the same kinds of op."""
    if not isinstance(spread := factor.owner, tt.BroadcastOp):
        return False
    moves = (size for step in _first_step(factor) for size, by in zip(shape_of(spread.src.type), step) if by)
    return all(size == 1 for size in moves) and _route(factor) == _route(addend)


def _route(value: SSAValue) -> list[object]:
    """Where it was loaded, and its changes of type and of thread since."""
    route: list[object] = [value.type]
    while isinstance(op := value.owner, Operation) and is_pure(op) and op.operands and not op.regions:
        if isinstance(op, tt.BroadcastOp):
            route.append(op.src.type)
        elif isinstance(op, _CASTS | ttg.ConvertLayoutOp) and not renames_registers(op):
            route.append(op.name)
        value = op.operands[0]
    return [*route, op.name if isinstance(op, Operation) else None, op.parent, bits_of(value.type)]


def _branches(op: Operation) -> bool:
    return isinstance(op, tt.AssertOp) or (bool(op.regions) and not isinstance(op, tt.ReduceOp | tt.ScanOp))


def fragile_ops(ops: Iterable[Operation]) -> set[Operation]:
    """The sums among `ops` whose rounding the IR does not settle, and what computes them in their blocks.

    A rewrite that keeps every bit leaves these as they are.
    """

    def makers(op: Operation) -> Iterator[Operation]:
        for used in op.operands if is_pure(op) else ():
            if isinstance(used.owner, Operation) and used.owner.parent is op.parent:
                yield used.owner

    sums: list[Operation] = [op for op in ops if isinstance(op, Sum) and _is_fragile(op)]
    return set(reached(sums, makers))


def wide_fusions(root: Operation) -> Fusions:
    """Of TTGIR. Sums of 16 bits are left out, since their fusion also follows how LLVM pairs them."""
    found: Fusions = defaultdict(set)
    for op in filter(shows_fusion, root.walk()):
        if bits_of(op.results[0].type) > 16:
            terms = [term for used in op.operands for term in terms_of(used, with_functions=True)]
            near = (term for term in terms if term.in_thread and term.product.parent is op.parent)
            fused = frozenset(term.product.location for term in near if not term.is_cast)
            found[op.location].update([fused] * bool(terms))
    return dict(found)


def fuse_alike(first: Fusions, second: Fusions) -> bool:
    """Of two forms of one kernel. Sums in one place, as all are with no line numbers, must all go one way."""
    shared = first.keys() & second.keys()
    return all(first[place] == second[place] and len(first[place]) <= 1 for place in shared)


def paired_ops(ops: Iterable[Operation]) -> set[Operation]:
    """The sums among `ops` that take a product from anywhere, and those products."""
    sums = (op for op in ops if isinstance(op, Sum))
    terms = ((total, term) for total in sums for used in total.operands for term in terms_of(used))
    return {op for total, term in terms for op in (total, term.product)}
