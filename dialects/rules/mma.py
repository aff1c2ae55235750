"""The rules of WGMMA and tcgen05 dots that Triton itself verifies. `check` has the hardware's others."""

from __future__ import annotations

from xdsl.dialects.builtin import AnyFloat, bf16, f16, f32, i8, i32
from xdsl.ir import Attribute, Operation

from tritonlite.dialects import ttng
from tritonlite.dialects.enums import PackedArithKind, ScaleDotElemType
from tritonlite.dialects.rules.barriers import barrier_type, one_per_cta
from tritonlite.dialects.rules.base import (
    LATEST,
    Flaws,
    Place,
    context_rule,
    left_to,
    refused,
    rule,
    show,
    wrong,
)
from tritonlite.dialects.rules.dots import MMA_ELEMENTS, dot_ranks, dot_shapes, unpacked
from tritonlite.dialects.rules.tmem import token_pair
from tritonlite.dialects.tt import FuncOp
from tritonlite.dialects.ttng.tma import TMAOp
from tritonlite.dialects.types import as_tensor, bits_of, element_of, encoding_of, memdesc, shape_of
from tritonlite.layout.encodings import (
    DotOperand,
    NvidiaMma,
    NvmmaShared,
    SharedLinear,
    SwizzledShared,
    TensorMemory,
)
from tritonlite.layout.queries import cta_splits, rank_of, shape_per_cta
from tritonlite.release import only, since
from tritonlite.release.spelling import FB
from tritonlite.syntax.nesting import enclosing
from tritonlite.syntax.rules import int_of
from tritonlite.wording import counted

_MATRIX_ENCODINGS = NvmmaShared | SharedLinear | SwizzledShared
"""`swizzled_operands` judges the last."""


