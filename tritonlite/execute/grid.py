"""Runs the programs of a launch: one after another, but for those that must wait for a later one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from math import prod

import numpy as np
from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import tt
from tritonlite.dialects.events import Rendezvous, RendezvousScope
from tritonlite.dialects.traits import GLOBAL, memory_of
from tritonlite.dialects.types import MemDescType
from tritonlite.execute.barriers import perform
from tritonlite.execute.descriptors import Descriptor
from tritonlite.execute.faults import Halt
from tritonlite.execute.global_memory import GlobalMemory, Region
from tritonlite.execute.interpreter import execute, run_region, run_together
from tritonlite.execute.limits import Progress
from tritonlite.execute.ops.buffers import filled_buffer, release_at_exit
from tritonlite.execute.peers import Peers
from tritonlite.execute.state import Partition, Program, Runtime, Stalled, Steps
from tritonlite.execute.values import Value
from tritonlite.ir.target import explicit_cluster_shape, warps_at
from tritonlite.layout.encodings import Shape
from tritonlite.sync.meetings import hoisted_ops, meets_at_exit

_MOST_TAKEN_OVER = 3
"""By one cluster: enough to go round a ring of two, and to leave others to be launched."""
_MANY_WAITING = 256


def _indices(sides: Shape, steps: Shape = (1, 1, 1)) -> Iterator[Shape]:
    """x fastest."""
    ranges = [range(0, side, step) for side, step in zip(sides, steps)]
    return (backwards[::-1] for backwards in product(*reversed(ranges)))


def aliased_arguments(
    kernel: tt.FuncOp, values: Sequence[Runtime], memory: GlobalMemory
) -> list[list[SSAValue]]:
    groups: dict[Region | None, list[SSAValue]] = {}
    for name, value in zip(kernel.arguments, values):
        if isinstance(value, Descriptor):
            groups.setdefault(memory.region_at(value.address), []).append(name)
        elif isinstance(value, Value) and memory_of(name.type) is GLOBAL:
            groups.setdefault(memory.region_at(int(value.data.flat[0])), []).append(name)
    return list(groups.values())


class GridRun:
    def __init__(
        self,
        kernel: tt.FuncOp,
        arguments: Sequence[Runtime],
        new_program: Callable[[Shape, Shape], Program],
        grid: Shape,
        only_program: Shape | None,
    ) -> None:
        """`new_program` takes a grid and an id. Explicit clusters run whole, so they may widen the grid."""
        self._kernel, self._arguments, self._new_program = kernel, arguments, new_program
        self._cluster = cluster = explicit_cluster_shape(kernel)
        self._grid = tuple(side + -side % step for side, step in zip(grid, cluster))
        self._is_alone = only_program is not None
        self._unlaunched = _indices(self._grid, cluster)
        if only_program is not None:
            self._unlaunched = iter([tuple(at - at % step for at, step in zip(only_program, cluster))])
        self._hoisted = hoisted_ops(kernel) if prod(cluster) > 1 else {}
        self._waiting: dict[Steps, Stalled] = {}
        self._returned: dict[str, int] = {}

    def run(self, progress: Progress) -> None:
        for origin in self._unlaunched:
            self._advance(self._run_cluster(origin))
            if len(self._waiting) > _MANY_WAITING:
                self._resume()
        while self._waiting:
            if not self._resume():
                progress.stalls += 1
                if not self._resume():
                    fault = next(iter(self._waiting.values())).deadlock()
                    if self._is_alone:
                        raise progress.give_up("a wait for a program that is left out", fault.op)
                    raise Halt(fault)

    def _resume(self) -> bool:
        ready = [steps for steps, blocked in self._waiting.items() if blocked.ready()]
        for steps in ready:
            del self._waiting[steps]
            self._advance(steps)
        return bool(ready)

    def _advance(self, steps: Steps) -> None:
        for blocked in steps:
            if blocked is not None and not blocked.ready():
                if not blocked.on_global_memory:
                    raise Halt(blocked.deadlock())
                self._waiting[steps] = blocked
                return

    def _run_cluster(self, origin: Shape) -> Steps:
        peers = Peers(self._kernel, size, self._hoisted) if (size := prod(self._cluster)) > 1 else None
        cancelled = islice(self._unlaunched, _MOST_TAKEN_OVER)
        programs: list[Steps] = []
        for rank, offsets in enumerate(_indices(self._cluster)):
            program = self._new_program(self._grid, tuple(map(sum, zip(origin, offsets))))
            program.peers, program.rank, program.take_over = peers, rank, lambda: next(cancelled, None)
            partition = Partition(program, warps_at(self._kernel))
            if peers:
                peers.join(partition)
            programs.append(self._run_program(partition))
        return run_together(programs) if peers else programs[0]

    def _run_program(self, partition: Partition) -> Steps:
        kernel, program = self._kernel, partition.program
        arguments = [
            filled_buffer(kernel, name.type, value, partition)
            if isinstance(name.type, MemDescType) and isinstance(value, Value)
            else value
            for name, value in zip(kernel.arguments, self._arguments)
        ]
        if self._hoisted:
            partition.bind(kernel.arguments, arguments)
            for op in self._hoisted:
                partition.op = op
                execute(op, partition)
            yield from perform(kernel, [Rendezvous(RendezvousScope.CLUSTER, relaxed=True)], partition)
        results = yield from run_region(kernel.body, arguments, partition)
        exit_op = partition.op or kernel
        if program.peers:
            if meets_at_exit(kernel):
                yield from perform(exit_op, [Rendezvous(RendezvousScope.CLUSTER)], partition)
            program.peers.leave(exit_op, partition)
        release_at_exit(exit_op, partition)
        for position, result in enumerate(results):
            if isinstance(result, Value):
                self._store_result(exit_op, f"result{position}", result, program)
        return ()

    def _store_result(self, op: Operation, name: str, result: Value, program: Program) -> None:
        """What a function returns counts as stored, each program's after the last one's."""
        data, memory = result.data, program.memory
        number = 0 if self._is_alone else int(np.ravel_multi_index(program.index, self._grid, order="F"))
        if name not in self._returned:
            self._returned[name] = memory.add(Region(name, np.zeros(1, data.dtype), bounded=False))
        memory.store(
            op, self._returned[name] + (number * data.size + np.arange(data.size)) * data.itemsize, result
        )
