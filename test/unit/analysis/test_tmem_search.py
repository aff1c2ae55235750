"""The packing search and the reuse-tree layout, without IR."""

from itertools import combinations, permutations, product
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritonlite.analysis.tmem.problem import (
    BOTH,
    LOWER,
    UPPER,
    Item,
    Problem,
    Spot,
    mask_of,
    maximal,
    members,
)
from tritonlite.analysis.tmem.reuse_tree import Group, Leaf, lay_out
from tritonlite.analysis.tmem.search import _BranchAndBound, _Budget, _PartSearch, pack

seeded = settings(derandomize=True, deadline=None, max_examples=120)
EITHER = (LOWER, UPPER)


def assert_valid(problem, spots):
    for (i, a), (j, b) in combinations(enumerate(spots), 2):
        first, second = problem.items[i], problem.items[j]
        together = any(clique >> i & clique >> j & 1 for clique in problem.cliques)
        apart = a.column + first.columns <= b.column or b.column + second.columns <= a.column
        assert not together or apart or not a.halves & b.halves
        assert first.tie is None or first.tie != second.tie or a.halves == b.halves
    assert all(
        spot.column % 4 == 0 and spot.halves in item.halves for spot, item in zip(spots, problem.items)
    )


def fewest_columns(problem):
    """Tries every order and every choice of halves, stacking each item on those before it."""
    items, best = problem.items, None
    for halves in product(*(item.halves for item in items)):
        ties = {(item.tie, half) for item, half in zip(items, halves) if item.tie is not None}
        if len(ties) > len({tie for tie, _ in ties}):
            continue
        for order in permutations(range(len(items))):
            ends = {}
            for i in order:
                below = [
                    end for j, end in ends.items() if problem.conflicts[i] >> j & 1 and halves[i] & halves[j]
                ]
                ends[i] = -(-max(below, default=0) // 4) * 4 + items[i].columns
            best = min(best or 10**9, max(ends.values()))
    return best


@st.composite
def small_problems(draw):
    rows = st.sampled_from([((BOTH,), None)] * 3 + [(EITHER, None), (EITHER, 0), ((LOWER,), None)])
    items = [
        Item(draw(st.sampled_from([1, 4, 6, 8, 12, 32])), *draw(rows)) for _ in range(draw(st.integers(2, 5)))
    ]
    cliques = draw(st.lists(st.integers(1, (1 << len(items)) - 1), min_size=1, max_size=6))
    return Problem(tuple(items), tuple(cliques))


@seeded
@given(small_problems())
def test_the_search_finds_the_minimum(problem):
    packing = pack(problem)
    assert_valid(problem, packing.spots)
    assert packing.optimal
    assert packing.lower_bound <= packing.columns == problem.extent(packing.spots) == fewest_columns(problem)


@seeded
@given(small_problems())
def test_branch_and_bound_alone_is_exact(problem):
    neighbours, fewest = _PartSearch(problem, 0).neighbours, fewest_columns(problem)
    spots = _BranchAndBound(problem, neighbours, fewest, _Budget(10**9)).solve()
    assert_valid(problem, spots)
    assert problem.extent(spots) == fewest
    assert _BranchAndBound(problem, neighbours, fewest - 1, _Budget(10**9)).solve() is None


def test_an_odd_ring_needs_more_than_the_lower_bound():
    ring = Problem((Item(32),) * 5, tuple(mask_of([i, (i + 1) % 5]) for i in range(5)))
    packing = pack(ring)
    assert (packing.lower_bound, packing.columns, packing.optimal) == (64, 96, True)


def test_tied_halves_cannot_share_columns():
    assert pack(Problem((Item(64, EITHER), Item(32, EITHER)), (0b11,))).columns == 64
    assert pack(Problem((Item(64, EITHER, 0), Item(32, EITHER, 0)), (0b11,))).columns == 96


def test_spent_effort_keeps_the_best_placement_and_says_so():
    random = Random(7)
    items = tuple(Item(random.choice([8, 16, 32, 64])) for _ in range(60))
    problem = Problem(items, tuple(mask_of(random.sample(range(60), 3)) for _ in range(150)))
    hasty, patient = pack(problem, effort=0), pack(problem, effort=200)
    assert not hasty.optimal and not patient.optimal
    assert patient.columns < hasty.columns
    assert_valid(problem, patient.spots)
    assert pack(problem, effort=200) == patient


@seeded
@given(st.lists(st.tuples(st.sampled_from([0, 4, 8]), st.sampled_from([0, 4, 6]), st.integers(1, 3))))
def test_overlaps_agree_with_a_comparison_of_each_pair(places):
    cells = [set(product(range(at, at + width), members(halves))) for at, width, halves in places]
    problem = Problem(tuple(Item(width) for _, width, _ in places), ())
    found = problem.overlaps([Spot(at, halves) for at, _, halves in places])
    for index, own in enumerate(cells):
        assert set(members(found[index])) == {i for i, other in enumerate(cells) if own & other} - {index}


def test_maximal_drops_contained_sets():
    assert maximal([0b1, 0b11, 0b10, 0, 0b110, 0b11]) == (0b11, 0b110)


def leaves(node):
    return [node] if isinstance(node, Leaf) else [leaf for child in node.children for leaf in leaves(child)]


def spans(tree):
    placed = lay_out(tree)
    starts = {leaf: [placed[leaf.key].start(slot) for slot in range(leaf.slots)] for leaf in leaves(tree)}
    return {leaf.key: [(start, start + leaf.size) for start in found] for leaf, found in starts.items()}


def extent(tree):
    return max(end for found in spans(tree).values() for _, end in found)


@st.composite
def trees(draw):
    keys = iter(range(1000))

    def node(depth, slots):
        if depth == 3 or (depth and draw(st.booleans())):
            size = draw(st.sampled_from([1, 2, 4, 32, 64]))
            return Leaf(next(keys), size, min(size, 4), slots)
        repeat = draw(st.sampled_from([1, 1, 1, 2, 3]))
        children = tuple(node(depth + 1, slots * repeat) for _ in range(draw(st.integers(1, 3))))
        return Group(draw(st.booleans()), children, repeat)

    return node(0, draw(st.integers(1, 3)))


def groups(node):
    return [] if isinstance(node, Leaf) else [node, *(g for child in node.children for g in groups(child))]


def disjoint(ranges):
    return all(a[1] <= b[0] for a, b in zip(sorted(ranges), sorted(ranges)[1:]))


@seeded
@given(trees())
def test_distinct_buffers_and_slots_never_overlap(tree):
    found = spans(tree)
    for leaf in leaves(tree):
        assert disjoint(found[leaf.key])
        assert all(start % leaf.alignment == 0 for start, _ in found[leaf.key])
    for group in groups(tree):
        for left, right in combinations(group.children if group.distinct else (), 2):
            assert all(disjoint(found[a.key] + found[b.key]) for a in leaves(left) for b in leaves(right))


@seeded
@given(trees(), st.randoms(use_true_random=False))
def test_the_order_of_children_costs_nothing(tree, random):
    def shuffled(node):
        if isinstance(node, Leaf):
            return node
        children = random.sample(node.children, len(node.children))
        return Group(node.distinct, tuple(map(shuffled, children)), node.repeat)

    assert extent(shuffled(tree)) == extent(tree)


@pytest.mark.parametrize(("repeat", "starts"), [(2, [0, 32, 128, 160]), (3, [0, 32, 64, 128, 160, 192])])
def test_subtiles_stay_inside_their_stage(repeat, starts):
    tree = Group(False, (Leaf(0, 128, 4, 2), Group(False, (Leaf(1, 32, 4, 2 * repeat),), repeat)))
    assert [start for start, _ in spans(tree)[1]] == starts
