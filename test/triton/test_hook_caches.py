"""No cache serves a kernel of other settings, or a failure."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import triton
import triton.language as tl
from triton.runtime.jit import MockTensor

from support.hooked_kernels import Boom, Stamp, widen
from support.hooking import forget_kernels, fresh_hook, run_script, warmed
from tritonlite import hook
from tritonlite.hook import rewriting
from tritonlite.hook.autotuning import distinct_without_pipelines

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)
ARGUMENTS = MockTensor(tl.int8), MockTensor(tl.bfloat16)


def is_stamped():
    return "stamped" in warmed().asm["ttgir"]


def switch(on):
    hook.enable(Stamp()) if on else hook.disable()


def test_a_passing_failure_is_not_cached(monkeypatch):
    hook.enable(Stamp())
    with monkeypatch.context() as patch, pytest.warns(hook.HookWarning):
        patch.setattr(rewriting, "optimize_inside_triton", lambda *_: open("/no/such/file"))  # noqa: SIM115
        assert not is_stamped()
    forget_kernels()
    assert is_stamped()


def test_a_failure_is_fatal_every_time():
    hook.enable(Boom())
    for warps in 4, 4, 8:
        with pytest.raises(hook.HookWarning, match="no luck"):
            warmed(num_warps=warps)


@pytest.mark.parametrize("on", [True, False])
def test_a_queued_compile_keeps_the_settings_of_its_key(on):
    switch(True), switch(on)
    busy = threading.Event()
    with ThreadPoolExecutor(1) as pool, triton.AsyncCompileMode(pool):
        pool.submit(busy.wait, 60)
        warmed()
        switch(not on)
        busy.set()
    assert is_stamped() != on
    switch(on)
    assert is_stamped() == on


def test_so_does_one_that_was_queued_before_the_hook_was_first_enabled(tmp_path):
    script = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        busy = threading.Event()
        with ThreadPoolExecutor(1) as pool, triton.AsyncCompileMode(pool):
            pool.submit(busy.wait, 60)
            widened()
            hook.enable(Stamp())
            busy.set()
        hook.disable()
        print("stamped" in widened().asm["ttgir"])
    """
    assert run_script(tmp_path, script).stdout == "False\n"


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("preloaded", [True, False])
def test_preload_files_a_kernel_under_the_settings_that_compiled_it(recorded, preloaded, monkeypatch):
    data = []
    switch(True), switch(recorded)
    monkeypatch.setattr(
        triton.knobs.runtime,
        "jit_post_compile_hook",
        lambda **told: data.append(told["compile"]["specialization_data"]),
    )
    warmed()
    forget_kernels()
    switch(preloaded)
    assert widen.preload(data[0]) is warmed() and is_stamped() == preloaded
    switch(not preloaded)
    assert is_stamped() != preloaded


def test_the_autotuners_stored_results_follow_a_passs_options():
    hook.enable(None)
    for words in ("a", "b"), ("b", "c"):
        timed = []
        configs = hook.configs([triton.Config({})], [Stamp(word) for word in words])
        bench = lambda call, quantiles, timed=timed: [timed.append(1) or len(timed)] * 3  # noqa: E731
        tuned = triton.autotune(configs, key=[], cache_results=True, do_bench=bench)(widen)
        kernel = tuned.run(*ARGUMENTS, grid=(1,), warmup=True)
        assert len(timed) == 2 and f'test.stamp = "{words[0]}"' in kernel.asm["ttgir"]


def test_inductor_gets_one_of_the_configs_that_differ_only_in_pipeline():
    base = [triton.Config({"B": 1}), triton.Config({"B": 2})]
    assert distinct_without_pipelines([*hook.configs(base, ["cse", "dce"]), *base]) == [0, 2, 4, 5]


def test_configs_and_choices_work_in_another_process(monkeypatch):
    hook.enable(None)
    pickled, tag = (
        pickle.dumps(hook.configs([triton.Config({}, num_warps=2)], [Stamp()])),
        hook.choice("fast-convert"),
    )
    monkeypatch.setattr(hook.settings, "_choices", {})
    (config,) = pickle.loads(pickled)
    assert "stamped" in warmed(**config.all_kwargs()).asm["ttgir"] and str(config).endswith("pipeline: stamp")
    assert "inline_asm" in warmed(ir_override=tag).asm["ttgir"]
