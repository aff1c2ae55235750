"""Asynchronous hazards: work that is used before it is waited for, and barriers that cannot do their job."""

from __future__ import annotations

from tritonlite.analysis.async_order.findings import Finding, find_hazards
from tritonlite.analysis.async_order.gaps import Gap
from tritonlite.checks.rule import Rule
from tritonlite.diagnostics import record, remark
from tritonlite.dialects import tt, ttng
from tritonlite.dialects.events import Engine
from tritonlite.hardware.shared_memory import MBARRIER_MAX_COUNT
from tritonlite.sync.hazards import Hazard
from tritonlite.syntax.rules import int_of

EARLY_READ = Rule("async-read-before-wait", "wait for the write first")
EARLY_WRITE = Rule("async-overwrite", "wait for it first, or give the ring another stage")
EARLY_FREE = Rule("async-free", "wait for it before the buffer's last use")
USE_AFTER_FREE = Rule("use-after-dealloc", "move the ttg.local_dealloc after the buffer's last use")
EARLY_EXIT = Rule("async-exit", "wait for it before the kernel returns")
EARLY_ACCUMULATOR = Rule(
    "async-accumulator", "pass it through a ttng.warp_group_dot_wait that covers the dot"
)
PARTITION_RACE = Rule(
    "async-partition-race", "arrive on a barrier after the first, and wait before the second"
)
WARP_RACE = Rule("async-warp-race", "put a gpu.barrier between the two, after the wait if there is one")
CTA_RACE = Rule("async-cta-race", "put a cluster barrier between the two")
MAP_REWRITTEN = Rule("tma-map-rewritten", "wait for the copy first, or give each map in flight its own slot")
MISSING_FENCE = Rule("async-proxy-fence", "put a ttng.fence_async_shared after the threads' access")
UNINITIALIZED = Rule(
    "barrier-uninitialized", "use it only between its ttng.init_barrier and ttng.inval_barrier"
)
NEVER_COMPLETES = Rule(
    "barrier-never-completes", "check the barrier's count, its arrivals and the wait's phase"
)
BARRIER_COUNT = Rule("barrier-count", "initialize the barrier with the number of arrivals in one phase")
EXPECT_BYTES = Rule("tma-expect-bytes", "expect exactly the bytes that one CTA's copies deliver in the phase")

_MESSAGES = {
    Hazard.EARLY_READ: (
        EARLY_READ,
        "this reads a buffer that {engine} may still be writing",
        "it starts here",
    ),
    Hazard.EARLY_WRITE: (
        EARLY_WRITE,
        "this writes a buffer that {engine} may still be {detail}",
        "it starts here",
    ),
    Hazard.EARLY_FREE: (EARLY_FREE, "this frees a buffer that {engine} may still be using", "it starts here"),
    Hazard.REUSED: (
        EARLY_FREE,
        "this may get the memory of a buffer that is past its last use, but that {engine} may still be using",
        "it starts here",
    ),
    Hazard.USE_AFTER_FREE: (USE_AFTER_FREE, "this uses a buffer that is deallocated", "it is freed here"),
    Hazard.EARLY_EXIT: (EARLY_EXIT, "the kernel may end while {engine} is still using shared memory", ""),
    Hazard.EARLY_ACCUMULATOR: (
        EARLY_ACCUMULATOR,
        "this uses an accumulator before its dot is waited for",
        "the dot",
    ),
    Hazard.PARTITION_RACE: (
        PARTITION_RACE,
        "no barrier orders this with another partition's access to the same buffer",
        "the other access",
    ),
    Hazard.WARP_RACE: (
        WARP_RACE,
        "no barrier orders this after {engine} of another warp, which may still be {detail} the buffer",
        "the other access",
    ),
    Hazard.REUSED_BY_WARPS: (
        WARP_RACE,
        "this may get the memory of a buffer that is past its last use, but that {engine} of another warp "
        "may still be {detail}",
        "it starts here",
    ),
    Hazard.CTA_RACE: (
        CTA_RACE,
        "no barrier orders this with another CTA's access to the same buffer",
        "the other access",
    ),
    Hazard.MAP_REWRITTEN: (
        MAP_REWRITTEN,
        "this rewrites a tensor map that {engine} may still be reading",
        "it starts here",
    ),
    Hazard.UNFENCED_MAP: (
        MISSING_FENCE,
        "{engine} may not see a tensor map that no ttng.tensormap_fenceproxy_acquire follows",
        "the map is written here",
    ),
    Hazard.MISSING_FENCE: (
        MISSING_FENCE,
        "{engine} may not see a store that no proxy fence follows",
        "the store",
    ),
    Hazard.UNFENCED_REFILL: (
        MISSING_FENCE,
        "{engine} may overtake a load or store that no proxy fence follows",
        "that access",
    ),
    Hazard.UNINITIALIZED: (
        UNINITIALIZED,
        "this uses a barrier that is not initialized",
        "it is invalidated here",
    ),
    Hazard.NEVER_COMPLETES: (
        NEVER_COMPLETES,
        "this wait never ends: {detail}",
        "the barrier is initialized here",
    ),
    Hazard.EXTRA_ARRIVAL: (BARRIER_COUNT, "this makes {detail}", "the barrier is initialized here"),
    Hazard.WRONG_BYTES: (EXPECT_BYTES, "{detail}", "the last of those copies"),
}
_WAIT_FOR_BYTES = "ttng.wait_barrier on its barrier and phase"
_WAITS = {
    Engine.CP_ASYNC: "ttg.async_commit_group, then ttg.async_wait with a small enough 'num'",
    Engine.TMA_STORE: "ttng.async_tma_store_wait",
    Engine.WGMMA: "ttng.warp_group_dot_wait with small enough 'pendings'",
    Engine.TCGEN05: "ttng.wait_barrier on a barrier that it commits to",
}
_ONLY_POSSIBLE = (PARTITION_RACE, WARP_RACE, CTA_RACE, MISSING_FENCE, USE_AFTER_FREE)
"""Global memory or assembly may order two actors, and a barrier or fence meant for other memory may serve.
A use after a dealloc is undefined, but today's allocators keep a buffer until its last use."""


