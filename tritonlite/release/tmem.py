"""What each release does with tensor memory. Each line was found by compiling for sm_100 with its wheel."""

from __future__ import annotations

from tritonlite.release import Capability, between, only, since, until

# The allocator.
WHOLE_TILE_SIZES = Capability("sizes a TMEM buffer by its whole tiles", until("3.8"))
WIDE_ALLOCATION_STEP = Capability("rounds TMEM sizes above 512 columns up to 576", since("3.8"))
SIMPLIFIES_BRANCHES = Capability("simplifies control flow before it allocates TMEM", since("3.6"))
FOLLOWS_SLICES_AND_SELECTS = Capability("keeps a TMEM buffer alive through slices and selects", since("3.9"))

# Arenas.
COLUMN_ARENA = Capability("a TMEM arena sliced by columns", between("3.6", "3.7"))
SLOT_ARENA = Capability("a TMEM arena sliced by slots", since("3.9"))

# Slices.
SLICES_BY_LAYOUT = Capability("reads a slice's address off the layout", since("3.8") | only("3.7+fb"))
SLICES_ALIGNED_TO_SIZE = Capability(
    "wants a slice's offset to be a multiple of its size", only("3.7+fb", "3.8")
)
SLICES_VERIFIED = Capability("accepts exactly the slices that one address can describe", since("3.9"))
SLICES_ANY_DIMENSION = Capability("slices TMEM along rows and slots", since("3.9"))
SLICES_SCALES = Capability("slices TMEM scales", since("3.9") | only("3.7+fb"))
SLICES_MULTI_BUFFERS = Capability(
    "slices the columns of a multi-buffer", between("3.5", "3.7") | since("3.9")
)
SLICES_64_ROW_BLOCKS = Capability("slices TMEM with blockM = 64", since("3.5"))
SLICES_SEVERAL_ROW_BLOCKS = Capability("slices TMEM that is more than one block tall", since("3.5"))
SLICES_COUNT_PACKING = Capability("scales a slice's offset by the elements per column", since("3.5"))
