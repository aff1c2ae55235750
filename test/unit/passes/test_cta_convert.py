"""`cta-convert` on generated kernels, judged by the executor, whose shared memory is bytes per CTA."""

import random
import re
from collections import Counter
from dataclasses import replace
from math import prod

import numpy as np
import pytest

import tritonlite
from support.checking import findings
from support.clusters import (
    BY_COLUMNS,
    BY_ROWS,
    SHARED_LIMIT,
    Kernel,
    copy_kernel,
    loop_kernel,
    loop_result,
    random_encoding,
    random_pair,
    random_shared_kernel,
    shared_kernel,
    specialized_kernel,
)
from support.dumps import dump_id, dumps
from tritonlite.diagnostics import TritonliteError, TritonliteWarning
from tritonlite.dialects.rules.layouts import layout_of
from tritonlite.execute import compare, run
from tritonlite.layout.encodings import Slice
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP

EVERYTHING = "cta-convert{explicit=true force-dsmem=true}"
DTYPES = {
    "i8": np.int8,
    "f16": np.float16,
    "i32": np.int32,
    "f64": np.float64,
    "i1": np.int32,
    "ptr": np.int32,
}


def execute(text, shape, element="i32", trips=0):
    """The run, its input and its output. The input is random bits, so NaN payloads must survive too."""
    dtype = np.dtype(DTYPES[element])
    data = np.random.default_rng(0).integers(0, 256, prod(shape) * dtype.itemsize, np.uint8).view(dtype)
    result = run(tritonlite.parse(text), [data, np.zeros_like(data), trips], grid=1)
    return result, data, result.arrays.get("out")


def assert_exact(text, shape, element="i32", trips=0, expect=np.copy):
    result, data, stored = execute(text, shape, element, trips)
    assert result.ok, result.describe()
    assert stored.tobytes() == expect(data).tobytes()


def held_by_threads(type):
    """The elements of the first thread, and of each that differs from it in one bit of its id."""
    layout, held = layout_of(type), {0}
    for image in layout.images(REGISTER):
        held |= {element ^ image for element in held}
    return [{element ^ first for element in held} for first in (0, *layout.images(LANE, WARP, BLOCK))]


def form_of(text):
    signs = ("global_scratch_alloc", "setp", "mapa", "st.shared", "local_load")
    return next((sign for sign in signs if sign in text), "kept")


@pytest.mark.parametrize("element", DTYPES)
def test_generated_pairs_are_exact(element):
    forms, first = Counter(), 1000 * list(DTYPES).index(element)
    for seed in range(first, first + 16):
        release = (None, "3.5", "3.6", "3.9")[seed % 4]
        shape, ctas, source, target = random_pair(seed, in_order=release == "3.5")
        text = copy_kernel(
            shape, ctas, source, target, element, old=release == "3.5", reserved=1024 * (seed % 3)
        )
        lowered = tritonlite.optimize(text, EVERYTHING, release)
        assert_exact(
            lowered, shape, element, expect=(lambda data: data.clip(0)) if element == "i1" else np.copy
        )
        for left in (op for op in tritonlite.parse(lowered).walk() if op.name == "ttg.convert_layout"):
            assert all(map(set.issubset, held_by_threads(left.result.type), held_by_threads(left.src.type)))
        forms[form_of(lowered)] += 1
    assert forms["mapa"] >= 4


@pytest.mark.parametrize("seed", range(12))
def test_loops_and_conditionals_are_exact(seed):
    shape, ctas, source, target = random_pair(seed, ctas=2 << seed % 4, most_bits=9)
    lowered = tritonlite.optimize(loop_kernel(shape, ctas, source, target, reserved=512), EVERYTHING, "3.6")
    assert_exact(lowered, shape, trips=3, expect=lambda data: loop_result(data, 3))
    assert tritonlite.optimize(lowered, EVERYTHING, "3.6") == lowered


@pytest.mark.parametrize("seed", range(10))
def test_a_chain_crosses_at_most_once(seed):
    rng = random.Random(seed)
    kernel = Kernel((32, 32), 4)
    chain = [random_encoding(rng, kernel.shape, kernel.ctas) for _ in range(4)]
    value = kernel.load(chain[0])
    for source, target in zip(chain, chain[1:]):
        value = kernel.convert(value, source, target)
    kernel.store(value, chain[-1])
    lowered = tritonlite.optimize(kernel.text(), "cta-convert", "3.6")
    assert lowered.count("st.shared") + lowered.count("convert_layout") == 1
    assert_exact(lowered, kernel.shape)


@pytest.mark.parametrize(
    ("free", "form", "stores"),
    [(8192, "mapa", 4), (4096, "setp", 8), (1024, "setp", 32), (512, "global_scratch_alloc", 4)],
)
def test_little_free_shared_memory(free, form, stores):
    text = loop_kernel((64, 64), 2, BY_ROWS, BY_COLUMNS, reserved=SHARED_LIMIT - 1024 - free)
    lowered = tritonlite.optimize(text, "cta-convert", "3.6")
    assert (form_of(lowered), lowered.count("st.shared")) == (form, stores)
    assert_exact(lowered, (64, 64), trips=2, expect=lambda data: loop_result(data, 2))


@pytest.mark.parametrize("seed", range(10))
def test_generated_pairs_in_rounds_or_through_scratch(seed):
    shape, ctas, source, target = random_pair(500 + seed, ctas=4)
    text = copy_kernel(shape, ctas, source, target, "f64", reserved=SHARED_LIMIT - 1024 - 256)
    assert_exact(tritonlite.optimize(text, "cta-convert", "3.6"), shape, "f64")


