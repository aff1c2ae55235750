"""Builds xDSL's builtin attributes without its parameter checks, which cost ten times the object."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from operator import index
from typing import TypeVar

from xdsl.dialects.builtin import ArrayAttr, IntAttr, NoneAttr, StringAttr, TensorType
from xdsl.ir import Attribute

_T = TypeVar("_T")
ABSENT = NoneAttr()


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
