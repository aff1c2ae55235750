"""Seeded arguments, comparisons and the `tritonlite-run` command."""

import numpy as np
import pytest

import tritonlite
from support.dumps import DATA, dump_id, dumps
from tritonlite.execute import ArgumentError, FaultKind, Verdict, compare, run
from tritonlite.tools import execute_corpus
from tritonlite.tools.run import main

FILL = """
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @fill(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>, %n: i32 {tt.divisibility = 16 : i32}) {
    %c0 = arith.constant 0 : i32
    %step = arith.constant 32 : i32
    scf.for %i = %c0 to %n step %step : i32 {
      %from = tt.addptr %x, %i : !tt.ptr<f32>, i32
      %to = tt.addptr %out, %i : !tt.ptr<f32>, i32
      %v = tt.load %from : !tt.ptr<f32>
      %w = arith.addf %v, %v : f32
      tt.store %to, %w : !tt.ptr<f32>
    }
    tt.return
  }
}
"""


@pytest.mark.parametrize("path", dumps(), ids=dump_id)
def test_dump_runs_with_no_set_up(path):
    # This one takes the root of a logarithm, which is NaN for every seeded float.
    args = {"x": np.linspace(1, 3, 128)} if path.stem.startswith("debug_math") else None
    result = run(tritonlite.parse(path.read_text(), path.parent.name), args, grid=1)

    assert result.finished and {fault.kind for fault in result.faults} <= {FaultKind.REGISTER_IN_FLIGHT}
    stored = np.concatenate([stores.values.astype(np.float64) for stores in result.stores.values()])
    assert np.isfinite(stored).all() and len(np.unique(stored)) > min(30, len(stored) // 2), result.describe()


def test_defaults_respect_divisibility_and_make_several_trips():
    result = run(tritonlite.parse(FILL))
    assert result.scalars["n"] % 16 == 0 and len(result.stores["out"].offsets) == 6


def test_contents_depend_on_the_seed_alone():
    first, again, other = (run(tritonlite.parse(FILL), seed=seed).stores["out"].values for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()


def test_arrays_are_not_changed():
    out = np.zeros(40, np.float32)
    result = run(tritonlite.parse(FILL), {"x": np.arange(40), "%out": out, "2": 40})
    assert result.arrays["out"].tolist() == [0] * 32 + [64] + [0] * 7 and not out.any()


def test_a_descriptor_follows_its_shape_arguments():
    module = tritonlite.parse((DATA / "triton-3.6.0/mixed_fp8_tma_sm90.ttgir").read_text())
    result = run(module, {"c.shape.0": 5, "c.shape.1": 24, "K": 128}, 1)
    assert result.stores["c"].offsets.tolist() == list(range(120))


def test_a_descriptor_whose_shape_bounds_a_loop_is_sized_for_a_few_trips():
    descriptor = "%d: !tt.tensordesc<32xf32>, %n: i32, %stride: i64"
    result = run(tritonlite.parse(FILL.replace("%n: i32 {tt.divisibility = 16 : i32}", descriptor)))
    assert len(result.stores["out"].offsets) == 6


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"m": 1}, "no argument 'm'; it has x, out, n"),
        ({"n": 1.5}, "n holds int32"),
        ({"n": 2**40}, "does not fit"),
        ({"n": 2**70}, "n holds int32"),
        ({"n": [1, 2]}, "cannot take an array"),
        ({"x": "text"}, "x holds float32"),
        ([1, 2], "takes 3 arguments, not 2"),
    ],
)
def test_arguments_that_do_not_fit(args, words):
    with pytest.raises(ArgumentError, match=words):
        run(tritonlite.parse(FILL), args)


def compared(old, new, args=None):
    return compare(tritonlite.parse(FILL), tritonlite.parse(FILL.replace(old, new)), args)


