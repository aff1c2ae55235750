"""From text to verified IR."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from tritonlite.analysis.verify import verify_as_read
from tritonlite.diagnostics import SourceFile
from tritonlite.dialects.registry import new_context
from tritonlite.release import Release
from tritonlite.syntax.parser import TtgirParser, open_parser
from tritonlite.syntax.source import source_of


def read_unverified(file: SourceFile, release: Release | None, allow_unregistered: bool = False) -> ModuleOp:
    parser = open_parser(new_context(allow_unregistered), file, release)
    return parser.located(parser.parse_module)


def read_module(
    file: SourceFile,
    release: Release | None = None,
    allow_unregistered: bool = False,
    passes_follow: bool = True,
) -> ModuleOp:
    module = read_unverified(file, release, allow_unregistered)
    verify_as_read(module, passes_follow)
    return module


def parse_type(text: str, aliases_of: Operation | None = None) -> Attribute:
    """One type, after any alias definitions. It may also use the aliases of a module."""
    return _parse_one(text, aliases_of, TtgirParser.parse_type)


def parse_attribute(text: str, aliases_of: Operation | None = None) -> Attribute:
    return _parse_one(text, aliases_of, TtgirParser.parse_attribute)


def _parse_one(
    text: str, aliases_of: Operation | None, read: Callable[[TtgirParser], Attribute]
) -> Attribute:
    parser = open_parser(new_context(), SourceFile("<type>", text))
    if aliases_of is not None:
        parser.attribute_aliases.update((alias.name, alias.value) for alias in source_of(aliases_of).aliases)

    def parse() -> Attribute:
        while parser.at_alias_definition():
            parser.parse_alias_definition(after_module=False)
        parsed = read(parser)
        if parser.current_token.text:
            parser.raise_error(f"expected the end of the text, but found {parser.found()}")
        return parsed

    return parser.located(parse)
