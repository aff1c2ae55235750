"""Runs a benchmark: everything compiles at once, and the card takes whichever workload is ready."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from tritonlite.tools.bench_hopper.processes import CardProcess, Compiles
from tritonlite.tools.bench_libraries.cases import CASES, LibraryCase
from tritonlite.tools.bench_libraries.compiling import build_launcher, compiled_kernel, usage_of
from tritonlite.tools.bench_libraries.measure import Measurement, measure
from tritonlite.tools.bench_libraries.modes import STOCK, TUNE, CompileMode
from tritonlite.tools.bench_libraries.operands import TensorMaker
from tritonlite.tools.bench_libraries.results import CUBLAS, HUMMING, CaseRow, Entry, KernelUsage
from tritonlite.tools.bench_libraries.rivals import HummingGemm
from tritonlite.tools.bench_libraries.store import LibraryStore
from tritonlite.tools.children import ChildFailure

_SILENCE_SECONDS = 30
_SILENCE_SECONDS_WHILE_TUNING = 300

_Compile = tuple[LibraryCase, CompileMode] | HummingGemm


@dataclass(frozen=True)
class Benchmark:
    store: LibraryStore
    modes: Sequence[CompileMode]
    """Ours, without stock."""
    launches: int
    with_references: bool
    with_cublas: bool
    humming_site: Path | None
    dumps: Path | None
    """With a folder here, kernels are compiled and saved, and the card is not used."""

    def rows(self, cases: Sequence[LibraryCase]) -> Iterator[CaseRow]:
        importlib.import_module("triton.runtime.cache").triton_key()
        jobs = {case: self._jobs(case) for case in cases}
        every_job = [job for case in cases for job in jobs[case].values()]
        slowest_first = sorted(every_job, key=lambda job: not isinstance(job, HummingGemm))
        compiles = Compiles(self._compile, slowest_first)
        silence = _SILENCE_SECONDS_WHILE_TUNING if TUNE in self.modes else _SILENCE_SECONDS
        with closing(CardProcess(measure, silence)) as card:
            while jobs:
                ready = (case for case in jobs if all(job in compiles.results for job in jobs[case].values()))
                if (case := next(ready, None)) is None:
                    compiles.advance()
                    continue
                built = {name: _entry(compiles.results[job]) for name, job in jobs.pop(case).items()}
                if built[STOCK.name].failure:
                    yield CaseRow(case, failure=f"stock: {built[STOCK.name].failure}")
                elif self.dumps:
                    yield CaseRow(case, built)
                else:
                    yield self._measured(case, built, card, compiles)

    def _jobs(self, case: LibraryCase) -> dict[str, _Compile]:
        """Tuning chooses on the card, so it compiles there."""
        jobs: dict[str, _Compile] = {mode.name: (case, mode) for mode in (STOCK, *self.modes) if mode != TUNE}
        if humming := self._humming(case):
            jobs[HUMMING] = humming
        return jobs

    def _humming(self, case: LibraryCase) -> HummingGemm | None:
        if self.humming_site and case.is_dense_int4:
            return HummingGemm(self.humming_site, case.tokens, case.n, case.k)
        return None

    def _compile(self, job: _Compile) -> KernelUsage | None:
        if isinstance(job, HummingGemm):
            job.launchable(TensorMaker("cuda")).launch(0)
            return None
        case, mode = job
        kernel = compiled_kernel(case, mode, self.store)
        if self.dumps:
            stem = case.name if case in CASES else str(case).replace(" ", "-")
            number = [STOCK, *self.modes].index(mode)
            for stage in ("ttir", "ttgir"):
                (self.dumps / f"{stem}.{number}.{stage}").write_text(kernel.asm[stage])
        elif mode == STOCK:
            build_launcher(kernel)
        return usage_of(kernel)

    def _measured(
        self,
        case: LibraryCase,
        built: dict[str, Entry],
        card: CardProcess[Measurement, str | None, CaseRow],
        compiles: Compiles[_Compile, KernelUsage | None],
    ) -> CaseRow:
        """What crashes is left out, and the rest is measured again."""
        failed = {name: entry for name, entry in built.items() if entry.failure}
        while True:
            job = Measurement(
                case,
                self.store,
                [mode for mode in self.modes if mode.name not in failed],
                self.with_cublas and case.is_gemm and CUBLAS not in failed,
                None if HUMMING in failed else self._humming(case),
                self.launches,
                self.with_references,
            )
            row = card.run(job, compiles.advance)
            if not isinstance(row, ChildFailure):
                break
            if card.last_step is None or card.last_step == STOCK.name:
                return CaseRow(case, failed, failure=f"{card.last_step or 'given up'}: {row.reason}")
            failed[card.last_step] = Entry(failure=row.reason)
        for name in row.entries.keys() & built.keys():
            row.entries[name].usage = built[name].usage
        return replace(row, entries=row.entries | failed)


def _entry(compiled: KernelUsage | ChildFailure | None) -> Entry:
    return Entry(failure=compiled.reason) if isinstance(compiled, ChildFailure) else Entry(usage=compiled)
