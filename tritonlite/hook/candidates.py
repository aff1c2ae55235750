"""One compiled form of a kernel, and what speaks against keeping it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from tritonlite.hook import inspection, policy
from tritonlite.hook.arithmetic import FUSES_OTHERS, other_bits, periods
from tritonlite.hook.lowering import Lowered, StageInput
from tritonlite.hook.policy import Resources
from tritonlite.release import Release

if TYPE_CHECKING:
    from tritonlite.diagnostics import Diagnostic


@dataclass
class Candidate:
    start: StageInput
    level: str
    """`optimize`'s `rewrites`. Empty for a pipeline without it, and for a faulty kernel as it is."""
    lowered: Lowered | None = None
    diagnostics: list[Diagnostic] = field(default_factory=lambda: [])
    rejected: str | None = None
    schedule: str = "auto"
    """`optimize`'s."""
    is_specialized: bool = False
    """`optimize` gave it partitions."""
    register_cap: int | None = None

    @property
    def resources(self) -> Resources | None:
        return self.lowered and self.lowered.resources

    @property
    def name(self) -> str:
        level = [f"rewrites={self.level}"] * bool(self.level)
        schedule = [f"schedule={self.schedule}"] * (self.schedule != "auto")
        cap = [f"maxnreg={self.register_cap}"] * bool(self.register_cap)
        return ",".join([*self.start.passes, *level, *schedule, *cap]) or "as given"

    def to_json(self) -> dict[str, Any]:
        shared = {"shared_bytes": self.lowered.metadata["shared"]} if self.lowered else {}
        return {
            "name": self.name,
            "ttir_passes": list(self.start.passes),
            "variant": self.start.variant,
            "rewrites": self.level or None,
            "schedule": self.schedule,
            "num_warps": self.start.num_warps,
            "num_stages": self.start.most_stages,
            "resources": asdict(self.resources) if self.resources else shared,
            "rejected": self.rejected,
        }


@dataclass(frozen=True)
class CandidateJudge:
    baseline: Candidate
    release: Release
    reorder: bool
    cooperative: bool
    """Its programs wait for each other, so the whole grid must be resident at once."""
    repaired: bool
    """The baseline is no safer than a candidate, since the kernel must be changed anyway."""

    def against_resources(self, candidate: Candidate) -> str | None:
        if not (candidate.resources and self.baseline.resources):
            return None
        return policy.objection(
            candidate.resources,
            self.baseline.resources,
            gain=None if candidate.is_specialized else self._gain(candidate),
            restructured=candidate.start != self.baseline.start,
            specialized=candidate.is_specialized,
            cooperative=self.cooperative,
            repaired=self.repaired,
        )

    def against(self, candidate: Candidate) -> str | None:
        """Of one that fits. The cheap questions come first."""
        ours, theirs = candidate.lowered, self.baseline.lowered
        assert ours and ours.resources and theirs and theirs.resources
        if ours is theirs:
            return None
        if objection := self.against_resources(candidate):
            return objection
        if periods(ours.ttgir) != periods(theirs.ttgir):  # that is less accurate, so `reorder` is no excuse
            return "Triton would drop the max_num_imprecise_acc of its dots"
        if self.reorder:
            return None
        is_restructured = candidate.start != self.baseline.start
        if is_restructured and not inspection.fuses_alike(ours.ttgir, theirs.ttgir, self.release):
            return FUSES_OTHERS
        texts = (ours.ttgir, ours.outputs["ptx"], theirs.ttgir, theirs.outputs["ptx"])
        return other_bits(*texts, restructured=is_restructured)

    def _gain(self, candidate: Candidate) -> policy.Gain | None:
        ours, theirs = candidate.lowered, self.baseline.lowered
        assert ours and ours.resources and theirs and theirs.resources
        if not (ours.resources.main_loop and theirs.resources.main_loop):
            return None
        traffic = (inspection.traffic(each.ttgir, self.release) for each in (ours, theirs))
        return policy.estimated_gain(ours.resources, theirs.resources, *traffic)
