import difflib

import pytest
from xdsl.context import Context

import tritonlite
from support.dumps import DATA, INT8_GEMM, dump_id, dumps
from tritonlite.dialects import arith
from tritonlite.passes.editing import insert_before
from tritonlite.release import Release
from tritonlite.syntax.printer import module_text
from tritonlite.syntax.source import candidates_of

GEMM = INT8_GEMM.read_text()


@pytest.mark.parametrize("path", dumps(), ids=dump_id)
def test_a_dump_comes_back_byte_for_byte_and_fits_its_release(path):
    text = path.read_text()
    module = tritonlite.parse(text)
    assert tritonlite.to_text(module) == text
    assert Release.named(path.parent.name) in candidates_of(module)


@pytest.mark.parametrize("path", dumps("*/*")[::3], ids=dump_id)
def test_the_generic_form_reads_back_as_the_same_ir(path):
    module = tritonlite.parse(path.read_text(), path.parent.name)
    again = tritonlite.parse(module_text(module, generic=True), path.parent.name)
    assert again.is_structurally_equivalent(module)


def test_a_clone_prints_as_the_original():
    assert tritonlite.to_text(tritonlite.parse(GEMM).clone()) == GEMM


def test_a_new_op_changes_one_line_and_takes_no_name_that_is_in_use():
    module = tritonlite.parse(GEMM)
    first = next(op for op in module.walk() if isinstance(op, arith.MulIOp))
    insert_before(first, first.clone())
    changes = [
        line
        for line in difflib.ndiff(GEMM.split("\n"), tritonlite.to_text(module).split("\n"))
        if line[0] in "+-"
    ]
    assert changes == ["+     %rows_0 = arith.muli %rows, %c128_i32 : i32 loc(#loc47)"]


def test_a_value_prints_under_a_hint_that_a_pass_gives_it():
    module = tritonlite.parse(GEMM)
    next(op for op in module.walk() if isinstance(op, arith.MulIOp)).result.name_hint = "first_row"
    assert "%rows_6 = tt.splat %first_row" in tritonlite.to_text(module)


def test_an_alias_goes_with_its_last_use():
    text = "#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>\n"
    module = tritonlite.parse(
        text + "tt.func @f() {\n %c = arith.constant dense<1> : tensor<128xi32, #b>\n tt.return\n}"
    )
    tritonlite.passes.DcePass().apply(Context(), module)
    assert "#b" not in tritonlite.to_text(module)


def test_a_spelling_that_the_given_release_lacks_is_refused_where_it_stands():
    text = (DATA / "triton-3.6.0" / "mixed_fp8_tma_sm90.ttgir").read_text()
    with pytest.raises(
        tritonlite.TritonliteError, match=r"<input>:\d+:\d+: error: a tensor type inside .* not to 3\.9"
    ):
        tritonlite.parse(text, release="3.9.0")


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("3.6", "3.6"),
        ("3.6.0", "3.6"),
        ("3.7.4+fb", "3.7+fb"),
        ("3.9.0+git1a2b3c", "3.9"),
        ("fbtriton-3.7.4", "3.7+fb"),
    ],
)
def test_releases_are_named_as_triton_names_them(name, release):
    assert Release.named(name).value == release


def test_a_warp_group_of_an_older_log_takes_its_types_from_its_yield():
    text = """tt.func @f(%i: i32) -> i32 {
      %out = nvws.warp_group
      partition0 num_warps(4) {
        nvws.warp_group.yield %i : i32
      }
      tt.return %out : i32
    }"""
    assert "} -> i32" not in tritonlite.to_text(tritonlite.parse(text, "3.6"))
    assert "} -> i32" in tritonlite.to_text(tritonlite.parse(text, "3.9"))
