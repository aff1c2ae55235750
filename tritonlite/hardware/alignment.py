"""Rounds a size up to the unit in which the hardware hands it out."""


def align_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment
