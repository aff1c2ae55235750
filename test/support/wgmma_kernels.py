"""Pipelined mixed-input GEMMs, written the way Triton's pipeliner writes them, for the Hopper passes."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import Blocked, DotOperand, NvidiaMma
from tritonlite.layout.linear import REGISTER

GROUP = 32
FACTORS = ("row", "fixed row", "column", "group", "constant", "ramp")
BARRIER = "!ttg.memdesc<1xi64, #flat, #smem, mutable>"


def linear(layout):
    bases = ", ".join(f"{name} = {[list(v) for v in vectors]}" for name, vectors in layout.bases.items())
    return f"#ttg.linear<{{{bases}}}>"


def tensor(shape, element, encoding):
    return f"tensor<{'x'.join(map(str, shape))}x{element}, {encoding}>"


def sliced(axis, parent):
    return f"#ttg.slice<{{dim = {axis}, parent = {parent}}}>"


@dataclass(frozen=True)
class Gemm:
    """out = dequantized(w) @ x^T, for one tile. `text()` is its TTGIR and `arguments(k)` its inputs."""

    m: int = 64
    n: int = 32
    k: int = 64
    weights: str = "i8"
    """i8, f8E4M3FN, int4 or fp4."""
    factors: tuple[str, ...] = ()
    """Of FACTORS: what the weights are multiplied by, or have subtracted."""
    tma: bool = True
    ahead: int = 2
    """Tiles that are copied before the loop."""
    pendings: int = 0
    """After each dot. With 1, the last dot runs on into the next trip and races."""
    blocked: bool = False
    """Dequantize in a blocked layout, and convert to the dot's at the end."""
    dots: int = 1
    use_c: bool = False
    """Start from an accumulator of ones, which the first trip ignores."""
    store: str = "never"
    """When the loop overwrites the next trip's row scales: never, sometimes or always."""
    release: str = "3.6"

    @property
    def stored_k(self):
        return self.k // 2 if self.weights in ("int4", "fp4") else self.k

    def arguments(self, k):
        """Every array is just large enough, so that a read for a trip that never comes is out of bounds."""
        random, trips = np.random.default_rng(k), -(-k // self.k)
        columns = max(16, k * self.stored_k // self.k)
        weights = random.integers(-100, 100, (self.m, columns), dtype=np.int8)
        halves = {"x": (self.n, max(16, k)), "rows": trips * self.m, "fixed": self.m, "columns": k}
        halves["groups"] = trips * self.m * self.k // GROUP
        arrays = {name: random.normal(size=size).astype(ml_dtypes.bfloat16) for name, size in halves.items()}
        if self.weights == "f8E4M3FN":
            weights = weights.astype(ml_dtypes.float8_e4m3fn)
        if self.store != "never":
            arrays["cell"] = np.zeros(1, np.int64)
        return {**arrays, "w": weights, "out": np.zeros((self.m, self.n), np.float32), "K": k}

    def text(self):
        return _Writer(self).module()


class Writer:
    """Lines of TTGIR, and the type of each value."""

    def __init__(self):
        self.lines, self.types = [], {}

    def op(self, text, type, source=None):
        """`source` is the value whose type comes before an arrow."""
        name = f"%v{len(self.lines)}"
        signature = f"{self.types[source]} {'to' if text.startswith('arith') else '->'} " if source else ""
        self.lines.append(f"{name} = {text} : {signature}{type}")
        self.types[name] = type
        return name

    def number(self, value):
        return self.op(f"arith.constant {value}", "i32")

    def cast(self, text, source, type):
        return self.op(text.replace("$", source), type, source)

    def binary(self, name, lhs, rhs):
        return self.op(f"arith.{name} {lhs}, {rhs}", self.types[lhs])

    def less(self, lhs, rhs):
        name = self.binary("cmpi slt,", lhs, rhs)
        self.types[name] = self.types[lhs].replace("i32", "i1")
        return name

    def splat(self, scalar, shape, encoding):
        return self.cast("tt.splat $", scalar, tensor(shape, self.types[scalar], encoding))

    def spread(self, value, axis, shape, encoding):
        """Along a new `axis`."""
        element = self.types[value].split(",")[0].split("x")[-1]
        thin = tensor([1 if at == axis else size for at, size in enumerate(shape)], element, encoding)
        value = self.cast(f"tt.expand_dims $ {{axis = {axis} : i32}}", value, thin)
        return self.cast("tt.broadcast $", value, tensor(shape, element, encoding))

    def indices(self, size, encoding, start):
        ramp = self.op(
            f"tt.make_range {{end = {size} : i32, start = 0 : i32}}", tensor([size], "i32", encoding)
        )
        return self.binary("addi", ramp, self.splat(start, [size], encoding))

    def grid(self, shape, encoding, stride, start):
        """Row-major offsets, and the columns."""
        rows, columns = (
            self.spread(self.indices(shape[1 - axis], sliced(axis, encoding), first), axis, shape, encoding)
            for axis, first in ((1, "%zero"), (0, start))
        )
        return self.binary(
            "addi", self.binary("muli", rows, self.splat(stride, shape, encoding)), columns
        ), columns

    def pointers(self, base, offsets):
        type = self.types[offsets].replace("i32", self.types[base])
        start = self.cast("tt.splat $", base, type)
        name = self.op(f"tt.addptr {start}, {offsets}", f"{type}, {self.types[offsets]}")
        self.types[name] = type
        return name

    def load(self, base, offsets, mask=None):
        pointers = self.pointers(base, offsets)
        type = self.types[offsets].replace("i32", "bf16")
        masking = f", {mask}, {self.op('arith.constant dense<0.0>', type)}" if mask else ""
        name = self.op(f"tt.load {pointers}{masking}", self.types[pointers])
        self.types[name] = type
        return name

    def following(self, index, depth, phase=None):
        """The next slot, and the phase that goes with it."""
        after = self.binary("addi", index, "%one")
        inside = self.less(after, self.number(depth))
        slot = self.op(f"arith.select {inside}, {after}, %zero", "i32")
        return slot, phase and self.op(
            f"arith.select {inside}, {phase}, {self.binary('xori', phase, '%one')}", "i32"
        )


class _Writer(Writer):
    def __init__(self, gemm):
        super().__init__()
        self.g = gemm
        self.element = gemm.weights if gemm.weights == "f8E4M3FN" else "i8"
        self.tiles = {"w": ((gemm.m, gemm.stored_k), self.element), "x": ((gemm.n, gemm.k), "bf16")}
        self.depth = {"w": gemm.ahead, "x": gemm.ahead + gemm.pendings}
        self.held = "#blocked" if gemm.blocked else "#dot"
        mma = NvidiaMma(3, 0, (4, 1), (16, gemm.n, 16))
        encoding = Blocked((1, 8), (8, 4), (4, 1), (1, 0)) if gemm.blocked else DotOperand(0, mma, 2)
        self.layout = linear_layout(encoding, (gemm.m, gemm.k))
        self.acc = tensor((gemm.m, gemm.n), "f32", "#mma")

    def memdesc(self, name, *slots):
        shape, element = self.tiles[name]
        return f"!ttg.memdesc<{'x'.join(map(str, (*slots, *shape)))}x{element}, #{name}, #smem, mutable>"

    def descriptor(self, name):
        (rows, columns), element = self.tiles[name]
        block = f"{rows}x{columns}x{element}, #{name}"
        return f"!tt.tensordesc<tensor<{block}>>" if self.g.release == "3.6" else f"!tt.tensordesc<{block}>"

    def slot(self, name, index):
        return self.cast(f"ttg.memdesc_index $[{index}]", f"%{name}_ring", self.memdesc(name))

    def barrier(self, name, index):
        return self.cast(f"ttg.memdesc_index $[{index}]", f"%{name}_full", BARRIER)

    def copy(self, name, index, trip):
        shape, element = self.tiles[name]
        slot, wanted = self.slot(name, index), self.less(trip, "%trips")
        start = self.binary("muli", trip, self.number(shape[1]))
        if self.g.tma:
            barrier, size = self.barrier(name, index), shape[0] * shape[1] * (2 if name == "x" else 1)
            self.lines += [
                f"ttng.barrier_expect {barrier}, {size}, {wanted} : {BARRIER}",
                f"ttng.async_tma_copy_global_to_local %{name}[%zero, {start}] {slot}, {barrier}, {wanted}"
                f" : {self.descriptor(name)}, {BARRIER} -> {self.memdesc(name)}",
            ]
            return
        length = self.binary("divsi", "%K", self.number(self.g.k // shape[1]))
        offsets, columns = self.grid(shape, "#blocked", length, start)
        pointers = self.pointers(f"%{name}", offsets)
        mask = self.less(columns, self.splat(length, shape, "#blocked"))
        zeros = self.op(
            f"arith.constant dense<{0 if element == 'i8' else 0.0}>", tensor(shape, element, "#blocked")
        )
        copy = f"ttg.async_copy_global_to_local {pointers}, {slot} mask {mask} other {zeros}"
        token = self.op(copy, self.memdesc(name), pointers)
        self.lines.append(f"{token}_group = ttg.async_commit_group tokens {token}")

    def converted(self, slot):
        g, shape = self.g, (self.g.m, self.g.k)
        result = tensor(shape, "bf16", self.held)
        if g.stored_k == g.k:
            raw = self.cast("ttg.local_load $", slot, tensor(shape, self.element, self.held))
            return self.cast("arith.sitofp $" if g.weights == "i8" else "tt.fp_to_fp $", raw, result)
        pairs = self.layout.reshape((g.m, g.stored_k, 2))
        packed = pairs.resize((g.m, g.stored_k, 1)).without_zero_bases(REGISTER).reshape((g.m, g.stored_k))
        raw = self.cast("ttg.local_load $", slot, tensor(packed.shape, "i8", linear(packed)))
        if g.weights == "fp4":
            return self.cast("ttg.fp4_to_fp $ {axis = 1 : i32}", raw, result)
        four = self.op("arith.constant dense<4>", self.types[raw])
        low, high = (
            self.binary("shrsi", self.binary("shli", raw, four), four),
            self.binary("shrsi", raw, four),
        )
        both = self.cast(f"tt.join $, {high}", low, tensor(pairs.shape, "i8", linear(pairs)))
        return self.cast(
            "arith.sitofp $", self.cast("tt.reshape $", both, tensor(shape, "i8", self.held)), result
        )

    def row_offsets(self, trip):
        return self.indices(self.g.m, sliced(1, self.held), self.binary("muli", trip, self.number(self.g.m)))

    def factor(self, kind):
        g, shape, columns = self.g, (self.g.m, self.g.k), sliced(0, self.held)
        whole = tensor(shape, "bf16", self.held)
        if kind == "row":
            return self.spread(self.load("%rows", self.row_offsets("%trip")), 1, shape, self.held)
        if kind == "fixed row":
            return self.spread(self.load("%fixed", self.row_offsets("%zero")), 1, shape, self.held)
        if kind == "column":
            at = self.indices(g.k, columns, self.binary("muli", "%trip", self.number(g.k)))
            inside = self.less(at, self.splat("%K", [g.k], columns))
            return self.spread(self.load("%columns", at, inside), 0, shape, self.held)
        if kind == "ramp":
            ramp = self.cast(
                "arith.sitofp $", self.indices(g.k, columns, "%one"), tensor([g.k], "bf16", columns)
            )
            return self.spread(ramp, 0, shape, self.held)
        if kind == "constant":
            return self.op("arith.constant dense<3.0>", whole)
        table, grouped = (g.m, g.k // GROUP), self.layout.reshape((g.m, g.k // GROUP, GROUP))
        first = self.binary("muli", "%trip", self.number(table[0] * table[1]))
        scales = self.load("%groups", self.grid(table, "#blocked", self.number(table[1]), first)[0])
        scales = self.cast("ttg.convert_layout $", scales, tensor(table, "bf16", sliced(2, linear(grouped))))
        return self.cast("tt.reshape $", self.spread(scales, 2, grouped.shape, linear(grouped)), whole)

    def through_memory(self, pointer):
        """So that the address seems to come from another argument."""
        address = self.cast("tt.ptr_to_int $", pointer, "i64")
        self.lines += [f"tt.store %cell, {address} : !tt.ptr<i64>", "%address = tt.load %cell : !tt.ptr<i64>"]
        self.lines.insert(-1, "gpu.barrier" if self.g.release == "3.6" else "ttg.barrier all")
        self.types["%address"] = "i64"
        return self.cast("tt.int_to_ptr $", "%address", self.types[pointer])

    def overwrite_scales(self):
        after = self.binary("addi", "%trip", "%one")
        offsets = self.row_offsets(after)
        pointers = self.pointers(self.rows_again, offsets)
        twos = self.op("arith.constant dense<2.0>", self.types[offsets].replace("i32", "bf16"))
        mask = self.splat(self.less(after, "%trips"), [self.g.m], sliced(1, self.held))
        store = f"tt.store {pointers}, {twos}, {mask} : {self.types[pointers]}"
        if self.g.store == "sometimes":
            store = f"scf.if {self.less(self.binary('andi', '%trip', '%one'), '%one')} {{\n{store}\n}}"
        self.lines.append(store)

    def body(self, fixed):
        g, slots, carried = self.g, {}, []
        if not g.tma:
            self.lines.append(f"%landed = ttg.async_wait {{num = {2 * (g.ahead - 1)} : i32}}")
        for name, depth in self.depth.items():
            index, phase = self.following(f"%{name}_read", depth, f"%{name}_phase")
            if g.tma:
                self.lines.append(f"ttng.wait_barrier {self.barrier(name, index)}, {phase} : {BARRIER}")
            slots[name] = self.slot(name, index)
            carried += [index, phase]
            if name == "w":
                a = self.converted(slots["w"])
        for place, kind in enumerate(g.factors):
            name = "subf" if place == 0 and len(g.factors) > 1 else "mulf"
            a = self.binary(name, a, fixed if kind == "fixed row" else self.factor(kind))
        b_type = f"!ttg.memdesc<{g.k}x{g.n}xbf16, #xt, #smem, mutable>"
        b = self.cast("ttg.memdesc_trans $ {order = array<i32: 1, 0>}", slots["x"], b_type)
        self.lines += [] if g.tma else ["ttng.fence_async_shared {bCluster = false}"]
        use_c = f", {self.less('%zero', '%trip')}" if g.use_c else ""
        totals = []
        for dot in range(g.dots):
            a = self.binary("mulf", a, a) if dot else a
            operand = (
                self.cast("ttg.convert_layout $", a, tensor((g.m, g.k), "bf16", "#dot")) if g.blocked else a
            )
            self.lines += [
                f"%dot{dot} = ttng.warp_group_dot {operand}, {b}, %acc{dot}{use_c} {{isAsync = true}}"
                f" : {self.types[operand]} * {b_type} -> {self.acc}",
            ]
            totals.append(f"%dot{dot}")
        waited = ", ".join([self.acc] * g.dots)
        self.lines.append(
            f"%sum:{g.dots + 1} = ttng.warp_group_dot_wait {', '.join(totals)}, {b}"
            f" {{pendings = {g.pendings * g.dots} : i32}} : {waited}, {b_type}"
        )
        for name, depth in self.depth.items():
            carried.append(self.following(f"%{name}_write", depth)[0])
            self.copy(name, carried[-1], self.binary("addi", "%trip", self.number(g.ahead)))
        if g.store != "never":
            self.overwrite_scales()
        sums = [f"%sum#{dot}" for dot in range(g.dots)]
        self.lines.append(f"scf.yield {', '.join(sums + carried)} : {waited}{', i32' * len(carried)}")

    def allocate(self, name, depth):
        self.types[f"%{name}_ring"] = self.memdesc(name, depth)
        self.lines.append(f"%{name}_ring = ttg.local_alloc : () -> {self.memdesc(name, depth)}")
        if self.g.tma:
            self.types[f"%{name}_full"] = BARRIER.replace("<", f"<{depth}x")
            self.lines.append(f"%{name}_full = ttg.local_alloc : () -> {self.types[f'%{name}_full']}")
            for index in range(depth):
                self.lines.append(
                    f"ttng.init_barrier {self.barrier(name, self.number(index))}, 1 : {BARRIER}"
                )

    def function(self):
        g = self.g
        counters = dict.fromkeys(("%w_read", "%w_phase", "%x_read", "%x_phase", "%w_write", "%x_write"))
        self.types |= dict.fromkeys(("%zero", "%one", "%trip", "%trips", *counters), "i32")
        self.lines += ["%zero = arith.constant 0 : i32", "%one = arith.constant 1 : i32"]
        rounded = self.binary("addi", "%K", self.number(g.k - 1))
        self.lines.append(f"%trips = arith.divsi {rounded}, {self.number(g.k)} : i32")
        for name, depth in self.depth.items():
            self.allocate(name, depth)
        for trip in range(g.ahead):
            for name in self.depth:
                self.copy(name, self.number(trip), self.number(trip))
        fixed = self.factor("fixed row")
        start = self.op(f"arith.constant dense<{float(g.use_c)}>", self.acc)
        inits = [f"%acc{dot} = {start}" for dot in range(g.dots)]
        inits += [
            f"{name} = {self.number(n)}"
            for name, n in zip(counters, (-1, 0, -1, 0, g.ahead - 1, g.ahead - 1))
        ]
        types = ", ".join([self.acc] * g.dots)
        self.lines.append(
            f"%loop:{len(inits)} = scf.for %trip = %zero to %trips step %one"
            f" iter_args({', '.join(inits)}) -> ({types}{', i32' * 6}) : i32 {{"
        )
        self.body(fixed)
        sums = ", ".join(f"%loop#{dot}" for dot in range(g.dots))
        self.lines += [
            "}",
            f"%done:{g.dots} = ttng.warp_group_dot_wait {sums} {{pendings = 0 : i32}} : {types}",
        ]
        self.lines += [] if g.tma else ["%drained = ttg.async_wait {num = 0 : i32}"]
        total = self.op(f"arith.addf %done#0, %done#{g.dots - 1}", self.acc)
        pointers = self.pointers("%out", self.grid((g.m, g.n), "#mma", self.number(g.n), "%zero")[0])
        self.lines += [f"tt.store {pointers}, {total} : {self.types[pointers]}", "tt.return"]

    def module(self):
        g = self.g
        for name, (_, element) in self.tiles.items():
            self.types[f"%{name}"] = self.descriptor(name) if g.tma else f"!tt.ptr<{element}>"
        self.types |= dict.fromkeys(("%rows", "%fixed", "%columns", "%groups"), "!tt.ptr<bf16>")
        if g.store != "never":
            self.types["%cell"] = "!tt.ptr<i64>"
        self.types |= {"%out": "!tt.ptr<f32>", "%K": "i32"}
        hint = " {tt.divisibility = 16 : i32}"
        arguments = ", ".join(
            f"{name}: {type}{'' if 'desc' in type else hint.replace('16', '32') if name == '%K' else hint}"
            for name, type in self.types.items()
        )
        if g.store != "never":
            self.rows_again = self.through_memory("%rows")
        self.function()
        body = "\n".join(self.lines)
        return f"""#blocked = #ttg.blocked<{{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}}>
#mma = #ttg.nvidia_mma<{{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, {g.n}, 16]}}>
#dot = #ttg.dot_op<{{opIdx = 0, parent = #mma, kWidth = 2}}>
#w = #ttg.nvmma_shared<{{swizzlingByteWidth = {g.stored_k}, transposed = false, elementBitWidth = 8}}>
#x = #ttg.nvmma_shared<{{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}}>
#xt = #ttg.nvmma_shared<{{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 16}}>
#flat = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>
#smem = #ttg.shared_memory
module attributes {{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90", "ttg.threads-per-warp" = 32 : i32}} {{
tt.func public @gemm({arguments}) {{
{body}
}}
}}
"""
