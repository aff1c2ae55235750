"""Tiles that take a needless or a slow way through shared memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation, SSAValue

from tritonlite.advice.finding import SlowRule, Waste, Work
from tritonlite.advice.names import tile_of
from tritonlite.advice.operands import operands_fed_by
from tritonlite.advice.profile import AnyDot, Profile
from tritonlite.analysis.memory.registers import register_layout, registers_per_thread, tensor_and_buffer
from tritonlite.analysis.memory.shared_scratch import scratch_bytes
from tritonlite.analysis.memory.views import view_root
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.traits import Elementwise, class_has, memory_of
from tritonlite.dialects.types import bits_of, element_of, encoding_of, memdesc, shape_of
from tritonlite.graphs import reached
from tritonlite.hardware.throughput import BARRIER_LATENCY
from tritonlite.ir.nesting import loop_of
from tritonlite.layout.banks import widest_vector
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import Blocked, DotOperand, NvidiaMma, SharedEncoding
from tritonlite.layout.linear import OFFSET
from tritonlite.layout.queries import k_axis

_SMALLEST_TILE = 512
"""Fewer elements are scales or indices, whose conversion hides behind the rest of a trip."""
_FEWEST_WAYS = 4

K_MAJOR_FIX = (
    "store the matrix K-major, with K contiguous: for a B of shape (K, N), pass b.t().contiguous().t(), and "
    "index it with that stride"
)


def wastes(profile: Profile) -> Iterator[Waste]:
    for op in profile.ops:
        if isinstance(op, ttg.ConvertLayoutOp) and loop_of(op):
            yield from _conversion(profile, op)
        elif isinstance(op, ttg.AsyncCopyGlobalToLocalOp) and loop_of(op):
            yield from _transposing_copy(profile, op)
        elif op in profile.moves and (sides := tensor_and_buffer(op)):
            found = _transpose(profile, op, sides[0]) or _unpacked_b(profile, op, *sides)
            yield from filter(None, [found or _conflicts(profile, op, sides[0])])


def _neighbours(value: SSAValue) -> list[Operation]:
    """The ops that make and use it, apart from elementwise ones."""

    def beside(value: SSAValue) -> Iterator[SSAValue]:
        for op in (value.owner, *(use.operation for use in value.uses)):
            if isinstance(op, Operation) and class_has(op.__class__, Elementwise):
                yield from (*op.operands, *op.results)

    values = reached([value], beside)
    found = (op for value in values for op in (value.owner, *(use.operation for use in value.uses)))
    return [op for op in found if isinstance(op, Operation)]


def _conversion(profile: Profile, op: ttg.ConvertLayoutOp) -> Iterator[Waste]:
    if not scratch_bytes(op) or prod(shape_of(op.src.type)) < _SMALLEST_TILE:
        return
    before, after = _neighbours(op.src), _neighbours(op.result)
    is_from_dot = isinstance(encoding_of(op.src.type), NvidiaMma) or any(
        isinstance(each, ttng.TMEMLoadOp) for each in before
    )
    if is_from_dot and any(isinstance(each, tt.StoreOp | tt.AtomicRMWOp) for each in after):
        return  # a result is stored in a coalesced layout, which repays the conversion
    saved = Work.total([profile.work(op), profile.stall(2 * BARRIER_LATENCY)]).times(profile.runs(op))
    way = "goes through shared memory, between two barriers, on every trip"
    if any(isinstance(each, tt.TransOp) for each in (*before, *after)):
        fix = "load the tile in the order that it is used in, or transpose once, outside the loop"
        yield Waste(SlowRule.TRANSPOSE, op, f"a transposed {tile_of(op.src)} {way}", fix, saved)
        return
    if memory_of(op.src.type):
        fix = "compute the pointers anew in each trip, from a scalar offset, and do not carry them"
    elif any(isinstance(each, tt.ReshapeOp | tt.JoinOp | tt.SplitOp) for each in before):
        fix = (
            "move tl.reshape, tl.join, tl.split and tl.interleave out of the loop, or use a dot for each part"
        )
    elif is_from_dot:
        fix = "use as many warps as the tile has rows over 16 (num_warps), so that both dots divide it alike"
    elif operands_fed_by(op.result):
        fix = "apply scales that do not change along K to the dot's result, and not to its operand"
    elif any(isinstance(each, tt.LoadOp) for each in before) and not isinstance(
        encoding_of(op.result.type), Blocked
    ):
        fix = "load that tile outside the loop, or as a vector that is broadcast where it is used"
    else:
        fix = "make the tiles that the loop combines contiguous along the same dimension"
    fix += "; in Gluon, keep one layout in the loop, and call convert_layout before or after it"
    yield Waste(
        SlowRule.LAYOUT_CONVERSION, op, f"a {tile_of(op.src)} changes its layout: it {way}", fix, saved
    )


def transposes(profile: Profile, op: Operation) -> bool:
    """Whether it moves a dot's operand element by element, because K is contiguous on one side only."""
    move, sides = profile.moves.get(op), tensor_and_buffer(op)
    if move is None or sides is None or move.access.vector_elements > 1 or bits_of(move.tensor) == 16:
        return False  # the hardware transposes 16-bit operands
    tensor, buffer = sides
    if isinstance(held := encoding_of(tensor.type), DotOperand):
        return isinstance(held.parent, NvidiaMma) and _runs_across(buffer, k_axis(held))
    run, axis = widest_vector(register_layout(tensor.type), bits_of(tensor.type))
    # Words of packed weights are no operand yet, and their order is the format's.
    is_operand = any(bits_of(fed.type) >= bits_of(tensor.type) for _, fed in operands_fed_by(buffer))
    return run > 1 and _runs_across(buffer, axis) and is_operand


