"""The value analysis, against what the executor computes."""

import random

import numpy as np
import pytest

import tritonlite
from support.ttir import Kernel
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.signs import natural_indices
from tritonlite.analysis.values.trips import Trips
from tritonlite.dialects import tt
from tritonlite.execute import run

SHAPE = (4, 32)


def stored_facts(kernel):
    module = tritonlite.parse(kernel.text())
    values = Values()
    return module, [values.of(op.value) for op in module.walk() if isinstance(op, tt.StoreOp)]


def rounded_down(number):
    return number - number % 3


def facts_of(expression):
    f = Kernel()
    out, aligned, any_number = f.pointer("out", "i32"), f.scalar("aligned"), f.scalar("any", aligned=False)
    value = expression(f, f.program_id(1) * 64 + f.arange(64), aligned, any_number).to("i32", signed=False)
    f.store(out + f.arange(64), value)
    return stored_facts(f)[1][0]


@pytest.mark.parametrize(
    ("expression", "constancy", "contiguity"),
    [
        (lambda f, k, aligned, _: k, 1, 64),
        (lambda f, k, aligned, _: k // 8, 8, 1),
        (lambda f, k, aligned, _: k >> 3, 8, 1),
        (lambda f, k, aligned, _: (k - k % 8) * aligned, 8, 1),
        (lambda f, k, aligned, _: k & -8, 8, 1),
        (lambda f, k, aligned, _: k // 128, 64, 1),
        (lambda f, k, aligned, _: k // 96, 32, 1),
        (lambda f, k, aligned, _: k // aligned, 16, 1),
        (lambda f, k, aligned, _: k % aligned, 1, 16),
        (lambda f, k, aligned, _: k < aligned, 16, 1),
        (lambda f, k, aligned, _: k >= aligned, 16, 1),
        (lambda f, k, aligned, _: k < aligned // 2, 8, 1),  # nothing is rounded, whatever the sign
        (lambda f, k, aligned, _: f.where(k < aligned, k, k + 128), 1, 16),
        (lambda f, k, aligned, _: (k.to("f32") * 0.125).to("i32"), 8, 1),
        (lambda f, k, aligned, _: (k + rounded_down(f.program_id(0)) * 64) // 8, 8, 1),
        # None of these is constant in runs.
        (lambda f, k, _, any_number: (k + rounded_down(any_number) * 64) // 8, 1, 1),
        (lambda f, k, aligned, _: (k + (f.program_id(0) - f.program_id(1) % 3) * 64) // 8, 1, 1),
        (lambda f, k, aligned, _: k <= aligned, 1, 1),
        (lambda f, k, aligned, _: k < aligned // 32, 1, 1),
        (lambda f, k, _, any_number: k < any_number // 2, 1, 1),
        (lambda f, k, aligned, _: (k + 1) // 8, 1, 1),
        (lambda f, k, aligned, _: (k + aligned) // 8, 1, 1),  # it may be negative, and then rounds up
        (lambda f, k, _, any_number: k // any_number, 1, 1),
        (lambda f, k, _, any_number: k < any_number, 1, 1),
    ],
)
def test_runs(expression, constancy, contiguity):
    facts = facts_of(expression)
    assert (facts.constancy((64,), 0), facts.contiguity((64,), 0)) == (constancy, contiguity)


def test_a_shift_is_known_whatever_the_program():
    facts = facts_of(lambda f, k, *_: k % 8 * 4)
    assert facts.is_known
    assert [facts.at(place) for place in range(10)] == [0, 4, 8, 12, 16, 20, 24, 28, 0, 4]


@pytest.mark.parametrize("discarded", [False, True])
def test_an_index_is_natural_where_a_negative_one_would_make_the_dot_undefined(discarded):
    f = Kernel()
    w, k = f.pointer("w", "i32"), f.scalar("start") + f.arange(16)
    field = f.load(w + (k // 8)[:, None].spread((16, 16))) >> (k % 8 * 4)[:, None]
    weights = (f.where((k >= 0)[:, None], field, 0) if discarded else field).to("f16")
    f.dot(weights, weights, f.constant(0, "f32", (16, 16)))
    ops = {op.name: op for op in tritonlite.parse(f.text()).walk()}
    runs = Values(natural_indices(ops["tt.dot"])).of(ops["tt.load"].ptr).constancy((16, 16), 0)
    assert runs == (1 if discarded else 8)


def random_values(f, rng, pool):
    """Values that wrap, change sign and change width, of which the analysis may claim nothing false."""
    for _ in range(14):
        left, right = rng.choice(pool), rng.choice(pool)
        small = rng.choice([1, 2, 3, 4, 7, 8, 15, 16, 24, 32, 48, 64, -4, -16])
        pool.append(
            rng.choice(
                [
                    lambda a, b, c: a + b,
                    lambda a, b, c: a + c,
                    lambda a, b, c: a - b,
                    lambda a, b, c: a * c,
                    lambda a, b, c: (a & 255) * (b & 252),
                    lambda a, b, c: a // c,
                    lambda a, b, c: a % c,
                    lambda a, b, c: a - a % c,
                    lambda a, b, c: a // pool[0],
                    lambda a, b, c: a % pool[0],
                    lambda a, b, c: a >> abs(c) % 7,
                    lambda a, b, c: (a & 1023) << abs(c) % 7,
                    lambda a, b, c: a.apply("arith.shrui", abs(c) % 7) & 0xFFFF,
                    lambda a, b, c: (
                        (a.apply("arith.divui", abs(c)) & 0xFFFF) + a.apply("arith.remui", abs(c))
                    ),
                    lambda a, b, c: a & c,
                    lambda a, b, c: a & b,
                    lambda a, b, c: a | b,
                    lambda a, b, c: a ^ c,
                    lambda a, b, c: a.apply(rng.choice(["arith.minsi", "arith.maxsi"]), b),
                    lambda a, b, c: (a.to("i8") + c).to("i32", signed=c % 2),
                    lambda a, b, c: f.where(a < b, a, c),
                    lambda a, b, c: f.where(a % 2 > 0, f.constant(c), 0),
                    lambda a, b, c: a.apply(f"arith.cmpi {rng.choice(COMPARISONS)},", b, "i1").to(
                        "i32", signed=False
                    ),
                    lambda a, b, c: ((a < b) & (b >= c)).to("i32", signed=False),
                    lambda a, b, c: a.permute(1, 0).reshape(*SHAPE),
                ]
            )(left, right, small)
        )
    return pool


COMPARISONS = ["slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge", "eq", "ne"]


@pytest.mark.parametrize("seed", range(60))
def test_every_claim_holds(seed):
    rng, f = random.Random(seed), Kernel()
    out, size = f.pointer("out", "i32"), SHAPE[0] * SHAPE[1]
    scalars = [f.scalar("divisor"), f.scalar("aligned"), f.scalar("any", aligned=False)]
    rows, columns = f.arange(SHAPE[0])[:, None], f.arange(SHAPE[1])[None, :]
    held = {"moving": columns.spread(SHAPE), "lagging": rows.spread(SHAPE)}
    with f.loop(16, 100, 48, held) as counter:
        leaves = [*scalars, rows, columns, columns + counter, *held.values()]
        pool = random_values(f, rng, [leaf.spread(SHAPE) for leaf in leaves])
        for index, value in enumerate(pool):
            f.store(out + (rows * SHAPE[1] + columns + index * size), value)
        held["moving"], held["lagging"] = held["moving"] + rng.choice([32, -32, 8, 5]), rng.choice(pool)
    module, claims = stored_facts(f)
    for _ in range(2):
        given = {
            "divisor": rng.choice([16, 48, -32]),
            "aligned": rng.randrange(-9, 9) * 16,
            "any": rng.randrange(-99, 99),
        }
        result = run(module, given | {"out": np.zeros(len(pool) * size, np.int32)}, 1)
        assert result.ok
        for facts, numbers in zip(
            claims, result.arrays["out"].reshape(-1, size).astype(np.int64), strict=True
        ):
            places = np.arange(size)
            rest = (numbers - [facts.at(place) for place in places]) % 2**32
            assert not (rest % (facts.divisor or 2**32)).any()
            assert (rest == rest[places & facts.rest_bits]).all()
            assert facts.range.least <= numbers.min() and numbers.max() <= facts.range.greatest
            assert not facts.is_natural or numbers.min() >= 0
            assert (numbers <= numbers[places & ~facts.falls]).all()


FLOW = """
module attributes {"ttg.num-warps" = 4 : i32} {
tt.func @kernel(%aligned: i32 {tt.divisibility = 16 : i32}, %any: i32, %yes: i1) {
  %0 = arith.constant 0 : i32
  %2 = arith.constant 2 : i32
  %6 = arith.constant 6 : i32
  %8 = arith.constant 8 : i32
  %branch:2 = scf.if %yes -> (i32, i32) {
    scf.yield %aligned, %aligned : i32, i32
  } else {
    scf.yield %8, %any : i32, i32
  }
  %loop:2 = scf.for %trip = %0 to %any step %2 iter_args(%slot = %0, %late = %2) -> (i32, i32) : i32 {
    %more = arith.addi %slot, %2 : i32
    %wraps = arith.cmpi eq, %more, %6 : i32
    %next = arith.select %wraps, %0, %more : i32
    scf.yield %next, %aligned : i32, i32
  }
  %until = scf.while (%count = %8) : (i32) -> i32 {
    scf.condition(%yes) %count : i32
  } do {
  ^bb0(%again: i32):
    %odd = arith.addi %again, %any : i32
    scf.yield %odd : i32
  }
  ttg.warp_specialize(%aligned)
  default {
    ttg.warp_yield
  }
  partition0(%captured: i32) num_warps(4) {
    ttg.warp_return
  } : (i32) -> ()
  tt.return
}}
"""


def test_facts_pass_through_control_flow():
    ops = {op.name: op for op in tritonlite.parse(FLOW).walk()}
    loop, of = ops["scf.for"], Values().of
    [captured] = ops["ttg.warp_specialize"].partition_regions[0].block.args
    assert [of(value).alignment for value in ops["scf.if"].results] == [8, 1]
    assert of(loop.results[1]).alignment == 2  # there may be no trip
    assert of(ops["scf.while"].results[0]).alignment == 1
    assert of(captured).alignment == 16
    assert (of(loop.iter_args[0]).range, of(loop.iter_args[0]).alignment) == ((0, 4), 2)


def test_a_counter_is_known_on_every_trip():
    [loop] = [op for op in tritonlite.parse(FLOW).walk() if op.name == "scf.for"]
    slot, late = loop.iter_args
    counters = Trips(loop).counters([slot, loop.terminator.operands[0]])
    assert [counters.on(trip) for trip in (0, 1, 2, 3, 3001)] == [(0, 2), (2, 4), (4, 0), (0, 2), (2, 4)]
    assert Trips(loop).counters([late]) is None
    assert Trips(loop).counters([loop.induction_variable]) is None
