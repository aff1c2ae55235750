"""The kinds of fault. Each changes the module at an op and says what it did, or returns None."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite
from random import Random
from typing import Any, cast

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i1
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from tritonlite.analysis.verify import verify
from tritonlite.diagnostics import TritonliteError, position_of
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.registry import new_context
from tritonlite.dialects.traits import COMMUTATIVE
from tritonlite.dialects.types import bits_of, element_of
from tritonlite.execute.comparing.unreached import STORES
from tritonlite.passes.editing import Builder, erase, insert_before, replace
from tritonlite.syntax.rules import int_of

_FAMILIES = [
    [f"{dialect}.{name}" for name in names.split()]
    for dialect, names in (
        ("arith", "addi subi muli"),
        ("arith", "divsi remsi divui remui muli"),
        ("arith", "andi ori xori"),
        ("arith", "shli shrsi shrui"),
        ("arith", "minsi maxsi minui maxui"),
        ("arith", "addf subf mulf divf"),
        ("arith", "maxnumf minnumf maximumf minimumf"),
        ("arith", "extsi extui"),
        ("arith", "sitofp uitofp"),
        ("arith", "fptosi fptoui"),
        ("math", "exp exp2 log log2 sqrt rsqrt sin cos erf absf floor ceil"),
        ("tt", "get_program_id get_num_programs"),
    )
]
_NUMBERED = ("axis", "num", "pendings", "atomic_rmw_op", "rounding", "count", "size", "N", "offset", "kind")


def _another(number: int | float, value: SSAValue, random: Random) -> int | float:
    if element_of(value.type) == i1:
        return 1 - number
    if isinstance(number, int):
        return random.choice([n for n in (number + 1, number - 1, 2 * number, number // 2, 0) if n != number])
    choices = (
        (2 * number, -number, 1.01 * number, number + 1, 0.0) if isfinite(number) else (0.0, -number, -1e4)
    )
    return random.choice([n for n in choices if n != number])


def _change_constant(op: Operation, random: Random) -> str | None:
    if not isinstance(op, arith.ConstantOp) or (number := arith.constant_value(op.result)) is None:
        return None
    other = _another(number, op.result, random)
    replace(op, Builder(op).constant(other, op.result.type))
    return f"{number} becomes {other}"


def _change_one_use(op: Operation, random: Random) -> str | None:
    constants = [
        (i, n) for i, value in enumerate(op.operands) if (n := arith.constant_value(value)) is not None
    ]
    if not constants:
        return None
    index, number = random.choice(constants)
    other = _another(number, op.operands[index], random)
    op.operands[index] = Builder(op).constant(other, op.operands[index].type)
    return f"operand {index}, {number}, becomes {other}"


def _swap_operands(op: Operation, random: Random) -> str | None:
    values = list(op.operands)
    pairs = [
        (i, j)
        for j, b in enumerate(values)
        for i, a in enumerate(values[:j])
        if a.type == b.type and a is not b
    ]
    if not pairs or COMMUTATIVE in op.traits:
        return None
    first, second = random.choice(pairs)
    op.operands[first], op.operands[second] = values[second], values[first]
    return f"operands {first} and {second} change places"


def _in_scope(op: Operation) -> Iterator[SSAValue]:
    """The nearest first."""
    current: Operation | None = op
    while current is not None and current.parent is not None and not isinstance(current, tt.FuncOp):
        earlier = current.prev_op
        while earlier is not None:
            yield from earlier.results
            earlier = earlier.prev_op
        yield from current.parent.args
        current = current.parent_op()


def _wrong_operand(op: Operation, random: Random) -> str | None:
    if not op.operands:
        return None
    index = random.randrange(len(op.operands))
    old = op.operands[index]
    others = [value for value in _in_scope(op) if value.type == old.type and value is not old][:6]
    if not others:
        return None
    op.operands[index] = other = random.choice(others)
    return f"operand {index} becomes %{other.name_hint or '?'}"


def _wrong_argument(op: Operation, random: Random) -> str | None:
    for index, old in enumerate(op.operands):
        if isinstance(function := old.owner.parent_op(), tt.FuncOp) and old in function.arguments:
            others = [v for v in function.arguments if v.type == old.type and v is not old and v.first_use]
            if others:
                op.operands[index] = other = random.choice(others)
                return f"%{old.name_hint} becomes %{other.name_hint}"
    return None


def _renumber(op: Operation, key: str, number: int) -> None:
    op.properties[key] = IntegerAttr(number, cast(IntegerAttr[Any], op.properties[key]).type)


def _change_predicate(op: Operation, random: Random) -> str | None:
    if not isinstance(op, arith.CmpIOp | arith.CmpFOp):
        return None
    old = int_of(op.predicate)
    # Half of the time, between a strict order and a loose one.
    known = range(10) if isinstance(op, arith.CmpIOp) else range(1, 14)
    new = old ^ 1 if random.random() < 0.5 else random.choice([n for n in known if n != old])
    _renumber(op, "predicate", new)
    return f"predicate {old} becomes {new}"


def _change_attribute(op: Operation, random: Random) -> str | None:
    if isinstance(op, tt.MakeRangeOp):
        for key in ("start", "end"):
            _renumber(op, key, int_of(op.properties[key]) + 1)
        return "the range starts one later"
    for key in _NUMBERED:
        if isinstance(op.properties.get(key), IntegerAttr):
            old = int_of(op.properties[key])
            _renumber(op, key, new := abs(old + random.choice((-1, 1, 2))))
            return f"{key} {old} becomes {new}"
    return None


def _replace_op(op: Operation, random: Random) -> str | None:
    names = [name for family in _FAMILIES if op.name in family for name in family if name != op.name]
    if not names:
        return None
    kind = new_context().get_op(random.choice(names))
    properties = {key: value for key, value in op.properties.items() if key == "axis"}
    new = kind.create(operands=op.operands, result_types=op.result_types, properties=properties)
    replace(op, insert_before(op, new).results)
    return f"it becomes {new.name}"


def _skip_op(op: Operation, random: Random) -> str | None:
    same = [value for value in op.operands if len(op.results) == 1 and value.type == op.results[0].type]
    if not same or op.regions:
        return None
    kept = random.choice(same)
    index = list(op.operands).index(kept)
    replace(op, kept)
    return f"its result is operand {index}"


def _drop_mask(op: Operation, random: Random) -> str | None:
    mask: SSAValue | None = getattr(op, "mask", None) or getattr(op, "pred", None)
    if mask is None or arith.constant_value(mask) is not None:
        return None
    op.operands[list(op.operands).index(mask)] = Builder(op).constant(1, mask.type)
    return "its mask is dropped"


def _drop_effect(op: Operation, random: Random) -> str | None:
    writes = isinstance(op, (*STORES, ttg.LocalStoreOp)) or op.name.startswith("ttng.")
    if not writes or op.next_op is None or any(result.first_use for result in op.results):
        return None
    erase(op)
    return "it is dropped"


def _change_bound(op: Operation, random: Random) -> str | None:
    if not isinstance(op, scf.ForOp):
        return None
    index, kind = random.choice([(0, arith.AddIOp), (1, arith.AddIOp), (1, arith.SubIOp), (2, arith.AddIOp)])
    old = op.operands[index]
    by = op.step if random.random() < 0.7 else Builder(op).constant(1, old.type)
    op.operands[index] = Builder(op).make(kind, lhs=old, rhs=by)
    return f"its {('start', 'end', 'step')[index]} gets {kind.name} of {'a step' if by is op.step else 1}"


def _wrap_counter(op: Operation, random: Random) -> str | None:
    """Right for the first few programs or trips, and wrong from then on."""
    if not isinstance(op, tt.GetProgramIdOp | scf.ForOp):
        return None
    is_loop = isinstance(op, scf.ForOp)
    counter, anchor = (
        (op.body.block.args[0], op.body.block.first_op) if is_loop else (op.results[0], op.next_op)
    )
    step = arith.constant_value(op.step) if is_loop else 1
    if anchor is None or step is None or bits_of(counter.type) < 32:
        return None
    uses, period = list(counter.uses), random.choice((2, 3, 4, 7, 8, 12, 16))
    limit = Builder(anchor).constant(period * step, counter.type)
    kind = random.choice((arith.RemSIOp, arith.MinSIOp))
    wrapped = Builder(anchor).make(kind, lhs=counter, rhs=limit)
    for use in uses:
        use.operation.operands[use.index] = wrapped
    return f"its counter gets {kind.name} of {period}"


MUTATIONS: dict[str, Callable[[Operation, Random], str | None]] = {
    function.__name__.strip("_").replace("_", "-"): function
    for function in (
        _change_constant,
        _change_one_use,
        _swap_operands,
        _wrong_operand,
        _wrong_argument,
        _change_predicate,
        _change_attribute,
        _replace_op,
        _skip_op,
        _drop_mask,
        _drop_effect,
        _change_bound,
        _wrap_counter,
    )
}


@dataclass(frozen=True)
class Mutant:
    kind: str
    description: str
    module: ModuleOp


def mutants(module: ModuleOp, count: int, random: Random) -> Iterator[Mutant]:
    """Copies that verify, each with one fault. Every kind is as likely as any other that fits the module."""
    seen: set[str] = set()
    for _ in range(10 * count):
        kind, copy = random.choice(list(MUTATIONS)), module.clone()
        ops = [op for op in copy.walk() if not isinstance(op, ModuleOp | tt.FuncOp)]
        for op in random.sample(ops, len(ops)):
            place = f"{position_of(op)}: {op.name}"
            if (change := MUTATIONS[kind](op, random)) is not None:
                if (description := f"{place}: {change}") not in seen:
                    with suppress(TritonliteError, VerifyException):
                        verify(copy)
                        seen.add(description)
                        yield Mutant(kind, description, copy)
                break
        if len(seen) == count:
            return
