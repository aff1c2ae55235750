"""The hook's comparison of what shows in a kernel's bits."""

import pytest

from tritonlite.hook.arithmetic import other_bits

WGMMA = "%d = ttng.warp_group_dot %a, %b, %c"
FUSED, APART = "fma.rn.f16x2 a, b, c, d;", "mul.f16x2 a, b, c; add.f16 d, a, e;"
ASSEMBLY = "// begin inline asm\nfma.rn.f16x2 a, b, c, d;\n// end inline asm\n"


def mma_sync(k_width):
    return f"%d = tt.dot %a, %b, %c : tensor<16x64xf16, #ttg.dot_op<{{opIdx = 0, parent = #mma, kWidth = {k_width}}}>> * "


@pytest.mark.parametrize(
    ("ours", "theirs", "differs"),
    [
        ((WGMMA, ""), (mma_sync(2), ""), False),
        ((mma_sync(4), ""), (mma_sync(4), ""), False),
        ((WGMMA, ""), (mma_sync(4), ""), True),
        ((mma_sync(8), ""), (mma_sync(4), ""), True),
        ((WGMMA, FUSED), (WGMMA, FUSED), False),
        ((WGMMA, ASSEMBLY + APART), (WGMMA, APART), False),
        ((WGMMA, APART), (WGMMA, FUSED), True),
        ((WGMMA, FUSED + APART), (WGMMA, FUSED), True),
        ((WGMMA, FUSED + APART), (WGMMA, FUSED + APART), True),
    ],
)
def test_other_bits(ours, theirs, differs):
    assert (other_bits(*ours, *theirs, restructured=True) is not None) == differs
