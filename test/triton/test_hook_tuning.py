"""The tuner, on a stand-in card: its launcher does a kernel's arithmetic in PyTorch, and its clock is a table."""

import json
import types

import pytest
import triton
from triton.runtime import driver
from triton.tools.tensor_descriptor import TensorDescriptor

from support.hooked_kernels import accumulate, copy_tile, gemm, widen
from support.hooking import forget_kernels, fresh_hook
from support.real_triton import HOPPER
from tritonlite import hook, parse
from tritonlite.hook import ledger, rewriting
from tritonlite.hook.tuning import card, reach, sandbox, search, store
from tritonlite.hook.tuning.launch import TunedLaunch

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)


class StandIn:
    def __init__(self):
        self.launches, self.timed, self.capturing = [], 0, False
        self.us = lambda warps, stages: 10 + abs(stages - 2) + 3 * (warps != 8)
        self.spoil = lambda warps, stages, product: product

    def launcher(self, source, metadata):
        def launch(x, y, z, stream, function, packed, _metadata, _enter, _exit, w, tokens, c, *rest):
            assert function == metadata.hash and packed[0] == metadata.num_warps
            self.launches.append(counts := (metadata.num_warps, metadata.num_stages))
            product = self.spoil(*counts, w.float() @ tokens.float().T)
            if product is not None:
                c.copy_(product) if source.name == "gemm" else c.add_(product)

        launch.hash = self.loading = metadata.hash
        return launch

    def microseconds(self, launches, prepare):
        self.timed += len(launches)
        return [(prepare(), launch(), self.us(*self.launches[-1]))[-1] for launch in launches]


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("candidates")


@pytest.fixture
def gpu(fresh_hook, monkeypatch, tmp_path, shared_cache):  # noqa: F811
    gpu = StandIn()
    monkeypatch.setenv("TRITON_CACHE_DIR", str(shared_cache))
    monkeypatch.setenv("TRITONLITE_TUNE_STORE", str(tmp_path / "store.json"))
    driver.active.launcher_cls = gpu.launcher
    driver.active.utils = types.SimpleNamespace(
        load_binary=lambda *_: (1, gpu.loading, 0, 0, 1024),
        unload_module=lambda _: None,
        get_device_properties=lambda _: {"max_shared_mem": 232448},
    )
    answers = {"name": lambda: "stand-in", "is_capturing": lambda: gpu.capturing, "current_stream": lambda: 0}
    for name, answer in (answers | {"free_bytes": lambda: 1 << 30, "microseconds": gpu.microseconds}).items():
        monkeypatch.setattr(card, name, answer)
    monkeypatch.setattr(search, "_WARPS", (4, 8))
    monkeypatch.setattr(search, "_STAGES", (2,))
    monkeypatch.setattr(search, "LEVELS", ("all",))
    monkeypatch.setattr(rewriting, "ttir_variants", lambda *_, **__: iter(()))
    monkeypatch.setattr(ledger, "_entries", [])
    hook.enable(tune=True)
    return gpu


def operands(k=256):
    generator = torch.Generator().manual_seed(k)
    w = torch.randint(-128, 128, (64, k), dtype=torch.int8, generator=generator)
    x = torch.randn(16, k, generator=generator).bfloat16()
    return w, x, w.float() @ x.float().T


def multiply(k=256, **options):
    w, x, product = operands(k)
    gemm[(1,)](w, x, out := torch.zeros(64, 16), k, **options)
    return out, product


def tunings():
    return [tuning for kernel in hook.summary()["kernels"] for tuning in kernel["tuning"]]


def test_the_fastest_is_launched_and_a_second_process_times_nothing(gpu, capsys):
    assert torch.equal(*multiply()) and gpu.launches[-1] == (8, 2)
    (tuning,) = tunings()
    assert (tuning["source"], tuning["stock_us"], tuning["chosen_us"]) == ("timed", 14, 10)
    assert "14.0 -> 10.0 us (1.40x)" in capsys.readouterr().err and len(hook.summary()["kernels"]) == 1
    assert json.loads(store.path().read_text())["version"] == 1

    forget_kernels()
    gpu.timed, gpu.launches, gpu.capturing = 0, [], True
    assert torch.equal(*multiply()) and torch.equal(*multiply(k=208))
    assert (gpu.timed, gpu.launches) == (0, [(8, 2)] * 2)
    hook.enable()
    assert torch.equal(*multiply()) and gpu.launches[-1] == (4, 3)


def test_another_class_of_shapes_or_another_card_is_tuned_anew(gpu, monkeypatch):
    multiply()
    gpu.us = lambda warps, stages: 10 - 5 * ((warps, stages) == (4, 4))
    multiply(k=1024), multiply()
    assert gpu.launches[-2:] == [(4, 4), (8, 2)]
    forget_kernels()
    monkeypatch.setattr(card, "name", lambda: "another")
    multiply()
    assert gpu.launches[-1] == (4, 4)


