"""With no arguments given, a comparison catches wrong kernels, accepts right ones, and says what it missed."""

from functools import cache

import pytest

import tritonlite
from support.dumps import DATA
from tritonlite.execute import FaultKind, ReleaseNeeded, compare, run
from tritonlite.execute.comparing.baseline import BaselineRuns
from tritonlite.tools.mutate.__main__ import main as mutate
from tritonlite.tools.run import main as run_command

ROW, ROWS, MASK, POINTERS = "tensor<32xi32>", "tensor<32xf32>", "tensor<32xi1>", "tensor<32x!tt.ptr<f32>>"
SIXTEEN = "i32 {tt.divisibility = 16 : i32}"
# out[y, i] = alpha * sum(a[y, i] for each trip) + beta * b[y, i]
KERNEL = f"""
tt.func public @k(%a: !tt.ptr<f32>, %b: !tt.ptr<f32>, %out: !tt.ptr<f32>, %N: {SIXTEEN}, %K: {SIXTEEN},
    %lda: {SIXTEEN}, %ldb: {SIXTEEN}, %ldc: {SIXTEEN}, %alpha: f32, %beta: f32) {{
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c7 = arith.constant 7 : i32
  %c31 = arith.constant 31 : i32
  %c32 = arith.constant 32 : i32
  %zeros = arith.constant dense<0.0> : {ROWS}
  %ones = arith.constant dense<1.0> : {ROWS}
  %x = tt.get_program_id x : i32
  %y = tt.get_program_id y : i32
  %lanes = tt.make_range {{start = 0 : i32, end = 32 : i32}} : {ROW}
  %first = arith.muli %x, %c32 : i32
  %firsts = tt.splat %first : i32 -> {ROW}
  %i = arith.addi %firsts, %lanes : {ROW}
  %Ns = tt.splat %N : i32 -> {ROW}
  %Ks = tt.splat %K : i32 -> {ROW}
  %inside = arith.cmpi slt, %i, %Ns : {ROW}
  ROW_OF a lda
  ROW_OF b ldb
  ROW_OF out ldc
  %padded = arith.addi %K, %c31 : i32
  %trips = arith.divsi %padded, %c32 : i32
  %sum = scf.for %trip = %c0 to %trips step %c1 iter_args(%acc = %zeros) -> ({ROWS}) : i32 {{
    %k0 = arith.muli %trip, %c32 : i32
    %k0s = tt.splat %k0 : i32 -> {ROW}
    %k = arith.addi %k0s, %lanes : {ROW}
    %live = arith.cmpi slt, %k, %Ks : {ROW}
    %from = tt.addptr %a_row, %k : {POINTERS}, {ROW}
    %v = tt.load %from, %live, %zeros : {POINTERS}
    %more = arith.addf %acc, %v : {ROWS}
    scf.yield %more : {ROWS}
  }}
  %b_at = tt.addptr %b_row, %i : {POINTERS}, {ROW}
  %bias = tt.load %b_at, %inside : {POINTERS}
  %alphas = tt.splat %alpha : f32 -> {ROWS}
  %betas = tt.splat %beta : f32 -> {ROWS}
  %left = arith.mulf %sum, %alphas : {ROWS}
  %result = math.fma %bias, %betas, %left : {ROWS}
  %to = tt.addptr %out_row, %i : {POINTERS}, {ROW}
  tt.store %to, %result, %inside : {POINTERS}
  tt.return
}}
"""
for pointer, stride in ("a", "lda"), ("b", "ldb"), ("out", "ldc"):
    KERNEL = KERNEL.replace(
        f"ROW_OF {pointer} {stride}",
        f"""%{pointer}_offset = arith.muli %y, %{stride} : i32
  %{pointer}_start = tt.addptr %{pointer}, %{pointer}_offset : !tt.ptr<f32>, i32
  %{pointer}_row = tt.splat %{pointer}_start : !tt.ptr<f32> -> {POINTERS}""",
    )


def edited(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2]):
        assert old in text
        text = text.replace(old, new)
    return text


@cache
def baseline(text):
    return BaselineRuns(tritonlite.parse(text))


def compared(text, *pairs):
    return baseline(text).compare(tritonlite.parse(edited(text, *pairs)))


