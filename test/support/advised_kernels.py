"""Small kernels for `advise`, and its findings on a text."""

import tritonlite
from support.target_kernels import blocked, kernel
from tritonlite.diagnostics import collecting
from tritonlite.passes import AdvisePass

ALIGNED = " {tt.divisibility = 16 : i32}"


def advice(text, release=None):
    module = tritonlite.parse(text, release)
    with collecting() as sink:
        AdvisePass().run(module)
    return sink.diagnostics


def copy(offsets="", *, per_thread=8, element="f16", n="", pointer=ALIGNED, masked=False, after="", trips=0):
    """Copies 1024 elements. `offsets` makes %at from %i, and `after` makes %y from %x. With `trips`, in a loop."""
    mask = ", %mask" * masked
    load = f"""%x = tt.load %from{mask} : !p
    {after}
    tt.store %to, {"%y" if after else "%x"}{mask} : !p"""
    if trips:
        load = f"""%trips = arith.constant {trips} : i32
    %one = arith.constant 1 : i32
    scf.for %trip = %one to %trips step %one : i32 {{
    {load}
    }}"""
    body = f"""%i = tt.make_range {{end = 1024 : i32, start = 0 : i32}} : !i
    %ns = tt.splat %n : i32 -> !i
    %mask = arith.cmpi slt, %i, %ns : !i
    {offsets}
    %ps = tt.splat %p : !tt.ptr<{element}> -> !p
    %qs = tt.splat %q : !tt.ptr<{element}> -> !p
    %from = tt.addptr %ps, {"%at" if offsets else "%i"} : !p, !i
    %to = tt.addptr %qs, %i : !p, !i
    {load}"""
    aliases = f"""#b = {blocked([per_thread], [32], [4])}
!i = tensor<1024xi32, #b>
!x = tensor<1024x{element}, #b>
!p = tensor<1024x!tt.ptr<{element}>, #b>"""
    arguments = f"%p: !tt.ptr<{element}>{pointer}, %q: !tt.ptr<{element}>{ALIGNED}, %n: i32{n}, %gain: f64"
    return kernel(body, arguments, aliases=aliases)


def ring_of_dots(pendings):
    """One warpgroup multiplies a slot of a ring by itself, and leaves `pendings` dots running."""
    aliases = """#shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
!ring = !ttg.memdesc<16x64x64xf16, #shared, #ttg.shared_memory, mutable>
!tile = !ttg.memdesc<64x64xf16, #shared, #ttg.shared_memory, mutable>
!acc = tensor<64x64xf32, #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>>"""
    body = f"""%one = arith.constant 1 : i32
    %zero = arith.constant dense<0.0> : !acc
    %ring = ttg.local_alloc : () -> !ring
    %sum = scf.for %trip = %one to %n step %one iter_args(%acc = %zero) -> (!acc) : i32 {{
      %tile = ttg.memdesc_index %ring[%trip] : !ring -> !tile
      %dot = ttng.warp_group_dot %tile, %tile, %acc {{isAsync = true}} : !tile * !tile -> !acc
      %done = ttng.warp_group_dot_wait %dot {{pendings = {pendings} : i32}} : !acc
      scf.yield %done : !acc
    }}"""
    return kernel(body, "%n: i32", aliases=aliases)
