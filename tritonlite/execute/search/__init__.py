"""Finds launches that tell two kernels apart.

`steering` cuts a kernel down to the integer ops that decide its masks, branches and trips. `rehearsal` runs
only those, in about a millisecond, and notes what each met: a mask that cuts a tile, a comparison of equal
numbers, a loop of two trips. `exploration` turns the `knobs` of a launch until each op has met all that it
can, and `plan` picks few launches that between them meet it all.
"""
