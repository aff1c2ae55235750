"""What each release can do with the CTAs of a cluster. Found by compiling generated conversions with each."""

from __future__ import annotations

from tritonlite.release import Capability, only, since, until

CONVERTS_ACROSS_CTAS = Capability("a conversion that changes which CTA holds an element", since("3.8"))

CONVERTS_TILES_ACROSS_CTAS = Capability(
    "such a conversion between blocked, MMA and slice encodings whose CTAs are in plain order",
    until("3.4") | only("3.7+fb") | since("3.8"),
)

CONVERTS_COPIED_SLICES = Capability("a conversion of a slice that several CTAs hold a copy of", since("3.5"))

STORES_SHARED_IN_CLUSTERS = Capability("ttg.local_store to any swizzle with several CTAs", since("3.4"))
