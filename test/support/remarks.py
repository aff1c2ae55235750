"""Runs a pipeline, and keeps what it says."""

import tritonlite
from tritonlite.diagnostics import collecting


def rewritten(text, pipeline="optimize", release="3.6"):
    with collecting() as sink:
        after = tritonlite.optimize(text, pipeline, release)
    return after, "\n".join(found.message for found in sink.diagnostics)
