"""tmem-slice against answers that real Triton gave."""

import json
import re

import pytest

import tritonlite
from support.dumps import ROOT
from support.tmem import Desc, Kernel, slice_module
from tritonlite.analysis.tmem.slice_rules import Address, SlicedBuffer, TmemSlice
from tritonlite.diagnostics import TritonliteError
from tritonlite.layout.encodings import TensorMemory, TensorMemoryScales
from tritonlite.release import Release

ROWS = [json.loads(line) for line in (ROOT / "test/lit/tmem/Inputs/slices.jsonl").read_text().splitlines()]


@pytest.mark.filterwarnings("ignore:.*compiles this TMEM slice")
@pytest.mark.parametrize("row", ROWS, ids=range(len(ROWS)))
def test_triton_gives_the_same_answer(row):
    text = slice_module(row["type"], row["offset"], row["size"], row["release"])
    if "error" in row:
        with pytest.raises(TritonliteError):
            tritonlite.optimize(text, "tmem-slice", row["release"])
    else:
        output = tritonlite.optimize(text, "tmem-slice", row["release"])
        found = [int(re.search(rf"tritonlite.{key} = (\d+) : i32", output)[1]) for key in ("row", "column")]
        assert found == [row["row_offset"], row["column_offset"]]


def test_a_slice_that_names_no_dimension_takes_the_rows_of_a_multi_buffer():
    whole = Desc("", 64, rows=128, slots=2).type.replace("2x128x64", "2x256x64")
    half = whole.replace("2x256x64", "2x128x64").replace("mutable>", "mutable, 2x256x64>")
    kernel = Kernel()
    ring = kernel.emit(f"ttng.tmem_alloc : () -> {whole}")
    kernel.emit(f"ttng.tmem_subslice {ring} {{offset = 128 : i32}} : {whole} -> {half}")
    assert "tritonlite.column = 64" in tritonlite.optimize(kernel.text(), "tmem-slice,optimize")


def part(encoding, shape, dim, offset, size, bits=32, whole=None):
    return TmemSlice(SlicedBuffer(encoding, shape, whole or shape, bits), dim, offset, size)


@pytest.mark.parametrize(
    ("release", "taken", "address"),
    [
        ("3.9", part(TensorMemoryScales(), (128, 16), 1, 4, 4, bits=8), (0, 4)),
        ("3.9", part(TensorMemoryScales(), (256, 16), 0, 128, 128, bits=8), (0, 4)),
        ("3.9", part(TensorMemory(128, 64), (256, 128), 0, 128, 128), (0, 64)),
        ("3.9", part(TensorMemory(64, 64), (128, 64), 0, 64, 64), (16, 0)),
        ("3.9", part(TensorMemory(128, 64), (5, 128, 64), 0, 3, 2, bits=16), (0, 96)),
        ("3.9", part(TensorMemory(128, 64), (256, 128), 1, 64, 32, whole=(256, 256)), (0, 128)),
        ("3.8", part(TensorMemory(128, 64), (256, 128), 1, 64, 64), (0, 128)),
        ("3.7", part(TensorMemory(128, 64), (256, 128), 1, 64, 64), (0, 64)),
        ("3.5", part(TensorMemory(128, 64), (128, 64), 1, 32, 32, bits=16), (0, 16)),
        ("3.4", part(TensorMemory(128, 64), (128, 64), 1, 32, 32, bits=16), (0, 32)),
    ],
)
def test_scales_rows_slots_and_older_releases(release, taken, address):
    assert taken.refusal(Release(release)) is None
    assert taken.address(Release(release)) == Address(*address)


@pytest.mark.parametrize(
    ("release", "taken", "reason"),
    [
        (
            "3.9",
            part(TensorMemory(128, 64), (128, 64), 1, 3, 8, bits=16),
            "inside a 32-bit column.* 2 and 4$",
        ),
        ("3.9", part(TensorMemory(64, 32), (64, 128), 1, 24, 16), "crosses a block .* 32,.* 16 and 32$"),
        ("3.9", part(TensorMemory(128, 64), (128, 64), 1, 48, 32), "past the source's 64.* offset is 32$"),
        ("3.9", part(TensorMemory(128, 64), (128, 64), 1, -4, 32), "negative.* offset is 0$"),
        ("3.9", part(TensorMemory(128, 32, cga=((0, 1),)), (128, 64), 1, 0, 32), "split across CTAs"),
        ("3.9", part(TensorMemory(128, 64), (128, 64), 0, 64, 64), "less than one block"),
        ("3.9", part(TensorMemory(128, 64), (128, 64), 2, 0, 64), "no dimension 2"),
        ("3.8", part(TensorMemory(128, 64), (128, 64), 1, 8, 16), "multiple of 16.* 0 and 16$"),
        ("3.8", part(TensorMemory(128, 64), (2, 128, 64), 2, 0, 16), "multi-buffer"),
        ("3.6", part(TensorMemoryScales(), (128, 16), 1, 4, 4, bits=8), "cannot slice scales"),
        ("3.4", part(TensorMemory(64, 64), (64, 64), 1, 0, 32), "blockM = 64"),
    ],
)
def test_a_refusal_gives_the_reason_and_the_nearest_offsets(release, taken, reason):
    assert re.search(reason, taken.refusal(Release(release)))


def test_an_older_formula_that_misses_the_data_is_named():
    tall = part(TensorMemory(128, 64), (256, 128), 1, 64, 64)
    assert "column 64, but the layout stores that element at row 0, column 128" in tall.misplacement(
        Release.V3_6
    )
    assert tall.misplacement(Release.V3_9) is None
