"""Flash attention over N heads, each of M queries and K keys. W holds every head's keys, then its values."""

from __future__ import annotations

from dataclasses import dataclass
from math import log
from typing import Any

from tritonlite.tools.differential.grammar.dice import Dice
from tritonlite.tools.differential.grammar.subject import (
    MULTIPROCESSORS,
    NUMBER_TYPES,
    SHARED_BYTES,
    UNUSED,
    Matrix,
    Reader,
    Subject,
    SubjectInputs,
    padded,
)
from tritonlite.tools.differential.grammar.writer import DESCRIPTOR_STYLES, Side, SourceWriter, TileAccess

_INT8_SCALE = 1 / 256
_SCORE_SCALE = 1.3


@dataclass(frozen=True)
class AttentionSubject(Subject):
    activation: str
    cache: str
    bm: int
    bn: int
    depth: int
    style: str
    exponential: str
    causal: bool
    paged: bool
    ragged_k: bool

    @staticmethod
    def draw(dice: Dice) -> AttentionSubject:
        activation = dice.pick("fp16", "bf16")
        cache = dice.weighted({activation: 3, "i8": 1.5, "fp8e4nv": 1.5})
        warps, bm = dice.weighted(
            {(4, 16): 0.5, (4, 64): 5, (4, 128): 2, (8, 128): 6, (8, 256): 0.5, (8, 64): 0.5}
        )
        is_tall = bm > 16 * warps
        depth = dice.pick(32, 64) if is_tall else dice.weighted({32: 0.5, 64: 3, 128: 4, 256: 0.5})
        bn = dice.pick(32, 64) if is_tall or depth == 256 else dice.weighted({32: 1, 64: 3, 128: 3})
        style = dice.weighted({"carried": 3, "recomputed": 4, "block": 2, "host": 3, "device": 1})
        paged = style in ("recomputed", "host") and dice.chance(0.3)
        most_stages = (SHARED_BYTES - 2 * bm * depth) // (4 * bn * depth)
        return AttentionSubject(
            spelling=dice.seed(),
            warps=warps,
            stages=min(dice.weighted({1: 1, 2: 4, 3: 4, 4: 1}), most_stages),
            ctas=1,
            maxnreg=dice.pick(128, 168) if dice.chance(0.05) else None,
            specialized=style in DESCRIPTOR_STYLES and warps == 4 and not paged and dice.chance(0.4),
            activation=activation,
            cache=cache,
            bm=bm,
            bn=bn,
            depth=depth,
            style=style,
            exponential=dice.pick("exp2", "exp2", "exp"),
            causal=dice.chance(0.4),
            paged=paged,
            ragged_k=not paged and dice.chance(0.25),
        )

    def source(self) -> str:
        write, bm, bn = SourceWriter(self), self.bm, self.bn
        depth = Side(self.depth, "0", "rd", str(self.depth))
        queries = Side(bm, "q0", f"(q0 + tl.arange(0, {bm}))", "N * M")

        def cached(base: str, first: str, flipped: bool) -> TileAccess:
            start = f"{first} + {'page' if self.paged else 'j'}"
            mask = "j + rn < K" if self.ragged_k else None
            rows = Side(bn, start, f"({start} + rn)", "2 * N * K", mask, bn, first, f"({first} + rn)")
            return TileAccess(write, base, "sw", self.style, (rows, depth), flipped)

        q_style = self.style if self.style in DESCRIPTOR_STYLES else "recomputed"
        tiles = TileAccess(write, "X", "sx", q_style, (queries, depth), False)
        keys, values = cached("W", "keys", True), cached("V", "values", False)
        write.at_entry("V = W")
        write(f"m0, head = tl.program_id(0) * {bm}, tl.program_id(1)")
        write("q0, keys, values = head * M + m0, head * K, (N + head) * K")
        write(f"rm, rn, rd = m0 + tl.arange(0, {bm}), tl.arange(0, {bn}), tl.arange(0, {self.depth})")
        for access in (tiles, keys, values):
            access.prepare()
        write(f"q = {tiles.load(None)}", f"acc = tl.zeros(({bm}, {self.depth}), tl.float32)")
        write(f"top, total = tl.full(({bm},), -1e30, tl.float32), tl.zeros(({bm},), tl.float32)")
        end = f"tl.minimum(K, m0 + {bm})" if self.causal else "K"
        with write.block(f"for j in tl.range(0, {end}, {bn}{', warp_specialize=True' * self.specialized})"):
            self._trip(write, keys, values)
        result = f"(acc / total[:, None]).to({NUMBER_TYPES[self.activation].in_triton})"
        TileAccess(write, "O", "so", "recomputed", (queries, depth), False).store(result)
        return write.text()

    def _trip(self, write: SourceWriter, keys: TileAccess, values: TileAccess) -> None:
        other = "0" if self.cache == "i8" else "0.0"
        convert = ".to(q.dtype)" + f" * {_INT8_SCALE}" * (self.cache == "i8")
        write(*[f"page = tl.load(I + j // {self.bn}) * {self.bn}"] * self.paged)
        write(f"k = {keys.load(other)}{convert}")
        v, is_early = f"v = {values.load(other)}{convert}", write.dice.chance(0.3)
        write(*[v] * is_early, f"s = tl.dot(q, k) * {_SCORE_SCALE}")
        masks = ["(rm[:, None] >= (j + rn)[None, :])"] * self.causal + [
            "(j + rn < K)[None, :]"
        ] * self.ragged_k
        write(*[f"s = tl.where({' & '.join(masks)}, s, float('-inf'))"] * bool(masks))
        write(
            "new_top = tl.maximum(top, tl.max(s, 1))",
            f"p = tl.{self.exponential}(s - new_top[:, None])",
            f"decay = tl.{self.exponential}(top - new_top)",
            "total = total * decay + tl.sum(p, 1)",
            "acc = acc * decay[:, None]",
            "top = new_top",
            *[v] * (not is_early),
            "acc = tl.dot(p.to(q.dtype), v, acc)",
        )
        keys.advance()
        values.advance()

    def large(self) -> SubjectInputs:
        if self.bm < 64:
            return self._workload(1, 2 * MULTIPROCESSORS, 512 // self.bn)
        tiles = 1024 // self.bm
        return self._workload(tiles, 4 * MULTIPROCESSORS // tiles, 1024 // self.bn)

    def small(self) -> list[SubjectInputs]:
        many = 6
        tiles = max(1, min(3, many * self.bn // self.bm)) if self.causal else 1
        return [self._workload(1, 2, 1), self._workload(tiles, 1, many)]

    def _workload(self, tiles: int, heads: int, trips: int) -> SubjectInputs:
        m, k, stride = tiles * self.bm, trips * self.bn - 5 * self.ragged_k, self.depth + 32
        q_block, block = ((rows, self.depth) if self.style == "host" else None for rows in (self.bm, self.bn))
        matrices = {
            "X": Matrix(self.activation, "normal", heads * m, self.depth, self.depth, q_block),
            "W": Matrix(
                self.cache,
                "bits" if self.cache == "i8" else "normal",
                2 * heads * k,
                self.depth,
                stride,
                block,
            ),
            "I": Matrix("i32", "order", 1, trips, trips),
            "O": Matrix(self.activation, "poison", heads * m, self.depth, padded(self.depth)),
        }
        scalars = {"M": m, "N": heads, "K": k, "G": 0, "ss": 0, "sz": 0}
        scalars |= {f"s{name.lower()}": matrices[name].stride for name in "XWO"}
        return SubjectInputs((tiles, heads, 1), dict.fromkeys("SZU", UNUSED) | matrices, scalars)

    def expected(self, workload: SubjectInputs, read: Reader, xp: Any) -> Any:
        m, heads, k = (workload.scalars[name] for name in "MNK")
        cache = xp.asarray(read("W"), dtype=xp.float64).reshape(2, heads, k, self.depth)
        cache = cache * _INT8_SCALE if self.cache == "i8" else cache
        position = xp.arange(k)
        if self.paged:
            cache = cache[:, :, read("I")[0][position // self.bn] * self.bn + position % self.bn]
        scores = read("X").reshape(heads, m, self.depth) @ xp.swapaxes(cache[0], 1, 2)
        weights = xp.exp(scores * (_SCORE_SCALE * (log(2) if self.exponential == "exp2" else 1)))
        if self.causal:
            weights = weights * (xp.arange(m)[:, None] >= position)
        return (weights @ cache[1] / weights.sum(2)[:, :, None]).reshape(heads * m, self.depth)
