"""Attention and block-scaled loops, written the way Triton writes them, for the passes that schedule loops."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from support.wgmma_kernels import BARRIER, Writer, sliced, tensor

KEYS, DEPTH = 32, 64
"""Of a tile, and of a head."""
LOADS = ("tma", "cp.async", "gathered", "plain", "plain tma")


def buffer(*shape, encoding="#tile", element="bf16", mutable=True):
    return f"!ttg.memdesc<{'x'.join(map(str, shape))}x{element}, {encoding}, #smem{', mutable' * mutable}>"


@dataclass(frozen=True)
class Attention:
    """One block of queries against `length` keys. `text()` is its TTGIR, and `arguments(length)` its inputs."""

    warps: int = 8
    loads: str = "tma"
    """Of LOADS. The plain ones are not pipelined, and gathered rows have their numbers copied first."""
    ahead: int = 2
    mask: str | None = None
    """causal or window."""
    loops: int = 1
    """The first of two takes a third of the keys."""
    scaled: bool = False
    """Add up the scores times a scale per trip and row, with no softmax and no second dot."""
    stores_by_tma: bool = False
    release: str = "3.6"

    @property
    def rows(self):
        return 16 * self.warps

    def arguments(self, length):
        """Every array is just large enough, so that a read for a trip that never comes is out of bounds."""
        random, keys = np.random.default_rng(length), max(length, 1)
        sizes = {"q": (self.rows, DEPTH), "k": (keys, DEPTH), "v": (keys, DEPTH), "scales": keys + self.rows}
        arrays = {name: random.normal(size=size).astype(ml_dtypes.bfloat16) for name, size in sizes.items()}
        out = np.zeros((self.rows, KEYS if self.scaled else DEPTH), ml_dtypes.bfloat16)
        table = random.permutation(keys).astype(np.int32)
        return {**arrays, "table": table, "out": out, "length": length}

    def text(self):
        return _AttentionWriter(self).module()


class _AttentionWriter(Writer):
    def __init__(self, kernel):
        super().__init__()
        self.a, self.tiles = kernel, ("k",) if kernel.scaled else ("k", "v")
        self.is_plain, self.is_tma = kernel.loads.startswith("plain"), kernel.loads.endswith("tma")
        self.depth, self.shape = kernel.ahead + 1, (kernel.rows, KEYS)
        self.scores, self.row = tensor(self.shape, "f32", "#s"), tensor([kernel.rows], "f32", sliced(1, "#s"))
        self.out = (self.shape, "#s") if kernel.scaled else ((kernel.rows, DEPTH), "#o")
        self.acc = tensor(self.out[0], "f32", self.out[1])

    def descriptor(self, rows, columns=DEPTH):
        block = f"{rows}x{columns}xbf16, {'#tile' if columns == DEPTH else '#narrow'}"
        return f"!tt.tensordesc<tensor<{block}>>" if self.a.release == "3.6" else f"!tt.tensordesc<{block}>"

    def allocate(self, type, source=None):
        name = self.op(
            f"ttg.local_alloc {source or ''}", f"({self.types[source] if source else ''}) -> {type}"
        )
        self.types[name] = type
        return name

    def index(self, ring, slot):
        return self.cast(
            f"ttg.memdesc_index $[{slot}]", ring, self.types[ring].replace(f"<{self.depth}x", "<", 1)
        )

    def tma(self, name, start, target, barrier, wanted="%true"):
        size = (self.a.rows if name == "q" else KEYS) * DEPTH * 2
        self.lines += [
            f"ttng.barrier_expect {barrier}, {size}, {wanted} : {BARRIER}",
            f"ttng.async_tma_copy_global_to_local %{name}[{start}, %zero] {target}, {barrier}, {wanted}"
            f" : {self.types[f'%{name}']}, {BARRIER} -> {self.types[target]}",
        ]

    def at_once(self, name, rows, start):
        if not self.is_tma:
            offsets, mask = self.offsets(self.indices(rows, sliced(1, "#blocked"), start), rows)
            loaded = self.load(f"%{name}", offsets, None if name == "q" else mask)
            tile = self.allocate(buffer(rows, DEPTH, mutable=False), loaded)
            self.lines.append("ttng.fence_async_shared {bCluster = false}")
            return tile
        tile, barrier = self.allocate(buffer(rows, DEPTH)), self.allocate(BARRIER)
        self.lines.append(f"ttng.init_barrier {barrier}, 1 : {BARRIER}")
        self.tma(name, start, tile, barrier)
        self.lines += [
            f"ttng.wait_barrier {barrier}, %zero : {BARRIER}",
            f"ttng.inval_barrier {barrier} : {BARRIER}",
        ]
        return tile

    def offsets(self, rows, count, numbers=None):
        """Of whole rows, and which of them exist."""
        shape = (count, DEPTH)
        starts = self.spread(numbers or rows, 1, shape, "#blocked")
        columns = self.spread(self.indices(DEPTH, sliced(0, "#blocked"), "%zero"), 0, shape, "#blocked")
        inside = self.spread(
            self.less(rows, self.splat("%length", [count], sliced(1, "#blocked"))), 1, shape, "#blocked"
        )
        starts = self.binary("muli", starts, self.splat(self.number(DEPTH), shape, "#blocked"))
        return self.binary("addi", starts, columns), inside

    def cp_async(self, pointers, target, mask, width):
        copy = (
            f"ttg.async_copy_global_to_local {pointers}, {target} mask {mask} {{contiguity = {width} : i32}}"
        )
        token = self.op(copy, self.types[target], pointers)
        self.lines.append(f"{token}_group = ttg.async_commit_group tokens {token}")

    def gathered(self, rows, numbers):
        inside = self.less(rows, self.splat("%length", [KEYS], sliced(1, "#blocked")))
        self.cp_async(self.pointers("%table", rows), numbers, inside, 1)
        self.lines.append(f"{rows}_landed = ttg.async_wait {{num = 0 : i32}}")
        return self.cast("ttg.local_load $", numbers, self.types[rows])

    def refill(self, rings, slot, start, end):
        rows = self.indices(KEYS, sliced(1, "#blocked"), start)
        numbers = self.gathered(rows, rings["numbers"]) if "numbers" in rings else None
        for name in self.tiles:
            target = self.index(rings[name], slot)
            if self.is_tma:
                self.tma(name, start, target, self.index(rings[f"{name} full"], slot), self.less(start, end))
            else:
                offsets, mask = self.offsets(rows, KEYS, numbers)
                self.cp_async(self.pointers(f"%{name}", offsets), target, mask, 8)

    def tile(self, name, rings, start, slot, phase):
        if self.is_plain:
            return self.at_once(name, KEYS, start)
        if self.is_tma:
            self.lines.append(
                f"ttng.wait_barrier {self.index(rings[f'{name} full'], slot)}, {phase} : {BARRIER}"
            )
        elif name == "k":
            self.lines.append(
                f"{start}_landed = ttg.async_wait {{num = {len(self.tiles) * (self.a.ahead - 1)} : i32}}"
            )
        if self.a.release != "3.6" and not self.is_tma:
            self.lines.append("ttng.fence_async_shared {bCluster = false}")
        return self.index(rings[name], slot)

    def dot(self, a, b, c):
        name = self.op(
            f"ttng.warp_group_dot {a}, {b}, {c} {{isAsync = true}}",
            f"{self.types[a]} * {self.types[b]} -> {self.types[c]}",
        )
        self.types[name] = self.types[c]
        return name

    def wait(self, *values):
        """Returns what they have become."""
        name, types = f"%w{len(self.lines)}", ", ".join(self.types[value] for value in values)
        self.lines.append(
            f"{name}:{len(values)} = ttng.warp_group_dot_wait {', '.join(values)} {{pendings = 0 : i32}} : {types}"
        )
        self.types |= {f"{name}#{place}": self.types[value] for place, value in enumerate(values)}
        return [f"{name}#{place}" for place in range(len(values))]

    def reduce(self, how, value):
        name = f"%r{len(self.lines)}"
        self.lines.append(
            f'{name} = "tt.reduce"({value}) <{{axis = 1 : i32}}> ({{\n^bb0(%x: f32, %y: f32):\n%z = arith.{how} %x, %y : f32\n'
            f"tt.reduce.return %z : f32\n}}) : ({self.scores}) -> {self.row}"
        )
        self.types[name] = self.row
        return name

    def filled(self, number, type):
        return self.op(f"arith.constant dense<{number}>", type)

    def masked(self, scores, start):
        queries = self.indices(self.a.rows, sliced(1, "#s"), "%zero")
        keys = self.spread(self.indices(KEYS, sliced(0, "#s"), start), 0, self.shape, "#s")
        gap = self.binary("subi", keys, self.spread(queries, 1, self.shape, "#s"))
        seen = self.less(gap, self.splat("%one", self.shape, "#s"))
        if self.a.mask == "window":
            seen = self.binary("andi", seen, self.less(self.splat(self.number(-48), self.shape, "#s"), gap))
        choice = f"arith.select {seen}, {scores}, {self.filled(-1e4, self.scores)}"
        name = self.op(choice, f"{self.types[seen]}, {self.scores}")
        self.types[name] = self.scores
        return name

    def trip(self, q, tile, start, peak, total, acc):
        k = tile("k")
        k = self.cast(
            "ttg.memdesc_trans $ {order = array<i32: 1, 0>}",
            k,
            buffer(DEPTH, KEYS, encoding="#turned", mutable="mutable" in self.types[k]),
        )
        scores, acc, *_ = self.wait(self.dot(q, k, self.filled(0.0, self.scores)), acc, q, k)
        if self.a.scaled:
            scales = self.load("%scales", self.indices(self.a.rows, sliced(1, "#s"), start))
            scores = self.binary(
                "mulf", scores, self.spread(self.cast("arith.extf $", scales, self.row), 1, self.shape, "#s")
            )
        scores = self.binary("mulf", scores, self.filled(0.125, self.scores))
        scores = self.masked(scores, start) if self.a.mask else scores
        if self.a.scaled:
            return peak, total, self.binary("addf", acc, scores)
        higher = self.binary("maxnumf", peak, self.reduce("maxnumf", scores))
        p = self.op(
            f"math.exp2 {self.binary('subf', scores, self.spread(higher, 1, self.shape, '#s'))}", self.scores
        )
        decay = self.op(f"math.exp2 {self.binary('subf', peak, higher)}", self.row)
        total = self.binary("addf", self.binary("mulf", total, decay), self.reduce("addf", p))
        acc = self.binary("mulf", acc, self.by_row(decay))
        p = self.cast("arith.truncf $", p, tensor(self.shape, "bf16", "#s"))
        v = tile("v")
        acc = self.dot(self.cast("ttg.convert_layout $", p, tensor(self.shape, "bf16", "#p")), v, acc)
        return higher, total, self.wait(acc, v)[0] if self.is_plain else acc

    def by_row(self, value):
        value = self.cast("ttg.convert_layout $", value, tensor([self.a.rows], "f32", sliced(1, "#o")))
        return self.spread(value, 1, *self.out)

    def rings(self):
        found = {name: self.allocate(buffer(self.depth, KEYS, DEPTH)) for name in self.tiles}
        if self.a.loads == "gathered":
            found["numbers"] = self.allocate(buffer(KEYS, encoding="#flat", element="i32"))
        for name in self.tiles if self.is_tma else ():
            full = found[f"{name} full"] = self.allocate(BARRIER.replace("<", f"<{self.depth}x"))
            for slot in range(self.depth):
                self.lines.append(f"ttng.init_barrier {self.index(full, self.number(slot))}, 1 : {BARRIER}")
        return found

    def loop(self, q, first, end, state):
        rings, name = {} if self.is_plain else self.rings(), f"%loop{len(self.lines)}"
        for trip in () if self.is_plain else range(self.a.ahead):
            self.refill(rings, self.number(trip), self.binary("addi", first, self.number(trip * KEYS)), end)
        inits = [*state, *map(self.number, (-1, 0, self.a.ahead - 1))]
        start, *carried = (f"{name}_{place}" for place in range(7))
        self.types |= {start: "i32"} | {each: self.types[init] for each, init in zip(carried, inits)}
        types = ", ".join(self.types[each] for each in carried)
        self.lines.append(
            f"{name}:6 = scf.for {start} = {first} to {end} step {self.number(KEYS)}"
            f" iter_args({', '.join(map('{} = {}'.format, carried, inits))}) -> ({types}) : i32 {{"
        )
        slot, phase = self.following(carried[3], self.depth, carried[4])
        state = self.trip(q, lambda tile: self.tile(tile, rings, start, slot, phase), start, *carried[:3])
        written = self.following(carried[5], self.depth)[0]
        if not self.is_plain:
            self.refill(rings, written, self.binary("addi", start, self.number(self.a.ahead * KEYS)), end)
        self.lines += [
            "// end of a trip",
            f"scf.yield {', '.join([*state, slot, phase, written])} : {types}",
            "}",
        ]
        self.types |= {f"{name}#{place}": self.types[each] for place, each in enumerate(carried)}
        acc = self.wait(f"{name}#2")[0]
        self.lines += (
            [] if self.is_tma or self.is_plain else [f"{name}_drained = ttg.async_wait {{num = 0 : i32}}"]
        )
        self.lines += [f"ttg.local_dealloc {ring} : {self.types[ring]}" for ring in rings.values()]
        return f"{name}#0", f"{name}#1", acc

    def store(self, acc):
        shape, encoding = self.out
        result = self.cast("arith.truncf $", acc, tensor(shape, "bf16", encoding))
        if self.a.stores_by_tma:
            tile = self.allocate(
                buffer(*shape, encoding="#narrow" if self.a.scaled else "#tile", mutable=False), result
            )
            self.lines += [
                "ttng.fence_async_shared {bCluster = false}",
                f"ttng.async_tma_copy_local_to_global %out[%zero, %zero] {tile} : {self.types['%out']}, {self.types[tile]}",
                "ttng.async_tma_store_wait {pendings = 0 : i32}",
            ]
            return
        result = self.cast("ttg.convert_layout $", result, tensor(shape, "bf16", "#blocked"))
        pointers = self.pointers("%out", self.grid(shape, "#blocked", self.number(shape[1]), "%zero")[0])
        self.lines.append(f"tt.store {pointers}, {result} : {self.types[pointers]}")

    def module(self):
        a, half = self.a, "!tt.ptr<bf16>"
        self.types = {
            f"%{name}": self.descriptor(rows) if self.is_tma else half
            for name, rows in zip("qkv", (a.rows, KEYS, KEYS))
        }
        self.types |= {"%scales": half, "%table": "!tt.ptr<i32>"}
        self.types["%out"] = self.descriptor(*self.out[0]) if a.stores_by_tma else half
        hints = {name: " {tt.divisibility = 16 : i32}" * ("ptr" in type) for name, type in self.types.items()}
        self.types |= {"%length": "i32"}
        arguments = ", ".join(f"{name}: {type}{hints.get(name, '')}" for name, type in self.types.items())
        self.types |= {"%zero": "i32", "%one": "i32"}
        self.lines += [
            "%zero = arith.constant 0 : i32",
            "%one = arith.constant 1 : i32",
            "%true = arith.constant true",
        ]
        q = self.at_once("q", a.rows, "%zero")
        state = self.filled("0xFF800000", self.row), self.filled(1.0, self.row), self.filled(0.0, self.acc)
        split = self.binary("muli", self.binary("divsi", "%length", self.number(3 * KEYS)), self.number(KEYS))
        for first, end in (("%zero", split), (split, "%length")) if a.loops == 2 else (("%zero", "%length"),):
            state = self.loop(q, first, end, state)
        self.store(state[2] if a.scaled else self.binary("divf", state[2], self.by_row(state[1])))
        mma = f"#ttg.nvidia_mma<{{versionMajor = 3, versionMinor = 0, warpsPerCTA = [{a.warps}, 1], instrShape = [16, N, 16]}}>"
        body = "\n".join(self.lines)
        return f"""#blocked = #ttg.blocked<{{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [{a.warps}, 1], order = [1, 0]}}>
#s = {mma.replace("N", str(KEYS))}
#o = {mma.replace("N", str(DEPTH))}
#p = #ttg.dot_op<{{opIdx = 0, parent = #o, kWidth = 2}}>
#tile = #ttg.nvmma_shared<{{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}}>
#narrow = #ttg.nvmma_shared<{{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 16}}>
#turned = #ttg.nvmma_shared<{{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 16}}>
#flat = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>
#smem = #ttg.shared_memory
module attributes {{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = {a.warps} : i32, ttg.target = "cuda:90", "ttg.threads-per-warp" = 32 : i32}} {{
tt.func public @attention({arguments}) {{
{body}
tt.return
}}
}}
"""
