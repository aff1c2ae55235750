"""How an mbarrier counts. The trace of `check` and the executor each add what a waiter learns."""

from __future__ import annotations


class Phases:
    """A phase ends when all of its arrivals are in, and its copies have delivered the bytes expected."""

    def __init__(self, count: int) -> None:
        self.count = count
        """Arrivals per phase."""
        self.phase: int = 0
        """How many phases have ended."""
        self.arrived: int = 0
        self.expected_bytes: int = 0
        self.copied_bytes: int = 0

    def lets_through(self, parity: int) -> bool:
        """A new barrier lets a wait for parity 1 pass, as if a phase had ended before the first."""
        return self.phase & 1 != parity & 1

    def advance(self) -> bool:
        """Ends the phase if it is complete, and says whether it did."""
        if self.arrived != self.count or self.expected_bytes != self.copied_bytes:
            return False
        self.phase += 1
        self.arrived = self.expected_bytes = self.copied_bytes = 0
        return True
