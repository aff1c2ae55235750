"""For each rule, a launch that gets its finding and one that has followed its fix. Needs no GPU."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tritonlite import hook
from tritonlite.tools.bench_advice import kernels
from tritonlite.tools.bench_advice.kernels import gl, triton


class MatrixArgument(NamedTuple):
    element: str
    rows: int
    columns: int
    by_columns: bool = False


@dataclass(frozen=True)
class AdvisedLaunch:
    kernel: Any
    grid: tuple[int, int, int]
    arguments: dict[str, Any]
    """In the kernel's order. Its result is `out`."""
    warps: int = 4
    stages: int = 3
    is_hooked: bool = False

    def having(self, **arguments: Any) -> AdvisedLaunch:
        return replace(self, arguments=self.arguments | arguments)

    def compiled(self) -> Any:
        if not self.is_hooked:
            return self._compiled()
        hook.enable()
        try:
            return self._compiled()
        finally:
            hook.disable()

    def _compiled(self) -> Any:
        """For sm_90, specialized as a launch would."""
        constants = {each.name: self.arguments[each.name] for each in self.kernel.params if each.is_constexpr}
        signature = {
            name: "constexpr" if name in constants else _type(v) for name, v in self.arguments.items()
        }
        hints = {
            (index,): [["tt.divisibility", 16]]
            for index, (name, value) in enumerate(self.arguments.items())
            if isinstance(value, MatrixArgument) or (signature[name] == "i32" and value % 16 == 0)
        }
        source = triton.compiler.ASTSource
        if self.kernel.is_gluon():
            source = importlib.import_module("triton.experimental.gluon._runtime").GluonASTSource
        return triton.compile(
            source(self.kernel, signature, constants, hints),
            triton.backends.compiler.GPUTarget("cuda", 90, 32),
            {"num_warps": self.warps, "num_stages": self.stages},
        )


def _type(argument: MatrixArgument | int | float) -> str:
    return (
        f"*{argument.element}"
        if isinstance(argument, MatrixArgument)
        else {int: "i32", float: "fp64"}[type(argument)]
    )


_SIDE = 4096


