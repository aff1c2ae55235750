"""The report for programs. Within a version, keys are only ever added."""

from __future__ import annotations

import json

from xdsl.ir import Operation

from tritonlite.advice.ranking import Appraisal
from tritonlite.analysis.tmem import PlacedBuffer
from tritonlite.analysis.wgmma.schedule import Schedule
from tritonlite.report.findings import Convert, Copy, Findings, Function, Tmem
from tritonlite.report.places import SourcePlace
from tritonlite.report.shared_json import access_json, plan_json

VERSION = 1

Json = dict[str, object]


def to_json(findings: Findings) -> str:
    run, verdict = findings.run, findings.verdict
    report = {
        "version": VERSION,
        "release": str(run.release),
        "file": run.file.name,
        "verdict": {"state": verdict.state.value, "text": verdict.text, "checked": verdict.checked},
        "advice": [advice.to_json() for advice in findings.advice],
        "functions": [_function(function) for function in findings.functions],
        "passes": [{"name": s.name, "changed": bool(s.after) and s.after != s.before} for s in run.steps],
        "diagnostics": [diagnostic.to_json() for diagnostic in run.diagnostics],
    }
    return json.dumps(report, indent=2) + "\n"


def _place(op: Operation) -> Json:
    place = SourcePlace.of(op)
    return {"line": place.line, "python": place.python and place.python._asdict()}


def _function(function: Function) -> Json:
    return {
        "name": function.name,
        "tmem": _tmem(function.tmem),
        "tma": [_copy(copy) for copy in function.copies],
        "converts": [_convert(convert) for convert in function.converts],
        "wgmma_loops": [
            {
                "before": _events(loop.before),
                "after": _events(loop.after or loop.before),
                "partition": loop.versions[-1][1].partition,
                **_place(loop.versions[0][1].loop),
            }
            for loop in function.loops
        ],
        "shared_accesses": [
            {"op": m.op.name, **access_json(m.access), **_place(m.op)} for m in function.moves
        ],
        "global_accesses": [
            {"op": access.op.name, "vector_bytes": access.vector_bytes, **_place(access.op)}
            for access in (function.appraisal.accesses if function.appraisal else ())
        ],
        "resources": function.appraisal and _resources(function.appraisal),
    }


def _resources(found: Appraisal) -> Json:
    return {
        "registers": found.registers,
        "stack_bytes": found.stack_bytes,
        "shared_bytes": found.shared_bytes,
        "warps": found.warps,
        "resident_ctas": found.resident_ctas,
        "exact": found.stack_bytes is not None,
    }


def _tmem(tmem: Tmem) -> Json:
    placement = tmem.final
    if placement is None:
        return (
            {"columns": None, "buffers": [], "error": tmem.error}
            if tmem.error
            else {"columns": 0, "buffers": []}
        )
    return {
        "columns": placement.columns,
        "allocated": placement.allocated,
        "capacity": placement.capacity,
        "lower_bound": placement.lower_bound,
        "optimal": placement.optimal,
        "placed_by": placement.origin,
        "applied": placement.applied,
        "stock_columns": tmem.before and (tmem.before.stock or tmem.before).columns,
        "peak": {"buffers": placement.peak, **_place(placement.peak_op)},
        "buffers": [_buffer(buffer) for buffer in placement.buffers],
    }


def _buffer(buffer: PlacedBuffer) -> Json:
    return {
        "name": buffer.name,
        "row": buffer.row,
        "rows": buffer.rows,
        "columns": buffer.columns,
        "slots": buffer.slots,
        "live": buffer.live,
        **_place(buffer.op),
    }


def _copy(copy: Copy) -> Json:
    found = copy.found
    return {
        "box": found.box,
        "messages": found.messages,
        "kind": found.kind,
        "shape": found.shape,
        "swizzle_bytes": found.swizzle_bytes,
        "bytes_per_cta": found.bytes_per_cta,
        "error": found.error,
        "legalized": copy.legalized and copy.legalized.strategy,
        **_place(found.op),
    }


def _convert(convert: Convert) -> Json:
    strategy = convert.decision and convert.decision.strategy.value
    return {**plan_json(convert.found.plan), "strategy": strategy, **_place(convert.found.op)}


def _events(schedule: Schedule | None) -> object:
    return schedule and [
        {"unit": event.unit.value, "ops": [op.name for op in event.ops], "shape": event.shape}
        | ({} if event.pendings is None else {"pendings": event.pendings})
        | ({"ahead": True} if event.is_ahead else {})
        for event in schedule.events
    ]
