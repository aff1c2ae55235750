"""The barriers and proxy fences that each release adds as it lowers. Found in the code of each wheel."""

from __future__ import annotations

from tritonlite.release import Capability, since, until

BARRIER_AFTER_STORE_WAIT = Capability("puts a barrier after a wait for TMA stores", since("3.4"))
BARRIER_AFTER_TMEM_STORE = Capability("puts a barrier after every store to tensor memory", until("3.7"))
TRACKS_TMEM = Capability("puts a barrier between conflicting accesses to tensor memory", since("3.8"))
BARRIER_BEFORE_SIGNAL = Capability("puts a barrier before an expect and a tcgen05 commit", since("3.8"))
BARRIER_AFTER_DOT_WAIT = Capability(
    "puts a barrier after a wait for the dots of several warpgroups", since("3.9")
)
BARRIERS_AROUND_ATOMICS = Capability("puts a barrier before a release and after an acquire", since("3.9"))
TRACKS_MMA_BARRIERS = Capability("counts an MMA as a write of the barriers that it signals", since("3.8"))
TRACKS_EVERY_BARRIER_OP = Capability("puts a barrier between any two ops on one mbarrier", until("3.6"))
TELLS_SLICES_APART = Capability("needs no barrier between slices that do not overlap", since("3.7+fb"))
TELLS_SLOTS_APART = Capability(
    "needs no barrier between two constant slots of a ring, or two slices of tensor memory", since("3.9")
)
COUNTS_PARTITIONS_END = Capability("needs no barrier for what came before the partitions ended", since("3.9"))
CONVERTS_WITH_CTA_BARRIER = Capability(
    "has a barrier in every conversion through shared memory", until("3.4")
)
PAIRS_MEET_BEFORE_MMA = Capability("puts a cluster barrier before a two-CTA MMA", until("3.7"))
CLUSTERS_MEET_BEFORE_REUSE = Capability(
    "puts a cluster barrier before a multicast into memory that another buffer had", since("3.8")
)
SHARES_BARRIERS = Capability(
    "gives the CTAs that hold copies of an mbarrier one barrier, in the first of them", since("3.7")
)

FENCES_REFILLS = Capability("fences a TMA load off from the same partition's loads and stores", since("3.5"))
FENCES_ASYNC_READS = Capability(
    "fences an MMA or a TMA store off from the same partition's stores", since("3.7")
)
MMA_WAITS_PRECEDE_DUMP = Capability(
    "adds the waits of a synchronous tc_gen5_mma before it prints TTGIR, and never for Gluon", since("3.5")
)
