"""What the passes on TTIR share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar, cast

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.threads import sees_its_layout
from tritonlite.diagnostics import remark
from tritonlite.dialects import tt
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TtirPass
from tritonlite.passes.cleanup.dce import eliminate_dead_code
from tritonlite.passes.editing import erase
from tritonlite.passes.ttir.doubted_hints import doubt_hints
from tritonlite.passes.ttir.exactness import unsettled_by
from tritonlite.passes.ttir.memory_order import MemoryOrder
from tritonlite.passes.ttir.operands import TtirDot, is_warp_specialized, matrix_products
from tritonlite.passes.ttir.reindex import Skipped

_Dot = TypeVar("_Dot", bound=TtirDot)


@dataclass(frozen=True)
class DotPass(TtirPass, Generic[_Dot]):
    kinds: ClassVar[tuple[type[TtirDot], ...]] = (tt.DotOp,)

    reorder: bool = False
    """Allow another order of sums."""

    @abstractmethod
    def rewrite(self, dot: _Dot) -> bool:
        """Whether it changed anything. Raises `Skipped`, having added only ops that nothing uses."""

    def concerns(self, dot: _Dot) -> bool:
        """Nothing is said of the others."""
        return True

    def unsettled(self, function: tt.FuncOp) -> str | None:
        return unsettled_by(function)

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            self.run_on(function)

    def run_on(self, function: tt.FuncOp) -> bool:
        of_its_kinds = (cast(_Dot, dot) for dot in matrix_products(function) if isinstance(dot, self.kinds))
        dots = list(filter(self.concerns, of_its_kinds))
        if not dots:
            return False
        present, order, changed = set(function.walk()), MemoryOrder(function), False
        unsettled = None if self.reorder else self.unsettled(function)
        is_specialized = is_warp_specialized(function)
        is_laid_out = any(map(sees_its_layout, present))
        for dot in dots:
            try:
                if is_specialized:
                    raise Skipped(
                        "the kernel is warp-specialized, and Triton divides only some forms of a dot rightly"
                    )
                if is_laid_out:
                    raise Skipped(
                        "the kernel has assembly or a call that may rely on which elements a thread holds"
                    )
                if unsettled:
                    raise Skipped(f"{unsettled}; `reorder` allows the change")
                changed |= dot.parent is not None and self.rewrite(dot)
            except Skipped as reason:
                remark(dot, f"'{self.name}' left this dot alone: {reason}")
        if changed:
            eliminate_dead_code(function)
            doubt_hints(function)
            order.keep()
        else:
            for op in reversed([op for op in function.walk() if op not in present]):
                erase(op)
        return changed
