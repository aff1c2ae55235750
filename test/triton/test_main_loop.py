"""What is read off a cubin's bytes, held against Triton's disassembler and against timings."""

import re

import pytest
import triton
import triton.language as tl

from support.hooking import fresh_hook
from support.real_triton import HOPPER, RELEASE
from tritonlite.hardware.cubin import read_cubin
from tritonlite.hardware.main_loop import LoopTraffic, cycles_alone, main_loop_cost, trips_with_dots
from tritonlite.hardware.outer_cost import outer_cost
from tritonlite.hardware.sass import Opcode, instructions
from tritonlite.hook import inspection
from tritonlite.tools.bench_hopper.build import build
from tritonlite.tools.bench_hopper.problems import Config, Contender, HopperProblem
from tritonlite.tools.differential import build as fuzzed
from tritonlite.tools.differential.grammar import subject_of
from tritonlite.tools.sass_hazards import disassemble

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)


@pytest.mark.parametrize(
    ("config", "instruction"),
    [
        (Config(64, 128, 64, 4, 3), "HGMMA"),
        (Config(32, 64, 64, 2, 1, tma=False), "HMMA"),
        (Config(64, 128, 64, 4, 4, tma=False), "HGMMA"),
    ],
    ids=["wgmma", "mma.sync", "cp.async"],
)
def test_the_main_trip_agrees_with_the_listing(config, instruction):
    kernel = build(HopperProblem("gemm", "int8", 1024, 1024, 1024, ()), Contender(config, None))
    sass = re.split(r"\*/\s+EXIT", disassemble(kernel.asm["cubin"]))[0]
    first = sass.index(f" {instruction}.")
    labels = re.findall(r"^(\.L\w+):", sass[:first], re.M)
    loops = (re.search(rf"^{label}:.*BRA `\({label}\)", sass, re.M | re.S) for label in reversed(labels))
    loop = next(found[0] for found in loops if found and found.end() > first)
    lines = re.findall(r"\*/\s+(?:@\S+\s+)?([A-Z]\w*)(.*);", loop + ";")
    (code,) = read_cubin(kernel.asm["cubin"], None).functions.values()
    trip = trips_with_dots(instructions(code))[0]
    names = {opcode.value: opcode.name for opcode in Opcode}
    assert [names.get(each.opcode) for each in trip] == [
        name if name in names.values() else None for name, _ in lines
    ]
    assert sum(each.products for each in trip) == config.bm * config.bn * config.bk // config.warps
    for each, (name, rest) in zip(trip, lines):
        wait = re.search(r"gsb0, 0x(\d)", rest)
        assert each.pending_groups == (wait and int(wait[1]))
        copies = re.search(r"SB\d, 0x(\w+)", rest)
        assert each.pending_copies == (copies and int(copies[1], 16))
        assert name != "HGMMA" or each.ends_group == ("gsb0" in rest)
    # Each loaded register is awaited through the scoreboard that its load holds.
    held = {each.scoreboard for each, (name, _) in zip(trip, lines) if name == "LDS"} - {None}
    assert held and held <= {number for each in trip for number in each.awaited}
    assert cycles_alone(trip) > sum(each.stall for each in trip) >= len(trip)


@pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="they were timed under 3.6")
@pytest.mark.parametrize(
    ("seed", "candidate"),
    [
        (3000273, "rewrites=mild"),
        (3000984, "rewrites=all"),
        (2000251, "widen-k,narrow-loads,rewrites=all"),
        (2000284, "widen-k,rewrites=all"),
        (5001151, "narrow-loads,rewrites=all"),
        (6001314, "narrow-loads,rewrites=all"),
        (4000537, "swap-operands,rewrites=all"),
        (6000024, "rewrites=all"),
        (6000646, "swap-operands,rewrites=all"),
        (2000299, "widen-k,rewrites=all"),
        (8000344, "rewrites=all"),
        (11000147, "rewrites=all"),
        (10000121, "narrow-loads,swap-operands,rewrites=all"),
    ],
    ids=[
        "a load shares a scoreboard",
        "conflicts for a conversion",
        "conflicts of bytes",
        "conflicts of words",
        "a second wave",
        "longer waits for less traffic",
        "twice the scattered loads",
        "integers",
        "a second wave of fences",
        "leftover trips",
        "a fence on each trip",
        "waits that other warps hid",
        "one trip",
    ],
)
def test_a_candidate_that_loses_on_a_card_is_dropped_by_the_estimate(seed, candidate):
    report = fuzzed.build(subject_of(seed), "optimize").facts["tritonlite_report"]
    objections = [each["rejected"] for each in report["candidates"] if each["name"] == candidate]
    assert objections and all("by its machine code it would gain" in objection for objection in objections)


