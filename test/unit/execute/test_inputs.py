"""Arrays are read as they are, and each limit of the executor is a located refusal."""

import numpy as np
import pytest

import tritonlite
from tritonlite.execute import ArgumentError, run
from tritonlite.execute.numerics import BF16, E4M3, E5M2
from tritonlite.tools.run import main

COPY = """
tt.func public @copy(%x: !tt.ptr<TYPE>, %y: !tt.ptr<TYPE>, %from: i32, %to: i32) {
  %p = tt.addptr %x, %from : !tt.ptr<TYPE>, i32
  %q = tt.addptr %y, %to : !tt.ptr<TYPE>, i32
  %v = tt.load %p : !tt.ptr<TYPE>
  tt.store %q, %v : !tt.ptr<TYPE>
  tt.return
}
"""
VIEWS = {
    "transposed": lambda array: array.T,
    "every other": lambda array: array[1::2, ::3],
    "reversed": lambda array: array[::-1, 2:],
    "broadcast": lambda array: np.broadcast_to(array[0], (4, 12)),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", ["f4", "f8", BF16])
def test_a_view_is_addressed_by_its_own_strides(view, dtype):
    x, y = (VIEWS[view](np.arange(start, start + 96).reshape(8, 12).astype(dtype)) for start in (0, 100))
    rows, columns = (stride // x.itemsize for stride in x.strides)
    result = run(
        tritonlite.parse(COPY.replace("TYPE", "f32")), [x, y, 2 * rows + 3 * columns, rows + 2 * columns]
    )
    changed = result.arrays["y"] != y.astype("f4")
    assert result.ok and result.arrays["y"][1, 2] == float(x[2, 3])
    assert changed.sum() == (4 if view == "broadcast" else 1) and float(y[1, 2]) >= 100


def test_the_gaps_of_a_view_hold_what_its_base_holds():
    base, module = np.arange(10, dtype="f4"), tritonlite.parse(COPY.replace("TYPE", "f32"))
    assert run(module, [base[2:7:2], 0.0, 1, 0]).stores["y"].values.tolist() == [3]
    assert not run(module, [base[2:7:2], 0.0, 5, 0]).ok


@pytest.mark.parametrize(("type", "dtype"), [("bf16", BF16), ("f8E4M3FN", E4M3), ("f8E5M2", E5M2)])
def test_a_saved_array_of_a_type_that_numpy_cannot_name(tmp_path, capsys, type, dtype):
    np.save(tmp_path / "x.npy", np.full(4, 1.5, dtype))
    for name, status, words in (type, 0, "from 1.5 to 1.5"), ("f32", 2, "cannot take raw elements"):
        (tmp_path / "k.ttir").write_text(COPY.replace("TYPE", name))
        assert main([str(tmp_path / "k.ttir"), f"--arg=x={tmp_path / 'x.npy'}", "--arg=from=1"]) == status
        assert words in "".join(capsys.readouterr())


TILES = """
tt.func public @tiles(%a: !tt.tensordesc<4x8xf16>, %rows: i32, %columns: i32, %pitch: i64, %one: i64) -> (i32, tensor<4x8xf16>) {
  %c0 = arith.constant 0 : i32
  %c8 = arith.constant 8 : i32
  %end = scf.for %k = %c0 to %columns step %c8 iter_args(%last = %c0) -> (i32) : i32 {
    scf.yield %k : i32
  }
  %tile = tt.descriptor_load %a[%c0, %end] : !tt.tensordesc<4x8xf16> -> tensor<4x8xf16>
  tt.return %end, %tile : i32, tensor<4x8xf16>
}
"""


def test_a_descriptor_has_the_shape_and_the_strides_of_its_array():
    a = np.arange(4 * 256, dtype="f2").reshape(4, 256)[:, 16:176]
    stores = run(tritonlite.parse(TILES), [a]).stores
    assert stores["result0"].values.tolist() == [152]
    assert stores["result1"].values.tolist() == a[:, 152:].ravel().tolist()
    with pytest.raises(ArgumentError, match="last dimension"):
        run(tritonlite.parse(TILES), [a.T])


def nest(depth):
    loops = "".join(f"scf.for %i{n} = %c0 to %n step %c1 : i32 {{\n" for n in range(depth))
    constants = "%c0 = arith.constant 0 : i32\n%c1 = arith.constant 1 : i32\n"
    body = f"{constants}{loops}tt.store %p, %i0 : !tt.ptr<i32>\n{'}' * depth}"
    return f"tt.func public @k(%p: !tt.ptr<i32>, %n: i32) {{\n{body}\ntt.return\n}}"


def calls(depth, each):
    call = lambda n: f"tt.call @f{n + 1}() : () -> ()\n" * each * (n < depth)  # noqa: E731
    return "".join(
        f"tt.func {'private' if n else 'public'} @f{n}() {{\n{call(n)}tt.return\n}}\n"
        for n in range(depth + 1)
    )


@pytest.mark.parametrize("text", [nest(10), nest(40), calls(60, 1)], ids=["10 loops", "40 loops", "60 calls"])
def test_deep_nesting_has_a_result(text):
    assert run(tritonlite.parse(text)).ok


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (nest(10), {"args": {"n": 6}}, "more than 1000000 trips, with those of the loops around it"),
        (nest(1), {"grid": (10**5, 10**5)}, "more than 1000000 programs"),
        (calls(400, 1), {}, "nest more than 64 deep"),
        (calls(50, 2), {}, "more than 100000 calls"),
    ],
    ids=["trips", "programs", "depth", "calls"],
)
def test_past_a_limit_the_refusal_is_located(text, options, words):
    refusal = run(tritonlite.parse(text), **options).unsupported
    assert words in refusal.message and refusal.position is not None
