"""Valid IR on which Triton's lowering asserts, or stops with no word of the kernel's line."""

from __future__ import annotations

import re
from itertools import product

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.checks.rule import Rule
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.enums import CacheModifier, EvictionPolicy, RoundingMode
from tritonlite.dialects.types import PointerType, bits_of, element_of, encoding_of, shape_of
from tritonlite.ir.target import compute_capability
from tritonlite.layout.banks import BANK_BYTES, widest_vector
from tritonlite.layout.encodings import Blocked
from tritonlite.layout.linear import BLOCK
from tritonlite.layout.queries import shape_per_cta
from tritonlite.release import lowering
from tritonlite.syntax.rules import int_of, is_set, keyword_of
from tritonlite.syntax.source import release_of
from tritonlite.wording import counted, extents

SCAN = Rule("scan-layout", "convert the tensor to a BlockedLayout first, with gl.convert_layout")
REDUCTION = Rule("reduce-across-ctas", "use num_ctas=1, or a layout whose CTAs divide another axis")
CONVERSION = Rule("float-conversion", "convert through .to(tl.float32), and round to nearest")
COPY_WIDTH = Rule("async-copy-width", "raise the layout's size_per_thread along the contiguous dimension")
CACHE_HINTS = Rule("cache-hints", "pass only one of cache_modifier, eviction_policy and volatile")
ASSEMBLY = Rule("asm-operands", "give one constraint for each register: the results' first, each with =")

_FP8, _WIDER = ("f8E4M3FN", "f8E5M2"), ("f16", "bf16", "f32")
_CONVERSIONS = {
    *product(_FP8, _WIDER, [None]),
    *product(_WIDER, _FP8, [RoundingMode.RTNE]),
    *product(["f32"], ["f16", "bf16"], [RoundingMode.RTNE, RoundingMode.RTZ]),
    ("f32", "f8E5M2", RoundingMode.RTZ),
    ("f16", "f32", None),
}
"""What `tt.fp_to_fp` can do on an NVIDIA target."""
_OPERAND = re.compile(r"\$\$|\$\{?(\d+)")


def check(function: tt.FuncOp) -> None:
    if compute_capability(function) is None:
        return
    for op in function.walk():
        if isinstance(op, tt.ScanOp):
            _check_scan(op)
        elif isinstance(op, tt.ReduceOp):
            _check_reduction(op)
        elif isinstance(op, tt.FpToFpOp):
            _check_conversion(op)
        elif isinstance(op, ttg.AsyncCopyGlobalToLocalOp):
            _check_copy(op)
        elif isinstance(op, tt.LoadOp | tt.StoreOp):
            _check_hints(op)
        elif isinstance(op, tt.ElementwiseInlineAsmOp):
            _check_assembly(op)


def _axes_of_ctas(op: tt.ScanOp | tt.ReduceOp) -> set[int]:
    layout = known_layout(op.operands[0].type)
    steps = layout.bases.get(BLOCK, ()) if layout else ()
    return {axis for step in steps for axis, size in enumerate(step) if size}


def _check_scan(op: tt.ScanOp) -> None:
    type, divided = op.operands[0].type, _axes_of_ctas(op)
    encoding, shape = encoding_of(type), shape_of(type)
    if known_layout(type) is None:
        return
    if not isinstance(encoding, Blocked):
        SCAN.report(op, "Triton lowers a scan only in a blocked layout")
    elif int_of(op.axis) in divided:
        SCAN.report(op, "no release lowers a scan along an axis that the CTAs divide", fix=REDUCTION.fix)
    elif divided:
        what = "a scan on a tensor that is divided among CTAs"
        SCAN.report_unless(op, lowering.SCANS_DIVIDED_TENSORS, f"cannot lower {what}", "use num_ctas=1")
    elif any(held > size for held, size in zip(encoding.size_per_thread, shape_per_cta(encoding, shape))):
        what = (
            f"this scan, whose layout gives a thread {extents(encoding.size_per_thread)} of {extents(shape)}"
        )
        fix = "scan a 1-D tensor and add the axis afterwards, as in tl.cumsum(x, 0)[:, None]"
        SCAN.report_unless(op, lowering.SCANS_COPIED_REGISTERS, f"cannot lower {what}", fix)


