"""Copies by the TMA engine other than plain tiles."""

import numpy as np
import pytest

from support.snippets import arrays, executed, kernel, pointers

PLAIN = "#plain = #ttg.nvmma_shared<{swizzlingByteWidth = 0, transposed = false, elementBitWidth = 32}>"
TILE = "!ttg.memdesc<16x8xi32, #plain, #smem, mutable>"
IM2COL = "!ttng.tensordesc_im2col<16x8xi32, #plain>"
TILED = "!tt.tensordesc<16x8xi32, #plain>"


@pytest.mark.parametrize(("pad", "step"), [(0, 1), (1, 1), (1, 2)])
def test_im2col_gathers_what_a_convolution_needs(pad, step):
    extents = ", ".join(
        f"%x.{name}{axis}: {type}" for name, type in (("n", "i32"), ("s", "i64")) for axis in range(4)
    )
    body = f"""
        %start = arith.constant {-pad} : i32
        %down = arith.constant 2 : i16
        %right = arith.constant 1 : i16
        %tile = ttg.local_alloc : () -> {TILE}
        %bar = ttg.local_alloc : () -> !bar
        ttng.init_barrier %bar, 1 : !bar
        ttng.barrier_expect %bar, 512, %true : !bar
        ttng.async_tma_copy_global_to_local %x[%c0, %start, %start, %c0] offsets = [%down, %right] %tile, %bar, %true
          : {IM2COL}, !bar -> {TILE}
        ttng.wait_barrier %bar, %c0 : !bar
        ttng.async_tma_copy_local_to_global %out[%c0, %c0] %tile : {TILED}, {TILE}
        ttng.async_tma_store_wait {{pendings = 0 : i32}}"""
    images = np.arange(1, 1 + 4 * 4 * 5 * 8, dtype=np.int32).reshape(4, 4, 5, 8)
    parts = {"lower": -pad, "upper": pad - 2, "step": step}  # for a 3x3 filter
    box = {f"x.{part}.{axis}": number for part, number in parts.items() for axis in range(2)}
    text = kernel(f"%x: {IM2COL}, {extents}, %out: {TILED}", body, aliases=PLAIN)
    found = arrays(text, {"x": images, "out": np.zeros((16, 8), np.int32), **box})["out"]
    padded = np.pad(images, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    assert found.tolist() == padded[:, 2::step, 1:-1:step].reshape(-1, 8)[:16].tolist()


@pytest.mark.parametrize(("kind", "expected"), [("inc", [1, 3, 0, 0]), ("dec", [3, 1, 2, 3])])
def test_a_counting_reduction_wraps_at_its_operand(kind, expected):
    body = f"""
        %limit = arith.constant dense<3> : tensor<16x8xi32, #tile>
        tt.descriptor_reduce {kind}, %out[%c0, %c0], %limit : {TILED}, tensor<16x8xi32, #tile>"""
    before = np.resize(np.array([0, 2, 3, 9], np.int32), (16, 8))
    assert arrays(kernel(f"%out: {TILED}", body, aliases=PLAIN), [before])["out"][0, :4].tolist() == expected


def bulk_copied(size):
    body = f"""{pointers("%o", "%out")}
        %size = arith.constant {size} : i32
        %slot = ttg.local_alloc %i : (!ints) -> !buffer
        %bar = ttg.local_alloc : () -> !bar
        ttng.init_barrier %bar, 1 : !bar
        ttng.fence_async_shared {{bCluster = false}}
        ttng.barrier_expect %bar, {size}, %true : !bar
        %token = ttg.async_copy_global_to_local %in, %slot bulk_size %size : i32 barrier %bar : !bar
          {{useBulk = true}} : !ptr -> !buffer
        ttng.wait_barrier %bar, %c0 : !bar
        %x = ttg.local_load %slot : !buffer -> !ints
        tt.store %o, %x : !ptrs"""
    return executed(
        kernel("%in: !ptr, %out: !ptr", body), [np.full(256, -1, np.int32), np.zeros(128, np.int32)]
    )


def test_a_bulk_copy_moves_as_many_bytes_as_it_is_told():
    result = bulk_copied(48)
    assert result.ok and result.arrays["out"].tolist() == [-1] * 12 + list(range(12, 128))
    assert [bulk_copied(size).faults[0].kind for size in (40, 528)] == ["misaligned", "out-of-bounds"]
