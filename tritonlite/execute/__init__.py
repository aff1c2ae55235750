"""Execute TTGIR on NumPy, with physical memories and modelled asynchrony. See docs/executor.md."""

from tritonlite.execute.comparing.baseline import compare
from tritonlite.execute.comparing.comparison import Comparison, Verdict
from tritonlite.execute.comparing.differences import Difference
from tritonlite.execute.errors import ArgumentError, ReleaseNeeded
from tritonlite.execute.faults import Fault, FaultKind
from tritonlite.execute.global_memory import Stores
from tritonlite.execute.results import Run, Status
from tritonlite.execute.running import run

__all__ = [
    "ArgumentError",
    "Comparison",
    "Difference",
    "Fault",
    "FaultKind",
    "ReleaseNeeded",
    "Run",
    "Status",
    "Stores",
    "Verdict",
    "compare",
    "run",
]
