"""Linear layouts: maps from hardware indices to tensor coordinates that are linear over GF(2).

A layout is fixed by where each single input bit goes. Every other input goes to the xor of its bits' images.
Four lanes with two registers each can hold a 2x4 tile like this:

    register: [[0, 1]]            lane 0: (0,0) (0,1)      lane 1: (0,2) (0,3)
    lane:     [[0, 2], [1, 0]]    lane 2: (1,0) (1,1)      lane 3: (1,2) (1,3)

Lane 3, register 1 holds (0,2) ^ (1,0) ^ (0,1) = (1,3). A zero basis means that the bit makes a copy.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from operator import ge

from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import Span, combine, log2, powers_below

REGISTER, LANE, WARP, BLOCK = "register", "lane", "warp", "block"
OFFSET = "offset"
ROW, COL = "row", "col"

Vector = tuple[int, ...]


def dim_names(rank: int) -> tuple[str, ...]:
    """The outputs of a tensor's layout: dim0, dim1, ..."""
    return tuple(f"dim{axis}" for axis in range(rank))


def _pack(values: Iterable[int], sizes: Iterable[int]) -> int:
    packed, scale = 0, 1
    for value, size in zip(values, sizes):
        packed += value * scale
        scale *= size
    return packed


def _unpack(packed: int, sizes: Iterable[int]) -> Vector:
    values: list[int] = []
    for size in sizes:
        packed, value = divmod(packed, size)
        values.append(value)
    return tuple(values)


