"""Where a simulation enters Triton. All of it is put back when the last open block ends.

The hook wraps other functions than these, so either may be turned on or off inside the other.
"""

from __future__ import annotations

import importlib
import operator
import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager
from threading import RLock, get_ident
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from tritonlite.execute.host.arrays import NumpyTensor
from tritonlite.hook.simulation.device import SimulatedDriver
from tritonlite.hook.simulation.guard import guarded
from tritonlite.hook.simulation.tensors import for_triton
from tritonlite.imports import after_import
from tritonlite.release import Release

if TYPE_CHECKING:
    from tritonlite.hook.simulation.session import Simulation

_DESCRIPTOR_MODULES = ("triton.tools.tensor_descriptor", "triton.experimental.gluon.nvidia.hopper")
_FIRST_TARGET_STICKS = (
    "Triton 3.6 converts e5m2 as the first target of a process does. Simulate sm_80 and sm_86 before "
    "the later targets, or in a process of their own"
)
_open: list[tuple[int, Simulation]] = []
"""Each with the thread that opened it."""
_undo = ExitStack()
_CHANGING = RLock()


def _current() -> Simulation:
    """A thread with no block of its own, such as a worker that compiles, takes the latest."""
    own = [simulation for thread, simulation in _open if thread == get_ident()]
    return own[-1] if own else _open[-1][1]


_DRIVER = SimulatedDriver(lambda: _current().card)


@contextmanager
def entered(simulation: Simulation) -> Generator[None]:
    _require_usable_triton()
    own = get_ident(), simulation
    try:
        with _CHANGING:
            _open.append(own)
            if len(_open) == 1:
                _install()
        yield
    finally:
        with _CHANGING:
            _open[:] = [other for other in _open if other is not own]
            if not _open:
                _undo.close()


def _require_usable_triton() -> None:
    try:
        triton = importlib.import_module("triton")
    except ImportError as error:
        raise ImportError("tritonlite.simulate needs Triton: pip install 'triton>=3.6'") from error
    Release.named(triton.__version__)
    if not hasattr(importlib.import_module("triton.runtime.jit"), "compute_cache_key"):
        raise ImportError(f"tritonlite.simulate needs Triton 3.6 or later, not {triton.__version__}")
    if triton.knobs.runtime.interpret:
        raise RuntimeError(
            "unset TRITON_INTERPRET: with it, Triton compiles nothing for tritonlite to simulate"
        )


def _replace(owner: object, name: str, new: object) -> None:
    _undo.enter_context(patch.object(owner, name, new))


def _install() -> None:
    jit, autotuner = (importlib.import_module(f"triton.runtime.{name}") for name in ("jit", "autotuner"))
    compiled_type = importlib.import_module("triton.compiler.compiler").CompiledKernel
    _replace(importlib.import_module("triton.runtime.driver").driver, "_active", _DRIVER)
    _replace(jit.JITFunction, "run", _taking_arrays(_explaining(_through_python(jit.JITFunction.run))))
    _replace(autotuner.Autotuner, "run", _taking_arrays(_run_autotuned))
    _replace(autotuner.Heuristics, "run", _taking_arrays(autotuner.Heuristics.run))
    for kind in (jit.KernelInterface, autotuner.Autotuner):
        _replace(kind, "__getitem__", _with_grid)
    backend = importlib.import_module("triton.backends.nvidia.compiler").CUDABackend
    _replace(backend, "make_llir", guarded(backend.make_llir))
    _replace(compiled_type, "_init_handles", _load)
    _replace(compiled_type, "run", property(_Launcher))
    for module in map(importlib.import_module, _DESCRIPTOR_MODULES):
        for name in ("TensorDescriptor", "TensorDescriptorIm2Col"):
            if kind := getattr(module, name, None):
                _replace(kind, "from_tensor", staticmethod(_taking_arrays(kind.from_tensor)))
                _replace(kind, "__post_init__", _describing_arrays(kind.__post_init__))
    if "torch" in sys.modules:
        _answer_for_torch()
    else:
        after_import("torch", _answer_for_torch_if_open)


def _answer_for_torch() -> None:
    for name, answer in _DRIVER.torch_queries().items():
        _replace(sys.modules["torch"].cuda, name, answer)


def _answer_for_torch_if_open() -> None:
    with _CHANGING:
        if _open:
            _answer_for_torch()


def _taking_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        return function(*for_triton(arguments), **{name: for_triton(value) for name, value in named.items()})

    return wrapper


def _through_python(stock_run: Callable[..., Any]) -> Callable[..., Any]:
    """fbtriton's `c_cache` launches from C, and knows no devices."""

    def run(function: Any, /, *arguments: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        with patch.object(function, "c_cache", False) if getattr(function, "c_cache", False) else ExitStack():
            return stock_run(function, *arguments, **named)

    return run


def _explaining(stock_run: Callable[..., Any]) -> Callable[..., Any]:
    def run(function: Any, /, *arguments: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        try:
            return stock_run(function, *arguments, **named)
        except importlib.import_module("triton.runtime.errors").PTXASError as failure:
            if "e5m2x2' requires" in str(failure):
                failure.add_note(_FIRST_TARGET_STICKS)
            raise

    return run


def _with_grid(function: Any, grid: Any) -> Callable[..., Any]:
    def launch(*arguments: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        return function.run(*arguments, grid=grid, warmup=False, **named)

    return launch


def _run_autotuned(autotuner: Any, /, *arguments: Any, **named: Any) -> Any:
    __tracebackhide__ = True
    return _current().configs.run(autotuner, arguments, named)


def _describing_arrays(stock_validate: Callable[[Any], None]) -> Callable[[Any], None]:
    def validate(descriptor: Any) -> None:
        base, padding = for_triton(descriptor.base), descriptor.padding
        descriptor.base = base
        if isinstance(base, NumpyTensor) and padding == "nan" and base.is_floating_point():
            descriptor.padding = "zero"  # Triton would ask the dtype what only PyTorch's can answer
        stock_validate(descriptor)
        descriptor.padding = padding

    return validate


def _load(compiled: Any) -> None:
    """`module` stays None, so that a real driver still loads the kernel, and has nothing to unload."""
    __tracebackhide__ = True
    resources = _current().load(compiled).resources
    compiled.n_regs, compiled.n_spills = resources.registers, resources.stack_bytes // 4


class _Launcher:
    is_simulated = True

    def __init__(self, compiled: Any) -> None:
        __tracebackhide__ = True
        self._compiled = compiled
        _load(compiled)

    def __call__(self, x: int, y: int, z: int, stream: int, _function: Any, _packed: Any, *rest: Any) -> None:
        __tracebackhide__ = True
        description, before, after, *arguments = rest
        simulation, grid = _current(), tuple(map(operator.index, (x, y, z)))
        _require_allocator(self._compiled.metadata, stream)
        if before:
            before(description)
        simulation.launch(simulation.load(self._compiled), grid, arguments)
        if after:
            after(description)


def _require_allocator(metadata: Any, stream: int) -> None:
    """Raises as a card's launch does. One that is set is not called, as it would allocate on the card."""
    allocation = importlib.import_module("triton.runtime._allocation")
    allocator = allocation._allocator.get()
    if metadata.global_scratch_size and isinstance(allocator, allocation.NullAllocator):
        allocator(metadata.global_scratch_size, metadata.global_scratch_align, stream)
