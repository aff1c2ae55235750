"""What each release does with K-slices and in-flight wgmmas. Each was found by compiling with the wheels."""

from tritonlite.release import Capability, since

SLICES_SURVIVE_PARSING = Capability("a K-slice of shared memory that is read from text", since("3.4"))
"""3.3's parser drops a memdesc's alloc shape. It then aborts on a slice, or reads the wrong addresses."""

SUBSLICE = Capability("'ttg.memdesc_subslice'", since("3.5"))
"""Earlier releases spell it `memdesc_subview`."""

LOADS_NVMMA_SLICES = Capability("a local_load from a slice of nvmma_shared memory", since("3.5"))

GUARDS_REGISTER_OPERANDS = Capability(
    "a ptxas that keeps the A registers of an in-flight wgmma", since("3.9")
)
"""3.9 assembles for Hopper with CUDA 13.4. The earlier releases use CUDA 12."""

WARP_GROUP_LOCAL_WAIT = Capability("a warp_group_dot_wait for one warpgroup alone", since("3.9"))
"""Here a wait without `warpGroupLocal` also waits for the other warpgroups."""

EXPECT_SYNCHRONIZES = Capability("a barrier_expect that comes with its own CTA barrier", since("3.9"))

TAKES_NEW_PARTITIONS = Capability("the partitions that 'specialize-warps' writes", since("3.6"))
"""Earlier releases give a ring's slots other types, and a cp.async no `contiguity`."""
