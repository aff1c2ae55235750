"""`python -m tritonlite.tools.ops`: the reference of ops, read from their definitions."""

from __future__ import annotations

import inspect
import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence

from xdsl.traits import MemoryEffect, NoMemoryEffect, RecursiveMemoryEffect

from tritonlite.dialects.registry import MLIR_DIALECTS, TRITON_DIALECTS, load_dialect
from tritonlite.dialects.traits import Effects
from tritonlite.release import ALL_RELEASES, Release, describe
from tritonlite.syntax.fields import Arity, Field
from tritonlite.syntax.form import Syntax, Unique
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import TritonOp, schema_of
from tritonlite.tools.console import DONE, UsageError, guarded
from tritonlite.wording import did_you_mean

_PROGRAM = "python -m tritonlite.tools.ops"
_COUNTS = {Arity.ONE: "", Arity.OPTIONAL: "optional; ", Arity.MANY: "a list; "}


def every_op() -> dict[str, type[TritonOp]]:
    kinds = (kind for name in TRITON_DIALECTS + MLIR_DIALECTS for kind in load_dialect(name).operations)
    return {
        kind.name: kind for kind in sorted(kinds, key=lambda kind: kind.name) if issubclass(kind, TritonOp)
    }


def _class_of(kind: type[TritonOp]) -> str:
    return f"{kind.name.partition('.')[0]}.{kind.__name__}"


def _only_in(releases: frozenset[Release]) -> str:
    return "" if releases == ALL_RELEASES else f"; only in {describe(releases)}"


def _readable(template: str) -> str:
    """In the manner of MLIR's assembly formats, with what is optional in `(...)?`."""
    text = template.replace("(?", "(").replace("?)", ")?").replace("{}", " attr-dict")
    return re.sub(r"&(\w+)", r" <\1>", re.sub(r"@~?(\w+)", r"type(\1)", text)).replace("  ", " ")


def _inferred(kind: type[TritonOp], result: Field) -> str:
    schema = schema_of(kind)
    if result is schema.results[0] and kind.has_trait(Infers):
        keywords = [f"{name}=" if needed else f"[{name}=]" for name, needed in schema.maker.keywords.items()]
        return "; inferred" + (f" from {', '.join(keywords)}" if keywords else "")
    is_implied = result.name in schema.inferred or (
        result.rule.fixed is not None and result.arity is Arity.ONE
    )
    return "; inferred" if is_implied else ""


def _effects(kind: type[TritonOp]) -> str:
    trait = kind.get_trait(MemoryEffect)
    if isinstance(trait, NoMemoryEffect):
        return "none"
    if isinstance(trait, RecursiveMemoryEffect):
        return "those of its regions"
    if not isinstance(trait, Effects) or trait.unknown is True:
        return "may touch any memory"
    buffers = {
        "allocates": trait.allocates,
        "reads": trait.reads,
        "writes": trait.writes,
        "frees": trait.frees,
    }
    found = [f"{verb} {', '.join(names.split())}" for verb, names in buffers.items() if names]
    found += ["synchronizes"] * bool(trait.then) + ["may touch any memory"] * bool(trait.unknown)
    found += ["keeps its place" if trait.ordered is True else "may keep its place"] * bool(trait.ordered)
    return "; ".join(found)


def _rows(kind: type[TritonOp]) -> Iterator[tuple[str, str, str]]:
    schema = schema_of(kind)

    def since(name: str) -> str:
        return _only_in(schema.available.fields.get(name, ALL_RELEASES))

    for field in schema.operands:
        yield "operand", field.name, _COUNTS[field.arity] + field.rule.description + since(field.name)
    for name, (key, rule) in schema.properties.items():
        count = _COUNTS[Arity.ONE if key in schema.required else Arity.OPTIONAL]
        yield "property", name, count + rule.description + (since(name) or since(key))
    for field in schema.results:
        about = field.rule.description + _inferred(kind, field) + since(field.name)
        yield "result", field.name, _COUNTS[field.arity] + about
    for name, _ in kind.get_irdl_definition().regions:
        yield "region", name, ""


def entry(kind: type[TritonOp]) -> str:
    rows = list(_rows(kind))
    width = max((len(name) for _, name, _ in rows), default=0)
    traits = (type(trait).__name__ for trait in kind.traits if not isinstance(trait, Unique | Effects))
    facts = [
        *((role, f"{name:{width}}  {about}") for role, name, about in rows),
        ("effects", _effects(kind)),
        ("traits", ", ".join(sorted(name for name in traits if not name.startswith("_")))),
        *sorted(
            ("form", kind.name + _readable(form.template) + _only_in(form.releases))
            for form in kind.get_traits_of_type(Syntax)
        ),
    ]
    lines = [f"{kind.name}  ({_class_of(kind)}{_only_in(schema_of(kind).available.releases)})"]
    lines += [f"  {line}" for line in inspect.cleandoc(kind.__doc__ or "").splitlines()]
    lines += [f"  {role:9} {text}" for role, text in facts if text]
    return "\n".join(line.rstrip() for line in lines)


def _matching(word: str, ops: dict[str, type[TritonOp]]) -> list[type[TritonOp]]:
    exact = [kind for kind in ops.values() if word in (kind.name, _class_of(kind))]
    found = exact or [
        kind for kind in ops.values() if word.lower() in f"{kind.name} {_class_of(kind)}".lower()
    ]
    if not found:
        raise UsageError(f"no op has '{word}' in its name; {did_you_mean(word, ops)}".removesuffix("; "))
    return found


def _show(argv: Sequence[str] | None) -> int:
    parser = ArgumentParser(_PROGRAM, description="Prints each op's class, fields, effects and releases.")
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="an op, or a part of its name; the default is all"
    )
    words, ops = parser.parse_args(argv).words, every_op()
    kinds = dict.fromkeys(kind for word in words or [""] for kind in _matching(word, ops))
    print("\n\n".join(map(entry, kinds)))
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(_PROGRAM, lambda: _show(argv))


if __name__ == "__main__":
    sys.exit(main())
