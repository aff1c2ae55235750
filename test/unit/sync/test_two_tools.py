"""`check` and the executor find the same hazards, kind by kind. Each difference is listed, with its cause."""

import pytest

import tritonlite
from support.checking import SABOTAGE, sabotaged
from support.dumps import DATA
from support.racing_kernels import RACING_KERNELS
from tritonlite.analysis.async_order.findings import Hazards, find_hazards
from tritonlite.diagnostics import collecting
from tritonlite.execute import FaultKind, run
from tritonlite.execute.races import FAULT_KINDS
from tritonlite.ir.flow import functions
from tritonlite.ir.target import explicit_cluster_shape
from tritonlite.sync.hazards import Hazard

IN_A_RUN = {hazard: {kind} for hazard, kind in FAULT_KINDS.items()} | {
    Hazard.EARLY_ACCUMULATOR: {FaultKind.READ_BEFORE_WAIT},
    Hazard.EARLY_EXIT: {FaultKind.OVERWRITE_IN_FLIGHT},
    Hazard.USE_AFTER_FREE: {FaultKind.OUT_OF_BOUNDS},
    Hazard.CTA_NOT_READY: {FaultKind.UNSYNCHRONISED, FaultKind.BARRIER_MISUSE},
    Hazard.CTA_GONE: {FaultKind.UNSYNCHRONISED},
    Hazard.UNINITIALIZED: {FaultKind.BARRIER_MISUSE},
    Hazard.EARLY_INITIALIZATION: {FaultKind.BARRIER_MISUSE},
    Hazard.EXTRA_ARRIVAL: {FaultKind.BARRIER_MISUSE},
    Hazard.EARLY_ARRIVAL: {FaultKind.BARRIER_MISUSE},
    Hazard.NEVER_COMPLETES: {FaultKind.DEADLOCK},
    Hazard.WRONG_BYTES: {FaultKind.DEADLOCK, FaultKind.BARRIER_MISUSE},
    # A run gives each buffer memory of its own.
    Hazard.REUSED: set(),
    Hazard.REUSED_BY_WARPS: set(),
    Hazard.REUSED_BY_CTA: set(),
}


def both(text, release):
    module = tritonlite.parse(text, release)
    with collecting():
        result = run(module, grid=explicit_cluster_shape(module))
        assert result.unsupported is None, result.describe()
        return find_hazards(functions(module)[0]), {fault.kind for fault in result.faults}


def differences(hazards, faults):
    """What only `check` finds, and what only the run does."""
    found = {finding.incident.hazard for finding in hazards.findings}
    matched = {kind for hazard in found for kind in IN_A_RUN[hazard]}
    return {hazard for hazard in found if not IN_A_RUN[hazard] & faults} | faults - matched


def test_each_hazard_has_a_kernel():
    assert {kernel.hazard for kernel in RACING_KERNELS.values()} == set(Hazard) == set(IN_A_RUN)


@pytest.mark.parametrize("name", RACING_KERNELS)
def test_a_small_kernel_and_its_twin(name):
    kernel = RACING_KERNELS[name]
    assert both(kernel.text(sound=True), kernel.release) == (Hazards(), set())
    hazards, faults = both(kernel.text(sound=False), kernel.release)
    assert {finding.incident.hazard for finding in hazards.findings} == {kernel.hazard}
    assert differences(hazards, faults) == (set() if IN_A_RUN[kernel.hazard] else {kernel.hazard})


def test_a_run_says_if_it_is_clean_only_by_a_guess_of_the_release():
    kernel = RACING_KERNELS["store with no fence"]
    with collecting():
        sound, unfenced = (run(tritonlite.parse(kernel.text(sound=each))) for each in (True, False))
    assert sound.ok and sound.caveat is None
    assert unfenced.ok and "also fits 3.6, where it has faults" in unfenced.summary()


SPECIALIZED, PAIR = "3.6.0/gluon_specialized_matmul_sm100", "3.9.0/gluon_pair_mma_sm100_ctas2"
DUMPS = (
    "3.3.1/matmul_sm100",
    "3.6.0/matmul_device_desc_sm90",
    SPECIALIZED,
    "3.9.0/gluon_multicast_load_sm90_ctas2",
    PAIR,
)
KNOWN_DIFFERENCES = {
    # Only a run has data, and so sees that what was read too early had never been written.
    (SPECIALIZED, "drop_wait", 0): {FaultKind.UNINITIALISED},
    # Only a trace lets one CTA run ahead of its pair, which then hangs before its epilogue.
    (PAIR, "drop_wait", 0): {Hazard.NEVER_COMPLETES, Hazard.REUSED},
    (PAIR, "drop_wait", 1): {Hazard.NEVER_COMPLETES, Hazard.REUSED, FaultKind.READ_BEFORE_WAIT},
}


@pytest.mark.parametrize("how", SABOTAGE)
def test_sabotaged_dumps(how):
    noticed = 0
    for name in DUMPS:
        for place, text in zip(range(2), sabotaged((DATA / f"triton-{name}.ttgir").read_text(), how)):
            hazards, faults = both(text, name[:3])
            assert differences(hazards, faults) == KNOWN_DIFFERENCES.get((name, how, place), set()), name
            noticed += bool(faults)
    assert noticed
