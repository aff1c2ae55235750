"""Boxes and messages, from encodings alone."""

import random

import pytest

from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import NvmmaShared, SwizzledShared
from tritonlite.layout.tma import TmaError, checked_tma_box, swizzle_misfit, tma_box
from tritonlite.layout.tma_messages import Message, TilePlacement

FP4 = NvmmaShared(128, False, 8, fp4_padded=True)


def messages(encoding, shape, bits, **options):
    return TilePlacement(tma_box(encoding, shape, **options), encoding, shape, bits).messages()


@pytest.mark.parametrize(
    ("encoding", "shape", "box", "count"),
    [
        (NvmmaShared(32, False, 16), (64, 1024), (64, 16), 64),
        (NvmmaShared(64, False, 16), (512, 64), (256, 32), 4),
        (NvmmaShared(0, False, 8, rank=1), (1024,), (256,), 4),
        (NvmmaShared(128, False, 64, rank=5), (1, 1, 2, 8, 512), (1, 1, 2, 8, 16), 32),
        (NvmmaShared(32, False, 16, cga=((1, 0), (0, 1))), (512, 128), (256, 16), 4),
        (NvmmaShared(128, False, 8, cga=((0, 0), (0, 1))), (16, 512), (16, 128), 2),
        (FP4, (8, 256), (8, 128), 4),
        (SwizzledShared(1, 1, 1, (1, 0)), (512, 4), (256, 4), 2),
        (SwizzledShared(8, 1, 8, (1, 0), cga=((1, 0),)), (8, 512), (4, 256), 2),
    ],
)
def test_box_and_message_count(encoding, shape, box, count):
    found = checked_tma_box(encoding, shape)
    assert (found.box, found.messages) == (box, count)


@pytest.mark.parametrize(
    ("encoding", "shape", "why"),
    [
        (NvmmaShared(64, False, 16), (32, 16), "too small for its swizzle"),
        (NvmmaShared(128, False, 16), (4, 512), "needs 8 rows"),
        (NvmmaShared(128, False, 32, rank=1), (1024,), "one dimension"),
        (NvmmaShared(32, True, 16), (64, 512), "transposed"),
        (NvmmaShared(32, False, 8, fp4_padded=True), (256, 16), "128-byte swizzle"),
        (NvmmaShared(0, False, 8, rank=6), (1, 1, 1, 1, 1, 16), "at most 5"),
    ],
)
def test_what_triton_refuses(encoding, shape, why):
    with pytest.raises(TmaError, match=why):
        checked_tma_box(encoding, shape)


def test_a_transposed_tile_is_cut_along_its_first_dimension():
    assert tma_box(NvmmaShared(32, True, 16), (64, 512)).box == (16, 256)


def test_im2col_keeps_up_to_1024_pixels_in_one_message():
    assert tma_box(NvmmaShared(128, False, 16), (512, 128), im2col=True).box == (512, 64)
    with pytest.raises(TmaError, match="1024"):
        tma_box(NvmmaShared(128, False, 16), (2048, 64), im2col=True)


def test_a_tall_plain_tile_has_its_second_message_at_byte_4096():
    assert messages(SwizzledShared(1, 1, 1, (1, 0)), (512, 4), 32) == (
        Message(0, (0, 0), (0, 0), 0),
        Message(0, (256, 0), (256, 0), 4096),
    )


def test_padded_fp4_has_packed_and_unpacked_coordinates():
    assert messages(FP4, (8, 128), 8)[1] == Message(0, (0, 64), (0, 128), 1024)


def test_each_cta_starts_at_its_own_part_and_at_offset_zero():
    encoding = NvmmaShared(128, False, 16, cga=((0, 1), (0, 0), (1, 0)))
    found = messages(encoding, (16, 128), 16)
    assert [message.coords for message in found] == [(0, 0), (0, 64)] * 2 + [(8, 0), (8, 64)] * 2
    assert {message.shared_offset for message in found} == {0}


def test_a_gather_addresses_rows_before_they_are_swizzled():
    found = messages(NvmmaShared(128, False, 16), (8, 128), 16, gather=True)
    assert [(message.coords, message.shared_offset) for message in found] == [
        ((0, 0), 0),
        ((4, 0), 512),
        ((0, 64), 1024),
        ((4, 64), 1536),
    ]


@pytest.mark.parametrize("seed", range(60))
def test_the_hardware_puts_each_element_where_the_layout_has_it(seed):
    """Writes each message as the PTX manual describes: row after row, then swizzled by address."""
    rng = random.Random(seed)
    while True:
        bits, rank = rng.choice((8, 16, 32, 64)), rng.randint(1, 4)
        shape = (
            *(1 << rng.randrange(10 if rank == 2 else 4) for _ in range(rank - 1)),
            128 // bits << rng.randrange(7),
        )
        encoding = NvmmaShared(rng.choice((0, 32, 64, 128)), False, bits, rank=rank)
        if not swizzle_misfit(encoding, shape):
            break
    layout, box = linear_layout(encoding, shape), tma_box(encoding, shape).box
    for message in messages(encoding, shape, bits)[-8:]:
        inside, position = [rng.randrange(extent) for extent in box], 0
        for coordinate, extent in zip(inside, box):
            position = position * extent + coordinate
        address = message.shared_offset + position * bits // 8
        address ^= (address >> 7) % max(1, encoding.swizzle_bytes // 16) << 4
        assert layout(offset=address * 8 // bits) == tuple(map(sum, zip(message.coords, inside)))
