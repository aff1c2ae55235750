"""One small kernel for each way to go wrong. What stands between « and » makes it sound."""

import re
from typing import NamedTuple

from support.snippets import kernel, pointers
from tritonlite.sync.hazards import Hazard

_ALIASES = """
#core = #ttg.nvmma_shared<{swizzlingByteWidth = 32, transposed = false, elementBitWidth = 16}>
#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [8, 1], instrShape = [16, 16, 16]}>
#eight = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#halved = #ttg.linear<{register = [[0, 1], [0, 2], [0, 4], [0, 8]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [0, 16]], block = []}>
#split = #ttg.linear<{register = [[0, 1], [0, 2], [0, 4]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [64, 0], [0, 8]], block = []}>
#rows = #ttg.blocked<{sizePerThread = [1, 16], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 16, colStride = 1>
#pair = #ttng.tensor_memory_encoding<blockM = 64, blockN = 32, colStride = 1, ctaMode = twocta_rhs>
!a = !ttg.memdesc<128x16xf16, #core, #smem, mutable>
!half_a = !ttg.memdesc<64x16xf16, #core, #smem, mutable>
!b = !ttg.memdesc<16x16xf16, #core, #smem, mutable>
!d = !ttg.memdesc<128x16xf32, #tmem, #ttng.tensor_memory, mutable>
!narrow_d = !ttg.memdesc<128x16xf16, #tmem, #ttng.tensor_memory, mutable>
!pair_d = !ttg.memdesc<64x32xf32, #pair, #ttng.tensor_memory, mutable>
!desc = !tt.tensordesc<tensor<16x16xf16, #core>>
!sums_desc = !tt.tensordesc<tensor<64x32xf32>>
!tile = tensor<16x16xf16, #tile>
!sums = tensor<128x16xf32, #mma>
!remote = !ttg.memdesc<1xi64, #flat, #ttng.shared_cluster_memory, mutable>
!reply = !ttg.memdesc<1xui128, #flat, #smem, mutable>
!map = !tt.ptr<i8>
"""
_START = """
%false = arith.constant false
%c16 = arith.constant 16 : i32
%b = ttg.local_alloc : () -> !b
%bar = ttg.local_alloc : () -> !bar
"""
_INIT = "ttng.init_barrier %bar, 1 : !bar\n"
_ONES = "%ones = arith.constant dense<1.0> : !tile\n"
_EXPECT = "ttng.barrier_expect %bar, 512, %true : !bar\n"
_LOAD = "ttng.async_tma_copy_global_to_local %in[%c0, %c0] %b, %bar, %true : !desc, !bar -> !b\n"
_WAIT = "ttng.wait_barrier %bar, %c0 : !bar\n"
_USE = "%x = ttg.local_load %b : !b -> !tile\ntt.descriptor_store %out[%c0, %c0], %x : !desc, !tile\n"
_FILL = "ttg.local_store %ones, %b : !tile -> !b\n"
_FENCE = "ttng.fence_async_shared {bCluster = false}\n"
_STORE = "ttng.async_tma_copy_local_to_global %out[%c0, %c0] %b : !desc, !b\n"
_STORED = "ttng.async_tma_store_wait {pendings = 0 : i32}\n"
_MEET = "ttng.cluster_arrive {relaxed = false}\nttng.cluster_wait\n"
_RANKS = """
%rank = nvg.cluster_id
%peer = arith.xori %rank, %c1 : i32
%leads = arith.cmpi eq, %rank, %c0 : i32
"""
_SIGNAL_PEER = """
%theirs = ttng.map_to_remote_buffer %bar, %peer : !bar -> !remote
ttng.arrive_barrier %theirs, 1 : !remote
"""
_MULTICAST = """
%both = arith.constant 3 : i32
ttng.async_tma_copy_global_to_local %in[%c0, %c0] %b, %bar, %leads, %both : !desc, !bar -> !b
"""
_MAP = """
ttng.tensormap_create %map, %data, [%c16, %c16], [%c16, %c16], [%pitch], [%c1, %c1] {elem_type = 6 : i32, fill_mode = 0 : i32, interleave_layout = 0 : i32, swizzle_mode = 1 : i32} : (!map, !tt.ptr<f16>, i32, i32, i32, i32, i64, i32, i32) -> ()
"""
_NEW_MAP = f"""
%pitch = arith.constant 32 : i64
%map = ttg.global_scratch_alloc {{alignment = 128 : i32, nbytes = 128 : i32}} : !map
{_MAP}"""
_ACQUIRE = "ttng.tensormap_fenceproxy_acquire %map : !map\n"
_LOAD_BY_MAP = "%made = ttng.reinterpret_tensor_descriptor %map : !map to !desc\n" + _LOAD.replace(
    "%in", "%made"
)
_OPERANDS = """
%a_ones = arith.constant dense<1.0> : tensor<128x16xf16, #layout>
%b_ones = arith.constant dense<1.0> : tensor<16x16xf16, #layout>
%a = ttg.local_alloc %a_ones : (tensor<128x16xf16, #layout>) -> !a
ttg.local_store %b_ones, %b : tensor<16x16xf16, #layout> -> !b
ttng.fence_async_shared {bCluster = false}
"""
_TCGEN05 = (
    _OPERANDS.replace("#layout", "#tile")
    + """%d = ttng.tmem_alloc : () -> !d
ttng.tc_gen5_mma %a, %b, %d, %false, %true, %bar[%true] {is_async} : !a, !b, !d, !bar
"""
)
_WGMMA = (
    _OPERANDS.replace("#layout", "#mma")
    + """%zero = arith.constant dense<0.0> : !sums
%dot = ttng.warp_group_dot %a, %b, %zero {isAsync = true} : !a * !b -> !sums
"""
)
_DOT_WAIT = "%sums = ttng.warp_group_dot_wait %dot {pendings = 0 : i32} : !sums\n"
_PAIR = '"ttg.cluster-dim-x" = 2 : i32, '


