"""`optimize` puts back a missing wait or fence, and rewrites for speed only what it could check and repair."""

import re

import pytest

import tritonlite
from support.checking import diagnostics, findings, sabotaged
from support.dumps import DATA
from support.remarks import rewritten
from support.wgmma_kernels import Gemm
from tritonlite.diagnostics import TritonliteWarning
from tritonlite.execute import compare


def hazards(text):
    return {found for found in findings(text, "3.6") if " async-" in found or " barrier-" in found}


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("matmul_sm90", "late_copy_wait"),
        ("matmul_sm90", "late_dot_wait"),
        ("mixed_fp8_tma_sm90", "drop_wait"),
        ("mixed_fp8_tma_sm90", "drop_store_wait"),
        ("mixed_fp8_tma_sm90", "drop_fence"),
        ("three_layer_mlp_sm100", "drop_wait"),
    ],
)
def test_a_sabotaged_dump_computes_what_it_did(name, how):
    sound = (DATA / f"triton-3.6.0/{name}.ttgir").read_text()
    broken = next(text for text in sabotaged(sound, how) if hazards(text))
    text, said = rewritten(broken)
    assert "repaired" in said and not hazards(text)
    assert rewritten(text)[0] == text
    outcome = compare(tritonlite.parse(sound, "3.6"), tritonlite.parse(text, "3.6"), grid=1)
    assert outcome.equal and outcome.after.ok, outcome.describe()


def test_a_wait_in_a_loop_lets_the_younger_copies_run_on():
    sound = Gemm(tma=False, ahead=3).text()
    text, _ = rewritten(re.sub(r"%landed = .*", "", sound), "repair-hazards")
    assert not hazards(text)
    assert re.findall(r"num = (\d)", text[text.index("scf.for") : text.index("scf.yield")]) == ["5", "4"]


CALLEE = "tt.func private @callee() attributes {noinline = true} {\ntt.return\n}\ntt.func public"


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (
            lambda text: text.replace("scf.yield %sum", "tt.call @callee() : () -> ()\nscf.yield %sum"),
            "'tt.call' may wait",
        ),
        (lambda text: next(sabotaged(text, "more_arrivals")), "a hazard is left (barrier-never-completes)"),
    ],
    ids=["gave up", "cannot be repaired"],
)
def test_the_rewrites_are_dropped(edit, reason):
    sound = Gemm(pendings=1).text().replace("tt.func public", CALLEE)
    assert "subtiled: K" in rewritten(sound)[1]
    text, said = rewritten(edit(sound))
    assert "not rewritten for speed" in said and reason in said and "subtiled: K" not in said
    assert text == rewritten(edit(sound), "optimize{rewrites=none}")[0]


def test_a_hazard_that_is_left_gets_a_warning():
    broken = next(sabotaged(Gemm(pendings=1).text(), "more_arrivals"))
    with pytest.warns(TritonliteWarning, match="not repaired: barrier-never-completes"):
        tritonlite.optimize(broken, "optimize", "3.6")


def with_trips(gemm, trips):
    return re.sub(r"%trips = .*", f"%trips = arith.constant {trips} : i32", gemm.text())


@pytest.mark.parametrize("tma", [True, False])
def test_a_long_loop_is_traced_to_its_end(tma):
    text = with_trips(Gemm(tma=tma, ahead=3), 100_003)
    assert diagnostics(text, "3.6") == []
    assert "subtiled: K" in rewritten(text)[1]


@pytest.mark.parametrize(
    "when",
    [
        "%when = arith.addi %trip, %zero : i32",
        "%far = arith.constant 7919 : i32\n%when = arith.remsi %trip, %far : i32",
        "%far = arith.constant 4 : i32\n%when = arith.divsi %trip, %far : i32",
    ],
    ids=["counter", "remainder", "quotient"],
)
def test_the_one_trip_of_a_long_loop_that_differs_is_not_skipped(when):
    odd = f"{when}\n%odd = arith.constant 5003 : i32\n%usual = arith.cmpi ne, %when, %odd : i32\n"
    text = re.sub(
        r"%landed = (.*)", rf"{odd}scf.if %usual {{\n%landed = \1\n}}", with_trips(Gemm(tma=False), 100_003)
    )
    assert "error async-read-before-wait" in hazards(text)