@rule(ttng.WarpGroupDotOp)
def warp_group_dot(op: ttng.WarpGroupDotOp, place: Place) -> Flaws:
    types = op.operand_types[:3]
    yield from dot_ranks(op)
    yield from dot_shapes(shape_of(types[0]), shape_of(types[1]), shape_of(types[2]))
    a, b, result = map(encoding_of, types)
    if None in (a, b, result) and any("tlx." in show(op, type) for type in types):
        return
    if not isinstance(result, NvidiaMma) or result.version_major != 3:
        yield "needs a result layout that is Hopper's: nvidia_mma with versionMajor = 3"
        return
    in_registers = isinstance(a, DotOperand) and a.op_idx == 0 and isinstance(a.parent, NvidiaMma)
    if not (in_registers if as_tensor(types[0]) is not None else isinstance(a, _MATRIX_ENCODINGS)):
        yield "needs an A operand with an nvmma_shared layout, or a dot_op layout of an nvidia_mma parent"
    if not isinstance(b, _MATRIX_ENCODINGS):
        yield "needs a B operand with an nvmma_shared layout"
    if place.warps and place.warps % 4:
        yield wrong(
            since("3.5"), f"runs on warp groups, so num_warps must be divisible by 4, not {place.warps}"
        )
    tile = shape_per_cta(result, shape_of(types[2]))
    if len(tile) != 2:
        yield "needs a 2D result"
    for name, size, unit in ("M", tile[0], 64), ("N", tile[1], 8):
        if size % unit:
            yield wrong(
                since("3.5"), f"needs a result whose {name} dimension is divisible by {unit}, not {size}"
            )
    yield from _warp_group_elements(op)
    if isinstance(a, DotOperand) and a.k_width != (width := 32 // bits_of(types[0])):
        yield wrong(
            since("3.6"), f"needs a kWidth of {width} for an in-register LHS operand, not {a.k_width}"
        )


def _warp_group_elements(op: ttng.WarpGroupDotOp) -> Flaws:
    names = [str(element_of(type)) for type in op.operand_types[:2]]
    if not set(names) <= set(MMA_ELEMENTS):
        yield wrong(since("3.5"), f"has an unsupported MMA version for operands of {' and '.join(names)}")
    imprecise = int_of(op.max_num_imprecise_acc)
    if names[0] in ("f8E4M3FN", "f8E5M2") and element_of(op.c.type) == f32 and imprecise < 32:
        yield wrong(
            since("3.5"),
            f"accumulates fp8 in f32, so maxNumImpreciseAcc must be at least 32, not {imprecise}",
        )


@context_rule(ttng.WarpGroupDotOp, ttng.TCGen5MMAOp)
def swizzled_operands(op: Operation, place: Place) -> Flaws:
    """`tma-legalize` gives such an operand another layout, if a TMA copy fills it."""
    for name, value in zip("AB", op.operands):
        if isinstance(encoding_of(value.type), SwizzledShared):
            releases = since("3.5" if isinstance(op, ttng.WarpGroupDotOp) else "3.6")
            message = f"needs its {name} operand to have an nvmma_shared layout"
            copies = (inner for inner in (enclosing(op, FuncOp) or op).walk() if isinstance(inner, TMAOp))
            tiles = (tile for copy in copies for tile in copy.operand_types if bits_of(tile) != 64)
            filled = any(isinstance(encoding_of(tile), SwizzledShared) for tile in tiles)
            yield left_to("tma-legalize", releases, message) if filled else wrong(releases, message)


@rule(ttng.WarpGroupDotWaitOp)
def warp_group_wait(op: ttng.WarpGroupDotWaitOp, place: Place) -> Flaws:
    if not op.inputs:
        yield "must wait on at least one value"
    if int_of(op.pendings) < 0:
        yield "needs a pendings that is not negative"


@rule(ttng.TCGen5MMAOp, ttng.TCGen5MMAScaledOp)
def completion(op: ttng.AnyGen5MMA, place: Place) -> Flaws:
    yield from dot_ranks(op)
    yield from token_pair(op.acc_dep, op.token)
    if len(op.barrier_preds) != len(op.barriers):
        message = (
            f"has {counted(len(op.barriers), 'barrier')} but {len(op.barrier_preds)} predicates for them"
        )
        yield message if op.barrier_preds else refused(since("3.4"), message)
    if op.barriers and op.is_async is None:
        yield refused(since("3.5"), "is synchronous (it lacks is_async), so it cannot have a barrier")
    for barrier in op.barriers:
        if len(shape_of(barrier.type)) == 1:
            for found in barrier_type(op, barrier, place):
                if isinstance(found, str):
                    yield refused(since("3.8"), found)
            yield from one_per_cta(barrier, "completion")


def _kind(element: Attribute) -> tuple[str, tuple[Attribute, ...]] | None:
    """The tcgen05 kind of an operand, and the accumulators that go with it."""
    if isinstance(element, AnyFloat) and element.bitwidth <= 8:
        return "f8f6f4", (f16, f32)
    kinds: dict[Attribute, tuple[str, tuple[Attribute, ...]]] = {
        f32: ("tf32", (f32,)),
        f16: ("f16", (f16, f32)),
        bf16: ("f16", (f32,)),
        i8: ("i8", (i32,)),
    }
    return kinds.get(element)


@rule(ttng.TCGen5MMAOp)
def gen5_types(op: ttng.TCGen5MMAOp, place: Place) -> Flaws:
    a, b, d = map(element_of, op.operand_types[:3])
    first, second = _kind(a), _kind(b)
    if first is None or second is None:
        side, element = ("LHS", a) if first is None else ("RHS", b)
        yield wrong(since("3.6"), f"has the unsupported {side} operand dtype {show(op, element)}")
    elif first[0] != second[0]:
        yield wrong(since("3.6"), f"needs LHS and RHS dtypes of one kind, not {first[0]} and {second[0]}")
    elif d not in (allowed := [each for each in first[1] if each in second[1]]):
        yield wrong(
            since("3.6"),
            f"has the unsupported accumulator dtype {show(op, d)}: operands of {a} and {b} "
            f"accumulate in {' or '.join(map(str, allowed))}",
        )


@rule(ttng.TCGen5MMAOp)
def gen5_dot(op: ttng.TCGen5MMAOp, place: Place) -> Flaws:
    a, b, d = map(memdesc, op.operands[:3])
    yield from dot_shapes(a.shape, b.shape, d.shape, op.two_ctas is not None)
    if len(a.shape) != 2:
        yield wrong(LATEST, "needs operands of rank 2")
    left, right, result = map(encoding_of, (a, b, d))
    if not isinstance(left, _MATRIX_ENCODINGS | TensorMemory | None):
        yield refused(since("3.6"), "needs an LHS operand with an nvmma_shared or a tensor memory encoding")
    if not isinstance(right, _MATRIX_ENCODINGS | None):
        yield refused(since("3.6"), "needs an RHS operand with an nvmma_shared encoding")
    if isinstance(left, TensorMemory) and left.col_stride != 1:
        yield wrong(
            since("3.6"), f"needs colStride = 1 for an LHS operand in tensor memory, not {left.col_stride}"
        )
    if isinstance(left, TensorMemory) and left.fp4_padded:
        yield "takes no fp4Padded LHS operand; only the scaled MMA does"
    if not isinstance(result, TensorMemory | None):
        yield "needs an accumulator with a tensor memory encoding"
    if isinstance(result, TensorMemory):
        if result.stride(bits_of(d)) * bits_of(d) != 32:
            yield refused(since("3.6"), f"needs colStride = {32 // bits_of(d)} for its accumulator")
        if min(result.block_n, shape_per_cta(result, d.shape)[-1]) > 256:
            yield wrong(since("3.7"), "needs an accumulator whose block size along N is at most 256")


@rule(ttng.TCGen5MMAOp)
def gen5_ctas(op: ttng.TCGen5MMAOp, place: Place) -> Flaws:
    left, right, result = (encoding_of(type) for type in op.operand_types[:3])
    for name, encoding, k in ("LHS", left, -1), ("RHS", right, -2):
        if encoding is not None and rank_of(encoding) >= 2 and cta_splits(encoding)[k] > 1:
            yield refused(since("3.7") - FB, f"cannot have its {name} operand split between CTAs along K")
    if op.two_ctas is not None and left is not None and rank_of(left) == 2 and cta_splits(left)[0] < 2:
        yield refused(
            since("3.6") - FB, "has two_ctas, so its LHS operand must be split between CTAs along M"
        )
    if isinstance(result, TensorMemory) and result.two_ctas != (op.two_ctas is not None):
        yield refused(
            since("3.7") - FB, "needs twoCTAs on its accumulator's encoding if and only if it has two_ctas"
        )


@rule(ttng.TCGen5MMAScaledOp)
def gen5_scaled_dot(op: ttng.TCGen5MMAScaledOp, place: Place) -> Flaws:
    a, b, d = map(memdesc, op.operands[:3])
    left, right, result = map(encoding_of, (a, b, d))
    a_axis = -2 if isinstance(left, NvmmaShared) and left.transposed else -1
    b_axis = -1 if isinstance(right, NvmmaShared) and not right.transposed else -2
    formats = int_of(op.a_type), int_of(op.b_type)
    shapes = unpacked(a.shape, formats[0], a_axis), unpacked(b.shape, formats[1], b_axis)
    for message in dot_shapes(*shapes, d.shape, op.two_ctas is not None):
        yield refused(since("3.4"), str(message))
    halves = [format in (ScaleDotElemType.BF16, ScaleDotElemType.FP16) for format in formats]
    if d.element_type not in (f16, f32):
        yield wrong(since("3.6"), f"has the unsupported accumulator dtype {show(op, d.element_type)}")
    if isinstance(left, TensorMemory) and formats[0] == ScaleDotElemType.E2M1 and a.element_type != i8:
        yield refused(since("3.8"), "needs i8 storage for an e2m1 LHS operand in tensor memory")
    if halves[0] != halves[1]:
        yield wrong(since("3.6"), "needs LHS and RHS dtypes of one kind")
    if not isinstance(result, TensorMemory | None):
        yield "needs an accumulator with a tensor memory encoding"
    if isinstance(result, TensorMemory) and result.block_m != 128:
        yield refused(since("3.7"), f"supports only blockM = 128 for its accumulator, not {result.block_m}")


@rule(ttng.TCGen5CommitOp)
def commit(op: ttng.TCGen5CommitOp, place: Place) -> Flaws:
    if len(op.descs) > 2:
        message = f"has too many descriptors: {len(op.descs)}"
        yield message if len(op.descs) > 4 else refused(only("3.7", "3.7+fb"), message)


@rule(ttng.PackedArithOp)
def packed_arithmetic(op: ttng.PackedArithOp, place: Place) -> Flaws:
    if len(op.args) != (wanted := 3 if int_of(op.op_kind) == PackedArithKind.FMA else 2):
        yield f"takes {wanted} operands for this operation, not {len(op.args)}"
    if encoding_of(op.result.type) is None:
        yield "requires a distributed layout on its result"
