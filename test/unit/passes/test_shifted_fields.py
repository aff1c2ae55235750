"""`fast-convert` on fields that each element takes by its own shift, and on products made in f32."""

import re

import ml_dtypes
import numpy as np
import pytest

import tritonlite
from support.ttir import Kernel
from tritonlite.execute import run

SIZE = 4096
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def with_layout(f, per_thread):
    layout = f"#ttg.blocked<{{sizePerThread = [{per_thread}], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}}>"
    launch = '{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90", "ttg.threads-per-warp" = 32 : i32}'
    text = re.sub(r"(tensor<\d+x(?:!tt.ptr<\w+>|\w+))>", r"\1, #layout>", f.text())
    return f"#layout = {layout}\n" + text.replace("module {", f"module attributes {launch} {{")


def converted(word, half, convert, per_thread=2):
    """The rewritten text, once it has given the same bits for every byte in every place of a word."""
    f = Kernel()
    w, s, out, index = (
        f.pointer("w", f"i{word}"),
        f.pointer("s", half),
        f.pointer("out", half),
        f.arange(SIZE),
    )
    f.store(out + index, convert(f, w, s, index))
    before = with_layout(f, per_thread)
    after = tritonlite.optimize(before, "fast-convert", "3.6")
    rng = np.random.default_rng(0)
    bytes_ = np.concatenate(
        [np.stack([rng.permutation(256) for _ in range(word // 8)], 1).ravel() for _ in range(16)]
    )
    scales = rng.integers(0, 1 << 16, SIZE, dtype=np.uint16).view(DTYPES[half])
    scales[np.isnan(scales.astype(np.float32))] = 1
    given = {
        "w": bytes_.astype(np.uint8).view(f"i{word // 8}"),
        "s": scales,
        "out": np.zeros(SIZE, DTYPES[half]),
    }
    old, new = (run(tritonlite.parse(text, "3.6"), given, 1) for text in (before, after))
    assert old.ok and new.ok
    old_bits, new_bits = (
        np.nan_to_num(result.arrays["out"].astype(np.float32)).view(np.uint32) for result in (old, new)
    )
    assert np.array_equal(old_bits, new_bits)
    return after


def field(f, w, index, word, bits, first=0):
    count = word // bits
    shifts = (index % count * bits + first).to(f"i{word}")
    return (f.load(w + index // count) >> shifts) & (1 << bits) - 1


@pytest.mark.parametrize("half", DTYPES)
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("per_thread", [1, 2])
@pytest.mark.parametrize(("word", "bits"), [(32, 4), (32, 2), (32, 8), (16, 4), (8, 4), (8, 2), (32, 1)])
def test_no_word_is_shifted(word, bits, per_thread, signed, half):
    def convert(f, w, s, index):
        value, middle = field(f, w, index, word, bits), 1 << bits - 1
        return (f.where(value >= middle, value - 2 * middle, value) if signed else value - middle).to(half)

    after = converted(word, half, convert, per_thread)
    assert "elementwise_inline_asm" in after and "arith.shrsi" not in after
    assert ("0x1001" in after) == (half == "bf16" and bits == 4 and per_thread == 2)


@pytest.mark.parametrize("half", DTYPES)
def test_a_field_that_may_cross_a_byte_is_shifted_first(half):
    after = converted(32, half, lambda f, w, s, index: (f.load(w + index // 8) >> index % 8 * 3 & 7).to(half))
    assert "arith.shrsi" in after


@pytest.mark.parametrize("half", DTYPES)
def test_a_product_that_f32_holds_exactly_is_made_in_16_bits(half):
    def convert(f, w, s, index):
        return ((field(f, w, index, 8, 4).to("f32") - 8) * f.load(s + index).to("f32")).to(half)

    assert "xf32" not in converted(8, half, convert)


@pytest.mark.parametrize(
    "weigh",
    [
        lambda q, s: ((q - 7.5) * s * s).to("f16"),
        lambda q, s: (q * s + s).to("f16"),
        lambda q, s: ((q - 5000) * s).to("f16"),
        lambda q, s: (q * s).to("f16") + s.to("f16"),
    ],
    ids=["two roundings", "a sum", "too large for f16", "then added"],
)
def test_other_products_stay_in_f32(weigh):
    after = converted(
        8,
        "f16",
        lambda f, w, s, index: weigh(field(f, w, index, 8, 4).to("f32"), f.load(s + index).to("f32")),
    )
    assert re.search(r"arith\.mulf .*xf32", after)
