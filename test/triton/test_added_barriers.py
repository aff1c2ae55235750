"""The barriers and proxy fences that `sync.lowering` expects of this release are those in its PTX."""

import re
from collections import defaultdict

import pytest
from triton.compiler.compiler import make_backend

import tritonlite
from support.dumps import dump_id, dumps
from support.real_triton import RELEASE, lower, target_of
from support.wgmma_kernels import Gemm
from tritonlite.analysis.memory.lowering import lowering_of
from tritonlite.diagnostics import position_of
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.events import Access, Fence, Proxy, Rendezvous
from tritonlite.dialects.types import MemDescType
from tritonlite.ir.target import warps_at
from tritonlite.release import Release

PTX_OF = {Rendezvous(): r"\b(bar|barrier)(\.cta)?\.sync", Fence(Proxy.ASYNC): r"fence\.proxy\.async"}
OWN_DUMPS = [
    path for path in dumps() if Release.named(path.parent.name) is RELEASE and "ctas" not in path.name
]
COPIES = ttg.AsyncCopyGlobalToLocalOp | ttng.AsyncTMACopyGlobalToLocalOp | ttng.AsyncTMACopyLocalToGlobalOp


def lines_in_ptx(text):
    """For each event, the lines of the TTGIR that it comes from."""
    target, (metadata, llvm) = target_of(text), lower(text)
    backend, lines, line = make_backend(target), defaultdict(set), 0
    for statement in backend.make_ptx(llvm, metadata, backend.parse_options({}), target.arch).splitlines():
        line = int(place[1]) if (place := re.match(r"\s*\.loc\s+\d+ (\d+)", statement)) else line
        for event, pattern in PTX_OF.items():
            lines[event] |= {line} if re.search(pattern, statement) else set()
    return lines


def differences(text, release=RELEASE):
    """Those expected but not in the PTX, and the barriers that only the PTX has before a copy.

    One may stand anywhere between the same two accesses. Triton adds more where its allocator reuses memory.
    """
    text = re.sub(r"(?m)^#loc.*| loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)", "", text)
    module, real = tritonlite.parse(text, release), lines_in_ptx(text)
    lowering, missing, extra = lowering_of(module), [], []
    accesses = [
        position_of(op).line
        for op, events in lowering.events.items()
        if any(isinstance(event, Access) and isinstance(event.buffer.type, MemDescType) for event in events)
    ]
    for op in (
        op for op in module.walk() if op.parent and not isinstance(op, tt.CallOp) and warps_at(op) > 1
    ):
        line = position_of(op).line
        before = range(max((at for at in accesses if at < line), default=0) + 1, line + 1)
        after = range(line, min((at for at in accesses if at > line), default=len(text)) + 1)
        for added, stretch in (lowering.before, before), (lowering.after, after):
            missing += [(line, event) for event in added.get(op, ()) if real[event].isdisjoint(stretch)]
        if (
            isinstance(op, COPIES)
            and line in real[Rendezvous()]
            and Rendezvous() not in lowering.before.get(op, ())
        ):
            extra.append(line)
    return missing, extra


@pytest.mark.parametrize("path", OWN_DUMPS, ids=dump_id)
def test_a_dump(path):
    assert differences(path.read_text()) == ([], [])


@pytest.mark.parametrize("tma", [True, False])
def test_a_rewritten_loop(tma):
    text = Gemm(tma=tma, ahead=3, release=RELEASE.value).text()
    assert differences(tritonlite.optimize(text, "optimize", RELEASE)) == ([], [])


def test_another_releases_rules_do_not_fit():
    other = Release.V3_6 if RELEASE is Release.V3_9 else Release.V3_9
    assert differences(Gemm(tma=False, ahead=3).text(), other) != ([], [])
