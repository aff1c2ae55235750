"""The part of the parser that reads ops, regions and modules."""

# pyright: reportPrivateUsage=false, reportIncompatibleMethodOverride=false

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import ForwardDeclaredValue, Parser, UnresolvedOperand
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from tritonlite.diagnostics import Position, SourceFile, TritonliteError
from tritonlite.release import Release, spelling
from tritonlite.syntax import limits
from tritonlite.syntax.attribute_parser import AMD_DIALECTS, AMD_MESSAGE, AttributeParser
from tritonlite.syntax.form import parse_keyword_dictionary
from tritonlite.syntax.lexer import SUFFIX_ID, Token
from tritonlite.syntax.names import give_name
from tritonlite.syntax.op import DECLARED_OPS, TritonOp, schema_of
from tritonlite.syntax.rules import INT32, int_of
from tritonlite.syntax.source import attach_source
from tritonlite.syntax.verbatim import NOT_YET_TYPED, is_verbatim, parse_verbatim
from tritonlite.wording import did_you_mean

_T = TypeVar("_T")
_OPERAND = re.compile(rf"%({SUFFIX_ID})(?:#(\d{{1,9}}))?")
# A whole op on one line: it ends in a location, or the next line surely starts something new.
_ONE_LINE_OP = re.compile(
    rf'(?:%({SUFFIX_ID}) = )?([a-z_]+\.[^\n"/^]*?)'
    rf"(?: loc\((#\w+)\)(?=\n)|(?=\n\s*+(?:\}}|%{SUFFIX_ID} =|[a-z]+\.[a-z])))"
)
_AMD_TARGET = re.compile(r'ttg\.target"?\s*=\s*"hip:')
_DECLARE_IT = "declare it in a file for --load or tritonlite.load_passes (docs/new-ops.md)"
_UNKNOWN_OP = f"tritonlite-opt -allow-unregistered-dialect passes it through; or {_DECLARE_IT}"
_UNKNOWN_REGION_OP = f"have Triton print the file with -mlir-print-op-generic; or {_DECLARE_IT}"
_STARTS_OP = (MLIRTokenKind.PERCENT_IDENT, MLIRTokenKind.BARE_IDENT, MLIRTokenKind.STRING_LIT)
_STARTS_ALIAS = (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT)


class _Template(NamedTuple):
    """An op that was read before, from the same text but for its names."""

    op: Operation
    mentions: tuple[int, ...]
    """For each operand, which of the names in the text it is."""
    operand_types: Sequence[Attribute]
    result_types: Sequence[Attribute]


class _OperandUse:
    """Stands in for xDSL's `UnresolvedOperand`."""

    __slots__ = ("index", "span")

    def __init__(self, span: Token, index: int) -> None:
        self.span = span
        self.index = index


