"""How each load and store of global memory is cut into requests, and where those fall."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation, SSAValue

from tritonlite.advice.assumptions import SPECIALIZED, Assuming, pointee_bytes
from tritonlite.advice.finding import Work
from tritonlite.analysis.memory.banks import preferred_access
from tritonlite.analysis.memory.registers import known_layout
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.integers import promised_divisor
from tritonlite.analysis.values.shapes import source_bits
from tritonlite.analysis.values.trips import Trips
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.types import PointerType, bits_of, element_of, memdesc, shape_of
from tritonlite.graphs import reached
from tritonlite.hardware.throughput import L2_BYTES, REQUEST_CYCLES, SCHEDULERS, SECTOR_BYTES
from tritonlite.ir.flow import Links
from tritonlite.ir.nesting import loop_of
from tritonlite.layout.banks import (
    LINE_BYTES,
    MAX_VECTOR_BYTES,
    SharedAccess,
    contiguous_elements,
    widest_vector,
)
from tritonlite.layout.encodings import Shape
from tritonlite.layout.linear import LANE, REGISTER, WARP, LinearLayout, axis_bits
from tritonlite.layout.positions import position_of_basis
from tritonlite.syntax.rules import int_of, is_set

AccessOp = tt.LoadOp | tt.StoreOp | tt.AtomicRMWOp | ttg.AsyncCopyGlobalToLocalOp

_ANY_STRIDE = 4096
"""Stands for a stride that is known only at run time. It is not 1, or Triton would have specialized it."""
_INSTRUCTIONS_PER_REQUEST = 3
"""With its address and its predicate."""


class Addresses:
    """Of one function."""

    def __init__(self, function: tt.FuncOp, ops: Sequence[Operation]) -> None:
        self.links = Links(ops)
        self.known = Assuming()
        self._arguments = set(function.arguments) if function.is_public else set[SSAValue]()
        uses = {value: _used_on_tensors(value) for value in self._arguments}
        self.strides = {value for value, kinds in uses.items() if arith.MulIOp in kinds}
        # They cut a flat index into rows, which are known not to be short.
        self._row_lengths = {
            value
            for value, kinds in uses.items()
            if {arith.DivSIOp, arith.RemSIOp} <= kinds and promised_divisor(value) >= SPECIALIZED
        }
        self.aligning, self.trips = cache(Assuming), cache(Trips)
        self.aligned = Assuming({value for op in ops for value in op.operands if self._may_be_aligned(value)})
        self.spread = self.with_strides({})
        self.accesses: dict[Operation, GlobalAccess] = {
            op: GlobalAccess(op, layout.without_zero_bases(REGISTER), self)
            for op in ops
            if isinstance(op, AccessOp) and (layout := known_layout(op.operands[0].type)) is not None
        }

    def with_strides(self, given: Mapping[SSAValue, int]) -> Values:
        return Assuming(
            self._arguments, {**dict.fromkeys(self.strides | self._row_lengths, _ANY_STRIDE), **given}
        )

    def sources(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        """All that they are computed from, back to arguments and loads."""

        def operands(value: SSAValue) -> Sequence[SSAValue]:
            op = value.owner
            if isinstance(op, Operation) and not op.regions and not _is_from_memory(value):
                return op.operands
            holder = op.parent_op() if not isinstance(op, Operation) else None
            return self.links.givers(value) or (holder.operands[:3] if holder else ())

        return reached(values, operands)

    def unaligned_sources(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [value for value in self.sources(values) if self._may_be_aligned(value)]

    def _may_be_aligned(self, value: SSAValue) -> bool:
        """Whether the author can make it a multiple of 16, or promise that it is one."""
        if not isinstance(element_of(value.type), IntegerType | PointerType) or bits_of(value.type) == 1:
            return False
        if (number := arith.constant_value(value)) is not None:
            return number > SPECIALIZED and number % SPECIALIZED != 0
        return value in self._arguments or _is_from_memory(value)


def _is_from_memory(value: SSAValue) -> bool:
    return isinstance(value.owner, tt.LoadOp | ttg.LocalLoadOp | tt.IntToPtrOp)


def _used_on_tensors(argument: SSAValue) -> set[type[Operation]]:
    def copies(value: SSAValue) -> Iterable[SSAValue]:
        users = (use.operation for use in value.uses)
        return (op.results[0] for op in users if isinstance(op, arith.ExtSIOp) or source_bits(op) is not None)

    tensors = (value for value in reached([argument], copies) if shape_of(value.type))
    return {type(use.operation) for value in tensors for use in value.uses}


@dataclass(frozen=True)
class GlobalAccess:
    op: AccessOp
    layout: LinearLayout
    addresses: Addresses

    @property
    def pointers(self) -> SSAValue:
        return self.op.operands[0]

    @property
    def inputs(self) -> list[SSAValue]:
        return [self.pointers, *filter(None, [self.op.mask])]

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @cached_property
    def element_bytes(self) -> int:
        return pointee_bytes(self.pointers.type)

    @cached_property
    def axis(self) -> int:
        """The one that is contiguous in memory, or else the one along which a thread holds the most."""
        facts = self.addresses.aligned.of(self.pointers)
        runs = {axis: facts.contiguity(self.shape, axis) for axis in range(len(self.shape))}
        held = widest_vector(self.layout, 8 * self.element_bytes)[1]
        return max(runs, key=lambda axis: (runs[axis], axis == held), default=0)

    @property
    def widest(self) -> int:
        """The elements that a thread could move at once, in the best layout."""
        return min(max(MAX_VECTOR_BYTES // self.element_bytes, 1), self.layout.in_size(REGISTER))

    def mask_width(self, values: Values) -> int:
        mask = self.op.mask
        return self.widest if mask is None else values.of(mask).constancy(self.shape, self.axis)

    def provable_width(self, values: Values, *, masked: bool = True) -> int:
        """The longest vectors that are contiguous, aligned, and all on or all off."""
        if not self.shape:
            return 1
        facts, bits = values.of(self.pointers), axis_bits(self.shape)[self.axis]
        width = min(self.widest, facts.contiguity(self.shape, self.axis))
        width = min(width, self.mask_width(values)) if masked else width
        while facts.run_alignment(bits[: width.bit_length() - 1]) % width:
            width //= 2
        return width

    @property
    def held(self) -> int:
        """The neighbouring elements that the layout gives a thread."""
        return min(self.widest, contiguous_elements(self.layout, self.axis))

    @cached_property
    def landing(self) -> SharedAccess | None:
        """How a cp.async writes its buffer."""
        if not isinstance(self.op, ttg.AsyncCopyGlobalToLocalOp):
            return None
        return preferred_access(self.pointers.type, memdesc(self.op.dst), matrices=False)

    @cached_property
    def possible_width(self) -> int:
        """If all that can be aligned were."""
        return self.provable_width(self.addresses.aligned)

    @cached_property
    def width(self) -> int:
        """The elements in each of a thread's accesses.

        Triton gives a thread no longer runs than it has proved. So the layout is believed, unless some
        argument or loaded value shows why the vectors must be shorter.
        """
        held = min(self.held, self.landing.vector_elements) if self.landing else self.held
        known = self.provable_width(self.addresses.known)
        stated = int_of(self.op.contiguity, 1) if isinstance(self.op, ttg.AsyncCopyGlobalToLocalOp) else 1
        is_strided = any(self._strides[bit] != self.element_bytes for bit in self._run(2))
        return min(held, max(known, stated)) if known < self.possible_width or is_strided else held

    @property
    def vector_bytes(self) -> int:
        return self.width * self.element_bytes

    def _run(self, length: int) -> Shape:
        return axis_bits(self.shape)[self.axis][: length.bit_length() - 1] if self.shape else ()

    @cached_property
    def _strides(self) -> dict[int, int | None]:
        """The bytes that each position bit adds to an address; None where that depends on data."""
        facts = self.addresses.spread.of(self.pointers)
        found = {
            1 << bit: None if facts.rest_bits >> bit & 1 else abs(weight) * self.element_bytes
            for bit, weight in enumerate(facts.weights)
        }
        # A row that starts contiguous mostly goes on so, though a remainder may hide that.
        row = axis_bits(self.shape)[self.axis] if self.shape else ()
        is_held = contiguous_elements(self.layout, self.axis) > 1
        if row and found[row[0]] in (self.element_bytes, *[None] * is_held):
            found |= {bit: self.element_bytes << at for at, bit in enumerate(row) if found[bit] is None}
        return found

    def strides(self, *units: str) -> list[int | None]:
        """Of each index bit of the registers, lanes or warps."""
        return [self._strides.get(position) if position else 0 for position in self._positions(units)]

    def stride_along(self, axis: int) -> int | None:
        return next((self._strides[bit] for bit in axis_bits(self.shape)[axis]), 0)

    def _positions(self, units: Iterable[str]) -> list[int]:
        bases = (basis for unit in units for basis in self.layout.bases.get(unit, ()))
        return [position_of_basis(basis, self.shape) for basis in bases]

    def copies(self, *units: str, assuming: Values | None = None) -> int:
        """How many of the tensor's elements, among those units, surely have one address."""
        varies = (assuming or self.addresses.known).of(self.pointers).varies
        return 1 << sum(bool(position) and not position & varies for position in self._positions(units))

    def blocks_per_request(self, block_bytes: int) -> int:
        return _blocks(self.strides(LANE), block_bytes)

    @cached_property
    def bytes_used(self) -> int:
        """By one CTA."""
        return self.element_bytes << sum(stride != 0 for stride in self.strides(REGISTER, LANE, WARP))

    @cached_property
    def bytes_moved(self) -> int:
        """Sectors move whole. Another access that is close, or a loop's next load, mostly uses the rest."""
        strides = self.strides(REGISTER, LANE, WARP)
        is_interleaved = any(stride and self.element_bytes < stride < SECTOR_BYTES for stride in strides)
        is_walking = not isinstance(self.op, tt.StoreOp) and loop_of(self.op) is not None
        return (
            self.bytes_used if is_interleaved or is_walking else SECTOR_BYTES * _blocks(strides, SECTOR_BYTES)
        )

    @cached_property
    def is_invariant(self) -> bool:
        """A load of the same elements on every trip of its loop."""
        op, loop = self.op, loop_of(self.op)
        if not isinstance(op, tt.LoadOp) or not isinstance(loop, scf.ForOp) or op.parent_op() is not loop:
            return False
        return not is_set(op.is_volatile) and self.addresses.trips(loop).changing.isdisjoint(op.operands)

    @property
    def merged_copies(self) -> int:
        """ptxas merges a thread's loads of one address, unless they have a mask."""
        return self.copies(REGISTER) if isinstance(self.op, tt.LoadOp) and self.op.mask is None else 1

    def request_count(self, width: int) -> float:
        """Of all the CTA's warps, with vectors of `width`."""
        return self.layout.in_size(REGISTER) / self.merged_copies / width * self.layout.in_size(WARP)

    def requests(self, width: int, lines: int = 1) -> Work:
        """If each touches `lines`."""
        count = self.request_count(width)
        is_cached = isinstance(self.op, tt.LoadOp) and self.copies(REGISTER, LANE, WARP) > 1
        least = REQUEST_CYCLES / (2 if is_cached else 1)
        return Work(count * _INSTRUCTIONS_PER_REQUEST / SCHEDULERS, l1=count * max(least, lines))

    @cached_property
    def work(self) -> Work:
        """Without the time that its distinct bytes take. cp.async fetches each copy anew, past the L1."""
        again = 0 if isinstance(self.op, tt.LoadOp | tt.StoreOp) else self.copies(REGISTER, WARP) - 1
        blocks = self.blocks_per_request(LINE_BYTES)
        sectors = self.blocks_per_request(SECTOR_BYTES)
        is_partial = sectors * SECTOR_BYTES > self.vector_bytes * self.layout.in_size(LANE)
        if isinstance(self.op, tt.StoreOp) and is_partial:
            blocks = sectors  # each part of a sector goes to the L2 on its own
        requests = self.requests(self.width, blocks)
        if self.landing and self.landing.vector_elements == 1:
            requests = requests._replace(
                l1=max(requests.l1, self.landing.wavefronts * self.layout.in_size(WARP))
            )
        return requests._replace(memory=again * self.bytes_used / L2_BYTES)


def _blocks(strides: Sequence[int | None], block_bytes: int) -> int:
    """How many aligned blocks the sums of `strides` fall in."""
    near = {0}
    for stride in strides:
        if stride and stride < block_bytes:
            near |= {offset + stride for offset in near}
    far = sum(stride is None or stride >= block_bytes for stride in strides)
    return len({offset // block_bytes for offset in near}) << far
