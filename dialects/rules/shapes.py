"""The rules of the ops that make tensors and rearrange their elements."""

from __future__ import annotations

from math import prod

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Operation

from tritonlite.dialects import tt
from tritonlite.dialects.rules.base import (
    Flaws,
    Place,
    axis_in_rank,
    permutation,
    refused,
    result_shape,
    rule,
    same_element,
    same_shape,
    show,
    wrong,
)
from tritonlite.dialects.rules.layouts import all_or_no_encodings, layout_of, result_layout
from tritonlite.dialects.types import as_tensor, element_of, encoding_of, shape_of
from tritonlite.layout.encodings import Blocked, Slice
from tritonlite.layout.rearranged import halved
from tritonlite.release import only, since, until
from tritonlite.syntax.rules import int_of, ints_of
from tritonlite.wording import extents


@rule(tt.MakeRangeOp)
def make_range(op: tt.MakeRangeOp, place: Place) -> Flaws:
    start, end, shape = int_of(op.start), int_of(op.end), shape_of(op.result.type)
    if start >= end:
        yield f"has an empty range: start must be less than end, but they are {start} and {end}"
    if len(shape) != 1:
        yield f"makes a range, so its result must be a 1D tensor, not {extents(shape)}"
    if shape[0] != end - start:
        yield f"has the wrong number of elements: {shape[0]}, for a range of {end - start}"
    if element_of(op.result.type) != i32:
        yield f"makes i32 elements, not {show(op, element_of(op.result.type))}"


@rule(tt.SplatOp, tt.BroadcastOp, tt.ExpandDimsOp, tt.ReshapeOp, tt.TransOp, tt.CatOp, tt.JoinOp, tt.SplitOp)
def keeps_elements(op: Operation, place: Place) -> Flaws:
    yield from same_element(op, op.operands[0].type, op.results[0].type, "source and result")


@rule(tt.SplatOp)
def splat(op: tt.SplatOp, place: Place) -> Flaws:
    if as_tensor(op.src.type) is not None:
        message = f"has an invalid kind of type as its source: it takes a scalar, not {show(op, op.src.type)}"
        yield message if shape_of(op.src.type) else refused(since("3.8"), message)


@rule(tt.UnsplatOp)
def unsplat(op: tt.UnsplatOp, place: Place) -> Flaws:
    if prod(shape := shape_of(op.src.type)) != 1:
        yield f"needs a source tensor of exactly one element, not {extents(shape)}"


@rule(tt.BroadcastOp)
def broadcast(op: tt.BroadcastOp, place: Place) -> Flaws:
    source, result = shape_of(op.src.type), shape_of(op.result.type)
    if len(source) != len(result):
        yield f"must keep the rank, but its source has rank {len(source)} and its result rank {len(result)}"
    for dim, (before, after) in enumerate(zip(source, result)):
        if before not in (1, after):
            yield (
                "can broadcast only a source dimension of 1, "
                f"but dimension {dim} goes from {before} to {after}"
            )
    before, after = encoding_of(op.src.type), encoding_of(op.result.type)
    if before is not None and after is not None and before != after:
        yield refused(until("3.8"), "requires the same encoding for its source and result")
        if layout := layout_of(op.result.type):
            narrowed = layout.resize(source).without_zero_bases("register")
            yield from result_layout(op, op.src.type, narrowed, "broadcast")


@rule(tt.ExpandDimsOp)
def expand_dims(op: tt.ExpandDimsOp, place: Place) -> Flaws:
    axis, shape, encoding = int_of(op.axis), shape_of(op.src.type), encoding_of(op.src.type)
    yield from axis_in_rank(axis, len(shape) + 1)
    yield from result_shape(op.result.type, (*shape[:axis], 1, *shape[axis:]), f"a 1 at axis {axis}")
    yield from all_or_no_encodings(op.src.type, op.result.type)
    if encoding is not None:
        if not isinstance(encoding, Slice) or encoding.dim != axis:
            yield f"needs a source whose encoding is a slice with dim = {axis}, not {show(op, op.src.type)}"
        elif encoding_of(op.result.type) not in (None, encoding.parent):
            yield "needs the parent of its source's slice encoding as the encoding of its result"


