"""What inline PTX can reach beyond its registers: memory, other lanes, its CTA's rank and barriers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Operation

from tritonlite.dialects import llvm
from tritonlite.dialects.events import Engine, Fence, Proxy, Rendezvous, RendezvousScope, Wait
from tritonlite.dialects.traits import GLOBAL, memory_of
from tritonlite.execute.addressing import WARP_LANES, Leg
from tritonlite.execute.barriers import perform
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import Fault, FaultKind, Halt
from tritonlite.execute.global_races.shadow import Use
from tritonlite.execute.interpreter import executes, run_to_end
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.local_memory import Buffer, View
from tritonlite.execute.numerics import Array, unsigned_type
from tritonlite.execute.ops.witnesses import by_unknown_warps
from tritonlite.execute.ptx.arithmetic import types_of
from tritonlite.execute.ptx.syntax import Instruction
from tritonlite.execute.ptx.threads import Surroundings, Threads
from tritonlite.execute.ptx.warps import COLLECTIVES, across_lanes
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value
from tritonlite.syntax.rules import ints_of

# A shared address is a byte offset, the buffer's number from 1, and 0 or a CTA's rank from 1.
_OFFSET_BITS, _BUFFER_BITS = 18, 9
_CTA_SHIFT = _OFFSET_BITS + _BUFFER_BITS
_CLUSTER_SPACE, _GLOBAL_SPACE = "shared::cluster", "global"
_SPACES = {"shared", "shared::cta", _CLUSTER_SPACE, _GLOBAL_SPACE}
_HINT = re.compile(
    r"v[248]|volatile|weak|relaxed|acquire|release|cta|cluster|gpu|sys|nc|c[agsv]|lu|w[bt]|L[12]::.*"
)
"""The modifiers of `ld` and `st` that name neither a space nor a type."""


def shared_address(partition: Partition, buffer: Buffer, offset: int = 0) -> int:
    allocated = list(partition.program.buffers.values())
    number = allocated.index(buffer) + 1 if buffer in allocated else 0
    if not number or buffer.tensor_memory or buffer.size_bytes >> _OFFSET_BITS or number >> _BUFFER_BITS:
        raise Unsupported("the raw address of this buffer")
    return (number << _OFFSET_BITS) + offset


@executes(UnrealizedConversionCastOp, llvm.ExtractValueOp, llvm.PtrToIntOp)
def buffer_address(op: Operation, partition: Partition) -> Runtime:
    """A memdesc lowers to a struct that begins with its base address, and these three ops take that out."""
    source, *others = partition.passed_on(op.operands) or [None]
    takes_offset = isinstance(op, llvm.ExtractValueOp) and ints_of(op.indices) != (0,)
    if others or takes_offset or not isinstance(source, View):
        raise Unsupported(f"this use of '{op.name}'")
    if isinstance(op, llvm.PtrToIntOp):
        return Value(
            np.array(shared_address(partition, source.buffer, source.base), dtype_of(op.result.type))
        )
    return source


class Cluster(Surroundings):
    """What the copies of one asm op see. They are numbered by CTA, warp, lane and then group of registers."""

    def __init__(self, op: Operation, partition: Partition, grid: Sequence[int], taint: Array) -> None:
        self._op, self._partition = op, partition
        self._by_warp = (-1, *grid[2:])
        self.ctas, self._warps, self._lanes, _ = np.indices(grid).reshape(4, -1)
        self.taint = taint
        """Per copy, the worst mark of anything that it has read."""

    def symbol(self, name: str) -> Array:
        program = self._partition.program
        match name:
            case "%cluster_ctarank":
                return self.ctas + program.rank
            case "%cluster_nctarank":
                return np.full_like(self.ctas, len(self._partition.program.cluster_ranks))
            case "%laneid" if self._by_warp[1] == WARP_LANES:
                return self._lanes
            case "global_smem":
                live = [b for b in program.buffers.values() if not b.tensor_memory and b.freed_by is None]
                if len(live) != 1:
                    raise Unsupported("'global_smem' unless exactly one shared buffer is live")
                return np.full_like(self.ctas, shared_address(self._partition, live[0]))
            case _ if name.startswith("$"):
                self.taint = np.maximum(self.taint, self._partition.log.mark_undefined(self._op))
                return np.zeros_like(self.ctas)
            case _:
                return super().symbol(name)

    def perform(self, instruction: Instruction, threads: Threads, active: Array) -> bool:
        opcode, modifiers, operands = instruction.opcode, set(instruction.modifiers), instruction.operands
        if opcode == "barrier" and "cluster" in modifiers and active.all():
            arrives = "arrive" in modifiers
            if not arrives and self._partition.program.peers:
                raise Unsupported("a wait in inline PTX for the other programs of a cluster")
            event = Rendezvous(RendezvousScope.CLUSTER, arrives, not arrives, "relaxed" in modifiers)
            run_to_end(perform(self._op, [event], self._partition))
        elif instruction.name.removesuffix(".read") == "cp.async.bulk.wait_group" and active.all():
            pending = int(threads.read(operands[0][0])[0])
            self._partition.perform(Wait(Engine.TMA_STORE, pending))
            if "read" not in modifiers:
                self._partition.wait_for_landing(pending)
        elif instruction.name.startswith("fence.proxy.async"):
            self._partition.perform(Fence(Proxy.ASYNC))
        elif (
            opcode == "mapa"
            and not self._partition.program.peers
            and _CLUSTER_SPACE in modifiers
            and len(operands) == 3
        ):
            (target,), (address,), (rank,) = operands
            local = threads.read(address) & ((1 << _CTA_SHIFT) - 1)
            threads.write(target, local | (threads.read(rank) + 1) << _CTA_SHIFT, active)
        elif opcode in ("ld", "st") and modifiers & _SPACES and len(operands) == 2:
            self._access(instruction, threads, active)
        elif opcode in COLLECTIVES and self._by_warp[1] == WARP_LANES and operands:
            self._exchange(instruction, threads, active)
        else:
            # With one launch and one memory, these order nothing.
            return opcode in ("griddepcontrol", "fence", "membar", "nanosleep", "prefetch")
        return True

    def _exchange(self, instruction: Instruction, threads: Threads, active: Array) -> None:
        (targets, *_), *operands = instruction.operands
        sources = [threads.read(name).reshape(self._by_warp) for name, *_ in operands]
        for name, words in zip(targets.split("|"), across_lanes(instruction, sources)):
            threads.write(name, words.ravel(), active)
        self.taint = (
            self.taint.reshape(self._by_warp).max(axis=1, keepdims=True).repeat(WARP_LANES, 1).ravel()
        )

    def _access(self, instruction: Instruction, threads: Threads, active: Array) -> None:
        write, (type_, *_) = instruction.opcode == "st", types_of(instruction)
        if sum(not _HINT.fullmatch(each) for each in instruction.modifiers) != 2 or type_.lanes != 1:
            raise instruction.refuse()
        (address, *_), names = instruction.operands if write else instruction.operands[::-1]
        size, dtype = type_.dtype.itemsize, unsigned_type(type_.dtype.itemsize)
        addresses = threads.address(address)
        aligned = not (addresses[active] % (size * len(names))).any()
        self._require(aligned, FaultKind.MISALIGNED, "a misaligned address")
        words = np.zeros((len(addresses), len(names)), dtype)
        if write:
            words[:] = np.stack([threads.read(name) for name in names], 1)
        move = self._move_global if _GLOBAL_SPACE in instruction.modifiers else self._move_shared
        move(instruction, addresses[:, None] + np.arange(len(names)) * size, words, active)
        if not write:
            extended = words.view(type_.dtype) if type_.dtype.kind == "i" else words
            for name, column in zip(names, extended.astype(np.uint64).T):
                threads.write(name, column, active)

    def _stored(self, words: Array, chosen: Array) -> Value:
        return Value(words[chosen], self.taint[chosen].repeat(words.shape[1]))

    def _load_into(self, words: Array, chosen: Array, value: Value) -> None:
        words[chosen] = value.data.reshape(-1, words.shape[1])
        marks = value.marks().reshape(-1, words.shape[1]).max(axis=1, initial=0)
        self.taint[chosen] = np.maximum(self.taint[chosen], marks)

    def _move_global(self, instruction: Instruction, addresses: Array, words: Array, active: Array) -> None:
        """Only an acquire or a release is shown to the detector of races."""
        op, memory, addresses = self._op, self._partition.program.memory, addresses[active]
        if not any(memory_of(operand.type) is GLOBAL for operand in op.operands):
            addresses = memory.as_pointers(addresses)
        self._partition.log.observe(op, self.taint[active], "reaches inline PTX that accesses global memory")
        is_ordered = not {"acquire", "release"}.isdisjoint(instruction.modifiers)
        by = by_unknown_warps(op, self._partition, Use.UPDATE) if is_ordered else None
        if instruction.opcode == "st":
            memory.store(op, addresses, self._stored(words, active), by=by)
        else:
            self._load_into(words, active, memory.load(op, addresses, words.dtype, vouched=False, by=by))

    def _move_shared(self, instruction: Instruction, addresses: Array, words: Array, active: Array) -> None:
        ranks, numbers = (
            addresses[:, 0] >> _CTA_SHIFT,
            (addresses[:, 0] >> _OFFSET_BITS) % (1 << _BUFFER_BITS),
        )
        starts, owners = addresses % (1 << _OFFSET_BITS), np.where(ranks == 0, self.ctas, ranks - 1)
        buffers, access = list(self._partition.program.buffers.values()), self._partition.access(self._op)
        routes = np.unique(np.stack([numbers, self.ctas, owners], 1)[active], axis=0)
        remote = _CLUSTER_SPACE in instruction.modifiers
        for number, actor, owner in cast(list[list[int]], routes.tolist()):
            reachable = owner < self._partition.program.ctas if remote else owner == actor
            known = 0 < number <= len(buffers)
            self._require(reachable and known, FaultKind.OUT_OF_BOUNDS, "an address in no buffer")
            chosen = active & (numbers == number) & (self.ctas == actor) & (owners == owner)
            leg = Leg.at(actor, owner, slice(None), starts[chosen].ravel(), words.itemsize)
            leg = replace(leg, warps=self._warps[chosen].repeat(words.shape[1]))
            if instruction.opcode == "st":
                access.write_legs(buffers[number - 1], 0, [leg], self._stored(words, chosen))
            else:
                value = access.read_legs(buffers[number - 1], 0, [leg], words.dtype, leg.positions.size)
                self._load_into(words, chosen, value)

    def _require(self, condition: bool, kind: FaultKind, what: str) -> None:
        if not condition:
            raise Halt(Fault(kind, self._op, f"inline PTX accesses memory at {what}"))
