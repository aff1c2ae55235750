"""The rules of the `llvm` ops that take a buffer's address."""

from __future__ import annotations

from tritonlite.dialects import llvm
from tritonlite.dialects.rules.base import Flaws, Place, rule, show
from tritonlite.syntax.rules import ints_of


@rule(llvm.ExtractValueOp)
def extract_value(op: llvm.ExtractValueOp, place: Place) -> Flaws:
    position = ints_of(op.indices)
    if (member := llvm.member_at(op.container.type, position)) is None:
        yield f"has the position {list(position)}, which {show(op, op.container.type)} lacks"
    elif member != op.result.type:
        yield f"extracts a member of the type {show(op, member)}, not {show(op, op.result.type)}"


@rule(llvm.PtrToIntOp)
def pointer_to_integer(op: llvm.PtrToIntOp, place: Place) -> Flaws:
    if not isinstance(op.src.type, llvm.LLVMPointerType):
        yield f"needs an LLVM pointer, not {show(op, op.src.type)}"
