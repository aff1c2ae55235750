"""Where releases run or lower the same text differently."""

from __future__ import annotations

from tritonlite.release import Capability, between, until

FP4_COORDINATES_COUNT_NIBBLES = Capability(
    "counts the TMA coordinates of a padded fp4 tile in 4-bit values", until("3.6")
)
E5M2_ROUNDS_BY_ADDING = Capability(
    "rounds to e5m2 before sm_89 with ties away from zero, and without saturating", until("3.8")
)
SCRATCH_HOLDS_EVERY_CTA = Capability(
    "sizes a conversion's scratch for the whole tensor, not for one CTA's part", between("3.5", "3.7")
)
NEEDS_EQUAL_CTA_LAYOUTS = Capability(
    "lowers a local load or store only if the CTAs divide the tensor as they do the buffer",
    between("3.4", "3.7"),
)
