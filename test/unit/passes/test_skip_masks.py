"""`skip-masks` takes the short way only where the mask hides nothing."""

import re

import pytest

import tritonlite
from support.attention_kernels import KEYS, Attention
from tritonlite.execute import compare


def assert_same(kernel, text, after, length):
    modules = (tritonlite.parse(each, kernel.release) for each in (text, after))
    outcome = compare(*modules, kernel.arguments(length), grid=1)
    assert outcome.equal and outcome.after.ok, outcome.describe()


def with_keys_from(text, shift):
    """The mask sees the keys at their positions plus `shift`, which only the launch tells."""
    gap = r"(%v\d+) = arith.subi (%v\d+), (%v\d+) : (tensor<64x32xi32, #s>)"
    shifted = rf"%by = arith.constant {shift ^ LENGTH} : i32\n%late = arith.xori %by, %length : i32\n%all = tt.splat %late : i32 -> \4\n"
    new, count = re.subn(
        gap, shifted + r"%keys = arith.addi \2, %all : \4\n\1 = arith.subi %keys, \3 : \4", text
    )
    assert count == 1
    return new


LENGTH = 6 * KEYS


@pytest.mark.parametrize("shift", [-94, -95, -96, 2**31 - 200, -(2**31) + 10])
def test_at_the_edge_of_the_mask_and_of_the_integers(shift):
    """On the third trip the greatest gap is 95 + shift, and up to 0 is seen. The last two shifts wrap."""
    kernel = Attention(warps=4, mask="causal")
    text = with_keys_from(kernel.text(), shift)
    after = tritonlite.optimize(text, "skip-masks", "3.6")
    assert after.count("scf.if") == 1 and tritonlite.optimize(after, "skip-masks", "3.6") == after
    assert_same(kernel, text, after, LENGTH)


def test_the_short_way_is_taken():
    kernel = Attention(warps=4, mask="causal")
    text = with_keys_from(kernel.text(), -95)
    after = tritonlite.optimize(text, "skip-masks", "3.6")
    spoilt = re.sub(
        r"(scf.if .*\n\s*scf.yield) \S+",
        rf"\1 {re.findall(r'(%v[0-9]+) = arith.constant dense<0.125', text)[0]}",
        after,
    )
    modules = (tritonlite.parse(each, "3.6") for each in (text, spoilt))
    assert not compare(*modules, kernel.arguments(LENGTH), grid=1).equal
