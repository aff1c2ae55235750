"""The shared memory that `check` expects, against what the wheel's allocator gives."""

import random

from triton._C.libtriton import ir, nvidia
from xdsl.dialects.builtin import IntegerType

import tritonlite
from support.mma_kernels import module
from support.random_layouts import divide, power
from support.real_triton import parse, target_of
from tritonlite.analysis.memory.shared_scratch import scratch_bytes
from tritonlite.dialects.types import tensor_type
from tritonlite.layout.encodings import Blocked, DotOperand, NvidiaMma
from tritonlite.syntax.printer import attribute_text
from tritonlite.syntax.source import Source

PTX_VERSION = 87


def allocated(text):
    theirs = parse(text)
    passes = ir.pass_manager(theirs.context)
    nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(passes, target_of(text).arch, PTX_VERSION)
    passes.run(theirs, "allocate")
    return theirs.get_int_attr("ttg.shared")


def usual_encoding(rng):
    if rng.random() < 0.5:
        order, vector = rng.choice([(1, 0), (0, 1)]), power(rng, 0, 4)
        return Blocked((1, vector) if order[0] else (vector, 1), divide(rng, 5, 2), divide(rng, 2, 2), order)
    mma = rng.choice([NvidiaMma(3, 0, (4, 1), (16, 64, 16)), NvidiaMma(2, 0, divide(rng, 2, 2), (16, 8))])
    return mma if rng.random() < 0.7 else DotOperand(0, mma, rng.choice([2, 4]))


def test_the_scratch_of_a_conversion_is_nearly_always_exact():
    """Releases differ on a few conversions between layouts whose warps hold copies."""
    rng, exact, cases = random.Random(1), 0, 200
    for _ in range(cases):
        shape, element = (power(rng, 6, 8), power(rng, 6, 8)), IntegerType(rng.choice([8, 16, 16, 32]))
        a, b = (attribute_text(tensor_type(shape, element, usual_encoding(rng)), Source()) for _ in "ab")
        text = module(f"%b = ttg.convert_layout %a : {a} -> {b}", rng.choice([80, 90]), 4, f"%a: {a}")
        exact += max(map(scratch_bytes, tritonlite.parse(text).walk())) == allocated(text)
    assert exact > 0.97 * cases
