"""What one program of a grid may ask of the others."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.dialects import scf, tt
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.syntax.nesting import enclosing
from tritonlite.syntax.rules import is_set


def may_wait_for_another(op: Operation) -> bool:
    may_see_others = isinstance(op, AtomicOp) or (isinstance(op, tt.LoadOp) and is_set(op.is_volatile))
    return isinstance(op, tt.AtomicPollOp) or (may_see_others and enclosing(op, scf.WhileOp) is not None)
