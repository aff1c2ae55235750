"""One of Triton's own passes, with its options."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from xdsl.dialects.builtin import ModuleOp

from tritonlite.diagnostics import SourceFile
from tritonlite.dialects.registry import new_context
from tritonlite.passes.base import TritonPass
from tritonlite.passes.registry import find_pass
from tritonlite.syntax.parser import open_parser
from tritonlite.syntax.printer import module_text
from tritonlite.syntax.source import attach_source, source_of

if TYPE_CHECKING:
    from tritonlite.passes.stock.wheel import Wheel

STOCK_PREFIX = "stock-"
"""Picks Triton's pass where one of ours has the same name."""


@dataclass(frozen=True)
class StockPass(TritonPass):
    if TYPE_CHECKING:
        wheel: ClassVar[Wheel]

    @property
    def request(self) -> tuple[str, dict[str, Any]]:
        """Its name in Triton, and the options that were given."""
        given = {key.replace("_", "-"): value for key, value in vars(self).items() if value is not None}
        return self.name.removeprefix(STOCK_PREFIX), given

    def run(self, module: ModuleOp) -> None:
        """For a caller that holds a module. A pipeline reads Triton's text back only when it must."""
        (text,) = self.wheel.run([self.request], SourceFile("<input>", module_text(module)), False)
        parser = open_parser(new_context(), SourceFile(f"<after {self.name}>", text), self.wheel.release)
        after = parser.located(parser.parse_module)
        module.body.detach_block(0)
        module.body.add_block(after.body.detach_block(0))
        module.attributes = after.attributes
        attach_source(module, source_of(after))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.name, vars(self))


def _rebuilt(name: str, options: dict[str, Any]) -> object:
    """In another process, which has to make the class again."""
    kind = find_pass(name)
    return kind and kind(**options)