def _transpose(profile: Profile, op: Operation, tensor: SSAValue) -> Waste | None:
    if not loop_of(op) or not transposes(profile, op):
        return None
    fed = operands_fed_by(op.dst if isinstance(op, ttg.LocalStoreOp) else op.results[0])
    cause = _transposed(
        fed, profile.moves[op].access.vector_bytes, is_pipelined=not isinstance(tensor.owner, tt.LoadOp)
    )
    saved = profile.work(op).less(profile.moved(op, registers_per_thread(tensor)))
    return Waste(SlowRule.TRANSPOSE, op, cause, K_MAJOR_FIX, saved.times(profile.runs(op)))


def _transposing_copy(profile: Profile, op: ttg.AsyncCopyGlobalToLocalOp) -> Iterator[Waste]:
    access, buffer = profile.addresses.accesses.get(op), view_root(op.dst)
    if not access or not access.landing or access.held == 1 or not _runs_across(op.dst, access.axis):
        return
    fed = [(dot, tile) for dot in profile.dots for tile in (dot.a, dot.b) if view_root(tile) is buffer]
    saved = access.work.less(access.requests(access.held)).times(profile.runs(op))
    yield Waste(
        SlowRule.TRANSPOSE, op, _transposed(fed, access.vector_bytes, is_pipelined=True), K_MAJOR_FIX, saved
    )


def _runs_across(buffer: SSAValue, axis: int) -> bool:
    """Whether neighbouring elements of its memory lie along another axis."""
    stored = encoding_of(buffer.type)
    assert isinstance(stored, SharedEncoding)
    return any(
        not step[axis] for step in linear_layout(stored, memdesc(buffer).alloc_shape).bases[OFFSET][:1]
    )


def _transposed(fed: Sequence[tuple[AnyDot, SSAValue]], size: int, *, is_pipelined: bool) -> str:
    pace = "byte by byte" if size == 1 else f"{size} bytes at a time"
    how = f"is transposed {pace} on each trip" + ("" if is_pipelined else ", and is not pipelined")
    for dot, operand in fed:
        element = str(element_of(operand.type))
        kind = "fp8" if element.startswith("f8") else {"f32": "tf32", "i8": "int8"}.get(element, element)
        instruction = {tt.DotOp.name: "mma.sync", ttng.WarpGroupDotOp.name: "wgmma"}.get(
            dot.name, "tcgen05.mma"
        )
        return f"{'B' if operand is dot.b else 'A'} {how}, because {kind} {instruction} needs it K-major"
    return f"this tile {how}, because its buffer is contiguous along another dimension"


def _unpacked_b(profile: Profile, op: Operation, tensor: SSAValue, buffer: SSAValue) -> Waste | None:
    """wgmma takes A from registers, and B only from shared memory."""
    if isinstance(op, ttg.LocalLoadOp) or not (loop := loop_of(op)):
        return None
    if not any(isinstance(dot, ttng.WarpGroupDotOp) and fed is dot.b for dot, fed in operands_fed_by(buffer)):
        return None

    def made_from(value: SSAValue) -> Iterator[SSAValue]:
        maker = value.owner
        if isinstance(maker, Operation) and loop_of(maker) is loop and not _is_read(value):
            yield from () if isinstance(maker, ttng.WarpGroupDotOp) else maker.operands

    def is_packed(value: SSAValue) -> bool:
        is_narrower = bits_of(value.type) < bits_of(tensor.type)
        is_integer = [isinstance(element_of(each.type), IntegerType) for each in (value, tensor)]
        return len(shape_of(value.type)) > 1 and (is_narrower or is_integer == [True, False])

    if not any(_is_read(value) and is_packed(value) for value in reached([tensor], made_from)):
        return None
    # The dot waits for the store, and the next store for the dot, so nothing overlaps.
    stall = profile.stall(2 * BARRIER_LATENCY + profile.work(op).l1)
    return Waste(
        SlowRule.LAYOUT_CONVERSION,
        op,
        f"B, a {tile_of(tensor)}, is unpacked in registers and goes back to shared memory on every trip",
        "make the weights the left operand, as in tl.dot(w.T, x.T), which wgmma takes from registers. "
        "tritonlite.hook.enable() does so, and replaces Triton's code for it, which is slow and can race",
        Work.total([profile.work(op), stall]).times(profile.runs(op)),
    )


def _is_read(value: SSAValue) -> bool:
    return isinstance(value.owner, tt.LoadOp | ttg.LocalLoadOp)


def _conflicts(profile: Profile, op: Operation, tensor: SSAValue) -> Waste | None:
    if (access := profile.moves[op].access).ways < _FEWEST_WAYS:
        return None
    verb = "read from" if isinstance(op, ttg.LocalLoadOp) else "written to"
    return Waste(
        SlowRule.BANK_CONFLICTS,
        op,
        f"a {tile_of(tensor)} is {verb} shared memory with {access.ways}-way bank conflicts",
        "in Gluon, swizzle the buffer: NVMMASharedLayout.get_default_for, or a SwizzledSharedLayout with "
        f"vec={access.vector_elements} and a larger max_phase; "
        "Triton picks the swizzle itself, so store a dot's operand K-major, or try other block sizes",
        Work(l1=profile.work(op).l1 * (1 - 1 / access.ways) * profile.runs(op)),
    )
