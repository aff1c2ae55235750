"""Small kernels for the tests of `tritonlite.simulate`. Many tests share each, as compiling is what costs."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy

async_load = getattr(async_copy, "async_load", None) or async_copy.async_copy_global_to_shared
LOOSE = {"do_not_specialize": ["n", "x_stride", "out_stride"], "do_not_specialize_on_alignment": ["x", "out"]}


@triton.jit(**LOOSE)
def copy(x, out, n, x_stride, out_stride):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    values = tl.load(x + at * x_stride, at < n)
    tl.store(out + at * out_stride, values, at < n)


@triton.jit
def store_then_load(first, second, out):
    tl.store(first + 4, 7)
    tl.store(out, tl.load(second))
    tl.store(out + 1, second.to(tl.int64) - first.to(tl.int64))
    tl.store(out + 2, first.to(tl.int64))


@triton.jit
def sum_through_table(table, out):
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0), tl.sum(tl.load(row + tl.arange(0, 4))))
    tl.store(row, 0.0)


@triton.jit
def every_argument(out, pair, nothing, one, big, huge, scale, short: tl.bfloat16, flag, SHIFT: tl.constexpr):
    tl.static_assert(nothing is None)
    tl.store(out, tl.load(pair[0]) * pair[1][0] + pair[1][1])
    tl.store(out + 1, one + SHIFT)
    tl.store(out + 2, big)
    tl.store(out + 3, huge)
    tl.store(out + 4, scale)
    tl.store(out + 5, short)
    tl.store(out + 6, flag)
    tl.store(out + 7, tl.num_programs(0) * 100 + tl.num_programs(1) * 10 + tl.num_programs(2))


@triton.jit
def shift_tile(source, target):
    target.store([0, 0], source.load([8, 0]))


@triton.jit(noinline=True)
def described(x, stride):
    return tl.make_tensor_descriptor(x, [16, 32], [stride, 1], [16, 32])


@triton.jit(do_not_specialize=["stride", "column"])
def shift_described_tile(x, out, stride, column):
    source, target = described(x, stride), described(out, 32)
    target.store([0, 0], source.load([8, column]))


@triton.jit(do_not_specialize=["n"])
def hinted(out, n):
    tl.assume(n > 0)
    tl.store(out, tl.multiple_of(n + 1, 4))


@triton.jit
def neighbour_sum(x, arrivals, out, WAITS: tl.constexpr):
    program = tl.program_id(0)
    tl.store(x + program, program + 1)
    if WAITS:
        tl.atomic_add(arrivals, 1)
        while tl.atomic_add(arrivals, 0) < tl.num_programs(0):
            pass
    tl.store(out + program, tl.load(x + (program + 1) % tl.num_programs(0)))


@triton.jit
def matmul(a, b, c, K, BLOCK: tl.constexpr, BLOCK_K: tl.constexpr):
    rows, steps = tl.arange(0, BLOCK), tl.arange(0, BLOCK_K)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, K, BLOCK_K):
        left = tl.load(a + rows[:, None] * K + k + steps[None, :])
        total += tl.dot(left, tl.load(b + (k + steps[:, None]) * BLOCK + rows[None, :]))
    tl.store(c + rows[:, None] * BLOCK + rows[None, :], total)


@triton.jit
def normalized(weights):
    return weights / tl.sum(weights)


@triton.jit(do_not_specialize=["n"])
def softmax(x, out, n, SHIFTS: tl.constexpr):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    row = tl.load(x + at, tl.arange(0, 16) < n, other=-float("inf"))
    unused = tl.where(row > 0, 1.0 / row, 0.0)
    if SHIFTS:
        row -= tl.max(row)
    weights = tl.exp(row)
    tl.store(out + at, normalized(weights) + 0 * unused)


@triton.jit
def hashed_lookup(x, out, seed):
    at = tl.arange(0, 16)
    tl.store(out + at, tl.load(x + ((at + seed) * 1103515245 & 15)))


@triton.jit
def chatter(x):
    values = tl.load(x + tl.arange(0, 2))
    tl.device_print("hello")
    tl.device_print("both", values, values.to(tl.float32) / 4)
    tl.device_print("bits", tl.max(values), hex=True)
    tl.device_assert(values < 5, "too big")


@triton.jit
def add_one(x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    """Wrong where the heuristic says that no mask is needed, and one is."""
    tl.static_assert(BLOCK > 1)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = None if EVEN else at < n
    tl.store(x + at, tl.load(x + at, mask) + 1, mask)


@gluon.jit
def staged_copy(x, out, WAITS: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    at = gl.arange(0, 128, layout)
    stage = gl.allocate_shared_memory(gl.float32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    async_load(stage, x + at)
    async_copy.commit_group()
    if WAITS:
        async_copy.wait_group(0)
    gl.store(out + at, stage.load(layout))


@triton.jit
def quotients(divisors, out, size):
    at = tl.arange(0, 4)
    divisor = tl.load(divisors + at, at < size, other=0)
    tl.store(out + at, 12 // divisor, at < size)
    tl.store(out + 4 + at, tl.where(divisor == 0, 0, 12 % divisor))


@triton.jit
def through_assembly(x):
    at = x + tl.arange(0, 256)
    tl.store(at, tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tl.load(at)], tl.int32, True, 2))


@triton.jit
def is_positive(out, number):
    tl.store(out, (number > 0).to(tl.int32))
