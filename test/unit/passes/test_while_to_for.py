"""`while-to-for` makes the same trips, and leaves every loop that does more than count."""

import re

import numpy as np
import pytest

import tritonlite
from tritonlite.diagnostics import collecting
from tritonlite.execute import run

TILE, POINTERS = "tensor<16x16xf32>", "tensor<16x16x!tt.ptr<f32>>"
PARTS = {
    "ahead": "",
    "test": "slt, %k, %n",
    "inside": "",
    "load": "",
    "advance": "arith.addi %at, %c3",
    "options": "",
    "outer": "",
}
LOOP = """
tt.func @f(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>, %last: !tt.ptr<i32>, %first: i32, %n: i32) {{
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  %back = arith.constant -3 : i32
  %middle = arith.constant 32 : i32
  %zero = arith.constant dense<0.0> : {tile}
  %range = tt.make_range {{start = 0 : i32, end = 256 : i32}} : tensor<256xi32>
  %places = tt.reshape %range : tensor<256xi32> -> tensor<16x16xi32>
  %outs = tt.splat %out : !tt.ptr<f32> -> {pointers}
  %targets = tt.addptr %outs, %places : {pointers}, tensor<16x16xi32>
  scf.for %once = %c0 to %c1 step %c1 : i32 {{
    %end:2 = scf.while (%k = %first, %sum = %zero, %trips = %c0) : (i32, {tile}, i32) -> ({tile}, i32) {{
      {ahead}
      %more = arith.cmpi {test} : i32
      scf.condition(%more) %sum, %k : {tile}, i32
    }} do {{
    ^bb0(%acc: {tile}, %at: i32):
      %next = {advance} : i32
      %offset = arith.addi %at, %middle : i32
      %row = tt.addptr %x, %offset : !tt.ptr<f32>, i32
      %rows = tt.splat %row : !tt.ptr<f32> -> {pointers}
      %sources = tt.addptr %rows, %places : {pointers}, tensor<16x16xi32>
      %a = tt.load %sources {load} : {pointers}
      %d = tt.dot %a, %a, %acc : {tile} * {tile} -> {tile}
      {inside}
      scf.yield %next, %d, %next : i32, {tile}, i32
    }} {options}
    tt.store %targets, %end#0 : {pointers}
    tt.store %last, %end#1 : !tt.ptr<i32>
  }} {outer}
  tt.return
}}
"""
COUNTED = {
    "up": {},
    "up to the bound itself": {"test": "sle, %k, %n"},
    "with the bound first": {"test": "sgt, %n, %k"},
    "down": {"test": "sgt, %k, %n", "advance": "arith.subi %at, %c3"},
    "down to the bound itself": {"test": "sle, %n, %k", "advance": "arith.addi %at, %back"},
    "to a bound made in the test": {"ahead": "%third = arith.divsi %n, %c3 : i32", "test": "slt, %k, %third"},
}
LEFT = {
    "a store": ({"inside": f"tt.store %targets, %d : {POINTERS}"}, "'tt.store'"),
    "a barrier": ({"inside": "gpu.barrier"}, "barrier"),
    "a volatile load": ({"load": "{isVolatile = true}"}, "'tt.load'"),
    "a bound in memory": (
        {"ahead": "%read = tt.load %last : !tt.ptr<i32>", "test": "slt, %k, %read"},
        "bound may change",
    ),
    "a bound made of the counter": (
        {"ahead": "%left = arith.subi %n, %k : i32", "test": "slt, %k, %left"},
        "bound may change",
    ),
    "a carried bound": ({"test": "slt, %k, %trips"}, "no counter"),
    "a step of unknown sign": ({"advance": "arith.addi %at, %n"}, "no counter"),
    "a step away from the bound": ({"advance": "arith.subi %at, %c3"}, "no counter"),
    "a counter that is set": ({"advance": "arith.addi %n, %c3"}, "no counter"),
    "a counter that grows faster": ({"advance": "arith.muli %at, %c3"}, "no counter"),
    "a bound that may be missed": ({"test": "ne, %k, %n"}, "signed bound"),
    "an unsigned bound": ({"test": "ult, %k, %n"}, "signed bound"),
    "options": ({"options": "attributes {tt.disable_licm}"}, "options of its own"),
}


def text_of(parts):
    return LOOP.format(tile=TILE, pointers=POINTERS, **PARTS | parts)


def results(text, first, n):
    x = np.random.default_rng(0).normal(size=512).astype(np.float32)
    given = {"x": x, "out": np.zeros(256, np.float32), "last": np.zeros(1, np.int32), "first": first, "n": n}
    done = run(tritonlite.parse(text, "3.6"), given, 1)
    assert done.ok
    return done.arrays["out"].tobytes(), done.arrays["last"][0]


@pytest.mark.parametrize("form", COUNTED)
def test_the_sums_and_the_last_count_stay(form):
    before = text_of(COUNTED[form])
    after = tritonlite.optimize(before, "while-to-for", "3.6")
    assert "scf.while" not in after and after.count("scf.for") == 2
    for first, n in (0, 0), (0, 1), (0, 3), (0, 10), (-7, 9), (9, 0), (10, -4), (-2, -20):
        assert results(after, first, n) == results(before, first, n)


@pytest.mark.parametrize("form", LEFT)
def test_a_loop_that_does_more_than_count_stays(form):
    parts, reason = LEFT[form]
    with collecting() as sink:
        after = tritonlite.optimize(text_of(parts), "while-to-for", "3.6")
    assert after == tritonlite.optimize(text_of(parts), "", "3.6")
    assert any(reason in found.message for found in sink.diagnostics)


def test_a_loop_around_it_is_not_flattened_with_it():
    after = tritonlite.optimize(text_of({"outer": "{tt.flatten}"}), "while-to-for", "3.6")
    assert "scf.while" not in after and "tt.flatten" not in after


def test_a_narrow_counter_stays():
    narrow = re.sub(r"(?<!x)i32(?!, end|})", "i8", text_of({}))
    assert "scf.while" in tritonlite.optimize(narrow, "while-to-for", "3.6")


def test_a_loop_with_two_dots_is_replaced_once():
    before = text_of({"inside": f"%unused = tt.dot %a, %d, %d : {TILE} * {TILE} -> {TILE}"})
    after = tritonlite.optimize(before, "while-to-for", "3.6")
    assert after.count("scf.for") == 2 and results(after, 0, 10) == results(before, 0, 10)
