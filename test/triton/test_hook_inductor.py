"""The hook and `torch.compile`, on the CPU: keys, workers and Dynamo. test/gpu has the launches."""

import pytest

from support.hooking import run_script

pytest.importorskip("torch")

KERNEL = """
import triton, triton.language as tl
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.hints import DeviceProperties
triton_helpers.set_driver_to_gpu = lambda: None
@triton_heuristics.template(num_stages=3, num_warps=4,
    triton_meta={"signature": {"X": "*fp32"}, "constants": {}, "configs": [{}],
                 "device": DeviceProperties(type="cuda", index=0, multi_processor_count=132, cc=90, major=9, warp_size=32)},
    inductor_meta={"kernel_name": "fill", "grid_type": "FixedGrid", "fixed_grid": ["1", "1", "1"], "extra_launcher_args": []})
@triton.jit
def fill(X):
    tl.store(X + tl.arange(0, 64), 1.0)
"""


def test_a_graphs_key_follows_the_hook_in_any_thread_and_with_any_tag(tmp_path):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        hook.enable()  # before Inductor is imported
        import torch
        from torch._inductor.codecache import CacheBase, compiled_fx_graph_hash
        graph = torch.fx.symbolic_trace(lambda a: a + 1)

        def keys():
            torch.compiler.config.cache_key_tag = "release-7"
            return compiled_fx_graph_hash(graph, [], {}, [])[0], str(CacheBase.get_system())  # as vLLM takes it

        seen = []
        for switch in hook.enable, hook.disable, lambda: hook.enable(reorder=True), hook.enable:
            switch()
            seen.append(ThreadPoolExecutor(1).submit(keys).result())
        print(seen[0] == seen[3], [len(set(kind)) for kind in zip(*seen)])

        traced = torch.compile(lambda a: a + len(hook.choice("cse")), backend="eager", fullgraph=True)
        print(traced(torch.zeros(())).item() == len(hook.choice("cse")))
    """
    assert run_script(tmp_path, script).stdout == "True [3, 3]\nTrue\n"


def test_a_workers_kernels_and_failures_reach_the_main_process(tmp_path):
    script = f"""
        import warnings
        from torch._inductor.async_compile import AsyncCompile, CompiledTritonKernels
        from torch._inductor.triton_bundler import TritonBundler
        from torch._inductor.codecache import CacheBase
        AsyncCompile.wait_pool_ready()

        def in_a_worker(pipeline):
            hook.enable(pipeline)
            CompiledTritonKernels.cache_clear()
            CacheBase.get_system()
            autotuner, _ = AsyncCompile().triton("fill", {KERNEL!r} + "#" + pipeline.name).future.result()
            TritonBundler.begin_compile()
            TritonBundler.put_static_autotuner("key", autotuner)
            print(len(TritonBundler._static_autotuners), sorted(each["state"] for each in hook.summary()["kernels"]))
            TritonBundler.end_compile()

        in_a_worker(Stamp())
        in_a_worker(Boom())
        warnings.simplefilter("error", hook.HookWarning)
        try:
            in_a_worker(Boom())
        except Exception as error:
            print("no luck" in str(error))
    """
    done = run_script(tmp_path, script, TORCHINDUCTOR_COMPILE_THREADS="2")
    assert done.stdout == "1 ['rewritten']\n0 ['failed', 'rewritten']\nTrue\n"
