"""Kernels with one fault each, which a constexpr or a launch option mends as `advise` says to."""

import importlib
from typing import Any, TypeAlias

triton: Any = importlib.import_module("triton")
tl: Any = importlib.import_module("triton.language")
gluon: Any = importlib.import_module("triton.experimental.gluon")
gl: Any = importlib.import_module("triton.experimental.gluon.language")
constexpr: TypeAlias = Any  # Triton reads the quoted annotation by its name


@triton.jit
def double_rows(x: "Any", out: "Any", pitch: "Any", PROMISED: "constexpr") -> None:
    start = (tl.program_id(0) * 64 + tl.arange(0, 64)) * pitch
    if PROMISED:
        start = tl.multiple_of(start, 8)
    at = start[:, None] + tl.arange(0, 64)[None, :]
    tl.store(out + at, tl.load(x + at) * 2)


@triton.jit
def double_columns(x: "Any", out: "Any", pitch: "Any", ROWS: "constexpr", COLUMNS: "constexpr") -> None:
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    at = rows[:, None] * pitch + columns[None, :]
    tl.store(out + at, tl.load(x + at) * 2)


@triton.jit
def sigmoid(x: "Any", out: "Any", gain: "Any", NARROWED: "constexpr") -> None:
    """`gain` is an f64, as `torch.compile` passes a Python float."""
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    if NARROWED:
        gain = tl.cast(gain, tl.float32)
    tl.store(out + at, 1 / (1 + tl.exp(-tl.load(x + at) * gain)))


