"""What a user's pass can ask about the IR. These names stay here wherever their code moves."""

from tritonlite.analysis.dependence.graph import Dependences, Edge, EdgeKind
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.wgmma.schedule import Activity, Schedule, Unit, schedules
from tritonlite.ir.flow import functions
from tritonlite.ir.slices import backward_slice, forward_slice
from tritonlite.ir.target import compute_capability, warps_at

__all__ = [
    "Activity",
    "Dependences",
    "Edge",
    "EdgeKind",
    "Schedule",
    "Unit",
    "Values",
    "backward_slice",
    "compute_capability",
    "forward_slice",
    "functions",
    "schedules",
    "warps_at",
]
