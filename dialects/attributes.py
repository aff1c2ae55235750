"""The attributes that are not encodings: memory spaces, and those that only Triton interprets."""

from __future__ import annotations

from typing import ClassVar

from xdsl.ir import Attribute, Data, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tritonlite.dialects.enums import CacheModifier, EvictionPolicy
from tritonlite.release.spelling import CACHE_POLICY
from tritonlite.syntax.rules import keyword_of
from tritonlite.syntax.struct import Struct, print_struct
from tritonlite.syntax.token_parser import require


@irdl_attr_definition
class SharedMemorySpace(ParametrizedAttribute):
    name = "ttg.shared_memory"

    @property
    def alias_stem(self) -> str:
        return "smem"


@irdl_attr_definition
class TensorMemorySpace(ParametrizedAttribute):
    name = "ttng.tensor_memory"


@irdl_attr_definition
class SharedClusterMemorySpace(ParametrizedAttribute):
    name = "ttng.shared_cluster_memory"


SHARED_MEMORY = SharedMemorySpace()
TENSOR_MEMORY = TensorMemorySpace()


@irdl_attr_definition
class CachePolicyAttr(Data[tuple[CacheModifier, EvictionPolicy]]):
    name = "tt.cache_policy"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[CacheModifier, EvictionPolicy]:
        require(parser, CACHE_POLICY)
        struct = Struct(parser, parser.Delimiter.ANGLE)
        modifier = struct.word("cache_modifier", *map(keyword_of, CacheModifier))
        eviction = struct.word("eviction_policy", *map(keyword_of, EvictionPolicy))
        struct.finish()
        return CacheModifier[modifier.upper()], EvictionPolicy[eviction.upper()]

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_struct(
                printer, dict(zip(("cache_modifier", "eviction_policy"), map(keyword_of, self.data)))
            )


@irdl_attr_definition
class NvidiaCachePolicyAttr(Data[tuple[tuple[str, str | Attribute], ...]]):
    name = "ttng.cache_policy"
    WORDS: ClassVar = ("cache_modifier", "l1", "l2_primary", "l2_secondary")
    NUMBERS: ClassVar = ("l2_fraction", "l2_prefetch_size")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[str, str | Attribute], ...]:
        def parse_entry() -> tuple[str, str | Attribute]:
            key = parser.parse_keyword_in(cls.WORDS + cls.NUMBERS)
            parser.parse_characters("=")
            return key, parser.parse_identifier() if key in cls.WORDS else parser.parse_attribute()

        require(parser, CACHE_POLICY)
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_entry))

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_struct(printer, dict(self.data))


class KeywordsAttr(Data[tuple[str, ...]]):
    """`<a,b>`."""

    CHOICES: ClassVar[tuple[str, ...]]
    SEPARATOR: ClassVar[str] = ", "

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str, ...]:
        words = parser.parse_comma_separated_list(
            parser.Delimiter.ANGLE, lambda: parser.parse_keyword_in(cls.CHOICES)
        )
        return tuple(words)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.SEPARATOR.join(self.data)}>")


@irdl_attr_definition
class ReduceModifierAttr(KeywordsAttr):
    name = "ttng.redOp"
    CHOICES = ("min", "max")


@irdl_attr_definition
class FastMathAttr(KeywordsAttr):
    name = "arith.fastmath"
    CHOICES = ("none", "reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "fast")
    SEPARATOR = ","


@irdl_attr_definition
class OverflowAttr(KeywordsAttr):
    name = "arith.overflow"
    CHOICES = ("none", "nsw", "nuw")