@triton.jit
def unpacking_product(x: "Any", words: "Any", out: "Any", N: "Any", K: "Any", ONCE: "constexpr") -> None:
    """16 tokens times weights that are packed eight to a word along K."""
    m, k = tl.arange(0, 16), tl.arange(0, 64)
    n = tl.program_id(0) * 64 + tl.arange(0, 64)
    total = tl.zeros((16, 64), tl.float32)
    for start in range(0, K, 64):
        if ONCE:
            packed = tl.load(words + (start // 8 + tl.arange(0, 8))[:, None] * N + n[None, :])
            packed = tl.reshape(tl.broadcast_to(packed[:, None, :], (8, 8, 64)), (64, 64))
        else:
            packed = tl.load(words + ((start + k) // 8)[:, None] * N + n[None, :])
        weights = ((packed >> (k % 8 * 4)[:, None]) & 15).to(tl.float16)
        total = tl.dot(tl.load(x + m[:, None] * K + (start + k)[None, :]), weights, total)
    tl.store(out + m[:, None] * N + n[None, :], total)


@triton.jit
def gathering_product(
    x: "Any", words: "Any", rows: "Any", out: "Any", N: "Any", K: "Any", per_word: "Any", ONCE: "constexpr"
) -> None:
    """As in GPTQ's zero points, a table names the row of `words`, which are packed along N."""
    m, k = tl.arange(0, 16), tl.arange(0, 32)
    n = tl.program_id(0) * 128 + tl.arange(0, 128)
    total = tl.zeros((16, 128), tl.float32)
    for start in range(0, K, 32):
        first = words + (tl.load(rows + start + k) & 31)[:, None] * N
        if ONCE:
            packed = tl.load(first + tl.program_id(0) * 16 + tl.arange(0, 16)[None, :])
            packed = tl.reshape(tl.broadcast_to(packed[:, :, None], (32, 16, 8)), (32, 128))
        else:
            packed = tl.load(first + (n // per_word)[None, :])
        weights = ((packed >> (n % 8 * 4)[None, :]) & 15).to(tl.float16)
        total = tl.dot(tl.load(x + m[:, None] * K + (start + k)[None, :]), weights, total)
    tl.store(out + m[:, None] * N + n[None, :], total)


@triton.jit
def product(
    a: "Any", b: "Any", out: "Any", N: "Any", K: "Any", BM: "constexpr", BN: "constexpr", BK: "constexpr",
    K_MAJOR: "constexpr", PRECISION: "constexpr", LOOPS: "constexpr",
) -> None:  # fmt: skip
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    if LOOPS:
        tl.assume(K > 0)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + m[:, None] * K + k[None, :])
        right = tl.load(b + (n[None, :] * K + k[:, None] if K_MAJOR else k[:, None] * N + n[None, :]))
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(out + m[:, None] * N + n[None, :], total)


@triton.jit
def attend(q: "Any", k: "Any", v: "Any", out: "Any", length: "Any") -> None:
    """Every query attends to the same keys."""
    tile = tl.arange(0, 64)[:, None] * 128 + tl.arange(0, 128)[None, :]
    own = tl.program_id(0) * 64 * 128 + tile
    query = tl.load(q + own)
    total, mass = tl.zeros((64, 128), tl.float32), tl.zeros((64,), tl.float32)
    for start in range(0, length, 64):
        weights = tl.exp2(tl.dot(query, tl.load(k + start * 128 + tile).T) / 16)
        mass += tl.sum(weights, 1)
        total = tl.dot(weights.to(tl.float16), tl.load(v + start * 128 + tile), total)
    tl.store(out + own, total / mass[:, None])


@triton.jit
def add(x: "Any", y: "Any", out: "Any", size: "Any", LAST_ONLY: "constexpr") -> None:
    start = tl.program_id(0) * 1024
    at = start + tl.arange(0, 1024)
    if LAST_ONLY and start + 1024 <= size:
        tl.store(out + at, tl.load(x + at) + tl.load(y + at))
    else:
        tl.store(out + at, tl.load(x + at, at < size) + tl.load(y + at, at < size), at < size)


@triton.jit
def rotate_pairs(x: "Any", out: "Any", WHOLE: "constexpr") -> None:
    start = tl.program_id(0) * 2048
    if WHOLE:
        at = start + tl.arange(0, 2048)
        even, odd = tl.split(tl.reshape(tl.load(x + at), (1024, 2)))
        tl.store(out + at, tl.interleave(even - odd, even + odd))
    else:
        at = start + 2 * tl.arange(0, 1024)
        even, odd = tl.load(x + at), tl.load(x + at + 1)
        tl.store(out + at, even - odd)
        tl.store(out + at + 1, even + odd)


@triton.jit
def scale_heads(x: "Any", table: "Any", out: "Any", pitch: "Any", ONCE: "constexpr") -> None:
    """Each of a token's 16 heads is multiplied by its column of `table`."""
    token, column = tl.program_id(0) * 2 + tl.arange(0, 2)[:, None], tl.arange(0, 512)[None, :]
    if ONCE:
        factors = tl.load(table + tl.arange(0, 32)[None, :] * pitch + token % 2048)
        factors = tl.reshape(tl.broadcast_to(factors[:, None, :], (2, 16, 32)), (2, 512))
    else:
        factors = tl.load(table + column % 32 * pitch + token % 2048, column < pitch)
    tl.store(out + token * 512 + column, tl.load(x + token * 512 + column) * factors)


@triton.jit
def project_rows(x: "Any", weights: "Any", out: "Any", rows: "Any", HOISTED: "constexpr") -> None:
    inputs, outputs = tl.arange(0, 64), tl.arange(0, 128)
    matrix = weights + inputs[:, None] * 128 + outputs[None, :]
    held = tl.load(matrix) if HOISTED else tl.zeros((64, 128), tl.float32)
    for step in range(rows):
        row = tl.program_id(0) * rows + step
        products = tl.load(x + row * 64 + inputs)[:, None] * (held if HOISTED else tl.load(matrix))
        tl.store(out + row * 128 + outputs, tl.sum(products, 0))


@triton.jit
def softmax(x: "Any", out: "Any", WIDTH: "constexpr") -> None:
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + at, tl.softmax(tl.load(x + at), 0))


@triton.jit
def add_row_numbers(x: "Any", out: "Any", width: "Any", NARROWED: "constexpr") -> None:
    start = tl.program_id(0) * 1024
    at = (start if NARROWED else start.to(tl.int64)) + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at) + (at // width % 7).to(tl.float16))


@triton.jit
def int8_product(x: "Any", w: "Any", out: "Any", N: "Any", K: "Any") -> None:
    m = tl.program_id(0) * 128 + tl.arange(0, 128)
    n = tl.program_id(1) * 128 + tl.arange(0, 128)
    tl.assume(K > 0)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)
        left = tl.load(x + m[:, None] * K + k[None, :])
        right = tl.load(w + n[None, :] * K + k[:, None]).to(tl.float16)
        total = tl.dot(left, right, total)
    tl.store(out + m[:, None] * N + n[None, :], total)


@triton.jit
def half_product(
    a: "Any", b: "Any", out: "Any", N: "Any", K: "Any", SIDE: "constexpr", FORM: "constexpr"
) -> None:
    m = tl.program_id(0) * SIDE + tl.arange(0, SIDE)
    n = tl.program_id(1) * SIDE + tl.arange(0, SIDE)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, K, SIDE // 2):
        k = start + tl.arange(0, SIDE // 2)
        left, right = tl.load(a + m[:, None] * K + k[None, :]), tl.load(b + k[:, None] * N + n[None, :])
        if FORM == "sum":
            total += tl.sum(left[:, :, None].to(tl.float32) * right[None, :, :].to(tl.float32), 1)
        elif FORM == "widened":
            total = tl.dot(left.to(tl.float32), right.to(tl.float32), total)
        else:
            total = tl.dot(left, right, total)
    tl.store(out + m[:, None] * N + n[None, :], total)


@gluon.jit
def _tile(LAYOUT: "constexpr") -> Any:
    rows = gl.arange(0, 64, layout=gl.SliceLayout(1, LAYOUT))
    return rows[:, None] * 64 + gl.arange(0, 64, layout=gl.SliceLayout(0, LAYOUT))[None, :]


@gluon.jit
def decay(x: "Any", out: "Any", steps: "Any", ROWS: "constexpr", STATE: "constexpr") -> None:
    """A recurrence whose state is kept in the layout `STATE`."""
    at = gl.program_id(0) * 64 * 64 + _tile(ROWS)
    given = gl.load(x + at)
    state = gl.zeros((64, 64), gl.float32, STATE)
    for _ in range(steps):
        given = given * 0.5 + 0.25
        state = state * 0.5 + gl.convert_layout(given, STATE)
    gl.store(out + at, gl.convert_layout(state, ROWS))


@gluon.jit
def symmetrize(x: "Any", out: "Any", steps: "Any", ROWS: "constexpr", PHASES: "constexpr") -> None:
    """Mixes a tile with its transpose, through a buffer that is swizzled in `PHASES` ways."""
    at = gl.program_id(0) * 64 * 64 + _tile(ROWS)
    state = gl.load(x + at)
    buffer = gl.allocate_shared_memory(gl.float32, (64, 64), gl.SwizzledSharedLayout(1, 1, PHASES, [1, 0]))
    for _ in range(steps):
        buffer.store(state)
        state = state * 0.75 + buffer.permute((1, 0)).load(ROWS) * 0.25
    gl.store(out + at, state)
