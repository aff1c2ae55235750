"""The PTX instructions by which the lanes of a warp read each other's registers.

Each operand is indexed by warp, lane, and then the copies of the asm that one thread runs.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tritonlite.execute import numerics
from tritonlite.execute.addressing import WARP_LANES
from tritonlite.execute.numerics import Array, Function
from tritonlite.execute.ptx.arithmetic import PtxType, low_bits, types_of
from tritonlite.execute.ptx.syntax import Instruction

COLLECTIVES = ("shfl", "redux", "vote")
_LANES = np.arange(WARP_LANES, dtype=np.uint64)[:, None]
_ON_INTEGERS: dict[str, Function] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_ON_FLOATS: dict[frozenset[str], Function] = {
    frozenset({"min"}): numerics.min_number,
    frozenset({"max"}): numerics.max_number,
    frozenset({"min", "NaN"}): numerics.minimum,
    frozenset({"max", "NaN"}): numerics.maximum,
}


def across_lanes(instruction: Instruction, sources: Sequence[Array]) -> list[Array]:
    """What it writes to its destination, and for `shfl` then to its predicate."""
    type_ = types_of(instruction)[-1]
    flags = set(instruction.modifiers[:-1]) - {"sync"}
    results = None
    match instruction.opcode, sources:
        case "shfl", [words, lane, limits, _]:
            results = _shuffle(flags, words, lane, limits)
        case "redux", [words, members]:
            results = _reduce(flags, type_, words, members)
        case "vote", [holds, members]:
            results = _vote(flags, holds, members)
        case _:
            pass
    if results is None:
        raise instruction.refuse()
    return results


def ballot(holds: Array, members: Array) -> Array:
    """For each lane, one bit for each of its members that holds."""
    return np.bitwise_or.reduce((holds != 0).astype(np.uint64) << _LANES, axis=-2, keepdims=True) & members


def _vote(flags: set[str], holds: Array, members: Array) -> list[Array] | None:
    votes = ballot(holds, members)
    everyone = votes == members & low_bits(WARP_LANES)
    modes = {"ballot": votes, "any": votes != 0, "all": everyone, "uni": everyone | (votes == 0)}
    return (
        [modes[mode].astype(np.uint64) for mode in flags] if len(flags) == 1 and flags <= {*modes} else None
    )


def _shuffle(flags: set[str], words: Array, lane: Array, limits: Array) -> list[Array] | None:
    own, lane, limits = _LANES.astype(np.int64), lane.astype(np.int64) & 31, limits.astype(np.int64)
    segment = limits >> 8 & 31
    bound = own & segment | limits & 31 & ~segment
    modes = {"up": own - lane, "down": own + lane, "bfly": own ^ lane, "idx": own & segment | lane & ~segment}
    if len(flags) != 1 or (source := modes.get(min(flags))) is None:
        return None
    inside = source >= bound if "up" in flags else source <= bound
    taken = np.take_along_axis(words, np.where(inside, source, own), axis=-2)
    return [taken & low_bits(32), inside.astype(np.uint64)]


def _reduce(flags: set[str], type_: PtxType, words: Array, members: Array) -> list[Array] | None:
    numbers = type_.decode(words.ravel()).reshape(words.shape)
    if numerics.is_float(type_.dtype):
        combine = _ON_FLOATS.get(frozenset(flags - {"abs"}))
        numbers = np.abs(numbers) if "abs" in flags else numbers
    else:
        combine = _ON_INTEGERS.get(min(flags)) if len(flags) == 1 else None
    if combine is None:
        return None
    total = numbers
    for distance in range(1, WARP_LANES):
        other = (_LANES + np.uint64(distance)) % np.uint64(WARP_LANES)
        total = np.where(members >> other & 1, combine(total, numbers[:, other[:, 0]]), total)
    return [type_.encode(total.reshape(1, -1)).reshape(words.shape)]
