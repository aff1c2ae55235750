"""The hook leaves Python and xDSL as they were, and its keys follow the code that is loaded."""

import os
import subprocess
import sys

import pytest

from tritonlite import hook

PASS = """
from dataclasses import dataclass
from xdsl.passes import ModulePass
import helper
LIMIT = 1
def making(number):
    @dataclass(frozen=True)
    class Mine(ModulePass):
        name = "mine"
        names: frozenset = frozenset("abcdef")
        def apply(self, ctx, op, default=1):
            return [number, LIMIT, helper.value(), op.name in {"x", "y", "z"}][:1]
    return Mine()
MINE = making(1)
"""


def said_by(script, **environment):
    return subprocess.check_output(
        [sys.executable, "-B", "-c", script], env=os.environ | environment, text=True
    )


def tag_of(text, monkeypatch, helper="def value(): return 1"):
    for name, source in ("helper", helper), ("mine", text):
        monkeypatch.setitem(sys.modules, name, module := type(sys)(name))
        exec(source, vars(module))
    return hook.choice(module.MINE)


@pytest.mark.parametrize(
    "edit",
    [
        ("making(1)", "making(2)"),
        ("LIMIT = 1", "LIMIT = 2"),
        ("default=1", "default=2"),
        ("[:1]", "[:2]"),
        ("abc", "bc"),
    ],
)
def test_a_key_follows_closures_globals_defaults_code_and_fields(edit, monkeypatch):
    assert tag_of(PASS, monkeypatch) == tag_of(PASS, monkeypatch) != tag_of(PASS.replace(*edit), monkeypatch)


def test_a_key_follows_a_helper_in_another_file(monkeypatch):
    assert tag_of(PASS, monkeypatch) != tag_of(PASS, monkeypatch, "def value(): return 2")


def test_a_key_is_of_the_loaded_code_and_the_same_in_every_process(tmp_path):
    (tmp_path / "helper.py").write_text("def value(): return 1")
    (tmp_path / "mine.py").write_text(PASS)
    script = f"import sys; sys.path.append({str(tmp_path)!r}); import mine; from tritonlite import hook; %s; print(hook.choice(['cse', mine.MINE]))"
    first = said_by(script % "pass", PYTHONHASHSEED="1")
    edit = "from pathlib import Path; file = Path(mine.__file__); file.write_text(file.read_text().replace('making(1)', 'making(2)'))"
    assert first == said_by(script % edit, PYTHONHASHSEED="2") != said_by(script % "pass")


def test_xdsl_keeps_its_virtual_subclasses():
    script = "from tritonlite import hook; hook.choice('cse'); from xdsl.dialects.hw import InnerRefNamespaceLike; from xdsl.traits import SymbolTable; print(issubclass(SymbolTable, InnerRefNamespaceLike))"
    assert said_by(script) == "True\n"
