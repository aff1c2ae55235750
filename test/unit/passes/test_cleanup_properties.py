"""canonicalize, cse and dce on generated integer programs, judged by the executor."""

import random
from itertools import count

import pytest

import tritonlite
from tritonlite.execute import compare

BINARY = ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
BY_CONSTANT = ["divsi", "divui", "remsi", "remui", "shli", "shrsi", "shrui"]
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]


class Program:
    """Few values and few addresses, so that repeats, identities and overwrites are common."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.names = count()
        self.lines = []

    def define(self, text):
        name = f"%v{next(self.names)}"
        self.lines.append(f"{name} = {text}")
        return name

    def constant(self, *choices):
        return self.define(f"arith.constant {self.rng.choice(choices)} : i32")

    def address(self):
        return self.define(f"tt.addptr %p, {self.constant(0, 1, 2)} : !tt.ptr<i32>, i32")

    def block(self, values, depth):
        values = list(values)
        for _ in range(self.rng.randint(3, 12) if depth else 30):
            values += self.statement(values, depth)
        return values

    def condition(self, pick):
        return self.define(f"arith.cmpi {self.rng.choice(PREDICATES)}, {pick()}, {pick()} : i32")

    def body(self, values, depth):
        inner = self.block(values, depth + 1)
        self.lines.append(f"scf.yield {self.rng.choice(inner[-4:])}, {self.rng.choice(inner)} : i32, i32")

    def statement(self, values, depth):
        pick = lambda: self.rng.choice(values[-5:])  # noqa: E731
        rng, name = self.rng, f"%r{next(self.names)}"
        mask = lambda: f", {self.condition(pick)}" if rng.random() < 0.4 else ""  # noqa: E731
        match rng.randrange(12 if depth < 2 else 10):
            case 0 | 1:
                return [self.constant(0, 1, -1, 7, -300, 2147483647, -2147483648)]
            case 2 | 3:
                return [self.define(f"arith.{rng.choice(BINARY)} {pick()}, {pick()} : i32")]
            case 4:
                return [
                    self.define(f"arith.{rng.choice(BY_CONSTANT)} {pick()}, {self.constant(1, 3, 31)} : i32")
                ]
            case 5:
                return [self.define(f"arith.select {self.condition(pick)}, {pick()}, {pick()} : i32")]
            case 6:
                narrow = self.define(f"arith.trunci {pick()} : i32 to i8")
                return [self.define(f"arith.{rng.choice(['extsi', 'extui'])} {narrow} : i8 to i32")]
            case 7 | 8:
                guard = mask()
                return [
                    self.define(f"tt.load {self.address()}{guard}{guard and ', ' + pick()} : !tt.ptr<i32>")
                ]
            case 9:
                self.lines.append(f"tt.store {self.address()}, {pick()}{mask()} : !tt.ptr<i32>")
                return []
            case 10:
                self.lines.append(f"{name}:2 = scf.if {self.condition(pick)} -> (i32, i32) {{")
                self.body(values, depth)
                self.lines.append("} else {")
                self.body(values, depth)
            case _:
                bounds = f"{self.constant(0, 2)} to {self.constant(0, 3)} step {self.constant(1)}"
                carried = f"iter_args({name}a = {pick()}, {name}b = {pick()}) -> (i32, i32)"
                self.lines.append(f"{name}:2 = scf.for {name}i = {bounds} {carried} : i32 {{")
                self.body([*values, f"{name}i", f"{name}a", f"{name}b"], depth)
        self.lines.append("}")
        return [f"{name}#0", f"{name}#1"]

    def text(self):
        for slot, value in enumerate(self.block(["%n"], 0)[::3]):
            address = self.define(f"tt.addptr %out, {self.constant(slot)} : !tt.ptr<i32>, i32")
            self.lines.append(f"tt.store {address}, {value} : !tt.ptr<i32>")
        header = "tt.func public @k(%p: !tt.ptr<i32>, %out: !tt.ptr<i32>, %n: i32) {"
        return "\n".join([header, *self.lines, "tt.return", "}"])


@pytest.mark.parametrize("name", ["canonicalize", "cse", "dce"])
@pytest.mark.parametrize("seed", range(25))
def test_a_cleanup_shrinks_the_program_and_keeps_its_stores(name, seed):
    before = tritonlite.parse(Program(seed).text())
    text = tritonlite.optimize(tritonlite.to_text(before), name)
    after = tritonlite.parse(text)
    comparison = compare(before, after, grid=1)
    assert comparison.ok, comparison.describe()
    assert len(list(after.walk())) < len(list(before.walk()))
    assert tritonlite.optimize(text, name) == text