def _partitions(default, worker):
    return f"""ttg.warp_specialize(%b, %bar, %out) default {{ {default} ttg.warp_yield }}
        partition0(%b_: !b, %bar_: !bar, %out_: !desc) num_warps(4) {{
          %c0_ = arith.constant 0 : i32
          {re.sub(r"(%(?:b|bar|out|c0|x))(?![0-9a-z_])", lambda name: name[1] + "_", worker)}
          ttg.warp_return
        }} : (!b, !bar, !desc) -> ()"""


def _named(op, name=9, suffix=""):
    return f"""%name{suffix} = arith.constant {name} : i32
        %threads{suffix} = arith.constant 256 : i32
        ttng.{op}_barrier_named %name{suffix}, %threads{suffix} : i32, i32
        """


class RacingKernel(NamedTuple):
    hazard: Hazard
    body: str
    release: str = "3.6"
    attributes: str = ""
    warps: int = 4

    def text(self, *, sound):
        """«x|y» is x in the sound kernel and y in the other."""
        body = re.sub(r"«([^|»]*)\|?([^»]*)»", r"\1" if sound else r"\2", self.body)
        signature = "%in: !desc, %out: !desc, %sums_out: !sums_desc, %data: !tt.ptr<f16>, %words: !ptr"
        aliases = (
            _ALIASES
            if "fb" in self.release
            else re.sub(r"(?m)^(#pair|!pair_d|!remote|!reply).*", "", _ALIASES)
        )
        text = kernel(signature, _START + body, aliases=aliases, attributes=self.attributes)
        if self.warps != 4:
            text = re.sub("%i = .*", "", text).replace('num-warps" = 4', f'num-warps" = {self.warps}')
        return text.replace("cuda:100", "cuda:90") if "warp_group_dot" in body else text


def _in_pairs(hazard, body, attributes=""):
    return RacingKernel(hazard, _RANKS + _INIT + body, "3.7+fb", _PAIR + attributes)


SHORT_RING = RacingKernel(
    Hazard.EARLY_WRITE,
    _OPERANDS.replace("#layout", "#mma")
    + f"""%zero = arith.constant dense<0.0> : !sums
    %sources = tt.splat %data : !tt.ptr<f16> -> tensor<16x16x!tt.ptr<f16>, #eight>
    %ring = ttg.local_alloc : () -> !ttg.memdesc<2x16x16xf16, #core, #smem, mutable>
    scf.for %trip = %c0 to %c2 step %c1 : i32 {{
      %slot = ttg.memdesc_index %ring[%c0] : !ttg.memdesc<2x16x16xf16, #core, #smem, mutable> -> !b
      %x = ttg.local_load %slot : !b -> tensor<16x16xf16, #mma>
      %dot = ttng.warp_group_dot %a, %slot, %zero {{isAsync = true}} : !a * !b -> !sums
      gpu.barrier
      %second = ttng.warp_group_dot %a, %b, %zero {{isAsync = true}} : !a * !b -> !sums
      %copy = ttg.async_copy_global_to_local %sources, %slot : tensor<16x16x!tt.ptr<f16>, #eight> -> !b
      ttg.async_commit_group
      ttg.async_wait {{num = 0 : i32}}
      {_DOT_WAIT}gpu.barrier
    }}""",
    warps=8,
)
"""A loop that refills a slot under its dot, with a barrier that spares the refill Triton's own."""


