"""Tensor memory rules. Triton checks none of them when it compiles."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.views import is_view
from tritonlite.analysis.tmem.placement import TO_SAVE_COLUMNS
from tritonlite.analysis.tmem.search import pack
from tritonlite.analysis.tmem.sizes import in_tmem, size_of, tmem_encoding
from tritonlite.analysis.tmem.slices import objection, slice_of
from tritonlite.analysis.tmem.usage import Usage, tmem_usage
from tritonlite.checks.rule import Rule
from tritonlite.diagnostics import TritonliteError, emit
from tritonlite.dialects import tt, ttng
from tritonlite.dialects.types import memdesc
from tritonlite.hardware.tmem import HALF_ROWS, UPPER_HALF_ROW
from tritonlite.layout.encodings import TensorMemory
from tritonlite.release import Release
from tritonlite.syntax.source import candidates_of, release_of

BUDGET = Rule("tmem-budget", TO_SAVE_COLUMNS)
"""The kernel needs more TMEM columns than the target has. Triton compiles it, and fails when it is loaded."""
OVERLAP = Rule("tmem-overlap", "run --tmem-pack, which places the two apart")
"""The release's allocator loses sight of a buffer that is still in use, and gives its columns to another."""
REALLOCATED = Rule("tmem-reallocated", "allocate a multi-buffer before the loop, and index it")
"""A loop allocates a buffer again while it still uses the last one. Both have the same address."""
LANES = Rule("tmem-lanes", "give A and the accumulator one 64-row block each, or take the same half of each")
"""An MMA with blockM = 64 has its A operand on other lanes than its accumulator."""
SLICE = Rule("tmem-slice", "slice on the boundaries of the layout's blocks")
"""The release cannot address a TMEM slice, or addresses other elements than the ones that it names."""


def check(function: tt.FuncOp) -> None:
    try:
        for op in function.walk():
            if isinstance(op, ttng.TMEMSubSliceOp):
                _check_slice(op)
            elif isinstance(op, ttng.AnyGen5MMA) and in_tmem(op.a.type) and in_tmem(op.d.type):
                _check_lanes(op)
        if usage := tmem_usage(function):
            _check_budget(usage)
            _check_overlap(usage)
    except TritonliteError as failure:  # a type or a pool with no size must not stop the other areas
        for diagnostic in failure.diagnostics:
            emit(diagnostic)


def _check_slice(op: ttng.TMEMSubSliceOp) -> None:
    if found := objection(slice_of(op), release_of(op)):
        SLICE.report(op, found[0], certain=found[1])


def _check_lanes(op: ttng.AnyGen5MMA) -> None:
    encoding = tmem_encoding(memdesc(op.a), op)
    if not isinstance(encoding, TensorMemory) or encoding.block_m != HALF_ROWS or encoding.two_ctas:
        return
    a, d = _first_lane(op.a), _first_lane(op.d)
    if a is not None and d is not None and a != d:
        LANES.report(op, f"the A operand starts at lane {a} and the accumulator at lane {d}")
    elif size_of(memdesc(op.a), op).rows != size_of(memdesc(op.d), op).rows:
        cause = "one of A and the accumulator has blocks on both halves of the lanes, and the other on one"
        LANES.report(op, cause, certain=False)


def _first_lane(value: SSAValue) -> int | None:
    """Relative to its allocation, which Triton puts on the same lanes for both operands."""
    row = 0
    while isinstance(view := value.owner, Operation) and is_view(view):
        if isinstance(view, ttng.TMEMSubSliceOp):
            part = slice_of(view)
            if part.refusal(release_of(view)):
                return None
            row += part.address(release_of(view)).row
        value = view.operands[0]
    return row & UPPER_HALF_ROW if isinstance(value.owner, ttng.TMEMAllocOp) else None


def _check_budget(usage: Usage) -> None:
    placement = usage.stock(release_of(usage.function)).placement
    if placement.fits:
        return
    fix = None
    if placement.lower_bound <= placement.capacity:
        packed = pack(usage.problem(usage.buffers.items(whole_tiles=True), usage.may_be_live)).columns
        fix = f"run --tmem-pack, which finds {packed} columns" if packed <= placement.capacity else None
    BUDGET.report(placement.peak_op, placement.overflow(), fix=fix)


def _check_overlap(usage: Usage) -> None:
    """Certain in the module's release, and possible in the others that its text fits."""
    buffers, candidates = usage.buffers.all, candidates_of(usage.function)
    for release in (release for release in reversed(Release) if release in candidates):
        clobbers = usage.stock(release).clobbers
        for clobber in clobbers:
            victim = buffers[clobber.victim]
            notes = [(victim.op, f"%{victim.name} is allocated here")]
            certain = clobber.certain and release is release_of(usage.function)
            OVERLAP.report(clobber.op, usage.describe(clobber, release), certain=certain, notes=notes)
        if clobbers:
            break
    for index, user in usage.outlived.items():
        cause = f"this may use an earlier iteration's %{buffers[index].name}, which was allocated again"
        REALLOCATED.report(user, cause, certain=False)
