"""Seeded layouts, and kernels that convert between them, as TTGIR text."""

import random
from dataclasses import dataclass, field, replace
from math import prod

from tritonlite.layout.build import linear_layout
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.encodings import Blocked, DotOperand, Linear, NvidiaMma, Slice
from tritonlite.layout.gf2 import powers_below

SHARED_LIMIT = 227 * 1024
SHARED_MEMORY = "#ttg.shared_memory"
BY_ROWS = Blocked((1, 4), (4, 8), (4, 1), (1, 0), cga=((1, 0),))
BY_COLUMNS = Blocked((4, 1), (8, 4), (1, 4), (0, 1), cga=((0, 1),))


def random_shape(rng, most_bits=11):
    shape = [1] * rng.choice([1, 2, 2, 2, 3])
    for _ in range(rng.randint(5, most_bits)):
        shape[rng.randrange(len(shape))] *= 2
    return tuple(shape)


def _factors(rng, total, rank):
    sizes = [1] * rank
    for _ in powers_below(total):
        sizes[rng.randrange(rank)] *= 2
    return tuple(sizes)


def _cga(rng, shape, ctas, in_order):
    """`in_order` keeps to what CTAsPerCGA, CTASplitNum and CTAOrder can spell."""
    steps = []
    counts = _factors(rng, ctas, len(shape))
    for axis in rng.sample(range(len(shape)), len(shape)):
        split = min(shape[axis], counts[axis] >> rng.choice([0, 0, 0, 1, 2]))
        for step in powers_below(counts[axis]):
            steps.append(tuple(step if other == axis and step < split else 0 for other in range(len(shape))))
    if not in_order:
        rng.shuffle(steps)
    return tuple(steps)


def random_blocked(rng, shape, ctas, warps=4, in_order=False):
    rank = len(shape)
    order = tuple(rng.sample(range(rank), rank))
    per_thread = list(_factors(rng, rng.choice([1, 1, 2]), rank))
    per_thread[order[0]] *= rng.choice([1, 2, 4, 8])
    lanes, cga = _factors(rng, 32, rank), _cga(rng, shape, ctas, in_order)
    return Blocked(tuple(per_thread), lanes, _factors(rng, warps, rank), order, cga=cga)


def random_linear(rng, shape, ctas, warps=4):
    rank = len(shape)
    zero = (0,) * rank
    bases = [
        (*zero[:axis], step, *zero[axis + 1 :]) for axis in range(rank) for step in powers_below(shape[axis])
    ]
    rng.shuffle(bases)

    def take(count):
        return tuple(bases.pop() if bases and rng.random() < 0.85 else zero for _ in powers_below(count))

    block, lane, warp = take(ctas), take(32), take(warps)
    return Linear(tuple(sorted(bases)), lane, warp, block)


def random_encoding(rng, shape, ctas, warps=4, in_order=False):
    kind = rng.choice(["blocked", "blocked", "blocked", "linear", "linear", "slice", "mma", "operand"])
    if kind == "linear":
        return random_linear(rng, shape, ctas, warps)
    if kind == "slice":
        dim = rng.randint(0, len(shape))
        return Slice(dim, random_blocked(rng, (*shape[:dim], 16, *shape[dim:]), ctas, warps, in_order))
    if kind != "blocked" and len(shape) == 2 and min(shape) >= 16:
        mma = NvidiaMma(2, 0, _factors(rng, warps, 2), (16, 8), cga=_cga(rng, shape, ctas, in_order))
        return mma if kind == "mma" else DotOperand(rng.randrange(2), mma, 2)
    return random_blocked(rng, shape, ctas, warps, in_order)


def random_pair(seed, ctas=None, in_order=False, most_bits=11):
    """A shape, a number of CTAs and two encodings. Some pairs differ in one respect only."""
    rng = random.Random(seed)
    shape, ctas = random_shape(rng, most_bits), ctas or rng.choice([2, 2, 4, 4, 8, 16])
    source, target = (random_encoding(rng, shape, ctas, in_order=in_order) for _ in range(2))
    likeness = rng.random()
    if likeness < 0.2 and isinstance(source, Blocked) and isinstance(target, Blocked):
        target = replace(target, cga=source.cga)
    elif likeness < 0.3:
        bases = linear_layout(source, shape).bases
        units = ["register", "lane", "warp", "block"]
        kept = rng.randint(0, 3)
        mixed = [basis for unit in units[:kept] for basis in bases[unit]]
        rng.shuffle(mixed)
        mixed += [basis for unit in units[kept:] for basis in bases[unit]]
        target = Linear(*(tuple(mixed.pop(0) for _ in bases[unit]) for unit in units))
    return shape, ctas, source, target


