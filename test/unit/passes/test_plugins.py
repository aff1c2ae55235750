"""Users' own passes, and our dialects in xDSL's own tools."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from xdsl.dialects.builtin import f32

import tritonlite
from support.dumps import DATA
from tritonlite.dialects import arith
from tritonlite.passes.editing import insert_before, replace

DUMP = DATA / "triton-3.6.0" / "layernorm_sm90.ttgir"
PLUGIN = """
from dataclasses import dataclass
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

@dataclass(frozen=True)
class Stamp(ModulePass):
    name = "stamp"
    words: tuple[str, ...] = ()

    def apply(self, ctx, op):
        op.attributes["stamp"] = StringAttr("+".join(self.words))

class Meddler(ModulePass):
    name = "meddler"
    how_often: int = 1

    def apply(self, ctx, op):
        for inner in op.walk():
            if inner.name == "arith.divf":
                inner.operands = inner.operands[::-1]

class Vandal(ModulePass):
    name = "vandal"

    def apply(self, ctx, op):
        constant = next(inner for inner in op.walk() if inner.name == "arith.constant")
        block = constant.parent
        constant.detach()
        block.insert_op_before(constant, block.last_op)
"""


@pytest.fixture
def plugin(tmp_path):
    (path := tmp_path / "my_passes.py").write_text(PLUGIN)
    return path


def test_load_adds_a_pass_with_options(opt, plugin):
    assert 'stamp = "a+b"' in opt(DUMP, "--stamp=words=a,b", "--load", plugin).out


@pytest.mark.parametrize("hint", ["list[int]", "tuple[int, ...]", "Sequence[int]"])
def test_an_option_can_be_any_kind_of_sequence(opt, plugin, hint):
    source = PLUGIN.replace("tuple[str, ...]", hint).replace('"+".join(self.words)', "str(sum(self.words))")
    plugin.write_text("from collections.abc import Sequence" + source)
    assert 'stamp = "7"' in opt(DUMP, "--stamp=words=3,4", "--load", plugin).out


def test_a_field_of_a_plain_class_is_explained(opt, plugin):
    assert (
        "put @dataclass(frozen=True) on Meddler" in opt(DUMP, "--load", plugin, "--meddler=how-often=2").err
    )


def test_a_loaded_file_imports_its_neighbour(opt, plugin):
    plugin.with_name("my_neighbour.py").write_text("SIGN = '&'")
    plugin.write_text("from my_neighbour import SIGN" + PLUGIN.replace('"+"', "SIGN"))
    before = list(sys.path)
    assert 'stamp = "a&b"' in opt(DUMP, "--stamp=words=a,b", "--load", plugin).out
    assert sys.path == before


def test_a_pass_that_breaks_the_ir_is_named(opt, plugin):
    status, out, err = opt(DUMP, "--load", plugin, "--vandal", "--cse")
    assert (status, out) == (1, "") and "'vandal' left invalid IR" in err


def test_validate_catches_a_pass_that_changes_the_result(opt, plugin):
    assert opt(DUMP, "--load", plugin, "--meddler").status == 0
    status, out, err = opt(DUMP, "--load", plugin, "--cse", "--meddler", "--validate")
    assert (status, out) == (1, "") and "'meddler' broke the kernel" in err and "differs" in err


def test_validate_says_when_it_compared_nothing(opt, tmp_path):
    (path := tmp_path / "k.ttgir").write_text("tt.func @f() {\n%c = arith.constant 1 : i32\ntt.return\n}")
    status, _, err = opt(path, "--dce", "--validate")
    assert status == 0 and "warning: 'dce' was not validated" in err


def test_a_file_that_cannot_load_is_located(opt, tmp_path):
    (path := tmp_path / "broken.py").write_text("\nundefined_name\n")
    status, _, err = opt(DUMP, "--load", path)
    assert status == 2 and "broken.py:2: cannot be loaded: NameError" in err


def test_an_entry_point_adds_a_pass(plugin, tmp_path):
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[tritonlite.passes]\nstamp = my_passes:Stamp\n")
    command = [sys.executable, "-m", "tritonlite.tools.opt", DUMP, "--stamp=words=x"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert 'stamp = "x"' in done.stdout


def test_stock_xdsl_opt_reads_our_dialects_beside_its_own():
    text = """
    tt.func @f(%p: !tt.ptr<i32>) {
      %one = arith.constant 1 : i32
      %unused = tt.get_program_id x : i32
      tt.store %p, %one : !tt.ptr<i32>
      tt.return
    }"""
    command = [Path(sys.executable).with_name("xdsl-opt"), "-p", "tritonlite-dce"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert "tt.store %p, %one : !tt.ptr<i32>" in done.stdout, done.stderr
    assert "get_program_id" not in done.stdout


def test_a_misspelt_field_is_answered_with_the_fields_of_the_op():
    with pytest.raises(TypeError, match="no field 'left'; it has lhs, rhs, result, fastmath"):
        arith.MulFOp.make(left=None, result=f32)


def test_make_takes_a_keyword_and_replace_a_single_value():
    module = tritonlite.parse(
        "tt.func @f(%a: i32) -> i32 {\n%b = arith.maxsi %a, %a : i32\ntt.return %b : i32\n}"
    )
    (op,) = (op for op in module.walk() if isinstance(op, arith.MaxSIOp))
    insert_before(op, arith.CmpIOp.make(op, predicate="ult", lhs=op.lhs, rhs=op.rhs))
    with pytest.raises(ValueError, match="expected one of eq, ne, slt"):
        arith.CmpIOp.make(op, predicate="less", lhs=op.lhs, rhs=op.rhs)
    replace(op, op.lhs)
    assert "arith.cmpi ult, %a, %a : i32\n    tt.return %a : i32" in tritonlite.to_text(module)
