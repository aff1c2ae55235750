"""Takes every candidate that the hook could keep out of one compile, so that timings can judge its policy."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import contextmanager
from unittest import mock

from tritonlite.hook import policy
from tritonlite.hook.candidates import Candidate
from tritonlite.hook.ladder import Ladder


@contextmanager
def collected_rungs() -> Generator[list[Candidate]]:
    """After its own climb the hook climbs again, and objects to everything. It compiles nothing twice."""
    found: list[Candidate] = []
    climb = Ladder.climb

    def climb_twice(ladder: Ladder) -> Candidate | None:
        chosen, again = climb(ladder), Ladder(ladder.steps, ladder.release, ladder.lowering)
        with (
            mock.patch.object(policy, "objection", return_value="timed"),
            mock.patch.object(policy, "lacks_registers", return_value=True),
            mock.patch.object(policy, "TRIES", 4),
        ):
            climb(again)
        found.extend(candidate for candidate in again.tried if candidate.resources)
        return chosen

    with mock.patch.object(Ladder, "climb", climb_twice):
        yield found
