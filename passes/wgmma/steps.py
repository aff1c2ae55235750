"""Re-issues a chain of dots in steps of another K."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.values.aliases import staged_source
from tritonlite.analysis.values.contraction import MAY_ROUND_DIFFERENTLY
from tritonlite.analysis.wgmma.chains import DotChain, imprecise_period
from tritonlite.analysis.wgmma.producers import made_for
from tritonlite.diagnostics import remark
from tritonlite.dialects.traits import only_reads
from tritonlite.dialects.types import encoding_of, shape_of
from tritonlite.hardware.mma import NEVER_ADDS
from tritonlite.ir.order import ops_from
from tritonlite.layout.encodings import DistributedEncoding
from tritonlite.layout.gf2 import combine, is_power_of_two, log2
from tritonlite.passes.editing import copy_of, erase, erase_dead, replace
from tritonlite.passes.wgmma.cuts import Cut
from tritonlite.passes.wgmma.rules import Want, sliceable_layout, source_piece
from tritonlite.passes.wgmma.slicer import Slicer
from tritonlite.passes.wgmma.waits import limit_running, recounted, set_pendings, wait_after
from tritonlite.sync.running_dots import Dot, Wait, next_wait
from tritonlite.syntax.names import take_name
from tritonlite.syntax.rules import is_set
from tritonlite.wording import counted


class StepPlan(NamedTuple):
    """How to issue a chain. `k` is brought into the range that the chain allows."""

    k: int
    loads_ahead: int = 0
    """By how many steps a shared load comes before the step that needs it."""
    running: int | None = None
    """How many steps may run on while the next is computed, if not all."""


def subtile(graph: Dependences, chosen: Sequence[tuple[DotChain, StepPlan]]) -> list[Dot]:
    """Returns the new dots. Shared memory is waited for as before; the caller must repair register races."""
    flight = graph.flight
    left_running = {wait: flight.after(wait) for wait in flight.waits}
    by_slices = any(len(chain.dots) > 1 for chain, _ in chosen) and graph.may_release_slices
    shares: dict[Dot, int] = {}
    limits: dict[Dot, int] = {}
    new_dots: list[Dot] = []
    new_waits: list[tuple[Wait, Wait]] = []
    for chain, steps in chosen:
        last = chain.dots[-1]
        closing = _closing_wait(last, graph)
        if not (dots := _reissue(chain, steps, graph)):
            continue
        new_dots += dots
        if steps.running is not None:
            limits.update(dict.fromkeys(dots, steps.running))
        shares.update(zip(chain.dots, _shares(len(chain.dots), len(dots), by_slices)))
        if closing is not None:
            new_waits.append((closing, _keeping_alive(closing, last.b, dots[-1].b)))
        elif not is_set(last.is_async) and len(dots) > 1:
            wait_after(dots[-1], 0)
        elif any(isinstance(op, Wait) for op in chain.between):
            left_running[wait_after(dots[-1], 0)] = flight.after(last)
    for old, new in new_waits:
        left_running[new] = left_running.pop(old)
    for wait, queue in left_running.items():
        if wait.parent is not None and any(dot in shares for entry in queue for dot in entry):
            set_pendings(wait, recounted(queue, shares))
    for dot, running in limits.items():
        limit_running(dot, running)
    return new_dots


def _shares(old: int, new: int, by_slices: bool) -> list[int]:
    """Per old dot, the new dots that may be in flight because it is.

    A tile with any step in flight is in use, unless the kernel releases it slice by slice.
    """
    running = [0, *(count * new // old if by_slices else new - 1 for count in range(1, old)), new]
    return [running[count] - running[count - 1] for count in range(old, 0, -1)]


def _closing_wait(dot: Dot, graph: Dependences) -> Wait | None:
    """The wait that follows `dot`, if all of its chain may run on until then."""
    wait = next_wait(dot) if is_set(dot.is_async) else None
    between = ops_from(dot.next_op, wait) if wait else []
    return None if any(op.regions for op in between) or graph.why_not_after(dot, between) else wait


def _keeping_alive(wait: Wait, old: SSAValue, new: SSAValue) -> Wait:
    """The wait, with the new last slice of B in place of the old one."""
    unused = [given for given, result in zip(wait.inputs, wait.outputs) if result.first_use is None]
    if old is new or old not in unused:
        return wait
    inputs = [new if given is old else given for given in wait.inputs]
    updated = copy_of(wait, inputs, [given.type for given in inputs])
    replace(wait, updated)
    erase_dead([old.owner] if isinstance(old.owner, Operation) else [])
    return updated


def _reissue(chain: DotChain, steps: StepPlan, graph: Dependences) -> list[Dot]:
    k = max(chain.smallest_k, min(steps.k, chain.largest_k))
    first, last = chain.dots[0], chain.dots[-1]
    if k < chain.step_k and sliceable_layout(chain.b, (k, chain.n)) is None:
        remark(first, f"not subtiled: Triton cannot slice B's shared layout into {k} rows")
        return []
    parts = [_parts(chain, start, k) for start in range(0, chain.k, k)]
    slicer = Slicer([want for wants in parts for want in wants], chain.dots, graph)
    if k <= chain.step_k and not slicer.gains:
        why = (
            f"it is already in steps of K = {k}" if k == chain.step_k else "A has no work that can be sliced"
        )
        is_fragile = not graph.fragile.isdisjoint(made_for(chain.dots))
        remark(first, f"not subtiled: {MAY_ROUND_DIFFERENTLY if is_fragile else why}")
        return []
    builder, total = slicer.builder, first.c
    dots: list[Dot] = []
    for wants in parts[: steps.loads_ahead]:
        slicer.load(wants)
    for place, wants in enumerate(parts, steps.loads_ahead):
        slicer.load(parts[place] if place < len(parts) else ())
        pieces = [slicer.build(want) for want in wants]
        a = pieces[0]
        if len(pieces) > 1:
            cuts = [Cut.columns(k, start, chain.step_k) for start in range(0, k, chain.step_k)]
            a = builder.assemble(dict(zip(cuts, pieces)), (chain.m, k), wants[0].encoding)
        b = builder.view(chain.b, (chain.first_row + len(dots) * k, 0), (k, chain.n))
        dots.append(builder.add(_step(first, a, b, total, is_first=not dots, is_alone=k == chain.k)))
        total = dots[-1].d
    slicer.reassemble()
    take_name(total, last.d)
    last.d.replace_all_uses_with(total)
    _erase_chain(chain)
    slicer.clean_up()
    remark(dots[0], f"subtiled: K = {chain.k} in {counted(len(dots), 'step')} of {k}")
    return dots


def _step(like: Dot, a: SSAValue, b: SSAValue, c: SSAValue, is_first: bool, is_alone: bool) -> Dot:
    dot = Dot.make(
        like,
        a=a,
        b=b,
        c=c,
        use_c=like.use_c if is_first else None,
        input_precision=like.input_precision,
        max_num_imprecise_acc=like.max_num_imprecise_acc,
        is_async=like.is_async if is_alone else True,
    )
    if imprecise_period(dot) != imprecise_period(like):
        # A limit that no short step reached must not start to count in a longer one.
        dot.max_num_imprecise_acc = IntegerAttr(NEVER_ADDS, i32)
    dot.attributes.update(like.attributes)
    dot.d.name_hint = like.d.name_hint
    return dot


def _erase_chain(chain: DotChain) -> None:
    """One fence stays: nothing is written between the dots, and the new ones come after it."""
    fences = [op for op in chain.between if not isinstance(op, Wait)]
    earlier = chain.dots[0].prev_op
    while earlier is not None and not earlier.regions and only_reads(earlier):
        earlier = earlier.prev_op
    spare = 0 if fences and earlier is not None and earlier.properties == fences[0].properties else 1
    kept = {op for op in fences if op.properties != fences[0].properties} | set(fences[:spare])
    old = [op for op in (*chain.dots, *chain.between) if op not in kept]
    used = [operand.owner for op in old for operand in op.operands]
    for op in old:
        erase(op)
    erase_dead(owner for owner in used if isinstance(owner, Operation))


def _parts(chain: DotChain, start: int, k: int) -> list[Want]:
    """Columns `start` to `start + k` of the chain's A: one piece if can be, or else the old dots' own."""
    encoding = cast(DistributedEncoding, encoding_of(chain.dots[0].a.type))
    step = chain.step_k
    values = [dot.a for dot in chain.dots[start // step : -(-(start + k) // step)]]
    if k <= step:
        return [Want(values[0], Cut.columns(step, start % step, k), (chain.m, k), encoding)]
    if source := _common_source(values, step):
        return [Want(*source, (chain.m, k), encoding)]
    return [Want(value, Cut(), (chain.m, step), encoding) for value in values]


def is_one_tile(chain: DotChain) -> bool:
    """A is computed whole, as Triton does it, and not step by step."""
    values = [dot.a for dot in chain.dots]
    return is_power_of_two(len(values)) and _common_source(values, chain.step_k) is not None


def _common_source(values: Sequence[SSAValue], columns: int) -> tuple[SSAValue, Cut] | None:
    """The piece of one tensor that is `values` side by side, as after Triton's own split."""
    origins = [_origin(value) for value in values]
    root, first = origins[0]
    bits = [origins[1 << bit][1].value ^ first.value for bit in range(log2(len(values)))]
    merged = Cut(first.mask & ~sum(bits), first.value)
    expected = [(root, Cut(first.mask, first.value | combine(bits, index))) for index in range(len(values))]
    if origins != expected:
        return None
    free = merged.free_bits(shape_of(root.type))[log2(columns) :]
    return (root, merged) if list(free[: len(bits)]) == bits else None


def _origin(value: SSAValue) -> tuple[SSAValue, Cut]:
    found = value, Cut()
    while True:
        staged = staged_source(found[0])
        if (source := (staged, found[1]) if staged else source_piece(*found)) is None:
            return found
        found = source
