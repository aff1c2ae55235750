"""`advise` without Triton. test/triton/test_advice.py has a slow kernel and its twin for every rule."""

import json
import re
import shutil
import struct

import pytest

import tritonlite
from support.advised_kernels import ALIGNED, advice, after_a_loop, copy, dot_of, ring_of_dots, sum_of_products
from support.dumps import DATA, INT8_GEMM, ROOT
from tritonlite.advice.finding import SlowRule
from tritonlite.diagnostics import Severity, TritonliteError
from tritonlite.hardware.cubin import read_cubin
from tritonlite.hook.advice import advised

SLOW_GEMM = ROOT / "docs/examples/slow_gemm.ttgir"
MATMUL = (DATA / "triton-3.6.0/matmul_sm90.ttgir").read_text()


def by(op, number):
    return f"%c = arith.constant dense<{number}> : !i\n%at = arith.{op} %i, %c : !i"


SHIFTED = "%at = arith.addi %i, %ns : !i"
HINTED = "%at = arith.addi %i, %ns {tt.divisibility = dense<8> : tensor<1xi32>} : !i"
IN_DOUBLES = """%wide = arith.extf %x : !x to tensor<1024xf64, #b>
%gains = tt.splat %gain : f64 -> tensor<1024xf64, #b>
%z = arith.divf %wide, %gains : tensor<1024xf64, #b>
%y = arith.truncf %z : tensor<1024xf64, #b> to !x"""
BY_COLUMNS = """%row = arith.divsi %i, %ns : !i
%column = arith.remsi %i, %ns : !i
%pitch = arith.constant dense<512> : !i
%start = arith.muli %column, %pitch : !i
%at = arith.addi %start, %row : !i"""
LOADED = """%word = tt.bitcast %q : !tt.ptr<f16> -> !tt.ptr<i32>
%start = tt.load %word : !tt.ptr<i32>
%starts = tt.splat %start : i32 -> !i
%at = arith.addi %i, %starts : !i"""
PRINTING = re.sub(r"(?m)^( *tt\.return)", r'tt.print "done" {hex = false, isSigned = array<i32>}\n\1', MATMUL)

SLOW = {
    "unknown_start": (copy(SHIFTED), "narrow-access", "divisibility of `n`"),
    "unknown_pointer": (copy(pointer=""), "narrow-access", "alignment of `p`"),
    "odd_constant": (copy(by("addi", 1001)), "narrow-access", "8 does not divide the constant 1001"),
    "ragged_mask": (copy(masked=True), "narrow-access", "its mask may end anywhere"),
    "short_runs": (copy(per_thread=1), "narrow-access", "size_per_thread of 8"),
    "stride_argument": (copy("%at = arith.muli %i, %ns : !i"), "uncoalesced-access", "its stride is `n`"),
    "constant_stride": (copy(by("muli", 64)), "uncoalesced-access", "its stride is 64 elements"),
    "interleaved": (copy(by("muli", 2)), "uncoalesced-access", "tl.split"),
    "flat_transpose": (copy(BY_COLUMNS, n=ALIGNED, per_thread=1), "uncoalesced-access", "512 elements"),
    "loaded_start": (copy(LOADED), "narrow-access", "where it is loaded, with tl.multiple_of"),
    "second_loop": (after_a_loop(1), "narrow-access", "divisibility of `n`"),
    "widened": (dot_of("bf16", "bf16"), "widened-dot", "widened from bf16"),
    "two_types": (dot_of("f16", "bf16"), "scalar-dot", "tf32x3"),
    "integers": (dot_of("i16", "i16"), "scalar-dot", "tf32x3"),
    "written_out": (sum_of_products("32x64x1", "1x64x32"), "scalar-dot", "write it as tl.dot"),
    "masked_copies": (copy(by("divsi", 8), masked=True, n=ALIGNED, element="i8"), "repeated-load", "8 times"),
    "invariant": (copy(trips=100, per_thread=1, element="f32"), "repeated-load", "on every trip"),
    "double_argument": (copy(after=IN_DOUBLES), "64-bit", "because of `gain`"),
    "print": (PRINTING, "serialized-wgmma", "tl.device_print"),
    "drained": (ring_of_dots(0), "serialized-wgmma", "warpgroup_mma_wait(1)"),
}
FINE = {
    "one_dot_runs_on": ring_of_dots(1),
    "aligned": copy(),
    "invariant_under_a_stream": copy(trips=100),
    "rows_may_be_short": copy(BY_COLUMNS, per_thread=1),
    "remainder_loop": after_a_loop(2),
    "no_sum": sum_of_products("32x64x1", "1x64x32", "maxnumf"),
    "no_matrix_product": sum_of_products("32x64x1", "32x1x32"),
    "specialized_start": copy(SHIFTED, n=ALIGNED),
    "promised_start": copy(HINTED),
    "whole_vectors_masked": copy(masked=True, n=ALIGNED),
    "words_fill_a_line": copy(SHIFTED, per_thread=1, element="f32"),
    "copies_that_ptxas_merges": copy(by("divsi", 8), element="i8"),
    "invariant_but_written": copy(trips=100, per_thread=1, element="f32").replace("tt.splat %q", "tt.splat %p"),
    "polling": copy(trips=100, per_thread=1, element="f32").replace("tt.load %from", "tt.load %from {isVolatile = true}"),
    "doubles_in_memory": copy(element="f64", per_thread=2, after="%y = math.exp %x : !x"),
    "gather": copy("%words = tt.int_to_ptr %far : tensor<1024xi64, #b> -> tensor<1024x!tt.ptr<i32>, #b>\n"
                   "%at = tt.load %words : tensor<1024x!tt.ptr<i32>, #b>").replace(
        "%ns =", "%far = arith.constant dense<256> : tensor<1024xi64, #b>\n%ns ="),
}  # fmt: skip


