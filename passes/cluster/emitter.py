"""Writes the ops that every lowering of a conversion is made of, just before that conversion."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, cast

from xdsl.dialects.builtin import IntegerType, UnrealizedConversionCastOp, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tritonlite.analysis.cluster.surroundings import Surroundings, in_kernel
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
from tritonlite.passes.cluster.ptx import CLUSTER_BARRIER, Asm, shifted_masks
from tritonlite.passes.editing import constant_before, insert_before
from tritonlite.passes.raw import plain_bytes
from tritonlite.syntax.op import TritonOp, schema_of
from tritonlite.syntax.source import candidates_of

_SHARED_ADDRESS_SPACE = 3


class Emitter:
    def __init__(self, convert: ttg.ConvertLayoutOp, surroundings: Surroundings) -> None:
        self.convert = convert
        self._surroundings = surroundings
        self._known: dict[tuple[object, ...], SSAValue] = {}

    def op(self, kind: type[TritonOp], **fields: Any) -> Operation:
        return insert_before(self.convert, kind.make(self.convert, **fields))

    def value(self, kind: type[TritonOp], name: str | None = None, **fields: Any) -> SSAValue:
        result = self.op(kind, **fields).results[0]
        result.name_hint = name
        return result

    def asm(self, asm: Asm, operands: Sequence[SSAValue], result: Attribute, name: str) -> SSAValue:
        return insert_before(self.convert, self._asm(asm, operands, result, name)).results[0]

    def _asm(self, asm: Asm, operands: Sequence[SSAValue], result: Attribute, name: str) -> Operation:
        op = tt.ElementwiseInlineAsmOp.make(
            self.convert,
            args=list(operands),
            outputs=[result],
            asm_string=asm.text,
            constraints=asm.constraints,
            packed_element=asm.width,
            pure=False,
        )
        op.results[0].name_hint = name
        return op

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
            self.asm(CLUSTER_BARRIER, [], i32, "barrier")

    def _barrier_with_workers(self, groups: int) -> None:
        """The barrier counts idle warps too, so it wakes them, as Triton does for `ttng.cluster_barrier`."""

        def region(last: Operation) -> Region:
            return Region(Block([self._asm(CLUSTER_BARRIER, [], i32, "barrier"), last]))

        workers = [region(ttg.WarpReturnOp.make(self.convert)) for _ in range(groups)]
        holder = Region(Block([ttg.WarpSpecializePartitionsOp.make(self.convert, regions=workers)]))
        self.op(
            ttg.WarpSpecializeOp,
            default_passthrough=[],
            partition_num_warps=[WARPS_PER_GROUP] * groups,
            regions=[region(ttg.WarpYieldOp.make(self.convert)), holder],
        )

    def _has(self, kind: type[TritonOp]) -> bool:
        return candidates_of(self.convert) <= schema_of(kind).available.releases

    def raw_buffer(self, size: int) -> tuple[SSAValue, SSAValue]:
        """`size` bytes in each CTA, and their address, which Triton chooses only when it lowers the module.

        Triton lowers a memdesc to a struct that starts with the buffer's pointer, and then drops our cast.
        """
        kind = plain_bytes(self.convert, size)
        buffer = self.value(ttg.LocalAllocOp, "exchange", result=kind, alignment=LINE_BYTES)
        pointer_type = llvm.LLVMPointerType(_SHARED_ADDRESS_SPACE)
        lowered = UnrealizedConversionCastOp.get([buffer], [llvm.LLVMStructType((pointer_type, i32))])
        inherit_location(insert_before(self.convert, lowered), self.convert)
        pointer = self.value(llvm.ExtractValueOp, container=lowered, indices=[0], result=pointer_type)
        return buffer, self.value(llvm.PtrToIntOp, "base", src=pointer, result=i32)

    def constant(self, number: int, type: Attribute) -> SSAValue:
        if (key := (number, type)) not in self._known:
            self._known[key] = constant_before(self.convert, number, type)
        return self._known[key]

    def splat(self, scalar: SSAValue, like: Attribute) -> SSAValue:
        return self.value(tt.SplatOp, src=scalar, result=with_element(like, scalar.type))

    def to_integers(self, value: SSAValue, bits: int) -> SSAValue:
        """The elements' bits, zero-extended."""
        kind, integers = value.type, with_element(value.type, IntegerType(bits_of(value.type)))
        if isinstance(element_of(kind), PointerType):
            value = self.value(tt.PtrToIntOp, src=value, result=integers)
        elif kind != integers:
            value = self.value(tt.BitcastOp, src=value, result=integers)
        if bits == bits_of(kind):
            return value
        return self.value(arith.ExtUIOp, src=value, result=with_element(kind, IntegerType(bits)))

    def from_integers(self, value: SSAValue, kind: Attribute) -> SSAValue:
        integers = with_element(kind, IntegerType(bits_of(kind)))
        if value.type != integers:
            value = self.value(arith.TruncIOp, src=value, result=integers)
        if isinstance(element_of(kind), PointerType):
            return self.value(tt.IntToPtrOp, src=value, result=kind)
        return value if kind == integers else self.value(tt.BitcastOp, src=value, result=kind)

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
        return self.value(
            tt.ReshapeOp, src=self._map_by_axis(by_position, flat), result=with_element(like, i32)
        )

    def _map_by_axis(self, images: Sequence[int], like: Attribute) -> SSAValue:
        """Each axis is mapped on its own, and only then spread over the tensor."""
        parts: list[tuple[SSAValue, int]] = []
        first = 0
        for axis, size in enumerate(shape_of(like)):
            if terms := shifted_masks(images[first : first + log2(size)]):
                along = self._coordinates(like, axis)
                mapped, reach = self._xor([self._term(along, size, *term) for term in terms])
                parts.append((self._spread(mapped, like, axis), reach))
            first += log2(size)
        return self._xor(parts)[0] if parts else self.constant(0, with_element(like, i32))

    def _term(self, value: SSAValue, size: int, mask: int, shift: int) -> tuple[SSAValue, int]:
        """The term, and the bits that it can set."""
        if mask != size - 1:
            value = self.value(arith.AndIOp, lhs=value, rhs=self.constant(mask, value.type))
        if shift < 0:
            return self.value(arith.ShRUIOp, lhs=value, rhs=self.constant(-shift, value.type)), mask >> -shift
        if shift > 0:
            value = self.value(arith.MulIOp, lhs=value, rhs=self.constant(1 << shift, value.type))
        return value, mask << shift

    def _xor(self, parts: Sequence[tuple[SSAValue, int]]) -> tuple[SSAValue, int]:
        """Adds where no bit is shared: an addition can fold into an instruction's address."""
        total, reach = parts[0]
        for value, bits in parts[1:]:
            total = self.value(arith.XOrIOp if reach & bits else arith.AddIOp, lhs=total, rhs=value)
            reach |= bits
        return total, reach

    def _coordinates(self, like: Attribute, axis: int) -> SSAValue:
        size = shape_of(like)[axis]
        kind = tensor_type((size,), i32, _slices(like, axis)[0])
        if (key := (kind,)) not in self._known:
            self._known[key] = self.value(tt.MakeRangeOp, start=0, end=size, result=kind)
        return self._known[key]

    def _spread(self, value: SSAValue, like: Attribute, axis: int) -> SSAValue:
        shape = [shape_of(like)[axis]]
        others = (other for other in range(len(shape_of(like))) if other != axis)
        for other, encoding in zip(others, _slices(like, axis)[1:]):
            shape.insert(other, 1)
            value = self.value(
                tt.ExpandDimsOp, src=value, axis=other, result=tensor_type(shape, i32, encoding)
            )
        if tuple(shape) == shape_of(like):
            return value
        return self.value(tt.BroadcastOp, src=value, result=with_element(like, i32))


def _slices(like: Attribute, axis: int) -> list[DistributedEncoding]:
    """The encodings that lead from `axis` alone to the whole tensor, one more axis at a time."""
    chain = [cast(DistributedEncoding, encoding_of(like))]
    for other in reversed(range(len(shape_of(like)))):
        if other != axis:
            chain.insert(0, Slice(other, chain[0]))
    return chain


def row_major(shape: Sequence[int]) -> list[int]:
    """What each coordinate bit adds to an element's position."""
    return [bit for bits in axis_bits(tuple(shape)) for bit in bits]
