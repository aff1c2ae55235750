"""What a kernel does with the data behind an argument, so that seeded data can suit it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import arith, math, scf, tt, ttg, ttng
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.types import MemDescType, bits_of, shape_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import handovers
from tritonlite.syntax.nesting import enclosing
from tritonlite.syntax.op import TritonOp, schema_of
from tritonlite.syntax.rules import int_of, is_set


class Role(Enum):
    """The most demanding first."""

    ADDRESS = auto()
    LOCK = auto()
    SLOT = auto()
    PITCH = auto()
    LOOP_BOUND = auto()
    INDEX = auto()
    SCALE = auto()
    DATA = auto()


_ROLE_OF_FIELD = {
    **dict.fromkeys(("offset", "indices", "coord", "x_offsets", "y_offset"), Role.INDEX),
    **dict.fromkeys(("lower_bound", "upper_bound", "global_dim", "shape"), Role.LOOP_BOUND),
    **dict.fromkeys(("global_stride", "strides"), Role.PITCH),
    **dict.fromkeys(("a_scale", "b_scale"), Role.SCALE),
    "index": Role.SLOT,
}
_CONTROL_FIELDS = {"mask", "pred", "barrier", "token", "dep", "deps", "condition"}
_PRODUCTS = (tt.DotOp, tt.DotScaledOp, ttng.WarpGroupDotOp, ttng.TCGen5MMAOp, ttng.TCGen5MMAScaledOp)
_WRAP_AROUND = (arith.RemSIOp, arith.RemUIOp, arith.AndIOp, arith.CmpIOp)
_MAKE_ADDRESSES = (tt.IntToPtrOp, tt.MakeTensorDescOp, CreateTensormapOp)
_MOST_INDICES = 32
_EXPONENT_SHIFTS = {16: 7, 32: 23}


class Flow:
    """Where data can go. A pointer or a buffer stands for its contents."""

    def __init__(self, functions: Mapping[str, tt.FuncOp]) -> None:
        self._functions = functions
        self.index_limit = _MOST_INDICES
        """Seeded indices stay below this, and so inside every tensor that is gathered from."""
        self._next: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._roles: dict[SSAValue, set[Role]] = defaultdict(set)
        for function in functions.values():
            for op in function.walk():
                for source, target in self._edges(op):
                    self._next[source].append(target)

    def reached_from(self, start: SSAValue, *, stop_at: tuple[type[Operation], ...] = ()) -> list[SSAValue]:
        return reached(
            [start], lambda value: (to for to in self._next[value] if not isinstance(to.owner, stop_at))
        )

    def role_of(self, argument: SSAValue) -> Role:
        roles = {role for value in self.reached_from(argument) for role in self._roles[value]} - {Role.SLOT}
        return min(roles, key=lambda role: role.value, default=Role.DATA)

    def is_only_data(self, argument: SSAValue) -> bool:
        """Whether a number has no bearing on any address."""
        users = (use.operation for value in self.reached_from(argument) for use in value.uses)
        return self.role_of(argument) is Role.DATA and not any(
            isinstance(op, _MAKE_ADDRESSES) for op in users
        )

    def pointer_read_from(self, table: SSAValue) -> SSAValue | None:
        """For an argument that holds addresses, a pointer that the kernel makes of one."""
        made = (value for value in self.reached_from(table) if isinstance(value.owner, tt.IntToPtrOp))
        return next(made, None) if self.role_of(table) is Role.ADDRESS else None

    def ends_while_loop(self, argument: SSAValue) -> bool:
        uses = (use for value in self.reached_from(argument) for use in value.uses)
        return any(isinstance(use.operation, scf.ConditionOp) and use.index == 0 for use in uses)

    def picks_slot(self, argument: SSAValue) -> bool:
        """Whether the number itself, not its remainder, indexes a multi-buffer."""
        return any(
            Role.SLOT in self._roles[value] for value in self.reached_from(argument, stop_at=_WRAP_AROUND)
        )

    def _edges(self, op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
        handed = list(handovers(op))
        for given, names in handed:
            yield from zip(given, names)
        if isinstance(op, tt.CallOp) and (callee := self._functions.get(op.callee.string_value())):
            yield from zip(op.arguments, callee.arguments)
        if isinstance(op, CreateTensormapOp):
            yield op.global_address, op.desc_ptr
        fields = schema_of(op.__class__).split(op) if isinstance(op, TritonOp) else {}
        self._note_roles(op, fields)
        if handed or isinstance(op, _PRODUCTS):
            return
        set_aside = {value for name in (*_ROLE_OF_FIELD, *_CONTROL_FIELDS) for value in fields.get(name, ())}
        for source in set(op.operands) - set_aside:
            for target in (*op.results, *fields.get("dst", ())):
                yield source, target
                if isinstance(source.type, MemDescType) and isinstance(target.type, MemDescType):
                    yield target, source

    def _note_roles(self, op: Operation, fields: Mapping[str, Sequence[SSAValue]]) -> None:
        for name, role in _ROLE_OF_FIELD.items():
            for value in fields.get(name, ()):
                self._roles[value].add(role)
        polls = isinstance(op, tt.AtomicRMWOp | tt.AtomicLoadOp) or (
            isinstance(op, tt.LoadOp) and is_set(op.is_volatile)
        )
        if isinstance(op, tt.AtomicCASOp) or (polls and enclosing(op, scf.WhileOp)):
            self._roles[op.operands[0]].add(Role.LOCK)
        elif isinstance(op, tt.IntToPtrOp) and isinstance(op.src.owner, tt.LoadOp):
            self._roles[op.src].add(Role.ADDRESS)
        elif isinstance(op, tt.GatherOp | ttg.LocalGatherOp | ttg.LocalScatterOp):
            self.index_limit = min(self.index_limit, shape_of(op.operands[0].type)[int_of(op.axis)])
        elif isinstance(op, scf.ConditionOp):
            self._roles[op.condition].add(Role.LOOP_BOUND)
        elif isinstance(op, ttg.MemDescSubviewOp):
            self._roles[op.offsets[0]].add(Role.SLOT)
        elif isinstance(op, math.Exp2Op) or _makes_exponent(op):
            self._roles[op.operands[0]].add(Role.SCALE)


def _makes_exponent(op: Operation) -> bool:
    """A whole byte moves into the exponent of a float, which is how an e8m0 scale is decoded."""
    return (
        isinstance(op, arith.ShLIOp)
        and isinstance(op.lhs.owner, arith.ExtUIOp)
        and arith.constant_value(op.rhs) == _EXPONENT_SHIFTS.get(bits_of(op.lhs.type), -1)
    )
