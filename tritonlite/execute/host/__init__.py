"""A launch on the caller's own memory, which is what `tritonlite.simulate` makes.

The memory is only read while the kernel runs, and what it stored is written back afterwards. So a launch that
fails changes nothing, and one can be run again to trace a NaN, or tried and thrown away.
"""
