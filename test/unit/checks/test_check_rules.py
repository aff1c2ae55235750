"""`check` on real dumps, whole and sabotaged, and on the operands of each MMA."""

import json
import re

import pytest
from xdsl.dialects.builtin import UnitAttr

import tritonlite
from support.checking import diagnostics, findings, sabotaged
from support.dumps import DATA, ROOT, dump_id, dumps
from support.mma_kernels import BROKEN, VALID
from tritonlite.checks import mma as mma_rules
from tritonlite.checks.rule import Rule, areas
from tritonlite.diagnostics import collecting
from tritonlite.dialects import ttng

REAL_FAULTS = ("wgmma-register", "tmem-")
"""Stock Triton's own dumps break these rules. Their areas' tests show that they do."""


def others(found):
    return {finding for finding in found if not finding.split()[1].startswith(REAL_FAULTS)}


@pytest.mark.parametrize("path", dumps(), ids=dump_id)
def test_a_real_dump_is_clean(path):
    assert others(findings(path.read_text(), path.parent.name)) == set()


def test_it_changes_nothing():
    text = (DATA / "triton-3.6.0/matmul_device_desc_sm90.ttgir").read_text()
    assert tritonlite.optimize(text, "check") == tritonlite.optimize(text, "")


@pytest.mark.parametrize("case", VALID)
def test_a_valid_mma_is_clean(case):
    assert findings(VALID[case], "3.9") == set()


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_mma_names_its_rule(case):
    rule, text = BROKEN[case]
    assert findings(text, "3.6") == {f"error {rule}"}


def test_a_finding_has_the_kernels_python_line():
    text = next(sabotaged((DATA / "triton-3.6.0/matmul_device_desc_sm90.ttgir").read_text(), "more_bytes"))
    [found] = diagnostics(text)
    assert (found.rule, found.python_line.file[-3:]) == ("tma-expect-bytes", ".py")


def test_the_json_report_has_each_finding_when_check_fails(opt, tmp_path):
    report = tmp_path / "report.json"
    assert opt(ROOT / "docs/examples/check_ring.ttgir", "--check", f"--report={report}").status == 1
    [found] = json.loads(report.read_text())["diagnostics"]
    assert (found["severity"], found["rule"]) == ("error", "tma-shared-alignment")
    assert "byte 64" in found["message"] and found["fix"] and found["line"]


def test_the_manual_has_one_entry_for_each_rule():
    entries = re.findall(
        r"(?m)^\| `([a-z0-9]+(?:-[a-z0-9]+)+)` \|", (ROOT / "docs/checks.md").read_text("utf-8")
    )
    rules = {rule.name for area in areas() for rule in vars(area).values() if isinstance(rule, Rule)}
    assert sorted(entries) == sorted(rules)


def test_one_mma_of_two_with_two_ctas_is_an_error():
    module = tritonlite.parse(VALID["tcgen05_f16"])
    [mma] = [op for op in module.walk() if isinstance(op, ttng.TCGen5MMAOp)]
    paired = mma.clone()
    paired.properties["two_ctas"] = UnitAttr()
    mma.parent.insert_op_after(paired, mma)
    with collecting() as sink:
        mma_rules.check(module.body.block.first_op)
    assert [found.rule for found in sink.errors] == ["tcgen05-cta-group"]
