"""Where a copy's tensor map is built."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from xdsl.ir import BlockArgument, SSAValue

from tritonlite.analysis.memory.families import Families, Family
from tritonlite.dialects import tt, ub
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.types import DescriptorType

Origin = Literal["host", "device", "unknown"]


@dataclass(frozen=True, eq=False)
class DescriptorFamily:
    """Every value that may name the same tensor map, or one that takes its place in a loop or branch."""

    values: Family
    builders: tuple[CreateTensormapOp, ...]
    arguments: tuple[BlockArgument, ...]
    """Kernel arguments of descriptor type. The launcher builds their maps from that type."""
    opaque: bool
    """Some of its maps arrive as bare pointers, so nothing here says or decides how they are built."""
    origin: Origin


def describe_descriptor(families: Families, value: SSAValue) -> DescriptorFamily:
    values = families.of(value)
    users = dict.fromkeys(use.operation for member in values for use in member.uses if use.index == 0)
    builders = tuple(user for user in users if isinstance(user, CreateTensormapOp))
    origins = [origin for origin in families.origins(values) if not isinstance(origin.owner, ub.PoisonOp)]
    passed = [origin for origin in origins if isinstance(origin, BlockArgument)]
    arguments = tuple(origin for origin in passed if isinstance(origin.type, DescriptorType))
    made = [origin for origin in origins if isinstance(origin.owner, tt.MakeTensorDescOp)]
    opaque = not builders and len(arguments) + len(made) < len(origins)
    origin = "device" if builders or made else "host" if passed else "unknown"
    return DescriptorFamily(values, builders, arguments, opaque, origin)
