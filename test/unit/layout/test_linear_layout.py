"""The algebra of linear layouts, against brute force over every input."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritonlite.layout.errors import LayoutError
from tritonlite.layout.linear import LinearLayout, dim_names

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
shapes = st.lists(st.sampled_from([1, 2, 4, 8]), min_size=1, max_size=3).map(tuple)


@st.composite
def layouts(draw, shape=None, in_bits=None):
    shape = shape or draw(shapes)
    vector = st.tuples(*(st.integers(0, size - 1) for size in shape))
    in_bits = in_bits or {name: draw(st.integers(0, 3)) for name in draw(st.sampled_from(["a", "ab", "ba"]))}
    return LinearLayout.from_bases(
        {name: [draw(vector) for _ in range(bits)] for name, bits in in_bits.items()}, shape
    )


@st.composite
def surjections(draw, shape=None, extra=2):
    shape = shape or draw(shapes)
    images = [1 << bit for bit in range(sum(size.bit_length() - 1 for size in shape))]
    images = list(draw(st.permutations(images + [0] * draw(st.integers(0, extra)))))
    for _ in range(4 if len(images) > 1 else 0):
        target, source = draw(st.permutations(range(len(images))))[:2]
        images[target] ^= images[source]
    cut = draw(st.integers(0, len(images)))
    return LinearLayout.from_bases({}, shape).with_images("a", images[:cut]).with_images("b", images[cut:])


def inputs(layout):
    ranges = [range(layout.in_size(name)) for name in layout.in_dims]
    return [dict(zip(layout.in_dims, values)) for values in product(*ranges)]


def test_the_worked_example():
    layout = LinearLayout.from_bases({"register": [[0, 1]], "lane": [[0, 2], [1, 0]]})
    assert layout.shape == (2, 4)
    assert layout(lane=3, register=1) == (1, 3)
    assert eval(repr(layout)) == layout
    assert len({layout, eval(repr(layout))}) == 1


@seeded
@given(layouts(), st.data())
def test_apply_is_linear(layout, data):
    x, y = (data.draw(st.sampled_from(inputs(layout))) for _ in range(2))
    assert layout(**{name: x[name] ^ y[name] for name in x}) == tuple(
        a ^ b for a, b in zip(layout(**x), layout(**y))
    )


@seeded
@given(layouts(), layouts(), st.data())
def test_a_product_tiles(tile, outer, data):
    low, high = data.draw(st.sampled_from(inputs(tile))), data.draw(st.sampled_from(inputs(outer)))
    joined = {name: low.get(name, 0) + high.get(name, 0) * tile.in_size(name) for name in low | high}
    for name, value in (tile * outer).apply(joined).items():
        assert value == tile.apply(low).get(name, 0) + outer.apply(high).get(name, 0) * tile.out_size(name)


@seeded
@given(layouts(), layouts(), layouts())
def test_the_product_is_associative_with_a_unit(a, b, c):
    assert (a * b) * c == a * (b * c)
    assert a * LinearLayout() == a == LinearLayout() * a


@seeded
@given(layouts(), layouts())
def test_division_undoes_a_product(a, b):
    assert (a * b).divide_left(a).same_map(b)
    assert (a * b).divide_right(b).same_map(a)


def test_division_fails_where_there_is_no_such_factor():
    pair = LinearLayout.identity(2, "a", "dim0")
    assert LinearLayout.from_bases({"a": [[2], [1]]}).divide_left(pair) is None
    assert LinearLayout.from_bases({"a": [[1], [3]]}).divide_left(pair) is None
    assert LinearLayout.from_bases({"a": [[1], [3]]}).divide_right(pair) is None
    assert pair.divide_left(pair * pair) is None


@seeded
@given(layouts(), st.data())
def test_compose_applies_one_then_the_other(inner, data):
    outer = data.draw(layouts(in_bits={name: size.bit_length() for name, size in reversed(inner.outs)}))
    composed = inner.compose(outer)
    assert all(composed.apply(x) == outer.apply(inner.apply(x)) for x in inputs(inner))


@seeded
@given(surjections(extra=0))
def test_invert(layout):
    inverse = layout.invert()
    assert all(inverse.apply(layout.apply(x)) == x for x in inputs(layout))
    assert inverse.invert() == layout


@seeded
@given(surjections())
def test_pseudo_invert_finds_the_lowest_holder(layout):
    lowest = {}
    for x in sorted(inputs(layout), key=lambda x: (x["b"], x["a"])):
        lowest.setdefault(layout(**x), x)
    inverse = layout.pseudo_invert()
    assert all(inverse.apply(dict(zip(layout.out_dims, element))) == x for element, x in lowest.items())


@seeded
@given(layouts(), st.data())
def test_invert_and_compose_finds_the_same_element(layout, data):
    other = data.draw(surjections(layout.shape))
    moved = layout.invert_and_compose(other)
    assert moved.compose(other) == layout


def test_invert_and_compose_leaves_shared_copies_in_place():
    layout = LinearLayout.from_bases({"lane": [[1]], "warp": [[0]]})
    assert layout.invert_and_compose(layout)(warp=1) == (0, 1)


@seeded
@given(layouts())
def test_holders_and_free_variables(layout):
    held = {}
    for x in inputs(layout):
        held.setdefault(layout(**x), []).append(x)
    elements = list(product(*map(range, layout.shape)))
    assert layout.is_surjective == (len(held) == len(elements))
    assert layout.is_injective == (len(held) == len(inputs(layout)))
    assert {len(found) for found in held.values()} == {layout.copies}
    for element in elements:
        assert sorted(tuple(x.values()) for x in layout.holders(element)) == [
            tuple(x.values()) for x in held.get(element, [])
        ]
    masks = layout.free_variable_masks()
    once = [layout(**x) for x in inputs(layout) if not any(x[name] & masks[name] for name in x)]
    assert sorted(once) == sorted(held)


@seeded
@given(layouts(), st.data())
def test_views_move_coordinates_as_a_tensor_would(layout, data):
    np = pytest.importorskip("numpy")
    order = data.draw(st.permutations(range(len(layout.shape))))
    tensor = np.arange(np.prod(layout.shape)).reshape(layout.shape)
    new_shape = (1, *(layout.shape[axis] for axis in order))
    kept = dim_names(len(layout.shape))[1:]
    for x in inputs(layout):
        assert tensor.transpose(order)[layout.permute(order)(**x)] == tensor[layout(**x)]
        assert tensor.reshape(new_shape)[layout.reshape(new_shape)(**x)] == tensor[layout(**x)]
        assert layout.sublayout(["a"], kept)(a=x["a"]) == layout(a=x["a"])[1:]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: LinearLayout.identity(3, "a", "dim0"), "power of two, not 3"),
        (lambda: LinearLayout.from_bases({"a": [[4]]}, [4]), "outside the shape"),
        (lambda: LinearLayout.from_bases({"a": [[1], [1, 0]]}), "has 2 coordinates, not 1"),
        (lambda: LinearLayout.zeros(2, "a", "dim0").invert(), "repeats or misses"),
        (lambda: LinearLayout.from_bases({"a": [[2]]}).pseudo_invert(), r"no input holds the element \[1\]"),
        (lambda: LinearLayout.identity(2, "a", "dim0")(a=2), "out of range"),
        (
            lambda: LinearLayout.identity(4, "a", "b").compose(LinearLayout.identity(2, "b", "c")),
            "cannot compose",
        ),
        (lambda: LinearLayout.identity(4, "a", "dim0").reshape([8]), "cannot reshape"),
    ],
)
def test_misuse_names_its_cause(action, cause):
    with pytest.raises(LayoutError, match=cause):
        action()
