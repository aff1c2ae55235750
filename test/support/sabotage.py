"""Takes one wait or fence out of a sound kernel."""

import tritonlite
from tritonlite.dialects import ttg, ttng
from tritonlite.passes.editing import erase, replace

WAITS = (
    ttg.AsyncWaitOp,
    ttng.WarpGroupDotWaitOp,
    ttng.TMAStoreWaitOp,
    ttng.WaitBarrierOp,
    ttng.FenceAsyncSharedOp,
)


def without_each_wait(text, release):
    """Gives the name of the op that is gone, and the text."""
    for place in range(sum(isinstance(op, WAITS) for op in tritonlite.parse(text, release).walk())):
        module = tritonlite.parse(text, release)
        op = [op for op in module.walk() if isinstance(op, WAITS)][place]
        if isinstance(op, ttg.AsyncWaitOp):  # its token may be needed
            op.properties["num"] = type(op.num)(99, op.num.type)
        elif op.results:
            replace(op, list(op.operands))
        else:
            erase(op)
        yield op.name, tritonlite.to_text(module)
