"""Vector widths and bank conflicts on cases whose answer is known from the hardware's rules."""

import pytest

from tritonlite.layout.banks import matrix_access, shared_access, widest_vector
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import (
    Blocked,
    DotOperand,
    NvidiaMma,
    NvmmaShared,
    PaddedShared,
    SwizzledShared,
)

PLAIN = SwizzledShared(1, 1, 1, (1, 0))
LANE_PER_ROW = Blocked((1, 1), (32, 1), (1, 1), (0, 1))
MMA = NvidiaMma(2, 0, (1, 1), (16, 8))


def access(registers, shared, shape, bits, how=shared_access):
    return how(linear_layout(registers, shape), linear_layout(shared, shape), bits, shared)


@pytest.mark.parametrize(
    ("shared", "vector", "ways", "wavefronts"),
    [
        (PLAIN, 4, 8, 256),
        (SwizzledShared(4, 1, 8, (1, 0)), 4, 1, 32),
        (SwizzledShared(1, 1, 32, (1, 0)), 1, 1, 32),
        (SwizzledShared(1, 1, 1, (0, 1)), 1, 1, 32),
        (PaddedShared(((32, 1),), order=(1, 0), shape=(32, 32)), 1, 1, 32),
        (PaddedShared(((64, 1),), order=(1, 0), shape=(32, 32)), 1, 2, 64),
        (PaddedShared(((32, 4),), order=(1, 0), shape=(32, 32)), 4, 1, 32),
    ],
)
def test_reading_columns_of_a_square_tile(shared, vector, ways, wavefronts):
    found = access(LANE_PER_ROW, shared, (32, 32), 32)
    assert (found.vector_elements, found.ways, found.wavefronts) == (vector, ways, wavefronts)


def test_lanes_that_read_one_word_do_not_conflict():
    assert access(LANE_PER_ROW, PLAIN, (1, 1), 32).ways == 1
    assert access(Blocked((1, 1), (1, 32), (1, 1), (1, 0)), PLAIN, (1, 32), 8).ways == 1


@pytest.mark.parametrize(("swizzle", "ways"), [(0, 8), (128, 1)])
@pytest.mark.parametrize(("operand", "instruction"), [(0, "ld/stmatrix"), (1, "ld/stmatrix.trans")])
def test_dot_operands_load_as_matrices(swizzle, ways, operand, instruction):
    found = access(DotOperand(operand, MMA, 2), NvmmaShared(swizzle, False, 16), (64, 64), 16, matrix_access)
    assert (found.instruction, found.ways, found.instructions) == (instruction, ways, 16)


def test_other_layouts_do_not_load_as_matrices():
    assert access(LANE_PER_ROW, PLAIN, (64, 64), 16, matrix_access) is None
    assert access(DotOperand(0, MMA, 2), PLAIN, (64, 64), 8, matrix_access) is None


def test_a_slice_keeps_its_buffers_pitch():
    rows = linear_layout(Blocked((1, 4), (8, 4), (1, 1), (1, 0)), (32, 16))
    assert shared_access(rows, linear_layout(PLAIN, (32, 16)), 32).ways == 1
    assert shared_access(rows, linear_layout(PLAIN, (32, 32)), 32).ways == 2


def test_a_vector_is_at_most_sixteen_bytes():
    layout = linear_layout(Blocked((8, 1), (4, 8), (1, 1), (0, 1)), (64, 64))
    assert [widest_vector(layout, bits) for bits in (8, 16, 32, 64)] == [(8, 0), (8, 0), (4, 0), (2, 0)]
