"""The kinds of type that operands and results may have, and how one type follows from another."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, i1, i16, i32, i64
from xdsl.ir import Attribute

from tritonlite.dialects.types import (
    ASYNC_TOKEN,
    DescriptorType,
    MemDescType,
    PointerType,
    TensorDescType,
    as_tensor,
    element_of,
    with_element,
)
from tritonlite.syntax.form import Types
from tritonlite.syntax.rules import TypeRule, exactly

_Test = Callable[[Attribute], bool]


def _scalar_or_tensor(description: str, test: _Test) -> TypeRule:
    return TypeRule(description, lambda type: test(type if as_tensor(type) is None else element_of(type)))


def _tensor(description: str, test: _Test) -> TypeRule:
    return TypeRule(
        f"a tensor{description}", lambda type: as_tensor(type) is not None and test(element_of(type))
    )


def _is_value(type: Attribute) -> bool:
    return isinstance(type, IntegerType | AnyFloat | PointerType)


ANY = TypeRule("any type", lambda type: True)
I1, I16, I32, I64, I128 = map(exactly, (i1, i16, i32, i64, IntegerType(128)))
INDEX = exactly(IndexType())
TOKEN = exactly(ASYNC_TOKEN, "an async token")
COUNTER = TypeRule("an integer or an index", lambda type: isinstance(type, IntegerType | IndexType))

VALUE = _scalar_or_tensor("integers, floats or pointers", _is_value)
INT_LIKE = _scalar_or_tensor("integers", COUNTER.accepts)
BOOL_LIKE = _scalar_or_tensor("i1 values", I1.accepts)
I64_LIKE = _scalar_or_tensor("i64 values", I64.accepts)
FLOAT_LIKE = _scalar_or_tensor("floats", lambda type: isinstance(type, AnyFloat))
NUMBER_LIKE = _scalar_or_tensor("integers or floats", lambda type: isinstance(type, IntegerType | AnyFloat))
POINTER_LIKE = _scalar_or_tensor("pointers", lambda type: isinstance(type, PointerType))

TENSOR = _tensor("", _is_value)
INT_TENSOR = _tensor(" of integers", lambda type: isinstance(type, IntegerType))
BOOL_TENSOR = _tensor(" of i1", I1.accepts)
FLOAT_TENSOR = _tensor(" of floats", FLOAT_LIKE.accepts)
NUMBER_TENSOR = _tensor(" of integers or floats", NUMBER_LIKE.accepts)

POINTER = TypeRule("a pointer", lambda type: isinstance(type, PointerType), bare=PointerType)
MEMDESC = TypeRule("a memdesc", lambda type: isinstance(type, MemDescType), bare=MemDescType)
TENSOR_OR_MEMDESC = TypeRule(
    "a tensor or a memdesc", lambda type: MEMDESC.accepts(type) or TENSOR.accepts(type)
)
DESCRIPTOR = TypeRule(
    "a tensor descriptor", lambda type: isinstance(type, DescriptorType), bare=TensorDescType
)
TMA_DESCRIPTOR = TypeRule(
    "a tensor descriptor", lambda type: isinstance(type, DescriptorType | PointerType), bare=TensorDescType
)


def mask_of(name: str) -> Callable[[Types], Attribute]:
    def infer(types: Types) -> Attribute:
        return with_element(
            loaded_from(types[name][0]) if POINTER.accepts(types[name][0]) else types[name][0], i1
        )

    return infer


def pointee_of(name: str) -> Callable[[Types], Attribute]:
    return lambda types: loaded_from(types[name][0])


def loaded_from(pointers: Attribute) -> Attribute:
    element = element_of(pointers)
    return with_element(pointers, element.pointee) if isinstance(element, PointerType) else pointers