def test_a_conversion_that_loses_a_user_folds_into_the_other():
    kernel, by_lanes = Kernel((64, 64), 2), replace(BY_COLUMNS, threads_per_warp=(4, 8))
    crossed = kernel.convert(kernel.load(BY_ROWS), BY_ROWS, BY_COLUMNS)
    for target in (by_lanes, BY_ROWS):
        kernel.store(kernel.convert(crossed, BY_COLUMNS, target), target)
    assert tritonlite.optimize(kernel.text(), "cta-convert", "3.9").count("convert_layout") == 1


@pytest.mark.parametrize(("workers", "groups"), [((1,), 1), ((4, 2, 1), 2), ((8, 4), 3)])
def test_idle_workers_join_each_cluster_barrier(workers, groups):
    lowered = tritonlite.optimize(specialized_kernel(workers), "optimize", "3.6")
    assert lowered.count("barrier.cluster.arrive") == 2 * (1 + groups)
    assert_exact(lowered, (64, 64))


def test_no_partition_can_cross_ctas_on_its_own():
    text = specialized_kernel((4,), inside=True)
    with pytest.raises(
        TritonliteError, match=r"\d+:\d+: error: Triton 3.6 cannot lower .* waits for every warp"
    ):
        tritonlite.optimize(text, "optimize", "3.6")
    with pytest.warns(TritonliteWarning, match="Triton 3.6, 3.7 cannot lower"):
        assert "convert_layout" in tritonlite.optimize(text)
    assert "convert_layout" in tritonlite.optimize(text, EVERYTHING, "3.9")


@pytest.mark.parametrize(("release", "form"), [("3.4", "st.shared"), ("3.5", "kept")])
def test_a_reduction_across_ctas_is_converted_for_releases_that_abort_on_it(release, form):
    source, target = (Slice(0, replace(BY_ROWS, warps_per_cta=warps)) for warps in ((4, 1), (1, 4)))
    lowered = tritonlite.optimize(copy_kernel((256,), 2, source, target, old=True), "optimize", release)
    assert form_of(lowered) == form
    assert_exact(lowered, (256,))


@pytest.mark.parametrize("seed", range(8))
def test_a_shared_access_across_ctas_becomes_a_conversion(seed):
    shape, _, text = random_shared_kernel(seed)
    lowered = tritonlite.optimize(text, "optimize", "3.6")
    assert "error shared-across-ctas" in findings(text, "3.6") - findings(lowered, "3.6")
    assert_exact(lowered, shape)
    assert tritonlite.optimize(lowered, "optimize", "3.6") == lowered


def test_a_shared_access_stays_where_it_is_local_or_the_release_takes_it():
    local, remote = (shared_kernel((64, 64), 2, BY_ROWS, to, BY_ROWS.cga) for to in (BY_ROWS, BY_COLUMNS))
    for text, release in (local, "3.6"), (remote, "3.9"):
        assert tritonlite.optimize(text, "optimize", release) == tritonlite.to_text(tritonlite.parse(text))
    with pytest.raises(TritonliteError, match="cannot lower this access across CTAs"):
        tritonlite.optimize(remote.replace("tt.return", "ttng.cluster_arrive tt.return"), "optimize", "3.6")


def test_a_partition_may_load_its_part_of_a_buffer_that_every_cta_has():
    copied = replace(BY_ROWS, cga=((0, 0),))
    text = shared_kernel((64, 64), 2, copied, BY_ROWS, copied.cga)
    text = text.replace("%trips: i32) {", "%trips: i32) { ttg.warp_specialize() default {").replace(
        "tt.return", "ttg.warp_yield } partition0() num_warps(4) { ttg.warp_return } : () -> () tt.return"
    )
    lowered = tritonlite.optimize(text, "optimize", "3.6")
    assert form_of(lowered) == "st.shared"
    assert_exact(lowered, (64, 64))


def without_nth(pattern, text, index):
    match = list(re.finditer(pattern, text))[index]
    return text[: match.start()] + text[match.end() :]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: without_nth("ttng.cluster_barrier", text, 0),
        lambda text: without_nth("ttng.cluster_barrier", text, 1),
        lambda text: re.sub(r"llvm.ptrtoint .*", "arith.constant 0 : i32", text),
        lambda text: re.sub(r"(remote, \$\d+), \$\d+;", r"\1, 0;", text),
    ],
    ids=["no barrier before the loads", "no barrier after them", "offset 0", "wrong CTA"],
)
def test_the_executor_notices_a_spoilt_lowering(spoil):
    lowered = tritonlite.optimize(
        copy_kernel((64, 64), 2, BY_ROWS, BY_COLUMNS, reserved=16384), EVERYTHING, "3.9"
    )
    result, data, stored = execute(spoil(lowered), (64, 64))
    assert result.faults or not np.array_equal(stored, data)
    assert result.unsupported is None


@pytest.mark.parametrize("path", dumps("*/transpose*"), ids=dump_id)
def test_real_transposes(path):
    text = path.read_text()
    lowered = tritonlite.optimize(text, EVERYTHING)
    assert "convert_layout" not in lowered
    comparison = compare(tritonlite.parse(text), tritonlite.parse(lowered), grid=2)
    assert comparison.equal and comparison.after.ok, comparison.describe()