class TtgirParser(AttributeParser):
    def __init__(self, ctx: Context, file: SourceFile, release: Release | None = None) -> None:
        super().__init__(ctx, file, release)
        self._templates: dict[tuple[str, ...], _Template] = {}
        self._first_uses: dict[str, int] = {}
        self._definitions: dict[SSAValue, SSAValue] = {}
        self._region_depth = 0

    def located(self, parse: Callable[[], _T]) -> _T:
        """Turns whatever xDSL raises on bad text into a located error."""
        try:
            return parse()
        except ParseError as failure:
            message, offset = failure.msg, failure.span.start
        except (VerifyException, ValueError, OverflowError, NotImplementedError) as failure:
            message, offset = str(failure) or "this is not valid here", self.pos
        except RecursionError:
            message, offset = "the text nests too deeply", self.pos
        raise TritonliteError.at(self.file, offset, message)

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        if amd := _AMD_TARGET.search(self.text):
            self.raise_error(AMD_MESSAGE, amd.start())
        ops: list[Operation] = []
        while (kind := self.current_token.kind) is not MLIRTokenKind.EOF:
            if kind in _STARTS_ALIAS:
                self.parse_alias_definition(after_module=bool(ops))
            elif kind is MLIRTokenKind.FILE_METADATA_BEGIN and "#-}" in self.text[self.pos :]:
                self.skip_to(self.text.index("#-}", self.pos) + 3)  # a crash reproducer's settings
            elif kind in _STARTS_OP:
                ops.append(self.parse_operation())
            else:
                self.raise_error(f"expected an op or an alias, but found {self.found()}")
        self._refuse_undefined_values()
        module = ops[0] if len(ops) == 1 and isinstance(ops[0], ModuleOp) else ModuleOp(ops)
        vars(module).setdefault("position", Position(self.file, 0))
        if len(module.regions) != 1 or len(module.body.blocks) != 1:
            self.raise_error("a module holds one region of one block", vars(module)["position"].offset)
        if self.source.candidates & spelling.FB and any(
            key.startswith("ttg.cluster-dim-") and INT32.accepts(side) and int_of(side) > 1
            for key, side in module.attributes.items()
        ):
            self.source.candidates &= spelling.FB  # the others read its clusters, and cannot launch them
        attach_source(module, self.source)
        return module

    def _refuse_undefined_values(self) -> None:
        for name in self.forward_ssa_references:
            self.raise_error(f"%{name} is used but never defined in this scope", self._first_uses[name])

    # Ops

    def parse_operation(self) -> Operation:
        start = self.pos
        line = _ONE_LINE_OP.match(self.text, start)
        if line is None:
            return self._parse_in_full()
        pieces = _OPERAND.split(line[2])
        key, names = tuple(pieces[::3]), list(zip(pieces[1::3], pieces[2::3]))
        template = self._templates.get(key)
        if template and (op := self._instantiate(template, names, line)):
            return op
        op = self._parse_in_full()
        if not op.regions and self._ended_at(line.end()) and "loc(" not in line[2] and not is_verbatim(op):
            self._remember(key, names, op)
        return op

    def _lookup(self, name: str, index: str | None) -> SSAValue | None:
        values, at = self.ssa_values.get(name, ()), int(index) if index else 0
        return values[at] if at < len(values) else None

    def _remember(self, key: tuple[str, ...], names: list[tuple[str, str | None]], op: Operation) -> None:
        mentioned = {self._lookup(*name): at for at, name in enumerate(names)}
        if len(mentioned) == len(names) == len(op.operands) and all(v in mentioned for v in op.operands):
            mentions = tuple(mentioned[operand] for operand in op.operands)
            self._templates[key] = _Template(op, mentions, op.operand_types, op.result_types)

    def _instantiate(
        self, template: _Template, names: list[tuple[str, str | None]], line: re.Match[str]
    ) -> Operation | None:
        """None where anything is unusual, so that the full parse can say what."""
        result, start = line[1], line.start()
        if len(template.result_types) != (result is not None):
            return None
        operands: list[SSAValue] = []
        for mention, expected in zip(template.mentions, template.operand_types):
            value = self._lookup(*names[mention])
            if value is None or (value._type is not expected and value._type != expected):
                return None
            operands.append(value)
        op = template.op.create(
            operands=operands,
            result_types=template.result_types,
            properties=template.op.properties,
            attributes=template.op.attributes,
            location=self.location_alias(line[3], line.start(3)) if line[3] else None,
        )
        vars(op)["position"] = Position(self.file, start)
        if result is not None:
            self._define(result, op.results, start)
        self.skip_to(line.end())
        return op

    def _parse_in_full(self) -> Operation:
        start = self.pos
        bound = self._parse_result_names()
        name_start = self.pos
        generic = self.current_token.kind is MLIRTokenKind.STRING_LIT
        if not generic and self.current_token.kind is not MLIRTokenKind.BARE_IDENT:
            self.raise_error(f"expected the name of an op, but found {self.found()}")
        name = self.parse_str_literal() if generic else self._consume_token().text
        kind = self._op_class(name, name_start)
        if generic:
            op = self._parse_generic(kind, name_start)
        elif issubclass(kind, UnregisteredOp):
            op = self._parse_unknown(name, name_start, sum(size for _, size in bound))
        else:
            op = self._parse_module_op() if kind is ModuleOp else kind.parse(self)
        if op.regions and self._definitions:  # an operand may have been defined inside them
            op.operands = [self._definitions.get(operand, operand) for operand in op.operands]
        if (location := self.parse_location_of_op()) is not None:
            op.location = location
        vars(op)["position"] = Position(self.file, start)
        if isinstance(op, TritonOp):
            for needed in op.spellings():
                self.require(needed, name_start)
        if bound and (count := sum(size for _, size in bound)) != len(op.results):
            self.raise_error(f"'{name}' has {len(op.results)} results, but {count} are named", start)
        first = 0
        for token, size in bound:
            group = op.results[first : first + size]
            self._define(token.text[1:], group, token.start, size == len(op.results) > 1)
            first += size
        return op

    def _parse_result_names(self) -> list[tuple[Token, int]]:
        """`%a, %b:2 =`, or nothing."""
        names: list[tuple[Token, int]] = []
        while self.current_token.kind is MLIRTokenKind.PERCENT_IDENT:
            token = self._consume_token()
            size = self.parse_integer(False, False) if self.parse_optional_characters(":") else 1
            names.append((token, size))
            if not self.parse_optional_characters(","):
                self.parse_characters("=", " after the results of an op")
                return names
        if names:
            self.raise_error(f"expected the name of a result, but found {self.found()}")
        return names

    def _op_class(self, name: str, start: int) -> type[Operation]:
        if name.startswith(AMD_DIALECTS):
            self.raise_error(AMD_MESSAGE, start)
        qualified = f"builtin.{name}" if name in ("module", "unrealized_conversion_cast") else name
        kind = self.ctx.get_optional_op(qualified) if "." in qualified else None
        if kind is None or issubclass(kind, UnregisteredOp):
            kind = DECLARED_OPS.get(name, kind)
        if kind is not None:
            return kind
        known = (op.name for op in self.ctx.loaded_ops if op.name != "builtin.unregistered")
        guess = did_you_mean(name[:100], known, likeness=0.8)
        advice = _UNKNOWN_OP if "." in name else ""
        fix = f"{guess} If not, {advice}" if guess and advice else guess or advice
        raise TritonliteError.at(self.file, start, f"unknown op '{name[:100]}'", fix or None)

    def _parse_unknown(self, name: str, start: int, results: int) -> Operation:
        if (op := parse_verbatim(self, name, start, results)) is None:
            message = f"unknown op '{name[:100]}', which holds a region or names a value that is not defined"
            raise TritonliteError.at(self.file, start, message, _UNKNOWN_REGION_OP)
        return op

    def _parse_module_op(self) -> Operation:
        name = self.parse_optional_symbol_name()
        attributes = parse_keyword_dictionary(self)
        body = self.parse_region()
        if not body.blocks:
            body.add_block(Block())
        return ModuleOp(body, attributes, name)

    def _parse_generic(self, kind: type[Operation], start: int) -> Operation:
        uses = self.parse_op_args_list()
        successors = self.parse_optional_successors() or []
        properties = self.parse_optional_properties_dict()
        regions = self.parse_region_list()
        attributes = self.parse_optional_attr_dict()
        self.parse_characters(":", " before the type of an op")
        signature = self.parse_function_type()
        operands = self.resolve_operands(uses, signature.inputs.data, start)
        op = kind.create(
            operands=operands,
            result_types=signature.outputs.data,
            properties=properties,
            attributes=attributes,
            successors=successors,
            regions=regions,
        )
        if isinstance(op, TritonOp):
            schema_of(op.__class__).adopt_generic(op)
            op.after_parsing(self, start)
        return op

    # Values

    def parse_optional_unresolved_operand(self) -> Any:
        token = self.current_token
        if token.kind is not MLIRTokenKind.PERCENT_IDENT:
            return None
        self.current_token = self._lexer.lex()
        if self.current_token.kind is not MLIRTokenKind.HASH_IDENT:
            return _OperandUse(token, 0)
        if not (index := self.current_token.text[1:]).isdigit() or len(index) > 9:
            self.raise_error(f"expected the number of a result, but found {self.found()}")
        self._consume_token()
        return _OperandUse(token, int(index))

    def resolve_operand(self, operand: UnresolvedOperand | _OperandUse, type: Any) -> SSAValue[Any]:
        name, start = operand.span.text[1:], operand.span.start
        values = self.ssa_values.get(name)
        if values is None:
            self._first_uses.setdefault(name, start)
            value = self.forward_ssa_references.setdefault(name, {}).setdefault(
                operand.index, ForwardDeclaredValue(type)
            )
        elif operand.index < len(values):
            value = values[operand.index]
        else:
            self.raise_error(f"%{name} has {len(values)} results, so there is no #{operand.index}", start)
        if value.type is NOT_YET_TYPED:
            value._type = type
        elif value.type is not type and value.type != type:
            self._refuse_type(name, value.type, type, start)
        return value

    def _refuse_type(self, name: str, actual: Attribute, expected: Attribute, offset: int) -> None:
        from tritonlite.syntax.printer import attribute_text

        has, wanted = attribute_text(actual, self.source), attribute_text(expected, self.source)
        self.raise_error(f"%{name} has the type {has}, but is used here as {wanted}", offset)

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span[str]) -> None:
        self._define(name, values, span.start)

    def _define(self, name: str, values: Sequence[SSAValue], offset: int, grouped: bool = False) -> None:
        if name in self.ssa_values:
            self.raise_error(f"%{name} is defined twice", offset)
        self.ssa_values[name] = tuple(values)
        for value in values:
            give_name(value, name, grouped)
        if name not in self.forward_ssa_references:
            return
        used_at = self._first_uses.pop(name)
        for index, placeholder in self.forward_ssa_references.pop(name).items():
            if index >= len(values):
                self.raise_error(f"%{name} has {len(values)} results, so there is no #{index}", used_at)
            if placeholder.type != values[index].type:
                self._refuse_type(name, values[index].type, placeholder.type, used_at)
            placeholder.replace_all_uses_with(values[index])
            self._definitions[placeholder] = values[index]

    # Regions

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region | None:
        """Undoes its definitions on leaving, where xDSL copies every visible name on entering."""
        if self._region_depth >= limits.MAX_NESTING:
            self.raise_error(f"regions may nest at most {limits.MAX_NESTING} deep")
        if not self.parse_optional_characters("{"):
            return None
        self._region_depth += 1
        defined, outer_blocks = len(self.ssa_values), (self.blocks, self.forward_block_references)
        self.blocks, self.forward_block_references = {}, defaultdict(list)
        region = Region()
        if arguments or self.current_token.text[:1] not in "^}":
            region.add_block(self._parse_entry_block(arguments or ()))
        while not self.parse_optional_characters("}"):
            if self.current_token.kind is not MLIRTokenKind.CARET_IDENT:
                self.raise_error(f"expected an op, a block or '}}', but found {self.found()}")
            region.add_block(self._parse_labelled_block())
        for name, spans in self.forward_block_references.items():
            self.raise_error(f"the block ^{name} is never defined", spans[0])
        while len(self.ssa_values) > defined:
            self.ssa_values.popitem()
        self.blocks, self.forward_block_references = outer_blocks
        self._region_depth -= 1
        if self._region_depth <= 1 and not self.ssa_values:
            self._refuse_undefined_values()
        return region

    def _parse_entry_block(self, arguments: Sequence[Parser.Argument]) -> Block:
        block = Block(arg_types=[argument.type for argument in arguments])
        for value, argument in zip(block.args, arguments):
            self._define(argument.name.text[1:], (value,), argument.name.start)
            if argument.location is not None:
                value.location = argument.location
        self._parse_block_body(block)
        return block

    def _block_named(self, name: str) -> Block:
        if name not in self.blocks:
            self.blocks[name] = (Block(), None)
        return self.blocks[name][0]

    def _parse_labelled_block(self) -> Block:
        label = self._consume_token()
        name = label.text[1:]
        block = self._block_named(name)
        if self.blocks[name][1] is not None:
            self.raise_error(f"the block ^{name} is defined twice", label.span)
        self.blocks[name] = (block, label.span)
        self.forward_block_references.pop(name, None)
        self._parse_optional_block_arg_list(block)
        self.parse_characters(":", " after the label of a block")
        self._parse_block_body(block)
        return block

    def parse_optional_successor(self) -> Block | None:
        if (label := self._parse_optional_token(MLIRTokenKind.CARET_IDENT)) is None:
            return None
        name = label.text[1:]
        block = self._block_named(name)
        if self.blocks[name][1] is None:
            self.forward_block_references[name].append(label.span)
        return block

    def _parse_block_body(self, block: Block) -> None:
        while self.current_token.kind in _STARTS_OP:
            block.add_op(self.parse_operation())


def open_parser(ctx: Context, file: SourceFile, release: Release | None = None) -> TtgirParser:
    try:
        return TtgirParser(ctx, file, release)
    except ParseError as failure:  # the first token is read at once
        raise TritonliteError.at(file, failure.span.start, failure.msg) from None
