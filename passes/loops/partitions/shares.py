"""Copies what one partition needs of a kernel: all of some tensors, and of others only its own rows.

The need runs backwards from the partition's stores, dots and barriers. Each tensor is wanted whole, or cut
along the axis that ends up as the dots' rows. One tensor may be wanted in several ways, as `arange(128)` is
for rows and for columns, and is then computed once in each.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue

from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.traits import Elementwise, class_has
from tritonlite.dialects.types import ASYNC_TOKEN, MemDescType, as_tensor, shape_of, tensor_type
from tritonlite.graphs import reached
from tritonlite.ir.nesting import op_of
from tritonlite.ir.slices import used_by
from tritonlite.passes.editing import Builder, copy_of
from tritonlite.passes.loops.rounding import fusion_of, hide_from_masks, require_fusion
from tritonlite.passes.loops.schedule import Unschedulable
from tritonlite.passes.wgmma.rules import sliceable_layout
from tritonlite.sync.running_dots import Dot, Wait
from tritonlite.syntax.constants import SplatAttr
from tritonlite.syntax.rules import int_of, ints_of

Axis = int | None
"""Along which a value is cut, or None for all of it."""
Need = tuple[SSAValue | Operation, Axis]

_SAME_AXIS = (
    tt.LoadOp | tt.StoreOp | tt.AtomicRMWOp | tt.JoinOp | tt.SplitOp | tt.SplatOp | tt.MakeRangeOp
    | ttg.ConvertLayoutOp | ttg.LocalLoadOp | ttg.LocalStoreOp | ttg.LocalAllocOp
    | arith.ConstantOp | arith.SelectOp
)  # fmt: skip


class Needs:
    """Of a partition that runs `roots`. It makes the ops that `is_copied`, and is given the rest."""

    def __init__(self, roots: Iterable[Need], is_copied: Callable[[Operation], bool], parts: int) -> None:
        self._is_copied, self.parts = is_copied, parts
        self.axes = defaultdict[SSAValue | Operation, list[Axis]](list)
        for needed, axis in reached(roots, self._behind):
            self.axes[needed].append(axis)

    def is_given(self, value: SSAValue) -> bool:
        return not self._is_copied(op_of(value))

    def is_sliced(self, value: SSAValue, axis: Axis) -> bool:
        """It is a slice of a whole buffer, and not a buffer of the partition's own."""
        op = value.owner
        while isinstance(op, ttg.MemDescTransOp):
            op = op.src.owner
        is_own = isinstance(op, ttg.LocalAllocOp) and op.src is not None and self._is_copied(op)
        return axis is not None and isinstance(value.type, MemDescType) and not is_own

    def _behind(self, need: Need) -> Iterator[Need]:
        needed, axis = need
        if isinstance(needed, Operation):
            holder = needed.parent_op()
            if holder is not None and self._is_copied(holder):
                yield holder, None
            yield from self.operands_of(needed, axis)
        elif self.is_sliced(needed, axis):
            yield needed, None
        elif not self.is_given(needed):
            yield from self._makers(needed, axis)

    def _makers(self, value: SSAValue, axis: Axis) -> Iterator[Need]:
        assert isinstance(value, OpResult | BlockArgument)
        op = op_of(value)
        yield op, None if isinstance(op, scf.ForOp | scf.IfOp | Wait) else axis
        if isinstance(op, scf.ForOp) and value is not op.induction_variable:
            place = value.index - isinstance(value, BlockArgument)
            yield from ((each[place], axis) for each in (op.iter_args, op.init_args, op.terminator.values))
        elif isinstance(op, scf.IfOp):
            yield from (([*region.block.ops][-1].operands[value.index], axis) for region in op.regions)
        elif isinstance(op, Wait):
            yield op.inputs[value.index], axis

    def operands_of(self, op: Operation, axis: Axis) -> list[tuple[SSAValue, Axis]]:
        """Without tokens, which order nothing once the loop is pipelined."""
        if isinstance(op, scf.ForOp | scf.IfOp | Wait):
            controls = 3 if isinstance(op, scf.ForOp) else int(isinstance(op, scf.IfOp))
            return [(used, None) for used in op.operands[:controls]]
        if op.regions and not isinstance(op, tt.ReduceOp | tt.ScanOp):
            raise Unschedulable(op, f"'{op.name}' cannot be shared out among partitions")
        if isinstance(op, Dot) and self.parts > 1:
            if axis != 0 or len(shape_of(op.d.type)) != 2:
                raise Unschedulable(op, "the rows of this dot do not stay apart")
            return [(used, 0 if place in (0, 2) else None) for place, used in enumerate(op.operands)]
        source = None if axis is None else self._source_axis(op, axis)
        inner = [used for used in used_by(op) if used not in op.operands]
        return [
            *(
                (used, source if shape_of(used.type) else None)
                for used in op.operands
                if used.type != ASYNC_TOKEN
            ),
            *((used, None) for used in inner),
        ]

    def _source_axis(self, op: Operation, axis: int) -> Axis:
        """Along which the operands are cut, if the result is along `axis`."""
        source = [size for used in op.operands[:1] for size in shape_of(used.type)]
        match op:
            case tt.BroadcastOp():
                return axis if source[axis] > 1 else None
            case tt.ExpandDimsOp():
                return axis - (axis > int_of(op.axis))
            case tt.ReduceOp():
                return axis + (axis >= int_of(op.axis))
            case tt.ScanOp() if axis != int_of(op.axis):
                return axis
            case tt.TransOp() | ttg.MemDescTransOp():
                return ints_of(op.order)[axis]
            case tt.ReshapeOp() if axis == 0 and source[0] % self.parts == 0 and not op.allow_reorder:
                return 0
            case tt.JoinOp() if axis == len(source):
                pass
            case _ if isinstance(op, _SAME_AXIS) or class_has(type(op), Elementwise):
                return axis
            case _:
                pass
        raise Unschedulable(op, f"the rows do not stay apart in '{op.name}'")


