"""`tl.device_print`, in the card's format. Each element is printed once, and in order."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil, log10

import numpy as np

from tritonlite.dialects import tt
from tritonlite.dialects.types import PointerType, element_of
from tritonlite.execute.numerics import Array, as_numbers, as_unsigned, is_float
from tritonlite.execute.state import Partition
from tritonlite.syntax.rules import ints_of, is_set


def printed_lines(op: tt.PrintOp, partition: Partition) -> Iterator[str]:
    program, prefix = f"pid {partition.program.index}", op.prefix.data
    if not op.args:
        yield program + prefix
    for position, (name, is_signed) in enumerate(zip(op.args, ints_of(op.is_signed))):
        data = partition.value(name).data
        if isinstance(element_of(name.type), PointerType):
            numbers, form = as_unsigned(partition.program.memory.as_integers(data)), "#x"
        else:
            numbers, form = _format(data, is_signed=bool(is_signed), in_hex=is_set(op.hex))
        operand = f"(operand {position}) " if len(op.args) > 1 else ""
        widths = [ceil(log10(side)) for side in data.shape]
        for index, number in zip(np.ndindex(data.shape), numbers.ravel().tolist()):
            place = ", ".join(str(at).rjust(width) for at, width in zip(index, widths))
            yield f"{program} idx ({place}){prefix}{operand}{number:{form}}"


def _format(data: Array, *, is_signed: bool, in_hex: bool) -> tuple[Array, str]:
    if in_hex:
        return as_unsigned(data), f"#0{2 + 2 * data.itemsize}x"
    if is_float(data.dtype):
        return as_numbers(data), "f"
    return data if is_signed else as_unsigned(data), "d"
