"""Global memory: one region for each pointer argument, far from all the others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from xdsl.ir import Operation

from tritonlite.execute.faults import FIRST_UNDEFINED, UNWRITTEN, Fault, FaultKind, FaultLog, Halt
from tritonlite.execute.numerics import Array, DType, as_unsigned, unsigned_type
from tritonlite.execute.values import Value, per_element
from tritonlite.wording import counted

_REGION_BITS = 44
_ORIGIN = 1 << (_REGION_BITS - 1)
"""A region's pointer is at its middle, so that an address just before it still names the region."""
_PAGE_BITS = 12
_PAGE_BYTES = 1 << _PAGE_BITS
_MANY_RUNS = 256
_MOST_WRITERS = 255
_GRANULE_BYTES = 16
"""No allocation ends inside one of these."""
_Addresses = TypeVar("_Addresses", int, Array)


def region_numbers(addresses: _Addresses) -> _Addresses:
    """Regions count from 1, in the order in which they were added."""
    return addresses >> _REGION_BITS


@dataclass(frozen=True, eq=False)
class Stores:
    """The elements of one argument that a kernel wrote, in the order of their addresses."""

    offsets: Array
    """In elements from the argument's pointer."""
    values: Array
    defined: Array
    """False where the value came from uninitialised memory."""
    contested: Array
    """The offsets to which one op stored two values at once. A card may keep either."""
    _writer_ids: Array
    _writers: tuple[Operation, ...]

    def writer(self, position: int) -> Operation:
        """The op that last wrote `values[position]`."""
        return self._writers[int(self._writer_ids[position]) - 1]


