"""Writes the ops that every lowering of a conversion is made of, just before that conversion."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import cast

from xdsl.dialects.builtin import IntegerType, UnrealizedConversionCastOp, i32
from xdsl.ir import Attribute, Block, Region, SSAValue

from tritonlite.analysis.cluster.surroundings import ClusterSurroundings, in_kernel
from tritonlite.analysis.memory.registers import register_layout
from tritonlite.diagnostics import inherit_location
from tritonlite.dialects import arith, llvm, tt, ttg, ttng
from tritonlite.dialects.types import (
    PointerType,
    bits_of,
    element_of,
    encoding_of,
    shape_of,
    tensor_type,
    with_element,
)
from tritonlite.hardware.mma import WARPS_PER_GROUP
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.encodings import DistributedEncoding, Linear, Slice
from tritonlite.layout.exchange import LINE_BYTES
from tritonlite.layout.gf2 import log2
from tritonlite.layout.linear import axis_bits
from tritonlite.layout.queries import root_of
from tritonlite.passes.cluster.ptx import CLUSTER_BARRIER, shifted_masks
from tritonlite.passes.editing import Builder
from tritonlite.passes.raw import plain_bytes
from tritonlite.syntax.op import TritonOp, schema_of
from tritonlite.syntax.source import candidates_of

_SHARED_ADDRESS_SPACE = 3


class Emitter(Builder):
    def __init__(self, convert: ttg.ConvertLayoutOp, surroundings: ClusterSurroundings) -> None:
        super().__init__(convert)
        self.convert = convert
        self._surroundings = surroundings

    def fence_for_tma(self) -> None:
        """A later TMA copy may get the same bytes, and is not ordered behind plain stores without this."""
        if self._surroundings.has_tma:
            self.op(ttng.FenceAsyncSharedOp, b_cluster=False)

    def cluster_barrier(self) -> None:
        """PTX where no op serves: 3.7 and 3.9 share none, and 3.9 takes its own only in a kernel."""
        if self._has(ttng.ClusterBarrierOp) and in_kernel(self.convert):
            self.op(ttng.ClusterBarrierOp)
        elif self._surroundings.worker_groups:
            self._barrier_with_workers(self._surroundings.worker_groups)
        elif self._has(ttng.ClusterArriveOp):
            self.op(ttng.ClusterArriveOp, relaxed=False)
            self.op(ttng.ClusterWaitOp)
        else:
            CLUSTER_BARRIER.emit(self, [], [i32], "barrier")

    def _barrier_with_workers(self, groups: int) -> None:
        """The barrier counts idle warps too, so it wakes them, as Triton does for `ttng.cluster_barrier`."""

        def region(last: type[TritonOp]) -> Region:
            inside = Builder(block := Block(), self.convert)
            CLUSTER_BARRIER.emit(inside, [], [i32], "barrier")
            inside.op(last)
            return Region(block)

        workers = [region(ttg.WarpReturnOp) for _ in range(groups)]
        holder = Region(Block([ttg.WarpSpecializePartitionsOp.make(self.convert, regions=workers)]))
        self.op(
            ttg.WarpSpecializeOp,
            default_passthrough=[],
            partition_num_warps=[WARPS_PER_GROUP] * groups,
            regions=[region(ttg.WarpYieldOp), holder],
        )

    def _has(self, kind: type[TritonOp]) -> bool:
        return candidates_of(self.convert) <= schema_of(kind).available.releases

    def raw_buffer(self, size: int) -> tuple[SSAValue, SSAValue]:
        """`size` bytes in each CTA, and their address, which Triton chooses only when it lowers the module.

        Triton lowers a memdesc to a struct that starts with the buffer's pointer, and then drops our cast.
        """
        kind = plain_bytes(self.convert, size)
        buffer = self.make(ttg.LocalAllocOp, "exchange", result=kind, alignment=LINE_BYTES)
        pointer_type = llvm.LLVMPointerType(_SHARED_ADDRESS_SPACE)
        lowered = UnrealizedConversionCastOp.get([buffer], [llvm.LLVMStructType((pointer_type, i32))])
        inherit_location(self.add(lowered), self.convert)
        pointer = self.make(llvm.ExtractValueOp, container=lowered, indices=[0], result=pointer_type)
        return buffer, self.make(llvm.PtrToIntOp, "base", src=pointer, result=i32)

    def splat(self, scalar: SSAValue, like: Attribute) -> SSAValue:
        return self.make(tt.SplatOp, src=scalar, result=with_element(like, scalar.type))

    def to_integers(self, value: SSAValue, bits: int) -> SSAValue:
        """The elements' bits, zero-extended."""
        if isinstance(element_of(value.type), PointerType):
            return self.make(tt.PtrToIntOp, src=value)
        value = self.cast(tt.BitcastOp, value, IntegerType(bits_of(value.type)))
        return self.cast(arith.ExtUIOp, value, IntegerType(bits))

    def from_integers(self, value: SSAValue, kind: Attribute) -> SSAValue:
        back = tt.IntToPtrOp if isinstance(element_of(kind), PointerType) else tt.BitcastOp
        return self.cast(back, self.cast(arith.TruncIOp, value, IntegerType(bits_of(kind))), element_of(kind))

    def linear_map(self, images: Sequence[int], like: Attribute) -> SSAValue:
        """For each element of a tensor like `like`, the xor of the `images` of its coordinates' set bits.

        The bits of axis 0 come first.
        """
        shape, root = shape_of(like), root_of(encoding_of(like))
        if len(shape) == 1 or not isinstance(root, Linear):
            return self._map_by_axis(images, like)
        # Triton 3.6 and 3.7 abort on a slice of a linear encoding whose CTAs interleave.
        flat = tensor_type((prod(shape),), i32, as_encoding(register_layout(like).reshape((prod(shape),))))
        by_position = [image for _, image in sorted(zip(row_major(shape), images))]
        return self.make(
            tt.ReshapeOp, src=self._map_by_axis(by_position, flat), result=with_element(like, i32)
        )

    def _map_by_axis(self, images: Sequence[int], like: Attribute) -> SSAValue:
        """Each axis is mapped on its own, and only then spread over the tensor."""
        parts: list[tuple[SSAValue, int]] = []
        for axis, size in enumerate(shape_of(like)):
            own, images = images[: log2(size)], images[log2(size) :]
            if terms := shifted_masks(own):
                parts.append(self._map_axis(terms, like, axis))
        return self._xor(parts)[0] if parts else self.constant(0, with_element(like, i32))

    def _map_axis(self, terms: Sequence[tuple[int, int]], like: Attribute, axis: int) -> tuple[SSAValue, int]:
        shape, encoding = shape_of(like), cast(DistributedEncoding, encoding_of(like))
        others = [other for other in range(len(shape)) if other != axis]
        for other in reversed(others):
            encoding = Slice(other, encoding)
        along = self.make(tt.MakeRangeOp, start=0, end=shape[axis], encoding=encoding)
        value, reach = self._xor([self._term(along, shape[axis], *term) for term in terms])
        for other in others:
            value = self.make(tt.ExpandDimsOp, src=value, axis=other)
        if shape_of(value.type) != shape:
            value = self.make(tt.BroadcastOp, src=value, shape=shape)
        return value, reach

    def _term(self, value: SSAValue, size: int, mask: int, shift: int) -> tuple[SSAValue, int]:
        """The term, and the bits that it can set."""
        if mask != size - 1:
            value = self.binary(arith.AndIOp, value, mask)
        if shift < 0:
            return self.binary(arith.ShRUIOp, value, -shift), mask >> -shift
        return self.binary(arith.MulIOp, value, 1 << shift), mask << shift

    def _xor(self, parts: Sequence[tuple[SSAValue, int]]) -> tuple[SSAValue, int]:
        """Adds where no bit is shared: an addition can fold into an instruction's address."""
        total, reach = parts[0]
        for value, bits in parts[1:]:
            total = self.make(arith.XOrIOp if reach & bits else arith.AddIOp, lhs=total, rhs=value)
            reach |= bits
        return total, reach


def row_major(shape: Sequence[int]) -> list[int]:
    """What each coordinate bit adds to an element's position."""
    return [bit for bits in axis_bits(tuple(shape)) for bit in bits]
