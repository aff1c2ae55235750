"""Writes TTIR from Python expressions, as Triton's front end would, so that tests need no Triton."""

from contextlib import contextmanager
from math import prod

import numpy as np

_ARITHMETIC = {
    "add": ("addi", "addf"),
    "sub": ("subi", "subf"),
    "mul": ("muli", "mulf"),
    "floordiv": ("divsi", None),
    "mod": ("remsi", None),
    "and": ("andi", None),
    "or": ("ori", None),
    "xor": ("xori", None),
    "lshift": ("shli", None),
    "rshift": ("shrsi", None),
}
_COMPARISONS = {"lt": "slt", "le": "sle", "gt": "sgt", "ge": "sge"}


def _type(element, shape):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>" if shape else element


class Value:
    def __init__(self, kernel, name, element, shape=()):
        self.kernel, self.name, self.element, self.shape = kernel, name, element, tuple(shape)
        self.type = _type(element, shape)
        self.is_float = element.startswith(("f", "bf"))

    def _unary(self, op, element, shape, extra=""):
        return self.kernel.emit(
            f"{op} {self.name}{extra} : {self.type} -> {_type(element, shape)}", element, shape
        )

    def spread(self, shape):
        if self.shape == tuple(shape):
            return self
        return self._unary("tt.broadcast" if self.shape else "tt.splat", self.element, shape)

    def __getitem__(self, index):
        value = self
        for axis, part in enumerate(index):
            if part is None:
                shape = (*value.shape[:axis], 1, *value.shape[axis:])
                value = value._unary("tt.expand_dims", self.element, shape, f" {{axis = {axis} : i32}}")
        return value

    def reshape(self, *shape):
        assert prod(shape) == prod(self.shape)
        return self._unary("tt.reshape", self.element, shape)

    def permute(self, *order):
        shape = [self.shape[axis] for axis in order]
        return self._unary(
            "tt.trans", self.element, shape, f" {{order = array<i32: {', '.join(map(str, order))}>}}"
        )

    def to(self, element, signed=True):
        if element == self.element:
            return self
        wider = int(element.lstrip("bfi")) > int(self.element.lstrip("bfi"))
        if element.startswith("i"):
            op = "fptosi" if self.is_float else "trunci" if not wider else "extsi" if signed else "extui"
        else:
            op = ("extf" if wider else "truncf") if self.is_float else "sitofp" if signed else "uitofp"
        return self.kernel.emit(
            f"arith.{op} {self.name} : {self.type} to {_type(element, self.shape)}", element, self.shape
        )

    def apply(self, op, other, element=None):
        left, right = self.kernel.alike(self, other)
        return self.kernel.emit(
            f"{op} {left.name}, {right.name} : {left.type}", element or left.element, left.shape
        )

    def _arithmetic(self, name, other):
        if self.element.startswith("!tt.ptr"):
            left, right = self.kernel.alike(
                self, other if isinstance(other, Value) else self.kernel.constant(other)
            )
            return self.kernel.emit(
                f"tt.addptr {left.name}, {right.name} : {left.type}, {right.type}", left.element, left.shape
            )
        return self.apply(f"arith.{_ARITHMETIC[name][self.is_float]}", other)


for _name in _ARITHMETIC:
    setattr(Value, f"__{_name}__", lambda self, other, name=_name: self._arithmetic(name, other))
    setattr(
        Value,
        f"__r{_name}__",
        lambda self, other, name=_name: self.kernel.constant(other, self.element)._arithmetic(name, self),
    )
for _name, _predicate in _COMPARISONS.items():
    setattr(
        Value, f"__{_name}__", lambda self, other, p=_predicate: self.apply(f"arith.cmpi {p},", other, "i1")
    )