@pytest.mark.parametrize("case", SLOW)
def test_a_slow_kernel_is_told_its_cause(case):
    text, rule, words = SLOW[case]
    [found] = [found for found in advice(text) if found.rule == f"slow-{rule}"]
    assert found.severity is Severity.WARNING and words in f"{found.message} {found.fix}"


def test_a_fix_ends_the_findings_of_the_ops_that_it_removes():
    assert [found.rule for found in advice(dot_of("f16", "f16"))] == ["slow-widened-dot"]


@pytest.mark.parametrize("case", FINE)
def test_its_likeness_is_left_alone(case):
    assert advice(FINE[case]) == []


@pytest.mark.parametrize(
    "name",
    [
        "attention_fwd_sm90_causal",
        "layernorm_sm90",
        "matmul_sm90",
        "gluon_specialized_matmul_sm100",
        INT8_GEMM.stem,
    ],
)
def test_a_tuned_kernel_gets_nothing(name):
    assert advice((DATA / f"triton-3.6.0/{name}.ttgir").read_text()) == []


def test_findings_come_costliest_first_with_their_python_lines():
    found = advice(SLOW_GEMM.read_text())
    lines = {each.rule: each.python_line.line for each in found}
    assert lines.keys() == {"slow-spill", "slow-narrow-access", "slow-unpipelined-loop"}
    assert lines["slow-narrow-access"] == 15
    shares = [int(re.search(r"(\d+)% of the kernel's time", each.message)[1]) for each in found]
    assert shares == sorted(shares, reverse=True) and sum(shares) < 100


def test_it_changes_nothing_and_does_not_fail(opt):
    done = opt(SLOW_GEMM, "--advise")
    assert (done.status, done.out) == (0, opt(SLOW_GEMM).out) and "[slow-spill]" in done.err


def test_ttir_is_refused():
    with pytest.raises(TritonliteError, match="needs TTGIR"):
        tritonlite.optimize((ROOT / "docs/examples/int4_gemm.ttir").read_text(), "advise")


def test_a_folder_is_summed_up_by_rule(opt, tmp_path):
    shutil.copy(SLOW_GEMM, tmp_path)
    assert re.search(r"1  warning: slow-spill", opt(tmp_path, "--advise").out)