def after_a_dot(body):
    """Each warpgroup has waited for its own share of a dot, whose operands are now dead."""
    return RacingKernel(Hazard.REUSED_BY_WARPS, f"{_WGMMA}gpu.barrier\n{_DOT_WAIT}{body}", warps=8)


def two_mmas(body, *, token="[]", signal=", %bar[%true] {is_async}", release="3.6", attributes=""):
    """The first has no barrier. With `token`, they are as Gluon writes them."""
    first, second = (f"%{name} = " * bool(token) for name in ("first", "second"))
    mmas = f"""%d = ttng.tmem_alloc : () -> !d
    %e = ttng.tmem_alloc : () -> !d
    {first}ttng.tc_gen5_mma %a, %b, %d{token}, %false, %true : !a, !b, !d
    {second}ttng.tc_gen5_mma %a, %b, %e{token}, %false, %true{signal} : !a, !b, !d{", !bar" * bool(signal)}
    """
    body = _INIT + _OPERANDS.replace("#layout", "#tile") + mmas + body
    return RacingKernel(Hazard.EARLY_READ, body, release, attributes)


READ_FIRST_MMA = f"""«{_WAIT}»%x = ttng.tmem_load %d : !d -> tensor<128x16xf32, #rows>
%bits = tt.bitcast %x : tensor<128x16xf32, #rows> -> tensor<128x16xi32, #rows>
%targets = tt.splat %words : !ptr -> tensor<128x16x!tt.ptr<i32>, #rows>
tt.store %targets, %bits : tensor<128x16x!tt.ptr<i32>, #rows>
"""

