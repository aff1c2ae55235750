"""From IR types to NumPy's types, layouts and tilings."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType
from xdsl.ir import Attribute

from tritonlite.dialects.types import MemDescType, PointerType, bits_of, element_of, encoding_of
from tritonlite.execute import numerics
from tritonlite.execute.addressing import Tiling
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.numerics import DType
from tritonlite.layout.queries import rank_of

_FLOATS = {
    "f64": numerics.F64,
    "f32": numerics.F32,
    "f16": numerics.F16,
    "bf16": numerics.BF16,
    "f8E4M3FN": numerics.E4M3,
    "f8E5M2": numerics.E5M2,
    "f8E8M0FNU": numerics.E8M0,
}
_INTEGERS: dict[int, DType] = {1: np.dtype(np.bool_)} | {8 * n: np.dtype(f"i{n}") for n in (1, 2, 4, 8)}


_OPAQUE_128: DType = np.dtype("V16")
"""A buffer may hold such elements, as for the replies of launch control. A register may not."""


def dtype_of(type: Attribute) -> DType:
    """Of the elements. Integers are held signed, and each op says how it reads them."""
    element = element_of(type)
    found = None
    if isinstance(element, IntegerType | IndexType | PointerType):
        opaque = isinstance(type, MemDescType) and bits_of(type) == 128
        found = _OPAQUE_128 if opaque else _INTEGERS.get(bits_of(type))
    elif isinstance(element, AnyFloat):
        found = _FLOATS.get(element.name)
    if found is None:
        raise Unsupported(f"values of type {element}")
    return found


def tiling_of(type: Attribute) -> Tiling:
    """What the encoding of a memdesc lays out: its own slots, each as large as the allocation's."""
    encoding = encoding_of(type)
    if encoding is None or not isinstance(type, MemDescType):
        raise Unsupported("a buffer whose layout is still to be chosen")
    rank = min(rank_of(encoding), len(type.shape))
    return Tiling(encoding, type.shape[:-rank] + type.alloc_shape[-rank:], dtype_of(type).itemsize)
