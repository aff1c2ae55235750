"""`tritonlite-opt`: reads TTGIR, runs passes, prints TTGIR."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence

from tritonlite.tools.console import guarded


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv`, it takes the process as its own."""

    def body() -> int:
        # Imported here so that Ctrl-C is caught while they load.
        from tritonlite.tools.opt.arguments import parse_arguments
        from tritonlite.tools.opt.command import run_command

        return run_command(parse_arguments(sys.argv[1:] if argv is None else argv))

    if argv is not None:
        return guarded("tritonlite-opt", body)
    gc.disable()  # the IR lives until the process ends
    status = guarded("tritonlite-opt", body)
    gc.freeze()  # or Python walks every object once more on its way out
    return status
