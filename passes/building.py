"""Builds passes from the text of a pipeline."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, get_args, get_type_hints

from xdsl.passes import ModulePass

from tritonlite.passes.registry import PipelineError, find_pass, pass_names
from tritonlite.wording import did_you_mean

Pipeline = str | ModulePass | Sequence[str | ModulePass]

_QUOTED = r'"[^"]*"' + r"|'[^']*'"
_ELEMENT = rf"\s*([\w.-]+)\s*(?:(\()|\{{((?:{_QUOTED}|[^{{}}\"'])*+)\}})?\s*"
_OPTION = rf"[\s,]*([\w-]+)(?:\s*=\s*({_QUOTED}|(?:[^\s,]|,(?![\w-]+=))*))?[\s,]*"


def options_of(kind: type[ModulePass]) -> dict[str, dataclasses.Field[Any]]:
    return {field.name.replace("_", "-"): field for field in dataclasses.fields(kind) if field.init}


def build_pass(name: str, options: str = "") -> ModulePass:
    """`options` is as in `--wgmma-subtile="k=32 early-loads"`."""
    if (kind := find_pass(name)) is None:
        raise PipelineError(f"unknown pass '{name}'; {did_you_mean(name, pass_names())}".removesuffix("; "))
    values: dict[str, object] = {}
    known, at, options = options_of(kind), 0, options.strip().removeprefix("{").removesuffix("}").strip()
    while at < len(options):
        if (match := re.compile(_OPTION).match(options, at)) is None:
            raise PipelineError(f"cannot read the options of '{name}' from '{options[at:]}' on")
        key, at = match[1].replace("_", "-"), match.end()
        if key not in known:
            raise PipelineError(f"'{name}' has no option '{key}'; {_hint_for_option(key, kind)}")
        field = known[key].name
        values[field] = _option_value(
            match[2], get_type_hints(kind)[field], f"the option '{key}' of '{name}'"
        )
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
    word = "true" if text is None else text.strip("\"'")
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
    """Reads `a,b{k=32}` and `builtin.module(a,b{k=32})`. Passes that are already built stay as they are."""
    if isinstance(pipeline, ModulePass):
        return [pipeline]
    if isinstance(pipeline, type):
        raise PipelineError(f"a pipeline holds instances of passes; write {pipeline.__name__}()")
    if not isinstance(pipeline, str):
        return [built for part in pipeline for built in build_passes(part)]
    passes: list[ModulePass] = []
    text, at, depth = pipeline.strip(), 0, 0
    while at < len(text):
        if text[at] in ", " or (text[at] == ")" and depth):
            depth, at = depth - (text[at] == ")"), at + 1
            continue
        if (match := re.compile(_ELEMENT).match(text, at)) is None:
            raise PipelineError(f"cannot read the pipeline '{text}' from '{text[at:]}' on")
        if match[2] and match[1] not in ("builtin.module", "tt.func", "any"):
            raise PipelineError(f"passes run on builtin.module, not on '{match[1]}'")
        if match[2]:
            depth += 1
        else:
            passes.append(build_pass(match[1], match[3] or ""))
        at = match.end()
    if depth:
        raise PipelineError(f"the pipeline '{text}' lacks a ')'")
    return passes
