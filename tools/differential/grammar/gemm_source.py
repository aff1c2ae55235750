"""A GEMM's source: its tiles, its loop and its epilogue."""

from __future__ import annotations

from contextlib import nullcontext

from tritonlite.tools.differential.grammar.gemm_traits import EXPERTS, TRAP_OFFSET, GemmTraits
from tritonlite.tools.differential.grammar.gemm_weights import WeightSource
from tritonlite.tools.differential.grammar.subject import NUMBER_TYPES
from tritonlite.tools.differential.grammar.writer import Side, SourceWriter, TileAccess, spread

_TILE_GROUP = 4


class GemmSource:
    def __init__(self, traits: GemmTraits) -> None:
        self._traits, self._write = traits, SourceWriter(traits)
        dice = self._write.dice
        self._interleaves = dice.chance(0.6)
        """The splits of K take turns, and do not each have one stretch."""
        self._step = traits.bk * (traits.split if self._interleaves else 1)
        k_mask = dice.pick("ks < K", "rk < K - k0") if traits.ragged_k else None
        k = Side(traits.bk, "k0", "ks", "K", k_mask, self._step, "kb", "(kb + rk)")
        m = Side(traits.bm, "m0", "rm", "M", "rm < M" if traits.m_edge == "mask" else None)
        n = Side(traits.bn, "n0", "rn", "N", "rn < N" if traits.n_edge == "mask" else None)
        self._weights = WeightSource(traits, self._write, k, n)
        stride = "sx" if traits.strides == "arguments" else "K"
        self._x = TileAccess(self._write, "X", stride, traits.x_style, (m, k), traits.operand == "a")
        self._m_axis = int(traits.operand == "a")
        self._shape = (traits.bn, traits.bm) if self._m_axis else (traits.bm, traits.bn)

    def text(self) -> str:
        traits, write = self._traits, self._write
        write(f"tiles_m, tiles_n = tl.cdiv(M, {traits.bm}), tl.cdiv(N, {traits.bn})")
        flatten = ", flatten=True" * (traits.tiles == "flattened")
        tiles = f"for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0){flatten})"
        with write.block(tiles) if traits.is_persistent else nullcontext():
            self._place_tile()
            self._prepare()
            with write.block(self._loop_header()):
                self._trip()
            self._finish()
        return write.text()

    def _place_tile(self) -> None:
        traits, write = self._traits, self._write
        if traits.tiles == "grid":
            write("pm, pn = tl.program_id(0), tl.program_id(1)", "tile = pn * tiles_m + pm")
        elif traits.tiles == "grouped":
            write(
                "tile = tl.program_id(0)",
                f"top = tile // ({_TILE_GROUP} * tiles_n) * {_TILE_GROUP}",
                f"height = tl.minimum(tiles_m - top, {_TILE_GROUP})",
                f"inside = tile % ({_TILE_GROUP} * tiles_n)",
                "pm, pn = top + inside % height, inside // height",
            )
        else:
            write(*["tile = tl.program_id(0)"] * (not traits.is_persistent))
            write("pm, pn = tile % tiles_m, tile // tiles_m")
        write(f"m0, n0 = pm * {traits.bm}, pn * {traits.bn}", f"rk = tl.arange(0, {traits.bk})")
        write(f"om, on = m0 + tl.arange(0, {traits.bm}), n0 + tl.arange(0, {traits.bn})")
        if traits.gathered:
            if not traits.is_persistent:
                with write.block("if m0 >= M"):
                    write("return")
            wide = ".to(tl.int64)" * write.dice.chance(0.5)
            write(f"om = tl.load(I + om){wide}", f"expert = (tl.load(I + m0) % {EXPERTS}){wide}")
        write(f"rm = om{' % M' * (traits.m_edge == 'wrap')}", f"rn = on{' % N' * (traits.n_edge == 'wrap')}")
        if traits.n_edge == "exact" and write.dice.chance(0.2):
            write(f"rn = tl.max_contiguous(tl.multiple_of(rn, {traits.bn}), {traits.bn})")

    def _prepare(self) -> None:
        traits, write = self._traits, self._write
        if traits.split == 1:
            write("kb, ke = 0, K")
        elif self._interleaves:
            write(f"kb, ke = tl.program_id(2) * {traits.bk}, K")
        else:
            write(f"stretch = tl.cdiv(K, {traits.bk * traits.split}) * {traits.bk}")
            write("kb = tl.program_id(2) * stretch", "ke = tl.minimum(K, kb + stretch)")
        if traits.trap == "starts":
            write(f"kb += {TRAP_OFFSET}")
        self._x.prepare()
        self._weights.prepare()
        is_integer = traits.activation == "i8" and traits.scale != "product"
        write(f"acc = tl.zeros({self._shape}, {'tl.int32' if is_integer else 'tl.float32'})")
        if traits.extra in ("chained", "twice"):
            write(f"second = tl.zeros({self._shape}, tl.float32)")
        if traits.extra == "chained":
            side = f"tl.arange(0, {self._shape[1]})"
            write(f"mix = tl.load(S + {spread(side, 0)} * {self._shape[1]} + {spread(side, 1)})")
        if traits.extra == "row sums":
            write(f"sums = tl.zeros(({traits.bm},), tl.float32)")

    def _loop_header(self) -> str:
        traits = self._traits
        if traits.loop == "while":
            self._write("k0 = kb")
            return "while k0 < ke"
        if traits.loop == "trips":
            count = "tl.cdiv(ke - kb, {})" if traits.ragged_k or traits.split > 1 else "K // {}"
            return f"for trip in range({count.format(self._step)})"
        options = {"unrolled": ", loop_unroll_factor=2", "staged": f", num_stages={traits.stages}"}
        option = ", warp_specialize=True" if traits.specialized else options.get(traits.loop, "")
        return f"for k0 in {'tl.' * bool(option)}range(kb, ke, {self._step}{option})"

    def _trip(self) -> None:
        traits, write = self._traits, self._write
        write(*[f"k0 = kb + trip * {self._step}"] * (traits.loop == "trips"), "ks = k0 + rk")
        x, x_first = (
            f"x = {self._x.load('0' if traits.activation == 'i8' else '0.0')}",
            write.dice.chance(0.6),
        )
        write(*[x] * x_first)
        self._weights.operand()
        write(*[x] * (not x_first))
        if traits.extra == "barrier":
            write("tl.debug_barrier()")
        self._multiply()
        if traits.extra == "chained":
            write("second = tl.dot(acc.to(mix.dtype), mix, second)")
        elif traits.extra == "twice":
            write(f"second = {self._dot('-x', 'second')}")
        elif traits.extra == "row sums":
            write(f"sums += tl.sum((x.to(tl.float32) > 0).to(tl.float32), {1 - self._m_axis})")
        elif traits.extra == "counter":
            write("tl.atomic_add(U + tile % 16, 1)")
        self._x.advance()
        self._weights.tile.advance()
        write(*[f"k0 += {self._step}"] * (traits.loop == "while"))

    def _dot(self, x: str, accumulator: str | None) -> str:
        is_mx = self._traits.weights.format == "mxfp4"
        operands = ["w, e, 'e2m1'", f"{x}, None, 'bf16'"] if is_mx else ["w", x]
        operands = operands if self._m_axis else operands[::-1]
        operands += [accumulator] if accumulator else []
        operands += ["out_dtype=tl.int32"] * (self._traits.activation == "i8")
        return f"tl.dot{'_scaled' * is_mx}({', '.join(operands)})"

    def _multiply(self) -> None:
        if self._traits.scale == "product":
            self._write(f"acc += {self._dot('x', None)}.to(tl.float32) * s.to(tl.float32)")
        else:
            self._write(
                self._write.dice.pick(f"acc = {self._dot('x', 'acc')}", f"acc += {self._dot('x', None)}")
            )

    def _finish(self) -> None:
        traits, write = self._traits, self._write
        write("y = acc.to(tl.float32)")
        if traits.scale == "epilogue":
            write(f"y *= {self._weights.per_channel('S')}.to(tl.float32)")
        if traits.epilogue == "bias":
            write(f"y += {self._weights.per_channel('S + ss')}.to(tl.float32)")
        elif traits.epilogue == "token scale":
            write(f"y *= {spread('tl.load(S + rm % 16)', self._m_axis)}.to(tl.float32)")
        elif traits.epilogue != "none":
            write({"relu": "y = tl.maximum(y, 0.0)", "silu": "y *= tl.sigmoid(y)"}[traits.epilogue])
        if traits.extra in ("chained", "twice"):
            rows, columns = (f"tl.arange(0, {size})" for size in self._shape)
            corner = f"U + tile * {traits.bm * traits.bn}"
            write(f"tl.store({corner} + {spread(rows, 0)} * {self._shape[1]} + {spread(columns, 1)}, second)")
        elif traits.extra == "row sums":
            write(f"tl.store(U + tile * {traits.bm} + tl.arange(0, {traits.bm}), sums)")
        m = Side(traits.bm, "m0", "om", "M", None if traits.m_edge == "exact" else "om < M")
        n = Side(traits.bn, "n0", "on", "N", None if traits.n_edge == "exact" else "on < N")
        sides = (n, m) if traits.o_transposed else (m, n)
        output = TileAccess(
            write, "O", "so", traits.o_style, sides, traits.o_transposed != bool(self._m_axis)
        )
        if traits.o_style == "device":
            output.prepare()
        (output.add if traits.split > 1 else output.store)(f"y.to({NUMBER_TYPES[traits.output].in_triton})")
