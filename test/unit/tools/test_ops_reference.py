"""The reference of ops."""

import re
from importlib import import_module

from support.dumps import ROOT
from tritonlite.tools.ops import main


def test_every_op_that_the_parser_is_tested_on_has_an_entry_whose_class_exists(capsys):
    assert main([]) == 0
    entries = re.findall(r"^(\S+)  \((\w+)\.(\w+)", capsys.readouterr().out, re.MULTILINE)
    for name, dialect, kind in entries:
        assert getattr(import_module(f"tritonlite.dialects.{dialect}"), kind).name == name
    text = (ROOT / "test" / "lit" / "dialects" / "every_op.ttgir").read_text()
    used = set(re.findall(r'^\s+(?:%[^=\n]+= )?"?([a-z]+\.[\w.]+)', text, re.MULTILINE))
    assert len(used) > 100 and used - {name for name, _, _ in entries} <= {
        "builtin.unrealized_conversion_cast"
    }


def test_an_entry_gives_fields_effects_and_releases(capsys):
    assert main(["ttg.LocalGatherOp"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert shown.startswith("ttg.local_gather (ttg.LocalGatherOp; only in 3.7") and "3.6" not in shown
    for line in ("operand token optional; an async token", "result result a tensor; inferred", "reads src"):
        assert line in shown


def test_a_misspelt_op_gets_a_suggestion(capsys):
    assert main(["tt.reshpae"]) == 2
    assert "did you mean 'tt.reshape'?" in capsys.readouterr().err
