"""What `tritonlite.simulate` says of a kernel that is wrong, and that it is silent on its twin."""

import contextvars
import pickle

import numpy as np
import pytest
import triton

import tritonlite
from support import simulated_kernels as kernels
from tritonlite import TritonliteError, TritonliteWarning

pytestmark = pytest.mark.filterwarnings("error::tritonlite.TritonliteWarning")


@pytest.fixture(autouse=True)
def simulated():
    with tritonlite.simulate() as simulation:
        yield simulation


def raised(launch, *arguments, **named):
    with pytest.raises(TritonliteError) as caught:
        launch(*arguments, **named)
    return caught.value.diagnostics


def warned(launch, *arguments, **named):
    with pytest.warns(TritonliteWarning) as caught:
        launch(*arguments, **named)
    (warning,) = [each for each in caught if each.category is TritonliteWarning]
    assert warning.filename == __file__
    return str(warning.message)


def test_an_access_out_of_bounds_names_line_program_and_element_and_changes_nothing(simulated):
    out = np.zeros(20)
    (found,) = raised(kernels.copy[(2,)], np.ones(32), out, 21, 1, 1)
    assert found.rule == "out-of-bounds" and found.python_line.file == kernels.__file__
    assert (
        "in program (1, 0, 0), tt.store reaches element 20 of out, which has 20 (at [4] in" in found.message
    )
    assert "tl.store(out + at * out_stride, values, at < n)" in str(found)
    assert not out.any() and simulated.launches[0].diagnostics == (found,)


def test_an_access_before_the_start_is_out_of_bounds():
    (found,) = raised(kernels.copy[(1,)], np.ones(4), np.zeros(4), 4, -1, 1)
    assert "element -1 of x" in found.message


@pytest.mark.parametrize(("view", "element"), [(np.s_[0, :3], 3), (np.s_[:, :2], 2)])
def test_an_access_beside_a_view_warns_and_goes_on(view, element):
    whole = np.zeros((2, 4))
    assert f"element {element} of out" in warned(kernels.copy[(1,)], np.ones(4), whole[view], 4, 1, 1)
    assert whole[0].all()


def test_a_read_only_array_is_not_written():
    out = np.frombuffer(bytes(32))
    (found,) = raised(kernels.copy[(1,)], np.ones(4), out, 4, 1, 1)
    assert found.rule == "read-only" and "out[0]" in found.message and not out.any()


def test_a_missing_wait_in_gluon_is_found_unless_allowed():
    x, out = np.ones(128, np.float32), np.zeros(128, np.float32)
    (found,) = raised(kernels.staged_copy[(1,)], x, out, False)
    assert found.rule == "read-before-wait" and "stage.load(layout)" in str(found)
    assert "async_load(stage" in str(found.notes[0])
    with tritonlite.simulate(allow=["read-before-wait"]):
        assert "read-before-wait" in warned(kernels.staged_copy[(1,)], x, out, False)
    kernels.staged_copy[(1,)](2 * x, out, True)
    assert (out == 2).all()


def test_programs_may_wait_for_later_ones_and_race_if_they_do_not():
    x, arrivals, out = np.zeros(3, np.int32), np.zeros(1, np.int32), np.zeros(3, np.int32)
    (found,) = raised(kernels.neighbour_sum[(3,)], x, arrivals, out, False)
    assert found.rule == "global-race" and "element 1 of x" in found.message
    assert found.message.count("in program") == 1
    kernels.neighbour_sum[(3,)](x, arrivals, out, True)
    assert out.tolist() == [2, 3, 1]


@pytest.mark.parametrize(
    ("stride", "column", "message"),
    [(36, 0, "a stride of 72 bytes"), (40, 4, "element 4 of a row, 8 bytes in")],
)
def test_tma_needs_aligned_strides_and_offsets(stride, column, message):
    x, out, context = np.ones((16, stride), np.float16), np.ones((16, 32), np.float16), contextvars.Context()
    context.run(triton.set_allocator, print)
    (found,) = context.run(raised, kernels.shift_described_tile[(1,)], x, out, stride, column)
    assert found.rule == "misaligned" and message in found.message


def test_a_false_hint_warns():
    out = np.zeros(1, np.int32)
    assert "tl.assume(n > 0)" in warned(kernels.hinted[(1,)], out, -1)
    assert "6 is said to be a multiple of 4" in warned(kernels.hinted[(1,)], out, 5)
    kernels.hinted[(1,)](out, 7)


