"""Seeded GEMMs with packed weights, as TTIR in the spellings that libraries use, with arguments that just fit."""

import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from support.ttir import Kernel

_DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
_AWQ = "awq"


@dataclass(frozen=True)
class PackedGemm:
    tokens: int = 16
    columns: int = 64
    step: int = 32
    k: int = 256
    bits: int = 4
    word: int = 32
    half: str = "f16"
    packing: str = "k"
    """Along K, along N, or along N in AWQ's order."""
    unpacking: str = "divide"
    """A load per weight with `//` and `%` or with shifts and masks, or one per word with `interleave`."""
    k_major: bool = False
    group: int = 64
    runtime_group: bool = False
    scales: str = "element"
    zeros: str = "constant"
    in_f32: bool = False
    addressing: str = "carried"
    masks: str = "none"
    counts_elements: bool = False
    split: int = 1
    gathers: bool = False
    bias: bool = False

    @staticmethod
    def drawn(seed):
        pick = random.Random(seed).choice
        step, packing, masks = (
            pick([16, 32, 32, 64]),
            pick(["k", "k", "n", _AWQ]),
            pick(["none", "each", "each", "carried"]),
        )
        bits, word = (4, 32) if packing == _AWQ else pick([(4, 32), (4, 8), (2, 32), (2, 8), (8, 32), (8, 8)])
        split = pick([1, 1, 2])
        ragged = 0 if masks == "none" else pick([0, 16, 8, 3])
        return PackedGemm(
            tokens=pick([16, 64]),
            columns=pick([32, 64, 64, 128]),
            step=step,
            k=max(0, pick([0, 1, 2, 3, 4, 5, 8, 9, 11]) * step * split - ragged),
            bits=bits,
            word=word,
            half=pick(list(_DTYPES)),
            packing=packing,
            unpacking=pick(["divide", "shift"] + ["interleave"] * (packing != "k")),
            k_major=pick([False, True]),
            group=pick([16, 32, 64, 128]),
            runtime_group=pick([False, True]),
            scales=pick(["element", "row", "none"]),
            zeros=pick(["constant", "packed", "none"]),
            in_f32=pick([False, True]),
            addressing=pick(["carried", "computed"]),
            masks=masks,
            counts_elements=pick([False, True]),
            split=split,
            gathers=pick([False, True]),
            bias=pick([False, True]),
        )

    @property
    def per_word(self):
        return self.word // self.bits

    @property
    def grid(self):
        return 2, self.split

    def _word_and_shift(self, index):
        if self.unpacking == "shift":
            word, place = index >> self.per_word.bit_length() - 1, index & self.per_word - 1
        else:
            word, place = index // self.per_word, index % self.per_word
        if self.packing == _AWQ:
            place = place // 2 + place % 2 * 4
        return word, place * self.bits

    def _field(self, words, shifts):
        return words.to("i32", signed=False) >> shifts & (1 << self.bits) - 1

    def text(self):
        f, word = Kernel(), f"i{self.word}"
        x, w, s, z = (
            f.pointer(*each) for each in (("x", self.half), ("w", word), ("s", self.half), ("z", word))
        )
        order, out = f.pointer("order", "i32"), f.pointer("out", "f32")
        n, k, pitch = f.scalar("n"), f.scalar("k", self.k % 16 == 0), f.scalar("pitch", False)
        group = f.scalar("group") if self.runtime_group else self.group
        rows = f.load(order + f.arange(self.tokens)) if self.gathers else f.arange(self.tokens)
        columns = f.program_id(0) * self.columns + f.arange(self.columns)
        first, stride = f.program_id(1) * self.step, self.step * self.split
        along_k = self.packing == "k"
        word_columns = columns if along_k else self._word_and_shift(columns)[0]
        if self.unpacking == "interleave":
            count = self.columns // self.per_word
            word_columns = f.program_id(0) * count + f.arange(count)

        def pointers(ks):
            lines, across = (self._word_and_shift(ks)[0] if along_k else ks)[:, None], word_columns[None, :]
            offsets = lines + across * pitch if self.k_major else lines * pitch + across
            return x + (rows[:, None] * k + ks[None, :]), w + offsets

        start = first + f.arange(self.step)
        held = dict(zip(("x", "w"), pointers(start))) if self.addressing == "carried" else {}
        held |= {"sum": f.constant(0, "f32", (self.tokens, self.columns)), "ks": start, "mask": start < k}
        bounds = (first, k, stride) if self.counts_elements else (0, (k + (stride - 1)) // stride, 1)
        with f.loop(*bounds, held) as counter:
            low = counter if self.counts_elements else counter * stride + first
            ks = held["ks"] if self.addressing == "carried" else low + f.arange(self.step)
            mask = None if self.masks == "none" else held["mask"] if self.masks == "carried" else ks < k
            x_tile, w_tile = (held["x"], held["w"]) if self.addressing == "carried" else pointers(ks)
            words = f.load(w_tile, mask and mask[:, None])
            while words.shape[1] < self.columns:
                words = f.interleave(words, words)
            shifts = self._word_and_shift(ks if along_k else columns)[1]
            weights = self._field(words, shifts[:, None] if along_k else shifts[None, :])
            groups = (ks // group)[:, None] if self.scales == "element" else low // group
            valid = mask and (mask[:, None] if self.scales == "element" else low < k)
            if self.zeros == "packed":
                zero_word, zero_shift = self._word_and_shift(columns)
                zeros = f.load(z + (groups * n + zero_word[None, :]), valid)
                weights = weights - self._field(zeros, zero_shift[None, :])
            elif self.zeros == "constant":
                weights = weights - (1 << self.bits - 1)
            wide = "f32" if self.in_f32 else self.half
            weights = weights.to(wide)
            if self.scales != "none":
                weights = weights * f.load(s + (groups * n + columns[None, :]), valid, 1).to(wide)
            held["sum"] = f.dot(f.load(x_tile, mask and mask[None, :]), weights.to(self.half), held["sum"])
            if self.addressing == "carried":
                lines = stride // self.per_word if along_k else stride
                held["x"], held["w"] = x_tile + stride, w_tile + (lines if self.k_major else pitch * lines)
            held["ks"] = held["ks"] + stride
            held["mask"] = held["ks"] < k
        total = held["sum"] + f.load(s + columns).to("f32")[None, :] if self.bias else held["sum"]
        place, inside = out + (rows[:, None] * n + columns[None, :]), (rows < self.tokens - 3)[:, None]
        (f.atomic_add if self.split > 1 else f.store)(place, total, inside)
        return f.text()

    def arguments(self, seed=0):
        """No array has an element to spare, so a read beyond the kernel's own is a fault."""
        rng, n, half = np.random.default_rng(seed), 2 * self.columns, _DTYPES[self.half]
        lines, across = (
            (-(-self.k // self.per_word), n) if self.packing == "k" else (self.k, n // self.per_word)
        )
        groups = max(1, -(-self.k // self.group))

        def words(count):
            return rng.integers(0, 256, max(count, 1) * self.word // 8, dtype=np.uint8).view(
                f"i{self.word // 8}"
            )

        return {
            "x": rng.normal(size=max(1, self.tokens * self.k)).astype(half),
            "w": words(lines * across),
            "s": (rng.normal(size=groups * n) / 64).astype(half),
            "z": words(groups * n),
            "order": rng.permutation(self.tokens).astype(np.int32),
            "out": np.zeros(self.tokens * n, np.float32),
            "n": n,
            "k": self.k,
            "pitch": lines if self.k_major else across,
        } | ({"group": self.group} if self.runtime_group else {})
