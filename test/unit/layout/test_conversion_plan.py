"""The plan and the exchange, against a count of who holds each element."""

from collections import Counter, defaultdict
from itertools import product

import pytest

from support.clusters import random_pair
from tritonlite.layout.banks import shared_access
from tritonlite.layout.build import linear_layout
from tritonlite.layout.conversion import Scope, Senders, Transfer, plan_conversion
from tritonlite.layout.encodings import Blocked, SwizzledShared
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.exchange import plan_exchange
from tritonlite.layout.gf2 import all_sums, combine
from tritonlite.layout.linear import LinearLayout
from tritonlite.layout.swizzle import best_swizzle

UNITS = ("block", "warp", "lane", "register")


def places(layout):
    """From each (block, warp, lane, register) to the element there."""
    elements = all_sums(layout.images(*reversed(UNITS)))
    return dict(zip(product(*(range(layout.in_size(unit)) for unit in UNITS)), elements))


def held_by(layout, depth):
    held = defaultdict(set)
    for place, element in places(layout).items():
        held[place[:depth]].add(element)
    return held


def counted_scope(source, target):
    if places(source) == places(target):
        return "none"
    for depth, scope in ((3, "register"), (2, "lane"), (1, "warp")):
        held = held_by(source, depth)
        if all(needed <= held[unit] for unit, needed in held_by(target, depth).items()):
            return scope
    return "cta"


def layouts(seed, keep_copies=False):
    shape, _, source, target = random_pair(seed, most_bits=9)
    return tuple(linear_layout(side, shape, keep_copies=keep_copies) for side in (source, target))


def assert_plan_matches_count(source, target):
    plan = plan_conversion(source, target, 16)
    assert plan.scope == counted_scope(source, target)
    held, moved = held_by(source, 1), Counter()
    for (receiver,), needed in held_by(target, 1).items():
        for element in needed - held[receiver,]:
            holders = [cta for (cta,), elements in held.items() if element in elements]
            sender = Senders.of(source)(element, receiver)
            assert sender in holders
            moved[sender, receiver] += 1
    assert {(move.sender, move.receiver): move.elements for move in plan.transfers} == moved
    assert plan.remote_bytes == 2 * plan.remote_elements == 2 * moved.total()
    return plan.scope


def test_plans_agree_with_a_count():
    assert {assert_plan_matches_count(*layouts(seed)) for seed in range(150)} == set(Scope)


def test_copies_that_are_sums_of_other_bases():
    source = LinearLayout.from_bases({"register": [[1]], "lane": [[2]], "block": [[4], [5]]})
    target = LinearLayout.from_bases({"register": [[4]], "lane": [[2]], "block": [[1], [0]]})
    assert assert_plan_matches_count(source, target) == "cta"


def row(cga, size=512):
    return linear_layout(Blocked((1,), (32,), (4,), (0,), cga=cga), (size,))


def test_the_middle_quarters_swap():
    plan = plan_conversion(row(((1,), (2,))), row(((2,), (1,))))
    assert plan.transfers == (Transfer(1, 2, 128), Transfer(2, 1, 128))
    assert (plan.scope, plan.remote_elements, plan.remote_bytes) == ("cta", 256, 1024)


def test_a_replicated_source_is_read_at_home():
    assert plan_conversion(row(((0,),)), row(((1,),))).scope == "register"
    assert plan_conversion(row(((1,),)), row(((0,),))).remote_elements == 512


def test_layouts_that_do_not_belong_together():
    with pytest.raises(LayoutError, match="from 2 CTAs to 1"):
        plan_conversion(row(((1,),)), row(()))
    with pytest.raises(LayoutError, match="shape"):
        plan_conversion(row(()), row((), 256))


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_an_exchange_delivers_every_register(size):
    """Moves each vector from its first register's address alone, as the emitted PTX does."""
    widths = set()
    for seed in range(size * 100, size * 100 + 40):
        source, target = layouts(seed, keep_copies=True)
        exchange = plan_exchange(source, target, size)
        before, after, memory = places(source), places(target), {}
        for (*thread, register), element in before.items():
            within = register % exchange.store.width
            offset = combine(exchange.offsets, before[*thread, register - within])
            assert offset % exchange.store.width == 0 and offset < exchange.elements
            assert memory.setdefault((thread[0], offset + within), element) == element
        for (*thread, register), element in after.items():
            within = register % exchange.load.width
            first = after[*thread, register - within]
            offset = combine(exchange.offsets, first)
            assert offset % exchange.load.width == 0
            assert memory[exchange.senders(first, thread[0]), offset + within] == element
        widths.add(exchange.load.width * size)
    assert {size, 16} <= widths or {size, 8} <= widths


def transposed_pair(vector, cga=((), ())):
    by_column = Blocked((vector, 1), (8, 4), (1, 4), (0, 1), cga=cga[0])
    by_row = Blocked((1, vector), (2, 16), (4, 1), (1, 0), cga=cga[1])
    return (linear_layout(side, (64, 128)) for side in (by_column, by_row))


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_a_transposing_exchange_has_no_conflicts(size):
    exchange = plan_exchange(*transposed_pair(min(8, 16 // size), (((0, 1),), ((1, 0),))), size)
    assert (exchange.store.ways, exchange.load.ways) == (1, 1)
    assert exchange.size_bytes == 64 * 128 * size // 2


@pytest.mark.parametrize("bits", [16, 32])
def test_no_swizzle_has_fewer_conflicts_than_the_chosen_one(bits):
    source, target = transposed_pair(128 // bits)

    def conflicts(encoding):
        shared = linear_layout(encoding, source.shape)
        return sum(shared_access(side, shared, bits).conflicts for side in (source, target))

    powers = (1, 2, 4, 8, 16, 32)
    every = [
        SwizzledShared(*sizes, order) for sizes in product(powers, repeat=3) for order in ((1, 0), (0, 1))
    ]
    fewest = min(map(conflicts, every))
    assert conflicts(best_swizzle(source, target, bits).encoding) == fewest < conflicts(every[0])