def _product(element: str, bm: int, bn: int, bk: int, warps: int = 4, stages: int = 3) -> AdvisedLaunch:
    square = MatrixArgument(element, _SIDE, _SIDE)
    data = {"a": square, "b": square._replace(by_columns=True), "out": MatrixArgument("fp16", _SIDE, _SIDE)}
    sizes = {"N": _SIDE, "K": _SIDE, "BM": bm, "BN": bn, "BK": bk}
    choices = {"K_MAJOR": True, "PRECISION": None, "LOOPS": True}
    return AdvisedLaunch(
        kernels.product, (_SIDE // bm, _SIDE // bn, 1), data | sizes | choices, warps, stages
    )


def _elementwise(kernel: Any, grid: tuple[int, int, int], x: MatrixArgument, **rest: Any) -> AdvisedLaunch:
    return AdvisedLaunch(kernel, grid, {"x": x, "out": x} | rest)


def _columns(rows: int, columns: int) -> AdvisedLaunch:
    grid, x = (_SIDE // columns, _SIDE // rows, 1), MatrixArgument("fp32", _SIDE, _SIDE)
    return _elementwise(kernels.double_columns, grid, x, pitch=_SIDE, ROWS=rows, COLUMNS=columns)


_rows = _elementwise(
    kernels.double_rows, (16384, 1, 1), MatrixArgument("fp16", 1 << 20, 72), pitch=72, PROMISED=False
)
_sigmoid = _elementwise(
    kernels.sigmoid, (32768, 1, 1), MatrixArgument("fp16", 32768, 1024), gain=1.5, NARROWED=False
)
_tiles = MatrixArgument("fp32", 2048 * 64, 64)
_vectors, _words = (gl.BlockedLayout([1, run], [run, 32 // run], [4, 1], [1, 0]) for run in (2, 1))
_decay = _elementwise(kernels.decay, (2048, 1, 1), _tiles, steps=32, ROWS=_vectors)
_symmetrize = _elementwise(kernels.symmetrize, (2048, 1, 1), _tiles, steps=32, ROWS=_words)
_unpacking = AdvisedLaunch(
    kernels.unpacking_product,
    (28672 // 64, 1, 1),
    {"x": MatrixArgument("fp16", 16, _SIDE), "words": MatrixArgument("i32", _SIDE // 8, 28672)}
    | {"out": MatrixArgument("fp32", 16, 28672), "N": 28672, "K": _SIDE, "ONCE": False},
)
_gathering = AdvisedLaunch(
    kernels.gathering_product,
    (28672 // 128, 1, 1),
    {"x": MatrixArgument("fp16", 16, _SIDE), "words": MatrixArgument("i32", 32, 28672)}
    | {"rows": MatrixArgument("i32", 1, _SIDE), "out": MatrixArgument("fp32", 16, 28672)}
    | {"N": 28672, "K": _SIDE, "per_word": 8, "ONCE": False},
)
_queries, _keys = MatrixArgument("fp16", 1056 * 64, 128), MatrixArgument("fp16", 2048, 128)
_attend = AdvisedLaunch(
    kernels.attend, (1056, 1, 1), {"q": _queries, "k": _keys, "v": _keys, "out": _queries, "length": 2048}
)
_wide = _product("fp16", 128, 256, 64, warps=8)
_fp8, _f32 = _product("fp8e4nv", 128, 128, 128, warps=8), _product("fp32", 64, 64, 32)
_halves = MatrixArgument("fp16", 32768, 1024)
_add = AdvisedLaunch(
    kernels.add,
    (32768, 1, 1),
    {"x": _halves, "y": _halves, "out": _halves, "size": (1 << 25) - 1, "LAST_ONLY": False},
)
_rotation = _elementwise(kernels.rotate_pairs, (16384, 1, 1), _halves, WHOLE=False)
_heads = AdvisedLaunch(
    kernels.scale_heads,
    (32768, 1, 1),
    {"x": _halves, "table": MatrixArgument("fp32", 32, 2048), "out": _halves, "pitch": 2048, "ONCE": False},
)
_projection = AdvisedLaunch(
    kernels.project_rows,
    (2048, 1, 1),
    {"x": _tiles, "weights": MatrixArgument("fp32", 64, 128), "out": MatrixArgument("fp32", 2048 * 64, 128)}
    | {"rows": 64, "HOISTED": False},
)
_softmax = _elementwise(kernels.softmax, (1024, 1, 1), MatrixArgument("fp32", 1024, 32768), WIDTH=32768)
_numbering = _elementwise(kernels.add_row_numbers, (32768, 1, 1), _halves, width=1000, NARROWED=False)
_square = MatrixArgument("fp16", _SIDE, _SIDE)
_int8 = AdvisedLaunch(
    kernels.int8_product,
    (32, 32, 1),
    {"x": _square, "w": MatrixArgument("i8", _SIDE, _SIDE), "out": _square} | {"N": _SIDE, "K": _SIDE},
)
_half = AdvisedLaunch(
    kernels.half_product,
    (64, 64, 1),
    {"a": _square, "b": _square, "out": _square, "N": _SIDE, "K": _SIDE, "SIDE": 64, "FORM": "dot"},
)
_small = replace(_half, grid=(32, 32, 1)).having(SIDE=32)
_tf32, _two_warps = _f32.having(PRECISION="tf32"), _product("fp16", 64, 128, 64, warps=2)

PAIRS: dict[str, tuple[AdvisedLaunch, AdvisedLaunch]] = {
    "slow-narrow-access": (_add, _add.having(LAST_ONLY=True)),
    "slow-uncoalesced-access": (_columns(1024, 1), _columns(32, 32)),
    "slow-repeated-load": (_unpacking, _unpacking.having(ONCE=True)),
    "slow-spill": (replace(_wide, warps=4), _wide),
    "slow-occupancy": (replace(_attend, stages=4), replace(_attend, stages=3)),
    "slow-unpipelined-loop": (replace(_wide, stages=1), _wide),
    "slow-layout-conversion": (
        _decay.having(STATE=gl.BlockedLayout([4, 1], [16, 2], [1, 4], [0, 1])),
        _decay.having(STATE=_vectors),
    ),
    "slow-transpose": (_fp8.having(b=MatrixArgument("fp8e4nv", _SIDE, _SIDE), K_MAJOR=False), _fp8),
    "slow-bank-conflicts": (_symmetrize.having(PHASES=1), _symmetrize.having(PHASES=32)),
    "slow-scalar-dot": (_f32.having(PRECISION="ieee"), _f32.having(PRECISION="tf32x3")),
    "slow-widened-dot": (_half.having(FORM="widened"), _half),
    "slow-old-mma": (_product("fp16", 32, 128, 64), _product("fp16", 64, 128, 64)),
    "slow-serialized-wgmma": (_wide.having(LOOPS=False), _wide),
    "slow-64-bit": (_sigmoid, _sigmoid.having(NARROWED=True)),
    "slow-narrow-access:pitch": (_rows, _rows.having(PROMISED=True)),
    "slow-uncoalesced-access:pairs": (_rotation, _rotation.having(WHOLE=True)),
    "slow-repeated-load:table": (_heads, _heads.having(ONCE=True)),
    "slow-repeated-load:gather": (_gathering, _gathering.having(ONCE=True)),
    "slow-repeated-load:loop": (_projection, _projection.having(HOISTED=True)),
    "slow-spill:row": (replace(_softmax, warps=2), replace(_softmax, warps=8)),
    "slow-layout-conversion:weights": (_int8, replace(_int8, is_hooked=True)),
    "slow-transpose:tf32": (_tf32.having(b=MatrixArgument("fp32", _SIDE, _SIDE), K_MAJOR=False), _tf32),
    "slow-scalar-dot:sum": (_small.having(FORM="sum"), _small),
    "slow-old-mma:16-rows": (_product("fp16", 16, 128, 64), _product("fp16", 64, 128, 64)),
    "slow-old-mma:warps": (_two_warps, replace(_two_warps, warps=4)),
    "slow-64-bit:index": (_numbering, _numbering.having(NARROWED=True)),
}
"""By rule. What follows a colon tells its causes apart."""
