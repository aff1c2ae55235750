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


def dot_of(left, right):
    """An f32 dot of two 64x64 tiles, which are widened from these types."""
    operand = "#ttg.dot_op<{{opIdx = {}, parent = #b}}>".format
    lines = [
        f"""%{name}s = tt.splat %{name} : {element} -> tensor<64x64x{element}, {operand(index)}>
        %{name}w = arith.{"extf" if element != "i16" else "sitofp"} %{name}s : tensor<64x64x{element}, {operand(index)}> to !{name}"""
        for index, (name, element) in enumerate(zip("lr", (left, right)))
    ]
    aliases = f"""#b = {blocked([4, 4], [2, 16], [4, 1])}
!l = tensor<64x64xf32, {operand(0)}>
!r = tensor<64x64xf32, {operand(1)}>
!acc = tensor<64x64xf32, #b>"""
    lines += ["%zero = arith.constant dense<0.0> : !acc", "%d = tt.dot %lw, %rw, %zero : !l * !r -> !acc"]
    return kernel("\n".join(lines), f"%l: {left}, %r: {right}", aliases=aliases)


def sum_of_products(left, right, combine="addf"):
    """Tiles of these shapes are broadcast to 32x64x32, multiplied, and reduced along axis 1."""
    lines = [
        f"""%{name}s = tt.splat %f : f32 -> tensor<{shape}xf32, #b>
        %{name} = tt.broadcast %{name}s : tensor<{shape}xf32, #b> -> !all"""
        for name, shape in zip("lr", (left, right))
    ]
    lines.append(f"""%product = arith.mulf %l, %r : !all
    %sum = "tt.reduce"(%product) <{{axis = 1 : i32}}> ({{
    ^bb0(%x: f32, %y: f32):
      %z = arith.{combine} %x, %y : f32
      tt.reduce.return %z : f32
    }}) : (!all) -> tensor<32x32xf32, #ttg.slice<{{dim = 1, parent = #b}}>>""")
    aliases = f"#b = {blocked([1, 1, 1], [1, 32, 1], [1, 1, 4])}\n!all = tensor<32x64x32xf32, #b>"
    return kernel("\n".join(lines), "%f: f32", aliases=aliases)


def after_a_loop(step):
    """A vectorized loop of that step, and then one of step 1 whose loads are narrow."""
    body = """%zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %step = arith.constant STEP : i32
    %whole = arith.divsi %n, %step : i32
    scf.for %trip = %zero to %whole step %step : i32 {
      %more = tt.load %to {isVolatile = true} : !p
      tt.store %to, %more : !p
    }
    scf.for %trip = %whole to %n step %one : i32 {
      %last = tt.load %from {isVolatile = true} : !p
      tt.store %from, %last : !p
    }
    %x =""".replace("STEP", str(step))
    return copy("%at = arith.addi %i, %ns : !i").replace("%x =", body)
