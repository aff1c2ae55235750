"""How each release spells what they all mean."""

from tritonlite.release import Capability, between, only, since, until

FB = only("3.7+fb")
UPSTREAM = since("3.3") - FB

CTA_SPLIT = Capability("CTAsPerCGA, CTASplitNum and CTAOrder", until("3.5"))
CGA_LAYOUT = Capability("CGALayout", since("3.6"))
NVMMA_RANK = Capability("the rank of nvmma_shared", since("3.6"))
NVMMA_RANK_BESIDE_CGA = Capability("a rank that CGALayout does not imply", only("3.6", "3.7"))
"""These print an nvmma_shared with a CGALayout without its rank, and then cannot read it back."""

TMEM_UNPACKED = Capability("'unpacked' in tensor_memory_encoding", until("3.5"))
TMEM_COL_STRIDE = Capability("colStride", since("3.6"))
TMEM_CTA_SPLIT = Capability("CTASplitM and CTASplitN", until("3.7") - FB)
TMEM_CGA_LAYOUT = Capability("CGALayout in a tensor memory encoding", since("3.8") | FB)
TMEM_TWO_CTAS = Capability("twoCTAs", since("3.6"))
TMEM_FP4_PADDED = Capability("fp4Padded in a tensor memory encoding", since("3.8"))
SCALES_ORDER = Capability("blockRepOrder", since("3.8"))
TMEM_CTA_MODE = Capability("ctaMode", FB)
TMEM_SLICE_N = Capability("the offset of tmem_subslice as 'N'", between("3.4", "3.8"))
TMEM_SLICE_OFFSET = Capability("the offset of tmem_subslice as 'offset'", since("3.9"))

DESCRIPTOR_WRAPS_TENSOR = Capability("a tensor type inside !tt.tensordesc", until("3.7"))
DESCRIPTOR_HOLDS_SHAPE = Capability("a bare shape inside !tt.tensordesc", since("3.8"))
DESCRIPTOR_IS_POINTER = Capability("a pointer as a TMA descriptor", only("3.3"))
DESCRIPTOR_IS_TYPED = Capability("a !tt.tensordesc as the operand of a TMA op", since("3.4"))
IM2COL_DESCRIPTOR = Capability("an im2col descriptor", since("3.7"))
POINTER_SPACE_NUMBER = Capability("an address space as a number", until("3.8"))
POINTER_SPACE_NAME = Capability("an address space as a name", since("3.9"))

COMMIT_BARE_TOKENS = Capability("async_commit_group without 'tokens'", until("3.4"))
COMMIT_TOKENS_KEYWORD = Capability("'tokens' in async_commit_group", since("3.5"))
EMPTY_OPERANDS_KEEP_SPACE = Capability("a space for the absent source of an allocation", only("3.3"))
EMPTY_TOKENS_KEEP_SPACE = Capability("a space for an empty token list", until("3.4"))
CACHE_KEYWORDS = Capability("cacheModifier and evictionPolicy", until("3.8"))
CACHE_POLICY = Capability("a cache_policy attribute", since("3.9"))
CAPTURES_ON_PARTITIONS = Capability("captures as operands of warp_specialize.partitions", since("3.7"))

# What `--to-release` must rewrite ops and types for.
INDEX_AND_SUBSLICE = Capability("memdesc_index and memdesc_subslice", since("3.5"))
KEEPS_ALLOC_SHAPES = Capability("reads a memdesc's alloc shape from text", since("3.4"))
"""3.3's parser drops it, and then aborts on a slice or reads the wrong addresses."""
INDEXES_FLAT_RINGS = Capability("a view of one element of a 1D memdesc", until("3.4") | FB)
UNTRANSPOSED_1D_TILES = Capability("a 1D nvmma_shared tile with transposed = false", since("3.7"))
TMEM_SLICE_KEEPS_ENCODING = Capability("a tmem_subslice with its source's encoding", since("3.8"))
SCALES_COPIED_BY_LAYOUT = Capability("tmem_copy of scales from a 2D source, by its layout", since("3.6"))
CLUSTER_WIDE_MBARRIERS = Capability("an mbarrier type with one element per CTA", since("3.7"))
ASYNC_MMA_FLAG = Capability("is_async on tcgen05 dots", since("3.5"))
MMA_TOKENS = Capability("tokens and barrier predicates on tcgen05 ops", since("3.4"))
STORE_WAIT_CHOOSES = Capability("read_only on async_tma_store_wait", since("3.8"))
BROADCAST_CHANGES_ENCODING = Capability("a tt.broadcast to another encoding", since("3.9"))
REORDERING_RESHAPE_IS_FREE = Capability("a reordering tt.reshape to any encoding", until("3.7"))
KEEPS_REGISTER_COPIES = Capability("counts the surplus registers of a blocked layout", until("3.7"))
BF16_PRECISIONS = Capability("the input precisions bf16x3 and bf16x6", since("3.6"))
