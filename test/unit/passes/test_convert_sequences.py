"""Each PTX sequence of fast-convert, interpreted on every pair of bytes."""

import numpy as np
import pytest

from tritonlite.execute.numerics import BF16, E4M3, E5M2, F16
from tritonlite.execute.ptx.threads import run_elementwise
from tritonlite.passes.convert.sequences import (
    BitField,
    Fp8,
    Half,
    field_to_half,
    fp8_to_half,
    nibbles_to_halves,
)

DTYPES = {Half.BF16: BF16, Half.F16: F16}
EVERY_PAIR = np.arange(1 << 16, dtype="<u2").view(np.uint8)
BYTES = np.arange(256)
LOW, HIGH = BYTES % 16, BYTES // 16


def signed(values, bits):
    return np.where(values >= 1 << bits - 1, values - (1 << bits), values)


FIELDS = {
    "int8": (BitField.signed(8), signed(BYTES, 8)),
    "uint8": (BitField(0, 8, False, 0), BYTES),
    "uint8 - 128": (BitField(0, 8, False, -128), BYTES - 128),
    "int8 + 1": (BitField(0, 8, True, -127), signed(BYTES, 8) + 1),
    "low int4": (BitField.signed(4), signed(LOW, 4)),
    "high int4": (BitField.signed(4, shift=4), signed(HIGH, 4)),
    "low uint4": (BitField(0, 4, False, 0), LOW),
    "high uint4": (BitField(4, 4, False, 0), HIGH),
    "low uint4 - 8": (BitField(0, 4, False, -8), LOW - 8),
    "high uint4 + 200": (BitField(4, 4, False, 200), HIGH + 200),
    "uint2": (BitField(2, 2, False, 0), BYTES // 4 % 4),
    "int7": (BitField.signed(7, shift=1), signed(BYTES // 2, 7)),
}


def run(sequence, values, half, results=1):
    return run_elementwise(
        sequence.asm, sequence.constraints, sequence.pack, [values], [DTYPES[half]] * results
    )


def assert_same_bits(found, numbers, half):
    np.testing.assert_array_equal(
        found.view(np.uint16), numbers.astype(np.float32).astype(DTYPES[half]).view(np.uint16)
    )


@pytest.mark.parametrize("half", list(Half))
@pytest.mark.parametrize(
    ("source", "pack", "capability"),
    [(np.uint8, 2, 90), (np.uint8, 4, 90), (np.uint8, 4, 80), (np.uint16, 2, 90), (np.uint32, 2, 90)],
)
@pytest.mark.parametrize("name", list(FIELDS))
def test_one_field(name, source, pack, capability, half):
    field, numbers = FIELDS[name]
    noise = np.random.default_rng(0).integers(0, 1 << 24, EVERY_PAIR.size) << 8
    sequence = field_to_half(field, 8 * np.dtype(source).itemsize, pack, half, capability)
    (found,) = run(sequence, (EVERY_PAIR | noise).astype(source), half)
    assert_same_bits(found, numbers[EVERY_PAIR], half)


@pytest.mark.parametrize("half", list(Half))
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("low", ["low int4", "low uint4", "low uint4 - 8"])
@pytest.mark.parametrize("high", ["high int4", "high uint4", "high uint4 + 200"])
def test_both_nibbles_in_either_order(low, high, capability, half):
    for first, second in ((FIELDS[low], FIELDS[high]), (FIELDS[high], FIELDS[low])):
        found = run(
            nibbles_to_halves(first[0], second[0], half, capability), BYTES.astype(np.uint32), half, 2
        )
        assert_same_bits(found[0], first[1], half)
        assert_same_bits(found[1], second[1], half)


@pytest.mark.parametrize("half", list(Half))
@pytest.mark.parametrize(("source", "dtype", "nans"), [(Fp8.E4M3, E4M3, 2), (Fp8.E5M2, E5M2, 6)])
@pytest.mark.parametrize("pack", [2, 4])
def test_fp8_with_its_nans_and_infinities(pack, source, dtype, nans, half):
    values = EVERY_PAIR.view(dtype)
    (found,) = run(fp8_to_half(source, pack, half), values, half)
    numbers = values.astype(np.float32)
    is_nan = np.isnan(numbers)
    assert is_nan.sum() == nans * 512
    np.testing.assert_array_equal(np.isnan(found.astype(np.float32)), is_nan)
    assert_same_bits(found[~is_nan], numbers[~is_nan], half)


def test_a_field_that_would_round_does_not_fit():
    assert BitField(0, 8, False, 1).fits(Half.BF16) and not BitField(0, 8, False, 2).fits(Half.BF16)
    assert not BitField(0, 4, False, -129).fits(Half.BF16)
    assert BitField(0, 4, False, -129).fits(Half.F16)
