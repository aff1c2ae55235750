"""Where releases run or lower the same text differently."""

from __future__ import annotations

from tritonlite.release import Capability, between, since, until

FP4_COORDINATES_COUNT_NIBBLES = Capability(
    "counts the TMA coordinates of a padded fp4 tile in 4-bit values", until("3.6")
)
E5M2_ROUNDS_BY_ADDING = Capability(
    "rounds to e5m2 before sm_89 with ties away from zero, and without saturating", until("3.8")
)
MMA_WAITS_PRECEDE_DUMP = Capability(
    "adds the waits of a synchronous tc_gen5_mma before it prints TTGIR, and never for Gluon", since("3.5")
)
SCRATCH_HOLDS_EVERY_CTA = Capability(
    "sizes a conversion's scratch for the whole tensor, not for one CTA's part", between("3.5", "3.7")
)
NEEDS_EQUAL_CTA_LAYOUTS = Capability(
    "lowers a local load or store only if the CTAs divide the tensor as they do the buffer",
    between("3.4", "3.7"),
)
FENCES_REFILLS = Capability("fences a TMA load off from the same partition's loads and stores", since("3.5"))
FENCES_ASYNC_READS = Capability(
    "fences an MMA or a TMA store off from the same partition's stores", since("3.7")
)
