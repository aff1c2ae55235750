"""Asynchronous hazards: work that is used before it is waited for, and barriers that cannot do their job."""

from __future__ import annotations

from tritonlite.analysis.async_order.findings import Finding, find_hazards
from tritonlite.analysis.async_order.gaps import Gap
from tritonlite.checks.rule import Rule
from tritonlite.diagnostics import Diagnostic, Severity, emit, record
from tritonlite.dialects import tt, ttng
from tritonlite.dialects.events import Engine
from tritonlite.hardware.shared_memory import MBARRIER_MAX_COUNT
from tritonlite.sync.hazards import Hazard
from tritonlite.syntax.rules import int_of

EARLY_READ = Rule("async-read-before-wait", "wait for the write first")
EARLY_WRITE = Rule("async-overwrite", "wait for it first, or give the ring another stage")
EARLY_FREE = Rule("async-free", "wait for it before the buffer's last use")
USE_AFTER_FREE = Rule("use-after-dealloc", "deallocate the buffer after its last use")
EARLY_EXIT = Rule("async-exit", "wait for it before the kernel returns")
EARLY_ACCUMULATOR = Rule("async-accumulator", "take it from a warpgroup_mma_wait() that covers the dot")
PARTITION_RACE = Rule(
    "async-partition-race", "arrive on a barrier after the first, and wait before the second"
)
WARP_RACE = Rule(
    "async-warp-race", "put a tl.debug_barrier() between the two, after the wait if there is one"
)
CTA_RACE = Rule("async-cta-race", "put a cluster barrier between the two")
MAP_REWRITTEN = Rule("tma-map-rewritten", "wait for the copy first, or give each map in flight its own slot")
MISSING_FENCE = Rule("async-proxy-fence", "call fence_async_shared() after the threads' access")
UNINITIALIZED = Rule(
    "barrier-uninitialized", "use it only between its mbarrier.init() and mbarrier.invalidate()"
)
NEVER_COMPLETES = Rule(
    "barrier-never-completes", "check the barrier's count, its arrivals and the wait's phase"
)
BARRIER_COUNT = Rule("barrier-count", "initialize the barrier with the number of arrivals in one phase")
EXPECT_BYTES = Rule("tma-expect-bytes", "expect exactly the bytes that one CTA's copies deliver in the phase")
UNCHECKED = Rule("async-unchecked", "run it on real arguments with tritonlite-run")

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
    Hazard.EARLY_INITIALIZATION: (
        EARLY_FREE,
        "this initializes a barrier again that {engine} may still signal",
        "it starts here",
    ),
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
    Hazard.REUSED_BY_CTA: (
        CTA_RACE,
        "this may share memory with a buffer that is not live here, but that {engine} of another CTA "
        "may be {detail}",
        "it starts here",
    ),
    Hazard.CTA_RACE: (
        CTA_RACE,
        "no barrier orders this with another CTA's access to the same buffer",
        "the other access",
    ),
    Hazard.CTA_NOT_READY: (
        CTA_RACE,
        "no cluster barrier shows that the other CTA has initialized this barrier",
        "it is initialized here",
    ),
    Hazard.CTA_GONE: (CTA_RACE, "this reaches another CTA, which may have ended by then", ""),
    Hazard.MAP_REWRITTEN: (
        MAP_REWRITTEN,
        "this rewrites a tensor map that {engine} may still be reading",
        "it starts here",
    ),
    Hazard.UNFENCED_MAP: (
        MISSING_FENCE,
        "{engine} may not see a tensor map that no fence follows",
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
    Hazard.EARLY_ARRIVAL: (
        BARRIER_COUNT,
        "this may arrive again before the other warps have joined its last arrival, and be counted as them",
        "that arrival",
    ),
    Hazard.WRONG_BYTES: (EXPECT_BYTES, "{detail}", "the last of those copies"),
}
_WAIT_FOR_BYTES = "mbarrier.wait(barrier, phase)"
_WAITS = {
    Engine.CP_ASYNC: "async_copy.commit_group(), then async_copy.wait_group(n) with a small enough n",
    Engine.TMA_STORE: "tma.store_wait(n)",
    Engine.WGMMA: "warpgroup_mma_wait(n) with a small enough n",
    Engine.TCGEN05: "mbarrier.wait(barrier, phase) on a barrier that it commits to",
}
"""In Gluon's words. Plain Triton has none, since its pipeliner places the waits."""
_IN_PLAIN_TRITON = "In plain Triton, use the hook or --optimize, which add it, or num_stages=1"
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
        message = f"asynchronous hazards were not all checked: {gap.why}"
        emit(Diagnostic.at(gap.op, Severity.REMARK, message, fix=UNCHECKED.fix, rule=UNCHECKED.name))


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
    if finding.escaped or not (finding.certain or incident.timing):
        cause = f"for some inputs, {cause}" + f" (as with {finding.launch})" * bool(finding.launch)
    fix = None
    if rule in (EARLY_READ, EARLY_WRITE, EARLY_FREE, EARLY_EXIT, MAP_REWRITTEN):
        fix = f"{rule.fix}; the wait is {_WAITS.get(incident.engine, _WAIT_FOR_BYTES)}"
        fix += f". {_IN_PLAIN_TRITON}" * (rule is EARLY_WRITE)
    elif incident.hazard is Hazard.CTA_GONE:
        fix = "end the kernel with a cluster barrier"
    elif incident.hazard is Hazard.EARLY_ARRIVAL:
        fix = "first wait for a signal that the other warps give after their wait"
    elif incident.hazard is Hazard.UNFENCED_MAP:
        fix = "acquire the map after it is written; --optimize adds that fence"
    rule.report(
        incident.op,
        cause,
        certain=finding.certain and rule not in _ONLY_POSSIBLE,
        fix=fix,
        notes=[(incident.other, note)] if incident.other is not None and note else [],
    )
