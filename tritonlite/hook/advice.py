"""Adds `advise`'s findings to a summary. It reads Triton's cache afterwards, so no compile waits for it."""

from __future__ import annotations

import logging
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from tritonlite.hook.ledger import Entry
from tritonlite.hook.summaries import Summary, place_of

if TYPE_CHECKING:
    from tritonlite.advice.ranking import Advice


def advised(summary: Summary, most_per_kernel: int | None = None) -> Summary:
    """`advice` is null for a specialization that was not examined, or whose files are gone."""
    examined = Counter[str]()
    for kernel in summary["kernels"]:
        examined[place := place_of(kernel)] += 1
        is_due = most_per_kernel is None or examined[place] <= most_per_kernel
        path = kernel.get("ttgir")
        kernel["advice"] = _advice_on(path) if is_due and path and Path(path).is_file() else None
    return summary


@lru_cache(maxsize=4096)
def _advice_on(path: str) -> list[Entry] | None:
    from tritonlite.diagnostics import TritonliteError

    try:
        return [advice.to_json() for advice in advise_file(Path(path))]
    except (TritonliteError, OSError, UnicodeError) as failure:
        logging.getLogger("tritonlite").warning("tritonlite: no advice on %s: %s", path, failure)
        return None


def advise_file(path: Path) -> list[Advice]:
    """For a dump that Triton has compiled, and so has verified."""
    from tritonlite.advice.compiled import compiled_beside
    from tritonlite.advice.ranking import appraisals, costliest_first
    from tritonlite.diagnostics import SourceFile
    from tritonlite.driver.reading import read_unverified

    module = read_unverified(SourceFile(str(path), path.read_text("utf-8")), None, True)
    return costliest_first(appraisals(module, compiled_beside(module, is_as_read=True)))
