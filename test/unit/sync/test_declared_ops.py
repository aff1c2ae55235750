"""A new op that synchronizes needs only its declaration, in `check` and in the executor."""

import subprocess
import sys

import pytest

from support.snippets import kernel

DECLARATIONS = """
from xdsl.irdl import operand_def, traits_def

from tritonlite.dialects.constraints import I32, MEMDESC
from tritonlite.dialects.events import Arrive, AwaitPhase
from tritonlite.dialects.traits import Effects
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import TritonOp


class RingAndListenOp(TritonOp):
    name = "ttng.ring_and_listen"
    bell = operand_def(MEMDESC)
    turn = operand_def(I32)
    traits = traits_def(
        Effects(then=lambda op: [Arrive(op.bell), AwaitPhase(op.bell, op.turn)]), Syntax(" $bell, $turn{} : @bell")
    )
"""


@pytest.mark.parametrize(("tool", "flags"), [("opt", ["--check", "-o", "-"]), ("run", [])])
@pytest.mark.parametrize(("second_turn", "hangs"), [("%c1", False), ("%c0", True)])
def test_an_op_that_arrives_and_waits(tmp_path, tool, flags, second_turn, hangs):
    body = f"""%bar = ttg.local_alloc : () -> !bar
        ttng.init_barrier %bar, 1 : !bar
        ttng.ring_and_listen %bar, %c0 : !bar
        ttng.ring_and_listen %bar, {second_turn} : !bar"""
    (declared := tmp_path / "ops.py").write_text(DECLARATIONS)
    (file := tmp_path / "kernel.ttgir").write_text(kernel("", body))
    command = [sys.executable, "-m", f"tritonlite.tools.{tool}", file, "--load", declared, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode != 0, "this wait" in done.stdout + done.stderr) == (hangs, hangs), done.stderr
