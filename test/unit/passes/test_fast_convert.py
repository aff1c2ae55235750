"""Random unpacking chains, executed on every byte before and after fast-convert."""

import numpy as np
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import tritonlite
from tritonlite.execute import run

HEADER = """
#row = #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#pair = #ttg.blocked<{sizePerThread = [2, 2], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [1, 0]}>
#flat = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90", "ttg.threads-per-warp" = 32 : i32} {
"""
SHAPES = {"row": "256", "pair": "256x2", "flat": "512"}


class Chain:
    """Writes a kernel op by op. A value is (name, element type, layout)."""

    def __init__(self):
        self.lines = []

    def type(self, value):
        return f"tensor<{SHAPES[value[2]]}x{value[1]}, #{value[2]}>"

    def emit(self, text, element, layout):
        value = (f"%v{len(self.lines)}", element, layout)
        self.lines.append(f"{value[0]} = {text.replace('RESULT', self.type(value))}")
        return value

    def binary(self, op, left, right):
        if not isinstance(right, tuple):
            right = self.emit(f"arith.constant dense<{right}> : RESULT", *left[1:])
        return self.emit(f"arith.{op} {left[0]}, {right[0]} : RESULT", *left[1:])

    def cast(self, op, value, element):
        return self.emit(f"arith.{op} {value[0]} : {self.type(value)} to RESULT", element, value[2])

    def interleave(self, first, second):
        pair = self.emit(f"tt.join {first[0]}, {second[0]} : {self.type(first)} -> RESULT", first[1], "pair")
        return self.emit(f"tt.reshape {pair[0]} : {self.type(pair)} -> RESULT", pair[1], "flat")

    def pointers(self, name, element, layout):
        index = self.emit(
            f"tt.make_range {{end = {SHAPES[layout]} : i32, start = 0 : i32}} : RESULT", "i32", layout
        )
        base = self.emit(f"tt.splat {name} : !tt.ptr<{element}> -> RESULT", f"!tt.ptr<{element}>", layout)
        return self.emit(f"tt.addptr {base[0]}, {index[0]} : RESULT, {self.type(index)}", *base[1:])

    def load(self):
        source = self.pointers("%source", "i8", "row")
        return self.emit(f"tt.load {source[0]} : {self.type(source)}", "i8", "row")

    def finish(self, value):
        target = self.pointers("%target", *value[1:])
        body = "\n".join(
            [*self.lines, f"tt.store {target[0]}, {value[0]} : {self.type(target)}", "tt.return"]
        )
        return f"{HEADER}tt.func public @kernel(%source: !tt.ptr<i8>, %target: !tt.ptr<{value[1]}>, %zero: i8) {{\n{body}\n}}\n}}"


LOW = [[("andi", 15)], [("remui", 16)], [("andi", 15), ("xori", 8), ("subi", 8)], [("shli", 4), ("shrsi", 4)]]
HIGH = [[("shrui", 4)], [("shrsi", 4)], [("shrsi", 4), ("andi", 15)], [("divui", 16)], [("divsi", 16)]]
STRAY = st.lists(
    st.tuples(st.sampled_from(["shli", "shrui", "shrsi", "remsi", "muli"]), st.integers(1, 7))
    | st.tuples(
        st.sampled_from(["andi", "ori", "xori", "addi", "subi"]), st.sampled_from([1, 8, 15, 127, -16, -128])
    ),
    max_size=2,
)


@st.composite
def kernels(draw):
    chain, half = Chain(), draw(st.sampled_from(["bf16", "f16"]))

    def through(value, steps):
        for op, constant in steps:
            value = chain.binary(op, value, constant)
        return value

    def maybe_widened(value):
        if value[1] == "i8" and draw(st.booleans()):
            return chain.cast(
                draw(st.sampled_from(["extsi", "extui"])), value, draw(st.sampled_from(["i16", "i32"]))
            )
        return value

    def to_half(value):
        detour = draw(st.sampled_from([half, half, "f32"]))
        value = chain.cast(draw(st.sampled_from(["sitofp", "sitofp", "uitofp"])), value, detour)
        if offset := draw(st.sampled_from([None, None, "8.0", "0.5", "-0.0", "-120.0", "1024.0"])):
            value = chain.binary(draw(st.sampled_from(["subf", "addf"])), value, offset)
        return value if detour == half else chain.cast("truncf", value, half)

    value = maybe_widened(chain.load())
    if draw(st.booleans()):
        sides = [
            through(value, draw(st.sampled_from(ways) | STRAY)) for ways in draw(st.permutations([LOW, HIGH]))
        ]
        if draw(st.integers(0, 3)) == 0:
            return chain.finish(chain.interleave(*map(to_half, sides)))
        value = chain.interleave(*sides)
    value = through(maybe_widened(value), draw(STRAY))
    if draw(st.integers(0, 3)) == 0:
        zero = chain.emit("tt.splat %zero : i8 -> RESULT", "i8", value[2])
        value = chain.binary("subi", value, zero if value[1] == "i8" else chain.cast("extsi", zero, value[1]))
    return chain.finish(to_half(value))


def high_nibble_first():
    chain = Chain()
    byte = chain.load()
    nibbles = chain.interleave(chain.binary("shrsi", byte, 4), chain.binary("andi", byte, 15))
    return chain.finish(chain.cast("sitofp", nibbles, "bf16"))


def stored_bits(text, zero):
    module = tritonlite.parse(text)
    half = np.float16 if "%target: !tt.ptr<f16>" in text else "bfloat16"
    arguments = {"source": np.arange(256).astype(np.int8), "target": np.zeros(512, half), "zero": zero}
    result = run(module, arguments, 1)
    assert result.ok, result.describe()
    return result.arrays["target"].view(np.uint16)


def test_any_chain_gives_the_same_bits():
    fired = []

    @settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
    @given(kernels(), st.sampled_from([8, 127, -128]))
    @example(high_nibble_first(), 0)
    def check(before, zero):
        after = tritonlite.optimize(before, "fast-convert")
        fired.append(after)
        assert tritonlite.optimize(after, "fast-convert") == after
        np.testing.assert_array_equal(stored_bits(after, zero), stored_bits(before, zero))

    check()
    assert sum("inline_asm" in text for text in fired) > 75
    assert any("=h,=h,r" in text for text in fired)
