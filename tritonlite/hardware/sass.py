"""Instructions and loops of sm_90 machine code.

An instruction takes 128 bits, of which the lowest 9 name it. The encodings are those that `cuobjdump -sass`
shows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum

_INSTRUCTION_BYTES = 16
_NONE = 7
"""In the field of a guard, of a scoreboard, or of a wgmma's group."""
_RETRY = 8
"""The most instructions of a loop that only polls."""


class Opcode(IntEnum):
    IMMA = 0x037
    HMMA = 0x03C
    F2FP = 0x03E
    STSM = 0x044
    F2F = 0x104
    I2F = 0x106
    MUFU = 0x108
    DEPBAR = 0x11A
    BAR = 0x11D
    BRA = 0x147
    EXIT = 0x14D
    LDG = 0x181
    LDL = 0x183
    STL = 0x187
    STS = 0x188
    SHFL = 0x189
    MEMBAR = 0x192
    ATOMG_OF_FLOATS = 0x1A3
    REDG_OF_FLOATS = 0x1A6
    LDGSTS = 0x1AE
    LDGDEPBAR = 0x1AF
    WARPGROUP = 0x1C5
    HGMMA = 0x1F0
    IGMMA = 0x1F1
    QGMMA = 0x1F3


WGMMA_DEPTHS: dict[int, int] = {Opcode.HGMMA: 16, Opcode.IGMMA: 32, Opcode.QGMMA: 32}
_MMA_DEPTHS: dict[int, int] = {Opcode.HMMA: 16, Opcode.IMMA: 32}


class EncodedInstruction:
    __slots__ = ("_word", "opcode")

    def __init__(self, encoded: bytes) -> None:
        self._word = int.from_bytes(encoded, "little")
        self.opcode = self._field(0, 9)

    def _field(self, start: int, width: int) -> int:
        return self._word >> start & (1 << width) - 1

    @property
    def is_guarded(self) -> bool:
        return self._field(12, 4) != _NONE

    @property
    def step(self) -> int:
        """How many instructions on a branch goes. Any other instruction goes to the next."""
        if self.opcode != Opcode.BRA:
            return 1
        offset = self._field(16, 8) | self._field(34, 48) << 8  # signed, in units of 4 bytes
        return 1 + (offset - (offset >> 55 << 56)) // 4

    @property
    def products(self) -> int:
        """Of one warp. One of tf32 counts twice, as it takes twice as long."""
        if depth := WGMMA_DEPTHS.get(self.opcode):
            return 16 * self._columns * depth
        return 16 * 8 * _MMA_DEPTHS.get(self.opcode, 0)

    @property
    def _columns(self) -> int:
        if self.opcode != Opcode.IGMMA:
            return 8 * (self._field(53, 5) + 1)
        place = self._field(53, 6) // 3  # among 8, 16, 24, 32, 48, 64 and on by 16
        return max(8 * (place + 1), 16 * (place - 1))

    def rounds_result_of(self, wgmma: EncodedInstruction) -> bool:
        first = wgmma._field(16, 8)
        sums = range(first, first + wgmma._columns // 2)
        return self.opcode == Opcode.F2FP and any(self._field(start, 8) in sums for start in (24, 32))

    @property
    def stall(self) -> int:
        """The cycles before its warp may issue the next."""
        return self._field(105, 4)

    @property
    def scoreboard(self) -> int | None:
        """The one that it holds until its result is there."""
        return None if (number := self._field(110, 3)) == _NONE else number

    @property
    def awaited(self) -> list[int]:
        """The scoreboards that it waits for."""
        mask = self._field(116, 6)
        return [number for number in range(mask.bit_length()) if mask >> number & 1]

    @property
    def ends_group(self) -> bool:
        """Of a wgmma."""
        return self._field(84, 3) != _NONE

    @property
    def pending_groups(self) -> int | None:
        """For a wait for wgmmas, how many groups may run on."""
        return self._field(72, 3) if self.opcode == Opcode.WARPGROUP and self._field(47, 1) else None

    @property
    def fences_beyond_cta(self) -> bool:
        return self.opcode == Opcode.MEMBAR and bool(self._field(77, 1))

    @property
    def pending_copies(self) -> int | None:
        """For a wait for `cp.async`, how many groups may run on."""
        return self._field(38, 6) if self.opcode == Opcode.DEPBAR else None


def instructions(code: bytes) -> list[EncodedInstruction]:
    return [
        EncodedInstruction(code[at : at + _INSTRUCTION_BYTES])
        for at in range(0, len(code), _INSTRUCTION_BYTES)
    ]


def loops(listing: Sequence[EncodedInstruction]) -> Iterator[range]:
    """The slow path of an mbarrier wait also jumps back, but from behind the kernel's end."""
    end = -1
    for at, instruction in enumerate(listing):
        if instruction.opcode == Opcode.EXIT and not instruction.is_guarded:
            end = at
        elif end < (first := at + instruction.step) <= at:
            yield range(first, at + 1)


def innermost(spans: Sequence[range]) -> list[range]:
    def holds_another(outer: range) -> bool:
        return any(each != outer and outer.start <= each.start and each.stop <= outer.stop for each in spans)

    return [span for span in spans if not holds_another(span)]


def awaits_each_wgmma(code: bytes) -> bool:
    """Before the next, before any branch, and before its result is rounded, which ptxas may do too early."""
    running = None
    for each in instructions(code):
        is_wgmma = each.opcode in WGMMA_DEPTHS
        if running and (is_wgmma or each.opcode == Opcode.BRA or each.rounds_result_of(running)):
            return False
        if is_wgmma and not each.ends_group:
            return False
        running = each if is_wgmma else None if each.pending_groups == 0 else running
    return running is None


def spills_in_loops(code: bytes) -> int:
    """The most loads and stores of the stack that one innermost loop has.

    A wait for an mbarrier is retried out of line, and comes back by a branch with no guard.
    """
    listing, spills = instructions(code), (Opcode.LDL, Opcode.STL)
    inner = innermost(
        [loop for loop in loops(listing) if len(loop) > _RETRY and listing[loop[-1]].is_guarded]
    )
    return max((sum(listing[at].opcode in spills for at in loop) for loop in inner), default=0)
