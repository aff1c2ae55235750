"""Whatever is left that the target release does not have, cannot spell or would not accept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation

from tritonlite.analysis.verify import findings_in
from tritonlite.diagnostics import SourceFile, TritonliteError, collecting, error, failing_on_errors
from tritonlite.dialects.enums import InputPrecision
from tritonlite.dialects.registry import new_context
from tritonlite.dialects.types import encoding_of
from tritonlite.layout.encodings import Clustered, Encoding
from tritonlite.layout.queries import root_of
from tritonlite.passes.respell.move import Move
from tritonlite.release import Capability, describe, spelling
from tritonlite.syntax.op import TritonOp, schema_of
from tritonlite.syntax.parser import open_parser
from tritonlite.syntax.printer import attribute_text
from tritonlite.syntax.rules import int_of
from tritonlite.syntax.source import Source

_DEFAULTS = {"lhs_k_pack": True, "rhs_k_pack": True, "padding": 1}
"""Properties whose absence does not mean zero."""


def refuse_missing(move: Move) -> None:
    refused = set[Operation]()
    for op in move.ops(TritonOp):
        lacking = next((need for need in _needs(op) if not move.has(need)), None)
        if lacking is not None and op.parent_op() not in refused:
            move.refuse(op, f"{lacking.what} exists only in {describe(lacking.releases)}")
            refused.add(op)
    seen = set[object]()
    for op, value in move.values():
        key = type(value.type), encoding_of(value.type) or id(value.type)
        if key not in seen and op not in refused and (why := _unspeakable(move, value.type)):
            move.refuse(op, why)
        seen.add(key)


def _needs(op: TritonOp) -> Iterator[Capability]:
    """An older release would keep a property that it does not know, and ignore what it asks for."""
    yield from op.spellings()
    schema = schema_of(type(op))
    for name, releases in schema.available.fields.items():
        given = op.properties.get(schema.properties[name][0]) if name in schema.properties else None
        if isinstance(given, UnitAttr) or (
            given is not None and _differs(int_of(given), _DEFAULTS.get(name, 0))
        ):
            yield Capability(f"its '{schema.properties[name][0]}'", releases)
    if int_of(op.properties.get("inputPrecision")) > InputPrecision.IEEE:
        yield spelling.BF16_PRECISIONS


def _differs(value: int, default: int) -> bool:
    return bool(value) != default if isinstance(default, bool) else value != default


def _unspeakable(move: Move, type: Attribute) -> str | None:
    """Prints the type for the target and reads it back."""
    text = attribute_text(type, Source(frozenset({move.target})))
    parser = open_parser(new_context(allow_unregistered=True), SourceFile("<type>", text), move.target)
    try:
        with collecting():
            read = parser.located(parser.parse_type)
    except TritonliteError as failure:
        return failure.diagnostics[0].message.removesuffix(f", not to {move.target}")
    if _meaning(encoding_of(read)) != _meaning(encoding_of(type)):
        return f"it cannot spell the layout of {attribute_text(type, Source())}"
    return None


def _meaning(encoding: Encoding | None) -> object:
    encoding = root_of(encoding)
    return (
        replace(encoding, cta_order=None, ctas_per_cga=None) if isinstance(encoding, Clustered) else encoding
    )


def refuse_invalid(move: Move) -> None:
    blamed = set[Operation]()
    with failing_on_errors():
        for op, flaw, _, _ in findings_in(move.module):
            if move.target in flaw.releases and op not in blamed:
                blamed.add(op)
                message = (
                    f"'{op.name}' has no equivalent in Triton {move.target}, "
                    f"where it is refused: {flaw.message}"
                )
                error(op, message, fix=flaw.passed_to and f"run --{flaw.passed_to}")
