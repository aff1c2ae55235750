"""From a seed to a kernel. Needs neither Triton nor a card."""

from __future__ import annotations

from tritonlite.tools.differential.grammar.attention import AttentionSubject
from tritonlite.tools.differential.grammar.dice import Dice
from tritonlite.tools.differential.grammar.gemm import GemmSubject
from tritonlite.tools.differential.grammar.subject import Subject

_ATTENTION_SHARE = 0.12


def subject_of(seed: int) -> Subject:
    dice = Dice(seed)
    return AttentionSubject.draw(dice) if dice.chance(_ATTENTION_SHARE) else GemmSubject.draw(dice)
