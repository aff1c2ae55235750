"""What a rule is: a generator of the flaws of one op.

A rule yields a string for IR that no release takes, and is not resumed after it. It goes on after a `Flaw`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.dialects.types import MemDescType, element_of, shape_of
from tritonlite.hardware.features import TCGEN05
from tritonlite.release import ALL_RELEASES, Release, since
from tritonlite.release.spelling import FB
from tritonlite.syntax.printer import attribute_text
from tritonlite.syntax.source import source_of
from tritonlite.wording import counted, extents

LATEST = since("3.8") | FB
"""fbtriton 3.7 took many of its rules from upstream 3.8."""


class Flaw(NamedTuple):
    message: str
    releases: frozenset[Release] = ALL_RELEASES
    """Those that refuse it."""
    dates_text: bool = False
    """The other releases give it a meaning, so it says which release the text is for."""
    at: Operation | None = None
    """The op to blame, if not the one that was asked."""
    passed_to: str | None = None
    """A pass that repairs or explains it. It is an error only where no pass runs."""

    @property
    def is_fatal(self) -> bool:
        return self.releases == ALL_RELEASES and self.passed_to is None


def refused(releases: frozenset[Release], message: str) -> Flaw:
    """IR that `releases` refuse and the others accept in earnest."""
    return Flaw(message, releases, dates_text=True)


def wrong(releases: frozenset[Release], message: str) -> Flaw:
    """IR that makes no sense, though only `releases` notice."""
    return Flaw(message, releases)


def left_to(name: str, releases: frozenset[Release], message: str) -> Flaw:
    """IR that `releases` refuse, but that the pass `name` must get to see."""
    return Flaw(message, releases, passed_to=name)


class Place(NamedTuple):
    """The launch that an op runs in. None where the module does not say."""

    warps: int | None = None
    lanes: int = 32
    ctas: int | None = None
    capability: int | None = None
    """90 for `cuda:90`."""

    @property
    def has_tensor_memory(self) -> bool | None:
        return None if self.capability is None else TCGEN05.on(self.capability)


Flaws = Iterator[Flaw | str]
Rule = Callable[[Any, Place], Flaws]
_R = TypeVar("_R", bound=Rule)

LOCAL_RULES: dict[type, list[Rule]] = {}
CONTEXT_RULES: dict[type, list[Rule]] = {}


def _registrar(table: dict[type, list[Rule]], kinds: Sequence[type]) -> Callable[[_R], _R]:
    def register(found: _R) -> _R:
        for kind in kinds:
            table.setdefault(kind, []).append(found)
        return found

    return register


def rule(*kinds: type[Operation]) -> Callable[[_R], _R]:
    """A rule that reads only the op's types, its properties and its place, so ops may share a verdict."""
    return _registrar(LOCAL_RULES, kinds)


def context_rule(*kinds: type[Operation]) -> Callable[[_R], _R]:
    """A rule that also reads regions, parents or other ops. It runs once the op's own rules hold."""
    return _registrar(CONTEXT_RULES, kinds)


def show(op: Operation, attribute: Attribute) -> str:
    return attribute_text(attribute, source_of(op))


def same_element(op: Operation, first: Attribute, second: Attribute, what: str) -> Flaws:
    if (one := element_of(first)) != (other := element_of(second)):
        yield f"{what} must have the same element type, but have {show(op, one)} and {show(op, other)}"


def same_shape(first: Attribute, second: Attribute, what: str) -> Flaws:
    if (one := shape_of(first)) != (other := shape_of(second)):
        yield f"{what} must have the same shape, but have {extents(one)} and {extents(other)}"


def result_shape(found: Attribute, expected: Sequence[int], why: str) -> Flaws:
    if shape_of(found) != tuple(expected):
        yield f"the result shape must be {extents(expected)} ({why}), not {extents(shape_of(found))}"


def axis_in_rank(axis: int, rank: int) -> Flaws:
    if not 0 <= axis < rank:
        yield f"axis {axis} is out of bounds: the dimension must be below the input's rank, {rank}"


def permutation(order: Sequence[int], rank: int) -> Flaws:
    if len(order) != rank:
        yield f"the order {list(order)} must have as many entries as the source's rank, {rank}"
    if sorted(order) != list(range(rank)):
        yield f"the order {list(order)} must be a permutation of 0 to {rank - 1}"


def writable(buffer: MemDescType) -> Flaws:
    if not buffer.mutable:
        yield "cannot store or copy into immutable memory; the destination's memdesc must be 'mutable'"


def matching_types(
    op: Operation, given: Sequence[Attribute], wanted: Sequence[Attribute], what: str, whose: str
) -> Flaws:
    """`what` is a noun for one of `given`, and `whose` a clause that ends before the wanted count or type."""
    if len(given) != len(wanted):
        yield f"has {counted(len(given), what)}, but {whose} {len(wanted)}"
    for index, (found, expected) in enumerate(zip(given, wanted)):
        if found is not expected and found != expected:
            yield f"{what} #{index} has type {show(op, found)}, but {whose} {show(op, expected)}"


def types_of(values: Sequence[SSAValue]) -> list[Attribute]:
    return [value.type for value in values]
