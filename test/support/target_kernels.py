"""Small kernels at the edge of what a target has, or of what a release can lower."""

import re

from support.mma_kernels import wgmma


def kernel(body, arguments="", *, target=90, warps=4, ctas=1, aliases="", attributes=""):
    return f"""{aliases}
module attributes {{{attributes}"ttg.num-ctas" = {ctas} : i32, "ttg.num-warps" = {warps} : i32, ttg.target = "cuda:{target}", "ttg.threads-per-warp" = 32 : i32}} {{
  tt.func public @kernel({arguments}) {{
    {body}
    tt.return
  }}
}}
"""


def blocked(per_thread, lanes, warps, cga=None, order=None):
    order = order or list(reversed(range(len(lanes))))
    more = f", CGALayout = {cga}" if cga else ""
    return f"#ttg.blocked<{{sizePerThread = {per_thread}, threadsPerWarp = {lanes}, warpsPerCTA = {warps}, order = {order}{more}}}>"


def mapped(
    step,
    source,
    result,
    *,
    shape="512",
    result_shape=None,
    layout=None,
    result_layout="#b",
    aliases="",
    **module,
):
    """Loads %x, of the type !x, and stores what `step` makes of it: %y, of the type !y."""
    result_shape = result_shape or shape
    loaded, stored = (
        f"tensor<{shape}x!tt.ptr<{source}>, #b>",
        f"tensor<{result_shape}x!tt.ptr<{result}>, {result_layout}>",
    )
    aliases = f"""#b = {layout or blocked([4], [32], [4])}
{aliases}
!x = tensor<{shape}x{source}, #b>
!y = tensor<{result_shape}x{result}, {result_layout}>"""
    body = f"""%from = tt.splat %p : !tt.ptr<{source}> -> {loaded}
    %to = tt.splat %q : !tt.ptr<{result}> -> {stored}
    %x = tt.load %from : {loaded}
    {step}
    tt.store %to, %y : {stored}"""
    return kernel(body, f"%p: !tt.ptr<{source}>, %q: !tt.ptr<{result}>", aliases=aliases, **module)


def conversion(source, result, rounding=None, target=90):
    how = f", rounding = {rounding}" if rounding else ""
    return mapped(f"%y = tt.fp_to_fp %x{how} : !x -> !y", source, result, target=target)


def hinted(hints, release):
    modifier, eviction, volatile = hints.split()
    spelt = f"cacheModifier = {modifier} evictionPolicy = {eviction} {{"
    if str(release) == "3.9":
        spelt = (
            f"{{cachePolicy = #tt.cache_policy<cache_modifier = {modifier}, eviction_policy = {eviction}>, "
        )
    text = mapped("%y = arith.addf %x, %x : !x", "f32", "f32")
    return text.replace("load %from", f"load %from {spelt}isVolatile = {volatile}}}")


def assembly(text, target, constraints="=r,r", pack=1, element="i32"):
    step = f'%y = tt.elementwise_inline_asm "{text}" {{constraints = "{constraints}", packed_element = {pack} : i32, pure = false}} %x : !x -> !y'
    return mapped(step, element, element, target=target)


def _combining(op, axis, more=""):
    return f"""%y = "tt.{op}"(%x) <{{axis = {axis} : i32{more}}}> ({{
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tt.{op}.return %c : f32
    }}) : (!x) -> !y"""


def scan(shape, axis, layout, ctas=1):
    return mapped(
        _combining("scan", axis, ", reverse = false"), "f32", "f32", shape=shape, layout=layout, ctas=ctas
    )


def reduction(axis, cga):
    layout, left = blocked([1, 4], [4, 8], [4, 1], cga), f"#ttg.slice<{{dim = {axis}, parent = #b}}>"
    return mapped(
        _combining("reduce", axis),
        "f32",
        "f32",
        shape="64x64",
        result_shape="64",
        layout=layout,
        result_layout=left,
        ctas=2,
    )


def async_copy(element, per_thread):
    pointers = f"tensor<1024x!tt.ptr<{element}>, #b>"
    buffer = f"1024x{element}, #ttg.swizzled_shared<{{vec = 8, perPhase = 1, maxPhase = 1, order = [0]}}>, #ttg.shared_memory, mutable"
    body = f"""%i = tt.make_range {{end = 1024 : i32, start = 0 : i32}} : tensor<1024xi32, #b>
    %base = tt.splat %p : !tt.ptr<{element}> -> {pointers}
    %at = tt.addptr %base, %i : {pointers}, tensor<1024xi32, #b>
    %buffer = ttg.local_alloc : () -> !ttg.memdesc<{buffer}>
    %copy = ttg.async_copy_global_to_local %at, %buffer : {pointers} -> <{buffer}>
    %group = ttg.async_commit_group
    %done = ttg.async_wait {{num = 0 : i32}}"""
    argument = f"%p: !tt.ptr<{element}> {{tt.divisibility = 16 : i32}}"
    return kernel(body, argument, aliases=f"#b = {blocked([per_thread], [32], [4])}")


