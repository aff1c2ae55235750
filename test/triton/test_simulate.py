"""Launches under `tritonlite.simulate`: what they take and compute, and what they leave behind."""

from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import triton
from triton.runtime import driver
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

import tritonlite
from support import simulated_kernels as kernels
from tritonlite import TritonliteError, TritonliteWarning, hook
from tritonlite.hook.simulation import progress

pytestmark = pytest.mark.filterwarnings("error::tritonlite.TritonliteWarning")


@pytest.fixture
def simulated():
    with tritonlite.simulate() as simulation:
        yield simulation


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def operands(k=128):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((128, k), (k, 128)))
    return a, b, np.zeros((128, 128), np.float32)


@pytest.mark.parametrize(
    ("target", "instruction"), [("sm_80", "tt.dot"), ("sm_90", "warp_group_dot"), ("sm_100", "tc_gen5_mma")]
)
def test_a_pipelined_matmul_runs_as_compiled_for_the_target(target, instruction):
    a, b, c = operands()
    with tritonlite.simulate(target) as simulation:
        compiled = kernels.matmul[(1,)](a, b, c, 128, 128, 32)
    assert (c == a.astype(np.float32) @ b).all()
    (kernel,), (launch,) = simulation.kernels, simulation.launches
    assert kernel.compiled is compiled and launch.kernel is kernel and launch.grid == (1, 1, 1)
    assert instruction in kernel.ttgir and "async_copy" in kernel.ttgir
    assert kernel.check() == [] and "@matmul" in kernel.report() and compiled.n_regs > 16
    with open(kernel.path) as file:
        assert file.read() == kernel.ttgir


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.uint16, np.int64, np.float64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_an_array_of_any_type_is_written_in_place(simulated, dtype):
    x, out = (np.arange(20) % 7).astype(dtype), np.ones(24, dtype)
    kernels.copy[(2,)](x, out, 20, 1, 1)
    assert out.tobytes() == x.tobytes() + np.ones(4, dtype).tobytes()


def test_views_keep_their_strides(simulated):
    x, out = np.arange(40), np.zeros((20, 3), np.int64)
    kernels.copy[(2,)](x[::-2], out[:, 1], 20, -2, 3)
    assert (out[:, 1] == x[::-2]).all() and not out[:, ::2].any()
    kernels.copy[(2,)](np.broadcast_to(x[5], 20), out[:, 0], 20, 0, 3)
    assert (out[:, 0] == 5).all()


def test_arguments_that_overlap_are_one_memory(simulated):
    x, out = np.zeros(16, np.int64), np.zeros(3, np.int64)
    kernels.store_then_load[(1,)](x, x[4:], out)
    assert out.tolist() == [7, 32, x.ctypes.data] and x[4] == 7


def test_tensors_of_pytorch_with_views_and_other_types(simulated, torch):
    x, out = torch.arange(40).bfloat16().view(20, 2), torch.zeros(3, 20, dtype=torch.bfloat16)
    kernels.copy[(2,)](x.T[1], out[2], 20, 2, 1)
    assert torch.equal(out[2], x[:, 1]) and not out[:2].any()
    words, copied = torch.full((4,), -1, dtype=torch.int16), np.zeros(4, np.uint16)
    kernels.copy[(1,)](triton.reinterpret(words, triton.language.uint16), copied, 4, 1, 1)
    assert (copied == 65535).all()
    shared, out = np.zeros(16, np.int64), torch.zeros(3, dtype=torch.int64)
    kernels.store_then_load[(1,)](torch.from_numpy(shared[:8]), torch.from_numpy(shared[4:]), out)
    assert out[0] == 7 and shared[4] == 7
    with pytest.raises(ValueError, match="x is on meta"):
        kernels.copy[(1,)](words.long().to("meta"), out, 3, 1, 1)


def test_a_table_of_pointers_reaches_tensors_that_are_no_arguments(simulated, torch):
    rows, out = [torch.full((4,), 1.0), torch.full((8,), 2.0)[4:]], torch.zeros(2)
    kernels.sum_through_table[(2,)](torch.tensor([row.data_ptr() for row in rows]), out)
    assert out.tolist() == [4, 8] and rows[1].tolist() == [0, 2, 2, 2]


def test_a_table_of_pointers_reaches_exposed_arrays(simulated):
    row, out = np.ones(4, np.float32), np.zeros(1, np.float32)
    with pytest.raises(TritonliteError, match=f"{row.ctypes.data:#x}, which is in no tensor"):
        kernels.sum_through_table[(1,)](np.array([row.ctypes.data]), out)
    simulated.expose(row=row)
    kernels.sum_through_table[(1,)](np.array([row.ctypes.data]), out)
    assert out[0] == 4 and row.tolist() == [0, 1, 1, 1]