WRONG = {
    "stride": ("%y, %lda", "%y, %ldb"),
    "output stride": ("%y, %ldc", "%y, %lda"),
    "size": ("splat %N", "splat %K"),
    "float": ("splat %alpha", "splat %beta"),
    "store mask": ("%result, %inside", "%result"),
    "load mask": ("%from, %live, %zeros", "%from"),
    "last tile": ("divsi %padded", "divsi %K"),
    "fill": ("%live, %zeros", "%live, %ones"),
    "off by one": ("slt, %i", "sle, %i"),
    "mask without its offset": ("slt, %i", "slt, %lanes"),
    "axis": ("get_program_id y", "get_program_id x"),
    "third program": ("%first = arith.muli %x", "%low = arith.andi %x, %c1 : i32\n%first = arith.muli %low"),
    "33rd program": ("%first = arith.muli %x", "%low = arith.andi %x, %c31 : i32\n%first = arith.muli %low"),
    "eighth trip": ("%k0 = arith.muli %trip", "%t = arith.remsi %trip, %c7 : i32\n%k0 = arith.muli %t"),
    "one size in a thousand": (
        "%alphas = tt.splat %alpha",
        "%c = arith.constant 7008 : i32\n%is = arith.cmpi eq, %N, %c : i32\n%f = arith.select %is, %beta, %alpha : f32\n%alphas = tt.splat %f",
    ),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_kernel_differs(fault):
    assert compared(KERNEL, *WRONG[fault]).difference


def test_a_read_past_what_the_original_needs_is_a_fault():
    found = compared(KERNEL, "%b_at, %inside", "%b_at")
    assert not found.difference and [fault.kind for fault in found.new_faults] == [FaultKind.OUT_OF_BOUNDS]


def test_what_divisibility_allows_is_equal():
    # Sizes are multiples of 16, so adding 16 rounds up as adding 31 does.
    found = compared(KERNEL, "constant 31", "constant 16")
    assert found.ok and found.launches > 5 and not found.unreached and not found.left_out


PROMISES = {
    "assume": "%r = arith.remsi %K, %c32 : i32\n%whole = arith.cmpi eq, %r, %c0 : i32\nllvm.intr.assume %whole : i1",
    "multiple_of": "%same = arith.addi %K, %c0 {tt.divisibility = dense<32> : tensor<1xi32>} : i32",
}


@pytest.mark.parametrize("promise", PROMISES)
def test_a_promise_in_the_kernel_is_kept(promise):
    text = edited(KERNEL, "%padded =", f"{PROMISES[promise]}\n%padded =")
    assert compared(text, "%from, %live, %zeros", "%from").ok


def test_what_no_launch_reaches_is_listed():
    rare = "%never = arith.cmpf ogt, %alpha, %huge : f32\nscf.if %never {\ntt.store %out, %beta : !tt.ptr<f32>\n}"
    off = "%no = arith.constant false\ntt.store %out, %alpha, %no : !tt.ptr<f32>"
    text = edited(KERNEL, "tt.return", f"%huge = arith.constant 1.0e30 : f32\n{rare}\n{off}\ntt.return")
    found = compared(text, "%out, %beta", "%out, %alpha")
    assert found.equal and {place.message for place in found.unreached} == {
        "not compared: the 'then' side of this scf.if is not taken in any launch",
        "not compared: this tt.store stores nothing in any launch",
    }


# As in a mixture of experts: rows come from a table, a count ends the work, and expert -1 gives zeros.
ROUTED = f"""
tt.func public @k(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>, %rows: !tt.ptr<i32>, %experts: !tt.ptr<i32>, %count: !tt.ptr<i32>, %valid: i32) {{
  %none = arith.constant -1 : i32
  %c32 = arith.constant 32 : i32
  %zeros = arith.constant dense<0.0> : {ROWS}
  %id = tt.get_program_id x : i32
  %first = arith.muli %id, %c32 : i32
  %total = tt.load %count : !tt.ptr<i32>
  %works = arith.cmpi slt, %first, %total : i32
  scf.if %works {{
    %lanes = tt.make_range {{start = 0 : i32, end = 32 : i32}} : {ROW}
    %own = tt.addptr %rows, %first : !tt.ptr<i32>, i32
    %owns = tt.splat %own : !tt.ptr<i32> -> tensor<32x!tt.ptr<i32>>
    %slots = tt.addptr %owns, %lanes : tensor<32x!tt.ptr<i32>>, {ROW}
    %row = tt.load %slots : tensor<32x!tt.ptr<i32>>
    %valids = tt.splat %valid : i32 -> {ROW}
    %real = arith.cmpi slt, %row, %valids : {ROW}
    %at = tt.addptr %experts, %id : !tt.ptr<i32>, i32
    %expert = tt.load %at : !tt.ptr<i32>
    %absent = arith.cmpi eq, %expert, %none : i32
    %outs = tt.splat %out : !tt.ptr<f32> -> {POINTERS}
    %to = tt.addptr %outs, %row : {POINTERS}, {ROW}
    scf.if %absent {{
      tt.store %to, %zeros, %real : {POINTERS}
    }} else {{
      %weights = tt.addptr %x, %expert : !tt.ptr<f32>, i32
      %xs = tt.splat %weights : !tt.ptr<f32> -> {POINTERS}
      %from = tt.addptr %xs, %row : {POINTERS}, {ROW}
      %v = tt.load %from : {POINTERS}
      %old = tt.atomic_rmw fadd, relaxed, gpu, %to, %v, %real : ({POINTERS}, {ROWS}, {MASK}) -> {ROWS}
    }}
  }}
  tt.return
}}
"""


@pytest.mark.parametrize(
    "edit",
    [
        ("slt, %first", "sle, %first"),
        ("slt, %row", "sle, %row"),
        ("dense<0.0>", "dense<1.0>"),
        ("fadd", "exch"),
    ],
)
def test_tables_that_steer_a_kernel_are_varied(edit):
    assert compared(ROUTED, *edit).difference
    assert compared(ROUTED).ok and not compared(ROUTED).unreached


def test_an_address_that_one_store_writes_twice_may_keep_either_value():
    text = edited(
        KERNEL,
        "%to = tt.addptr %out_row, %i",
        f"%two = arith.constant dense<2> : {ROW}\n%h = arith.divsi %i, %two : {ROW}\n%to = tt.addptr %out_row, %h",
    )
    found = run(tritonlite.parse(text), grid=1).stores["out"]
    assert found.contested.tolist() == found.offsets.tolist() == list(range(16))


@pytest.fixture
def loosening(tmp_path):
    """A pass that gives every `arith.cmpi slt` another predicate."""
    (tmp_path / "k.ttir").write_text(KERNEL)
    (tmp_path / "loosen.py").write_text(
        "from xdsl.dialects.builtin import IntegerAttr\n"
        "from tritonlite.passes import TritonPass\n"
        "class Loosen(TritonPass):\n"
        "    name = 'loosen'\n"
        "    def run(self, module):\n"
        "        for op in module.walk():\n"
        "            if op.name == 'arith.cmpi':\n"
        "                op.properties['predicate'] = IntegerAttr(3, 64)\n"
    )
    return tmp_path


def test_validate_names_the_launch_that_shows_a_fault(opt, loosening):
    status, _, err = opt(loosening / "k.ttir", "--load", loosening / "loosen.py", "--loosen", "--validate")
    assert status == 1 and "'loosen' broke the kernel" in err and "note: in @k, with " in err


def test_validate_covers_to_release(opt, monkeypatch):
    words = (
        DATA / "triton-3.9.0/tma_copy_3d_sm90_f16_4x16x256.ttgir",
        "--to-release=3.6",
        "--validate",
        "--remarks",
    )
    assert "'to-release' is validated" in opt(*words).err

    def dropping_a_store(module, release):
        next(op for op in module.walk() if op.name == "ttng.async_tma_copy_local_to_global").detach()

    monkeypatch.setattr("tritonlite.passes.respell.respell", dropping_a_store)
    assert "'to-release' broke the kernel" in opt(*words).err


def test_a_guess_of_the_release_that_changes_the_result_is_an_error(capfd):
    path = DATA / "triton-3.6.0/scaled_matmul_tma_sm100_mxfp8_mxfp4.ttgir"
    words = [str(path), "--grid=1", "--arg=steps=2"]
    assert run_command(words) == 2 and "--triton-release" in capfd.readouterr().err
    assert run_command([*words, "--triton-release=3.6"]) == 0
    # With one step every coordinate is 0, in nibbles as in bytes.
    assert run_command([*words, "--arg=steps=1"]) == 0
    guessed, known = tritonlite.parse(path.read_text()), tritonlite.parse(path.read_text(), "3.6")
    assert compare(guessed, guessed, {"steps": 2}, 1).ok
    with pytest.raises(ReleaseNeeded):
        compare(known, guessed, {"steps": 2}, 1)


def test_planted_faults_are_caught(capsys):
    names = (
        "3.6.0/layernorm_sm90",
        "3.6.0/transpose_sm90_ctas2",
        "3.9.0/locked_histogram_sm90",
        "3.3.1/matmul_device_desc_sm90",
    )
    dumps = [str(DATA / f"triton-{name}.ttgir") for name in names]
    assert mutate([*dumps, "--mutants=8", "--effort=0.3"]) == 0
    assert int(capsys.readouterr().out.splitlines()[-1].split()[1]) >= 15
