"""Tries each kind of edit at all of its places at once, then in halves, until no single edit is left."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.verify import verify, verify_as_read
from tritonlite.diagnostics import SourceFile, TritonliteError, collecting
from tritonlite.dialects import arith
from tritonlite.driver.reading import read_unverified
from tritonlite.release import Release
from tritonlite.syntax.printer import module_text
from tritonlite.tools.reduce.edits import KINDS_OF_EDIT, Edits


class Reduction:
    def __init__(self, file: SourceFile, release: Release | None, allow_unregistered: bool) -> None:
        self.module, self.text = read_unverified(file, release, allow_unregistered), file.text
        with suppress(TritonliteError), collecting():
            verify_as_read(self.module)  # which settles the release
        self._own_errors = _errors(self.module)
        """An invalid module may be shrunk too, but gets no error that it did not have."""
        _, mark, settings = file.text.rpartition("\n{-#")
        self._trailer = mark + settings if mark else ""
        """The pipeline of a crash reproducer."""
        self._refused = set[str]()

    @property
    def op_count(self) -> int:
        """Without the module."""
        return sum(1 for _ in self.module.walk()) - 1

    def steps(self, passes: Callable[[str], bool]) -> Iterator[str]:
        """Says what it did each time that `text` has become smaller."""
        yield "the input passes the test"
        before = None
        while before != self.text:
            before = self.text
            for what, edits in KINDS_OF_EDIT.items():
                yield from (what for _ in self._shrink(edits, passes))

    def _shrink(self, edits: Edits, passes: Callable[[str], bool]) -> Iterator[None]:
        size = count = len(list(edits(self.module)))
        while size:
            start = 0
            while start < count:
                if self._try(edits, slice(start, start + size), passes):
                    count = len(list(edits(self.module)))
                    yield
                else:
                    start += size
            size = min(size // 2, count)

    def _try(self, edits: Edits, places: slice, passes: Callable[[str], bool]) -> bool:
        module = self.module.clone()
        for edit in list(edits(module))[places]:
            edit()
        if not _errors(module) <= self._own_errors:
            return False
        text = module_text(module) + self._trailer
        if _size(module, text) >= _size(self.module, self.text) or text in self._refused:
            return False
        if not passes(text):
            self._refused.add(text)
            return False
        self.module, self.text = module, text
        return True


def _errors(module: ModuleOp) -> set[str]:
    try:
        with collecting():
            verify(module)
    except TritonliteError as failure:
        return {found.message for found in failure.diagnostics}
    return set()


def _size(module: ModuleOp, text: str) -> tuple[int, ...]:
    """Every step lowers it, so the search ends."""
    ops = list(module.walk())
    computing = sum(not isinstance(op, arith.ConstantOp) for op in ops)
    return computing, len(ops), sum(len(op.operands) + len(op.results) for op in ops), len(text)