class Region:
    """Pages are made when first touched, so unknown sizes and strides cost nothing.

    `contents` is the whole array if the region is `bounded`, and otherwise repeats without end. The argument
    points at its element `first`.
    """

    def __init__(
        self, name: str, contents: Array, *, bounded: bool, defined: bool = True, first: int = 0
    ) -> None:
        self.name = name
        self.first = first
        self.reach_bytes = 0
        """How far it has been accessed."""
        self._contested: list[Array] = []
        self.dtype = contents.dtype
        self.size_bytes = contents.nbytes if bounded else _ORIGIN
        self._initial_mark = 0 if defined else UNWRITTEN
        self._contents = np.ascontiguousarray(contents).reshape(-1).view(np.uint8)
        self._slots: dict[int, int] = {}
        self._pool = np.zeros((3, 0), np.uint8)
        self.writers: dict[Operation, int] = {}

    @property
    def capacity_bytes(self) -> int:
        return self._pool.shape[1]

    def locate(self, offsets: Array, size: int) -> Array:
        """Where those bytes are in the pool, counted in elements of `size` bytes."""
        pages = offsets >> _PAGE_BITS
        # Neighbours are mostly on one page, so look up only the first of each run.
        edges = np.flatnonzero(np.concatenate([[True], pages[1:] != pages[:-1], [True]]))
        runs = pages[edges[:-1]]
        if len(runs) > _MANY_RUNS:  # a tile that is read across its rows comes back to each page
            runs, again = np.unique(runs, return_inverse=True)
        else:
            again = slice(None)
        slots = np.array([self._slot(page) for page in runs.tolist()], np.int64)[again]
        starts = (slots << _PAGE_BITS).repeat(edges[1:] - edges[:-1])
        return (starts | (offsets & (_PAGE_BYTES - 1))) // size

    def _slot(self, page: int) -> int:
        slot = self._slots.get(page)
        if slot is None:
            slot = self._slots[page] = len(self._slots)
            start, room = slot * _PAGE_BYTES, self._pool.shape[1]
            if start == room:
                grown = np.zeros((3, max(2 * room, 16 * _PAGE_BYTES)), np.uint8)
                grown[:, :room] = self._pool
                self._pool = grown
            first = page * _PAGE_BYTES % len(self._contents)
            content = self._contents[first : first + _PAGE_BYTES]
            if len(content) < _PAGE_BYTES:
                content = np.concatenate([content, np.resize(self._contents[:_PAGE_BYTES], _PAGE_BYTES)])
            self._pool[0, start : start + _PAGE_BYTES] = content[:_PAGE_BYTES]
            if self._initial_mark:
                self._pool[1, start : start + _PAGE_BYTES] = self._initial_mark
        return slot

    def _planes(self, size: int) -> tuple[Array, Array, Array]:
        """Per byte: the data, its taint mark, and the number of the op that wrote it."""
        data, marks, writers = (plane.view(unsigned_type(size)) for plane in self._pool)
        return data, marks, writers

    def read(self, positions: Array, size: int) -> tuple[Array, Array | None]:
        data, marks, _ = self._planes(size)
        if not self.writers and not self._initial_mark:
            return data[positions], None
        return data[positions], per_element(marks[positions])

    def write(self, op: Operation, offsets: Array, positions: Array, words: Array, taint: Array) -> Array:
        """Returns which of the words differ from what was there."""
        data, marks, writers = self._planes(words.itemsize)
        every_byte = np.ones(words.itemsize, np.uint8).view(words.dtype)
        changed = data[positions] != words
        if self._initial_mark:
            changed |= marks[positions] != 0
        data[positions] = words
        if (lost := data[positions] != words).any():
            self._contested += [
                (offsets[lost] + byte) // self.dtype.itemsize for byte in range(words.itemsize)
            ]
        marks[positions] = taint * every_byte
        writer = min(self.writers.setdefault(op, len(self.writers) + 1), _MOST_WRITERS)
        writers[positions] = writer * every_byte
        return changed

    def write_back(self) -> None:
        """Puts the bytes that were stored into `contents`, and touches no others."""
        for page, slot in self._slots.items():
            target = self._contents[page * _PAGE_BYTES : (page + 1) * _PAGE_BYTES]
            data, _, writers = self._pool[:, slot * _PAGE_BYTES : slot * _PAGE_BYTES + len(target)]
            np.copyto(target, data, where=writers != 0)

    def stores(self) -> Stores | None:
        if not self.writers:
            return None
        data, marks, writers = self._planes(self.dtype.itemsize)
        per_page = _PAGE_BYTES // self.dtype.itemsize
        positions = np.flatnonzero(writers[: len(self._slots) * per_page])
        offsets = np.array(list(self._slots))[positions // per_page] * per_page + positions % per_page
        order = np.argsort(offsets, kind="stable")
        positions = positions[order]
        return Stores(
            offsets[order] - self.first,
            data[positions].view(self.dtype),
            per_element(marks[positions]) < FIRST_UNDEFINED,
            np.unique(np.concatenate([offsets[:0], *self._contested])) - self.first,
            per_element(writers[positions]),
            tuple(self.writers),
        )


class Touched(NamedTuple):
    """The part of an access that falls in one region."""

    region: Region
    is_private: bool
    elements: Array | slice
    """Of the access, in row-major order."""
    offsets: Array
    positions: Array
    size: int

    def place_in_access(self, which: int) -> int:
        return which if isinstance(self.elements, slice) else int(self.elements[which])

    def element(self, which: int) -> str:
        region = self.region
        return f"element {int(self.offsets[which]) // region.dtype.itemsize - region.first} of {region.name}"


class Witness(Protocol):
    """Is told what one access touches."""

    def loaded(self, touched: Touched) -> Array | None:
        """Returns marks for the elements."""
        ...

    def stored(self, touched: Touched, changed: Array) -> None: ...


class GlobalMemory:
    def __init__(self, log: FaultLog, known_reach: Mapping[str, int] | None = None) -> None:
        """`known_reach` is how far another module accessed each endless array, which may so end there."""
        self._log = log
        self._known_reach = known_reach or {}
        self._regions: list[Region] = []
        self._private: set[Region] = set()
        self.changes = 0
        """How many stores have changed a bit."""

    def add(self, region: Region, *, private: bool = False) -> int:
        """Returns the region's address. What a kernel writes to a `private` one is no result."""
        self._regions.append(region)
        if private:
            self._private.add(region)
        return (len(self._regions) << _REGION_BITS) + _ORIGIN + region.first * region.dtype.itemsize

    def region_at(self, address: int) -> Region | None:
        number = region_numbers(address)
        return self._regions[number - 1] if 0 < number <= len(self._regions) else None

    def as_integers(self, pointers: Array) -> Array:
        return pointers

    def as_pointers(self, integers: Array) -> Array:
        return integers

    def reach(self) -> dict[str, int]:
        """In bytes, for each endless array."""
        return {region.name: region.reach_bytes for region in self._regions if region.size_bytes == _ORIGIN}

    def writers(self) -> set[Operation]:
        return {op for region in self._regions for op in region.writers}

    def stores(self) -> dict[str, Stores]:
        found = {region.name: region.stores() for region in self._regions if region not in self._private}
        return {name: stores for name, stores in found.items() if stores is not None}

    def load(
        self,
        op: Operation,
        addresses: Array,
        dtype: DType,
        mask: Array | None = None,
        *,
        vouched: bool = True,
        by: Witness | None = None,
    ) -> Value:
        """Elements that are masked off are zero, as in the code that Triton generates.

        A descriptor's shape vouches that its addresses exist. A pointer has nothing of the kind.
        """
        data = np.zeros(addresses.size, unsigned_type(dtype.itemsize))
        taint = np.zeros(addresses.size, np.uint8)
        for region, chosen, offsets in self._resolve(op, addresses, dtype.itemsize, mask):
            if not vouched and region.name in self._known_reach:
                self._check_reach(op, region, int(offsets.max()))
            positions = region.locate(offsets, dtype.itemsize)
            data[chosen], marks = region.read(positions, dtype.itemsize)
            if marks is not None and marks.any():
                taint[chosen] = np.where(marks == UNWRITTEN, self._log.mark_undefined(op), marks)
            if by:
                raced = by.loaded(
                    Touched(region, region in self._private, chosen, offsets, positions, dtype.itemsize)
                )
                if raced is not None:
                    taint[chosen] = np.maximum(taint[chosen], raced)
        shape = addresses.shape
        return Value(data.view(dtype).reshape(shape), taint.reshape(shape) if taint.any() else None)

    def _check_reach(self, op: Operation, region: Region, last: int) -> None:
        known, size = self._known_reach[region.name], region.dtype.itemsize
        if last >= known + -known % _GRANULE_BYTES:
            message = (
                f"{op.name} reads element {last // size} of {region.name}, which may not exist: "
                f"the first module needs only {counted(-(-known // size), 'element')}"
            )
            self._log.report(Fault(FaultKind.OUT_OF_BOUNDS, op, message))

    def store(
        self,
        op: Operation,
        addresses: Array,
        value: Value,
        mask: Array | None = None,
        *,
        by: Witness | None = None,
    ) -> None:
        words, taint = as_unsigned(value.data).reshape(-1), value.marks().reshape(-1)
        for region, chosen, offsets in self._resolve(op, addresses, words.itemsize, mask):
            if region not in self._private:
                self._log.observe(op, taint[chosen], f"is stored to {region.name}")
            positions = region.locate(offsets, words.itemsize)
            changed = region.write(op, offsets, positions, words[chosen], taint[chosen])
            self.changes += bool(changed.any())
            if by:
                by.stored(
                    Touched(region, region in self._private, chosen, offsets, positions, words.itemsize),
                    changed,
                )

    def _resolve(
        self, op: Operation, addresses: Array, size: int, mask: Array | None
    ) -> Iterator[tuple[Region, Array | slice, Array]]:
        """Each region that is touched, with the elements that touch it and their byte offsets."""
        active = slice(None) if mask is None or mask.all() else np.flatnonzero(mask)
        live = addresses.reshape(-1)[active]
        if not live.size:
            return
        numbers = region_numbers(live)
        several = numbers.min() != numbers.max()
        for number in np.unique(numbers).tolist() if several else [int(numbers[0])]:
            if not 0 < number <= len(self._regions):
                raise Halt(Fault(FaultKind.OUT_OF_BOUNDS, op, f"{op.name} uses an address in no argument"))
            region, chosen, offsets = self._regions[number - 1], active, live
            if several:
                chosen, offsets = (
                    np.arange(addresses.size)[active][numbers == number],
                    live[numbers == number],
                )
            offsets = offsets - ((number << _REGION_BITS) + _ORIGIN)
            _check(op, region, offsets, size)
            yield region, chosen, offsets


def _check(op: Operation, region: Region, offsets: Array, size: int) -> None:
    low, high, element = int(offsets.min()), int(offsets.max()), region.dtype.itemsize
    if low < 0 or high + size > region.size_bytes:
        index = (low if low < 0 else high) // element - region.first
        message = f"{op.name} reaches element {index} of {region.name}"
        extent = f", which has {region.size_bytes // element}" if region.size_bytes < _ORIGIN else ""
        raise Halt(Fault(FaultKind.OUT_OF_BOUNDS, op, message + extent))
    region.reach_bytes = max(region.reach_bytes, high + size)
    if np.bitwise_or.reduce(offsets) % size:
        message = f"{op.name} accesses {region.name} at an address that is not a multiple of {size}"
        raise Halt(Fault(FaultKind.MISALIGNED, op, message))