class Kernel:
    def __init__(self):
        self._arguments, self._lines, self._count = [], [], 0

    def text(self):
        body = "\n".join(self._lines)
        return (
            f"module {{\ntt.func public @kernel({', '.join(self._arguments)}) {{\n{body}\ntt.return\n}}\n}}\n"
        )

    def _fresh(self, element, shape):
        self._count += 1
        return Value(self, f"%v{self._count}", element, shape)

    def emit(self, text, element=None, shape=()):
        value = element and self._fresh(element, shape)
        self._lines.append(f"{value.name} = {text}" if value else text)
        return value

    def scalar(self, name, aligned=True):
        self._arguments.append(f"%{name}: i32" + " {tt.divisibility = 16 : i32}" * aligned)
        return Value(self, f"%{name}", "i32")

    def pointer(self, name, element):
        self._arguments.append(f"%{name}: !tt.ptr<{element}> {{tt.divisibility = 16 : i32}}")
        return Value(self, f"%{name}", f"!tt.ptr<{element}>")

    def constant(self, number, element="i32", shape=()):
        spelt = f"{number:e}" if element.startswith(("f", "bf")) else str(number)
        return self.emit(
            f"arith.constant {f'dense<{spelt}>' if shape else spelt} : {_type(element, shape)}",
            element,
            shape,
        )

    def alike(self, *parts):
        shape = np.broadcast_shapes(*(part.shape for part in parts if isinstance(part, Value)))
        return [
            part.spread(shape) if isinstance(part, Value) else self.constant(part, parts[0].element, shape)
            for part in parts
        ]

    def program_id(self, axis):
        return self.emit(f"tt.get_program_id {'xyz'[axis]} : i32", "i32")

    def arange(self, size):
        return self.emit(
            f"tt.make_range {{end = {size} : i32, start = 0 : i32}} : tensor<{size}xi32>", "i32", (size,)
        )

    def load(self, pointer, mask=None, other=0):
        element = pointer.element[len("!tt.ptr<") : -1]
        extra = (
            f", {mask.spread(pointer.shape).name}, {self.constant(other, element, pointer.shape).name}"
            if mask
            else ""
        )
        return self.emit(f"tt.load {pointer.name}{extra} : {pointer.type}", element, pointer.shape)

    def store(self, pointer, value, mask=None):
        extra = f", {mask.spread(pointer.shape).name}" if mask else ""
        self.emit(f"tt.store {pointer.name}, {value.name}{extra} : {pointer.type}")

    def atomic_add(self, pointer, value, mask):
        mask = mask.spread(pointer.shape)
        types = f"({pointer.type}, {value.type}, {mask.type}) -> {value.type}"
        self.emit(
            f"tt.atomic_rmw fadd, relaxed, gpu, {pointer.name}, {value.name}, {mask.name} : {types}",
            value.element,
            value.shape,
        )

    def where(self, condition, first, second):
        first, second, condition = self.alike(first, second, condition)
        names = f"{condition.name}, {first.name}, {second.name}"
        types = f"{condition.type}, {first.type}" if first.shape else first.type
        return self.emit(f"arith.select {names} : {types}", first.element, first.shape)

    def join(self, left, right):
        shape = (*left.shape, 2)
        return self.emit(
            f"tt.join {left.name}, {right.name} : {left.type} -> {_type(left.element, shape)}",
            left.element,
            shape,
        )

    def interleave(self, left, right):
        return self.join(left, right).reshape(*left.shape[:-1], 2 * left.shape[-1])

    def dot(self, a, b, c):
        return self.emit(
            f"tt.dot {a.name}, {b.name}, {c.name} : {a.type} * {b.type} -> {c.type}", c.element, c.shape
        )

    @contextmanager
    def loop(self, first, end, step, carried):
        """Yields the counter. `carried` is a dict that holds the trip's values inside, and the results after."""
        bounds = [
            (bound if isinstance(bound, Value) else self.constant(bound)).name for bound in (first, end, step)
        ]
        counter, whole = self._fresh("i32", ()), self._fresh("i32", ()).name
        inside = {name: self._fresh(value.element, value.shape) for name, value in carried.items()}
        starts = ", ".join(f"{inside[name].name} = {value.name}" for name, value in carried.items())
        types = ", ".join(value.type for value in carried.values())
        head = f"scf.for {counter.name} = {bounds[0]} to {bounds[1]} step {bounds[2]}"
        self.emit(f"{whole}:{len(carried)} = {head} iter_args({starts}) -> ({types}) : i32 {{")
        carried.update(inside)
        yield counter
        self.emit(f"scf.yield {', '.join(value.name for value in carried.values())} : {types}\n}}")
        carried.update(
            {
                name: Value(self, f"{whole}#{index}", value.element, value.shape)
                for index, (name, value) in enumerate(inside.items())
            }
        )
