"""How messages write counts, shapes and suggestions."""

from __future__ import annotations

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def extents(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape)) or "a scalar"


def did_you_mean(word: str, known: Iterable[str], prefix: str = "", likeness: float = 0.6) -> str:
    """Empty where nothing is close."""
    from difflib import get_close_matches

    names = list(known)
    unprefixed = [name for name in names if name.endswith((f"-{word}", f".{word}"))]
    closest = get_close_matches(word, unprefixed, 1, 0) or get_close_matches(word, names, 1, likeness)
    return f"did you mean '{prefix}{closest[0]}'?" if closest else ""
