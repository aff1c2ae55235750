"""What the text of a kernel says about its races, so that a run looks only where there can be one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.enums import MemSemantic
from tritonlite.dialects.events import Access
from tritonlite.dialects.traits import GLOBAL, events_of, memory_of
from tritonlite.dialects.tt.descriptors import AcquireTensormapOp, CreateTensormapOp
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.graphs import reached
from tritonlite.ir.flow import Handover, Links, handovers
from tritonlite.layout.linear import WARP
from tritonlite.syntax.rules import int_of

_MAKE_POINTERS = (tt.IntToPtrOp, tt.LoadOp, tt.ElementwiseInlineAsmOp, tt.ExternElementwiseOp)
_TAKE_ONE_COPY = (tt.ReduceOp, tt.ScanOp, ttg.ConvertLayoutOp, AtomicOp)
_FENCES = ("membar.gl", "membar.sys", "fence.sc.", "fence.acq_rel.", ".acquire.", ".release.")


def is_acquire(op: Operation) -> bool:
    """One whose result is dropped cannot know what it has acquired."""
    if not isinstance(op, AtomicOp) or int_of(op.sem) not in (MemSemantic.ACQUIRE, MemSemantic.ACQ_REL):
        return False
    return isinstance(op, tt.AtomicPollOp) or any(result.first_use for result in op.results)


def is_release(op: Operation) -> bool:
    return isinstance(op, AtomicOp) and int_of(op.sem) in (MemSemantic.RELEASE, MemSemantic.ACQ_REL)


def _is_fence(op: Operation) -> bool:
    if isinstance(op, tt.ElementwiseInlineAsmOp | ttg.InlineAsmOp):
        text = op.asm_string.data
        return "barrier.cluster" not in text and any(name in text for name in _FENCES)
    return isinstance(op, ttng.FenceOp)


def _is_global(value: SSAValue) -> bool:
    return memory_of(value.type) is GLOBAL


def _copying_warps(value: SSAValue) -> int:
    """The bits of a warp's number that do not change what it holds."""
    layout = known_layout(value.type)
    return -1 if layout is None else layout.free_variable_masks().get(WARP, 0)


class RaceSurvey:
    def __init__(self, functions: Mapping[str, tt.FuncOp], aliases: Iterable[Sequence[SSAValue]]) -> None:
        """`aliases` are the groups of arguments that point into one array."""
        self._functions, self._aliases = functions, list(aliases)
        self._ops = [op for function in functions.values() for op in function.walk()]
        self._accesses = [
            (op, event)
            for op in self._ops
            if any(map(_is_global, op.operands))
            for event in events_of(op)
            if isinstance(event, Access) and _is_global(event.buffer)
        ]
        self._spreads: dict[Operation, bool] = {}
        self.has_fences = any(map(_is_fence, self._ops))
        """Then every flag counts as released and acquired, wherever the fences are."""
        self.hands_over = self.has_fences or any(map(is_acquire, self._ops))

    def _handed(self, op: Operation) -> Iterator[Handover]:
        yield from handovers(op)
        if isinstance(op, tt.CallOp) and (callee := self._functions.get(op.callee.string_value())):
            yield op.arguments, callee.arguments
            yield from (
                (last.operands, op.results) for last in callee.walk() if isinstance(last, tt.ReturnOp)
            )

    @cached_property
    def _links(self) -> Links:
        return Links(self._ops, self._handed)

    @cached_property
    def watched(self) -> frozenset[Operation]:
        """The ops that may touch an array to which the kernel writes, or a flag."""
        joined: dict[SSAValue, list[SSAValue]] = {}
        groups = list(self._aliases)
        wild: list[SSAValue] = []
        for op in self._ops:
            if isinstance(op, _MAKE_POINTERS):
                wild += filter(_is_global, op.results)
            elif isinstance(op, CreateTensormapOp):
                groups.append([op.desc_ptr, op.global_address])
            elif not op.regions and any(map(_is_global, op.results)):
                groups.append([*filter(_is_global, (*op.operands, *op.results))])
        for group in groups:
            for value in group:
                joined.setdefault(value, []).extend(group)

        def same_array(value: SSAValue) -> Iterable[SSAValue]:
            return *joined.get(value, ()), *self._links.givers(value), *self._links.receivers(value)

        stores = (
            event.buffer
            for op, event in self._accesses
            if event.writes and not isinstance(op, CreateTensormapOp | AcquireTensormapOp)
        )
        written, anywhere = set(reached(stores, same_array)), set(reached(wild, same_array))
        suspects, is_wild = written | anywhere, not written.isdisjoint(anywhere)
        watched = (op for op, event in self._accesses if is_wild or event.buffer in suspects)
        return frozenset((*watched, *filter(_is_fence, self._ops)))

    def uses_copies(self, load: Operation) -> bool:
        """Whether several warps load one element, and each goes on to use its own copy for other elements."""
        if load not in self._spreads:
            self._spreads[load] = isinstance(load, tt.LoadOp) and self._is_spread(load.result)
        return self._spreads[load]

    def _is_spread(self, loaded: SSAValue) -> bool:
        def following(value: SSAValue) -> Iterator[SSAValue]:
            yield from self._links.receivers(value)
            for use in value.uses:
                if not use.operation.regions and not isinstance(use.operation, _TAKE_ONE_COPY):
                    yield from use.operation.results

        copying = _copying_warps(loaded)
        return any(
            copying & ~_copying_warps(value) & (layout.in_size(WARP) - 1)
            for value in reached([loaded] if copying else [], following)
            if isinstance(value.owner, tt.SplatOp | tt.BroadcastOp) and (layout := known_layout(value.type))
        )
