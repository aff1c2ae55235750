"""fbtriton's TLX dialect: buffers that share storage, and layouts that are yet to be chosen."""

from __future__ import annotations

from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tritonlite.dialects.constraints import MEMDESC, TENSOR, TENSOR_OR_MEMDESC
from tritonlite.dialects.enums import ReuseGroupKind, StorageKind
from tritonlite.dialects.traits import ORDERED, PURE, VIEW, Effects
from tritonlite.release import Capability
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import ANYTHING, INT64, INT64_ARRAY, TypeRule, keyword_of, one_of, parse_keyword
from tritonlite.syntax.token_parser import require


@irdl_attr_definition
class StorageAliasSpecType(Data[tuple[StorageKind, int | None]], TypeAttribute):
    """Holds the kind of storage, and its size in bytes where that is given."""

    name = "tlx.storage_alias_spec"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[StorageKind, int | None]:
        with parser.in_angle_brackets():
            storage = parse_keyword(parser, StorageKind)
            return storage, parser.parse_integer(False) if parser.parse_optional_characters(",") else None

    def print_parameter(self, printer: Printer) -> None:
        storage, size = self.data
        printer.print_string(f"<{keyword_of(storage)}{'' if size is None else f', {size}'}>")


@irdl_attr_definition
class ReuseGroupType(Data[ReuseGroupKind], TypeAttribute):
    name = "tlx.reuse_group"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ReuseGroupKind:
        with parser.in_angle_brackets():
            return parse_keyword(parser, ReuseGroupKind)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{keyword_of(self.data)}>")


class PlaceholderAttr(Data[tuple[Attribute | tuple[int, ...], ...]]):
    """An encoding that a later TLX pass resolves. It holds attributes and lists of integers."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Attribute | tuple[int, ...], ...]:
        def parse_entry() -> Attribute | tuple[int, ...]:
            shape = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            return parser.parse_attribute() if shape is None else tuple(shape)

        require(parser, _TLX_LAYOUT)
        return tuple(parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, parse_entry) or ())

    def print_parameter(self, printer: Printer) -> None:
        def print_entry(entry: Attribute | tuple[int, ...]) -> None:
            if isinstance(entry, Attribute):
                printer.print_attribute(entry)
            else:
                printer.print_string(str(list(entry)))

        with printer.in_angle_brackets():
            printer.print_list(self.data, print_entry)


@irdl_attr_definition
class DummyRegisterLayoutAttr(PlaceholderAttr):
    name = "tlx.dummy_register_layout"


@irdl_attr_definition
class DummyTMEMLayoutAttr(PlaceholderAttr):
    name = "tlx.dummy_tmem_layout"


@irdl_attr_definition
class NoVerifyLayoutAttr(PlaceholderAttr):
    name = "tlx.no_verify_layout"


@irdl_attr_definition
class UserLayoutAttr(PlaceholderAttr):
    name = "tlx.user_layout"


_TLX_LAYOUT = Capability("a tlx layout", FB)
_SPEC = TypeRule("a storage alias spec", lambda type: isinstance(type, StorageAliasSpecType))
_GROUP = TypeRule("a reuse group", lambda type: isinstance(type, ReuseGroupType))
_MEMBER = TypeRule("a memdesc or a reuse group", lambda type: MEMDESC.accepts(type) or _GROUP.accepts(type))


class StorageAliasSpecOp(TritonOp):
    """A pool of memory. Two of them are two pools, so it is not pure."""

    name = "tlx.storage_alias_spec"
    result = result_def(_SPEC)
    storage = prop_def(one_of(StorageKind))
    buffer_size_bytes = opt_prop_def(INT64)
    buffer_shape = opt_prop_def(INT64_ARRAY)
    traits = traits_def(
        Effects(ordered=True),
        Available(FB),
        Syntax(" storage = $storage(?, size = $buffer_size_bytes?){} : @result"),
    )


class StorageAliasLocalAllocOp(TritonOp):
    name = "tlx.storage_alias_local_alloc"
    storage_alias = operand_def(_SPEC)
    result = result_def(MEMDESC)
    traits = traits_def(
        Effects(allocates="result"), Available(FB), Syntax(" $storage_alias{} : @storage_alias -> @result")
    )


class ReuseGroupOp(TritonOp):
    name = "tlx.reuse_group"
    elements = var_operand_def(_MEMBER)
    result = result_def(_GROUP)
    group_kind = prop_def(one_of(ReuseGroupKind))
    group_size = opt_prop_def(INT64)
    traits = traits_def(
        PURE,
        Available(FB),
        Syntax("($elements) group_kind = $group_kind(?, group_size = $group_size?){} : @signature"),
    )


class SetBufferOverlapOp(TritonOp):
    name = "tlx.set_buffer_overlap"
    storage_alias_spec = operand_def(_SPEC)
    overlap_def = operand_def(_GROUP)
    traits = traits_def(ORDERED, Available(FB), Syntax("($storage_alias_spec, $overlap_def) : @signature{}"))


class LocalAliasOp(TritonOp):
    name = "tlx.local_alias"
    src = operand_def(TENSOR_OR_MEMDESC)
    result = result_def(TENSOR_OR_MEMDESC)
    traits = traits_def(PURE, VIEW, Available(FB), Syntax(" $src{} : @src -> @result"))


class RequireLayoutOp(TritonOp):
    name = "tlx.require_layout"
    src = operand_def(TENSOR_OR_MEMDESC)
    result = result_def(TENSOR_OR_MEMDESC)
    traits = traits_def(PURE, VIEW, Available(FB), Syntax(" $src{} : @src -> @result"))


class ReleaseLayoutOp(TritonOp):
    name = "tlx.release_layout"
    src = operand_def(TENSOR)
    result = result_def(TENSOR)
    traits = traits_def(PURE, Available(FB), Syntax(" $src{} : @src -> @result"))


class AssertSameLayoutOp(TritonOp):
    name = "tlx.assert_same_layout"
    lhs = operand_def(TENSOR_OR_MEMDESC)
    rhs = operand_def(TENSOR_OR_MEMDESC)
    traits = traits_def(ORDERED, Available(FB), Syntax(" $lhs, $rhs{} : @lhs, @rhs"))


class AssertSameLayoutExpectedOp(TritonOp):
    name = "tlx.assert_same_layout_expected"
    src = operand_def(TENSOR_OR_MEMDESC)
    expected = prop_def(ANYTHING)
    traits = traits_def(ORDERED, Available(FB), Syntax(" $src{} : @src"))


class DumpLayoutOp(TritonOp):
    name = "tlx.dump_layout"
    src = operand_def(TENSOR_OR_MEMDESC)
    traits = traits_def(ORDERED, Available(FB), Syntax(" $src{} : @src"))
