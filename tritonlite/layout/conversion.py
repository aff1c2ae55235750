"""What a change of register layout moves, read off the two linear layouts.

Two CTAs hold a 2x2 tile by rows, and want it by columns:

    source   CTA 0: a b      target   CTA 0: a c      CTA 1 sends c to CTA 0,
             CTA 1: c d               CTA 1: b d      and CTA 0 sends b to CTA 1.

Data moves no further than it must: a thread, warp or CTA that has a copy of an element uses its own.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import Span, all_sums, combine
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout
from tritonlite.layout.shared import element_bytes

INSIDE_CTA = (REGISTER, LANE, WARP)
_HIERARCHY = (*INSIDE_CTA, BLOCK)


class Scope(StrEnum):
    """The widest unit that data moves across, narrowest first."""

    NONE = "none"
    REGISTER = "register"
    LANE = "lane"
    WARP = "warp"
    CTA = "cta"

    @property
    def reach(self) -> int:
        return tuple(Scope).index(self)


class Transfer(NamedTuple):
    """Distinct elements that one CTA needs from another."""

    sender: int
    receiver: int
    elements: int


@dataclass(frozen=True)
class ConversionPlan:
    scope: Scope
    ctas: int
    element_bits: int
    transfers: tuple[Transfer, ...]

    @property
    def remote_elements(self) -> int:
        """An element counts once for each CTA that needs it and lacks it."""
        return sum(transfer.elements for transfer in self.transfers)

    @property
    def remote_bytes(self) -> int:
        return self.remote_elements * element_bytes(self.element_bits)


@dataclass(frozen=True)
class Senders:
    """Which CTA a reader takes an element from: itself if it has a copy, else the holder with the nearest id.

    That is linear in both: `combine(by_element, element) ^ combine(by_reader, reader)`.
    """

    by_element: tuple[int, ...]
    by_reader: tuple[int, ...]

    @staticmethod
    def of(source: LinearLayout) -> Senders:
        inside = len(source.images(*INSIDE_CTA))
        everywhere = Span(source.images(*_HIERARCHY))
        holders: list[int] = []
        for bit in range(sum(size.bit_length() - 1 for size in source.shape)):
            index = everywhere.solve(1 << bit)
            if index is None:
                raise LayoutError(f"no thread holds the element {list(source.unpack(1 << bit))}")
            holders.append(index >> inside)
        own = (1 << bit ^ combine(holders, image) for bit, image in enumerate(source.images(BLOCK)))
        return Senders(tuple(holders), tuple(own))

    def __call__(self, element: int, reader: int = 0) -> int:
        return combine(self.by_element, element) ^ combine(self.by_reader, reader)


@lru_cache(maxsize=1024)
def plan_conversion(source: LinearLayout, target: LinearLayout, element_bits: int = 32) -> ConversionPlan:
    """Raises `LayoutError` unless both lay out one shape over the same lanes, warps and CTAs."""
    if source.shape != target.shape:
        raise LayoutError(f"cannot convert the shape {list(source.shape)} to {list(target.shape)}")
    for unit, plural in ((LANE, "lanes"), (WARP, "warps"), (BLOCK, "CTAs")):
        if source.in_size(unit) != target.in_size(unit):
            raise LayoutError(
                f"cannot convert from {source.in_size(unit)} {plural} to {target.in_size(unit)}"
            )
    scope = _scope(source, target)
    transfers = _transfers(source, target) if scope is Scope.CTA else ()
    return ConversionPlan(scope, source.in_size(BLOCK), element_bits, transfers)


def _scope(source: LinearLayout, target: LinearLayout) -> Scope:
    if all(source.images(unit) == target.images(unit) for unit in _HIERARCHY):
        return Scope.NONE
    for depth, scope in enumerate((Scope.REGISTER, Scope.LANE, Scope.WARP), start=1):
        inner, outer = _HIERARCHY[:depth], _HIERARCHY[depth:]
        # Unit 0 must hold all that it needs, and each other unit must be shifted alike in both layouts.
        held = Span(source.images(*inner))
        shifts = (before ^ after for before, after in zip(source.images(*outer), target.images(*outer)))
        if all(vector in held for vector in (*target.images(*inner), *shifts)):
            return scope
    return Scope.CTA


def _transfers(source: LinearLayout, target: LinearLayout) -> tuple[Transfer, ...]:
    senders = Senders.of(source)
    needed = target.images(*INSIDE_CTA)
    # A receiver's senders form a coset of this space, and all send equally many elements.
    spread = Span()
    steps = all_sums([step for step in map(senders, needed) if spread.add(step)])
    elements = 1 << Span(needed).rank - spread.rank
    pairs = (
        (senders(corner, receiver) ^ step, receiver)
        for receiver, corner in enumerate(all_sums(target.images(BLOCK)))
        for step in steps
    )
    return tuple(
        Transfer(sender, receiver, elements) for sender, receiver in sorted(pairs) if sender != receiver
    )
