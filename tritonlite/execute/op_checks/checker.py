"""Follows a launch, and checks an op each time that it has run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tritonlite.execute.op_checks.offsets import mark_wrapped, offset_arithmetic
from tritonlite.execute.op_checks.requirements import OpCheck, TileCopy, check_after
from tritonlite.execute.state import Partition


class OpChecker:
    def __init__(self, module: ModuleOp, *, is_seeded: bool) -> None:
        """Seeded arguments keep no promise, so hints and descriptors' strides are then left alone."""
        self._checks = defaultdict[Operation, list[OpCheck]](list)
        for op in offset_arithmetic(module):
            self._checks[op].append(mark_wrapped)
        for op in module.walk():
            if (not is_seeded or isinstance(op, TileCopy)) and (check := check_after(op)):
                self._checks[op].append(check)

    def bound(self, partition: Partition, names: Sequence[SSAValue]) -> None:
        if (op := partition.op) is not None and names is op.results:
            for check in self._checks.get(op, ()):
                check(op, partition)
