"""The report, as JSON, text and HTML."""

import json
from dataclasses import dataclass
from html.parser import HTMLParser

import pytest

import tritonlite
from support.dumps import DATA, INT8_GEMM, ROOT, dump_id, dumps
from tritonlite.analysis.wgmma.schedule import Unit, schedules
from tritonlite.diagnostics import SourceFile, error
from tritonlite.driver.pipeline import Options, run_pipeline
from tritonlite.passes.base import TritonPass
from tritonlite.passes.building import build_passes
from tritonlite.report import render
from tritonlite.report.diffs import pass_diffs

KERNEL = DATA / "report" / "kernel.mlir"
FRAGMENTED = ROOT / "docs" / "examples" / "fragmented.ttgir"


def run_on(path, pipeline=(), text=None):
    file = SourceFile(str(path), path.read_text() if text is None else text)
    return run_pipeline(file, build_passes(pipeline), Options(keep_texts=True))


def function_of(path, pipeline=(), text=None):
    return json.loads(render(run_on(path, pipeline, text), "json"))["functions"][0]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.elements if attribute in attributes]


def known_part(found, stored):
    """`found` without the keys that were added since `stored`."""
    if isinstance(stored, dict):
        return {key: known_part(found[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [known_part(*pair) for pair in zip(found, stored, strict=True)]
    return found


def test_version_1_still_holds(opt, tmp_path, monkeypatch):
    monkeypatch.chdir(KERNEL.parent)
    assert opt(KERNEL.name, f"--report={tmp_path / 'report.json'}").status == 0
    stored = json.loads((KERNEL.parent / "version-1.json").read_text())
    assert known_part(json.loads((tmp_path / "report.json").read_text()), stored) == stored


def test_a_packing_overrides_tritons_placement_and_keeps_the_names():
    stock, packed = (function_of(FRAGMENTED, pipeline)["tmem"] for pipeline in ((), "tmem-pack,dce"))
    assert (stock["columns"], stock["placed_by"]) == (576, "triton")
    assert (packed["placed_by"], packed["stock_columns"]) == ("tmem-pack", 576)
    assert packed["columns"] <= 512
    assert [buffer["name"] for buffer in packed["buffers"]] == ["early", "long", "late"]


@pytest.mark.parametrize("pipeline", [(), "tmem-reuse", "optimize"])
def test_reuse_groups_show_their_members(pipeline):
    tmem = function_of(DATA / "fbtriton-3.7.4" / "tlx_subtile_groups_sm100.prealias.ttgir", pipeline)["tmem"]
    assert {b["name"]: b["slots"] for b in tmem["buffers"]} == {
        "whole": [0, 128],
        "halves": [0, 32, 128, 160],
    }


def test_a_lowered_conversion_is_still_reported():
    (convert,) = function_of(
        DATA / "triton-3.6.0" / "transpose_sm90_ctas2.ttgir", "cta-convert{force-dsmem=true}"
    )["converts"]
    assert (convert["scope"], convert["remote_elements"], convert["strategy"]) == (
        "cta",
        4096,
        "distributed shared memory",
    )


def test_a_legalized_copy_shows_its_new_box():
    nvmma = "nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 32,"
    text = KERNEL.read_text().replace(
        nvmma, "swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [1, 0],"
    )
    (before,), (after,) = (function_of(KERNEL, pipeline, text)["tma"] for pipeline in ((), "tma-legalize"))
    assert (before["box"], before["legalized"]) == ([256, 64], None)
    assert after["legalized"] and after["box"] == [256, after["swizzle_bytes"] // 4]


def test_a_function_without_tmem_has_every_key():
    function = function_of(DATA / "triton-3.6.0" / "debug_math_sm90.ttgir")
    assert (function["tmem"], function["tma"]) == ({"columns": 0, "buffers": []}, [])


def test_a_dot_is_in_flight_until_a_wait_retires_it():
    (schedule,) = schedules(tritonlite.parse(INT8_GEMM.read_text()))
    waits = [index for index, event in enumerate(schedule.events) if event.unit is Unit.WAIT]
    dots = [event for event in schedule.events if event.unit is Unit.WGMMA]
    assert [dot.shape for dot in dots] == [(128, 256, 16)] * 4
    assert {schedule.events[index].pendings for index in waits} == {3}
    trip = len(schedule.events)
    assert [dot.retired_at for dot in dots] == [waits[3], *(trip + wait for wait in waits[:3])]


def test_a_loop_is_shown_twice_only_if_it_changed():
    def loads(events):
        return [event["shape"] for event in events if event["unit"] == "shared"]

    (loop,) = function_of(INT8_GEMM, "wgmma-subtile{k=16}")["wgmma_loops"]
    assert (loads(loop["before"]), loads(loop["after"])) == ([[128, 64]], [[128, 16]] * 4)
    for pipeline, charts in (("wgmma-subtile{k=16}", 2), ("tmem-pack", 1)):
        labels = Page(render(run_on(INT8_GEMM, pipeline), "html")).values("aria-label")
        assert sum("loop" in label for label in labels) == charts


@pytest.mark.parametrize("kind", ["html", "text"])
def test_a_barrier_in_a_loop_is_given_no_shape(kind):
    report = render(run_on(INT8_GEMM, "optimize"), kind)
    assert "async_wait" in report and "scalar" not in report


@dataclass(frozen=True)
class FailingPass(TritonPass):
    name = "failing"

    def run(self, module):
        error(module.body.block.first_op, "<b>no</b> [red]good", fix="try less")


@pytest.mark.parametrize("kind", ["json", "text", "html"])
def test_a_failed_run_is_reported_too(kind):
    report = render(run_on(FRAGMENTED, [FailingPass()]), kind)
    shown = Page(report).text if kind == "html" else report
    assert "<b>no</b> [red]good" in shown and "try less" in shown and "576" in shown


def test_the_terminal_gets_the_same_facts(opt):
    err = " ".join(opt(KERNEL, "--report=-").err.split())
    for fact in (
        "%acc 128 128 0, 128 kernel.py:2",
        "256x128xf32 256x32 2 128 bytes kernel.py:4",
        "0>1: 8192, 1>0: 8192",
    ):
        assert fact in err


@pytest.mark.parametrize("path", [*dumps("triton-3.[39]*/*"), KERNEL, FRAGMENTED], ids=dump_id)
def test_the_page_stands_alone(path):
    page = Page(render(run_on(path, "tmem-pack,tma-block-shape"), "html"))
    assert not {"script", "link", "img", "iframe"} & {tag for tag, _ in page.elements}
    assert set(page.values("href")) <= {f"#{name}" for name in page.values("id")}
    assert len(set(page.values("id"))) == len(page.values("id"))
    assert all(float(size) >= 0 for size in page.values("width") + page.values("height"))


def test_the_page_draws_before_and_after_and_the_diff():
    page = Page(render(run_on(FRAGMENTED, "tmem-pack"), "html"))
    assert sum(label.startswith("Tensor memory") for label in page.values("aria-label")) == 2
    assert "Triton: 576 columns, over the limit of 512" in page.text
    assert page.values("class").count("peak") == 2
    assert page.values("class").count("removed") >= 3


def test_a_diff_applied_to_the_input_gives_the_output():
    run = run_on(INT8_GEMM, "wgmma-subtile")
    (step,), (diff,) = run.steps, pass_diffs(run)
    old, patched, at = step.before.split("\n"), [], 0
    for line in diff.lines:
        if line.change == "gap":
            start = -int(line.text.split()[1]) - 1
            patched, at = patched + old[at:start], start
            continue
        if line.change != "added":
            assert old[at] == line.text
            at += 1
        if line.change != "removed":
            patched.append(line.text)
    assert patched + old[at:] == step.after.split("\n") != old
    assert any(line.place.python for line in diff.lines if line.change == "added")


def test_the_page_quotes_the_kernel_and_escapes_it(tmp_path):
    markup = "<script>alert(1)</script>"
    (tmp_path / "kernel.py").write_text(f"def kernel():\n    acc = '{markup}'\n")
    (tmp_path / "notes.txt").write_text("private\n" * 9)
    text = (
        KERNEL.read_text()
        .replace('"kernel.py":3', '"notes.txt":3')
        .replace('"kernel.py":4', '"<i>\\22.py":4')
    )
    page = Page(render(run_on(tmp_path / "<u>.ttgir", text=text), "html"))
    assert f"acc = '{markup}'" in page.text and '<i>".py:4' in page.text
    assert "private" not in page.text
    assert not {"script", "i", "u"} & {tag for tag, _ in page.elements}
