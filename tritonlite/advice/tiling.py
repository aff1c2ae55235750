"""Whether a dot's few rows are all that there are, as in a decode step, or one tile of many."""

from __future__ import annotations

from enum import Enum, auto

from tritonlite.advice.addresses import Addresses, GlobalAccess
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import shape_of
from tritonlite.layout.encodings import Shape
from tritonlite.layout.linear import axis_bits
from tritonlite.syntax.rules import int_of


class RowTiling(Enum):
    ALL_ROWS = auto()
    """Every program loads the same A."""
    ONE_OF_MANY = auto()
    """Programs along some axis share their B, and each takes a whole tile of A."""
    UNKNOWN = auto()


def row_tiling(addresses: Addresses, a_shape: Shape, b_shape: Shape) -> RowTiling:
    """The loads are known by their shapes."""
    loads = [access for access in addresses.accesses.values() if not isinstance(access.op, tt.StoreOp)]
    of_a, of_b = ([load for load in loads if load.shape == shape] for shape in (a_shape, b_shape))
    if not of_a or not of_b or a_shape == b_shape:
        return RowTiling.UNKNOWN
    if not (axes := _grid_axes(of_a)):
        return RowTiling.ALL_ROWS
    is_tiled = axes - _grid_axes(of_b) and not any(map(_may_lack_rows, of_a))
    return RowTiling.ONE_OF_MANY if is_tiled else RowTiling.UNKNOWN


def _grid_axes(loads: list[GlobalAccess]) -> set[int]:
    sources = loads[0].addresses.sources(load.pointers for load in loads)
    return {int_of(value.owner.axis) for value in sources if isinstance(value.owner, tt.GetProgramIdOp)}


def _may_lack_rows(load: GlobalAccess) -> bool:
    """They are masked, or wrap round."""
    sources, mask = load.addresses.sources([load.pointers]), load.op.mask
    if mask is not None and load.addresses.known.of(mask).varies & sum(axis_bits(load.shape)[0]):
        return True
    return any(isinstance(value.owner, arith.RemSIOp) and shape_of(value.type) for value in sources)