def _check_reduction(op: tt.ReduceOp) -> None:
    release = release_of(op)
    if int_of(op.axis) in _axes_of_ctas(op) and not release.has(lowering.REDUCES_ACROSS_CTAS):
        REDUCTION.report(op, f"Triton {release} cannot lower a reduction along an axis that the CTAs divide")


def _check_conversion(op: tt.FpToFpOp) -> None:
    source, result = (str(element_of(side.type)) for side in (op.src, op.result))
    rounding = None if op.rounding is None else RoundingMode(int_of(op.rounding))
    is_direct = {source, result} == {"f16", "bf16"} and release_of(op).has(lowering.CONVERTS_F16_TO_BF16)
    if source == result or is_direct or rounding is RoundingMode.RS or op.result.first_use is None:
        return
    if _CONVERSIONS.isdisjoint([(source, result, rounding), (source, result, None)]):
        how = "" if rounding is None else f" with rounding {keyword_of(rounding)}"
        is_foreign = any(name.startswith("f8") and name not in _FP8 for name in (source, result))
        fix = "use tl.float8e4nv or tl.float8e5; the other fp8 types are AMD's" if is_foreign else None
        CONVERSION.report(op, f"Triton has no conversion from {source} to {result}{how}", fix=fix)


def _check_copy(op: ttg.AsyncCopyGlobalToLocalOp) -> None:
    layout, pointer = known_layout(op.src.type), element_of(op.src.type)
    if layout is None or not isinstance(pointer, PointerType) or op.bulk_size is not None:
        return
    bits = bits_of(pointer.pointee)
    if (size := widest_vector(layout, bits)[0] * max(bits // 8, 1)) < BANK_BYTES:
        cause = f"each thread holds runs of {counted(size, 'byte')}, and cp.async copies 4, 8 or 16"
        COPY_WIDTH.report(op, cause)


def _check_hints(op: tt.LoadOp | tt.StoreOp) -> None:
    """PTX `ld` and `st` have one form for each of the three."""
    modifier, eviction = op.hints
    is_volatile = isinstance(op, tt.LoadOp) and is_set(op.is_volatile)
    is_dropped = modifier is CacheModifier.CV and not release_of(op).has(lowering.PASSES_CV_ON)
    given = {
        f'cache_modifier=".{modifier.name.lower()}"': modifier is not CacheModifier.NONE and not is_dropped,
        f'eviction_policy="{eviction.name.lower()}"': eviction is not EvictionPolicy.EVICT_NORMAL,
        "volatile=True": is_volatile,
    }
    is_emitted = is_volatile or all(result.first_use for result in op.results)
    if is_emitted and len(hints := [hint for hint, is_given in given.items() if is_given]) > 1:
        CACHE_HINTS.report(op, f"ptxas cannot combine {hints[0]} with {hints[1]}")


def _check_assembly(op: tt.ElementwiseInlineAsmOp) -> None:
    """Elements that are narrower than a register share one."""
    pack, constraints = int_of(op.packed_element), [each.strip() for each in op.constraints.data.split(",")]
    written = sum(each.startswith("=") for each in constraints)
    read = sum(each[:1] not in ("", "=", "~") for each in constraints)
    for noun, values, count in (("results", op.outputs, written), ("arguments", op.args, read)):
        if (needed := sum(-(-pack // max(32 // bits_of(value.type), 1)) for value in values)) != count:
            cause = f"with pack={pack} its {noun} take {counted(needed, 'register')}, and it has "
            return ASSEMBLY.report(op, f"{cause}{counted(count, 'constraint')} for them")
    named = [int(found[1]) for found in _OPERAND.finditer(op.asm_string.data) if found[1]]
    if named and (last := max(named)) >= written + read:
        cause = f"the assembly names ${last}, and has {counted(written + read, 'operand')}"
        ASSEMBLY.report(op, cause, fix="count operands from $0, the results' first")
    return None
