"""What each release does with K-slices and in-flight wgmmas. Each was found by compiling with the wheels."""

from tritonlite.release import Capability, since

LOADS_NVMMA_SLICES = Capability("a local_load from a slice of nvmma_shared memory", since("3.5"))

GUARDS_REGISTER_OPERANDS = Capability(
    "a ptxas that keeps the A registers of an in-flight wgmma", since("3.9")
)
"""3.9 assembles for Hopper with CUDA 13.4. The earlier releases use CUDA 12."""

WARP_GROUP_LOCAL_WAIT = Capability("a warp_group_dot_wait for one warpgroup alone", since("3.9"))
"""Here a wait without `warpGroupLocal` also waits for the other warpgroups."""

TAKES_NEW_PARTITIONS = Capability("the partitions that 'specialize-warps' writes", since("3.6"))
"""Earlier releases give a ring's slots other types, and a cp.async no `contiguity`."""
