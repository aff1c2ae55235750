"""Kernels of a few lines, for the executor."""

import tritonlite
from tritonlite.execute import run

ALIASES = """
#row = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#wide = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#warp = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
#tile = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!ints = tensor<128xi32, #row>
!floats = tensor<128xf32, #row>
!flags = tensor<128xi1, #row>
!ptrs = tensor<128x!tt.ptr<i32>, #row>
!ptr = !tt.ptr<i32>
!bar = !ttg.memdesc<1xi64, #flat, #smem, mutable>
!buffer = !ttg.memdesc<128xi32, #flat, #smem, mutable>
"""
_START = """
%c0 = arith.constant 0 : i32
%c1 = arith.constant 1 : i32
%c2 = arith.constant 2 : i32
%c128 = arith.constant 128 : i32
%true = arith.constant true
%pid = tt.get_program_id x : i32
%i = tt.make_range {start = 0 : i32, end = 128 : i32} : !ints
"""


def kernel(signature, body, *, aliases="", attributes=""):
    """Four warps on Blackwell. The body may use a few constants, `%pid`, and `%i`, which counts to 128."""
    module = f'module attributes {{{attributes}"ttg.num-warps" = 4 : i32, ttg.target = "cuda:100"}}'
    return (
        f"{ALIASES}{aliases}\n{module} {{\ntt.func public @f({signature}) {{{_START}{body}\ntt.return\n}}\n}}"
    )


def pointers(name, base, offsets="%i"):
    return f"""
        {name}.base = tt.splat {base} : !ptr -> !ptrs
        {name} = tt.addptr {name}.base, {offsets} : !ptrs, !ints
    """


def executed(text, args=None, grid=1, release=None):
    return run(tritonlite.parse(text, release), args, grid)


def arrays(text, args, grid=1, release=None):
    result = executed(text, args, grid, release)
    assert result.ok, result.describe()
    return result.arrays


def findings(result):
    assert result.unsupported is None, result.describe()
    return {(fault.kind.value, fault.op.name, fault.other and fault.other.name) for fault in result.faults}