@dataclass(frozen=True, repr=False)
class LinearLayout:
    """Immutable and hashable. Build one with `from_bases`, `identity` or `zeros`, and `*`."""

    ins: tuple[tuple[str, Vector], ...] = ()
    """Per input, the image of each bit as one int that has the first output in its lowest bits."""
    outs: tuple[tuple[str, int], ...] = ()
    """Per output, its size."""

    @staticmethod
    def from_bases(
        bases: Mapping[str, Sequence[Sequence[int]]], outs: Mapping[str, int] | Sequence[int] | None = None
    ) -> LinearLayout:
        """`outs` is named sizes or a tensor's shape; by default, the least shape that holds the bases."""
        vectors = [vector for per_input in bases.values() for vector in per_input]
        if outs is None:
            outs = [1 << max(column).bit_length() for column in zip(*vectors)]
        sizes = dict(outs) if isinstance(outs, Mapping) else dict(zip(dim_names(len(outs)), outs))
        for name, size in sizes.items():
            log2(size, f"the size of {name}")
        shape = tuple(sizes.values())
        for vector in vectors:
            if len(vector) != len(sizes):
                raise LayoutError(f"basis {list(vector)} has {len(vector)} coordinates, not {len(sizes)}")
            if vector and (min(vector) < 0 or any(map(ge, vector, shape))):
                raise LayoutError(f"basis {list(vector)} lies outside the shape {list(shape)}")
        ins = tuple((name, tuple(_pack(vector, shape) for vector in bases[name])) for name in bases)
        return LinearLayout(ins, tuple(sizes.items()))

    @staticmethod
    def identity(size: int, in_dim: str, out_dim: str) -> LinearLayout:
        return LinearLayout(((in_dim, tuple(powers_below(size))),), ((out_dim, size),))

    @staticmethod
    def zeros(size: int, in_dim: str, out_dim: str) -> LinearLayout:
        """Sends all `size` inputs to 0."""
        return LinearLayout(((in_dim, (0,) * log2(size)),), ((out_dim, 1),))

    @cached_property
    def in_dims(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.ins)

    @cached_property
    def out_dims(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.outs)

    @cached_property
    def shape(self) -> Vector:
        """The size of each output."""
        return tuple(size for _, size in self.outs)

    @property
    def bases(self) -> dict[str, tuple[Vector, ...]]:
        """Per input, the coordinates that each bit goes to, lowest bit first."""
        return {name: tuple(map(self.unpack, images)) for name, images in self.ins}

    def images(self, *in_dims: str) -> Vector:
        """The packed bases of these inputs, one after another. An input that is absent has none."""
        by_name = dict(self.ins)
        return tuple(image for name in in_dims for image in by_name.get(name, ()))

    def in_size(self, in_dim: str) -> int:
        return 1 << len(self.images(in_dim))

    def out_size(self, out_dim: str) -> int:
        return dict(self.outs).get(out_dim, 1)

    def pack(self, coordinates: Sequence[int]) -> int:
        return _pack(coordinates, self.shape)

    def unpack(self, packed: int) -> Vector:
        return _unpack(packed, self.shape)

    def apply(self, inputs: Mapping[str, int]) -> dict[str, int]:
        """Where one input goes. Inputs left out are 0."""
        packed = 0
        for name, value in inputs.items():
            if not 0 <= value < self.in_size(name):
                raise LayoutError(f"{name} = {value} is out of range: its size is {self.in_size(name)}")
            packed ^= combine(self.images(name), value)
        return dict(zip(self.out_dims, self.unpack(packed)))

    def __call__(self, **inputs: int) -> Vector:
        """`layout(lane=3, register=1)` is that register's coordinates."""
        return tuple(self.apply(inputs).values())

    @cached_property
    def _span(self) -> Span:
        return Span(self.images(*self.in_dims))

    @property
    def is_surjective(self) -> bool:
        return self._span.rank == sum(map(log2, self.shape))

    @property
    def is_injective(self) -> bool:
        return not self._span.redundant

    @property
    def is_invertible(self) -> bool:
        return self.is_surjective and self.is_injective

    def holders(self, coordinates: Sequence[int]) -> Iterator[dict[str, int]]:
        """Every input that goes to one element, lowest first."""
        if len(coordinates) != len(self.outs) or not all(0 <= x < n for x, n in zip(coordinates, self.shape)):
            raise LayoutError(f"there is no element {list(coordinates)} in the shape {list(self.shape)}")
        target = self.pack(coordinates)
        if target not in self._span:
            return
        images, free = self.images(*self.in_dims), self._span.redundant
        sizes = [self.in_size(name) for name in self.in_dims]
        copy = 0
        while True:
            rest = self._span.solve(target ^ combine(images, copy)) or 0
            yield dict(zip(self.in_dims, _unpack(copy | rest, sizes)))
            copy = (copy - free) & free  # The next subset of the free bits.
            if not copy:
                return

    @property
    def copies(self) -> int:
        """How many inputs go to each element that is reached."""
        return 1 << self._span.redundant.bit_count()

    def free_variable_masks(self) -> dict[str, int]:
        """Per input, the bits that reach nothing new. With them at 0, each element appears once."""
        return dict(zip(self.in_dims, _unpack(self._span.redundant, map(self.in_size, self.in_dims))))

    def __mul__(self, outer: LinearLayout) -> LinearLayout:
        """The product: `self` is the tile and takes the low bits, and `outer` repeats it."""
        sizes = dict(self.outs)
        for name, size in outer.outs:
            sizes[name] = sizes.get(name, 1) * size
        strides = _strides(sizes.items())
        low = [strides[name] for name in self.out_dims]
        high = [strides[name] * self.out_size(name) for name in outer.out_dims]
        ins = dict(self._placed(low))
        for name, images in outer._placed(high):
            ins[name] = ins.get(name, ()) + images
        return LinearLayout(tuple(ins.items()), tuple(sizes.items()))

    def divide_left(self, tile: LinearLayout) -> LinearLayout | None:
        """The layout `rest` with `tile * rest == self`, if there is one."""
        return self._divide(tile, left=True)

    def divide_right(self, outer: LinearLayout) -> LinearLayout | None:
        """The layout `rest` with `rest * outer == self`, if there is one."""
        return self._divide(outer, left=False)

    def _divide(self, factor: LinearLayout, left: bool) -> LinearLayout | None:
        if any(size > self.out_size(name) for name, size in factor.outs):
            return None
        sizes = {name: size // factor.out_size(name) for name, size in self.outs}
        bases: dict[str, list[Vector]] = {}
        for name, vectors in self.bases.items():
            taken = len(factor.images(name))
            if left:
                steps = [factor.out_size(out) for out in self.out_dims]
                bases[name] = [tuple(x // step for x, step in zip(v, steps)) for v in vectors[taken:]]
            else:
                kept = vectors[: max(0, len(vectors) - taken)]
                bases[name] = [tuple(x % size for x, size in zip(v, sizes.values())) for v in kept]
        rest = LinearLayout.from_bases(bases, sizes)
        return rest if self.same_map(factor * rest if left else rest * factor) else None

    def same_map(self, other: LinearLayout) -> bool:
        """Equality but for the order of dimensions, and for those of size 1."""
        names = [*self.out_dims, *other.out_dims]
        if any(self.out_size(name) != other.out_size(name) for name in names):
            return False
        aligned = other._with_outs(self.outs)
        return all(self.images(name) == aligned.images(name) for name in (*self.in_dims, *other.in_dims))

    def compose(self, outer: LinearLayout) -> LinearLayout:
        """First `self`, then `outer`, whose inputs are this layout's outputs."""
        columns: list[int] = []
        for name, size in self.outs:
            if size > outer.in_size(name):
                raise LayoutError(f"cannot compose: {name} has size {size}, then {outer.in_size(name)}")
            columns += outer.images(name)[: log2(size)]
        return LinearLayout(self._through(columns), outer.outs)

    def invert(self) -> LinearLayout:
        if not self.is_invertible:
            raise LayoutError("cannot invert a layout that repeats or misses elements")
        return self.pseudo_invert()

    def pseudo_invert(self) -> LinearLayout:
        """From each element to the lowest input that holds it."""
        strides = _strides(self.outs)
        ins = tuple((name, tuple(step * strides[name] for step in powers_below(n))) for name, n in self.outs)
        return LinearLayout(ins, self.outs)._solved_in(self)

    def invert_and_compose(self, other: LinearLayout) -> LinearLayout:
        """From each input of `self` to an input of `other` that holds the same element.

        Where `other` has copies, an input that both layouts treat alike maps to itself, as in Triton,
        and otherwise the lowest copy is chosen.
        """
        if set(self.out_dims) != set(other.out_dims) or any(s > other.out_size(n) for n, s in self.outs):
            raise LayoutError(f"a layout of {dict(self.outs)} does not fit in one of {dict(other.outs)}")
        aligned = self._with_outs(other.outs)
        solved = aligned._solved_in(other)
        strides = _strides(solved.outs)
        ins = dict(solved.ins)
        for name, images in aligned.ins:
            if images and images == other.images(name):
                ins[name] = tuple(strides[name] << bit for bit in range(len(images)))
        return LinearLayout(tuple(ins.items()), solved.outs)

    def _solved_in(self, other: LinearLayout) -> LinearLayout:
        def solve(image: int) -> int:
            selection = other._span.solve(image)
            if selection is None:
                raise LayoutError(f"no input holds the element {list(other.unpack(image))}")
            return selection

        ins = tuple((name, tuple(map(solve, images))) for name, images in self.ins)
        return LinearLayout(ins, tuple((name, other.in_size(name)) for name in other.in_dims))

    def sublayout(self, in_dims: Iterable[str], out_dims: Iterable[str] | None = None) -> LinearLayout:
        """Holds the other inputs at 0 and drops the other outputs."""
        kept_ins, kept_outs = set(in_dims), set(self.out_dims if out_dims is None else out_dims)
        narrowed = LinearLayout(tuple(entry for entry in self.ins if entry[0] in kept_ins), self.outs)
        return narrowed._with_outs(tuple(entry for entry in self.outs if entry[0] in kept_outs))

    def without_zero_bases(self, in_dim: str) -> LinearLayout:
        return self.with_images(in_dim, [image for image in self.images(in_dim) if image])

    def with_images(self, in_dim: str, images: Iterable[int]) -> LinearLayout:
        """Replaces one input's packed bases, or adds the input."""
        return LinearLayout(tuple({**dict(self.ins), in_dim: tuple(images)}.items()), self.outs)

    def transpose_outs(self, out_dims: Sequence[str]) -> LinearLayout:
        """Lists the outputs in another order. Each keeps its name."""
        _require_permutation(out_dims, self.out_dims)
        return self._with_outs(tuple((name, self.out_size(name)) for name in out_dims))

    def reshape_outs(self, outs: Mapping[str, int]) -> LinearLayout:
        """Divides the same output bits anew. The first output is the fastest."""
        if sum(map(log2, outs.values())) != sum(map(log2, self.shape)):
            raise LayoutError(f"cannot reshape {list(self.shape)} to {list(outs.values())}")
        return LinearLayout(self.ins, tuple(outs.items()))

    def reshape(self, shape: Sequence[int]) -> LinearLayout:
        """The layout of a tensor after a row-major reshape."""
        names = dim_names(len(shape))
        last_first = self.transpose_outs(self.out_dims[::-1])
        return last_first.reshape_outs(dict(zip(names[::-1], shape[::-1]))).transpose_outs(names)

    def permute(self, order: Sequence[int]) -> LinearLayout:
        """The layout of a tensor after a transpose: the new axis i is the old axis `order[i]`."""
        moved = self.transpose_outs([self.out_dims[axis] for axis in order])
        return LinearLayout(moved.ins, tuple(zip(self.out_dims, moved.shape)))

    def resize(self, shape: Sequence[int]) -> LinearLayout:
        """Takes each coordinate modulo a new size, so bits that reached beyond it now make copies."""
        if len(shape) != len(self.outs):
            raise LayoutError(f"cannot resize {list(self.shape)} to {list(shape)}")
        for size in shape:
            log2(size)
        return self._with_outs(tuple(zip(self.out_dims, shape)))

    def _with_outs(self, outs: tuple[tuple[str, int], ...]) -> LinearLayout:
        if outs == self.outs:
            return self
        strides, sizes = _strides(outs), dict(outs)
        columns = [
            step * strides[name] if step < sizes.get(name, 1) else 0
            for name, size in self.outs
            for step in powers_below(size)
        ]
        return LinearLayout(self._through(columns), outs)

    def _placed(self, strides: Sequence[int]) -> tuple[tuple[str, Vector], ...]:
        """The bases, with a step of 1 along output i worth `strides[i]`."""
        return self._through(
            [step * by for size, by in zip(self.shape, strides) for step in powers_below(size)]
        )

    def _through(self, columns: Sequence[int]) -> tuple[tuple[str, Vector], ...]:
        return tuple((name, tuple(combine(columns, image) for image in images)) for name, images in self.ins)

    def _repr_svg_(self) -> str:
        """Notebooks call this to draw the layout."""
        from tritonlite.drawing.picture import picture_of
        from tritonlite.drawing.svg import to_svg

        return to_svg(picture_of(self))

    def _repr_html_(self) -> str:
        return f'<div style="overflow:auto">{self._repr_svg_()}</div>'

    def __repr__(self) -> str:
        bases = {name: [list(vector) for vector in vectors] for name, vectors in self.bases.items()}
        outs = list(self.shape) if self.out_dims == dim_names(len(self.outs)) else dict(self.outs)
        return f"LinearLayout.from_bases({bases}, {outs})"


def _strides(outs: Iterable[tuple[str, int]]) -> dict[str, int]:
    strides: dict[str, int] = {}
    stride = 1
    for name, size in outs:
        strides[name] = stride
        stride *= size
    return strides


def _require_permutation(given: Sequence[str], names: Sequence[str]) -> None:
    if sorted(given) != sorted(names):
        raise LayoutError(f"{list(given)} is not an ordering of {list(names)}")


@lru_cache(maxsize=1024)
def axis_bits(shape: Vector) -> tuple[Vector, ...]:
    """Per axis, what each of its index bits adds to a row-major position, lowest first."""
    return tuple(
        tuple(step * prod(shape[axis + 1 :]) for step in powers_below(size))
        for axis, size in enumerate(shape)
    )
