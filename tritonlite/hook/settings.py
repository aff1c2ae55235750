"""Which pipeline each kernel gets, and the digest that stands for that in Triton's cache keys."""

from __future__ import annotations

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tritonlite.hook.fingerprint import fingerprint, hashed, product_digest
from tritonlite.hook.places import TTIR, PipelinePlace
from tritonlite.hook.recipes import Recipe

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from tritonlite.passes.building import Pipeline

OPTIMIZE = "optimize"
LEVELS = ("all", "mild", "none")
SCHEDULES = ("none", "partitions", "overlap")
_TAG = "tritonlite:"
_AT = " at "
_choices: dict[str, Steps] = {}


@dataclass(frozen=True)
class Steps:
    name: str
    passes: tuple[ModulePass | str, ...]
    """For TTGIR. `optimize` stays a name, so that a process that gives it no work never imports xDSL."""
    placed_passes: tuple[ModulePass, ...] = ()
    """They run at `place`, or else on the TTIR."""
    reorder: bool = False
    place: PipelinePlace | None = None
    recipe: Recipe | None = None
    """The one candidate to compile, where the tuner asks for it."""

    @staticmethod
    def of(pipeline: Pipeline | None, at: str | None = None) -> Steps:
        """`optimize` does not move to `at`: it repairs races that Triton's later passes make."""
        place = None if at is None or at == TTIR else PipelinePlace.named(at)
        if pipeline == OPTIMIZE:
            return Steps(OPTIMIZE, (OPTIMIZE,))
        if not pipeline:
            return Steps("none", ())
        from tritonlite.passes.base import TtirPass
        from tritonlite.passes.building import build_passes

        passes = build_passes(pipeline)
        name = pipeline if isinstance(pipeline, str) else ",".join(step.name for step in passes)
        placed = [step for step in passes if (step.name != OPTIMIZE if at else isinstance(step, TtirPass))]
        return Steps(
            f"{name}{_AT}{place or at}" if at and placed else name,
            tuple(step for step in passes if step not in placed),
            tuple(placed),
            any(step.name == OPTIMIZE and vars(step)["reorder"] for step in passes),
            place if placed else None,
        )

    @property
    def built(self) -> list[ModulePass]:
        return [*self.placed_passes, *(step for step in self.passes if not isinstance(step, str))]

    @property
    def is_stock(self) -> bool:
        return not self.passes and not self.placed_passes

    @property
    def only_optimizes(self) -> bool:
        return not self.placed_passes and len(self.passes) == 1 and bool(self.levels)

    @property
    def levels(self) -> tuple[str, ...]:
        """The values of `rewrites` that its `optimize` may step down through. Empty if it has none."""
        asked = [vars(step)["rewrites"] for step in self.built if step.name == OPTIMIZE]
        return LEVELS if OPTIMIZE in self.passes else LEVELS[LEVELS.index(asked[0]) :] if asked else ()

    def for_place(self) -> list[ModulePass]:
        return [self._with_options(step, "") for step in self.placed_passes]

    def for_ttgir(self, level: str, schedule: str = "auto") -> list[ModulePass | str]:
        named = f"{OPTIMIZE}{{rewrites={level} reorder={self.reorder} schedule={schedule}}}"
        return [
            named if isinstance(step, str) else self._with_options(step, level, schedule)
            for step in self.passes
        ]

    def _with_options(self, step: ModulePass, level: str, schedule: str = "auto") -> ModulePass:
        if step.name == OPTIMIZE and schedule != "auto":
            step = replace(step, schedule=schedule)
        if self.reorder and "reorder" in vars(step):
            step = replace(step, reorder=True)
        return replace(step, rewrites=level) if step.name == OPTIMIZE else step

    def digest(self) -> str:
        steps = (*self.placed_passes, *self.passes)
        where = f"{len(self.placed_passes)}{_AT}{self.place}"
        return hashed(where, *(step if isinstance(step, str) else fingerprint(step) for step in steps))


@dataclass(frozen=True)
class Settings:
    default: Steps
    by_pattern: tuple[tuple[str, Steps], ...]
    reorder: bool
    tune: bool
    """Not in the digest: it picks among compiled kernels, and changes none."""
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        rules = [f"{pattern}={steps.digest()}" for pattern, steps in self.by_pattern]
        digest = hashed(product_digest(), self.default.digest(), str(self.reorder), *rules)
        object.__setattr__(self, "digest", digest)

    @staticmethod
    def of(
        pipeline: Pipeline | None,
        kernels: Mapping[str, Pipeline | None],
        reorder: bool = False,
        tune: bool = False,
        at: str | None = None,
    ) -> Settings:
        by_pattern = tuple((pattern, Steps.of(steps, at)) for pattern, steps in kernels.items())
        return Settings(Steps.of(pipeline, at), by_pattern, reorder, tune)

    @property
    def _pipelines(self) -> list[Steps]:
        return [self.default, *(steps for _, steps in self.by_pattern)]

    def pass_types(self) -> list[type[ModulePass]]:
        return [type(step) for steps in self._pipelines for step in steps.built]

    def may_have_place(self, ir_override: str | None) -> bool:
        return is_choice(ir_override) or any(steps.place for steps in self._pipelines)

    def steps_for(self, names: Sequence[str], ir_override: str | None) -> Steps:
        """A launch's own choice comes first, then any of the kernel's names, then the default."""
        if ir_override is not None and is_choice(ir_override):
            steps = chosen_steps(ir_override)
        else:
            matches = (steps for pattern, steps in self.by_pattern if fnmatch.filter(names, pattern))
            steps = next(matches, self.default)
        return replace(steps, reorder=steps.reorder or self.reorder, recipe=Recipe.of_tag(ir_override))


def choice(pipeline: Pipeline | None, *, at: str | None = None) -> str:
    """A value for Triton's `ir_override` option that picks the pipeline of one launch or one config.

    Triton hashes that option into its cache keys, and ignores it unless it ends like a file of IR.
    """
    return tag_of(Steps.of(pipeline, at))


# What `torch.compiler.assume_constant_result` sets: Dynamo calls the function, and does not trace it.
vars(choice)["_dynamo_marked_constant"] = True


def is_choice(ir_override: str | None) -> bool:
    return (ir_override or "").startswith(_TAG)


def tag_of(steps: Steps) -> str:
    tag = f"{_TAG}{steps.name}:{steps.digest()}"
    _choices[tag] = steps
    return tag


def chosen_steps(tag: str) -> Steps:
    """A tag from another process, as `preload` brings, is good if its name builds the same passes here."""
    if tag not in _choices:
        name, _, at = name_and_digest(tag)[0].partition(_AT)
        if tag_of(Steps.of(None if name == "none" else name, at or None)) != tag:
            raise ValueError(f"'{tag}' did not come from this process's hook.choice()")
    return _choices[tag]


def name_and_digest(tag: str) -> tuple[str, str]:
    name, _, digest = tag.removeprefix(_TAG).rpartition(":")
    return name, digest
