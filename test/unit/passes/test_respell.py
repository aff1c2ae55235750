"""A module means the same after `--to-release`, and is then plainly of that release."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tritonlite
from support.dumps import DATA, dump_id, dumps
from tritonlite.diagnostics import TritonliteError, collecting
from tritonlite.execute import compare
from tritonlite.passes.respell import respell
from tritonlite.release import Release


def respelt(text, release):
    module = tritonlite.parse(text)
    with collecting():
        respell(module, Release(release))
    return tritonlite.to_text(module)


@pytest.mark.parametrize("path", dumps("triton-3.6.0/*"), ids=dump_id)
def test_every_dump_of_3_6_has_a_spelling_in_3_9(path):
    text = respelt(path.read_text(), "3.9")
    assert respelt(text, "3.9") == text
    assert tritonlite.to_text(tritonlite.parse(text, "3.9")) == text


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("triton-3.3.1/matmul_device_desc_sm90", "3.9"),
        ("triton-3.3.1/matmul_sm100", "3.9"),
        ("triton-3.6.0/gluon_sliced_epilogue_sm100_m64", "3.9"),
        ("triton-3.6.0/gluon_tmem_staging_sm100", "3.5"),
        ("triton-3.6.0/matmul_sm90", "3.3"),
        ("triton-3.6.0/scaled_matmul_tma_sm100_mxfp8_mxfp4", "3.9"),
        ("triton-3.9.0/gluon_sliced_epilogue_sm100_m64", "3.6"),
    ],
)
def test_a_dump_computes_the_same(name, release):
    text = (DATA / f"{name}.ttgir").read_text()
    assert compare(
        tritonlite.parse(text, name.split("/")[0]),
        tritonlite.parse(respelt(text, release), release),
        grid=(2, 2),
    ).ok


def test_a_module_of_the_release_itself_is_left_alone():
    text = (DATA / "triton-3.6.0/gluon_specialized_matmul_sm100.ttgir").read_text()
    module = tritonlite.parse(text, "3.6")
    respell(module, Release.V3_6)
    assert tritonlite.to_text(module) == text


def test_a_synchronous_dot_of_3_4_gets_the_wait_that_later_releases_do_not_add():
    text = (DATA / "triton-3.4.0/three_layer_mlp_sm100.ttgir").read_text()
    before, after = tritonlite.parse(text), tritonlite.parse(respelt(text, "3.9"), "3.9")
    dots = [[op for op in module.walk() if op.name == "ttng.tc_gen5_mma"] for module in (before, after)]
    assert not all(dot.barriers for dot in dots[0])
    assert all(dot.barriers and dot.is_async is not None for dot in dots[1])
    assert compare(before, after).ok


def test_fp4_coordinates_of_no_clear_unit_need_the_release():
    text = (DATA / "triton-3.6.0/scaled_matmul_tma_sm100_mxfp8_mxfp4.ttgir").read_text()
    with pytest.raises(TritonliteError, match="count fp4 coordinates in different units"):
        respelt(
            re.sub(r"%b\[%y, %\w+\]", "%b[%y, %y]", text).replace("%y = arith.muli", "%y = arith.addi"), "3.9"
        )


def test_a_refusal_names_the_op():
    text = (DATA / "triton-3.9.0/gluon_multicast_load_sm90_ctas2.ttgir").read_text()
    with pytest.raises(
        TritonliteError, match="'ttng.async_tma_copy_global_to_local' has no equivalent.*multicast"
    ):
        respelt(text, "3.6")


def ring_kernel(slots, slot, rows, first_row):
    """Fills each slot of a ring with its own numbers, and stores some rows of one, in 3.4's spelling."""
    ring, tile = (
        f"!ttg.memdesc<{shape}xi32, #s, #smem, mutable, {slots}x32x32>"
        for shape in (f"{slots}x32x32", "32x32")
    )
    part, values = tile.replace("<32x", f"<{rows}x"), f"tensor<{rows}x32xi32, #tile>"
    flat, pointers = f"tensor<{rows * 32}xi32, #row>", f"tensor<{rows * 32}x!tt.ptr<i32>, #row>"
    fills = "".join(
        f"""
    %i{n} = arith.constant {n} : i32
    %r{n} = tt.make_range {{start = {n * 1024} : i32, end = {n * 1024 + 1024} : i32}} : tensor<1024xi32, #row>
    %t{n} = tt.reshape %r{n} : tensor<1024xi32, #row> -> tensor<32x32xi32, #tile>
    %v{n} = ttg.memdesc_subview %ring[%i{n}, %zero, %zero] : {ring} -> {tile}
    ttg.local_store %t{n}, %v{n} : tensor<32x32xi32, #tile> -> {tile}"""
        for n in range(slots)
    )
    return f"""#row = #ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}}>
#tile = #ttg.blocked<{{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}}>
#s = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}}>
#smem = #ttg.shared_memory
module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"}} {{
  tt.func public @ring(%out: !tt.ptr<i32>) {{
    %zero = arith.constant 0 : i32
    %first = arith.constant {first_row} : i32
    %ring = ttg.local_alloc : () -> {ring}{fills}
    %part = ttg.memdesc_subview %v{slot}[%first, %zero] : {tile} -> {part}
    %read = ttg.local_load %part : {part} -> {values}
    %flat = tt.reshape %read : {values} -> {flat}
    %places = tt.make_range {{start = 0 : i32, end = {rows * 32} : i32}} : {flat}
    %base = tt.splat %out : !tt.ptr<i32> -> {pointers}
    %pointers = tt.addptr %base, %places : {pointers}, {flat}
    tt.store %pointers, %flat : {pointers}
    tt.return
  }}
}}"""


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.data(), st.integers(1, 3), st.sampled_from([4, 8, 16, 32]))
def test_views_reach_the_same_elements_through_any_chain_of_releases(data, slots, rows):
    slot, first_row = data.draw(st.integers(0, slots - 1)), rows * data.draw(st.integers(0, 32 // rows - 1))
    text = original = ring_kernel(slots, slot, rows, first_row)
    for release in data.draw(st.lists(st.sampled_from(list(Release)[1:]), min_size=1, max_size=3)):
        text = respelt(text, release.value)
        assert compare(tritonlite.parse(original), tritonlite.parse(text, release), grid=1).ok
