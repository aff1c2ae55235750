"""PTX that a pass writes into a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue

from tritonlite.dialects import tt
from tritonlite.passes.editing import Builder


class InlineAsm(NamedTuple):
    asm: str
    constraints: str
    pack: int = 1
    """How many elements of each operand one run of it takes."""
    pure: bool = True

    def emit(
        self, build: Builder, args: Sequence[SSAValue], types: Sequence[Attribute], name: str | None = None
    ) -> tt.ElementwiseInlineAsmOp:
        return build.op(
            tt.ElementwiseInlineAsmOp,
            name,
            args=args,
            outputs=types,
            asm_string=self.asm,
            constraints=self.constraints,
            packed_element=self.pack,
            pure=self.pure,
        )
