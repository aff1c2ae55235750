"""`--run-reproducer`: the module that Triton failed on, and the passes that it ran."""

from __future__ import annotations

from xdsl.passes import ModulePass

from tritonlite.diagnostics import SourceFile, TritonliteError
from tritonlite.driver.logs import reproducer_in
from tritonlite.passes.building import build_pass
from tritonlite.passes.registry import PipelineError, TritonMissing
from tritonlite.passes.stock.stock_pass import STOCK_PREFIX
from tritonlite.release.pass_text import passes_in
from tritonlite.tools.console import UsageError


def replay_of(file: SourceFile) -> tuple[SourceFile, list[ModulePass]]:
    if (found := reproducer_in(file)) is None:
        fix = "give what Triton printed as it failed, or a file that TRITON_REPRODUCER_PATH made"
        raise TritonliteError.at(file, 0, "there is no reproducer here: no module ends in a pipeline", fix)
    try:
        return found[0], [
            build_pass(STOCK_PREFIX + name, " ".join(f'{key}="{value}"' for key, value in options.items()))
            for name, options in passes_in(found[1])
        ]
    except TritonMissing:
        raise UsageError("--run-reproducer needs the Triton that failed: pip install 'triton>=3.6'") from None
    except PipelineError as failure:
        raise UsageError(f"cannot replay {file.name} with the Triton installed here: {failure}") from None
