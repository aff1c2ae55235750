"""One mbarrier: its arrivals, its transaction bytes, and what each finished phase tells a waiter.

Asynchronous arrivals count at once. That finishes a phase as early as it can finish, so a wait that
still blocks would block for ever.
"""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.analysis.async_order.machine import Agent, Fault, Hazard
from tritonlite.analysis.async_order.phases import Phases


class Barrier(Phases):
    def __init__(self, count: int, init: Operation | None = None) -> None:
        super().__init__(count)
        self.init = init
        self.invalidated_by: Operation | None = None
        self.unseen = False
        """Something out of sight also signals it, so every wait succeeds."""
        self._expect: Operation | None = None
        """The latest `barrier_expect`, of this phase or an earlier one."""
        self._copy: Operation | None = None
        self._last_phase_bytes = self._signalled = self._finished = 0
        self._seen_phase: dict[Agent, int] = {}

    def signal(self, knowledge: int) -> None:
        self._signalled |= knowledge

    def arrive(self, op: Operation, knowledge: int, count: int = 1) -> Fault | None:
        self._signalled |= knowledge
        if self.unseen:
            return None
        if self.arrived == self.count:
            return self.wrong_bytes()
        self.arrived += count
        if self.arrived > self.count:
            detail = f"{self.arrived} arrivals in a phase of a barrier that counts {self.count}"
            return Fault(Hazard.EXTRA_ARRIVAL, op, self.init, detail=detail)
        self._advance()
        return None

    def expect(self, op: Operation, knowledge: int, size: int) -> Fault | None:
        if self.arrived != self.count:
            self._expect = op
            self.expected_bytes += size
        return self.arrive(op, knowledge)

    def deliver(self, op: Operation, knowledge: int, size: int) -> None:
        self._signalled |= knowledge
        self._copy = op
        self.copied_bytes += size
        self._advance()

    def _advance(self) -> None:
        expected = self.expected_bytes
        if self.advance():
            self._finished, self._last_phase_bytes = self._signalled, expected

    def lets_through(self, parity: int) -> bool:
        return self.unseen or super().lets_through(parity)

    def pass_wait(self, agent: Agent) -> Fault | None:
        """Tells the agent what the finished phases cover. Bytes that nobody expects are a fault."""
        agent.known |= self._signalled if self.unseen else self._finished
        self._seen_phase[agent] = self.phase
        if self.copied_bytes and not self.arrived and self._last_phase_bytes:
            return self.wrong_bytes()
        return None

    def wrong_bytes(self) -> Fault | None:
        """The mismatch in the current phase between the bytes expected and the bytes copied, if any."""
        if self.unseen or self.expected_bytes == self.copied_bytes:
            return None
        # Bytes beyond an expectation that was met spill into the next phase.
        spilt = 0 if self.expected_bytes else self._last_phase_bytes
        expected, copied = self.expected_bytes + spilt, self.copied_bytes + spilt
        detail = f"the barrier expects {expected} bytes, but the copies that signal it deliver {copied}"
        if expected and self._expect:
            return Fault(Hazard.WRONG_BYTES, self._expect, self._copy if copied else None, detail=detail)
        return self._copy and Fault(Hazard.WRONG_BYTES, self._copy, detail=detail)

    def stuck(self, op: Operation, agent: Agent, parity: int) -> Fault:
        """Why a wait that nothing can release is blocked."""
        detail = f"it waits for parity {parity & 1}, which is phase {self.phase}, "
        detail += f"and that phase gets {self.arrived} of its {self.count} arrivals"
        lapped = self.phase - self._seen_phase.get(agent, 0) > 1
        return Fault(Hazard.NEVER_COMPLETES, op, self.init, detail=detail, timing=lapped)