def test_every_kind_of_argument(simulated):
    out, pair = np.zeros(8), namedtuple("Pair", "x numbers")(np.full(1, 3.0), (5, 1))
    grid = lambda named: (1, named["SHIFT"], named["out"].size // 4)  # noqa: E731
    kernels.every_argument[grid](out, pair, None, 1, -(2**40), 2**63, 0.1, 1.00779, flag=True, SHIFT=3)
    assert out.tolist() == [16, 4, -(2**40), 2**63, np.float32(0.1), 1, 1, 132]


@pytest.mark.parametrize("limit", [np.inf, -np.inf, np.nan, 1e39])
def test_a_float_argument_need_not_be_finite(simulated, limit):
    out = np.zeros(1, np.int32)
    kernels.is_positive[(1,)](out, limit)
    assert out[0] == (limit > 0)


def test_an_empty_launch_does_nothing(simulated):
    kernels.copy[(0,)](np.zeros(0), np.zeros(0), 0, 1, 1)
    kernels.copy[(1,)](np.zeros(0), np.zeros(0), 0, 1, 1)
    assert [launch.diagnostics for launch in simulated.launches] == [(), ()]


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_host_descriptors_pad_and_clip(target):
    x, out = np.arange(16 * 32, dtype=np.float16).reshape(16, 32), np.zeros((16, 64), np.float16)
    with tritonlite.simulate(target):
        source = TensorDescriptor.from_tensor(x, [16, 32], "nan")
        kernels.shift_tile[(1,)](source, TensorDescriptor(out, [12, 24], [64, 1], [16, 32]))
    assert (out[:8, :24] == x[8:, :24]).all() and np.isnan(out[8:12, :24]).all()
    assert not out[12:].any() and not out[:, 24:].any()


def test_descriptors_made_in_the_kernel_need_an_allocator_as_on_the_card(simulated):
    x, out = np.ones((16, 32), np.float16), np.ones((16, 32), np.float16)

    def launch():
        with pytest.raises(RuntimeError, match="no allocator was set"):
            kernels.shift_described_tile[(1,)](x, out, 32, 0)
        triton.set_allocator(lambda *_: pytest.fail("it would allocate on a card"))
        kernels.shift_described_tile[(1,)](x, out, 32, 0)

    with ThreadPoolExecutor() as pool:  # a thread has an allocator of its own
        pool.submit(launch).result()
    assert out[:8].all() and not out[8:].any()


def test_an_object_with_a_data_ptr_stands_for_the_array_that_it_holds(simulated):
    x, out = np.arange(4), np.zeros(4, np.int64)
    wrapper = SimpleNamespace(array=out, dtype=triton.language.int64, data_ptr=lambda: out.ctypes.data)
    kernels.copy[(1,)](x, wrapper, 4, 1, 1)
    assert (out == x).all()


@pytest.mark.parametrize("dtype", [">f4", np.complex64, object])
def test_an_array_of_a_type_that_triton_lacks_is_refused(simulated, dtype):
    with pytest.raises(TypeError, match="Triton has no type for an array of"):
        kernels.copy[(1,)](np.zeros(4, dtype), np.zeros(4), 4, 1, 1)


def test_cuda_tensors_are_the_cpus_on_request(torch):
    with tritonlite.simulate(redirect_cuda=True):
        x, out = torch.arange(4, device="cuda"), torch.zeros(4).long().to("cuda:0").cuda()
        kernels.copy[(1,)](x, out, 4, 1, 1)
        assert out.is_cuda
    assert out.tolist() == [0, 1, 2, 3] and not out.is_cuda


def test_a_refused_cuda_tensor_names_the_option():
    with pytest.raises(AssertionError, match="redirect_cuda=True"), tritonlite.simulate():
        raise AssertionError("Torch not compiled with CUDA enabled")


def test_a_compiled_kernel_launches_by_itself(simulated):
    x, out = np.arange(8), np.zeros(8, np.int64)
    compiled = kernels.copy.warmup(x, out, 8, 1, 1, grid=(1,))
    assert not out.any()
    compiled[(1, 1, 1)](x, out, 8, 1, 1)
    assert (out == x).all()


def test_device_print_prints_each_element_once(simulated, capsys):
    kernels.chatter[(1,)](np.array([-1, 3], np.int32), debug=True)
    assert capsys.readouterr().out.splitlines() == [
        "pid (0, 0, 0) hello",
        "pid (0, 0, 0) idx (0) both: (operand 0) -1",
        "pid (0, 0, 0) idx (1) both: (operand 0) 3",
        "pid (0, 0, 0) idx (0) both: (operand 1) -0.250000",
        "pid (0, 0, 0) idx (1) both: (operand 1) 0.750000",
        "pid (0, 0, 0) idx () bits: 0x00000003",
    ]


def tuned(*blocks, even=lambda named: named["n"] % named["BLOCK"] == 0, **options):
    configs = [triton.Config({"BLOCK": block}) for block in blocks]
    return triton.autotune(configs, ["n"], **options)(triton.heuristics({"EVEN": even})(kernels.add_one))


def cover(named):
    return (triton.cdiv(named["n"], named["BLOCK"]),)


@pytest.mark.parametrize(("choice", "block", "launches"), [("first", 16, 1), (2, 32, 1), ("all", 16, 3)])
def test_an_autotuned_kernel_updates_in_place_once(choice, block, launches):
    kernel, x = tuned(1, 16, 32), np.zeros(48, np.float32)
    with tritonlite.simulate(autotune=choice) as simulation:
        kernel[cover](x, 48)
    assert (x == 1).all() and len(simulation.launches) == launches
    assert kernel.best_config.kwargs == {"BLOCK": block} and kernel.cache == {}


def test_an_autotuner_prunes_and_resets_as_on_the_card(simulated):
    prune = {"early_config_prune": lambda configs, *_, **__: configs[1:]}
    kernel, x = tuned(16, 32, prune_configs_by=prune, reset_to_zero=["x"]), np.full(48, 5, np.float32)
    kernel[cover](x, 48)
    kernel[cover](x, 48)
    assert (x == 2).all() and kernel.best_config.kwargs == {"BLOCK": 32}


def test_all_configs_show_a_fault_that_only_one_has():
    kernel, x = tuned(16, 32, even=lambda named: named["n"] % 16 == 0), np.zeros(48, np.float32)
    with tritonlite.simulate(autotune="all"):
        with pytest.raises(TritonliteError, match=r"(?s)element 48 of x.*the config is BLOCK: 32"):
            kernel[cover](x, 48)
        assert not x.any()
        with pytest.warns(
            TritonliteWarning, match=r"(?s)disagree on x\[16\].*0 with BLOCK: 16.*1 with BLOCK: 32"
        ):
            kernel[(1,)](x, 48)


def test_triton_is_as_it_was_outside_the_block():
    def state():
        kinds = JITFunction, triton.runtime.Autotuner, triton.compiler.CompiledKernel, TensorDescriptor
        return [dict(vars(each)) for each in (driver, *kinds)]

    before, x = state(), np.zeros(4)
    with pytest.raises(TritonliteError), tritonlite.simulate("sm_80"):
        with tritonlite.simulate("sm_100"):
            assert driver.active.get_current_target().arch == 100
        assert driver.active.get_current_target().arch == 80
        kernels.copy[(1,)](x, x, 5, 1, 1)
    assert state() == before and 0 not in kernels.copy.device_caches


def test_pytorch_answers_for_the_target_only_inside(torch):
    stock = torch.cuda.get_device_capability
    with tritonlite.simulate("sm_100", sms=3):
        assert torch.cuda.get_device_capability() == (10, 0)
        assert torch.cuda.get_device_properties("cuda").multi_processor_count == 3
        assert driver.active.get_active_torch_device() == torch.device("cpu")
        with pytest.raises(RuntimeError, match="cannot time a kernel"):
            triton.testing.do_bench(lambda: None)
    assert torch.cuda.get_device_capability is stock


def test_it_runs_what_the_hook_made(simulated):
    a, b, c = operands()
    hook.enable("wgmma-subtile{k=16}", tune=True)
    try:
        hooked = kernels.matmul[(1,)](a, b, c, 128, 128, 32)
    finally:
        hook.disable()
    assert hasattr(hooked.metadata, "tritonlite") and (c == a.astype(np.float32) @ b).all()
    assert kernels.matmul[(1,)](a, b, c, 128, 128, 32) is not hooked


def test_a_long_launch_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_SECONDS", 0)
    x = np.zeros(1600)
    for shown in (True, False):
        with tritonlite.simulate(progress=shown):
            kernels.copy[(100,)](x, x.copy(), 1600, 1, 1)
        assert (" of 100 after " in capsys.readouterr().err) == shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "gfx942"}, "the known ones are sm_80"),
        ({"autotune": "best"}, "takes 'first', 'all' or the index"),
        ({"allow": ["out-of-bound"]}, "did you mean 'out-of-bounds'"),
        ({"sms": 0}, "at least one SM"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tritonlite.simulate(**options)
