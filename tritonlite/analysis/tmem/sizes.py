"""The rows and columns that a memdesc type takes."""

from __future__ import annotations

from xdsl.ir import Attribute, Operation

from tritonlite.diagnostics import Diagnostic, Severity, TritonliteError
from tritonlite.dialects.enums import StorageKind
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of
from tritonlite.layout.encodings import TensorMemoryScales, TmemEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.tmem import TmemSize, tmem_size
from tritonlite.syntax.rules import int_of

BEYOND_ANY_MEMORY = 1 << 20
"""Columns or bytes. Anything larger is refused before its slots are listed one by one."""


def in_tmem(type: Attribute) -> bool:
    return isinstance(type, MemDescType) and type.in_tmem


def is_tmem_pool(op: Operation) -> bool:
    """TLX's ops and attributes go by name here, so that a module without them does not import them."""
    return op.name == "tlx.storage_alias_spec" and int_of(op.properties["storage"]) == StorageKind.TMEM


def tmem_encoding(type: MemDescType, op: Operation) -> TmemEncoding:
    if type.encoding.name == "tlx.dummy_tmem_layout":
        return TensorMemoryScales()  # TLX gives this placeholder only to what may be scales.
    encoding = encoding_of(type)
    if not isinstance(encoding, TmemEncoding):
        raise failure(op, "a buffer in tensor memory needs a tensor memory encoding")
    return encoding


def size_of(type: MemDescType, op: Operation, *, whole_tiles: bool = False) -> TmemSize:
    """A type that has no size is an error at `op`."""
    try:
        size = tmem_size(tmem_encoding(type, op), type.shape, bits_of(type), whole_tiles=whole_tiles)
    except LayoutError as problem:
        raise failure(op, str(problem)) from None
    if size.columns > BEYOND_ANY_MEMORY:
        raise failure(op, f"out of tensor memory: this buffer alone takes {size.columns} columns")
    return size


def failure(op: Operation, message: str, fix: str | None = None) -> TritonliteError:
    return TritonliteError(Diagnostic.at(op, Severity.ERROR, message, fix=fix))
