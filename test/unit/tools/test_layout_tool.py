"""tritonlite-layout. The tables in test/data/layouts hold the answers of Triton 3.9.0, and some of 3.6.0."""

import io
import json
import random
import sys
from xml.etree import ElementTree

import pytest

from support import random_layouts
from support.dumps import DATA
from tritonlite.dialects.types import bits_of, encoding_of, shape_of
from tritonlite.driver.reading import parse_type
from tritonlite.layout.build import linear_layout
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.linear import LinearLayout
from tritonlite.layout.queries import num_ctas, num_warps
from tritonlite.layout.tmem import tmem_size
from tritonlite.tools.layout import main

DUMP = DATA / "triton-3.6.0" / "mixed_fp8_tma_sm90.ttgir"
BY_ROWS = (
    "#ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [32, 1], warpsPerCTA = [2, 1], order = [0, 1]}>"
)
PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
TMEM = "#ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1>"
TENSOR = f"tensor<32x32xf32, {BY_ROWS}>"


def table(name):
    return [json.loads(line) for line in (DATA / "layouts" / f"{name}.jsonl").read_text().splitlines()]


@pytest.fixture
def tool(capfd, monkeypatch):
    def run(*words, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return (status, *capfd.readouterr())

    return run


def answered(tool, name):
    rows = table(name)
    status, out, _ = tool("--json", stdin="\n".join(row["type"] for row in rows).encode())
    assert status == 0
    return zip(rows, map(json.loads, out.splitlines()), strict=True)


def test_bases(tool):
    for row, answer in answered(tool, "layouts"):
        assert (answer["bases"], answer["out_dims"]) == (row["bases"], row["out_dims"]), row["type"]


def test_tmem_sizes(tool):
    for row, answer in answered(tool, "tmem_sizes"):
        assert (answer["tmem_rows"], answer["tmem_columns"]) == (row["rows"], row["columns"]), row["type"]


def test_tma_boxes(tool):
    for row, answer in answered(tool, "tma_boxes"):
        if "swizzled_shared" in row["type"]:
            assert max(answer["tma_box"]) <= 256
        elif "error" in row:
            assert "tma_box" not in answer and ("tma_error" in answer or list(answer) == ["error"]), row[
                "type"
            ]
        else:
            assert (answer["tma_box"], answer["tma_messages"]) == (row["box"], row["messages"]), row["type"]


def test_what_3_6_answers_differently():
    for row in table("differences_3.6.0"):
        type = parse_type(row["type"])
        given = encoding_of(type), shape_of(type), bits_of(type)
        if row["table"] == "layouts":
            assert linear_layout(*given, keep_copies=True) == LinearLayout.from_bases(
                row["bases"], row["out_dims"]
            )
        else:
            assert tmem_size(*given, whole_tiles=True).columns == row["columns"]


def test_any_register_layout_covers_its_tensor_and_can_be_spelt_as_linear():
    rng = random.Random(1)
    for _ in range(300):
        encoding, shape, _ = random_layouts.register_case(rng)
        layout = linear_layout(encoding, shape)
        assert layout.is_surjective
        assert (layout.in_size("warp"), layout.in_size("block")) == (num_warps(encoding), num_ctas(encoding))
        assert linear_layout(as_encoding(layout), shape) == layout


def test_every_line_gets_an_answer(tool):
    lines = [TENSOR.encode(), b"", b"tensor<", b"\xff\x00", b"i32", TENSOR.encode() + b"\r"]
    status, out, err = tool("--json", stdin=b"\n".join(lines))
    assert (status, err) == (0, "")
    assert ["error" in json.loads(line) for line in out.splitlines()] == [False, *[True] * 4, False]


def test_the_table_shows_who_holds_each_element(tool):
    status, out, _ = tool(TENSOR, "--element", "3,5", "--origin", "2,4", "--rows", 2, "--columns", 2)
    assert status == 0
    assert "register 5, lane 3, warp 0\nregister 5, lane 3, warp 1\n" in out
    assert "2 T2:4 T2:5\n3 T3:4 T3:5\n" in out
    assert "each element is in 2 warps" in out
    assert "\x1b" not in out


def test_a_terminal_gets_colour_and_lines_that_fit(tool, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    assert max(map(len, tool(TENSOR)[1].splitlines())) <= 60
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLORTERM": "truecolor"}.items():
        monkeypatch.setenv(name, value)
    assert "48;2;" in tool(TENSOR)[1]


def test_a_value_of_a_dump_against_other_values(tool):
    answer = json.loads(tool(DUMP, "%x_52", "--shared", "x_51", "--to", "#linear", "--json")[1])
    assert answer["out_dims"] == [128, 128]
    assert answer["vector_elements"] == 16
    assert answer["conversion"]["scope"] == "warp"
    assert [access["ways"] for access in answer["shared_accesses"]] == [1]


def test_bank_conflicts_against_a_bare_encoding(tool):
    assert "8-way conflicts; 16-byte vectors" in tool(TENSOR, "--shared", PLAIN)[1]


def test_a_name_with_two_types_needs_its_line(tool, tmp_path):
    dump = tmp_path / "two.ttgir"
    functions = [f"tt.func @f{n}(%x: tensor<{n}x4xf32, {BY_ROWS}>) {{ tt.return }}" for n in (8, 16)]
    dump.write_text('module attributes {"ttg.num-warps" = 2 : i32} {\n' + "\n".join(functions) + "\n}\n")
    status, _, err = tool(dump, "x")
    assert status == 1 and "%x@2 or %x@3" in err
    assert json.loads(tool(dump, "%x@3", "--json")[1])["out_dims"] == [16, 4]


@pytest.mark.parametrize(
    ("type", "label"),
    [
        (TENSOR, "T1:2"),
        (f"!ttg.memdesc<2x8x8xf16, {PLAIN}, #ttg.shared_memory>", "10"),
        (
            "!ttg.memdesc<8x8xf16, #ttg.padded_shared<[8:+4] {order = [1, 0], shape = [8, 8]}>, #ttg.shared_memory>",
            "14",
        ),
        (f"!ttg.memdesc<128x64xf16, {TMEM}, #ttng.tensor_memory>", "1:1"),
    ],
)
def test_svg(tool, type, label):
    status, out, _ = tool(type, "--svg", "-", "--rows", 2, "--columns", 3)
    boxes, labels, *_ = ElementTree.fromstring(out).findall("{*}g")
    assert (status, len(boxes), labels[-1].text) == (0, 6, label)


def test_a_layout_draws_itself():
    layout = LinearLayout.from_bases({"thread": [[0, 1]], "step": [[2, 0]]})
    labels = ElementTree.fromstring(layout._repr_svg_()).findall("{*}g")[1]
    assert [label.text for label in labels] == ["0:0", "1:0", None, None, "0:1", "1:1", None, None]
    assert "<svg" in LinearLayout()._repr_html_()


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ([], 2, "give a type"),
        ([DUMP], 2, "name a value"),
        (["missing.ttgir", "%x"], 2, "No such file"),
        ([TENSOR, "--rows", "0"], 2, "from 1 to"),
        ([TENSOR, "--element", "a"], 2, "coordinates"),
        (["tensor<8xf32"], 1, "<type>:1:13: error:"),
        (["tensor<8xf32>"], 1, "no layout encoding"),
        ([BY_ROWS], 1, "an encoding has no shape"),
        (["f32"], 1, "not a tensor"),
        ([f"tensor<24x8xf32, {BY_ROWS}>"], 1, "power of two"),
        ([f"tensor<8xf32, {BY_ROWS}>"], 1, "rank"),
        ([f"tensor<8x8xf32, {PLAIN}>"], 1, "registers"),
        ([f"!ttg.memdesc<64x64xf32, {TMEM}, #ttng.tensor_memory>"], 1, "at least"),
        ([f"!ttg.memdesc<128x64xf32, {TMEM}, #ttg.shared_memory>"], 1, "tensor_memory"),
        (
            ["!ttg.memdesc<128x4xf16, #ttng.tensor_memory_scales_encoding<>, #ttng.tensor_memory>"],
            1,
            "must be 8",
        ),
        ([TENSOR, "--element", "32,0"], 1, "no element [32, 0]"),
        ([TENSOR, "--origin", "1"], 1, "no element [1]"),
        ([TENSOR, "--to", PLAIN], 1, "--to needs a layout of registers"),
        ([TENSOR, "--shared", BY_ROWS], 1, "--shared needs a layout of shared memory"),
        ([TENSOR, "--to", f"tensor<64x32xf32, {BY_ROWS}>"], 1, "needs the shape [32, 32]"),
        ([DUMP, "%x_52x"], 1, "did you mean '%x_52'?"),
    ],
)
def test_refusals(tool, words, status, cause):
    found, out, err = tool(*words)
    assert (found, out) == (status, "")
    assert cause in err
