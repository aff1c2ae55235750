"""Where each element waits in shared memory while CTAs exchange a tensor.

Every CTA writes what it holds into its own buffer, and then reads what it needs from whichever CTA has it.
An element's offset is linear in its coordinates and the same in every CTA that holds it. From its lowest bit:

    | a reader's vector | the reader's lanes | the rest |

So a warp reads whole 128-byte lines, which is what the network between CTAs rewards. The writer's lanes
that fall in "the rest" would share a bank, and are xored into the lane field to spread them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from tritonlite.layout.banks import BANK_BYTES, LINE_BYTES, MAX_VECTOR_BYTES, bank_loads
from tritonlite.layout.conversion import INSIDE_CTA, Senders
from tritonlite.layout.gf2 import Span, all_sums, combine, log2, powers_below
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout


@dataclass(frozen=True)
class ExchangeAccess:
    width: int
    """How many of a thread's consecutive registers one instruction moves."""
    ways: int
    """Wavefronts per phase. 1 is free of bank conflicts."""
    wavefronts: int


@dataclass(frozen=True)
class Exchange:
    offsets: tuple[int, ...]
    """Per bit of an element's packed coordinates, what it xors into the offset. Offsets count elements."""
    senders: Senders
    elements: int
    """How many distinct elements one CTA holds."""
    element_bytes: int
    store: ExchangeAccess
    load: ExchangeAccess

    @property
    def size_bytes(self) -> int:
        return self.elements * self.element_bytes


@lru_cache(maxsize=256)
def plan_exchange(source: LinearLayout, target: LinearLayout, element_bytes: int) -> Exchange:
    """Takes the fewest wavefronts, and then the widest reads. Both layouts must list every register."""
    run = _leading_run(target, element_bytes)
    plans = (_with_vector(source, target, element_bytes, run[:bits]) for bits in range(len(run), -1, -1))
    return min(plans, key=lambda plan: plan.store.wavefronts + plan.load.wavefronts)


def _leading_run(layout: LinearLayout, element_bytes: int) -> list[int]:
    """The first register bits, as far as they count along one axis. Releases order the later ones freely."""
    run: list[int] = []
    for bit, image in enumerate(layout.images(REGISTER)[: log2(MAX_VECTOR_BYTES // element_bytes)]):
        if sum(layout.unpack(image)) != 1 << bit or (run and image != run[0] << bit):
            break
        run.append(image)
    return run


def _with_vector(source: LinearLayout, target: LinearLayout, size: int, vector: Sequence[int]) -> Exchange:
    held = Span(source.images(*INSIDE_CTA))
    # Rounds split on the top bits, so registers of both layouts go last: their predicates are constants.
    last = set(source.images(REGISTER)) & set(target.images(REGISTER))
    rest = sorted(
        (*target.images(REGISTER, WARP), *source.images(*INSIDE_CTA)),
        key=lambda image: (image in last, image),
    )
    chosen = Span()
    order = [image for image in (*vector, *target.images(LANE), *rest) if image in held and chosen.add(image)]
    everything = Span((*order, *source.images(BLOCK)))
    elements = 1 << len(order)
    senders = Senders.of(source)
    plain = [(everything.solve(1 << bit) or 0) % elements for bit in range(len(senders.by_element))]

    stored = _width(source, size, plain, ())
    lanes = [combine(plain, image) for image in _phase(source, stored * size)]
    spread = _spread(lanes, elements, size, kept=max(1 << len(vector), stored))
    offsets = tuple(combine(spread, offset) for offset in plain)
    store = _access(source, size, offsets, _width(source, size, offsets, ()))
    load = _access(target, size, offsets, _width(target, size, offsets, senders.by_element))
    return Exchange(offsets, senders, elements, size, store, load)


def _spread(lanes: Sequence[int], elements: int, size: int, kept: int) -> list[int]:
    """A map of offsets that moves `lanes` into different banks, and keeps runs of `kept` elements whole."""
    line = min(elements, LINE_BYTES // size)
    free = [
        bit for bit in powers_below(line) if bit >= kept and bit * size >= BANK_BYTES and bit not in lanes
    ]
    return [
        bit | free.pop(0) if bit >= line and bit in lanes and free else bit for bit in powers_below(elements)
    ]


def _width(layout: LinearLayout, size: int, offsets: Sequence[int], senders: Sequence[int]) -> int:
    """The most leading registers that always lie in one CTA, aligned and in order."""
    images = layout.images(*INSIDE_CTA, BLOCK)
    placed = [combine(offsets, image) for image in images]
    for bits in range(len(_leading_run(layout, size)), 0, -1):
        width = 1 << bits
        in_order = placed[:bits] == powers_below(width) and all(other % width == 0 for other in placed[bits:])
        in_one_cta = not senders or not any(combine(senders, image) for image in images[:bits])
        # Inline assembly takes packed elements only as whole 32-bit registers.
        if in_order and in_one_cta and width * size >= BANK_BYTES:
            return width
    return 1


def _phase(layout: LinearLayout, vector_bytes: int) -> tuple[int, ...]:
    return layout.images(LANE)[: log2(LINE_BYTES // max(BANK_BYTES, vector_bytes))]


def _access(layout: LinearLayout, size: int, offsets: Sequence[int], width: int) -> ExchangeAccess:
    phase = _phase(layout, width * size)
    addresses = all_sums(combine(offsets, image) * size for image in phase)
    ways = max(bank_loads(addresses, width * size))
    phases = layout.in_size(REGISTER) // width * layout.in_size(LANE) >> len(phase)
    return ExchangeAccess(width, ways, ways * phases)
