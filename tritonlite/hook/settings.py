"""Which pipeline each kernel gets, and the digest that stands for that in Triton's cache keys."""

from __future__ import annotations

import fnmatch
import hashlib
import inspect
import marshal
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING

from tritonlite.version import VERSION

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from tritonlite.passes.building import Pipeline

OPTIMIZE = "optimize"
LEVELS = ("all", "mild", "none")
_TAG = "tritonlite:"
_choices: dict[str, Steps] = {}


@dataclass(frozen=True)
class Steps:
    name: str
    passes: tuple[ModulePass | str, ...]
    """For TTGIR. `optimize` stays a name, so that a process that gives it no work never imports xDSL."""
    ttir_passes: tuple[ModulePass, ...] = ()
    reorder: bool = False

    @staticmethod
    def of(pipeline: Pipeline | None) -> Steps:
        if pipeline == OPTIMIZE:
            return Steps(OPTIMIZE, (OPTIMIZE,))
        if not pipeline:
            return Steps("none", ())
        from tritonlite.passes.base import TtirPass
        from tritonlite.passes.building import build_passes

        passes = build_passes(pipeline)
        return Steps(
            pipeline if isinstance(pipeline, str) else ",".join(step.name for step in passes),
            tuple(step for step in passes if not isinstance(step, TtirPass)),
            tuple(step for step in passes if isinstance(step, TtirPass)),
            any(step.name == OPTIMIZE and vars(step)["reorder"] for step in passes),
        )

    @property
    def built(self) -> list[ModulePass]:
        return [*self.ttir_passes, *(step for step in self.passes if not isinstance(step, str))]

    @property
    def is_stock(self) -> bool:
        return not self.passes and not self.ttir_passes

    @property
    def only_optimizes(self) -> bool:
        return not self.ttir_passes and len(self.passes) == 1 and bool(self.levels)

    @property
    def levels(self) -> tuple[str, ...]:
        """The values of `rewrites` that its `optimize` may step down through. Empty if it has none."""
        asked = [vars(step)["rewrites"] for step in self.built if step.name == OPTIMIZE]
        return LEVELS if OPTIMIZE in self.passes else LEVELS[LEVELS.index(asked[0]) :] if asked else ()

    def for_ttir(self) -> list[ModulePass]:
        return [self._with_options(step, "") for step in self.ttir_passes]

    def for_ttgir(self, level: str) -> list[ModulePass | str]:
        named = f"{OPTIMIZE}{{rewrites={level} reorder={self.reorder}}}"
        return [named if isinstance(step, str) else self._with_options(step, level) for step in self.passes]

    def _with_options(self, step: ModulePass, level: str) -> ModulePass:
        if self.reorder and "reorder" in vars(step):
            step = replace(step, reorder=True)
        return replace(step, rewrites=level) if step.name == OPTIMIZE else step

    def digest(self) -> str:
        parts: list[str | bytes] = [step for step in self.passes if isinstance(step, str)]
        for step in self.built:
            parts += [step.name, repr(sorted(vars(step).items())), *_code_of(type(step))]
        return _hash(*parts)


@dataclass(frozen=True)
class Settings:
    default: Steps
    by_pattern: tuple[tuple[str, Steps], ...]
    reorder: bool
    digest: str

    @staticmethod
    def of(pipeline: Pipeline | None, kernels: Mapping[str, Pipeline | None], reorder: bool) -> Settings:
        default = Steps.of(pipeline)
        by_pattern = tuple((pattern, Steps.of(steps)) for pattern, steps in kernels.items())
        rules = [f"{pattern}={steps.digest()}" for pattern, steps in by_pattern]
        digest = _hash(_product_digest(), default.digest(), str(reorder), *rules)
        return Settings(default, by_pattern, reorder, digest)

    def pass_types(self) -> list[type[ModulePass]]:
        pipelines = (self.default, *(steps for _, steps in self.by_pattern))
        return [type(step) for steps in pipelines for step in steps.built]

    def steps_for(self, names: Sequence[str], ir_override: str | None) -> Steps:
        """A launch's own choice comes first, then any of the kernel's names, then the default."""
        if ir_override is not None and ir_override.startswith(_TAG):
            if ir_override not in _choices:
                raise ValueError(f"'{ir_override}' did not come from this process's hook.choice()")
            steps = _choices[ir_override]
        else:
            matches = (steps for pattern, steps in self.by_pattern if fnmatch.filter(names, pattern))
            steps = next(matches, self.default)
        return replace(steps, reorder=True) if self.reorder else steps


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
    # An editable install keeps these three apart. Finding them does not import them.
    specs = (find_spec(name) for name in ("tritonlite", "tritonlite.dialects", "tritonlite.passes"))
    roots = {Path(spec.origin).resolve().parent for spec in specs if spec and spec.origin}
    files = {file for root in roots for file in root.rglob("*.py")}
    return _hash(VERSION, *sorted(_hash(file.name, file.read_bytes()) for file in files))


def _hash(*parts: str | bytes) -> str:
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:20]
