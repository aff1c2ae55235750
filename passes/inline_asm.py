"""PTX that a pass writes into a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue

from tritonlite.analysis.values.aliases import TETHER_ASM
from tritonlite.dialects import tt
from tritonlite.dialects.types import bits_of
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


def tethered(build: Builder, value: SSAValue) -> SSAValue:
    """A copy of which LLVM knows nothing, and that costs no instruction. 16-bit elements go in pairs."""
    bits = bits_of(value.type)
    copy = InlineAsm(TETHER_ASM[bits], "=h,h" if bits == 8 else "=r,r", 1 if bits == 32 else 2)
    return copy.emit(build, [value], [value.type]).results[0]
