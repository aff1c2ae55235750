"""tma-legalize on generated kernels and on real dumps, judged by the executor."""

import re

import numpy as np
import pytest

import tritonlite
from support.checking import findings
from support.dumps import DATA, ROOT, dump_id, dumps
from support.tma_kernels import (
    STRATEGIES,
    Copy,
    expected_output,
    nvmma,
    random_copy,
    swizzled,
    with_swizzled_shared,
)
from tritonlite.analysis.tma import Legalized, tma_copies
from tritonlite.diagnostics import collecting
from tritonlite.execute import compare, run
from tritonlite.passes import TmaLegalizePass

DTYPES = {"i8": np.int8, "f16": np.float16, "f32": np.float32, "f64": np.float64}
WITH_TMA = [path for path in dumps() if "async_tma_copy" in path.read_text()]


def legalized(text, release=None):
    module = tritonlite.parse(text, release)
    with collecting() as sink:
        TmaLegalizePass().run(module)
    strategies = [result.strategy for _, result in sink.records if isinstance(result, Legalized)]
    return tritonlite.to_text(module), strategies


def swizzles_of_loads(text):
    loads = (op for op in tritonlite.parse(text).walk() if op.name.endswith("global_to_local"))
    return {re.search(r"swizzlingByteWidth = (\d+)", str(load.dst.type))[1] for load in loads}


def assert_exact(copy, text):
    source = np.random.default_rng(0).integers(-120, 120, copy.tensor_shape).astype(DTYPES[copy.element])
    src, dst = ("src_base", "dst_base") if copy.device else ("src", "dst")
    done = run(tritonlite.parse(text), {src: source, dst: np.zeros_like(source)}, grid=1)
    assert done.ok, done.describe()
    assert np.array_equal(done.arrays[dst], expected_output(copy, source))
    assert findings(text) == set()
    assert legalized(text) == (text, [])


@pytest.mark.parametrize("case", STRATEGIES)
def test_each_strategy_is_chosen_where_it_should_be(case):
    strategy, copy = STRATEGIES[case]
    text, strategies = legalized(copy.text())
    assert set(strategies) == {strategy}
    assert (host_layouts(text) == host_layouts(copy.text())) == copy.device
    assert_exact(copy, text)


@pytest.mark.parametrize("seed", range(60))
def test_generated_kernels_copy_exactly(seed):
    copy = random_copy(seed)
    assert_exact(copy, legalized(copy.text())[0])


@pytest.mark.parametrize("case", ["identical_128", "retype_two_panels", "stage_ring"])
def test_before_and_after_store_the_same(case):
    text = STRATEGIES[case][1].text()
    comparison = compare(tritonlite.parse(text), tritonlite.parse(legalized(text)[0]), grid=1)
    assert comparison.equal and comparison.after.ok, comparison.describe()


def test_slices_that_the_widest_swizzle_would_split_get_a_narrower_one():
    copy = Copy((8, 64), load=swizzled(1, 1, 1, (0, 1)), reader="halves", device=True)
    text, strategies = legalized(copy.text())
    assert (strategies, swizzles_of_loads(text)) == (["retype"], {"0"})
    assert_exact(copy, text)


def host_layouts(text):
    return re.findall(
        r"swizzlingByteWidth = (\d+)", str(tritonlite.parse(text).body.block.first_op.function_type)
    )


@pytest.mark.parametrize(
    ("tile", "reader", "strategy"),
    [
        (nvmma(128), "plain", "retype"),
        (swizzled(8, 1, 8), "plain", "retype"),
        (swizzled(8, 1, 8), "bytes", "stage"),
    ],
)
def test_the_map_that_the_host_builds_is_kept(tile, reader, strategy):
    copy = Copy((64, 64), load=tile, reader=reader, trips=2)
    given = f"#host = #ttg.{nvmma(32)}}}>\n" + copy.text().replace("xf16, #load>>", "xf16, #host>>")
    text, strategies = legalized(given)
    assert strategies == [strategy]
    assert host_layouts(text) == host_layouts(given) == ["32", "0"]
    assert_exact(copy, text)


def test_two_host_maps_that_share_a_buffer_are_both_kept():
    copy = Copy((64, 64), load=nvmma(128), store=nvmma(32))
    lines = copy.text().splitlines()
    store = next(at for at, line in enumerate(lines) if "local_to_global" in line)
    lines[store] = lines[store].replace("%staged", "%tile").replace("#store, #smem", "#load, #smem")
    text, strategies = legalized("\n".join(lines))
    assert strategies == ["stage"]
    assert host_layouts(text) == ["128", "32"]
    assert_exact(copy, text)


def test_a_host_layout_that_no_map_has_becomes_tritons_own_choice():
    copy = Copy((8, 64), load=swizzled(1, 1, 1, (0, 1)), reader="halves")
    text, strategies = legalized(copy.text())
    assert (strategies, swizzles_of_loads(text)) == (["stage"], {"128"})
    assert_exact(copy, text)


