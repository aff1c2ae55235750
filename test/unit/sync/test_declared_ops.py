"""A new op that synchronizes needs only its declaration, in `check` and in the executor."""

import re
import subprocess
import sys

import pytest

from support.racing_kernels import RACING_KERNELS, after_a_dot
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


def checked_with_unknown_op(tmp_path, text):
    (file := tmp_path / "kernel.ttgir").write_text(text)
    flags = ["--check", "-allow-unregistered-dialect", "--triton-release=3.6", "-o", tmp_path / "out.ttgir"]
    done = subprocess.run(
        [sys.executable, "-m", "tritonlite.tools.opt", file, *flags],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0 and "[async-unchecked]" in done.stderr and "warning" not in done.stderr, (
        done.stderr
    )
    return done.stderr


def test_an_op_that_is_not_declared_may_be_the_wait_for_a_dot(tmp_path):
    unknown = '%sums = "ttng.new_wait"(%dot) : (!sums) -> !sums'
    text = re.sub(r"%sums = ttng.warp_group_dot_wait.*", unknown, after_a_dot("").text(sound=True))
    assert "'ttng.new_wait' may wait" in checked_with_unknown_op(tmp_path, text)


def test_or_a_view_of_any_buffer(tmp_path):
    unknown = '%whole = ttg.local_alloc : () -> !b\n%b = "ttg.new_view"(%whole) : (!b) -> !b'
    text = (
        RACING_KERNELS["write under a store"]
        .text(sound=False)
        .replace("%b = ttg.local_alloc : () -> !b", unknown)
    )
    assert "which buffer 'ttg.new_view' gives" in checked_with_unknown_op(tmp_path, text)
