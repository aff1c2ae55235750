"""Seeded choices."""

from __future__ import annotations

from collections.abc import Mapping
from random import Random
from typing import TypeVar

_Option = TypeVar("_Option")


class Dice:
    def __init__(self, seed: int) -> None:
        self._random = Random(seed)

    def chance(self, share: float) -> bool:
        return self._random.random() < share

    def pick(self, *options: _Option) -> _Option:
        return self._random.choice(options)

    def weighted(self, weights: Mapping[_Option, float]) -> _Option:
        return self._random.choices(list(weights), list(weights.values()))[0]

    def seed(self) -> int:
        return self._random.getrandbits(24)