def partitions(warps, registers=None, default_warps=4, maxnreg=None):
    regions = "".join(
        f"""
    partition{index}(%q: !tt.ptr<i32>) num_warps({count}) {{
      %c = arith.constant {index} : i32
      tt.store %q, %c : !tt.ptr<i32>
      ttg.warp_return
    }}"""
        for index, count in enumerate(warps)
    )
    asked = (
        f" attributes {{requestedRegisters = array<i32: {', '.join(map(str, registers))}>}}"
        if registers
        else ""
    )
    body = f"""ttg.warp_specialize(%p){asked}
    default {{
      ttg.warp_yield
    }}{regions} : (!tt.ptr<i32>) -> ()"""
    return kernel(
        body,
        "%p: !tt.ptr<i32>",
        warps=default_warps,
        attributes=f"ttg.maxnreg = {maxnreg} : i32, " if maxnreg else "",
    )


def capped(text, registers):
    return text.replace("module attributes {", f"module attributes {{ttg.maxnreg = {registers} : i32, ")


def beside_idle_warps(text, warps):
    """The kernel's body becomes the default partition, and gets all the registers that the other gives up."""
    head, body, tail = re.fullmatch(r"(.*@kernel[^\n]*\n)(.*)(    tt\.return.*)", text, re.DOTALL).groups()
    team = "ttg.warp_specialize() attributes {requestedRegisters = array<i32: 24>}"
    idle = f"partition0() num_warps({warps}) {{ ttg.warp_return }} : () -> ()"
    return f"{head}{team} default {{\n{body}ttg.warp_yield\n}} {idle}\n{tail}"


def mma_sync(element, target, accumulator="f32"):
    k_width = {"f16": 2, "bf16": 2, "f32": 1, "f64": 1}.get(element, 4)
    mma = "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2], instrShape = [16, 8]}>"
    a, b = (
        f"tensor<32x32x{element}, #ttg.dot_op<{{opIdx = {at}, parent = #b, kWidth = {k_width}}}>>"
        for at in (0, 1)
    )
    step = f"""%e = tt.load %r : !tt.ptr<{element}>
    %left = tt.splat %e : {element} -> {a}
    %right = tt.splat %e : {element} -> {b}
    %y = tt.dot %left, %right, %x, inputPrecision = tf32 : {a} * {b} -> !y"""
    text = mapped(step, accumulator, accumulator, shape="32x32", layout=mma, target=target)
    return text.replace("@kernel(", f"@kernel(%r: !tt.ptr<{element}>, ")


HINTS = {
    "cg evict_first false": ("cache-hints", "cache-hints"),
    "none evict_last true": ("cache-hints", "cache-hints"),
    "cv evict_first false": (None, "cache-hints"),
    "cg evict_normal false": (None, None),
}
"""A load's modifier, eviction policy and `isVolatile`, with the rule that they break in 3.6, and in 3.9."""

ASSEMBLY = {
    "griddepcontrol.wait; mov.b32 $0, $1;": (89, 90),
    "{ .reg .pred p; elect.sync $0|p, $1; }": (89, 90),
    "mapa.shared::cluster.u32 $0, $1, 0;": (89, 90),
    "mov.u32 $0, %cluster_ctarank;": (89, 90),
    "redux.sync.add.s32 $0, $1, 0xffffffff;": (75, 80),
    "redux.sync.max.f32 $0, $1, 0xffffffff;": (90, 100),
    "cvt.rn.bf16x2.f32 $0, $1, $1;": (75, 80),
    "fma.rn.bf16x2 $0, $1, $1, $1;": (75, 80),
    "sub.rn.bf16x2 $0, $1, $1;": (89, 90),
    "ex2.approx.ftz.bf16x2 $0, $1;": (89, 90),
    "{ .reg .b16 h; cvt.rn.satfinite.e4m3x2.f32 h, $1, $1; mov.b32 $0, {h, h}; }": (86, 89),
    "{ .reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, $1, $1; mov.b32 $0, {b, b, b, b}; }": (90, 100),
    "{ .reg .b16 h; cvt.rz.satfinite.ue8m0x2.f32 h, $1, $1; mov.b32 $0, {h, h}; }": (90, 100),
    "cvt.rs.f16x2.f32 $0, $1, $1, $1;": (120, 100),
    "{ .reg .b64 w; mov.b64 w, {$1, $1}; mul.rn.f32x2 w, w, w; mov.b64 {$0, _}, w; }": (90, 100),
    "{ .reg .b64 w; cvt.u64.u32 w, $1; multimem.ld_reduce.global.add.u32 $0, [w]; }": (89, 90),
    "stmatrix.sync.aligned.m8n8.x1.shared.b16 [$1], {$1}; mov.b32 $0, $1;": (89, 90),
    "setmaxnreg.dec.sync.aligned.u32 40; mov.b32 $0, $1;": (89, 90),
    "fence.proxy.async; mov.b32 $0, $1;": (89, 90),
    "wgmma.fence.sync.aligned; mov.b32 $0, $1;": (100, 90),
    "tcgen05.fence::before_thread_sync; mov.b32 $0, $1;": (120, 100),
    "cp.async.bulk.commit_group; mov.b32 $0, $1;": (89, 90),
    "cp.async.commit_group; mov.b32 $0, $1;": (75, 80),
}
"""A target that lacks each, and one that has it."""

