"""Builds passes from the text of a pipeline."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, get_args, get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from tritonlite.passes.registry import PipelineError, find_pass, pass_names
from tritonlite.wording import did_you_mean

Pipeline = str | ModulePass | Sequence[str | ModulePass]

_ANCHORS = ("builtin.module", "tt.func", "any")
_MLIR_SPELLING = re.compile(
    r"""\s*=\s*(?P<value>"[^"]*"|'[^']*'|(?:[^\s,{}]|,(?![\w-]+=))*)[\s,]*
      | \s*(?P<anchor>[\w.-]+)\s*\(\s*
      | \s*(?P<mark>[,{})])(?:(?<=,)[\s,]*|\s*)""",
    re.VERBOSE,
)


def options_of(kind: type[ModulePass]) -> dict[str, dataclasses.Field[Any]]:
    return {field.name.replace("_", "-"): field for field in dataclasses.fields(kind) if field.init}


def read_pipeline(text: str) -> list[ArgSpec]:
    """Reads `a,b{k=32}` and `builtin.module(a, b{k=32})`. An option has its text as one string, or nothing.

    xDSL's grammar lacks three things of MLIR's: anchors, spaces, and bare values such as `cuda:90`.
    """
    depth = 0

    def for_xdsl(found: re.Match[str]) -> str:
        nonlocal depth
        if (value := found["value"]) is not None:
            bare = value[1:-1] if value[:1] in "\"'" and value[:1] == value[-1:] else value
            return '="' + bare.replace("\\", "\\\\").replace('"', '\\"') + '" '
        if (anchor := found["anchor"]) and anchor not in _ANCHORS:
            raise PipelineError(f"passes run on builtin.module, not on '{anchor}'")
        if anchor or (found["mark"] == ")" and depth):
            depth += 1 if anchor else -1
            return ""
        return found["mark"]

    try:
        specs = list(parse_pipeline(_MLIR_SPELLING.sub(for_xdsl, text.strip().strip(","))))
    except ArgSpecParseError as failure:
        reason = str(failure).strip().splitlines()[-1].strip().lower().removesuffix(" here")
        raise PipelineError(f"cannot read the pipeline '{text}': {reason}") from None
    if depth:
        raise PipelineError(f"the pipeline '{text}' lacks a ')'")
    return specs


def build_pass(name: str, options: str = "") -> ModulePass:
    """`options` is as in `--wgmma-subtile="k=32 early-loads"`."""
    spec, *more = read_pipeline(f"{name}{{{options.strip().removeprefix('{').removesuffix('}')}}}")
    if more:
        raise PipelineError(f"cannot read '{options}' as the options of '{name}'")
    return _build(spec)


def _build(spec: ArgSpec) -> ModulePass:
    name = spec.name
    if (kind := find_pass(name)) is None:
        raise PipelineError(f"unknown pass '{name}'; {did_you_mean(name, pass_names())}".removesuffix("; "))
    values: dict[str, object] = {}
    known = options_of(kind)
    for key, given in spec.parameters.items():
        if (key := key.replace("_", "-")) not in known:
            raise PipelineError(f"'{name}' has no option '{key}'; {_hint_for_option(key, kind)}")
        field, text = known[key].name, str(given[0]) if given else None
        values[field] = _option_value(text, get_type_hints(kind)[field], f"the option '{key}' of '{name}'")
    try:
        return kind(**values)
    except (TypeError, ValueError) as failure:
        raise PipelineError(f"cannot build '{name}': {failure}") from failure


def _hint_for_option(key: str, kind: type[ModulePass]) -> str:
    if key.replace("-", "_") in kind.__annotations__ and "__dataclass_fields__" not in vars(kind):
        return f"put @dataclass(frozen=True) on {kind.__name__} to make its fields options"
    known = options_of(kind)
    return did_you_mean(key, known) or f"it has {', '.join(known) or 'none'}"


def _option_value(text: str | None, hint: Any, what: str) -> object:
    """xDSL's own reader takes `true` for an integer, and has no message for a wrong type."""
    word = "true" if text is None else text
    if (container := getattr(hint, "__origin__", None)) in (tuple, list, Sequence):
        items = [_option_value(part, get_args(hint)[0], what) for part in word.split(",") if part]
        return items if container is list else tuple(items)
    choices = get_args(hint) or (hint,)
    for choice in choices:
        if choice is bool and word.lower() in ("true", "false", "1", "0"):
            return word.lower() in ("true", "1")
        if choice is int and re.fullmatch(r"-?\d{1,18}", word):
            return int(word)
        if choice is float and re.fullmatch(r"-?\d+\.?\d*(e[+-]?\d+)?", word):
            return float(word)
        if (choice is str and text is not None) or choice == word:
            return word
    names = {bool: "true or false", int: "an integer", float: "a number", str: "a string"}
    expected = " or ".join(names.get(choice, str(choice)) for choice in choices if choice is not type(None))
    raise PipelineError(f"{what} must be {expected}, not '{text or ''}'")


def build_passes(pipeline: Pipeline) -> list[ModulePass]:
    """Passes that are already built stay as they are."""
    if isinstance(pipeline, ModulePass):
        return [pipeline]
    if isinstance(pipeline, type):
        raise PipelineError(f"a pipeline holds instances of passes; write {pipeline.__name__}()")
    if not isinstance(pipeline, str):
        return [built for part in pipeline for built in build_passes(part)]
    return [_build(spec) for spec in read_pipeline(pipeline)]
