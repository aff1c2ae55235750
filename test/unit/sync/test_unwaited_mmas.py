"""An MMA without `is_async` is synchronous only if Triton is yet to add its wait."""

import pytest

import tritonlite
from support.racing_kernels import READ_FIRST_MMA, two_mmas
from tritonlite.analysis.async_order.findings import Hazards, find_hazards
from tritonlite.diagnostics import collecting
from tritonlite.execute import FaultKind, run
from tritonlite.ir.flow import functions
from tritonlite.sync.hazards import Hazard

COMMIT = "ttng.tc_gen5_commit %bar : !bar\n"
RACE, CLEAN, UNSURE = (
    ({Hazard.EARLY_READ}, [], {FaultKind.READ_BEFORE_WAIT}),
    (set(), [], set()),
    (set(), ["ttng.tc_gen5_mma"], set()),
)
COMMIT_ELSEWHERE = """ttg.warp_specialize(%bar) default { ttg.warp_yield }
    partition0(%own: !bar) num_warps(4) {
      ttng.tc_gen5_commit %own : !bar
      ttg.warp_return
    } : (!bar) -> ()"""


def verdict(text, release="3.6"):
    module = tritonlite.parse(text, release)
    with collecting():
        hazards, result = find_hazards(functions(module)[0]), run(module, grid=(1,))
    assert result.unsupported is None
    return (
        {finding.incident.hazard for finding in hazards.findings},
        [gap.op.name for gap in hazards.gaps],
        {fault.kind for fault in result.faults},
    )


KERNELS = {
    "Gluon, the next MMA commits": (two_mmas(READ_FIRST_MMA), RACE),
    "Gluon, nothing commits": (two_mmas(READ_FIRST_MMA, signal=""), RACE),
    "no tokens, a commit": (two_mmas(COMMIT + READ_FIRST_MMA, token="", signal=""), RACE),
    "no tokens, nothing commits": (two_mmas(READ_FIRST_MMA, token="", signal=""), CLEAN),
    "no tokens, the next MMA commits": (two_mmas(READ_FIRST_MMA, token=""), UNSURE),
    "no tokens, another partition commits": (
        two_mmas(READ_FIRST_MMA + COMMIT_ELSEWHERE, token="", signal=""),
        UNSURE,
    ),
    "TLX before its passes": (
        two_mmas(READ_FIRST_MMA, signal="", release="3.7+fb", attributes="tlx.has_tlx_ops = true, "),
        CLEAN,
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_read_with_no_wait(name):
    kernel, expected = KERNELS[name]
    assert verdict(kernel.text(sound=False), kernel.release) == expected


def test_plain_tritons_tokens_show_that_its_waits_are_yet_to_come():
    text = two_mmas(COMMIT + READ_FIRST_MMA).text(sound=False)
    assert verdict(text.replace("%e[]", "%e[%first]")) == CLEAN


def test_old_releases_add_the_wait_to_any_text():
    text = two_mmas(READ_FIRST_MMA, signal="").text(sound=False).replace("colStride = 1", "unpacked = true")
    assert verdict(text, "3.4") == CLEAN
    assert verdict(text, "3.5") == RACE


def test_the_race_is_repaired():
    text = two_mmas(READ_FIRST_MMA, signal="").text(sound=False)
    repaired = tritonlite.parse(tritonlite.optimize(text, "repair-hazards", "3.6"), "3.6")
    assert find_hazards(functions(repaired)[0]) == Hazards()


def test_partitions_that_triton_has_yet_to_lower_are_no_hang():
    body = """nvws.warp_group
        partition0 num_warps(4) {
          ttng.tc_gen5_commit %bar : !bar
          nvws.warp_group.return
        }
        ttng.wait_barrier %bar, %c0 : !bar"""
    module = tritonlite.parse(two_mmas(body, signal="").text(sound=False), "3.6")
    hazards = find_hazards(functions(module)[0])
    assert (hazards.findings, [gap.op.name for gap in hazards.gaps]) == ((), ["nvws.warp_group"])