@pytest.mark.parametrize("how", ["in place", "atomically"])
def test_an_update_is_applied_once(gpu, how):
    w, x, product = operands()
    whole = torch.ones(3, 64, 16)
    accumulate[(1,)](w, x, whole[1], 256, how)
    assert gpu.timed and torch.equal(whole[1], 1 + product) and (whole[::2] == 1).all()


def last_bit(product):
    product.view(torch.int32)[3, 5] += 1
    return product


@pytest.mark.parametrize(
    ("fault", "reorder", "trusted"),
    [
        (last_bit, False, False),
        (last_bit, True, True),
        (lambda product: product * 1.05, True, False),
        (lambda product: product.index_fill(0, torch.tensor([7]), float("nan")), True, False),
        (lambda product: None, True, False),
    ],
)
def test_a_candidate_must_give_stocks_results(gpu, fault, reorder, trusted):
    hook.enable(tune=True, reorder=reorder)
    gpu.spoil = lambda warps, stages, product: fault(product) if warps == 8 else product
    w, x, product = operands()
    gemm[(1,)](w, x, product.clone(), 256)  # a candidate that writes nothing would leave the right answer
    assert gpu.launches[-1] == ((8, 2) if trusted else (4, 2))


def test_atomics_are_held_to_stocks_own_spread(gpu):
    gpu.spoil = lambda warps, stages, product: (
        product * (1 + torch.randn(64, 16) * (1e-3 if warps == 8 else 1e-6))
    )
    accumulate[(1,)](*operands()[:2], torch.ones(64, 16), 256, "atomically")
    assert gpu.launches[-1] == (4, 2)


def test_without_reorder_equal_outputs_do_not_excuse_another_order_of_sums(gpu):
    accumulate[(1,)](*operands()[:2], torch.ones(64, 16), 256, "less its column sums", num_warps=2)
    assert gpu.launches[-1] == (2, 2)
    assert any("another order" in (trial["rejected"] or "") for trial in tunings()[0]["trials"])


@pytest.mark.parametrize(("how", "why"), [("through an address", "addresses"), ("behind a lock", "wait")])
def test_a_kernel_that_cannot_be_run_again_is_launched_once(gpu, how, why):
    accumulate[(1,)](*operands()[:2], torch.ones(64, 16), 256, how)
    assert len(gpu.launches) == 1 and why in tunings()[0]["why"]


def test_it_waits_for_the_end_of_a_capture_and_for_data_that_tells_candidates_apart(gpu):
    gpu.capturing = True
    multiply()
    assert gpu.launches == [(4, 3)]
    gpu.capturing = False
    w, x, _ = operands()
    gemm[(1,)](w, x * 0, torch.zeros(64, 16), 256)
    assert not gpu.timed and not store.path().exists()
    multiply()
    assert gpu.launches[-1] == (8, 2)


@pytest.mark.parametrize("budget", ["0", "0.000001"])
def test_the_budget_ends_the_search(gpu, budget, monkeypatch):
    monkeypatch.setenv("TRITONLITE_TUNE_SECONDS", budget)
    assert torch.equal(*multiply())
    assert set(gpu.launches) == {(4, 3)} and bool(gpu.timed) == (budget != "0")


def test_only_the_config_that_the_autotuner_picks_is_tuned(gpu):
    def bench(call, quantiles):
        call()
        return [gpu.launches[-1][1]] * 3

    configs = [triton.Config({}, num_stages=stages) for stages in (3, 4)]
    triton.autotune(configs, key=[], do_bench=bench)(gemm)[(1,)](*operands()[:2], torch.zeros(64, 16), 256)
    assert gpu.launches[:2] == [(4, 3), (4, 4)] and len(tunings()) == 1


def test_a_pipeline_chosen_by_hand_and_a_kernel_with_no_dot_are_not_tuned(gpu):
    multiply(ir_override=hook.choice("optimize"))
    assert len(gpu.launches) == 1
    kernel = widen.warmup(torch.int8, torch.bfloat16, grid=(1,))
    assert type(kernel) is triton.compiler.CompiledKernel


def test_a_descriptor_is_pointed_at_the_copy(gpu):
    signature = dict.fromkeys(["source", "target"], "tensordesc<fp16[64, 64]>")
    kernel = triton.compile(triton.compiler.ASTSource(copy_tile, signature), HOPPER)
    given = tuple(TensorDescriptor.from_tensor(torch.ones(64, 64).half(), [64, 64]) for _ in signature)
    touched = reach.reach_of(parse(kernel.asm["ttir"]))
    source, target = sandbox.Sandbox(
        TunedLaunch((1, 1, 1), 0, given), tuple(signature.values()), touched, False
    ).launch.arguments
    assert source.base is given[0].base and target.base.data_ptr() != given[1].base.data_ptr()