class Share:
    """Part number `part` of what is needed. `hand_over` puts a given tensor into shared memory."""

    def __init__(
        self, needs: Needs, part: int, hand_over: Callable[[SSAValue], SSAValue] | None, cause: Operation
    ) -> None:
        self._needs, self._part, self._hand_over, self._cause = needs, part, hand_over, cause
        self._block = Block()
        self._builder = Builder(self._block, cause)
        self._values: dict[tuple[SSAValue, Axis], SSAValue] = {}
        self._ranges: list[SSAValue] = []

    def finish(self, end: Operation) -> Block:
        self._block.add_op(end)
        hide_from_masks(list(self._block.walk()), self._ranges)
        return self._block

    def value(self, value: SSAValue, axis: Axis) -> SSAValue:
        if (found := self._values.get((value, axis))) is not None:
            return found
        if self._needs.is_sliced(value, axis):
            return self._slice(self.value(value, None), axis)
        if not self._needs.is_given(value):
            raise Unschedulable(self._cause, "the function's blocks are not in the order of their uses")
        if as_tensor(value.type) is None or self._hand_over is None:
            return value
        buffer = self._slice(self._hand_over(value), axis)
        return self._builder.make(ttg.LocalLoadOp, value, src=buffer, result=self._cut(value.type, axis))

    def copy_all(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            for result in () if op in self._needs.axes else op.results:
                self._fetch(result)
            for axis in self._needs.axes.get(op, ()):
                if isinstance(op, scf.ForOp | scf.IfOp):
                    self._copy_control_flow(op)
                elif isinstance(op, Wait):
                    self._copy_wait(op)
                else:
                    self._copy(op, axis)

    def _fetch(self, value: SSAValue) -> None:
        """Once, and not in each loop that uses it."""
        for axis in self._needs.axes.get(value, ()) if as_tensor(value.type) else ():
            self._values[value, axis] = self.value(value, axis)

    def _copy(self, op: Operation, axis: Axis) -> None:
        wanted = self._needs.operands_of(op, axis)
        values = {used: self.value(used, along) for used, along in wanted if op.regions}
        operands = [
            self.value(*each) for each in wanted[: sum(used.type != ASYNC_TOKEN for used in op.operands)]
        ]
        regions = [Region() for _ in op.regions]
        for old, new in zip(op.regions, regions):
            old.clone_into(new, value_mapper=values)
        new = copy_of(op, operands, [self._cut(result.type, axis) for result in op.results], regions)
        if isinstance(op, arith.ConstantOp) and axis is not None:
            if not isinstance(op.value, SplatAttr):
                raise Unschedulable(op, "this constant's rows differ")
            new.properties["value"] = SplatAttr(op.value.element, new.results[0].type)
        if isinstance(op, tt.MakeRangeOp) and axis is not None:
            (size,) = shape_of(new.results[0].type)
            start = int_of(op.start) + self._part * size
            new.properties |= {"start": IntegerAttr(start, i32), "end": IntegerAttr(start + size, i32)}
            self._ranges += new.results
        self._name(self._builder.add(new).results, [(result, axis) for result in op.results])
        require_fusion(new, fusion_of(op))

    def _copy_wait(self, wait: Wait) -> None:
        """It keeps alive whatever of its inputs is here at all."""
        pairs = [
            (given, result, axis)
            for given, result in zip(wait.inputs, wait.outputs)
            for axis in self._needs.axes.get(given, ())
        ]
        if pairs:
            inputs = [self.value(given, axis) for given, _, axis in pairs]
            new = self._builder.add(copy_of(wait, inputs, [given.type for given in inputs]))
            self._name(new.results, [(result, axis) for _, result, axis in pairs])

    def _copy_control_flow(self, op: scf.ForOp | scf.IfOp) -> None:
        carriers = op.iter_args if isinstance(op, scf.ForOp) else op.results
        kept = [
            (place, axis) for place, each in enumerate(carriers) for axis in self._needs.axes.get(each, ())
        ]
        types = [self._cut(op.results[place].type, axis) for place, axis in kept]
        operands = [self.value(*each) for each in self._needs.operands_of(op, None)]
        arguments: list[tuple[SSAValue, Axis]] = []
        if isinstance(op, scf.ForOp):
            operands += (self.value(op.init_args[place], axis) for place, axis in kept)
            arguments = [(op.induction_variable, None), *((carriers[place], axis) for place, axis in kept)]
        regions = [self._copy_region(region, arguments, kept) for region in op.regions]
        new = self._builder.add(copy_of(op, operands, types, regions))
        self._name(new.results, [(op.results[place], axis) for place, axis in kept])

    def _copy_region(
        self, region: Region, arguments: list[tuple[SSAValue, Axis]], kept: list[tuple[int, Axis]]
    ) -> Region:
        if not region.blocks:
            return Region()
        *ops, end = region.block.ops
        block = Block(arg_types=[self._cut(value.type, axis) for value, axis in arguments])
        self._name(block.args, arguments)
        outer, self._builder = self._builder, Builder(block, end)
        self.copy_all(ops)
        block.add_op(copy_of(end, [self.value(end.operands[place], axis) for place, axis in kept], []))
        self._builder = outer
        return Region(block)

    def _name(self, values: Sequence[SSAValue], origins: Sequence[tuple[SSAValue, Axis]]) -> None:
        for value, origin in zip(values, origins):
            value.name_hint = origin[0].name_hint
            self._values[origin] = value

    def _cut_shape(self, type: Attribute, axis: int) -> tuple[int, ...]:
        shape = shape_of(type)
        if shape[axis] % self._needs.parts:
            raise Unschedulable(self._cause, "a tensor has too few rows to share out")
        return (*shape[:axis], shape[axis] // self._needs.parts, *shape[axis + 1 :])

    def _cut(self, type: Attribute, axis: Axis) -> Attribute:
        if axis is not None and isinstance(type, MemDescType):
            return type.changed(shape=(shape := self._cut_shape(type, axis)), alloc_shape=shape)
        if axis is not None and (tensor := as_tensor(type)) is not None:
            return tensor_type(self._cut_shape(type, axis), tensor.element_type, tensor.encoding)
        return type

    def _slice(self, buffer: SSAValue, axis: Axis) -> SSAValue:
        if axis is None:
            return buffer
        assert isinstance(buffer.type, MemDescType)
        shape = self._cut_shape(buffer.type, axis)
        if sliceable_layout(buffer, shape) is None:
            raise Unschedulable(self._cause, "Triton cannot slice a buffer's layout by rows")
        offsets = [self._part * size * (dim == axis) for dim, size in enumerate(shape)]
        result = buffer.type.changed(shape=shape)
        return self._builder.make(ttg.MemDescSubsliceOp, buffer, src=buffer, offsets=offsets, result=result)
