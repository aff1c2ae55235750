"""What a run measured, and its table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

from tritonlite.tools.bench_hopper.problems import Contender, HopperProblem


@dataclass
class Timing:
    candidate: Contender
    wrong_launches: int
    registers: int
    spills: int
    microseconds: float = 0.0
    retimed: float | None = None
    """The finalists are timed afresh, so that picking the best of many does not flatter them."""


@dataclass
class Row:
    problem: HopperProblem
    timings: list[Timing] = field(default_factory=list[Timing])
    rivals: dict[str, float] = field(default_factory=dict[str, float])
    failures: list[str] = field(default_factory=list[str])

    def best_stock(self) -> Timing | None:
        """Stock Triton keeps its fastest config even where that one returns wrong results."""
        return _fastest(timing for timing in self.timings if timing.candidate.pipeline is None)

    def best_rewritten(self, keeps_bits: bool = True) -> Timing | None:
        right = (t for t in self.timings if t.candidate.pipeline is not None and not t.wrong_launches)
        return _fastest(timing for timing in right if timing.candidate.keeps_bits == keeps_bits)

    def untuned_speedups(self) -> list[float]:
        """`optimize` over stock at each config where stock is right."""
        by_candidate = {timing.candidate: timing for timing in self.timings}
        pairs = (
            (by_candidate.get(Contender(config, None)), by_candidate.get(Contender(config, "optimize")))
            for config in self.problem.configs
        )
        return [s.microseconds / o.microseconds for s, o in pairs if s and o and not s.wrong_launches]

    def faults(self) -> list[str]:
        wrong = [
            f"{t.candidate.config} {t.candidate.pipeline}: {t.wrong_launches} wrong launches"
            for t in self.timings
            if t.wrong_launches and t.candidate.pipeline is not None
        ]
        return [f"{self.problem}: {fault}" for fault in self.failures + wrong]


def _fastest(timings: Iterable[Timing]) -> Timing | None:
    return min(timings, key=lambda timing: timing.microseconds, default=None)


@dataclass(frozen=True)
class Peaks:
    hbm_bytes_per_second: float
    tensor_flops: float

    def share(self, problem: HopperProblem, microseconds: float) -> str:
        floor, unit = max(
            (problem.bytes_moved / self.hbm_bytes_per_second, "HBM"),
            (problem.flops / self.tensor_flops, "tensor"),
        )
        return f"{floor * 1e6 / microseconds:.0%} {unit}"


_RIVALS = ("cublas", "int4pack", "cudnn")
_HEADINGS = (
    "Kernel, weights, MxNxK", "Stock us", "Ours us", "Speed-up", "cuBLAS bf16 us", "int4pack us",
    "cuDNN us", "Of peak", "Untuned", "Stock config", "Our config", "Our pipeline",
)  # fmt: skip


def table(rows: Sequence[Row], peaks: Peaks) -> str:
    lines: list[Sequence[str]] = []
    for row, keeps_bits in product(rows, (True, False)):
        stock, ours = row.best_stock(), row.best_rewritten(keeps_bits)
        if not (stock and stock.retimed and ours and ours.retimed):
            continue
        untuned = row.untuned_speedups()
        lines.append([
            f"{row.problem}{'' if keeps_bits else ', reordered'}",
            f"{stock.retimed:.1f}{' (wrong)' if stock.wrong_launches else ''}",
            f"{ours.retimed:.1f}",
            f"{stock.retimed / ours.retimed:.2f}",
            *(f"{row.rivals[name]:.1f}" if name in row.rivals else "" for name in _RIVALS),
            peaks.share(row.problem, ours.retimed),
            f"{min(untuned):.2f} to {max(untuned):.2f}" if untuned else "",
            str(stock.candidate.config),
            str(ours.candidate.config),
            f"`{ours.candidate.pipeline}`",
        ])  # fmt: skip
    return markdown_table(_HEADINGS, lines)


def markdown_table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *lines))