def test_a_ring_of_64_byte_stages_is_staged_to_an_aligned_buffer():
    copy = Copy((2, 8), "f32", load=swizzled(1, 1, 1), ring=True, trips=3)
    text, strategies = legalized(copy.text())
    assert set(strategies) == {"stage"}
    assert_exact(copy, text)


@pytest.mark.parametrize("path", WITH_TMA, ids=dump_id)
def test_a_real_dump_is_left_alone(path):
    text = path.read_text()
    assert legalized(text) == (tritonlite.to_text(tritonlite.parse(text)), [])


@pytest.mark.parametrize(
    "name",
    [
        "3.9.0/tma_copy_3d_sm90_f16_4x16x256",
        "3.6.0/matmul_device_desc_sm90",
        "3.6.0/gluon_specialized_matmul_sm100",
    ],
)
def test_a_dump_respelt_with_swizzled_shared_gets_its_layouts_back(name):
    original = (DATA / f"triton-{name}.ttgir").read_text()
    text, strategies = legalized(with_swizzled_shared(original))
    before, after = tritonlite.parse(original), tritonlite.parse(text)
    assert len(strategies) == len(re.findall("async_tma_copy", original))
    assert [copy.type for copy in tma_copies(after)] == [copy.type for copy in tma_copies(before)]
    assert findings(text) == set()


@pytest.mark.parametrize("name", ["matmul_device_desc_sm90", "gluon_specialized_matmul_sm100"])
def test_a_plain_tile_that_an_mma_reads_gets_a_swizzle(name):
    """With no swizzle every byte could stay, but the tensor cores read no such tile."""
    original = (DATA / f"triton-3.6.0/{name}.ttgir").read_text()
    plain = re.sub(
        r"vec = 8, perPhase = 1, maxPhase = 8",
        "vec = 1, perPhase = 1, maxPhase = 1",
        with_swizzled_shared(original),
    )
    text, _ = legalized(plain)
    loads = [copy for copy in tma_copies(tritonlite.parse(text)) if copy.kind == "load"]
    assert {copy.swizzle_bytes for copy in loads} == {128}
    assert findings(text) == set()


def test_the_remark_gives_padded_fp4_its_unpacked_coordinates(opt, tmp_path):
    text = (ROOT / "docs/examples/tma_load.ttgir").read_text().replace("cuda:90", "cuda:100")
    text = text.replace("xf16", "xi8").replace("Width = 16", "Width = 8, fp4Padded = true")
    (tmp_path / "fp4.ttgir").write_text(text.replace("8192", "4096"))
    _, _, said = opt(tmp_path / "fp4.ttgir", "--tma-block-shape", "--remarks")
    assert "element [0, 64] ([0, 128] unpacked) is at byte 4096" in said


def test_a_copy_knows_where_its_descriptor_is_built():
    for device, origin in ((False, "host"), (True, "device")):
        copies = tma_copies(tritonlite.parse(Copy(device=device).text()))
        assert [(copy.kind, copy.descriptor) for copy in copies] == [("load", origin), ("store", origin)]


def test_a_staged_load_keeps_its_place_between_two_partitions():
    """One expectation counts both loads, and only the second is staged."""
    text = (ROOT / "test/lit/tma/two_partitions.ttgir").read_text()
    after, strategies = legalized(text)
    assert strategies == ["identical", "stage"]
    assert re.findall(r"barrier_expect (%\w+), (\d+)", after) == [("%staged", "8192"), ("%full", "8192")]
    comparison = compare(tritonlite.parse(text), tritonlite.parse(after), grid=1)
    assert comparison.equal and comparison.after.ok, comparison.describe()
    assert findings(after) == set()


def test_a_transposed_tile_too_short_for_its_swizzle_runs_before_and_after():
    text = (ROOT / "docs/examples/tma_swizzled.ttgir").read_text()
    layout = "#ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = true, elementBitWidth = 16}>"
    text = (
        re.sub("(?m)^#tile = .*", f"#tile = {layout}", text).replace("64x64", "8x64").replace("8192", "1024")
    )
    after, _ = legalized(text)
    assert "transposed = true" not in after
    assert run(tritonlite.parse(text), grid=1).finished and run(tritonlite.parse(after), grid=1).ok


def test_a_transposed_tile_that_cannot_be_repaired_is_an_error():
    """Its rows are too short for a tensor map once they are the contiguous dimension."""
    text = (ROOT / "docs/examples/tma_swizzled.ttgir").read_text()
    layout = "#ttg.nvmma_shared<{swizzlingByteWidth = 0, transposed = true, elementBitWidth = 16}>"
    text = (
        re.sub("(?m)^#tile = .*", f"#tile = {layout}", text).replace("64x64", "64x4").replace("8192", "512")
    )
    with pytest.raises(
        tritonlite.TritonliteError, match="must not be transposed; the copy cannot be repaired"
    ):
        tritonlite.optimize(text, "tma-legalize")
