"""A GEMM's launches, and its result in float64."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

from tritonlite.hardware.alignment import ceil_div
from tritonlite.tools.differential.grammar.dice import Dice
from tritonlite.tools.differential.grammar.gemm_source import GemmSource
from tritonlite.tools.differential.grammar.gemm_traits import (
    AWQ_ORDER,
    EXPERTS,
    MX_GROUP,
    TRAP_OFFSET,
    GemmTraits,
)
from tritonlite.tools.differential.grammar.subject import (
    MULTIPROCESSORS,
    UNUSED,
    Contents,
    Matrix,
    Reader,
    SubjectInputs,
    padded,
)

_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_MOST_COLUMNS, _MOST_WEIGHTS = 1 << 15, 1 << 26


@dataclass(frozen=True)
class GemmSubject(GemmTraits):
    def plain(self) -> Self:
        """Triton may give an unrolled or a flattened loop a trip of an empty range."""
        loop = "offsets" if self.loop == "unrolled" else self.loop
        return replace(super().plain(), loop=loop, tiles="persistent" if self.is_persistent else self.tiles)

    def source(self) -> str:
        return GemmSource(self).text()

    def large(self) -> SubjectInputs:
        dice = Dice(self.spelling)
        is_decode = self.bm <= 32 or (self.bm <= 128 and dice.chance(0.4))
        tiles_m = dice.pick(1, 1, 2) if is_decode else dice.pick(8, 16)
        programs = MULTIPROCESSORS * dice.pick(2, 3, 4) * (2 if self.bm * self.bn <= 2048 else 1)
        tiles_n = max(4, programs // (tiles_m * self.ctas * min(self.split, 4)) // 4 * 4)
        tiles_n = min(tiles_n, _MOST_COLUMNS // self.bn)
        k = min(4096 if is_decode else 2048, _MOST_WEIGHTS // (tiles_n * self.bn) // 256 * 256)
        return self._workload(tiles_m, tiles_n, k // self.bk, MULTIPROCESSORS // self.ctas)

    def small(self) -> list[SubjectInputs]:
        dice = Dice(self.spelling)
        few = dice.pick(1, 2) if self.has_descriptors else dice.pick(0, 1, 1, 2)
        many = dice.pick(5, 6, 7, 9, 11) if self.bk <= 64 else dice.pick(5, 6)
        return [self._workload(2, 2, few, 3), self._workload(1, 2, many + self.split - 1, 1)]

    def _workload(self, tiles_m: int, tiles_n: int, trips: int, most_programs: int) -> SubjectInputs:
        m = tiles_m * self.bm - (0 if self.m_edge == "exact" else 4)
        n = tiles_n * self.bn - (0 if self.n_edge == "exact" else 16)
        k = max(0, trips * self.bk - (TRAP_OFFSET if self.trap == "ends" else 16 * self.ragged_k))
        tiles = tiles_m * tiles_n
        programs = min(tiles, most_programs) if self.is_persistent else tiles
        grid = (tiles_m, tiles_n, self.split) if self.tiles == "grid" else (programs, 1, self.split)
        matrices = self._inputs(m, n, k) | self._outputs(m, n, tiles, trips)
        shuffled = k if self.trap == "shuffled groups" else tiles_m * self.bm
        matrices["I"] = Matrix("i32", "order", 1, shuffled, shuffled)
        strides = {f"s{name.lower()}": matrices[name].stride for name in "XWSZO"}
        return SubjectInputs(grid, matrices, {"M": m, "N": n, "K": k, "G": self.group} | strides)

    def _inputs(self, m: int, n: int, k: int) -> dict[str, Matrix]:
        def operand(type: str, rows: int, columns: int, style: str, block: tuple[int, int]) -> Matrix:
            floats: Contents = "whole" if self.split > 2 else "normal"
            contents = floats if type.startswith(("fp", "bf")) else "bits" if type == self.w_type else "whole"
            stride = padded(columns) if self.strides == "arguments" else columns
            contents = "whole" if self.activation == "i8" else contents
            return Matrix(type, contents, rows, columns, stride, block if style == "host" else None)

        form = self.weights
        words = ceil_div(k, form.packing("k")), n // form.packing("n")
        rows, columns = words[::-1] if form.contiguous == "k" else words
        groups = ceil_div(k, self.group)
        zero_words = n // form.per_word
        zeros = {
            "float": Matrix(self.s_type, "whole" if self.split > 2 else "normal", groups, n, padded(n)),
            "bytes": Matrix("u8", "bits", groups, n, padded(n)),
            "packed": Matrix(self.w_type, "bits", groups, zero_words, padded(zero_words)),
        }.get(self.zero, UNUSED)
        if form.format == "mxfp4":
            zeros = Matrix("u8", "exponent", n, k // MX_GROUP, padded(k // MX_GROUP))
        scale_rows = max(groups, 2, 128 * (self.extra == "chained"))
        return {
            "X": operand(self.activation, m, k, self.x_style, (self.bm, self.bk)),
            "W": operand(
                self.w_type, rows * (EXPERTS if self.gathered else 1), columns, self.w_style, self.w_block
            ),
            "S": Matrix(self.s_type, "power" if self.split > 2 else "scale", scale_rows, n, padded(n)),
            "Z": zeros,
        }

    def _outputs(self, m: int, n: int, tiles: int, trips: int) -> dict[str, Matrix]:
        rows, columns, block = (n, m, (self.bn, self.bm)) if self.o_transposed else (m, n, (self.bm, self.bn))
        contents: Contents = "zeros" if self.split > 1 else "poison"
        area = self.bm * self.bn
        second = {
            "chained": Matrix("fp32", "poison", tiles, area, area),
            "twice": Matrix("fp32", "poison", tiles, area, area),
            "row sums": Matrix("fp32", "poison", tiles, self.bm, self.bm),
            "scales through memory": Matrix(self.s_type, "poison", tiles * trips, self.bn, self.bn),
        }
        described = block if self.o_style == "host" else None
        return {
            "O": Matrix(self.output, contents, rows, columns, padded(columns), described),
            "U": second.get(self.extra, UNUSED),
        }

    def expected(self, workload: SubjectInputs, read: Reader, xp: Any) -> Any:
        m, n, k = (workload.scalars[name] for name in "MNK")
        x, stored, scales = xp.asarray(read("X"), dtype=xp.float64), read("W"), read("S")
        if self.trap == "starts":
            x = x * (xp.arange(k) >= TRAP_OFFSET)
        if self.gathered:
            order, half = read("I")[0], stored.shape[0] // EXPERTS
            expert = (order[xp.argsort(order) // self.bm * self.bm] % EXPERTS)[:m, None]
            y: Any = sum(
                (x * (expert == number)) @ self._weights(stored[number * half :][:half], read, xp, k, n)
                for number in range(EXPERTS)
            )
        else:
            y = x @ self._weights(stored, read, xp, k, n)
        if self.epilogue == "bias":
            y = y + scales[1]
        elif self.epilogue == "token scale":
            y = y * scales[0][xp.arange(m) % 16][:, None]
        elif self.epilogue != "none":
            y = y * (y > 0) if self.epilogue == "relu" else y * (1 + xp.tanh(y / 2)) / 2
        return y.T if self.o_transposed else y

    def _fields(self, words: Any, count: int, xp: Any) -> Any:
        """Unpacks along the last axis."""
        form, position = self.weights, xp.arange(count)
        order = xp.asarray(AWQ_ORDER) if form.awq else xp.arange(form.per_word)
        shifted = words[:, position // form.per_word] >> (order[position % form.per_word] * form.bits)
        return shifted & ((1 << form.bits) - 1)

    def _weights(self, stored: Any, read: Reader, xp: Any, k: int, n: int) -> Any:
        form = self.weights
        q = stored.T if form.contiguous == "k" else stored
        if form.per_word > 1:
            q = self._fields(q, n, xp) if form.along == "n" else self._fields(q.T, k, xp).T
        if form.format == "mxfp4":
            values = xp.asarray([*_E2M1, *(-value for value in _E2M1)], dtype=xp.float64)
            exponents = xp.asarray(read("Z"), dtype=xp.float64).T[xp.arange(k) // MX_GROUP]
            return values[q] * xp.exp2(exponents - 127)
        q = xp.asarray((q ^ 8) - 8 if form.format == "int4" else q, dtype=xp.float64)
        group = (read("I")[0] if self.trap == "shuffled groups" else xp.arange(k)) // self.group
        s = read("S")[group] if self.is_grouped else 1 if self.scale == "none" else read("S")[0]
        if self.zero in ("none", "constant"):
            return (q - (self.zero == "constant") * (1 << (form.bits - 1))) * s
        z = (self._fields(read("Z"), n, xp) if self.zero == "packed" else read("Z"))[group]
        if self.formula == "(q-z)*s":
            return (q - z) * s
        return q * s + z if self.formula == "q*s+z" else q - z * s
