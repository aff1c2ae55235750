"""Rounds a size up to the unit in which the hardware hands it out."""


def ceil_div(value: int, unit: int) -> int:
    return -(-value // unit)


def align_up(value: int, alignment: int) -> int:
    return ceil_div(value, alignment) * alignment
