"""Carries out a plan: buffers first, then the descriptors and the tensor maps behind them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Operation

from tritonlite.analysis.memory.families import Families
from tritonlite.analysis.tma import DescribedCopy, Legalized, tma_copies, tma_copy
from tritonlite.analysis.tma.descriptors import DescriptorFamily
from tritonlite.diagnostics import error, record, remark, warning
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.types import DescriptorType, encoding_of
from tritonlite.hardware.tma import SWIZZLE_MODES, swizzle_alignment
from tritonlite.ir.order import Order
from tritonlite.layout.encodings import NvmmaShared, Shape
from tritonlite.layout.queries import tensor_map_of
from tritonlite.passes.editing import (
    Builder,
    erase_dead,
    set_properties,
    set_type,
    swap_operand,
)
from tritonlite.passes.tma.plan import BufferPlan, Plan, groups, plans_for, tile_as
from tritonlite.passes.tma.retyping import Obstacle, as_nvmma
from tritonlite.passes.tma.staging import stage_load, stage_store
from tritonlite.syntax.names import argument_name
from tritonlite.syntax.rules import int_of
from tritonlite.wording import extents

_OUTCOMES = {
    "identical": "the tile is now nvmma_shared with swizzle {swizzle}, and every byte stays where it was",
    "retype": "the buffer and all of its users now have nvmma_shared with swizzle {swizzle}",
    "stage": "the tile goes through a second buffer with swizzle {swizzle}, because {reason}",
    "descriptor": "the descriptor now has the tile's layout, with swizzle {swizzle}",
}


def legalize(module: ModuleOp) -> None:
    families = Families(module)
    copies = tma_copies(module, families)
    # Every plan is made before any is carried out, as staging adds values that `families` does not know.
    plans: list[tuple[Plan, Sequence[DescribedCopy]]] = []
    for group in groups(families, copies):
        flaws = [(copy, *flaw) for copy in group if (flaw := copy.flaw())]
        try:
            plans += plans_for(families, group) if flaws else []
        except Obstacle as obstacle:
            for copy, _, cause in flaws:
                error(copy.op, f"{cause}; the copy cannot be repaired, because {obstacle}")
    _stage([plan for plan, _ in plans], module)
    for plan, group in plans:
        for buffer in plan.buffers:
            _retype_buffer(buffer, plan.target)
        _retype_descriptors(plan, group)
    for function in families.functions.values():
        exits = [block.last_op for block in function.body.blocks if isinstance(block.last_op, tt.ReturnOp)]
        outputs = exits[0].operand_types if exits else function.function_type.outputs.data
        inputs = [value.type for value in function.arguments]
        function.function_type = FunctionType.from_lists(inputs, outputs)


def _stage(plans: Sequence[Plan], module: ModuleOp) -> None:
    """In program order, so that an expectation ends up after the last of its staged loads."""
    buffers = [(plan, buffer) for plan in plans for buffer in plan.buffers if buffer.strategy == "stage"]
    staged = [(copy, plan, buffer) for plan, buffer in buffers for copy in buffer.copies]
    if not staged:
        return
    order = Order(module).start
    for copy, plan, buffer in sorted(staged, key=lambda entry: order[entry[0].op]):
        encoding = as_nvmma(plan.target, copy.encoding, len(copy.shape))
        if expect := buffer.expectations.get(copy.op):
            stage_load(copy, encoding, expect, expected_first=order[expect] < order[copy.op])
        else:
            stage_store(copy, encoding)


def _retype_buffer(buffer: BufferPlan, target: NvmmaShared) -> None:
    for value, type in buffer.types.items():
        set_type(value, type)
    if buffer.strategy == "identical" and not buffer.types:
        for copy in buffer.copies:
            view = Builder(copy.op).make(
                ttg.MemDescReinterpretOp, src=copy.tile, result=tile_as(copy, target)
            )
            swap_operand(copy.op, copy.tile, view)
    needed = swizzle_alignment(target.swizzle_bytes)
    for alloc in buffer.allocations:
        # Without the attribute, an allocation is aligned as its own layout asks.
        if int_of(alloc.alignment, needed if alloc.result in buffer.types else 0) < needed:
            set_properties(alloc, alignment=needed)


def _retype_descriptors(plan: Plan, group: Sequence[DescribedCopy]) -> None:
    changed: dict[DescriptorFamily, bool] = {}
    for copy in group:
        if copy.source not in changed:
            changed[copy.source] = _retype_descriptor(copy, plan.target)
    for buffer in plan.buffers:
        for copy in buffer.copies:
            if buffer.strategy != "descriptor" or changed[copy.source]:
                record(copy.op, Legalized(buffer.strategy))
                outcome = _OUTCOMES[buffer.strategy]
                remark(copy.op, outcome.format(swizzle=plan.target.swizzle_bytes, reason=buffer.reason))


def _retype_descriptor(copy: DescribedCopy, target: NvmmaShared) -> bool:
    """Returns whether a type changed."""
    source, changed = copy.source, False
    for value in source.values:
        old = encoding_of(value.type)
        stated = old and tensor_map_of(old)
        if isinstance(value.type, DescriptorType) and stated != tensor_map_of(target):
            encoding = as_nvmma(target, old or copy.encoding, len(value.type.shape))
            set_type(value, value.type.of(value.type.shape, value.type.element_type, encoding))
            changed = True
    rewritten = tma_copy(copy.op)
    box = rewritten and rewritten.box or ()
    for create in source.builders:
        _rebuild(create, box, target)
    for name in map(argument_name, source.arguments if changed else ()):
        warning(
            copy.op,
            f"the layout of the host descriptor %{name} changed: its tensor map must now have a "
            f"{extents(box)} box and swizzle {target.swizzle_bytes}",
            fix="give its type this layout, since Triton builds no map for the one that it had",
        )
    return changed


def _rebuild(create: CreateTensormapOp, box: Shape, target: NvmmaShared) -> None:
    set_properties(create, swizzle_mode=SWIZZLE_MODES.index(target.swizzle_bytes))
    for position, (old, extent) in enumerate(zip(tuple(create.box_dim), reversed(box)), start=2):
        if arith.constant_value(old) != extent:
            create.operands[position] = Builder(create).constant(extent)
            erase_dead([old.owner] if isinstance(old.owner, Operation) else [])
