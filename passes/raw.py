"""Untyped memory, and views into it."""

from __future__ import annotations

from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import ttg
from tritonlite.dialects.types import MemDescType
from tritonlite.ir.target import cluster_size
from tritonlite.layout.encodings import Bases, SwizzledShared, TensorMemory
from tritonlite.passes.editing import Builder
from tritonlite.release.spelling import TMEM_UNPACKED
from tritonlite.syntax.source import release_of


def _replicated(op: Operation, rank: int) -> Bases:
    """Every CTA of the cluster has all of it."""
    return ((0,) * rank,) * (cluster_size(op).bit_length() - 1)


def words(op: Operation, *shape: int, block_n: int = 0) -> MemDescType:
    """TMEM with one element per column, for the module of `op`."""
    unpacked = release_of(op).has(TMEM_UNPACKED)
    encoding = TensorMemory(shape[-2], block_n or shape[-1], unpacked=unpacked, cga=_replicated(op, 2))
    return MemDescType.of(shape, i32, encoding)


def plain_bytes(op: Operation, *shape: int) -> MemDescType:
    return MemDescType.of(shape, i8, SwizzledShared(1, 1, 1, (0,), cga=_replicated(op, 1)))


def lowest_bit(value: int, at_most: int) -> int:
    """The largest power of two up to `at_most` that divides `value`."""
    value |= 1 << (at_most.bit_length() - 1)
    return value & -value


def reinterpret(anchor: Operation, value: SSAValue, type: MemDescType) -> SSAValue:
    """New ops go before `anchor`, and take its location."""
    return (
        value
        if value.type == type
        else Builder(anchor).make(ttg.MemDescReinterpretOp, src=value, result=type)
    )
