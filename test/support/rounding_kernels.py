"""A GEMM whose weights go through products and sums in many forms, and a count of the fused ones."""

import re

import triton
import triton.language as tl

FORMS = (
    "w*s+z",
    "w*g+g",
    "w*c+z",
    "w*s+c",
    "w*s+f32",
    "w*0.3+z",
    "w*s-z*s",
    "w-z*s",
    "w*s+w*c",
    "w-fixed*fixed",
    "cast",
    "w-c*c",
    "transposed",
    "branch",
)


@triton.jit
def gemm(W, X, S, Out, K, FORM: tl.constexpr, WEIGHTS: tl.constexpr, MATH: tl.constexpr):
    rows, columns, ks = tl.arange(0, 64), tl.arange(0, 32), tl.arange(0, 64)
    half: tl.constexpr = X.dtype.element_ty
    fixed = tl.load(S + rows).to(MATH)[:, None]
    total = tl.zeros((64, 32), tl.float32)
    for trip in range(K // 64):
        if WEIGHTS == "int4":
            both = tl.load(W + rows[:, None] * K + trip * 32 + tl.arange(0, 32)[None, :])
            w = tl.join(((both & 15) - 8).to(MATH), (both >> 4).to(MATH)).reshape(64, 64)
        else:
            w = tl.load(W + rows[:, None] * K + trip * 64 + ks[None, :]).to(MATH)
        s = tl.load(S + (trip + 1) * 256 + rows).to(MATH)[:, None]
        z = tl.load(S + (trip + 1) * 256 + 64 + rows).to(MATH)[:, None]
        c = tl.load(S + (trip + 1) * 256 + 128 + ks).to(MATH)[None, :]
        if FORM == "w*s+z":
            w = w * s + z
        elif FORM == "w*g+g":
            at = S + (trip + 1) * 256 + rows[:, None, None] * 2 + tl.arange(0, 2)[None, :, None]
            w = (w.reshape(64, 2, 32) * tl.load(at).to(MATH) + tl.load(at + 128).to(MATH)).reshape(64, 64)
        elif FORM == "w*c+z":
            w = w * c + z
        elif FORM == "w*s+c":
            w = w * s + c
        elif FORM == "w*s+f32":
            w = w * s + tl.load(Out + 4096 + trip * 64 + rows).to(MATH)[:, None]
        elif FORM == "w*0.3+z":
            w = w * 0.3 + z
        elif FORM == "w*s-z*s":
            w = w * s - z * s
        elif FORM == "w-z*s":
            w = w - z * s
        elif FORM == "w*s+w*c":
            w = w * s + w * c
        elif FORM == "w-fixed*fixed":
            w = w - fixed * fixed
        elif FORM == "cast":
            w = (w.to(tl.float32) * s.to(tl.float32)).to(half) - z.to(half)
        elif FORM == "w-c*c":
            w = w - c * c
        elif FORM == "transposed":
            w = (w * s).T + z
        else:
            w = w * s
            if trip == 3:
                tl.store(Out + 4096, 1.0)
            w = w + z
        x = tl.load(X + columns[:, None] * K + trip * 64 + ks[None, :])
        total = tl.dot(w.to(half), x.T, total)
    tl.store(Out + rows[:, None] * 32 + columns[None, :], total)


def source(form, weights, half, math, scales="fp32"):
    signature = {
        "W": "*fp8e4nv" if weights == "fp8" else "*i8",
        "X": f"*{half}",
        "S": f"*{scales}",
        "Out": "*fp32",
        "K": "i32",
    }
    constants = {"FORM": form, "WEIGHTS": weights, "MATH": tl.dtype(math)}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(signature))}
    return triton.compiler.ASTSource(
        gemm, signature | dict.fromkeys(constants, "constexpr"), constants, aligned
    )


def sums(ptx):
    """Whether some are fused, and whether some are not. Those of inline assembly are exact, and left out."""
    own = re.sub(r"// begin inline asm.*?// end inline asm", "", ptx, flags=re.DOTALL)
    return tuple(bool(re.search(rf"\b(?:{names})(?:\.rn)?\.b?f\d", own)) for names in ("fma", "add|sub"))
