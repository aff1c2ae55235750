"""Measures what `tmem-pack` gains on every dump with tensor memory under some folders.

    python -m tritonlite.tools.tmem_gain [--execute] FOLDER...

A folder named after a release, such as `triton-3.6.0`, is read as that release.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.tmem import TmemOverflow, TmemPlacement
from tritonlite.diagnostics import TritonliteError, collecting
from tritonlite.execute import compare
from tritonlite.passes.tmem.tmem_pack import TmemPackPass
from tritonlite.passes.tmem.tmem_reuse import TmemReusePass
from tritonlite.release import Release
from tritonlite.tools.console import DONE, INPUT_ERROR, guarded
from tritonlite.tools.inputs import dumps_under, read_dump, release_of_folder


def _pack(module: ModuleOp, force: bool) -> list[TmemPlacement]:
    with collecting() as sink, suppress(TmemOverflow):
        TmemReusePass().apply(Context(), module)
        TmemPackPass(force=force).apply(Context(), module)
    return [found for _, found in sink.records if isinstance(found, TmemPlacement) and found.stock]


def _is_rewritten(placement: TmemPlacement) -> bool:
    return placement.applied and placement.origin == TmemPackPass.name


def _measure(path: Path, release: Release | None, execute: bool, totals: Counter[str]) -> None:
    for ours in _pack(read_dump(path, release), force=False):
        stock = ours.stock or ours
        totals.update(
            {
                "kernels": 1,
                "use fewer columns": ours.columns < stock.columns,
                "allocate fewer": ours.allocated < stock.allocated and _is_rewritten(ours),
                "fit only when packed": ours.fits and not stock.fits,
                "do not fit": not ours.fits,
                "are rewritten": _is_rewritten(ours),
            }
        )
        sizes = f"{stock.columns:4} -> {ours.columns:4} {stock.allocated:6} -> {ours.allocated:4}"
        print(f"{len(ours.buffers):7} {sizes} {ours.lower_bound:6}  {path}", flush=True)
    after = read_dump(path, release) if execute else None
    if after is not None and any(map(_is_rewritten, _pack(after, force=True))):
        result = compare(read_dump(path, release), after, grid=1)
        totals.update({"run equal when forced": result.ok, "differ": not result.ok})
        if not result.ok:
            print(f"{path}: {result.describe()}")


def _sweep(folders: Sequence[Path], release: Release | None, execute: bool) -> int:
    paths = dumps_under(folders)
    totals = Counter[str]()
    print("buffers columns used      allocated  bound")
    for path in paths:
        try:
            if b"tmem" in path.read_bytes():
                _measure(path, release or release_of_folder(path), execute, totals)
        except TritonliteError as failure:
            totals["cannot be read"] += 1
            print(f"{path}: {failure.diagnostics[0].message}")
    print(", ".join(f"{count:d} {what}" for what, count in totals.items()) or "no kernel uses tensor memory")
    return INPUT_ERROR if totals["differ"] or totals["cannot be read"] else DONE


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("tmem_gain", description="Measures what tmem-pack gains on some dumps.")
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--triton-release", type=Release.named, metavar="R")
    parser.add_argument(
        "--execute", action="store_true", help="force each rewrite, and compare it with its input"
    )
    options = parser.parse_args(arguments)
    return guarded(parser.prog, lambda: _sweep(options.folders, options.triton_release, options.execute))


if __name__ == "__main__":
    sys.exit(main())
