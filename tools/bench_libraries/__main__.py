"""The command: `python -m tritonlite.tools.bench_libraries`."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tritonlite.tools.bench_hopper.card import hopper_name
from tritonlite.tools.bench_libraries.cases import CASES, LibraryCase, at_other_tiles
from tritonlite.tools.bench_libraries.lifting import LiftingError
from tritonlite.tools.bench_libraries.modes import STOCK, CompileMode
from tritonlite.tools.bench_libraries.results import (
    HUMMING,
    CaseRow,
    Entry,
    means_table,
    speed_table,
    usage_table,
)
from tritonlite.tools.bench_libraries.sources import HUMMING_REQUIREMENT, SOURCES
from tritonlite.tools.bench_libraries.store import LibraryStore

_JSON_VERSION = 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tritonlite.tools.bench_libraries",
        description="Check and time libraries' kernels under stock Triton and tritonlite, beside cuBLAS.",
    )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tritonlite", "libraries")
    add = parser.add_argument
    add("modes", nargs="*", metavar="MODE", help="reorder, tune or a pipeline (default: optimize reorder)")
    add("--only", default="", metavar="REGEX", help="rows to run, by name and tile, such as 'w4a16|x256x'")
    add("--tiles", action="store_true", help="run each GEMM at five other tiles, in place of its own")
    add("--json", type=Path, metavar="FILE", help="every figure, rewritten after each row")
    add("--dumps", type=Path, metavar="FOLDER", help="no GPU: compile, and save each .ttir and .ttgir")
    add("--cache", type=Path, default=cache, metavar="FOLDER", help="for what is fetched (%(default)s)")
    add("--fetch", action="store_true", help="fill the cache and stop; needs no GPU, PyTorch or Triton")
    add("--launches", type=int, default=8, help="checked launches per kernel (%(default)s)")
    add("--no-libraries", action="store_true", help="skip cuBLAS and Humming")
    add("--no-references", action="store_true", help="skip float64: compare with stock alone")
    return parser


def _chosen_cases(parser: argparse.ArgumentParser, only: str, other_tiles: bool) -> list[LibraryCase]:
    cases = [other for case in CASES for other in at_other_tiles(case)] if other_tiles else CASES
    try:
        chosen = [case for case in cases if re.search(only, case.name) or re.search(only, str(case))]
    except re.error as error:
        parser.error(f"--only: {error}")
    if not chosen:
        parser.error("--only matches none of:\n" + "\n".join(map(str, cases)))
    return list(dict.fromkeys(chosen))


def _chosen_modes(parser: argparse.ArgumentParser, names: Sequence[str]) -> list[CompileMode]:
    if not (importlib.util.find_spec("torch") and importlib.util.find_spec("triton")):
        parser.error("this benchmark needs PyTorch and Triton")
    modes = [CompileMode(name) for name in dict.fromkeys(names or ("optimize", "reorder"))]
    try:
        for mode in (*modes, STOCK):
            mode.switch_on()
    except ValueError as error:
        parser.error(str(error))
    return [mode for mode in modes if mode != STOCK]


def _unliftable(store: LibraryStore, cases: Sequence[LibraryCase]) -> dict[LibraryCase, CaseRow]:
    rows: dict[LibraryCase, CaseRow] = {}
    for case in cases:
        try:
            store.prepare_kernel(case.kernel, SOURCES[case.kernel])
        except LiftingError as error:
            rows[case] = CaseRow(case, failure=str(error))
    return rows


def _humming_site(store: LibraryStore) -> tuple[Path | None, str]:
    try:
        return store.prepare_package(HUMMING_REQUIREMENT), ""
    except LiftingError as error:
        return None, str(error)


def _fetch(store: LibraryStore, cases: Sequence[LibraryCase], with_humming: bool) -> int:
    failures = {row.failure for row in _unliftable(store, cases).values()}
    if with_humming and (failure := _humming_site(store)[1]):
        failures.add(failure)
    print(*sorted(failures) or [f"{store.folder} is ready."], sep="\n")
    return 1 if failures else 0


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if options.launches < 2:
        parser.error("--launches must be at least 2, to show stock's own spread")
    cases, store = _chosen_cases(parser, options.only, options.tiles), LibraryStore(options.cache.absolute())
    with_libraries = not (options.no_libraries or options.dumps)
    with_humming = with_libraries and any(case.is_dense_int4 for case in cases)
    if options.fetch:
        return _fetch(store, cases, with_humming)
    modes = _chosen_modes(parser, options.modes)
    card = "sm_90, compiled only" if options.dumps else hopper_name()
    if not card:
        parser.error("this benchmark needs a Hopper GPU; --dumps and --fetch do not")
    if options.dumps:
        options.dumps.mkdir(parents=True, exist_ok=True)
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
    from tritonlite.tools.bench_libraries.schedule import Benchmark

    triton_version: str = importlib.import_module("triton").__version__
    done = _unliftable(store, cases)
    site, humming_failure = _humming_site(store) if with_humming else (None, "")
    benchmark = Benchmark(
        store, modes, options.launches, not options.no_references, with_libraries, site, options.dumps
    )
    for row in benchmark.rows([case for case in cases if case not in done]):
        done[row.case] = row
        if humming_failure and row.case.is_dense_int4:
            row.entries[HUMMING] = Entry(failure=humming_failure)
        print(f"[{len(done)}/{len(cases)}] {row.case}", file=sys.stderr, flush=True)
        if options.json:
            figures = [dataclasses.asdict(done[case]) for case in cases if case in done]
            record = {"version": _JSON_VERSION, "card": card, "triton": triton_version, "rows": figures}
            options.json.write_text(json.dumps(record))

    rows, names = [done[case] for case in cases], [mode.name for mode in modes]
    tables = [usage_table] if options.dumps else [speed_table, means_table]
    print(f"{card}, Triton {triton_version}", *(table(rows, names) for table in tables), sep="\n\n")
    if remarks := [f"- {remark}" for row in rows for remark in row.remarks()]:
        print("", *remarks, sep="\n")
    return 1 if any(row.is_faulty() for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
