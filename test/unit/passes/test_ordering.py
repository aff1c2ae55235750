"""No load, wait or copy moves across an op that orders it."""

import re

import pytest

import tritonlite
from support.wgmma_kernels import Gemm
from tritonlite.diagnostics import SourceFile
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.driver.pipeline import Options, run_pipeline
from tritonlite.passes.building import build_passes

ASM = '{constraints = "=r", packed_element = 1 : i32, pure = false} -> i32'
ORDERING = {
    "barrier": "gpu.barrier",
    "local barrier": "ttg.local_barrier",
    "cluster barrier": "ttng.cluster_wait",
    "atomic": "%mark = tt.atomic_rmw add, acquire, gpu, %flag, %one : (!tt.ptr<i32>, i32) -> i32",
    "volatile": "%mark = tt.load %flag {isVolatile = true} : !tt.ptr<i32>",
    "assembly": f'%mark = tt.elementwise_inline_asm "griddepcontrol.wait; // $0" {ASM}',
    "call": "tt.call @callee() : () -> ()",
    "assertion": '%holds = arith.cmpi slt, %trip, %K : i32\ntt.assert %holds, "in range" : i1',
    "unknown": '"other.op"() : () -> ()',
    "unknown with a region": '"other.op"() ({\n^bb0:\n"other.end"() : () -> ()\n}) : () -> ()',
    "in a branch": "%holds = arith.cmpi slt, %trip, %K : i32\nscf.if %holds {\ngpu.barrier\n}",
}
MOVERS = tt.LoadOp, ttg.LocalLoadOp, ttng.WaitBarrierOp, ttng.BarrierExpectOp, ttng.AnyTMALoad
PLACES = {
    "at the top": r"(?<=: i32 \{\n)",
    "before the dot": r"(?=%dot0 =)",
    "after the dot": r"(?m)^%sum:.*\n",
}


def sides(op, place, pipeline):
    """The kinds of memory op before and after `op` in the loop, and those before the loop."""
    text = Gemm(factors=("row",), ahead=3, k=128).text().replace("%K: i32", "%flag: !tt.ptr<i32>, %K: i32")
    text = text.replace("tt.func public", "tt.func private @callee() {\ntt.return\n}\ntt.func public")
    at = re.search(PLACES[place], text).end()
    text = f"{text[:at]}{op}\n{text[at:]}"
    line = text[:at].count("\n") + 1 + op.startswith("%holds")
    options = Options(tritonlite.release.Release.V3_6, allow_unregistered=True)
    run = run_pipeline(SourceFile("gemm", text), build_passes(pipeline), options)
    run.output_or_raise()
    [loop] = [op for op in run.module.walk() if op.name == "scf.for"]
    lines = [(vars(op)["position"].line, op) for op in loop.body.block.ops if vars(op).get("position")]
    [middle] = [at for at, (own, _) in enumerate(lines) if own == line]
    before, after = (
        {own for own, op in part if isinstance(op, MOVERS)} for part in (lines[:middle], lines[middle + 1 :])
    )
    early = {vars(op)["position"].line for op in loop.parent.ops if isinstance(op, MOVERS)}
    return line, before, after, {own for own in early if own > vars(loop)["position"].line}


EVERYTHING = "wgmma-subtile{k=32 loads-ahead=1},wgmma-prefetch,group-barriers"


@pytest.mark.parametrize("kind", ORDERING)
def test_nothing_goes_ahead_of_it_into_the_trip_before(kind):
    _, before, _, early = sides(ORDERING[kind], "at the top", EVERYTHING)
    assert before == early == set()


@pytest.mark.parametrize("kind", ORDERING)
def test_no_load_sinks_below_it(kind):
    line, _, after, _ = sides(ORDERING[kind], "before the dot", "wgmma-subtile{k=32}")
    assert min(after) > line


@pytest.mark.parametrize("kind", ORDERING)
def test_no_refill_or_prefetch_rises_above_it(kind):
    line, before, after, early = sides(ORDERING[kind], "after the dot", EVERYTHING)
    assert max(before) < line and early <= after


def test_all_of_that_happens_past_an_op_that_orders_nothing():
    harmless = "%mark = tt.load %flag : !tt.ptr<i32>"
    assert sides(harmless, "at the top", EVERYTHING)[3]
    line, _, after, _ = sides(harmless, "before the dot", "wgmma-subtile{k=32}")
    assert min(after) < line
    line, before, after, early = sides(harmless, "after the dot", EVERYTHING)
    assert max(before) > line and not early <= after
