"""What a module's attributes say of its launch, with Triton's defaults where they are silent."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from tritonlite.dialects import ttg
from tritonlite.dialects.rules.base import Place
from tritonlite.dialects.rules.launch import place_inside, place_of
from tritonlite.hardware.mma import WARPS_PER_GROUP
from tritonlite.syntax.nesting import parents
from tritonlite.syntax.rules import INT32, int_of, ints_of


def module_attribute(op: Operation, key: str) -> Attribute | None:
    modules = (found for found in (op, *parents(op)) if isinstance(found, ModuleOp))
    return next((module.attributes[key] for module in modules if key in module.attributes), None)


def has_layouts(op: Operation) -> bool:
    """Its module is TTGIR. TTIR does not know its warps."""
    return module_attribute(op, "ttg.num-warps") is not None


def _launch(op: Operation) -> Place:
    """A module or a function answers for its own body."""
    return place_inside(op, 0, place_of(op))


def compute_capability(op: Operation) -> int | None:
    """90 for `cuda:90`; None where the module names no target."""
    return _launch(op).capability


def cluster_size(op: Operation) -> int:
    return _launch(op).ctas or 1


def explicit_cluster_shape(op: Operation) -> tuple[int, ...]:
    """Of fbtriton's clusters, whose CTAs each run a program of their own."""
    sides = (module_attribute(op, f"ttg.cluster-dim-{axis}") for axis in "xyz")
    return tuple(max(1, int_of(side)) if side is not None and INT32.accepts(side) else 1 for side in sides)


def has_explicit_cluster(op: Operation) -> bool:
    return max(explicit_cluster_shape(op)) > 1


def warp_size(op: Operation) -> int:
    return _launch(op).lanes


def warps_at(op: Operation) -> int:
    """The warps that run `op`: its partition's, its function's or its module's."""
    return _launch(op).warps or 4


def worker_groups(root: Operation) -> int:
    """The warpgroups that Triton launches for partitions. They idle outside `warp_specialize`."""
    teams = (op for op in root.walk() if isinstance(op, ttg.WarpSpecializeOp))
    return -(-max((sum(ints_of(team.partition_num_warps)) for team in teams), default=0) // WARPS_PER_GROUP)


def warps_in_cta(function: Operation) -> int:
    return warps_at(function) + worker_groups(function) * WARPS_PER_GROUP
