"""How many instructions a kernel's main loop issues, read from sm_90 machine code.

An instruction takes 128 bits, of which the lowest 9 name it. The encodings are those that `cuobjdump -sass`
shows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import fmean

_INSTRUCTION_BYTES = 16
_OPCODE = 0x1FF
_ALWAYS = 7
"""The predicate of an instruction that has no guard."""
_BRA, _EXIT, _HMMA, _HGMMA, _QGMMA = 0x147, 0x14D, 0x03C, 0x1F0, 0x1F3
_F2F, _I2F, _MUFU, _LDG, _LDL, _STL = 0x104, 0x106, 0x108, 0x181, 0x183, 0x187
_RETRY = 8
"""The most instructions of a loop that only polls."""
_SLOTS = {_F2F: 4, _I2F: 4, _MUFU: 4, _LDG: 5, _LDL: 5, _STL: 5}
"""Of those that take more than one. The first three run on a quarter of the lanes, and the rest stall."""
_SOFTMAX = 8
"""Special functions in a trip. A division takes one."""


def issue_slots(code: bytes) -> float | None:
    """Per 1024 products of the innermost loops that make most.

    None if no loop has a dot of floats, or one has a softmax, which is bound by what it waits for.
    """
    words = _words(code)
    made = {loop: count for loop in _loops(words) if (count := sum(_products(words[at]) for at in loop))}
    inner = [loop for loop in made if not any(_is_inside(other, loop) for other in made)]
    if not inner or any(sum(words[at] & _OPCODE == _MUFU for at in loop) >= _SOFTMAX for loop in inner):
        return None
    most = max(made[loop] for loop in inner)
    return round(1024 * fmean(_slots(words, loop) for loop in inner if made[loop] == most) / most, 3)


def _slots(words: Sequence[int], loop: range) -> int:
    """A branch round no dot is taken to be rare, as is the epilogue in a flattened pair of loops."""
    slots, at = 0, loop.start
    while at < loop.stop:
        slots += _SLOTS.get(words[at] & _OPCODE, 1)
        target = _target(words, at)
        at = target if at < target < loop.stop and not any(map(_products, words[at:target])) else at + 1
    return slots


def _target(words: Sequence[int], at: int) -> int:
    """Where a branch goes. Any other instruction goes to the next."""
    if words[at] & _OPCODE != _BRA:
        return at + 1
    offset = _field(words[at], 16, 8) | _field(words[at], 34, 48) << 8  # signed, in units of 4 bytes
    return at + 1 + (offset - (offset >> 55 << 56)) // 4


def spills_in_loops(code: bytes) -> int:
    """The most loads and stores of the stack that one innermost loop has.

    A wait for an mbarrier is retried out of line, and comes back by a branch with no guard.
    """
    words = _words(code)
    loops = [
        loop for loop in _loops(words) if len(loop) > _RETRY and _field(words[loop[-1]], 12, 4) != _ALWAYS
    ]
    inner = (loop for loop in loops if not any(_is_inside(other, loop) for other in loops))
    return max((sum(words[at] & _OPCODE in (_LDL, _STL) for at in loop) for loop in inner), default=0)


def _words(code: bytes) -> list[int]:
    starts = range(0, len(code), _INSTRUCTION_BYTES)
    return [int.from_bytes(code[at : at + _INSTRUCTION_BYTES], "little") for at in starts]


def _loops(words: Sequence[int]) -> Iterator[range]:
    """The slow path of an mbarrier wait also jumps back, but from behind the kernel's end."""
    end = -1
    for at, word in enumerate(words):
        if word & _OPCODE == _EXIT and _field(word, 12, 4) == _ALWAYS:
            end = at
        elif end < (first := _target(words, at)) <= at:
            yield range(first, at + 1)


def _is_inside(inner: range, outer: range) -> bool:
    return inner != outer and outer.start <= inner.start and inner.stop <= outer.stop


def _products(word: int) -> int:
    """Of one warp. One of tf32 counts twice, as it takes twice as long."""
    opcode, columns = word & _OPCODE, 8 * (_field(word, 53, 5) + 1)
    return {_HMMA: 16 * 8 * 16, _HGMMA: 16 * columns * 16, _QGMMA: 16 * columns * 32}.get(opcode, 0)


def _field(word: int, start: int, width: int) -> int:
    return word >> start & (1 << width) - 1
