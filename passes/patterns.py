"""Runs xDSL's rewrite patterns so that names and locations survive."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.traits import ConstantLike

from tritonlite.diagnostics import inherit_location
from tritonlite.syntax.names import take_name


def apply_patterns(root: Operation, *patterns: RewritePattern) -> int:
    """Rewrites the ops inside `root` until no pattern matches, and says how often one did."""
    first = _FirstMatch(patterns)
    listener = PatternRewriterListener(
        operation_insertion_handler=[first.inserted.append],
        operation_replacement_handler=[first.note_replacement],
    )
    for region in root.regions:
        PatternRewriteWalker(first, listener=listener).rewrite_region(region)
    return first.rewrites


class _FirstMatch(RewritePattern):
    def __init__(self, patterns: Sequence[RewritePattern]) -> None:
        self._patterns = patterns
        self._heirs: list[tuple[SSAValue, SSAValue]] = []
        self._unnamed: list[SSAValue] = []
        self.inserted: list[Operation] = []
        self.rewrites = 0

    def note_replacement(self, op: Operation, values: Sequence[SSAValue | None]) -> None:
        """A new op takes the names, unless it is a constant. An old one keeps its own."""
        for old, new in zip(op.results, values):
            owner = new and new.owner
            if (
                new
                and isinstance(owner, Operation)
                and owner in self.inserted
                and not owner.has_trait(ConstantLike)
            ):
                self._heirs.append((new, old))
            elif new and new.name_hint is None:
                self._unnamed.append(new)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        for pattern in self._patterns:
            pattern.match_and_rewrite(op, rewriter)
            if op.parent is None:
                rewriter.has_done_action = True  # also where `editing.replace` did it
            if rewriter.has_done_action:
                return self._finish(op)
        return None

    def _finish(self, matched: Operation) -> None:
        self.rewrites += 1
        for op in (inner for new in self.inserted for inner in new.walk()):
            if op.location is UNKNOWN_LOC and "position" not in vars(op):
                inherit_location(op, matched)
        for new, old in self._heirs:
            take_name(new, old)
        for value in self._unnamed:
            value.name_hint = None
        for notes in (self.inserted, self._heirs, self._unnamed):
            notes.clear()