def _list(values):
    return str([list(value) if isinstance(value, tuple) else value for value in values])


def _cga_text(cga, rank, old):
    if not cga:
        return ""
    if not old:
        return f", CGALayout = {_list(cga)}"
    counts, splits, order = [1] * rank, [1] * rank, []
    for step in cga:
        moved = [axis for axis in range(rank) if step[axis]]
        later = [axis for other in cga for axis in range(rank) if other[axis]]
        axis = moved[0] if moved else order[-1] if order else min(set(range(rank)) - set(later))
        counts[axis] *= 2
        splits[axis] *= 2 if moved else 1
        order += [axis] * (axis not in order)
    order += [axis for axis in range(rank) if axis not in order]
    return f", CTAsPerCGA = {counts}, CTASplitNum = {splits}, CTAOrder = {order}"


def spell(encoding, old=False):
    """`old` is the spelling of Triton 3.3 to 3.5."""
    match encoding:
        case Blocked():
            return (
                f"#ttg.blocked<{{sizePerThread = {_list(encoding.size_per_thread)}, "
                f"threadsPerWarp = {_list(encoding.threads_per_warp)}, warpsPerCTA = {_list(encoding.warps_per_cta)}, "
                f"order = {_list(encoding.order)}{_cga_text(encoding.cga, len(encoding.order), old)}}}>"
            )
        case NvidiaMma():
            return (
                f"#ttg.nvidia_mma<{{versionMajor = {encoding.version_major}, versionMinor = 0, "
                f"warpsPerCTA = {_list(encoding.warps_per_cta)}{_cga_text(encoding.cga, 2, old)}, "
                f"instrShape = {_list(encoding.instr_shape)}}}>"
            )
        case Slice():
            return f"#ttg.slice<{{dim = {encoding.dim}, parent = {spell(encoding.parent, old)}}}>"
        case DotOperand():
            parent = spell(encoding.parent, old)
            return (
                f"#ttg.dot_op<{{opIdx = {encoding.op_idx}, parent = {parent}, kWidth = {encoding.k_width}}}>"
            )
    units = ", ".join(
        f"{unit} = {_list(getattr(encoding, unit))}" for unit in ("register", "lane", "warp", "block")
    )
    return f"#ttg.linear<{{{units}}}>"


