"""What a kernel's IR says about running it again: which buffers it touches, and how it orders its sums."""

from __future__ import annotations

import re
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.traits import MemoryEffectKind

from tritonlite.analysis.programs import may_wait_for_another
from tritonlite.analysis.threads import sees_its_layout
from tritonlite.analysis.values.aliases import pointers_behind
from tritonlite.analysis.values.sum_order import reduction_order
from tritonlite.dialects import tt
from tritonlite.dialects.traits import GLOBAL, effects_of, memory_of
from tritonlite.dialects.types import encoding_of
from tritonlite.hook.tuning.launch import NotTunable
from tritonlite.ir.flow import Links, functions

_ONLY_ORDERS_GRIDS = re.compile(r"\s*griddepcontrol\.\w+;\s*(//.*)?")


@dataclass(frozen=True)
class Reach:
    """`read` and `written` are indices among the kernel's arguments that are pointers or descriptors."""

    pointers: int
    read: frozenset[int]
    written: frozenset[int]
    knows_its_warps: bool


def reach_of(ttir: ModuleOp) -> Reach:
    """Raises `NotTunable` unless a run on copies of the written buffers leaves the program alone."""
    (kernel,) = (each for each in functions(ttir) if each.sym_visibility in (None, StringAttr("public")))
    ops = list(ttir.walk())
    if any(map(may_wait_for_another, ops)):
        raise NotTunable("it may wait for another program")
    pointers = [argument for argument in kernel.body.blocks[0].args if _points(argument)]
    links = Links(ops)
    touched = {MemoryEffectKind.READ: set[SSAValue](), MemoryEffectKind.WRITE: set[SSAValue]()}
    for op in (op for op in ops if not op.regions):
        if why := _why_not_repeatable(op):
            raise NotTunable(why)
        for effect in effects_of(op) or ():
            if effect.resource == GLOBAL and isinstance(effect.value, SSAValue) and effect.kind in touched:
                touched[effect.kind].update(pointers_behind([effect.value], links))
    read, written = (
        frozenset(at for at, each in enumerate(pointers) if each in values) for values in touched.values()
    )
    return Reach(len(pointers), read, written, any(map(sees_its_layout, ops)))


def _points(value: SSAValue) -> bool:
    return memory_of(value.type) == GLOBAL


def _why_not_repeatable(op: Operation) -> str | None:
    if isinstance(op, tt.IntToPtrOp) or (isinstance(op, tt.LoadOp) and _points(op.result)):
        return "it follows addresses that are not among its arguments"
    if isinstance(op, tt.PrintOp):
        return "it prints"
    is_harmless = isinstance(op, tt.GridDependencyWaitOp) or (
        isinstance(op, tt.ElementwiseInlineAsmOp) and _ONLY_ORDERS_GRIDS.fullmatch(op.asm_string.data)
    )
    takes_address = isinstance(op, tt.ElementwiseInlineAsmOp | tt.ExternElementwiseOp) and any(
        map(_points, op.operands)
    )
    if (effects_of(op) is None and not is_harmless) or takes_address:
        return f"its {op.name} may touch any memory"
    return None


def order_of_sums(ttgir: ModuleOp) -> set[object]:
    """Equal for two layouts of one kernel if they add in the same order. Equal outputs may be luck."""
    order: set[object] = set()
    for op in ttgir.walk():
        if op.name in ("tt.dot", "ttng.warp_group_dot"):
            order.add((op.location, op.name, getattr(encoding_of(op.operands[0].type), "k_width", None)))
        elif (along := reduction_order(op)) is not None:
            order.add((op.location, along))
    return order
