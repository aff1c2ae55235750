"""Adds `advise`'s findings to a summary. It reads Triton's cache afterwards, so no compile waits for it."""

from __future__ import annotations

import logging
from collections import Counter
from functools import lru_cache
from pathlib import Path

from tritonlite.hook.ledger import Entry
from tritonlite.hook.summaries import Summary, place_of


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
    from tritonlite.api import advise_file
    from tritonlite.diagnostics import TritonliteError

    try:
        return [advice.to_json() for advice in advise_file(Path(path))]
    except (TritonliteError, OSError, UnicodeError) as failure:
        logging.getLogger("tritonlite").warning("tritonlite: no advice on %s: %s", path, failure)
        return None