_E4M3, _E5M2 = "f8E4M3FN", "f8E5M2"
_MMA = "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2], instrShape = [16, 8]}>"


def _rows(per_thread, cga=None):
    return blocked(per_thread, [4, 8], [4, 1], cga)


_WIDE_WGMMA = wgmma(n=256, instr=(16, 256, 16))

LOWERING = {
    "scan": (scan("16x1", 0, _rows([1, 1])), None, None),
    "scan_of_one_column": (scan("16x1", 0, _rows([1, 2])), "scan-layout", None),
    "scan_of_two_rows": (scan("2x64", 1, _rows([4, 1])), "scan-layout", None),
    "scan_in_mma_layout": (scan("32x32", 1, _MMA), "scan-layout", "scan-layout"),
    "scan_in_each_cta": (scan("64x64", 1, _rows([1, 4], [[0, 0]]), 2), None, None),
    "scan_of_divided_rows": (scan("64x64", 1, _rows([1, 4], [[1, 0]]), 2), "scan-layout", None),
    "scan_across_ctas": (scan("64x64", 0, _rows([1, 4], [[1, 0]]), 2), "scan-layout", "scan-layout"),
    "sum_of_divided_rows": (reduction(1, [[1, 0]]), None, None),
    "sum_across_ctas": (reduction(0, [[1, 0]]), "reduce-across-ctas", None),
    "e4m3_on_sm86": (conversion("f32", _E4M3, "rtne", 86), "target-mismatch", "target-mismatch"),
    "e4m3_on_sm89": (conversion(_E4M3, "bf16", target=89), None, None),
    "e5m2_on_sm80": (conversion("bf16", _E5M2, "rtne", 80), None, None),
    "e5m2_towards_zero": (conversion("f32", _E5M2, "rtz"), None, None),
    "e4m3_towards_zero": (conversion("f32", _E4M3, "rtz"), "float-conversion", "float-conversion"),
    "fp8_to_f64": (conversion(_E4M3, "f64"), "float-conversion", "float-conversion"),
    "amd_fp8": (conversion("f8E4M3FNUZ", "f16"), "float-conversion", "float-conversion"),
    "f16_to_bf16": (conversion("f16", "bf16", "rtne"), "float-conversion", None),
    "copy_of_2_bytes": (async_copy("f16", 1), "async-copy-width", "async-copy-width"),
    "copy_of_4_bytes": (async_copy("f16", 2), None, None),
    "asm_of_packed_bytes": (assembly("mov.b32 $0, $1;", 90, "=r,r,~{memory}", 4, "i8"), None, None),
    "asm_lacks_constraints": (assembly("mov.b32 $0, $1;", 90, pack=2), "asm-operands", "asm-operands"),
    "asm_lacks_an_operand": (assembly("mov.b32 $0, $2;", 90), "asm-operands", "asm-operands"),
    "wgmma_short_of_registers": (capped(wgmma(), 56), "wgmma-registers", "wgmma-registers"),
    "wgmma_just_fits": (capped(wgmma(), 58), None, None),
    "wgmma_beside_too_many_warps": (beside_idle_warps(_WIDE_WGMMA, 16), "wgmma-registers", "wgmma-registers"),
    "wgmma_beside_few_warps": (beside_idle_warps(_WIDE_WGMMA, 8), None, None),
    "wgmma_in_a_capped_partition": (
        capped(beside_idle_warps(_WIDE_WGMMA, 4), 152),
        "wgmma-registers",
        "wgmma-registers",
    ),
    "fp8_dot_on_sm80": (mma_sync(_E5M2, 80), "target-mismatch", "target-mismatch"),
    "fp8_dot_on_sm89": (mma_sync(_E5M2, 89), None, None),
}
"""Each with the rule that it breaks in 3.6, and in 3.9."""
