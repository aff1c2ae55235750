"""Goes round xDSL's checks and wrappers, which cost ten times what they guard."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter, index
from typing import TypeVar

from xdsl.dialects.builtin import ArrayAttr, IntAttr, NoneAttr, StringAttr, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue

_T = TypeVar("_T")
ABSENT = NoneAttr()
operands_of: Callable[[Operation], Sequence[SSAValue]] = attrgetter("_operands")
successors_of: Callable[[Operation], Sequence[Block]] = attrgetter("_successors")


def unchecked(kind: type[_T], **parameters: object) -> _T:
    made = object.__new__(kind)
    made.__dict__.update(parameters)
    return made


@lru_cache(maxsize=4096)
def string_attr(text: str) -> StringAttr:
    return unchecked(StringAttr, data=text)


@lru_cache(maxsize=4096)
def int_attr(number: int) -> IntAttr:
    return unchecked(IntAttr, data=number)


@lru_cache(maxsize=4096)
def _shape_attr(shape: tuple[int, ...]) -> ArrayAttr[IntAttr]:
    return ArrayAttr(map(int_attr, shape))


def tensor(shape: Sequence[int], element: Attribute, encoding: Attribute = ABSENT) -> TensorType[Attribute]:
    kind: type[TensorType[Attribute]] = TensorType
    extents = _shape_attr(tuple(map(index, shape)))  # to a cache, 64.0 is 64
    return unchecked(kind, shape=extents, element_type=element, encoding=encoding)


def retype(value: SSAValue, type: Attribute) -> None:
    value._type = type  # pyright: ignore[reportPrivateUsage]
