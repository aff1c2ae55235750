"""A new op that synchronizes needs only its declaration, in `check` and in the executor."""

import re
import subprocess
import sys

import pytest

from support.racing_kernels import RACING_KERNELS, after_a_dot
from support.snippets import kernel

DECLARATIONS = """
from xdsl.irdl import operand_def, result_def, traits_def

from tritonlite.dialects.constraints import I32, MEMDESC, TENSOR
from tritonlite.dialects.events import Arrive, AwaitPhase, Engine, Wait
from tritonlite.dialects.traits import PURE, Effects
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import TritonOp


class RingAndListenOp(TritonOp):
    name = "ttng.ring_and_listen"
    bell = operand_def(MEMDESC)
    turn = operand_def(I32)
    traits = traits_def(
        Effects(then=lambda op: [Arrive(op.bell), AwaitPhase(op.bell, op.turn)]), Syntax(" $bell, $turn{} : @bell")
    )


class FinishDotsOp(TritonOp):
    name = "ttng.new_wait"
    src = operand_def(TENSOR)
    result = result_def(TENSOR)
    traits = traits_def(Effects(then=lambda op: [Wait(Engine.WGMMA)]), Syntax(" $src{} : @src", result="src"))


class PickOp(TritonOp):
    name = "ttg.new_view"
    src = operand_def(MEMDESC)
    result = result_def(MEMDESC)
    traits = traits_def(PURE, Syntax(" $src{} : @src -> @result"))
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


def checked(tmp_path, text, declarations, status=0):
    (file := tmp_path / "kernel.ttgir").write_text(text)
    (declared := tmp_path / "ops.py").write_text(declarations or "")
    how = ["--load", declared] if declarations else ["-allow-unregistered-dialect"]
    flags = ["--check", *how, "--triton-release=3.6", "-o", tmp_path / "out.ttgir"]
    command = [sys.executable, "-m", "tritonlite.tools.opt", file, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status and not re.search("warning|Traceback", done.stderr), done.stderr
    return done.stderr


def test_a_new_op_may_be_the_wait_for_a_dot(tmp_path):
    unknown = '%sums = "ttng.new_wait"(%dot) : (!sums) -> !sums'
    text = re.sub(r"%sums = ttng.warp_group_dot_wait.*", unknown, after_a_dot("").text(sound=True))
    assert "'ttng.new_wait' may wait" in checked(tmp_path, text, None)
    assert checked(tmp_path, text, DECLARATIONS) == ""


@pytest.mark.parametrize("declarations", [None, DECLARATIONS], ids=["unknown", "declared"])
def test_or_a_view_of_any_buffer(tmp_path, declarations):
    unknown = '%whole = ttg.local_alloc : () -> !b\n%b = "ttg.new_view"(%whole) : (!b) -> !b'
    racing = RACING_KERNELS["write under a store"].text(sound=False)
    text = racing.replace("%b = ttg.local_alloc : () -> !b", unknown)
    assert "which buffer 'ttg.new_view' gives [async-unchecked]" in checked(tmp_path, text, declarations)


def test_a_field_with_one_of_xdsls_own_constraints_is_named(tmp_path):
    said = checked(tmp_path, kernel("", ""), DECLARATIONS.replace("operand_def(I32)", "operand_def()"), 2)
    assert "ops.py" in said and "'turn' needs a rule of tritonlite.dialects.constraints" in said
