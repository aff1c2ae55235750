"""Real Triton compiles the scheduled loops through the hook, and ptxas keeps their overlap."""

import contextvars
from dataclasses import replace

import numpy as np
import pytest
import triton

from support.hooked_kernels import attention_with_state
from support.hooking import fresh_hook, kept
from tritonlite import hook, simulate
from tritonlite.hook import lowering, resources
from tritonlite.tools.bench_hopper.build import build
from tritonlite.tools.bench_hopper.problems import Config, Contender, HopperProblem
from tritonlite.tools.sass_hazards import disassemble, hazards

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)


def compiled(kernel, config, pipeline):
    hook.enable(None)
    return build(HopperProblem(kernel, "", 1024, 1024, config.bk, ()), Contender(config, pipeline))


@pytest.mark.parametrize(
    ("name", "config", "pipeline", "waits_for_one"),
    [
        ("attention", Config(128, 64, 128, 8, 3), "optimize", 2),
        ("block_scaled", Config(128, 128, 128, 8, 4, tma=False), "merge-scales,specialize-warps", 0),
    ],
)
def test_no_spill_no_hazard_and_no_serialized_dot(name, config, pipeline, waits_for_one):
    kernel = compiled(name, config, pipeline)
    sass, used = disassemble(kernel.asm["cubin"]), kept(kernel)["resources"]
    assert (used["stack_bytes"], used["serialized"], kernel.metadata.num_warps) == (0, False, 12)
    assert "USETMAXREG" in sass and sass.count("gsb0, 0x1") == waits_for_one and not hazards(sass)


@pytest.mark.parametrize(("columns", "ctas"), [(128, 2), (256, 1)])
def test_two_ctas_share_an_sm_only_if_a_thread_starts_with_the_registers_of_a_wgmma(columns, ctas):
    hook.enable(None)
    problem = HopperProblem("gemm", "int8", 1024, 1024, 1024, ())
    kernel = build(problem, Contender(Config(64, columns, 64, 4, 3), "specialize-warps"))
    assert (kernel.metadata.num_warps, kept(kernel)["resources"]["resident_ctas"]) == (8, ctas)


def test_partitions_that_spill_give_way_to_the_other_rewrites(monkeypatch):
    def resources_of(*arguments, **named):
        used = resources.resources_of(*arguments, **named)
        return replace(used, loop_spills=30 * (used.warps == 8), main_loop=None)

    monkeypatch.setattr(lowering, "resources_of", resources_of)
    kernel = compiled("attention", Config(64, 64, 64, 4, 3), "optimize{schedule=overlap}")
    assert (kept(kernel)["name"], kernel.metadata.num_warps) == ("rewrites=all,schedule=none", 4)


NEED_EACH_OTHER = [
    "in place",
    "two arguments",
    "stored twice",
    "projected",
    "shared rows",
    "by address",
    "in a loop",
    "release",
]


@pytest.mark.parametrize("how", [*NEED_EACH_OTHER, "own rows", "only read", "relaxed"])
def test_warpgroups_part_only_if_they_stay_out_of_each_others_memory(how):
    def launched():
        inputs = np.random.default_rng(0).standard_normal((4, 128 * 128)).astype(np.float16)
        out, state = np.zeros((2, 192 * 128), np.float32), inputs[3]
        kernel = attention_with_state[(1,)](
            *inputs[:3], out[0], state, state, out[1], 64, how, num_warps=8, num_stages=2
        )
        return kernel.metadata.num_warps, out.tobytes(), state.tobytes()

    def stock_and_hooked():
        triton.set_allocator(print)
        with simulate(target="sm_90"):
            stock = launched()
            hook.enable()
            return stock, launched()

    (_, *stock), hooked = contextvars.copy_context().run(stock_and_hooked)
    assert hooked == (8 if how in NEED_EACH_OTHER else 12, *stock)