@rule(tt.ReshapeOp)
def reshape(op: tt.ReshapeOp, place: Place) -> Flaws:
    source, result = shape_of(op.src.type), shape_of(op.result.type)
    if prod(source) != prod(result):
        yield f"must keep the number of elements, but reshapes {extents(source)} to {extents(result)}"
    yield from all_or_no_encodings(op.src.type, op.result.type)
    if op.allow_reorder is None and (layout := layout_of(op.src.type)):
        yield from result_layout(op, op.result.type, layout.reshape(result), "reshape")


@rule(tt.TransOp)
def transpose(op: tt.TransOp, place: Place) -> Flaws:
    order, shape = ints_of(op.order), shape_of(op.src.type)
    yield from permutation(order, len(shape))
    yield from result_shape(op.result.type, [shape[dim] for dim in order], "the source's, in that order")
    yield from all_or_no_encodings(op.src.type, op.result.type)
    if layout := layout_of(op.src.type):
        yield from result_layout(op, op.result.type, layout.permute(order), "transposed")


@rule(tt.CatOp)
def concatenate(op: tt.CatOp, place: Place) -> Flaws:
    if (count := prod(shape_of(op.result.type))) != (both := 2 * prod(shape_of(op.lhs.type))):
        yield wrong(since("3.8"), f"needs a result with the {both} elements of both operands, not {count}")


def _pairs(op: Operation, joined: Attribute, half: Attribute, why: str) -> Flaws:
    if layout := layout_of(joined):
        pairs = halved(layout, len(layout.shape) - 1)
        if pairs is None:
            yield (
                f"has an incompatible {why} layout: one thread must hold both elements of the last dimension"
            )
        else:
            yield from result_layout(op, half, pairs.reshape(layout.shape[:-1]), why)


@rule(tt.JoinOp)
def join(op: tt.JoinOp, place: Place) -> Flaws:
    yield from result_shape(op.result.type, (*shape_of(op.lhs.type), 2), "the operands' and a 2")
    yield from all_or_no_encodings(op.lhs.type, op.result.type)
    yield from _pairs(op, op.result.type, op.lhs.type, "join")


@rule(tt.SplitOp)
def split(op: tt.SplitOp, place: Place) -> Flaws:
    shape = shape_of(op.src.type)
    if shape[-1:] != (2,):
        yield f"needs a source whose last dimension is 2, not {extents(shape)}"
    yield from result_shape(op.out_lhs.type, shape[:-1], "the source's without its last dimension")
    yield from all_or_no_encodings(op.src.type, op.out_lhs.type)
    yield from _pairs(op, op.src.type, op.out_lhs.type, "split")
    layout = None if isinstance(encoding_of(op.src.type), Blocked) else layout_of(op.src.type)
    if layout and not layout.bases["register"][0][-1]:
        yield refused(only("3.3"), "needs the pairs that it splits in neighbouring registers")


@rule(tt.GatherOp)
def gather(op: tt.GatherOp, place: Place) -> Flaws:
    source, indices, axis = shape_of(op.src.type), shape_of(op.indices.type), int_of(op.axis)
    yield from same_shape(op.indices.type, op.result.type, "the indices and the output")
    if encoding_of(op.indices.type) != encoding_of(op.result.type):
        yield "needs the same encoding for its indices and its output"
    yield from same_element(op, op.src.type, op.result.type, "the input and the output")
    if len(source) != len(indices):
        yield f"needs the same rank for its input and its indices, not {len(source)} and {len(indices)}"
    yield from axis_in_rank(axis, len(source))
    for dim, (size, given) in enumerate(zip(source, indices)):
        if dim != axis and size != given:
            yield f"needs dimension {dim} of its indices to match the input's, {size}, but it is {given}"