@dataclass
class Kernel:
    """Builds `@convert(%in, %out, %trips)`, in which each program handles one tile of `shape`."""

    shape: tuple
    ctas: int
    element: str = "i32"
    old: bool = False
    warps: int = 4
    lines: list = field(default_factory=list)
    names: int = 0

    def tensor(self, encoding, element=None, shape=None):
        sizes = "x".join(map(str, shape or self.shape))
        return f"tensor<{sizes}x{element or self.element}, {spell(encoding, self.old)}>"

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def emit(self, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def indices(self, encoding):
        """Each element's row-major index."""
        whole, total = self.tensor(encoding, "i32"), None
        if isinstance(encoding, Linear):
            size = prod(self.shape)
            flat = self.tensor(
                as_encoding(linear_layout(encoding, self.shape).reshape([size])), "i32", [size]
            )
            numbers = self.emit(f"tt.make_range {{end = {size} : i32, start = 0 : i32}} : {flat}")
            return self.emit(f"tt.reshape {numbers} : {flat} -> {whole}")
        for axis, size in enumerate(self.shape):
            others = [other for other in range(len(self.shape)) if other != axis]
            chain = [encoding]
            for other in reversed(others):
                chain.insert(0, Slice(other, chain[0]))
            shape = [size]
            kind = self.tensor(chain[0], "i32", shape)
            value = self.emit(f"tt.make_range {{end = {size} : i32, start = 0 : i32}} : {kind}")
            for other, wider in zip(others, chain[1:]):
                shape.insert(other, 1)
                before, kind = kind, self.tensor(wider, "i32", shape)
                value = self.emit(f"tt.expand_dims {value} {{axis = {other} : i32}} : {before} -> {kind}")
            if kind != whole:
                value = self.emit(f"tt.broadcast {value} : {kind} -> {whole}")
            stride = self.emit(f"arith.constant dense<{prod(self.shape[axis + 1 :])}> : {whole}")
            value = self.emit(f"arith.muli {value}, {stride} : {whole}")
            total = self.emit(f"arith.addi {total}, {value} : {whole}") if total else value
        return total

    def pointers(self, argument, encoding):
        pointer = f"!tt.ptr<{self.element}>"
        size = self.emit(f"arith.constant {prod(self.shape)} : i32")
        start = self.emit(f"arith.muli {self.emit('tt.get_program_id x : i32')}, {size} : i32")
        base = self.emit(f"tt.addptr {argument}, {start} : {pointer}, i32")
        kind = self.tensor(encoding, pointer)
        bases = self.emit(f"tt.splat {base} : {pointer} -> {kind}")
        return self.emit(
            f"tt.addptr {bases}, {self.indices(encoding)} : {kind}, {self.tensor(encoding, 'i32')}"
        )

    def load(self, encoding, pointers=None):
        pointers = pointers or self.pointers("%in", encoding)
        return self.emit(f"tt.load {pointers} : {self.tensor(encoding, f'!tt.ptr<{self.element}>')}")

    def convert(self, value, source, target, element=None):
        kinds = f"{self.tensor(source, element)} -> {self.tensor(target, element)}"
        return self.emit(f"ttg.convert_layout {value} : {kinds}")

    def store(self, value, encoding):
        pointers = self.pointers("%out", encoding)
        self.lines.append(
            f"tt.store {pointers}, {value} : {self.tensor(encoding, f'!tt.ptr<{self.element}>')}"
        )

    def reserve(self, size):
        """Allocates `size` bytes, a multiple of 128, of shared memory, and returns the line that frees them."""
        cga = _cga_text(((0,),) * len(powers_below(self.ctas)), 1, self.old)
        shared = f"#ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]{cga}}}>"
        kind = f"!ttg.memdesc<{size // 128}x128xi8, {shared}, {SHARED_MEMORY}, mutable>"
        return f"ttg.local_dealloc {self.emit(f'ttg.local_alloc : () -> {kind}')} : {kind}"

    def text(self):
        pointer = f"!tt.ptr<{self.element}> {{tt.divisibility = 16 : i32}}"
        body = "".join(f"    {line}\n" for line in self.lines)
        return (
            f'module attributes {{"ttg.num-ctas" = {self.ctas} : i32, "ttg.num-warps" = {self.warps} : i32, '
            f'ttg.target = "cuda:90", "ttg.threads-per-warp" = 32 : i32}} {{\n'
            f"  tt.func public @convert(%in: {pointer}, %out: {pointer}, %trips: i32) {{\n{body}    tt.return\n  }}\n}}\n"
        )


def copy_kernel(shape, ctas, source, target, element="i32", *, old=False, reserved=0, warps=4):
    """out = in, through one conversion, with `reserved` other bytes of shared memory alive.

    The `element` i1 converts a mask that zeroes negative numbers, and ptr converts the input's pointers.
    """
    kernel = Kernel(shape, ctas, "i32" if element in ("i1", "ptr") else element, old, warps)
    frees = [kernel.reserve(reserved)] if reserved else []
    if element == "ptr":
        value = kernel.load(
            target, kernel.convert(kernel.pointers("%in", source), source, target, "!tt.ptr<i32>")
        )
    elif element == "i1":
        zero, cleared = (
            kernel.emit(f"arith.constant dense<0> : {kernel.tensor(side)}") for side in (source, target)
        )
        mask = kernel.emit(f"arith.cmpi sge, {kernel.load(source)}, {zero} : {kernel.tensor(source)}")
        mask, kinds = (
            kernel.convert(mask, source, target, "i1"),
            f"{kernel.tensor(target, 'i1')}, {kernel.tensor(target)}",
        )
        value = kernel.emit(f"arith.select {mask}, {kernel.load(target)}, {cleared} : {kinds}")
    else:
        value = kernel.convert(kernel.load(source), source, target)
    kernel.store(value, target)
    kernel.lines += frees
    return kernel.text()


def loop_kernel(shape, ctas, source, target, *, old=False, reserved=0):
    """Each trip converts there, adds the trip's number, and converts back, on odd trips doubling as well."""
    kernel = Kernel(shape, ctas, "i32", old)
    frees = [kernel.reserve(reserved)] if reserved else []
    here, there = kernel.tensor(source), kernel.tensor(target)
    zero, one = (kernel.emit(f"arith.constant {number} : i32") for number in (0, 1))
    start = kernel.load(source)
    loop = kernel.emit(
        f"scf.for %trip = {zero} to %trips step {one} iter_args(%x = {start}) -> ({here}) : i32 {{"
    )
    number = kernel.emit(f"tt.splat %trip : i32 -> {there}")
    added = kernel.emit(f"arith.addi {kernel.convert('%x', source, target)}, {number} : {there}")
    odd = kernel.emit("arith.trunci %trip : i32 to i1")
    chosen = kernel.emit(f"scf.if {odd} -> ({here}) {{")
    doubled = kernel.convert(kernel.emit(f"arith.addi {added}, {added} : {there}"), target, source)
    kernel.lines += [f"scf.yield {doubled} : {here}", "} else {"]
    back = kernel.convert(kernel.emit(f"arith.maxsi {added}, {added} : {there}"), target, source)
    kernel.lines += [f"scf.yield {back} : {here}", "}", f"scf.yield {chosen} : {here}", "}"]
    kernel.store(kernel.convert(loop, source, target), target)
    kernel.lines += frees
    return kernel.text()


def shared_kernel(shape, ctas, source, target, cga, *, old=False, filled=False):
    """out = in, through a shared buffer that the CTAs divide as `cga` says."""
    kernel = Kernel(shape, ctas, old=old)
    order = f"order = {list(reversed(range(len(shape))))}{_cga_text(cga, len(shape), old)}"
    shared = f"#ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, {order}}}>"
    kind = f"!ttg.memdesc<{'x'.join(map(str, shape))}xi32, {shared}, {SHARED_MEMORY}, mutable>"
    value, tensor = kernel.load(source), kernel.tensor(source)
    buffer = kernel.emit(f"ttg.local_alloc {f'{value} : ({tensor})' if filled else ': ()'} -> {kind}")
    kernel.lines += [] if filled else [f"ttg.local_store {value}, {buffer} : {tensor} -> {kind}"]
    kernel.store(kernel.emit(f"ttg.local_load {buffer} : {kind} -> {kernel.tensor(target)}"), target)
    return kernel.text()


def random_shared_kernel(seed, old=False):
    """Its shape, its number of CTAs and its text."""
    shape, ctas, source, target = random_pair(seed, in_order=old, most_bits=9)
    cga = _cga(random.Random(seed), shape, ctas, old)
    return shape, ctas, shared_kernel(shape, ctas, source, target, cga, old=old, filled=seed % 2)


def specialized_kernel(worker_warps, *, inside=False, old=False):
    """out = in, across two CTAs, after a `warp_specialize` or `inside` its default region."""
    kernel = Kernel((64, 64), 2, old=old)
    registers = ", ".join(["24"] * len(worker_warps))
    start = [
        f"ttg.warp_specialize() attributes {{requestedRegisters = array<i32: {registers}>}}",
        "default {",
    ]
    workers = [
        f"partition{n}() num_warps({warps}) {{ gpu.barrier ttg.warp_return }}"
        for n, warps in enumerate(worker_warps)
    ]
    end = ["ttg.warp_yield", "}", *workers, ": () -> ()"]
    kernel.lines += start if inside else start + end
    kernel.store(kernel.convert(kernel.load(BY_ROWS), BY_ROWS, BY_COLUMNS), BY_COLUMNS)
    kernel.lines += end if inside else []
    return kernel.text()


def loop_result(data, trips):
    """What `loop_kernel` stores, for a NumPy array or a PyTorch tensor."""
    for trip in range(trips):
        data = (data + trip) * (1 + trip % 2)
    return data
