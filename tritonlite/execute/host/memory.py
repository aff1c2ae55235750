"""Global memory that stands for the caller's own.

Arrays that share storage share a `Region`, so a store through one is seen through the others. Each still has
addresses of its own, which say through which argument an access goes, and so what it must stay inside.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from xdsl.ir import Operation

from tritonlite.diagnostics import Severity
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import Fault, FaultKind, FaultLog, Halt
from tritonlite.execute.global_memory import GlobalMemory, Region, Witness, region_numbers
from tritonlite.execute.host.arrays import HostArray
from tritonlite.execute.numerics import Array, DType, unsigned_type
from tritonlite.execute.values import Value

_ALIGNMENT_BYTES = 16
_HOST_ADDRESS_BITS = 48
_BYTE: DType = np.dtype(np.uint8)


@dataclass(frozen=True, eq=False)
class Storage:
    """Allocations that overlap."""

    addresses: range
    array: HostArray
    """The first that lies in it, by which it is named and counted."""
    contents: Array
    region: Region


@dataclass(frozen=True)
class _Entrance:
    """An array, as the kernel's pointers reach it."""

    array: HostArray
    storage: Storage
    shift: int
    """What turns an address of this process into a pointer."""


class HostMemory(GlobalMemory):
    def __init__(
        self,
        log: FaultLog,
        arrays: Sequence[tuple[HostArray, DType]],
        others: Callable[[], Sequence[HostArray]],
    ) -> None:
        """`others` lists what else the process holds. It is asked if the kernel makes an unknown pointer."""
        super().__init__(log)
        self._others = others
        self._entrances: dict[int, _Entrance] = {}
        self._storages: list[Storage] = []
        self._wholes: dict[Storage, _Entrance] = {}
        # No pointer may be mistaken for an address of this process.
        unused = Region("nothing", np.zeros(0, _BYTE), bounded=True)
        while self.add(unused, private=True) < 1 << _HOST_ADDRESS_BITS:
            pass
        self._unused_numbers = len(self._regions)
        self._entrance_of: dict[HostArray, _Entrance] = {}
        for addresses, members in _overlapping([array for array, _ in arrays]):
            first, dtype = next(pair for pair in arrays if pair[0] in members)
            storage = self._add_storage(addresses, first, dtype)
            self._entrance_of |= {array: self._enter(array, storage) for array in members}

    def _add_storage(self, addresses: range, first: HostArray, dtype: DType) -> Storage:
        # Rounding out stays within the pages that the allocation is on.
        start = addresses.start - addresses.start % _ALIGNMENT_BYTES
        size = addresses.stop + -addresses.stop % _ALIGNMENT_BYTES - start if addresses else 0
        contents = np.frombuffer(memoryview((ctypes.c_char * size).from_address(start)), dtype)
        region = Region(first.name, contents, bounded=True, first=(first.address - start) // dtype.itemsize)
        self._storages.append(Storage(addresses, first, contents, region))
        return self._storages[-1]

    def _enter(self, array: HostArray, storage: Storage) -> _Entrance:
        region = storage.region
        origin = self.add(region) - region.first * region.dtype.itemsize
        start = storage.addresses.start - storage.addresses.start % _ALIGNMENT_BYTES
        self._entrances[len(self._regions)] = entrance = _Entrance(array, storage, origin - start)
        return entrance

    def pointer_to(self, array: HostArray) -> int:
        return array.address + self._entrance_of[array].shift

    def written(self) -> list[Storage]:
        return [storage for storage in self._storages if storage.region.writers]

    def element_at(self, pointer: int) -> str | None:
        """None for scratch memory."""
        entrance = self._entrances.get(region_numbers(pointer))
        return entrance and entrance.array.element_at(pointer - entrance.shift)

    def as_integers(self, pointers: Array) -> Array:
        numbers, integers = region_numbers(pointers), pointers.copy()
        for number in np.unique(numbers).tolist():
            if entrance := self._entrances.get(number):
                integers[numbers == number] -= entrance.shift
        return integers

    def as_pointers(self, integers: Array) -> Array:
        """An integer that lies in no tensor stays as it is, and is a fault only if it is used."""
        pointers = integers.reshape(-1).copy()
        waiting = (pointers > 0) & (pointers < 1 << _HOST_ADDRESS_BITS)
        self._claim(pointers, waiting, self._storages)
        if waiting.any():
            self._claim(pointers, waiting, self._discover(pointers[waiting]))
        return pointers.reshape(integers.shape)

    def _claim(self, pointers: Array, waiting: Array, storages: Sequence[Storage]) -> None:
        for storage in storages:
            if (inside := waiting & _within(pointers, storage.addresses)).any():
                pointers[inside] += self._whole(storage).shift
                waiting &= ~inside

    def _discover(self, unknown: Array) -> list[Storage]:
        """Adds the storages of other arrays that hold any of these addresses."""
        found: list[Storage] = []
        low, high = int(unknown.min()), int(unknown.max())
        for addresses, (array, *_) in self._other_storages:
            if addresses.start <= high and low < addresses.stop and _within(unknown, addresses).any():
                if any(_overlap(addresses, known.addresses) for known in self._storages):
                    raise Unsupported(f"a pointer into {array.name}, which overlaps an argument only in part")
                found.append(self._add_storage(addresses, array, unsigned_type(min(array.element_bytes, 8))))
        return found

    @cached_property
    def _other_storages(self) -> list[tuple[range, list[HostArray]]]:
        return _overlapping(self._others())

    def _whole(self, storage: Storage) -> _Entrance:
        """A pointer that is made from an integer belongs to no view."""
        if storage not in self._wholes:
            array, addresses = storage.array, storage.addresses
            if array.span != addresses or array.has_gaps:
                size = array.element_bytes
                flat = {"shape": (len(addresses) // size,), "stride_bytes": (size,), "allocation": addresses}
                array = replace(array, name=f"the storage of {array.name}", address=addresses.start, **flat)
            self._wholes[storage] = self._enter(array, storage)
        return self._wholes[storage]

    def store(
        self,
        op: Operation,
        addresses: Array,
        value: Value,
        mask: Array | None = None,
        *,
        by: Witness | None = None,
    ) -> None:
        if value.taint is not None:
            suspect = np.flatnonzero((value.taint != 0) & (True if mask is None else mask))
            if suspect.size and (element := self.element_at(int(addresses.flat[suspect[0]]))):
                self._log.observe(op, value.taint.flat[suspect[:1]], f"is stored to {element}")
        if any(not entrance.array.writable for entrance in self._entrances.values()):
            for entrance, pointers in self._by_entrance(op, _active(addresses, mask)):
                if not entrance.array.writable:
                    element = entrance.array.element_at(int(pointers[0]) - entrance.shift)
                    message = f"{op.name} writes {element}, and that array is read-only"
                    raise Halt(Fault(FaultKind.READ_ONLY, op, message))
        super().store(op, addresses, value, mask, by=by)

    def _resolve(
        self, op: Operation, addresses: Array, size: int, mask: Array | None
    ) -> Iterator[tuple[Region, Array | slice, Array]]:
        for entrance, pointers in self._by_entrance(op, _active(addresses, mask)):
            array, shift = entrance.array, entrance.shift
            low, high = int(pointers.min()) - shift, int(pointers.max()) - shift + size - 1
            if array.has_gaps or low not in array.span or high not in array.span:
                self._check_bounds(op, entrance, pointers - shift, size, addresses, mask)
        return super()._resolve(op, addresses, size, mask)

    def _by_entrance(self, op: Operation, pointers: Array) -> Iterator[tuple[_Entrance, Array]]:
        if not pointers.size:
            return
        first, last = region_numbers(int(pointers.min())), region_numbers(int(pointers.max()))
        for number in [first] if first == last else np.unique(region_numbers(pointers)).tolist():
            own = pointers if first == last else pointers[region_numbers(pointers) == number]
            if entrance := self._entrances.get(number):
                yield entrance, own
            elif number <= self._unused_numbers or number > len(self._regions):
                message = f"{op.name} uses the address {int(own[0]) % 2**64:#x}, which is in no tensor"
                raise Halt(Fault(FaultKind.OUT_OF_BOUNDS, op, message))

    def _check_bounds(
        self, op: Operation, entrance: _Entrance, starts: Array, size: int, tile: Array, mask: Array | None
    ) -> None:
        """To leave the view is defined on a card, and at times meant. To leave the storage is not."""
        array, ends = entrance.array, starts + (size - 1)

        def reach(strays: Array) -> str:
            address = int(starts[strays][0])
            lanes = np.argwhere((tile == address + entrance.shift) & (True if mask is None else mask))
            lane = f" (at {lanes[0].tolist()} in the block)" if tile.ndim else ""
            element = f"element {(address - array.address) // array.element_bytes} of {array.name}"
            return f"{op.name} reaches {element}, which {array.extent}{lane}"

        if (strays := ~(_within(starts, array.allocation) & _within(ends, array.allocation))).any():
            raise Halt(Fault(FaultKind.OUT_OF_BOUNDS, op, reach(strays)))
        if (strays := ~(array.holds(starts) & array.holds(ends))).any():
            message = f"{reach(strays)}. That is in its storage, but outside this view"
            self._log.report(Fault(FaultKind.OUTSIDE_VIEW, op, message, severity=Severity.WARNING))


def _active(addresses: Array, mask: Array | None) -> Array:
    return addresses.reshape(-1) if mask is None else addresses[mask].reshape(-1)


def _within(addresses: Array, span: range) -> Array:
    return (addresses >= span.start) & (addresses < span.stop)


def _overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def _overlapping(arrays: Sequence[HostArray]) -> list[tuple[range, list[HostArray]]]:
    """The arrays in groups, each with all the addresses of its allocations."""
    groups = [(array.allocation, [array]) for array in arrays if not array.allocation]
    merged: list[tuple[range, list[HostArray]]] = []
    for array in sorted((array for array in arrays if array.allocation), key=lambda a: a.allocation.start):
        if merged and _overlap(merged[-1][0], array.allocation):
            addresses, members = merged.pop()
            merged.append(
                (range(addresses.start, max(addresses.stop, array.allocation.stop)), [*members, array])
            )
        else:
            merged.append((array.allocation, [array]))
    return groups + merged