RACING_KERNELS = {
    "read under a load": RacingKernel(Hazard.EARLY_READ, f"{_INIT}{_EXPECT}{_LOAD}«{_WAIT}»{_USE}{_WAIT}"),
    "write under a store": RacingKernel(
        Hazard.EARLY_WRITE, f"{_ONES}{_FILL}{_FENCE}{_STORE}«{_STORED}»{_FILL}{_STORED}"
    ),
    "free under a store": RacingKernel(
        Hazard.EARLY_FREE, f"{_ONES}{_FILL}{_FENCE}{_STORE}«{_STORED}»ttg.local_dealloc %b : !b"
    ),
    "reuse under a store": RacingKernel(
        Hazard.REUSED,
        f"{_ONES}{_FILL}{_FENCE}{_STORE}«{_STORED}»%new = ttg.local_alloc %ones : (!tile) -> !b\n{_STORED}",
    ),
    "reuse under the other warps' dot": after_a_dot(
        "«gpu.barrier»\n%new = ttg.local_alloc %b_ones : (tensor<16x16xf16, #mma>) -> !b"
    ),
    "empty buffer filled under the other warps' dot": after_a_dot(
        "%new = ttg.local_alloc : () -> !a\n«gpu.barrier»\n"
        "ttg.local_store %a_ones, %new : tensor<128x16xf16, #mma> -> !a"
    ),
    "read under an MMA that the next one commits": two_mmas(READ_FIRST_MMA + _WAIT),
    "use after free": RacingKernel(Hazard.USE_AFTER_FREE, f"{_ONES}«|ttg.local_dealloc %b : !b»\n{_FILL}"),
    "exit under a store": RacingKernel(Hazard.EARLY_EXIT, f"{_ONES}{_FILL}{_FENCE}{_STORE}«{_STORED}»"),
    "sum of a running dot": RacingKernel(
        Hazard.EARLY_ACCUMULATOR,
        f"{_WGMMA}«{_DOT_WAIT}»%twice = arith.addf «%sums|%dot», %zero : !sums\n«|{_DOT_WAIT}»",
        warps=8,
    ),
    "refill under the other warps' dot": RacingKernel(
        Hazard.WARP_RACE,
        f"{_WGMMA}gpu.barrier\n{_DOT_WAIT}«gpu.barrier»\nttg.local_store %b_ones, %b : tensor<16x16xf16, #mma> -> !b",
        warps=8,
    ),
    "narrowing in tensor memory": RacingKernel(
        Hazard.WARP_RACE,
        """%wide = arith.constant dense<1.0> : tensor<128x16xf32, #split>
        %d = ttng.tmem_alloc %wide : (tensor<128x16xf32, #split>) -> !d
        %narrow = ttg.memdesc_reinterpret %d : !d -> !narrow_d
        %x = ttng.tmem_load %d : !d -> tensor<128x16xf32, #split>
        %y = arith.truncf %x : tensor<128x16xf32, #split> to tensor<128x16xf16, #split>
        «gpu.barrier»
        ttng.tmem_store %y, %narrow, %true : tensor<128x16xf16, #split> -> !narrow_d""",
        warps=8,
    ),
    "partitions with no mbarrier": RacingKernel(
        Hazard.PARTITION_RACE,
        _INIT + _partitions(f"{_ONES}{_FILL}ttng.arrive_barrier %bar, 1 : !bar\n", f"«{_WAIT}»{_USE}"),
    ),
    "store's token passed on to a partition": RacingKernel(
        Hazard.EARLY_WRITE,
        _INIT
        + _partitions(
            f"""{_ONES}{_FILL}{_FENCE}%sent = {_STORE.strip()} -> !ttg.async.token
            «ttng.async_tma_store_token_wait %sent, %bar[%true] : !ttg.async.token, !bar
            |ttng.arrive_barrier %bar, 1 : !bar
            »{_STORED}""",
            (_WAIT + _ONES + _FILL).replace("%ones", "%again"),
        ),
        "3.7+fb",
    ),
    "named barrier before the store": RacingKernel(
        Hazard.PARTITION_RACE,
        _partitions(f"{_ONES}«{_FILL}»{_named('arrive')}«|{_FILL}»", _named("wait") + _USE),
        "3.7+fb",
    ),
    "named barrier that nobody joins": RacingKernel(
        Hazard.NEVER_COMPLETES, _partitions(f"«{_named('arrive')}»", _named("wait")), "3.7+fb"
    ),
    "named barrier that one side laps": RacingKernel(
        Hazard.EARLY_ARRIVAL,
        _partitions(
            f"{_named('wait')}«{_named('arrive', 10, 1)}»{_named('wait', 9, 2)}",
            f"{_named('arrive')}«{_named('wait', 10, 1)}»{_named('arrive', 9, 2)}",
        ),
        "3.7+fb",
    ),
    "store with no fence": RacingKernel(Hazard.MISSING_FENCE, f"{_ONES}{_FILL}«{_FENCE}»{_STORE}{_STORED}"),
    "refill with no fence": RacingKernel(
        Hazard.UNFENCED_REFILL,
        f"%free = ttg.local_alloc : () -> !bar\nttng.init_barrier %free, 1 : !bar\n{_INIT}"
        + _partitions(
            _WAIT + (_EXPECT + _LOAD + _WAIT).replace("%bar", "%free"),
            f"{_ONES}{_FILL}«{_FENCE}»ttng.arrive_barrier %bar, 1 : !bar",
        ),
    ),
    "map with no fence": RacingKernel(
        Hazard.UNFENCED_MAP, f"{_INIT}{_NEW_MAP}«{_ACQUIRE}»{_EXPECT}{_LOAD_BY_MAP}{_WAIT}{_USE}"
    ),
    "map rewritten under its load": RacingKernel(
        Hazard.MAP_REWRITTEN,
        f"{_INIT}{_NEW_MAP}{_ACQUIRE}{_EXPECT}{_LOAD_BY_MAP}«{_WAIT}»{_MAP}{_WAIT}{_USE}",
    ),
    "no init": RacingKernel(Hazard.UNINITIALIZED, f"«{_INIT}»{_EXPECT}{_LOAD}{_WAIT}"),
    "init under a commit": RacingKernel(
        Hazard.EARLY_INITIALIZATION, f"{_INIT}{_TCGEN05}«{_WAIT}»ttng.inval_barrier %bar : !bar\n{_INIT}"
    ),
    "wrong parity": RacingKernel(
        Hazard.NEVER_COMPLETES, f"{_INIT}{_EXPECT}{_LOAD}{_WAIT}«|ttng.wait_barrier %bar, %c1 : !bar»"
    ),
    "one arrival too many": RacingKernel(
        Hazard.EXTRA_ARRIVAL, f"{_INIT}ttng.arrive_barrier %bar, «1|2» : !bar"
    ),
    "too many bytes expected": RacingKernel(
        Hazard.WRONG_BYTES, _INIT + _EXPECT.replace("512", "«512|1024»") + _LOAD + _WAIT
    ),
    "store into a peer that reads": _in_pairs(
        Hazard.CTA_RACE,
        f"""%inbox = ttg.local_alloc %i : (!ints) -> !buffer
        {_MEET}ttg.remote_shmem_store %i, rank %peer, %inbox : !ints -> !buffer
        «{_MEET}»%x = ttg.local_load %inbox : !buffer -> !ints
        {pointers("%p", "%words")}
        scf.if %leads {{ tt.store %p, %x : !ptrs }}
        {_MEET}""",
    ),
    "multicast into a peer that reads": _in_pairs(
        Hazard.EARLY_READ,
        f"{_ONES}{_FILL}{_FENCE}{_MEET}scf.if %leads {{}} else {{ {_USE} }}\n"
        f"{_FENCE}«{_MEET}»{_EXPECT}{_MULTICAST}{_WAIT}{_MEET}",
    ),
    "multicast into a peer's scratch": _in_pairs(
        Hazard.REUSED_BY_CTA,
        f"{_NEW_MAP}«{_MEET}»%late = ttg.local_alloc : () -> !b\n"
        "%follows = arith.xori %leads, %true : i1\n"
        f"{_EXPECT}{_MULTICAST.replace('%b, %bar, %leads', '%late, %bar, %follows')}{_WAIT}{_MEET}",
    ),
    "multicast that only the leader expects": _in_pairs(
        Hazard.NEVER_COMPLETES, _EXPECT.replace("%true", "«%true|%leads»") + _MULTICAST + _WAIT + _MEET
    ),
    "copy to a peer that is not ready": _in_pairs(
        Hazard.CTA_NOT_READY,
        f"""%inbox = ttg.local_alloc : () -> !buffer
        «{_MEET}»{_EXPECT}
        ttg.async_remote_shmem_store %i, rank %peer, %inbox barrier %bar : !ints -> !buffer barrier_ty !bar
        {_WAIT}{_MEET}""",
    ),
    "second wait for one arrival of the cluster": _in_pairs(
        Hazard.NEVER_COMPLETES, f"{_SIGNAL_PEER}{_MEET}«|ttng.cluster_wait»"
    ),
    "signal to a peer that is gone": _in_pairs(Hazard.CTA_GONE, f"{_SIGNAL_PEER}«{_MEET}»"),
    "pair's MMA before the peer's store": _in_pairs(
        Hazard.CTA_RACE,
        f"""%done = ttg.local_alloc : () -> !bar
        ttng.init_barrier %done, 1 : !bar
        %a_ones = arith.constant dense<1.0> : tensor<64x16xf16, #tile>
        %a = ttg.local_alloc %a_ones : (tensor<64x16xf16, #tile>) -> !half_a
        %d = ttng.tmem_alloc : () -> !pair_d
        {_ONES}{_FILL}{_FENCE}{_SIGNAL_PEER}«{_WAIT}»
        ttng.tc_gen5_mma %a, %b, %d, %false, %true, %done[%true] {{is_async, two_ctas}} : !half_a, !b, !pair_d, !bar
        ttng.wait_barrier %done, %c0 : !bar
        %x = ttng.tmem_load %d : !pair_d -> tensor<64x32xf32, #halved>
        scf.if %leads {{ tt.descriptor_store %sums_out[%c0, %c0], %x : !sums_desc, tensor<64x32xf32, #halved> }}""",
        'tlx.enable_paired_cta_mma = true, "ttng.two-ctas" = true, ',
    ),
    "launch control's reply read early": RacingKernel(
        Hazard.EARLY_READ,
        f"""%reply = ttg.local_alloc : () -> !reply
        {_INIT}ttng.barrier_expect %bar, 16, %true : !bar
        ttng.async_clc_try_cancel %bar, %reply : !bar, !reply
        «{_WAIT}»%x, %y, %z = ttng.clc_query_cancel %reply : (!reply) -> (i32, i32, i32)
        tt.store %words, %x : !ptr
        {_WAIT}""",
        "3.7+fb",
    ),
}