def test_the_manual_has_one_entry_for_each_rule():
    rules = (ROOT / "docs/advise.md").read_text("utf-8").partition("## The benchmark")[0]
    assert sorted(re.findall(r"(?m)^\| `(slow-[\w-]+)` \|", rules)) == sorted(SlowRule)


def cubin(kernel, registers, stack_bytes):
    names = f"\0.nv.info\0.text.{kernel}\0".encode()
    info = struct.pack("<BBHii", 4, 0x2F, 8, 1, registers) + struct.pack("<BBHii", 4, 0x11, 8, 1, stack_bytes)
    sections = [(0, 256, len(names)), (1, 256 + len(names), len(info)), (10, 0, 0)]
    header = struct.pack("<5s35xQ12xHH", b"\x7fELF\x02", 64, 3, 0)
    return header + b"".join(struct.pack("<I20xQQ24x", *each) for each in sections) + names + info


def test_no_part_of_a_cubin_passes_for_one():
    whole = cubin("gemm", 255, 1024)
    assert (read_cubin(whole, None).registers, read_cubin(whole, None).stack_bytes) == (255, 1024)
    for size in range(len(whole) - 12):
        with pytest.raises(ValueError, match="not a whole cubin"):
            read_cubin(whole[:size], None)


@pytest.mark.parametrize(
    ("code", "passes", "said"),
    [
        (cubin("gemm", 255, 1024), [], "spills 1024 bytes"),
        (cubin("other", 255, 1024), [], "it holds another kernel"),
        (b"junk", [], "it is not a whole cubin"),
        (cubin("gemm", 255, 1024), ["--dce"], "a pass has changed the kernel"),
    ],
    ids=["its own", "another's", "junk", "stale"],
)
def test_a_cubin_beside_the_dump_counts_only_if_it_is_that_kernels(opt, tmp_path, code, passes, said):
    unused = "%unused = arith.constant 77 : i32\n    tt.return"
    (dump := tmp_path / "gemm.ttgir").write_text(SLOW_GEMM.read_text().replace("tt.return", unused))
    dump.with_suffix(".cubin").write_bytes(code)
    dump.with_suffix(".json").write_text("[]")
    err = opt(dump, *passes, "--advise", "--remarks").err
    assert said in err and ("spills 1024 bytes" in err) == ("must spill" not in err)


@pytest.mark.parametrize(
    ("path", "flags", "state"),
    [
        (SLOW_GEMM, [], "slow"),
        (SLOW_GEMM, ["--check", "--advise"], "slow"),
        (DATA / "triton-3.6.0/layernorm_sm90.ttgir", [], "unchecked"),
        (DATA / "triton-3.6.0/layernorm_sm90.ttgir", ["--check"], "clean"),
        (INT8_GEMM, ["--check", "--triton-release=3.6"], "suspect"),
        (ROOT / "docs/examples/check_ring.ttgir", ["--check"], "broken"),
        (ROOT / "docs/examples/int4_gemm.ttir", ["--check"], "unchecked"),
    ],
)
def test_the_report_has_a_verdict(opt, tmp_path, path, flags, state):
    opt(path, *flags, f"--report={tmp_path / 'r.json'}")
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["version"], report["verdict"]["state"]) == (1, state)
    assert [each["rule"] for each in report["advice"]][:1] == ["slow-spill"] * (state == "slow")


@pytest.mark.parametrize("name", ["r.txt", "r.html"])
def test_the_report_opens_with_each_finding_once(opt, tmp_path, name):
    opt(SLOW_GEMM, "--advise", f"--report={tmp_path / name}")
    report = (tmp_path / name).read_text("utf-8")
    assert report.count("slow-spill") == 1
    assert report.index("of its time") < report.index("slow-spill") < report.index("@gemm")


def test_a_summary_says_which_kernels_it_did_not_examine():
    paths = [str(SLOW_GEMM), "gone.ttgir", None, str(SLOW_GEMM)]
    kernels = [{"kernel": "gemm", "file": "k.py", "line": 1, "ttgir": path} for path in paths]
    first, *others = advised({"kernels": kernels}, 3)["kernels"]
    assert first["advice"][0]["rule"] == "slow-spill" and [each["advice"] for each in others] == [None] * 3
