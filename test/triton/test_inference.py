"""The layouts that `make` gives to shape ops, against those that the wheel's own builder gives."""

import os
import random
from math import prod

import pytest
from triton._C.libtriton import ir
from xdsl.dialects.builtin import f32

import tritonlite
from support import random_layouts, real_triton
from support.real_triton import RELEASE
from tritonlite.dialects import tt
from tritonlite.dialects.rules.layouts import layout_of
from tritonlite.dialects.types import encoding_of, tensor_type
from tritonlite.layout.encodings import Blocked
from tritonlite.layout.queries import num_ctas, num_warps, root_of
from tritonlite.layout.rearranged import halved
from tritonlite.passes.editing import Builder
from tritonlite.release import Release
from tritonlite.syntax.printer import attribute_text
from tritonlite.syntax.source import Source

CASES = int(os.environ.get("TRITONLITE_LAYOUT_CASES", "1500")) // 30
pytestmark = pytest.mark.skipif(RELEASE not in (Release.V3_6, Release.V3_9), reason="needs Triton 3.6 or 3.9")


def kernel(type, encoding):
    launch = f'"ttg.num-ctas" = {num_ctas(encoding)} : i32, "ttg.num-warps" = {num_warps(encoding)} : i32'
    body = f"tt.func @f(%x: {type}) {{\n tt.return\n}}"
    return f'module attributes {{{launch}, ttg.target = "cuda:90"}} {{\n{body}\n}}'


def sources(rng):
    while True:
        rank = rng.choice([1, 2, 2, 3])
        encoding = rng.choice([random_layouts.blocked, random_layouts.distributed])(rng, rank)
        shape = random_layouts.shape(rng, rank)
        shape = rng.choice([shape, shape, (*shape[:-1], 2)])
        is_known = RELEASE is Release.V3_9 or 16 in getattr(root_of(encoding), "instr_shape", [16])  # m8n8k4
        if is_known and num_ctas(encoding) == 1 and 1 < prod(shape) < 2**16:
            type = tensor_type(shape, f32, encoding)
            yield kernel(attribute_text(type, Source(frozenset({RELEASE}))), encoding), shape


def test_shape_ops_get_tritons_layouts():
    rng = random.Random(3)
    for (text, shape), _ in zip(sources(rng), range(CASES)):
        module, real = tritonlite.parse(text, RELEASE), real_triton.parse(text)
        function, theirs = module.body.block.first_op, ir.builder(real.context)
        theirs.set_insertion_point_to_start(theirs.new_block())
        ours, x, y = (
            Builder(function.body.block.last_op),
            function.arguments[0],
            real.get_function("f").args(0),
        )
        to = random_layouts.divide(rng, prod(shape).bit_length() - 1, rng.randint(1, 4))
        order = random_layouts.shuffled(rng, range(len(shape)))
        pairs = ours.make(tt.JoinOp, lhs=x, rhs=x), theirs.create_join(y, y)
        halves = []
        if len(shape) > 1 and shape[-1] == 2 and halved(layout_of(x.type), len(shape) - 1):
            halves.append((ours.make(tt.SplitOp, src=x), theirs.create_split(y)[0]))
        for value, real_value in [
            pairs,
            *halves,
            (ours.make(tt.SplitOp, src=pairs[0]), theirs.create_split(pairs[1])[0]),
            (ours.make(tt.ReshapeOp, src=x, shape=to), theirs.create_reshape(y, list(to), False)),
            (ours.make(tt.TransOp, src=x, order=order), theirs.create_trans(y, list(order))),
        ]:
            parsed = tritonlite.parse(kernel(real_value.get_type(), encoding_of(x.type)), RELEASE)
            expected = parsed.body.block.first_op.arguments[0].type
            assert layout_of(value.type) == layout_of(expected), (value.owner.name, text)
            # We find a blocked spelling for a few reshapes that Triton leaves linear.
            is_plainer = value.owner.name == "tt.reshape" and not isinstance(encoding_of(expected), Blocked)
            assert value.type == expected or is_plainer, (value.owner.name, text)
        real_triton.parse(tritonlite.to_text(module))  # which verifies
