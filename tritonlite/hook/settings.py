"""Which pipeline each kernel gets, and the digest that stands for that in Triton's cache keys."""

from __future__ import annotations

import hashlib
import inspect
import marshal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING

from tritonlite.startup import hurried
from tritonlite.version import VERSION

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from tritonlite.passes.building import Pipeline

_TAG = "tritonlite:"
_choices: dict[str, Steps] = {}


@dataclass(frozen=True)
class Steps:
    name: str
    passes: tuple[ModulePass, ...]

    @staticmethod
    def of(pipeline: Pipeline | None) -> Steps:
        with hurried():
            from tritonlite.passes.building import build_passes

            passes = tuple(build_passes(pipeline or ()))
        name = pipeline if isinstance(pipeline, str) else ",".join(step.name for step in passes)
        return Steps(name or "none", passes)

    def digest(self) -> str:
        parts: list[str | bytes] = []
        for step in self.passes:
            parts += [step.name, repr(sorted(vars(step).items())), *_code_of(type(step))]
        return _hash(*parts)


@dataclass(frozen=True)
class Settings:
    default: Steps
    by_pattern: tuple[tuple[str, Steps], ...]
    digest: str

    @staticmethod
    def of(pipeline: Pipeline | None, kernels: Mapping[str, Pipeline | None]) -> Settings:
        default = Steps.of(pipeline)
        by_pattern = tuple((pattern, Steps.of(steps)) for pattern, steps in kernels.items())
        rules = [f"{pattern}={steps.digest()}" for pattern, steps in by_pattern]
        return Settings(default, by_pattern, _hash(_product_digest(), default.digest(), *rules))

    def pass_types(self) -> list[type[ModulePass]]:
        pipelines = (self.default, *(steps for _, steps in self.by_pattern))
        return [type(step) for steps in pipelines for step in steps.passes]

    def steps_for(self, kernel: str, ir_override: str | None) -> Steps:
        """A launch's own choice comes first, then the kernel's name, then the default."""
        if ir_override is not None and ir_override.startswith(_TAG):
            if ir_override not in _choices:
                raise ValueError(f"'{ir_override}' did not come from this process's hook.choice()")
            return _choices[ir_override]
        matches = (steps for pattern, steps in self.by_pattern if fnmatchcase(kernel, pattern))
        return next(matches, self.default)


def choice(pipeline: Pipeline | None) -> str:
    """A value for Triton's `ir_override` option that picks the pipeline of one launch or one config.

    Triton hashes that option into its cache keys, and ignores it unless it ends like a file of IR.
    """
    steps = Steps.of(pipeline)
    tag = f"{_TAG}{steps.name}:{steps.digest()}"
    _choices[tag] = steps
    return tag


def chosen_name(tag: str) -> str:
    return tag.removeprefix(_TAG).rpartition(":")[0]


def _code_of(pass_type: type) -> Iterator[bytes]:
    """The file of each class that a pass is made of; its bytecode where, as in a REPL, it has no file."""
    for base in pass_type.__mro__:
        if base.__module__.partition(".")[0] in ("builtins", "abc", "typing", "xdsl", "tritonlite"):
            continue
        try:
            yield Path(inspect.getfile(base)).read_bytes()
        except (TypeError, OSError):
            methods = (member for member in vars(base).values() if isinstance(member, FunctionType))
            yield from (marshal.dumps(method.__code__, 2) for method in methods)


@cache
def _product_digest() -> str:
    """The version does not move when a checkout is edited, so the code counts too."""
    from tritonlite import dialects, passes

    package = Path(__file__).parent.parent
    roots = (package, Path(dialects.__path__[0]), Path(passes.__path__[0]))
    files = {file.resolve() for root in roots for file in root.rglob("*.py")}
    return _hash(VERSION, *sorted(_hash(file.name, file.read_bytes()) for file in files))


def _hash(*parts: str | bytes) -> str:
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:20]