def check(function: tt.FuncOp) -> None:
    for op in function.walk():
        if isinstance(op, ttng.InitBarrierOp) and not 1 <= int_of(op.count) <= MBARRIER_MAX_COUNT:
            BARRIER_COUNT.report(
                op, f"a barrier counts 1 to {MBARRIER_MAX_COUNT} arrivals, not {int_of(op.count)}"
            )
        if isinstance(op, ttng.BarrierExpectOp) and not 0 <= int_of(op.size) <= MBARRIER_MAX_COUNT:
            EXPECT_BYTES.report(
                op, f"a barrier expects up to {MBARRIER_MAX_COUNT} bytes, not {int_of(op.size)}"
            )
    hazards = find_hazards(function)
    for finding in hazards.findings:
        _report(finding)
    unreached = [Gap(hazards.unreached, "no traced launch reaches this op")] if hazards.unreached else []
    for gap in (*hazards.gaps, *unreached):
        record(gap.op, gap)
        remark(gap.op, f"asynchronous hazards were not all checked: {gap.why}")


def check_expected_bytes(function: tt.FuncOp) -> None:
    for finding in find_hazards(function).findings:
        if finding.incident.hazard is Hazard.WRONG_BYTES:
            _report(finding)


def rule_of(finding: Finding) -> Rule:
    return _MESSAGES[finding.incident.hazard][0]


def _report(finding: Finding) -> None:
    incident = finding.incident
    rule, message, note = _MESSAGES[incident.hazard]
    engine = "an access" if incident.engine is Engine.THREADS else f"a {incident.engine.value}"
    cause = message.format(engine=engine, detail=incident.detail)
    if not finding.certain and not incident.timing:
        cause = f"for some inputs, {cause}" + f" (as with {finding.launch})" * bool(finding.launch)
    fix = None
    if rule in (EARLY_READ, EARLY_WRITE, EARLY_FREE, EARLY_EXIT, MAP_REWRITTEN):
        fix = f"{rule.fix}; the wait is {_WAITS.get(incident.engine, _WAIT_FOR_BYTES)}"
    elif incident.hazard is Hazard.UNFENCED_MAP:
        fix = "acquire the map after it is written"
    rule.report(
        incident.op,
        cause,
        certain=finding.certain and rule not in _ONLY_POSSIBLE,
        fix=fix,
        notes=[(incident.other, note)] if incident.other is not None and note else [],
    )
