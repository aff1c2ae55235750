"""Each shortcut that saves time gives what the long way gives."""

import copy
import pickle
import re
import subprocess
import sys

import pytest
from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Block, Operation

import tritonlite
from support.dumps import DATA, dump_id, dumps
from tritonlite.dialects import arith
from tritonlite.dialects.registry import MLIR_DIALECTS, TRITON_DIALECTS, load_dialect
from tritonlite.dialects.types import tensor_type
from tritonlite.driver.reading import parse_type
from tritonlite.syntax.op import TritonOp

SOME_DUMPS = dumps("triton-3.9.0/*")


def test_threads_can_meet_the_same_new_ops_at_once():
    script = (
        "import sys, tritonlite.api; from concurrent.futures import ThreadPoolExecutor;"
        "text = open(sys.argv[1]).read(); sys.setswitchinterval(1e-6);"
        "print(set(ThreadPoolExecutor(4).map(lambda _: tritonlite.optimize(text, []), range(4))) == {text})"
    )
    dump = DATA / "triton-3.6.0" / "matmul_sm90.ttgir"
    done = subprocess.run([sys.executable, "-c", script, dump], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_every_op_has_a_definition_with_no_defaults_for_create_to_skip():
    kinds = [kind for name in TRITON_DIALECTS + MLIR_DIALECTS for kind in load_dialect(name).operations]
    assert len(kinds) > 200
    for kind in kinds:
        traits, definition = set(kind.traits), kind.get_irdl_definition()
        assert definition.name == kind.name and set(definition.traits) == traits
        assert all(field.default_value is None for field in definition.properties.values())


def test_an_implicit_builder_takes_our_ops():
    with ImplicitBuilder(block := Block()):
        one = arith.ConstantOp.of(1, i32)
        two = arith.AddIOp.make(lhs=one, rhs=one)
    assert list(block.ops) == [one, two]


def test_a_module_survives_a_deep_copy_and_a_pickle_into_a_new_process():
    module = tritonlite.parse(
        "tt.func @f(%a: i32) {\n%b = arith.addi %a, %a : i32\ntt.return loc(unknown)\n}"
    )
    text = tritonlite.to_text(module)
    assert text.count("loc(unknown)") == 1 and tritonlite.to_text(copy.deepcopy(module)) == text
    script = (
        "import pickle, sys, tritonlite; module = pickle.load(sys.stdin.buffer);"
        "print([*module.walk()][2].lhs.type, tritonlite.to_text(module), end='')"
    )
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(module), capture_output=True)
    assert (done.stdout.decode(), done.stderr) == (f"i32 {text}", b"")


def test_a_shape_of_floats_is_refused_and_spoils_no_later_type():
    with pytest.raises(TypeError, match="integer"):
        tensor_type([2048 / 2, 512], f32, None)
    assert str(parse_type("tensor<1024x512xf32>")) == "tensor<1024x512xf32>"


@pytest.mark.parametrize("path", SOME_DUMPS, ids=dump_id)
def test_walk_and_create_agree_with_xdsl(path, monkeypatch):
    text = path.read_text("utf-8")
    ours = tritonlite.parse(text)
    walked = list(ours.walk())
    monkeypatch.setattr(TritonOp, "walk", Operation.walk)
    monkeypatch.setattr(TritonOp, "create", vars(Operation)["create"])
    assert walked == list(ours.walk())
    theirs = tritonlite.parse(text)
    assert theirs.is_structurally_equivalent(ours)

    def uses(op):
        return [[(use.operation.name, use.index) for use in result.uses] for result in op.results]

    assert [*map(uses, walked)] == [*map(uses, theirs.walk())]


@pytest.mark.parametrize("path", SOME_DUMPS, ids=dump_id)
def test_spacing_that_no_quick_pattern_matches_reads_the_same(path):
    text = path.read_text("utf-8")
    spaced = re.sub(r"(?<=\d)x(?=[a-z!])", " x", text).replace(" = ", "  =  ").replace("loc(", "loc( ")
    assert tritonlite.to_text(tritonlite.parse(spaced)) == text


@pytest.mark.parametrize("place", ["unknown", 'fused["a.py":1:2, "b.py":3:4]', '"x"("a.py":1:2)'])
def test_a_location_that_recurs_keeps_each_of_its_spellings(place):
    uses = [place, "#loc", "#loc1", place, "#loc2"]
    ops = "".join(f"    %{at} = tt.get_program_id x : i32 loc({use})\n" for at, use in enumerate(uses))
    module = f"module {{\n  tt.func @f() {{\n{ops}    tt.return\n  }}\n}}\n"
    text = f"#loc = loc({place})\n{module}#loc1 = loc({place})\n#loc2 = loc({place})\n"
    assert tritonlite.to_text(tritonlite.parse(text)) == text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("tensor<4xf32, #ttg.slice<{dim = 0, dim = 1}>>", "'dim' is given twice"),
        ("tensor<4xf32, #ttg.slice<{dim = 4294967296}>>", "from 0 to 2^32 - 1"),
        ("tensor<99999x99999x99999xf32>", "at most 2^40 elements"),
        ("tensor<4xf32", "expected '>'"),
        ("tensor<4xyz>", "expected a type"),
        ("tensor<4xf32, # >", "expected a name after '#'"),
    ],
)
def test_quick_patterns_let_no_error_through(text, said):
    with pytest.raises(tritonlite.TritonliteError, match=re.escape(said)):
        parse_type(text)
