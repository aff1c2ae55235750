"""From a seed to a kernel. Needs neither Triton nor a card."""

from __future__ import annotations

from tritonlite.tools.differential.grammar.attention import Attention
from tritonlite.tools.differential.grammar.dice import Dice
from tritonlite.tools.differential.grammar.gemm import Gemm
from tritonlite.tools.differential.grammar.subject import Subject

_ATTENTION_SHARE = 0.12


def subject_of(seed: int) -> Subject:
    dice = Dice(seed)
    return Attention.draw(dice) if dice.chance(_ATTENTION_SHARE) else Gemm.draw(dice)
