"""The traits of a GEMM of M tokens by K x N weights, and how they are drawn."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from tritonlite.tools.differential.grammar.dice import Dice
from tritonlite.tools.differential.grammar.subject import NUMBER_TYPES, SHARED_BYTES, Subject
from tritonlite.tools.differential.grammar.writer import DESCRIPTOR_STYLES, LEAST_BOX_BYTES, POINTER_STYLES

AWQ_ORDER = (0, 4, 1, 5, 2, 6, 3, 7)
"""Which nibble of a word holds each of its eight weights."""
MX_GROUP = 32
EXPERTS = 2
TRAP_OFFSET = 3

_BITS = {"uint2": 2, "uint4": 4, "int4": 4, "mxfp4": 4, "uint8": 8}
_FORMATS = {
    "uint4": 30,
    "int4": 7,
    "uint2": 6,
    "uint8": 9,
    "int8": 18,
    "e4m3": 9,
    "e5m2": 3,
    "mxfp4": 5,
    "plain": 4,
    "w8a8": 1,
    "fp8xfp8": 2,
}
_STYLES = {"carried": 8, "recomputed": 6, "block": 2, "host": 3, "device": 2}


class WeightFormat(NamedTuple):
    format: str
    words: bool
    """Packed in 32-bit words, and not in bytes."""
    along: str
    """The axis, `k` or `n`, whose neighbours share a word."""
    awq: bool
    unpack: str
    """`element` loads a word for each weight. The others load it once."""
    contiguous: str

    @property
    def bits(self) -> int:
        return _BITS.get(self.format, 8)

    @property
    def per_word(self) -> int:
        return (32 if self.words else 8) // self.bits

    def packing(self, axis: str) -> int:
        return self.per_word if axis == self.along else 1


@dataclass(frozen=True)
class GemmTraits(Subject):
    weights: WeightFormat
    activation: str
    operand: str
    """The weights are operand `a` or `b` of the dot."""
    bm: int
    bn: int
    bk: int
    w_style: str
    x_style: str
    strides: str = "arguments"
    scale: str = "none"
    """Per `channel`, in the loop or the `epilogue`. Per group: a vector each `trip`, one for each `element`,
    `rows` of them that are broadcast, or on each trip's `product`."""
    group: int = 128
    group_is_argument: bool = False
    zero: str = "none"
    formula: str = "(q-z)*s"
    in_f32: bool = False
    m_edge: str = "exact"
    n_edge: str = "exact"
    ragged_k: bool = False
    fills: bool = True
    """Masked loads of weights and scales have an `other`."""
    gathered: bool = False
    loop: str = "offsets"
    tiles: str = "flat"
    split: int = 1
    extra: str = "none"
    epilogue: str = "none"
    output: str = "fp32"
    o_style: str = "recomputed"
    o_transposed: bool = False
    trap: str = "none"
    """Makes a tempting rewrite wrong: K `ends` or `starts` inside a word, `odd groups` do, or a table
    gives `shuffled groups`."""

    @classmethod
    def draw(cls, dice: Dice) -> Self:
        operand = dice.pick("a", "b")
        weights = _draw_format(dice, operand)
        warps, bm, bn, bk = _draw_tile(dice, weights, operand)
        special = {"w8a8": "i8", "fp8xfp8": "fp8e4nv", "mxfp4": "bf16"}
        w_style = dice.pick(*POINTER_STYLES) if weights.unpack == "element" else dice.weighted(_STYLES)
        traits = cls(
            spelling=dice.seed(),
            warps=warps,
            stages=dice.weighted({1: 2, 2: 4, 3: 8, 4: 5, 5: 2, 6: 0.5, 7: 0.5}),
            ctas=2 if bm * bn >= 128 * 64 and dice.chance(0.06) else 1,
            maxnreg=dice.pick(96, 128, 168, 200) if warps <= 8 and dice.chance(0.06) else None,
            specialized=False,
            weights=weights,
            activation=special.get(weights.format) or dice.pick("fp16", "bf16"),
            operand=operand,
            bm=bm,
            bn=bn,
            bk=bk,
            w_style=w_style,
            x_style=w_style if dice.chance(0.8) else dice.weighted(_STYLES),
        )
        traits = traits._with_scales(dice)._with_edges(dice)._with_loops(dice)._with_output(dice)
        return traits._with_trap(dice)._fitted()

    @property
    def w_type(self) -> str:
        if self.weights.words:
            return "i32"
        types = {"e4m3": "fp8e4nv", "e5m2": "fp8e5", "int8": "i8", "int4": "i8"}
        return types.get(self.weights.format, self.activation if self.is_unconverted else "u8")

    @property
    def s_type(self) -> str:
        return self.activation if self.activation in ("fp16", "bf16") else "fp32"

    @property
    def is_unconverted(self) -> bool:
        return self.weights.format in ("plain", "w8a8", "fp8xfp8")

    @property
    def is_grouped(self) -> bool:
        return self.scale in ("trip", "element", "rows", "product")

    @property
    def is_persistent(self) -> bool:
        return self.tiles in ("persistent", "flattened")

    @property
    def has_descriptors(self) -> bool:
        return any(style in DESCRIPTOR_STYLES for style in (self.w_style, self.x_style, self.o_style))

    @property
    def w_block(self) -> tuple[int, int]:
        k, n = self.bk // self.weights.packing("k"), self.bn // self.weights.packing("n")
        return (n, k) if self.weights.contiguous == "k" else (k, n)

    def _with_scales(self, dice: Dice) -> Self:
        name = self.weights.format
        if name == "mxfp4":
            return self
        scales = {"none": 2, "epilogue": 2, "product": 1.5 if self.bm * self.bn <= 2048 * self.warps else 0}
        if not self.is_unconverted:
            per_element = 12 if self.weights.unpack == "element" else 4 if self.operand == "b" else 1
            scales |= {"channel": 2, "trip": 6, "element": per_element, "rows": 1.5 * (self.bk > 32)}
        scale = dice.weighted(scales)
        group = dice.weighted({32: 1, 64: 2, 128: 6, 256: 1})
        group = {"element": group, "rows": min(group, self.bk // 2)}.get(scale, max(group, self.bk))
        zeros = {"none": 1.0, "constant": 3.0 * name.startswith("uint")}
        if "int" in name and scale in ("trip", "element", "rows"):
            zeros |= {"float": 2, "bytes": 1, "packed": 3 * name.startswith("uint")}
        zero = dice.weighted(zeros)
        return replace(
            self,
            scale=scale,
            group=group,
            group_is_argument=scale != "rows" and dice.chance(0.25),
            zero=zero,
            formula=dice.pick("(q-z)*s", "(q-z)*s", "q*s+z", "q-z*s") if zero == "float" else "(q-z)*s",
            in_f32=dice.chance(0.3),
        )

    def _with_edges(self, dice: Dice) -> Self:
        def edge(style: str, exact: int) -> str:
            return dice.weighted({"exact": exact, "mask": 3, "wrap": 2 * (style in POINTER_STYLES)})

        gathered = {self.w_style, self.x_style} <= set(POINTER_STYLES) and dice.chance(0.15)
        is_mx = self.weights.format == "mxfp4"
        return replace(
            self,
            gathered=gathered,
            m_edge="mask" if gathered else edge(self.x_style, 4),
            n_edge=edge(self.w_style, 7),
            ragged_k=self.bk > 16 and not is_mx and dice.chance(0.3),
            fills=dice.chance(0.6),
            strides=dice.weighted({"arguments": 3, "sizes": 1}),
        )

    def _with_loops(self, dice: Dice) -> Self:
        tiles = dice.weighted({"flat": 5, "grid": 4, "grouped": 3, "persistent": 1.2, "flattened": 0.8})
        loop = dice.weighted({"offsets": 8, "trips": 8, "while": 1, "unrolled": 1, "staged": 1})
        by_tma = self.w_style in DESCRIPTOR_STYLES and self.x_style in DESCRIPTOR_STYLES
        if by_tma and self.warps == 4 and self.ctas == 1 and dice.chance(0.3):
            return replace(self, tiles=tiles, specialized=True)
        extras = {"none": 22.0, "counter": 0.7, "barrier": 0.7, "row sums": 0.7}
        if self.s_type == self.activation and self.bm * self.bn <= 2048 * self.warps:
            extras |= {"chained": 1.5 * (max(self.bm, self.bn) <= 128), "twice": 1}
        if self.scale == "trip" and self.n_edge == "exact" and self.ctas == 1:
            extras["scales through memory"] = 5
        extra = dice.weighted(extras)
        split = dice.weighted({1: 16, 2: 2, 4: 1, 8: 0.5}) if extra == "none" else 1
        return replace(self, tiles=tiles, loop=loop, extra=extra, split=split)

    def _with_output(self, dice: Dice) -> Self:
        # Two partial sums add up alike in either order. More are exact only in f32, on whole numbers.
        output = "fp32" if self.split > 2 or dice.chance(0.3) else self.s_type
        if self.split > 1:
            return replace(self, output=output)
        styles = {"recomputed": 10, "block": 1, "host": 1, "device": 1}
        return replace(
            self,
            output=output,
            epilogue=dice.weighted({"none": 8, "bias": 2, "relu": 1, "silu": 1, "token scale": 2}),
            o_style="recomputed" if self.gathered else dice.weighted(styles),
            o_transposed=not self.gathered and dice.chance(0.5 if self.operand == "a" else 0.05),
        )

    def _with_trap(self, dice: Dice) -> Self:
        by_pointers = {self.w_style, self.x_style} <= set(POINTER_STYLES)
        cuts = (
            self.weights.unpack == "element" and by_pointers and self.scale in ("none", "channel", "element")
        )
        regroups = self.scale == "element" and not self.gathered
        trap = dice.weighted(
            {"none": 20, "ends": cuts, "starts": cuts, "odd groups": regroups, "shuffled groups": regroups}
        )
        if trap in ("ends", "starts"):
            return replace(self, trap=trap, ragged_k=True, strides="arguments")
        return replace(self, trap=trap, group=dice.pick(20, 48, 96) if trap == "odd groups" else self.group)

    def _fitted(self) -> Self:
        """Within what TMA and shared memory allow."""
        w_bytes = NUMBER_TYPES[self.w_type].bytes
        if self.w_style in DESCRIPTOR_STYLES and self.w_block[1] * w_bytes < LEAST_BOX_BYTES:
            return replace(self, w_style="carried", specialized=False)._fitted()
        words = self.bk * self.bn // (1 if self.weights.unpack == "element" else self.weights.per_word)
        stage = words * w_bytes + self.bm * self.bk * NUMBER_TYPES[self.activation].bytes
        stage += self.bk * self.bn * 2 * (self.scale == "element") * (2 if self.zero == "float" else 1)
        room = SHARED_BYTES - self.bk * self.bn * 2 * (self.operand == "b")
        return replace(
            self,
            stages=max(1, min(self.stages, room // stage)),
            strides="arguments" if self.has_descriptors else self.strides,
        )


def _draw_format(dice: Dice, operand: str) -> WeightFormat:
    name = dice.weighted(_FORMATS)
    contiguous = dice.weighted({"k": 4 if operand == "a" else 1, "n": 1.5})
    if name in ("mxfp4", "w8a8", "fp8xfp8"):
        return WeightFormat(name, False, "k", False, "none", "k")
    words = name in _BITS and dice.chance(0.6 if operand == "b" else 0.3)
    if name not in _BITS or (name == "uint8" and not words):
        return WeightFormat(name, False, "k", False, "none", contiguous)
    along = dice.weighted({"k": 3, "n": 1.5 if operand == "b" else 0.3})
    awq = words and _BITS[name] == 4 and dice.chance(0.5 if along == "n" else 0.1)
    unpack = dice.weighted(
        {"element": 7 if operand == "b" else 1, "broadcast": 1, "join": 2, "interleave": 2}
    )
    return WeightFormat(name, words, along, awq, unpack, "n" if along == "n" else contiguous)


def _draw_tile(dice: Dice, weights: WeightFormat, operand: str) -> tuple[int, int, int, int]:
    """Warps, BM, BN and BK, such that no thread is sure to spill."""
    least_k = 32 if weights.format in ("mxfp4", "w8a8", "fp8xfp8") else 16
    weights_per_thread = 64 if weights.unpack == "element" else 128
    while True:
        warps = dice.weighted({1: 0.2, 2: 0.6, 4: 10, 8: 7, 16: 0.7})
        bm = dice.weighted({16: 4, 32: 3, 64: 4, 128: 4, 256: 1.5 if operand == "a" else 0.4})
        bn = dice.weighted({32: 0.3 if operand == "a" else 1.5, 64: 5, 128: 6, 256: 1.2})
        bk = dice.weighted({16: 0.3, 32: 2 if operand == "a" else 4, 64: 5, 128: 5, 256: 1})
        threads = 32 * warps
        fits = 4 <= bm * bn // threads <= 128 and 4 <= bk * bn // threads <= weights_per_thread
        if fits and bk >= least_k and bm * bk <= min(128 * threads, 256 * 128):
            return warps, bm, bn, bk