def test_a_compiled_kernel_refuses_an_argument_that_it_was_not_specialized_for():
    out = np.zeros(8, np.int32)
    (found,) = raised(kernels.hinted.warmup(out, 3, grid=(1,))[(1, 1, 1)], out[1:], 3)
    assert "compiled for the address of out to be a multiple of 16" in found.message


def test_an_assertion_names_its_element():
    (found,) = raised(kernels.chatter[(1,)], np.array([1, 5], np.int32), debug=True)
    assert "assertion failed at element [1]: too big" in found.message


def test_a_kernel_too_large_for_the_target_is_also_tritons_own_error():
    a = np.zeros((64, 64), np.float16)
    with tritonlite.simulate("sm_86"), pytest.raises(TritonliteError) as caught:
        kernels.matmul[(1,)](a, a, a, 64, 64, 64, num_stages=8)
    assert isinstance(caught.value, triton.OutOfResources) and caught.value.limit == 101376
    assert "shared memory, and sm_86 allows a CTA 101376" in str(caught.value) and "def matmul" in str(
        caught.value
    )
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_grid_that_no_card_takes_is_refused():
    (found,) = raised(kernels.copy[(1, 65536)], np.ones(4), np.zeros(4), 4, 1, 1)
    assert found.rule == "too-large"


def rows(*last):
    x = np.zeros((2, 16), np.float32)
    x[1, : len(last)] = last
    return x, np.zeros_like(x)


def test_a_stored_nan_is_traced_past_those_that_were_dropped():
    x, out = rows(1, 1, 100)
    text = warned(kernels.softmax[(2,)], x, out, 12, False)
    pieces = [
        "in program (1, 0, 0), arith.divf makes a NaN from inf and inf",
        "return weights / tl.sum(weights)",
        "reached from here",
        "math.exp makes an infinity from 100",
        "nan is stored to out[1, 2]",
    ]
    assert [text.index(piece) for piece in pieces] == sorted(text.index(piece) for piece in pieces)
    assert np.isnan(out[1, 2]) and np.allclose(out[0, :12], 1 / 12)


def test_a_row_that_is_all_masked_is_traced_to_the_subtraction():
    text = warned(kernels.softmax[(2,)], *rows(), 0, True)
    assert "arith.subf makes a NaN from -inf and -inf" in text and "row -= tl.max(row)" in text


def test_an_overflow_in_a_narrowing_store_is_traced():
    text = warned(kernels.copy[(1,)], np.array([1, 7e4], np.float32), np.zeros(2, np.float16), 2, 1, 1)
    assert "makes an infinity from 70000" in text and "inf is stored to out[1]" in text


def test_what_is_not_finite_in_the_inputs_is_not_the_kernels_doing():
    x, out = rows(np.nan)
    kernels.softmax[(2,)](x, out, 12, True)
    assert np.isnan(out[1]).all()
    kernels.copy[(1,)](np.array([-np.inf]), stored := np.zeros(1), 1, 1, 1)
    assert stored[0] == -np.inf


def test_an_offset_that_wraps_explains_the_access_that_follows():
    x = np.zeros(2**31 + 1, np.bool_)  # its pages are never touched
    failure, wrap = raised(kernels.copy[(1,)], x, np.zeros(3, np.bool_), 3, 2**30, 1)
    assert "element -2147483648 of x" in failure.message and wrap.rule == "wrapped-offset"
    assert "2 * 1073741824 does not fit in 32 bits" in wrap.message and "x + at * x_stride" in str(wrap)


def test_a_wrap_in_a_masked_lane_or_in_a_hash_is_no_fault(simulated):
    kernels.copy[(1,)](np.zeros(2**30 + 1, np.bool_), np.zeros(2, np.bool_), 2, 2**30, 1)
    kernels.hashed_lookup[(1,)](np.arange(16), np.zeros(16, np.int64), 1000)
    assert [launch.diagnostics for launch in simulated.launches] == [(), ()]


def test_a_division_by_zero_counts_only_where_its_result_is_used():
    kernels.quotients[(1,)](np.array([1, 2, 3]), np.zeros(8, np.int64), 3)
    with pytest.warns(TritonliteWarning, match=r"(?s)division-by-zero.*12 // divisor"):
        kernels.quotients[(1,)](np.array([1, 0, 3]), np.zeros(8, np.int64), 3)


def test_what_would_abort_tritons_lowering_is_an_error_at_its_line():
    [failure] = raised(kernels.through_assembly[(1,)], np.zeros(256, np.int32))
    assert failure.rule == "asm-operands" and "tl.inline_asm_elementwise(" in str(failure)
