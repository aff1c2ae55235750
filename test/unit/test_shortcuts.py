"""Each shortcut that saves time gives what the long way gives."""

import dataclasses
import gc
import inspect
import re
import subprocess
import sys

import pytest
from xdsl.ir import Operation

import tritonlite
from support.dumps import DATA, dump_id, dumps
from tritonlite.dialects.registry import MLIR_DIALECTS, TRITON_DIALECTS, load_dialect
from tritonlite.reading import parse_type
from tritonlite.startup import hurried
from tritonlite.syntax.op import TritonOp

SOME_DUMPS = dumps("triton-3.9.0/*")


def test_hurrying_leaves_python_as_it_was_even_after_an_error():
    before = dict(vars(dataclasses))
    with pytest.raises(KeyError), hurried():
        assert not gc.isenabled() and vars(dataclasses) != before
        raise KeyError
    assert gc.isenabled() and vars(dataclasses) == before


def test_hurrying_does_not_touch_a_users_dataclass():
    with hurried():

        @dataclasses.dataclass
        class Theirs:
            size: int

    assert Theirs.__doc__ == "Theirs(size: int)"
    assert list(inspect.signature(Theirs).parameters) == ["size"]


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


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("tensor<4xf32, #ttg.slice<{dim = 0, dim = 1}>>", "'dim' is given twice"),
        ("tensor<4xf32, #ttg.slice<{dim = 4294967296}>>", "from 0 to 2^32 - 1"),
        ("tensor<99999x99999x99999xf32>", "at most 2^40 elements"),
        ("tensor<4xf32", "expected '>'"),
        ("tensor<4xyz>", "expected a type"),
    ],
)
def test_quick_patterns_let_no_error_through(text, said):
    with pytest.raises(tritonlite.TritonliteError, match=re.escape(said)):
        parse_type(text)
