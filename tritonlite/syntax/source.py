"""What a module remembers of its text: its aliases, and the releases that it fits."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.ir import Attribute, Operation

from tritonlite.diagnostics import Position, record
from tritonlite.release import ALL_RELEASES, Capability, Release, newest


class Alias(NamedTuple):
    name: str
    """With its `#` or `!`."""
    value: Attribute
    after_module: bool


@dataclass
class Source:
    candidates: frozenset[Release] = ALL_RELEASES
    aliases: list[Alias] = field(default_factory=list[Alias])
    used_aliases: set[str] = field(default_factory=set[str])
    inline: set[Attribute] = field(default_factory=set[Attribute])
    """Encodings that were written out in place, and so get no new alias."""
    habits: set[Capability] = field(default_factory=set[Capability])
    """White space that an older release prints, and every release reads."""
    type_positions: dict[int, tuple[Position, Attribute]] = field(default_factory=lambda: {})
    """By the identity of a type, where it was first written. Holding the type keeps its identity unique."""
    awaits_repair: bool = False
    """The verifier left a flaw of the input to a pass."""
    was_refused: bool = False
    """A pass has changed what Triton would not have compiled or loaded."""

    @property
    def release(self) -> Release:
        return newest(self.candidates)


class GuessMattered(NamedTuple):
    """Recorded when a pass asks for a capability on which the candidate releases differ."""

    capability: Capability


def source_of(op: Operation) -> Source:
    top = op
    while (parent := top.parent_op()) is not None:
        top = parent
    if (source := vars(top).get("source")) is None:
        # xDSL's clone of a module drops it; the clones of its functions keep it.
        children = (child for region in top.regions for block in region.blocks for child in block.ops)
        source = next(filter(None, (vars(child).get("source") for child in children)), None) or Source()
        vars(top)["source"] = source
    return source


def attach_source(module: Operation, source: Source) -> None:
    vars(module)["source"] = source
    for child in module.regions[0].block.ops:
        vars(child)["source"] = source


def set_candidates(module: Operation, candidates: frozenset[Release]) -> None:
    attach_source(module, replace(source_of(module), candidates=candidates))


def release_of(op: Operation) -> Release:
    """The release that the module is for: the one given, or else the newest that its text fits."""
    return source_of(op).release


def candidates_of(op: Operation) -> frozenset[Release]:
    """Every release that the module may be for."""
    return source_of(op).candidates


def supports(op: Operation, capability: Capability) -> bool:
    """Asks the module's release. Where that is a guess and the answer hangs on it, the user is warned."""
    source = source_of(op)
    if source.candidates & capability.releases and source.candidates - capability.releases:
        record(op, GuessMattered(capability))
    return source.release.has(capability)


def surely_supports(op: Operation, capability: Capability) -> bool:
    """Whether every release that the module may be for has `capability`."""
    return candidates_of(op) <= capability.releases
