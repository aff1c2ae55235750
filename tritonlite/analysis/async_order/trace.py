"""Runs a function's skeleton for one launch: its control flow, with its partitions taking turns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.analysis.async_order.actions import Actions
from tritonlite.analysis.async_order.barrier import Barrier
from tritonlite.analysis.async_order.machine import Agent, Fault, Gap, TraceEnds
from tritonlite.analysis.async_order.repeats import Entry, Repeats
from tritonlite.analysis.async_order.scalars import Inputs
from tritonlite.analysis.async_order.skeleton import STRUCTURED, Skeleton, steering_operands
from tritonlite.analysis.memory.parts import Part
from tritonlite.analysis.memory.shared_memory import SharedUse
from tritonlite.analysis.values.integers import promised_divisor, wrapped
from tritonlite.dialects import arith, cf, scf, tt, ttg, ttng
from tritonlite.dialects.types import MemDescType, bits_of
from tritonlite.hardware.tmem import align_up
from tritonlite.ir.target import warp_size, warps_at
from tritonlite.syntax.rules import ints_of

_WAITS = ttng.WaitBarrierOp | ttng.NamedBarrierWaitOp
_BASE_STEPS = 20_000
_STEPS_PER_OP = 20
_LONG_LOOP, _LONG_LOOP_OF_A_PARTITION = 32, 128
"""Trips up to which none is skipped. Partitions may skip different ones, and then fall out of step."""
_GUESSED_REPEATS = 4
"""A flag that is read from memory keeps its first value this many times, so that a loop on it ends."""


@dataclass(frozen=True)
class _Blocked:
    op: Operation
    agent: Agent
    barrier: Barrier
    parity: int


_Held = list[Any]
_Running = Generator[_Blocked, None, _Held]


class Trace:
    """Times count the ops that have run."""

    def __init__(self, skeleton: Skeleton, shared: SharedUse, inputs: Inputs) -> None:
        self.first_run: dict[Operation | Block, int] = {}
        self.last_run: dict[Operation, int] = {}
        self.most_trips = Counter[Operation]()
        self.first_skip: dict[Operation | Block, int] = {}
        self.faults: list[tuple[Fault, int]] = []
        self.first_guess: int | None = None
        """When a value read from memory first steered it."""
        function = skeleton.function
        self._skeleton, self._inputs, self._time = skeleton, inputs, 0
        self._limit = _BASE_STEPS + _STEPS_PER_OP * skeleton.size
        self._guesses = Counter[SSAValue]()
        agent = Agent(warps_at(function) * warp_size(function))
        self._state = Actions(agent, shared, function)
        self._logs: dict[Agent, list[Entry]] = {}
        """Of the agents that are in a long loop."""
        self._skipped_apart: Operation | None = None
        """A loop of which one partition skipped trips, perhaps other ones than its partners did."""
        self._last_op: Operation = function
        self.gaps = self._state.gaps
        self.stopped = False
        """It ended before the kernel did."""
        try:
            self._launch(function)
        except TraceEnds as end:
            self.stopped = True
            if end.gap is None and self._skipped_apart is not None:
                self._state.faults.pop()
                end.gap = Gap(
                    self._skipped_apart, "this loop is too long to follow in step with its partners"
                )
            self.gaps += [end.gap] if end.gap else []
        self._collect()
        self.final_barriers = set(self._state.latest_barriers.values())

    def _launch(self, function: tt.FuncOp) -> None:
        state = self._state
        arguments = [
            Part.whole(value)
            if isinstance(value.type, MemDescType)
            else self._argument(function, value.index)
            for value in function.arguments
        ]
        self._take_turns([(state.agent, self._region(function.body, arguments))])
        for fault in state.unfinished_bytes():
            state.fail(fault)
        if function.is_public:
            state.leave(function)

    def _argument(self, function: tt.FuncOp, index: int) -> int:
        bits = bits_of(function.arguments[index].type)
        if bits <= 1:
            return int(self._inputs.flag)
        size = int(self._inputs.tiles * self._skeleton.inputs.get(function.arguments[index], 1))
        return wrapped(align_up(size, promised_divisor(function.arguments[index])), bits)

    def _input(self, op: Operation, value: SSAValue) -> int:
        if isinstance(op, tt.GetProgramIdOp | tt.GetNumProgramsOp):
            return self._inputs.program if isinstance(op, tt.GetProgramIdOp) else self._inputs.programs
        if op.name == "ub.poison":
            return 0
        self.first_guess = self._time if self.first_guess is None else self.first_guess
        self._guesses[value] += 1
        repeating = self._guesses[value] <= _GUESSED_REPEATS
        if (bits := bits_of(value.type)) <= 1:
            return int(self._inputs.flag == repeating)
        return wrapped(int(self._inputs.tiles * self._skeleton.inputs[value]), bits)

    def _take_turns(self, running: list[tuple[Agent, _Running]]) -> list[_Held]:
        """Runs each until it blocks, round and round. If none can go on, the kernel hangs."""
        results: dict[Agent, _Held] = {}
        while len(results) < len(running):
            started, blocked = self._time, list[_Blocked]()
            finished = len(results)
            for agent, steps in running:
                if agent not in results:
                    self._state.agent = agent
                    try:
                        blocked.append(next(steps))
                    except StopIteration as end:
                        results[agent] = end.value
            if self._time == started and len(results) == finished:
                self._hang(blocked)
        return [results[agent] for agent, _ in running]

    def _hang(self, blocked: Sequence[_Blocked]) -> None:
        for wait in blocked:
            self._state.fail(wait.barrier.wrong_bytes())
        if named := [wait.op for wait in blocked if isinstance(wait.op, ttng.NamedBarrierWaitOp)]:
            raise TraceEnds(Gap(named[0], "no threads that the trace follows arrive at this named barrier"))
        # A barrier that lacks only some of its arrivals is more likely the cause than one that waits on it.
        wait = max(blocked, key=lambda wait: wait.barrier.arrived)
        self._state.fail(wait.barrier.stuck(wait.op, wait.agent, wait.parity))

    def _collect(self) -> None:
        self.faults += ((fault, self._time) for fault in self._state.faults)
        self._state.faults.clear()

    def _tick(self) -> None:
        if self._state.faults:
            self._collect()
        self._time += 1
        if self._time > self._limit:
            raise TraceEnds(Gap(self._last_op, f"the trace has used up its {self._limit} steps"))

    def _held(self, values: Sequence[SSAValue]) -> _Held:
        return list(map(self._state.values.get, values))

    def _skip(self, *skipped: Operation | Block) -> None:
        for part in skipped:
            self.first_skip.setdefault(part, self._time)

    def _region(self, region: Region, arguments: _Held) -> _Running:
        """Gives what the region's last terminator holds."""
        state, skeleton = self._state, self._skeleton
        block = region.first_block
        while block is not None and (last := block.last_op) is not None:
            self._tick()
            self.first_run.setdefault(block, self._time)
            state.values.update(zip(block.args, arguments))
            for op in skeleton.ops_of(block):
                self._tick()
                if self._logs and state.agent in self._logs:
                    self._logs[state.agent].append((op, self._integers(op)))
                if evaluate := skeleton.evaluators.get(op):
                    state.values[op.results[0]] = evaluate([state.number(value, 0) for value in op.operands])
                elif isinstance(op, STRUCTURED):
                    outputs = yield from self._structure(op)
                    state.values.update(zip(op.results, outputs))
                elif self._begin(op) and isinstance(op, _WAITS):
                    yield from self._wait(op)
            if isinstance(last, cf.CondBranchOp):
                taken = bool(state.number(last.condition))
                self._skip(last.false_dest if taken else last.true_dest)
                block = last.true_dest if taken else last.false_dest
                arguments = self._held(last.true_operands if taken else last.false_operands)
            elif isinstance(last, cf.BranchOp):
                block, arguments = last.dest, self._held(last.operands)
            else:
                return self._held(last.operands)
        return []

    def _integers(self, op: Operation) -> list[int]:
        """Those that decide what the op computes or does."""
        number = self._state.number
        if op in self._skeleton.evaluators:
            return [number(value, 0) for value in op.operands]
        if isinstance(op, scf.ForOp):
            return [number(op.upper_bound) - number(op.lower_bound), number(op.step)]
        phase = op.phase if isinstance(op, ttng.WaitBarrierOp) else None
        return [number(value) & 1 if value is phase else number(value) for value in steering_operands(op)]

    def _begin(self, op: Operation) -> bool:
        """Performs the op, all but a wait's blocking. False if its predicate is off."""
        state, skeleton = self._state, self._skeleton
        if not state.number(getattr(op, "pred", None)):
            self._skip(op)
            return False
        self.first_run.setdefault(op, self._time)
        self.last_run[op], self._last_op = self._time, op
        # Triton turns a select of whole tensors into a branch, so that reads no accumulator.
        if not isinstance(op, ttng.WarpGroupDotWaitOp | arith.SelectOp):
            for value in op.operands[:1] if isinstance(op, ttng.WarpGroupDotOp) else op.operands:
                state.use_accumulator(op, value)
        if isinstance(op, arith.SelectOp):
            chosen = op.true_value if state.number(op.operands[0]) else op.false_value
            state.values[op.results[0]] = state.values.get(chosen)
        elif not isinstance(op, _WAITS):
            if op in skeleton.acting:
                state.perform(op)
            state.values.update(
                (value, self._input(op, value)) for value in op.results if value in skeleton.inputs
            )
        return True

    def _wait(self, op: ttng.WaitBarrierOp | ttng.NamedBarrierWaitOp) -> Generator[_Blocked]:
        state, agent = self._state, self._state.agent
        if isinstance(op, ttng.NamedBarrierWaitOp):
            barrier, phase = state.arrive_by_name(op)
            while barrier.phase == phase:
                yield _Blocked(op, agent, barrier, phase)
        else:
            parity = state.number(op.phase, 0)
            while not (barrier := state.barrier(op, op.alloc)).lets_through(parity):
                yield _Blocked(op, agent, barrier, parity)
        if barrier.unseen:
            gap = Gap(op, "other CTAs, or ops that are not followed, signal this barrier")
            if state.specialized:
                raise TraceEnds(gap)
            self.gaps.append(gap)
        self._tick()
        state.fail(barrier.pass_wait(agent))

    def _structure(self, op: STRUCTURED) -> _Running:
        match op:
            case scf.ForOp():
                return (yield from self._for(op))
            case scf.WhileOp():
                return (yield from self._while(op))
            case ttg.WarpSpecializeOp():
                return self._specialize(op)
            case _:
                return (yield from self._if(op))

    def _for(self, op: scf.ForOp) -> _Running:
        start, end, step = (self._state.number(value) for value in op.operands[:3])
        if step <= 0:
            raise TraceEnds(Gap(op, "this loop's step is not positive in the traced launch"))
        self._skip(op.body.block)
        carried = self._held(op.init_args)
        counters = range(start, end, step)
        self.most_trips[op] = max(self.most_trips[op], len(counters))
        if len(counters) > (_LONG_LOOP_OF_A_PARTITION if self._state.specialized else _LONG_LOOP):
            return (yield from self._long_for(op, counters, carried))
        for counter in counters:
            carried = yield from self._region(op.body, [counter, *carried])
        return carried

    def _long_for(self, op: scf.ForOp, counters: range, carried: _Held) -> _Running:
        agent = self._state.agent
        is_outermost = agent not in self._logs
        repeats = Repeats(self._logs.setdefault(agent, []), carried)
        while counters:
            carried = yield from self._region(op.body, [counters[0], *carried])
            skipped, carried = repeats.skip(carried, len(counters) - 1)
            counters = counters[1 + skipped :]
            if skipped and self._state.specialized:
                self._skipped_apart = op
        if is_outermost:
            del self._logs[agent]
        return carried

    def _if(self, op: scf.IfOp | ttg.MaskOp) -> _Running:
        self._skip(*(block for region in op.regions for block in region.blocks))
        taken = op.regions[:1] if self._state.number(op.operands[0]) else op.regions[1:]
        return (yield from self._region(taken[0], [])) if taken else [None] * len(op.results)

    def _while(self, op: scf.WhileOp) -> _Running:
        self._skip(op.after.block)
        carried = self._held(op.operands)
        while True:
            again, *carried = yield from self._region(op.before, carried)
            if not again:
                return carried
            carried = yield from self._region(op.after, carried)

    def _specialize(self, op: ttg.WarpSpecializeOp) -> _Held:
        state, default = self._state, self._state.agent
        if state.specialized:
            raise TraceEnds(Gap(op, "partitions inside a partition are not followed"))
        running = [(default, self._region(op.default_region, []))]
        for region, warps in zip(op.partition_regions, ints_of(op.partition_num_warps)):
            running.append(
                (Agent(warps * warp_size(op), default.known), self._region(region, self._held(op.operands)))
            )
        state.specialized = True
        results = self._take_turns(running)
        state.specialized, state.agent = False, default
        for agent, _ in running:
            default.known |= agent.known
        return results[0]
