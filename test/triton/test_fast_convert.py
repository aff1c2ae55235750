"""Real Triton's spelling of each conversion is matched, and its replacement assembles."""

import pytest
import triton
from triton.backends.compiler import GPUTarget

from support.hooked_kernels import convert
from support.hooking import fresh_hook
from tritonlite import hook

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)
CASES = [
    ("i8", "bf16", "whole", 90),
    ("u8", "fp16", "biased", 90),
    ("i8", "bf16", "high", 80),
    ("i8", "bf16", "shifts", 90),
    ("u8", "bf16", "masks", 80),
    ("u8", "fp16", "high first", 90),
    ("u8", "bf16", "selects", 100),
    ("u8", "fp16", "shift per element", 90),
    ("fp8e4nv", "bf16", "whole", 89),
    ("fp8e5", "fp16", "whole", 90),
    ("fp8e5", "bf16", "whole", 100),
]


@pytest.mark.parametrize(("source", "half", "how", "capability"), CASES)
def test_one_asm_replaces_the_chain(source, half, how, capability):
    signature = {"source": f"*{source}", "target": f"*{half}", "HOW": "constexpr"}
    hook.enable("fast-convert")
    kernel = triton.compile(
        triton.compiler.ASTSource(convert, signature, {"HOW": how}), GPUTarget("cuda", capability, 32)
    )
    ttgir = kernel.asm["ttgir"]
    assert kernel.metadata.tritonlite == "rewritten"
    assert ttgir.count("tt.elementwise_inline_asm") == 1
    assert not any(op in ttgir for op in ("itofp", "fp_to_fp"))
    # A shift per element has an offset per element, which the asm takes as an operand.
    assert "arith.subf" not in (ttgir.partition("inline_asm")[2] if how == "shift per element" else ttgir)
