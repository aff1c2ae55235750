"""The registers that unfinished `warp_group_dot`s still read and write."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, OpResult, SSAValue

from tritonlite.analysis.memory.registers import renames_registers
from tritonlite.diagnostics import Severity
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.types import as_tensor
from tritonlite.execute.faults import Fault, FaultKind, FaultLog
from tritonlite.execute.values import Value
from tritonlite.graphs import reached
from tritonlite.ir.nesting import op_of
from tritonlite.ir.target import module_attribute
from tritonlite.release.wgmma import GUARDS_REGISTER_OPERANDS
from tritonlite.sync.clocks import Actor, Stamp
from tritonlite.syntax.source import release_of, surely_supports


def _register_sources(operand: SSAValue) -> list[SSAValue]:
    """The values whose definitions write the registers of `operand`."""
    return [value for value in reached([operand], _renamed) if not _renamed(value)]


def _renamed(value: SSAValue) -> Sequence[SSAValue]:
    if not isinstance(value, OpResult):
        return ()
    if isinstance(value.op, ttng.WarpGroupDotWaitOp):
        return [value.op.inputs[value.index]]
    return value.op.operands if renames_registers(value.op) else ()


class DotRegisters:
    def __init__(self, log: FaultLog, actor: Actor) -> None:
        self.results: dict[Value, Operation] = {}
        self.register_operands: dict[SSAValue, Operation] = {}
        self._log, self._actor = log, actor
        self._dots: list[tuple[ttng.WarpGroupDotOp, Value, Stamp]] = []
        self._sources: dict[Operation, list[SSAValue]] = {}

    def add(self, op: ttng.WarpGroupDotOp, result: Value, end: Stamp) -> None:
        if op not in self._sources:
            self._sources[op] = _register_sources(op.a) if as_tensor(op.a.type) else []
        self._dots.append((op, result, end))

    def update(self) -> None:
        """Call after a dot or a wait."""
        self._dots = [dot for dot in self._dots if not self._actor.has_waited_for(dot[-1])]
        self.results = {result: op for op, result, _ in self._dots}
        self.register_operands = {name: op for op, _, _ in self._dots for name in self._sources[op]}

    def read(self, op: Operation, value: Value) -> None:
        if dot := self.results.get(value):
            message = f"{op.name} uses the result of a {dot.name} before it is waited for"
            self._log.report(
                Fault(FaultKind.READ_BEFORE_WAIT, op, message, dot, "this dot may still be in flight")
            )

    def redefine(self, name: SSAValue) -> None:
        """Each trip of a loop computes a value into the registers that it had on the trip before."""
        if dot := self.register_operands.get(name):
            op = op_of(name)
            message = (
                f"{op.name} recomputes a register operand while the {dot.name} that reads it is in flight"
            )
            note = "this dot, from the trip before, still reads those registers"
            self._log.report(Fault(FaultKind.REGISTER_IN_FLIGHT, op, message, dot, note, _severity(dot)))


def _severity(dot: Operation) -> Severity:
    """Only releases that protect the operands of Triton's own split print `ttng.two-ctas` for Hopper."""
    marked = module_attribute(dot, "ttng.two-ctas") is not None
    capability = GUARDS_REGISTER_OPERANDS
    protects = surely_supports(dot, capability) or (marked and release_of(dot).has(capability))
    source = dot.operands[0].owner
    while isinstance(source, ttg.ConvertLayoutOp):
        source = source.src.owner
    return Severity.WARNING if protects and isinstance(source, tt.SplitOp) else Severity.ERROR
