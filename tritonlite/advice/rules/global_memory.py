"""Loads and stores that are narrow, that scatter a warp's request, or that fetch the same data again."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import BlockArgument, SSAValue

from tritonlite.advice.addresses import GlobalAccess
from tritonlite.advice.assumptions import SPECIALIZED
from tritonlite.advice.finding import SlowRule, Waste, Work
from tritonlite.advice.names import listed, name_of
from tritonlite.advice.operands import operands_fed_by
from tritonlite.advice.profile import Profile
from tritonlite.dialects import arith, tt
from tritonlite.dialects.traits import memory_of
from tritonlite.dialects.types import shape_of
from tritonlite.hardware.throughput import SECTOR_BYTES
from tritonlite.ir.nesting import loop_of
from tritonlite.layout.banks import BANK_BYTES, LINE_BYTES
from tritonlite.layout.linear import LANE, REGISTER, WARP
from tritonlite.wording import counted

_WIDE_ENOUGH = 8
"""Bytes."""
_FEWEST_COPIES = 4
_LIKELY_PER_WORD = 8
_ONCE = "load each element once, into a smaller tile, and repeat it with tl.broadcast_to and tl.reshape"


def wastes(profile: Profile) -> Iterator[Waste]:
    for access in profile.addresses.accesses.values():
        if isinstance(access.op, tt.AtomicRMWOp) or not access.shape:
            continue
        found = _invariant(profile, access) or _repeated(access) or _repeated_gather(profile, access)
        # A layout that scatters a warp may only follow from an alignment that Triton does not know.
        is_provable = access.provable_width(profile.addresses.known) >= access.possible_width
        found = found or (is_provable and _scattered(profile, access)) or _narrow(profile, access)
        if found:
            rule, cause, fix, saved = found
            yield Waste(rule, access.op, cause, fix, saved.times(profile.runs(access.op)))


_Found = tuple[SlowRule, str, str, Work] | None


def _noun(access: GlobalAccess) -> str:
    return "store" if isinstance(access.op, tt.StoreOp) else "load"


def _narrow(profile: Profile, access: GlobalAccess) -> _Found:
    possible = access.possible_width
    now, best = access.vector_bytes, possible * access.element_bytes
    # Whole words fill a line, and so keep memory busy. Only a dot's loop is short of the requests as well,
    # and there a layout may have short runs on purpose.
    is_unproved = access.provable_width(access.addresses.known) < possible
    is_felt = now < BANK_BYTES or access.blocks_per_request(LINE_BYTES) > 1 or bool(profile.dots)
    if now >= min(best, _WIDE_ENOUGH) or not is_felt or (now >= BANK_BYTES and not is_unproved):
        return None
    why, fix = why_narrow(access)
    cause = f"this {_noun(access)} moves {counted(now, 'byte')} at a time, and could move {best}, {why}"
    return SlowRule.NARROW_ACCESS, cause, fix, access.work.less(access.requests(possible))


def why_narrow(access: GlobalAccess) -> tuple[str, str]:
    """A clause that starts with "but", and a fix."""
    addresses = access.addresses
    possible = access.possible_width
    culprits = _culprits(access, possible)
    if not culprits:
        return (
            "but its layout gives a thread no more neighbouring elements",
            f"in Gluon, give the BlockedLayout a size_per_thread of {possible} in dimension {access.axis}; "
            "in Triton, write the offsets as a start plus tl.arange, or wrap them in tl.max_contiguous",
        )
    pointers = [value for value in culprits if memory_of(value.type)]
    constants = [value for value in culprits if arith.constant_value(value) is not None]
    numbers = [value for value in culprits if value not in pointers and value not in constants]
    reasons, fixes = list[str](), list[str]()
    if pointers:
        reasons.append(f"nothing is known of the alignment of {listed(map(name_of, pointers))}")
        if all(isinstance(value, BlockArgument) for value in pointers):
            fixes.append(f"pass tensors that start at a multiple of {SPECIALIZED} bytes, as a .clone() does")
        else:
            fixes.append(f"promise the pointer's alignment with tl.multiple_of(pointer, {SPECIALIZED})")
    if numbers:
        names = listed(map(name_of, numbers))
        reasons.append(f"nothing is known of the divisibility of {names}")
        noticed = "which Triton notices in an argument"
        if not all(isinstance(value, BlockArgument) for value in numbers):
            noticed = f"and say so where it is loaded, with tl.multiple_of(value, {SPECIALIZED})"
        remedies = [f"pad {names} to a multiple of {SPECIALIZED}, {noticed}"]
        if access.provable_width(addresses.known, masked=False) < possible:
            remedies.append(f"promise each row's alignment with tl.multiple_of(offset, {possible})")
        if access.mask_width(addresses.known) < possible:
            reasons[-1] += ", so its mask may end anywhere"
            remedies.append("mask only the last block")
        fixes.append(f"{remedies[0]}; or {' and '.join(remedies[1:])}")
    if constants:
        names = listed(map(name_of, constants))
        reasons.append(f"{possible} does not divide {names}")
        fixes.append(f"pad {names} to a multiple of {possible}")
    return f"but {' and '.join(reasons)}", "; and ".join(fixes)


def _culprits(access: GlobalAccess, wanted: int) -> list[SSAValue]:
    """Values whose alignment would give vectors of `wanted` elements, of which none can be spared."""
    addresses = access.addresses
    if access.provable_width(addresses.known) >= wanted:
        return []
    suspects = [
        value
        for value in addresses.unaligned_sources(access.inputs)
        if addresses.known.of(value).alignment < wanted
    ]
    needed = frozenset(suspects)
    for suspect in sorted(suspects, key=lambda value: isinstance(value, BlockArgument)):
        if access.provable_width(addresses.aligning(needed - {suspect})) >= wanted:
            needed -= {suspect}
    return [value for value in suspects if value in needed]


def _scattered(profile: Profile, access: GlobalAccess) -> _Found:
    """Where the addresses come from data, there is nothing to mend."""
    steps, is_contiguous = access.strides(LANE), access.stride_along(access.axis) == access.element_bytes
    vector = access.element_bytes * (access.held if is_contiguous else 1)
    known = [step for step in steps if step]
    sectors = access.blocks_per_request(SECTOR_BYTES)
    used = (vector << len(known)) / (sectors * SECTOR_BYTES)
    if None in steps or sectors == 1 or used > 0.5:
        return None
    why, fix = why_scattered(access)
    cause = f"a warp uses {used:.0%} of the memory that this {_noun(access)} touches, because {why}"
    saved = access.work.less(access.requests(access.widest))
    spare = (access.bytes_moved - access.bytes_used) / profile.bytes_per_cycle
    return SlowRule.UNCOALESCED_ACCESS, cause, fix, saved._replace(memory=spare)


def why_scattered(access: GlobalAccess) -> tuple[str, str]:
    addresses, shape = access.addresses, access.shape
    run = addresses.aligned.of(access.pointers).contiguity(shape, access.axis) * access.element_bytes
    if run >= SECTOR_BYTES:
        return (
            f"its threads do not follow one another along dimension {access.axis}, the contiguous one",
            f"in Gluon, put dimension {access.axis} first in the BlockedLayout's order, with "
            f"threads_per_warp along it and a size_per_thread of {access.widest}",
        )
    retile = "let each program take a 2-D tile whose rows are contiguous and 32 bytes or longer"
    if run > access.element_bytes:
        return (
            f"each row of its tile is only {run} bytes",
            f"{retile}, or store each tile's rows side by side",
        )
    lanes = next((basis for basis in access.layout.bases[LANE] if any(basis)), shape)
    axis = lanes.index(max(lanes))
    strides = [value for value in addresses.sources([access.pointers]) if value in addresses.strides]
    for stride in strides:
        if addresses.with_strides({stride: 1}).of(access.pointers).contiguity(shape, axis) > 1:
            fix = f"{retile}, or pass a .contiguous() tensor"
            if odd := [name_of(each) for each in strides if addresses.known.of(each).alignment == 1]:
                fix += f"; if {' or '.join(odd)} is always 1, make it a tl.constexpr"
            return f"its stride is {name_of(stride)}, and not 1", fix
    step = access.stride_along(axis) or SECTOR_BYTES
    if step < SECTOR_BYTES:
        retile = "access the whole contiguous block once, and use tl.split or tl.join on a tl.reshape of it"
    return f"its stride is {counted(step // access.element_bytes, 'element')}", retile


def _repeated(access: GlobalAccess) -> _Found:
    copies = access.copies(REGISTER, LANE, WARP)
    # Threads that each need an element must each fetch it, unless shared memory hands it to a dot anyway.
    is_handed_on = not isinstance(access.op, tt.LoadOp) or operands_fed_by(access.op.result)
    spared = (
        min(copies, access.layout.in_size(REGISTER) // access.width)
        if is_handed_on
        else access.copies(REGISTER)
    )
    paid = spared // access.merged_copies
    if isinstance(access.op, tt.StoreOp) or copies < _FEWEST_COPIES or paid <= 1:
        return None
    return (
        SlowRule.REPEATED_LOAD,
        f"this load fetches each of its elements {copies} times",
        _ONCE,
        access.work.times(1 - 1 / paid),
    )


def _repeated_gather(profile: Profile, access: GlobalAccess) -> _Found:
    """Rows of packed words, whose index is divided by a run-time count. A warp then goes down a column."""
    if not profile.dots or isinstance(access.op, tt.StoreOp) or None not in access.strides(LANE):
        return None
    addresses = access.addresses
    quotients = (value.owner for value in addresses.sources([access.pointers]) if shape_of(value.type))
    divisors = [op.operands[1] for op in quotients if isinstance(op, arith.DivSIOp)]
    assumed = addresses.with_strides(dict.fromkeys(divisors, _LIKELY_PER_WORD))
    names = [name_of(value) for value in addresses.sources(divisors) if value in profile.function.arguments]
    if not names or access.copies(LANE, assuming=assumed) > 1:
        return None
    if access.copies(REGISTER, WARP, assuming=assumed) < _FEWEST_COPIES:
        return None
    return (
        SlowRule.REPEATED_LOAD,
        f"this load gathers each of its elements many times, with a divisor that depends on {listed(names)}",
        f"make {listed(names)} a tl.constexpr, and {_ONCE}",
        access.work.times(1 - 1 / _LIKELY_PER_WORD),
    )


def _invariant(profile: Profile, access: GlobalAccess) -> _Found:
    op, loop = access.op, loop_of(access.op)
    if loop is None or not access.is_invariant:
        return None
    sources = profile.addresses.sources
    written = (inner.operands[0] for inner in loop.walk() if isinstance(inner, tt.StoreOp | tt.AtomicRMWOp))
    if any(memory_of(value.type) for value in set(sources(written)) & set(sources([access.pointers]))):
        return None
    return (
        SlowRule.REPEATED_LOAD,
        "this load fetches the same elements on every trip of its loop",
        "move the tl.load in front of the loop; Triton cannot tell that nothing writes that memory",
        profile.work(op),
    )
