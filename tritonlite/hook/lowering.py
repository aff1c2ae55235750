"""Runs Triton's own stages on the candidates of one compile: each with its own metadata, and none twice."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.hook.detour import Detour
from tritonlite.hook.installed import installed_release
from tritonlite.hook.policy import Resources
from tritonlite.hook.resources import resources_of

Metadata = dict[str, Any]
Stages = dict[str, Callable[[Any, Metadata], Any]]

_LOOP_STAGES = re.compile(r"(?<=tt\.num_stages = )\d+")
_HINT = re.compile(r"tt\.(contiguity|divisibility|constancy) = dense")
_MODULE = re.compile(r"^module attributes \{", re.MULTILINE)
_REGISTER_CAP = re.compile(r"ttg\.maxnreg = \d+ : i32, ")
PARTITIONS = "ttg.warp_specialize"
_SPECIALIZE = re.compile(r", tt\.warp_specialize(?=[,}])|(?<=\{)tt\.warp_specialize(, |(?=\}))")


@dataclass(frozen=True)
class StageInput:
    """What Triton's TTGIR stage starts from. Gluon, and a `.ttgir` file, have no TTIR."""

    ttir: str | None
    num_warps: int
    num_stages: int
    passes: tuple[str, ...] = ()
    variant: int | None = None
    detour: Detour | None = None
    num_ctas: int | None = None
    """None for the launch's own."""

    @property
    def most_stages(self) -> int:
        return max([self.num_stages, *map(int, _LOOP_STAGES.findall(self.ttir or ""))])

    def capped(self, stages: int) -> StageInput:
        ttir = _LOOP_STAGES.sub(lambda own: str(min(int(own[0]), stages)), self.ttir or "")
        return replace(self, ttir=ttir, num_stages=min(self.num_stages, stages))

    def unspecialized(self) -> StageInput:
        return replace(self, ttir=self.ttir and _SPECIALIZE.sub("", self.ttir))

    def with_counts(self, warps: int | None, stages: int | None) -> StageInput:
        """A loop that asks not to be pipelined stays so."""
        start = replace(self, num_warps=warps or self.num_warps)
        if stages is None:
            return start
        ttir = _LOOP_STAGES.sub(lambda own: str(stages) if int(own[0]) > 1 else own[0], self.ttir or "")
        return replace(start, ttir=ttir, num_stages=stages)


@dataclass(frozen=True)
class Lowered:
    """What Triton's later stages made of one TTGIR text. They stop early if it does not fit."""

    ttgir: str
    outputs: dict[str, Any]
    metadata: Metadata
    resources: Resources | None


@dataclass
class TritonLowering:
    options: Any
    stages_for: Callable[[Any], Stages]
    parse: Callable[[str, str], Any]
    """From a text and the name of its stage to a module."""
    metadata: Metadata
    stock_start: StageInput
    stock_module: Any
    frontend_text: str | None = None
    """What the first stage was given, where a detour may need it. None for a file, or one that overrides."""
    refusal: dict[str, Any] = field(default_factory=dict[str, Any])
    """If Triton refuses its own TTGIR: the output of each stage, and last the error."""

    def __post_init__(self) -> None:
        self.capability = int(self.options.arch.removeprefix("sm"))
        self.shared_limit = shared_memory_limit(self.capability) or math.inf
        self.stock_text = str(self.stock_module)
        self._ttgir = {self.stock_start: self.stock_text}
        self._lowered: dict[tuple[str, Detour | None], Lowered] = {}

    def start_with(self, detour: Detour, passes: tuple[str, ...]) -> StageInput:
        """Runs the stages up to TTGIR again. Triton's own texts stay for as long as nothing has changed."""
        start = replace(self.stock_start, passes=passes, detour=detour)
        if start.ttir is not None and self.frontend_text is not None:
            stages, metadata = self._set_up(start)
            ttir = str(stages["ttir"](self.parse(self.frontend_text, "ttir"), metadata))
            start = replace(start, ttir=ttir) if detour.has_changed else start
        if start.ttir or self.frontend_text:
            self.ttgir_of(start)
        if not detour.has_changed:
            self._ttgir[start] = self.stock_text
        return start

    def ctas_of(self, start: StageInput) -> int:
        return start.num_ctas or self.options.num_ctas

    def ttgir_of(self, start: StageInput) -> str:
        if start not in self._ttgir:
            stages, metadata = self._set_up(start)
            module = self.parse(self._ttir_of(start), "ttir")
            self._ttgir[start] = str(stages["ttgir"](module, metadata))
        return self._ttgir[start]

    def _ttir_of(self, start: StageInput) -> str:
        has_other_threads = start.num_warps != self.stock_start.num_warps or start.num_ctas is not None
        if not (has_other_threads and start.ttir and _HINT.search(start.ttir)):
            return start.ttir or self.frontend_text or ""
        from tritonlite.hook import rewriting

        return rewriting.for_other_layouts(start.ttir, installed_release())

    def lower(self, start: StageInput, text: str) -> Lowered:
        if (text, start.detour) not in self._lowered:
            self._lowered[text, start.detour] = self._lower(start, text)
        return self._lowered[text, start.detour]

    def _lower(self, start: StageInput, text: str) -> Lowered:
        stages, metadata = self._set_up(start)
        is_stock = text == self.stock_text and start.detour is None
        if is_stock and self.refusal:  # that lowering has used the module up
            raise [*self.refusal.values()][-1]
        value = self.stock_module if is_stock else self.parse(text, "ttgir")
        if "tensordesc_meta" in metadata:
            # The launcher builds each host-side tensor map from this; a stale swizzle gives wrong data.
            metadata["tensordesc_meta"] = value.get_tensordesc_metadata()
        outputs: dict[str, Any] = {}
        for stage in stages_after_ttgir(stages):
            try:
                value = outputs[stage] = stages[stage](value, metadata)
            except Exception as error:
                self.refusal = outputs | {stage: error} if is_stock else self.refusal
                raise
            if metadata.get("shared", 0) > self.shared_limit:
                return Lowered(text, outputs, metadata, None)
        resources = resources_of(
            outputs["cubin"],
            outputs["ptx"],
            capability=self.capability,
            warps=metadata["num_warps"],
            shared_bytes=metadata["shared"],
        )
        return Lowered(text, outputs, metadata, resources)

    def _set_up(self, start: StageInput) -> tuple[Stages, Metadata]:
        counts = {"num_warps": start.num_warps, "num_stages": start.num_stages}
        counts |= {"num_ctas": start.num_ctas} if start.num_ctas else {}
        stages = self.stages_for(replace(self.options, **counts))
        return start.detour.into(stages) if start.detour else stages, self.metadata | counts


def with_register_cap(ttgir: str, registers: int) -> str:
    """As the launch's `maxnreg` would have left it."""
    return _MODULE.sub(rf"\g<0>ttg.maxnreg = {registers} : i32, ", _REGISTER_CAP.sub("", ttgir), count=1)


def stages_after_ttgir(stages: Stages) -> list[str]:
    names = list(stages)
    return names[names.index("ttgir") + 1 :]
