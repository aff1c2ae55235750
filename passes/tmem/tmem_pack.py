"""The `tmem-pack` pass."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.tmem.problem import DEFAULT_EFFORT
from tritonlite.analysis.tmem.sizes import is_tmem_pool
from tritonlite.analysis.tmem.usage import Usage, tmem_usage
from tritonlite.dialects import tt
from tritonlite.dialects.rules.launch import place_of
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass
from tritonlite.passes.tmem.baseline import NONE_SMALLER, Baseline
from tritonlite.syntax.source import candidates_of, release_of


@dataclass(frozen=True)
class TmemPackPass(TritonPass):
    """Places TMEM buffers in the fewest columns, in a form that stock Triton keeps.

    It rewrites a function only if that shrinks the size that Triton rounds to, or if Triton's own placement
    would overlap two live buffers. A function that fits in no way is an error.
    """

    name = "tmem-pack"
    effort: int = DEFAULT_EFFORT
    """The search's limit, in thousands of steps."""
    portable: bool = False
    """Where the release is a guess, serve every release that the text fits."""
    force: bool = False
    """Rewrite even where nothing is gained."""
    only_repairs: bool = False
    """Rewrite only a function that does not fit, or in which Triton would overlap live buffers."""

    def __post_init__(self) -> None:
        if self.effort < 0:
            raise ValueError(f"effort must not be negative, but is {self.effort}")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(op)  # The base class would turn a TmemOverflow into a plain error.

    def run(self, module: ModuleOp) -> None:
        usages = [usage for function in functions(module) if (usage := tmem_usage(function))]
        helpers_allocate = any(not usage.function.is_public for usage in usages)
        releases = candidates_of(module) if self.portable else frozenset({release_of(module)})
        for usage in usages:
            baseline = Baseline(usage, releases)
            if obstacle := _obstacle(usage, helpers_allocate):
                baseline.keep(obstacle)
            elif len(usage.buffers.all) == 1:
                baseline.keep("it has one allocation")
            elif self.only_repairs and not baseline.needs_repair:
                baseline.keep("it needs no repair")
            elif baseline.placement.optimal and not (baseline.needs_repair or self.force):
                baseline.keep(NONE_SMALLER)
            else:
                # Triton meets the bound on most kernels, and `optimize` should not pay for the import.
                from tritonlite.passes.tmem.packer import Packer

                Packer(baseline, self.effort, self.force, self.portable).run()


def _obstacle(usage: Usage, helpers_allocate: bool) -> str | None:
    """Why the function's buffers must stay as they are."""
    if any(is_tmem_pool(buffer.op) for buffer in usage.buffers.all):
        return "its storage aliases are not lowered yet; run tmem-reuse first"
    if place_of(usage.function).has_tensor_memory is False:
        return "its target has no tensor memory"
    if usage.program.opaque:
        return f"'{usage.program.opaque[0].name}' may use TMEM in ways that we cannot follow"
    calls = any(isinstance(op, tt.CallOp) for op in usage.buffers.ops)
    if not usage.function.is_public or usage.buffers.takes_descriptors or (calls and helpers_allocate):
        return "it shares TMEM with another function"
    for index in usage.outlived:
        return f"a loop allocates %{usage.buffers.all[index].name} again while it still uses the last one"
    return None
