"""Makes large inputs of small dumps."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i32
from xdsl.ir import Operation, SSAValue

import tritonlite
from tritonlite.dialects import scf, tt, ttng
from tritonlite.dialects.rules.launch import WARPS
from tritonlite.ir.flow import functions
from tritonlite.ir.target import warps_at
from tritonlite.passes.editing import add_carried, insert_after, insert_before
from tritonlite.release import ALL_RELEASES
from tritonlite.syntax.source import candidates_of, set_candidates

_DOTS = tt.DotOp | ttng.WarpGroupDotOp


def more_functions(texts: list[str], count: int) -> str:
    """The first function of each text, again and again."""
    modules = [tritonlite.parse(text) for text in texts]
    originals = [functions(module)[0] for module in modules]
    for function in originals[1:]:
        function.attributes[WARPS] = IntegerAttr(warps_at(function), i32)
    set_candidates(modules[0], ALL_RELEASES.intersection(*map(candidates_of, modules)))
    last = originals[0]
    for number in range(1, count):
        last = insert_after(last, originals[number % len(originals)].clone())
        last.sym_name = StringAttr(f"{last.sym_name.data}_{number}")
    return tritonlite.to_text(modules[0])


def longer_function(texts: list[str], copies: int) -> str:
    module = tritonlite.parse(texts[0])
    *body, last = functions(module)[0].body.block.ops
    for _ in range(1, copies):
        mapper: dict[SSAValue, SSAValue] = {}
        for op in body:
            insert_before(last, op.clone(mapper))
    return tritonlite.to_text(module)


def more_dots(texts: list[str], copies: int) -> str:
    """As Triton pipelines an unrolled loop: each dot has its own buffers, and all refills come last."""
    module = tritonlite.parse(texts[0])
    *ops, end = functions(module)[0].body.block.ops
    loop = next(filter(_has_dots, ops), None)
    if not isinstance(loop, scf.ForOp):
        return texts[0]
    *body, last = loop.body.block.ops
    cut = 1 + max(index for index, op in enumerate(body) if isinstance(op, _DOTS | ttng.WarpGroupDotWaitOp))
    first_refill, at = [*body, last][cut], ops.index(loop)
    carried = list(zip(loop.init_args, loop.iter_args, last.operands, loop.results))
    sums = {op.operands[2] for op in body if isinstance(op, _DOTS)}
    for _ in range(1, copies):
        values: dict[SSAValue, SSAValue] = {}
        for op in ops[:at]:
            insert_before(loop, op.clone(values))
        places: list[int] = []
        for first, argument, _, result in carried:
            if argument in sums:
                values[argument] = last.operands[result.index]
            else:
                _, values[argument], result = add_carried(loop, values.get(first, first))
                values[loop.results[len(places)]] = result
            places.append(result.index)
        for index, op in enumerate(body):
            insert_before(first_refill if index < cut else last, op.clone(values))
        for place, (_, _, following, _) in zip(places, carried):
            last.operands[place] = values.get(following, following)
        for op in ops[at + 1 :]:
            insert_before(end, op.clone(values))
    return tritonlite.to_text(module)


def _has_dots(op: Operation) -> bool:
    return isinstance(op, scf.ForOp) and any(isinstance(inner, _DOTS) for inner in op.body.block.ops)


def write_grown(path: Path, grow: Callable[[list[str], int], str], dumps: list[Path], count: int) -> Path:
    """In another process, because a child starts with the peak memory of its parent."""
    with ProcessPoolExecutor(1) as pool:
        texts = [dump.read_text("utf-8") for dump in dumps]
        path.write_text(pool.submit(grow, texts, count).result(), "utf-8")
    return path