@triton.jit
def product(W, X, C, K, SKIPS: tl.constexpr, STEP: tl.constexpr):
    r = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        w = tl.load(W + r[:, None] * K + (start + r[None, :]) * STEP)
        x = tl.load(X + r[None, :] * K + start + r[:, None])
        if not SKIPS or start != 128:
            acc = tl.dot(w.to(tl.float16), x, acc)
    tl.store(C + r[:, None] * 64 + r[None, :], acc)


def traffic_of(skips=False, step=1):
    types = {"W": "*i8", "X": "*fp16", "C": "*fp32", "K": "i32", "SKIPS": "constexpr", "STEP": "constexpr"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(4)}
    source = triton.compiler.ASTSource(product, types, {"SKIPS": skips, "STEP": step}, aligned)
    kernel = triton.compile(source, HOPPER, {"num_stages": 1})
    return inspection.traffic(kernel.asm["ttgir"], RELEASE)


def test_a_branch_round_the_dot_hides_none_of_the_loops_traffic():
    assert traffic_of(skips=True) == traffic_of() != LoopTraffic()


def test_a_scattered_load_takes_more_wavefronts():
    assert traffic_of(step=64).per_load > 2 * traffic_of().per_load > 0


@triton.jit
def integer_product(A, B, C, K, M: tl.constexpr, N: tl.constexpr, ORDER: tl.constexpr):
    rows, columns, ks = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 64)
    acc = tl.zeros((M, N), tl.int32)
    for start in range(0, K, 64):
        a, b = tl.load(A + rows * K + start + ks[None, :]), tl.load(B + columns * K + start + ks[:, None])
        acc = tl.dot(a, b, acc, out_dtype=tl.int32)
    if ORDER is None:
        tl.store(C + rows * N + columns, acc.to(tl.float32))
    else:
        tl.atomic_add(C + rows * N + columns, acc.to(tl.float32), sem=ORDER)


def integer_code(m=64, n=64, order=None):
    constants = {"M": m, "N": n, "ORDER": order}
    types = {"A": "*i8", "B": "*i8", "C": "*fp32", "K": "i32"} | dict.fromkeys(constants, "constexpr")
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(4)}
    kernel = triton.compile(triton.compiler.ASTSource(integer_product, types, constants, aligned), HOPPER)
    (code,) = read_cubin(kernel.asm["cubin"], None).functions.values()
    return code


@pytest.mark.parametrize(("m", "n"), [(32, 64), (64, 16), (64, 32), (64, 64), (64, 256)])
def test_products_of_integers_are_counted(m, n):
    assert main_loop_cost(integer_code(m, n)).products == m * n * 64 // 4


@pytest.mark.parametrize(("order", "fences"), [(None, 0), ("relaxed", 0), ("acq_rel", 8)])
def test_atomics_and_their_fences_are_found(order, fences):
    around = outer_cost(integer_code(order=order))
    assert (around.has_atomics, around.fences, around.leftover_loop) == (order is not None, fences, None)


@pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="other releases choose other forms")
def test_a_widened_loop_keeps_its_copies_under_a_mask_of_half_of_k_and_has_a_leftover_loop():
    stock, widened = fuzzed.build(subject_of(6000719), "optimize").facts["tritonlite_report"]["candidates"][
        :2
    ]
    assert "widen-k" in widened["ttir_passes"]
    ours, theirs = widened["resources"], stock["resources"]
    assert ours["main_loop"]["loads"] <= theirs["main_loop"]["loads"]
    assert ours["main_loop"]["products"] == 2 * ours["outside"]["leftover_loop"]["products"]
    assert theirs["outside"]["leftover_loop"] is None


@pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="it was timed under 3.6")
def test_one_consumer_that_cannot_overlap_its_dots_gets_no_partition():
    report = fuzzed.build(subject_of(11000837), "optimize").facts["tritonlite_report"]
    assert [each["schedule"] for each in report["candidates"][1:3]] == ["auto", "none"]