def test_first_difference_is_named():
    x = np.full(200, 2.0)
    x[[96, 160]] = 3.0
    found = compared("addf", "mulf", {"x": x}).difference
    assert (found.argument, found.offset, found.count) == ("out", 96, 2)
    assert (found.before.value, found.after.value) == (6, 9)


def test_a_missing_store_is_a_difference():
    found = compared("constant 32", "constant 64").difference
    assert (found.offset, found.after) == (32, None)


def test_zeros_differ_by_sign_and_nans_do_not():
    assert compared("addf", "mulf", {"x": -0.0}).verdict is Verdict.DIFFERENT
    assert compared("addf", "mulf", {"x": np.nan}).equal


def test_storing_nothing_is_never_equal():
    result = compared("", "", {"n": 0})
    assert result.verdict is Verdict.NOTHING_STORED and not result.ok


def test_the_worst_of_several_kernels_is_reported():
    function = FILL[FILL.index("  tt.func") : FILL.rindex("}")]
    both = FILL.replace(function, function + function.replace("@fill", "@second"))
    head, _, tail = both.rpartition("addf")
    result = compare(tritonlite.parse(both), tritonlite.parse(f"{head}mulf{tail}"))
    assert (result.after.kernel, result.verdict) == ("second", Verdict.DIFFERENT)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fill.ttgir").write_text(FILL)
    (tmp_path / "square.ttgir").write_text(FILL.replace("addf", "mulf"))
    (tmp_path / "broken.ttgir").write_text(FILL.replace("%v, %v", "%v, %u"))
    asm = (DATA / "triton-3.6.0/debug_math_sm90.ttgir").read_text()
    (tmp_path / "shuffle.ttgir").write_text(asm.replace("tanh.approx.f32", "shfl.sync.bfly.b32"))
    (tmp_path / "text.npy").write_text("not an array")
    np.save(tmp_path / "short.npy", np.ones(8))
    return tmp_path


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("fill.ttgir", 0, "out: 6 elements stored"),
        ("fill.ttgir --arg n=0x40 --arg x=1.5", 0, "out: 2 elements stored, from 3 to 3"),
        ("fill.ttgir --arg n=0", 0, "stores nothing"),
        ("fill.ttgir --compare fill.ttgir", 0, "stored elements compared in"),
        ("fill.ttgir --compare square.ttgir --arg x=2", 0, "but all have one value"),
        ("fill.ttgir --compare square.ttgir", 1, "square.ttgir:11:7: error: out[0] differs"),
        ("fill.ttgir --arg x=short.npy", 1, "fill.ttgir:9:7: error: tt.load reaches element 32 of x"),
        ("broken.ttgir", 1, "broken.ttgir:10:"),
        ("fill.ttgir --arg n", 2, "NAME=VALUE"),
        ("fill.ttgir --arg n=many", 2, "not 'many'"),
        ("fill.ttgir --arg x=text.npy", 2, "not a NumPy array"),
        ("fill.ttgir --grid 0", 2, "at least 1"),
        ("fill.ttgir --kernel other", 2, "no kernel 'other'"),
        ("fill.ttgir --triton-release 2.0", 2, "unknown Triton release"),
        ("absent.ttgir", 2, "absent.ttgir"),
        ("fill.ttgir --compare DATA/layernorm_sm90.ttgir", 2, "do not take the same arguments"),
        ("fill.ttgir --compare fill.ttgir --arg n=0", 3, "stores nothing"),
        ("shuffle.ttgir", 3, "cannot execute the PTX instruction 'shfl.sync.bfly.b32'"),
    ],
)
def test_command(folder, capsys, line, status, words):
    assert main([word.replace("DATA", str(DATA / "triton-3.6.0")) for word in line.split()]) == status
    assert words in "".join(capsys.readouterr())


def test_corpus_driver(folder, capsys):
    assert execute_corpus.main([str(folder)]) == 0
    output = capsys.readouterr().out
    assert "2 of 4 execute (50%)" in output and "broken.ttgir" in output
