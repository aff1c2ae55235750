"""Triton's types, and the questions that can be asked of any type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

from xdsl.dialects.builtin import IndexType, IntAttr, IntegerType, TensorType
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tritonlite.dialects.attributes import SHARED_MEMORY, TENSOR_MEMORY
from tritonlite.dialects.encodings import ENCODING_ATTRIBUTES, EncodingAttr, encoding_attr, is_resolved
from tritonlite.dialects.enums import AddressSpace
from tritonlite.layout.encodings import Encoding, Shape, TmemEncoding
from tritonlite.layout.queries import shape_per_cta
from tritonlite.release import spelling
from tritonlite.syntax import unchecked
from tritonlite.syntax.form import printing_release
from tritonlite.syntax.rules import keyword_of, parse_keyword
from tritonlite.syntax.token_parser import parse_extents, parse_static_shape, require
from tritonlite.wording import extents

Tensor = TensorType[Attribute]
_NONE = unchecked.ABSENT


@irdl_attr_definition
class Extents(Data[Shape]):
    name = "tritonlite.extents"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        with parser.in_angle_brackets():
            return tuple(parser.parse_dimension_list())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{extents(self.data)}>")


def _print_shaped(printer: Printer, shape: Shape, element: Attribute, *more: Attribute) -> None:
    printer.print_string("".join(f"{size}x" for size in shape))
    printer.print_list([element, *(attr for attr in more if attr != _NONE)], printer.print_attribute)


@irdl_attr_definition
class PointerType(ParametrizedAttribute, TypeAttribute):
    name = "tt.ptr"
    pointee: Attribute
    address_space: IntAttr

    @staticmethod
    def to(pointee: Attribute, address_space: int = AddressSpace.GLOBAL) -> PointerType:
        return PointerType(pointee, IntAttr(int(address_space)))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        space: int = AddressSpace.GLOBAL
        with parser.in_angle_brackets():
            pointee = parser.parse_type()
            if parser.parse_optional_characters(","):
                start, number = parser.pos, parser.parse_optional_integer(False, False)
                space = parse_keyword(parser, AddressSpace) if number is None else number
                spelt = spelling.POINTER_SPACE_NAME if number is None else spelling.POINTER_SPACE_NUMBER
                require(parser, spelt, start)
        return pointee, IntAttr(int(space))

    def print_parameters(self, printer: Printer) -> None:
        space = self.address_space.data
        with printer.in_angle_brackets():
            printer.print_attribute(self.pointee)
            if space != AddressSpace.GLOBAL:
                has_names = printing_release(printer).has(spelling.POINTER_SPACE_NAME)
                named = has_names and space in list(AddressSpace)
                printer.print_string(f', "{keyword_of(AddressSpace(space))}"' if named else f", {space}")


@irdl_attr_definition
class AsyncTokenType(ParametrizedAttribute, TypeAttribute):
    name = "ttg.async.token"


ASYNC_TOKEN = AsyncTokenType()


@dataclass(frozen=True, init=False)  # so that its subclasses compare these fields
class DescriptorType(ParametrizedAttribute, TypeAttribute):
    """A TMA descriptor of blocks of `shape`. Its encoding is that of the shared memory they go to."""

    extents: Extents
    element_type: Attribute
    encoding: Attribute

    @classmethod
    def of(cls, shape: Sequence[int], element: Attribute, encoding: Encoding | Attribute | None) -> Self:
        return cls.new([Extents(tuple(shape)), element, encoding_attr(encoding or _NONE)])

    @property
    def shape(self) -> Shape:
        return self.extents.data

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            if not (parser.lexer.input.at(parser.pos) or "").isdigit():
                require(parser, spelling.DESCRIPTOR_WRAPS_TENSOR)
                start, block = parser.pos, as_tensor(parser.parse_type())
                if block is None:
                    parser.raise_error("a descriptor holds a shape or a tensor type", start)
                return Extents(block.get_shape()), block.element_type, block.encoding
            require(parser, spelling.DESCRIPTOR_HOLDS_SHAPE)
            shape, element = parse_static_shape(parser)
            encoding = parser.parse_attribute() if parser.parse_optional_characters(",") else _NONE
            return Extents(tuple(shape)), element, encoding

    def print_parameters(self, printer: Printer) -> None:
        wraps = printing_release(printer).has(spelling.DESCRIPTOR_WRAPS_TENSOR)
        with printer.delimited(*(("<tensor<", ">>") if wraps else ("<", ">"))):
            _print_shaped(printer, self.shape, self.element_type, self.encoding)


@irdl_attr_definition
class TensorDescType(DescriptorType):
    name = "tt.tensordesc"


@irdl_attr_definition
class TensorDescIm2ColType(DescriptorType):
    name = "ttng.tensordesc_im2col"

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        require(parser, spelling.IM2COL_DESCRIPTOR)
        return TensorDescType.parse_parameters(parser)


@irdl_attr_definition
class MemDescType(ParametrizedAttribute, TypeAttribute):
    """A view of shared or tensor memory. `alloc_shape` is the shape that its encoding lays out."""

    name = "ttg.memdesc"
    extents: Extents
    element_type: Attribute
    encoding: Attribute
    memory_space: Attribute
    mutability: IntAttr
    alloc_extents: Extents

    @staticmethod
    def of(
        shape: Sequence[int],
        element: Attribute,
        encoding: Encoding | Attribute,
        mutable: bool = True,
        alloc_shape: Sequence[int] | None = None,
        memory_space: Attribute | None = None,
    ) -> MemDescType:
        """The memory space follows from the encoding unless it is given."""
        attribute = encoding_attr(encoding)
        in_tmem = isinstance(getattr(attribute, "data", None), TmemEncoding)
        space = memory_space or (TENSOR_MEMORY if in_tmem else SHARED_MEMORY)
        whole = Extents(tuple(alloc_shape or shape))
        return MemDescType(Extents(tuple(shape)), element, attribute, space, IntAttr(int(mutable)), whole)

    def changed(self, **changes: Any) -> MemDescType:
        """A copy with other values for some arguments of `of`. A new shape keeps the old alloc shape."""
        current: dict[str, Any] = {
            "shape": self.shape,
            "element": self.element_type,
            "encoding": self.encoding,
            "mutable": self.mutable,
            "alloc_shape": self.alloc_shape,
            "memory_space": self.memory_space,
        }
        return MemDescType.of(**(current | changes))

    @property
    def shape(self) -> Shape:
        return self.extents.data

    @property
    def alloc_shape(self) -> Shape:
        return self.alloc_extents.data

    @property
    def mutable(self) -> bool:
        return bool(self.mutability.data)

    @property
    def in_tmem(self) -> bool:
        return self.memory_space == TENSOR_MEMORY

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            shape, element = parse_static_shape(parser)
            parser.parse_characters(",", " and the encoding of the memdesc")
            encoding = parser.parse_attribute()
            parser.parse_characters(",", " and the memory space of the memdesc")
            space = parser.parse_attribute()
            more = parser.parse_optional_characters(",")
            if mutable := more and parser.parse_optional_characters("mutable"):
                more = parser.parse_optional_characters(",")
            whole = parse_extents(parser) if more else shape
        return (
            Extents(tuple(shape)),
            element,
            encoding,
            space,
            IntAttr(int(bool(mutable))),
            Extents(tuple(whole)),
        )

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            _print_shaped(printer, self.shape, self.element_type, self.encoding, self.memory_space)
            printer.print_string(", mutable" if self.mutable else "")
            if self.alloc_shape != self.shape:
                printer.print_string(f", {extents(self.alloc_shape)}")


def as_tensor(type: Attribute) -> Tensor | None:
    return cast(Tensor, type) if type.__class__ is TensorType else None


def shape_of(type: Attribute) -> Shape:
    """Empty for a scalar."""
    if (tensor := as_tensor(type)) is not None:
        return tensor.get_shape()
    return cast(MemDescType, type).shape if type.__class__ in _SHAPED else ()


def shape_in_cta(type: Attribute) -> Shape:
    """Of the part that one CTA holds."""
    encoding = encoding_of(type)
    return shape_per_cta(encoding, shape_of(type)) if encoding else shape_of(type)


def element_of(type: Attribute) -> Attribute:
    """The type itself for a scalar."""
    return cast(Tensor, type).element_type if type.__class__ in _SHAPED else type


def signless_element(type: Attribute) -> Attribute:
    """A descriptor tells signed integers from unsigned ones, and a tile does not."""
    element = element_of(type)
    return IntegerType(element.bitwidth) if isinstance(element, IntegerType) else element


def encoding_of(type: Attribute) -> Encoding | None:
    attribute = cast(Tensor, type).encoding if type.__class__ in _SHAPED else None
    if attribute.__class__ not in _ENCODINGS:
        return None
    encoding = cast("EncodingAttr[Encoding]", attribute).data
    return encoding if is_resolved(encoding) else None


def bits_of(type: Attribute) -> int:
    """The width of an element; 0 where it has none."""
    element = element_of(type)
    return 64 if isinstance(element, PointerType | IndexType) else getattr(element, "bitwidth", 0)


def tensor_type(shape: Sequence[int], element: Attribute, encoding: Encoding | Attribute | None) -> Tensor:
    return unchecked.tensor(shape, element, encoding_attr(encoding or _NONE))


def memdesc(value: SSAValue) -> MemDescType:
    """The type of a value that is already known to be a memdesc."""
    return cast(MemDescType, value.type)


def with_element(type: Attribute, element: Attribute) -> Attribute:
    """A tensor or scalar like `type`, of another element type."""
    tensor = as_tensor(type)
    return element if tensor is None else unchecked.tensor(tensor.get_shape(), element, tensor.encoding)


def with_shape(type: Attribute, shape: Sequence[int]) -> Attribute:
    """Of a memdesc, a slice. A scalar counts as a tensor of the empty shape."""
    if isinstance(type, MemDescType):
        return type.changed(shape=shape)
    if isinstance(type, DescriptorType):
        return type.of(shape, type.element_type, type.encoding)
    return (
        tensor_type(shape, element_of(type), getattr(type, "encoding", None)) if shape else element_of(type)
    )


_ENCODINGS = frozenset[type](ENCODING_ATTRIBUTES)
_SHAPED = frozenset[type[Attribute]]({TensorType, MemDescType, TensorDescType, TensorDescIm2ColType})
