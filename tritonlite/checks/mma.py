"""The operands of `wgmma` and `tcgen05.mma`: their types, shapes and major order."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import cast

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.register_budget import launch_registers
from tritonlite.analysis.miscompiles import overlong_run
from tritonlite.checks.rule import Rule
from tritonlite.dialects import tt, ttng
from tritonlite.dialects.enums import InputPrecision, ScaleDotElemType
from tritonlite.dialects.types import MemDescType, bits_of, element_of, encoding_of, shape_in_cta, shape_of
from tritonlite.hardware import mma as hardware
from tritonlite.hardware.mma import MmaKind
from tritonlite.ir.target import cluster_size, compute_capability, has_explicit_cluster, warps_at
from tritonlite.layout.build import linear_layout
from tritonlite.layout.core_matrix import CoreMatrix, core_matrix
from tritonlite.layout.encodings import DotOperand, NvidiaMma, SharedEncoding, TensorMemory
from tritonlite.layout.errors import LayoutError
from tritonlite.release import Release
from tritonlite.release.lowering import E8M0_PER_16
from tritonlite.syntax.rules import int_of, is_set, keyword_of
from tritonlite.syntax.source import candidates_of

TYPES = Rule("mma-types", "convert the operands, or the accumulator, to types that one instruction takes")
SHAPE = Rule("mma-shape", "choose a tile that whole instructions cover")
MAJOR_ORDER = Rule("mma-major-order", "store the operand with K contiguous")
OPERAND_LAYOUT = Rule("mma-operand-layout", "use an NVMMASharedLayout with swizzle_byte_width 32, 64 or 128")
WARP_GROUPS = Rule("wgmma-warp-groups", "use a multiple of 4 warps, with each 4 stacked along M")
REGISTERS = Rule("wgmma-registers", "use fewer warps or a higher maxnreg, or a narrower tile (BLOCK_N)")
SCALES = Rule("tcgen05-scales", "use one e8m0 scale per 32 elements, or one e4m3 scale per 16 of packed fp4")
CTA_GROUP = Rule("tcgen05-cta-group", "set two_ctas on every MMA of a kernel with pairs of CTAs, or on none")

_K_DIM = {"A": 1, "B": 0}


def check(function: tt.FuncOp) -> None:
    first: ttng.AnyGen5MMA | None = None
    register_cap = 0  # It takes a walk of the function, so it is found once.
    for op in function.walk():
        if isinstance(op, tt.DotOp):
            _check_k_width(op)
        elif isinstance(op, ttng.WarpGroupDotOp | ttng.AnyGen5MMA) and _has_matrices(op):
            if isinstance(op, ttng.WarpGroupDotOp):
                _check_wgmma(op, register_cap := register_cap or launch_registers(function))
                continue
            _check_cta_group(op, first := first or op)
            if isinstance(op, ttng.TCGen5MMAOp):
                _check_tcgen05(op)
            else:
                _check_scaled(op)


def _check_k_width(op: tt.DotOp) -> None:
    if run := overlong_run(op):
        k = shape_of(op.a.type)[-1]
        cause = f"Triton takes this dot's K = {k} in a run of {run}, and adds some products more than once"
        SHAPE.report(op, cause, fix=f"take K in steps of at least {run}, or run --optimize")


def _has_matrices(op: ttng.WarpGroupDotOp | ttng.AnyGen5MMA) -> bool:
    ranks = [len(shape_of(value.type)) for value in (op.a, op.b, op.d)]
    if ranks != [2, 2, 2]:
        SHAPE.report(op, "the operands and the accumulator must each have two dimensions")
    return ranks == [2, 2, 2]


def _element(value: SSAValue) -> str:
    return str(element_of(value.type))


def _kind(
    op: ttng.WarpGroupDotOp | ttng.AnyGen5MMA, instruction: str, kinds: Sequence[MmaKind]
) -> MmaKind | None:
    a, b, d = _element(op.a), _element(op.b), _element(op.d)
    fitting = [kind for kind in kinds if {a, b} <= kind.operands]
    found = next((kind for kind in fitting if d in kind.accumulators), None)
    if not fitting:
        TYPES.report(op, f"{instruction} cannot multiply {a} by {b}")
    elif found is None:
        allowed = " or ".join(sorted(fitting[0].accumulators))
        TYPES.report(op, f"{instruction} accumulates {a} times {b} in {allowed}, not in {d}")
    return found


def _core_matrix(op: Operation, name: str, operand: SSAValue) -> CoreMatrix | None:
    """How an operand in shared memory is stored. It reports one that no descriptor can address."""
    encoding = encoding_of(operand.type)
    if not isinstance(operand.type, MemDescType) or not isinstance(encoding, SharedEncoding):
        return None
    try:
        layout = linear_layout(encoding, operand.type.alloc_shape[-2:])
    except LayoutError as error:
        return OPERAND_LAYOUT.report(op, f"{name} has no valid layout: {error}")
    if (found := core_matrix(layout, max(8, bits_of(operand.type)))) is None:
        OPERAND_LAYOUT.report(op, f"{name} is not made of the 8-row core matrices that tensor cores read")
    return found


def _check_major_order(op: ttng.WarpGroupDotOp | ttng.AnyGen5MMA, kind: MmaKind, why: str) -> None:
    for name, operand in (("A", op.a), ("B", op.b)):
        stored = _core_matrix(op, name, operand)
        if stored and stored.contiguous_dim != _K_DIM[name] and not kind.mn_major:
            _report_not_k_major(op, name, f"{bits_of(operand.type)}-bit", why)


def _report_not_k_major(op: Operation, name: str, kind: str, why: str) -> None:
    article = "an" if kind[0] in "8en" else "a"
    fix = f"store {name} with K contiguous: NVMMASharedLayout(transposed={name == 'B'})"
    MAJOR_ORDER.report(op, f"{article} {kind} {name} operand must be K-major, because {why}", fix=fix)


def _check_k(op: Operation, k: int, step: int, what: str) -> None:
    if k % step:
        SHAPE.report(op, f"K is {k}, and one instruction on {what} takes {step}")


def _check_n(op: Operation, kind: MmaKind, n: int, ctas: int = 1) -> None:
    step = hardware.n_step(kind, n, ctas)
    if n % step or not 0 < n <= kind.max_n:
        SHAPE.report(op, f"the instruction's N is {n}; it must be a multiple of {step}, up to {kind.max_n}")


def _check_wgmma(op: ttng.WarpGroupDotOp, register_cap: int) -> None:
    if (kind := _kind(op, "wgmma", hardware.WGMMA_KINDS)) is None:
        return
    if kind.name == "tf32" and int_of(op.input_precision, InputPrecision.IEEE) != InputPrecision.TF32:
        TYPES.report(op, "wgmma multiplies f32 only as tf32", fix='pass precision="tf32"')
    _check_major_order(op, kind, "wgmma can transpose only f16 and bf16")
    _check_k(op, shape_in_cta(op.a.type)[1], kind.k, _element(op.a))
    registers = encoding_of(op.a.type)
    if isinstance(registers, DotOperand) and registers.k_width != (width := 32 // bits_of(op.a.type)):
        cause = f"A in registers needs kWidth = {width} for {_element(op.a)}, not {registers.k_width}"
        OPERAND_LAYOUT.report(op, cause, fix=f"convert A to a DotOperandLayout with k_width={width}")
    layout = encoding_of(op.d.type)
    if isinstance(layout, NvidiaMma) and len(layout.instr_shape) == 3:
        _check_wgmma_instruction(op, kind, layout)
        _check_wgmma_registers(op, layout.instr_shape[1], register_cap)
    elif layout is not None:
        OPERAND_LAYOUT.report(
            op,
            "the accumulator needs an nvidia_mma layout",
            fix="use an NVMMADistributedLayout with version=[3, 0]",
        )


def _check_wgmma_registers(op: ttng.WarpGroupDotOp, n: int, cap: int) -> None:
    """An instruction's accumulator cannot spill."""
    needed = hardware.wgmma_registers(n, bits_of(op.d.type))
    if needed > cap:
        cause = (
            f"a wgmma with N = {n} needs {needed} registers a thread, and a thread starts with at most {cap}"
        )
        REGISTERS.report(op, cause)


def _check_wgmma_instruction(op: ttng.WarpGroupDotOp, kind: MmaKind, layout: NvidiaMma) -> None:
    (m, n), (warp_m, instruction_n, instruction_k) = shape_in_cta(op.d.type), layout.instr_shape
    group = hardware.WARPS_PER_GROUP
    if warps_at(op) % group or layout.warps_per_cta[0] % group:
        WARP_GROUPS.report(
            op, f"warpsPerCTA = {list(layout.warps_per_cta)} does not form groups of 4 along M"
        )
    if m % hardware.WGMMA_M:
        SHAPE.report(op, f"M is {m} in each CTA, and one wgmma takes {hardware.WGMMA_M}")
    if (warp_m * group, instruction_k) != (hardware.WGMMA_M, kind.k):
        wanted = [hardware.WGMMA_M // group, instruction_n, kind.k]
        SHAPE.report(op, f"instrShape is {list(layout.instr_shape)}, and {_element(op.a)} needs {wanted}")
    _check_n(op, kind, instruction_n)
    if n < instruction_n:
        SHAPE.report(op, f"N is {n} in each CTA, which is less than the instruction's {instruction_n}")


def _check_cta_group(op: ttng.AnyGen5MMA, first: ttng.AnyGen5MMA) -> None:
    if is_set(op.two_ctas) != is_set(first.two_ctas):
        cause = "all tcgen05 instructions of a kernel must have the same CTA group"
        CTA_GROUP.report(op, cause, notes=[(first, "this one differs")])
    elif is_set(op.two_ctas) and cluster_size(op) % 2 and not has_explicit_cluster(op):
        CTA_GROUP.report(op, f"two_ctas needs pairs of CTAs, and the cluster has {cluster_size(op)}")


def _check_accumulator(op: ttng.AnyGen5MMA, kind: MmaKind, rows: Sequence[int]) -> None:
    layout = encoding_of(op.d.type)
    if not isinstance(layout, TensorMemory):
        return
    if layout.block_m not in rows:
        SHAPE.report(op, f"blockM is {layout.block_m}, and this MMA takes {' or '.join(map(str, rows))} rows")
    if isinstance(lhs := encoding_of(op.a.type), TensorMemory) and lhs.block_m != layout.block_m:
        cause = f"A has blockM = {lhs.block_m} and the accumulator {layout.block_m}: their lanes differ"
        OPERAND_LAYOUT.report(op, cause, fix="give both TensorMemoryLayouts blocks of the same height")
    _check_n(op, kind, min(layout.block_n, shape_in_cta(op.d.type)[1]), 2 if is_set(op.two_ctas) else 1)
    words = 32 // max(1, bits_of(op.d.type))
    if layout.stride(bits_of(op.d.type)) != words:
        cause = "the accumulator holds one element in each 32-bit column"
        OPERAND_LAYOUT.report(op, cause, fix=f"give its TensorMemoryLayout col_stride={words}")


def _check_tcgen05(op: ttng.TCGen5MMAOp) -> None:
    if (kind := _kind(op, "tcgen05.mma", hardware.TCGEN05_KINDS)) is None:
        return
    target = compute_capability(op)
    if (
        kind.name == "i8"
        and target is not None
        and target > 100
        and target not in hardware.TCGEN05_INT8_TARGETS
    ):
        TYPES.report(op, f"tcgen05.mma has no integer form on sm_{target}")
    _check_major_order(op, kind, "Triton has no layout that tcgen05.mma can transpose for tf32")
    _check_k(op, shape_in_cta(op.a.type)[1], kind.k, _element(op.a))
    _check_accumulator(op, kind, hardware.TCGEN05_M)


def _check_scaled(op: ttng.TCGen5MMAScaledOp) -> None:
    formats = {"A": op.a_type, "B": op.b_type}
    names = {name: keyword_of(ScaleDotElemType(int_of(format))) for name, format in formats.items()}
    if not set(names.values()) <= hardware.SCALED_KIND.operands:
        return TYPES.report(op, f"a scaled tcgen05.mma cannot multiply {names['A']} by {names['B']}")
    if _element(op.d) not in hardware.SCALED_KIND.accumulators:
        return TYPES.report(op, f"a scaled tcgen05.mma accumulates in f32, not in {_element(op.d)}")
    _check_accumulator(op, hardware.SCALED_KIND, hardware.TCGEN05_M[0 if is_set(op.two_ctas) else 1 :])
    stored = {"A": _core_matrix(op, "A", op.a), "B": _core_matrix(op, "B", op.b)}
    turned = [name for name, core in stored.items() if core and core.contiguous_dim != _K_DIM[name]]
    packed = set(names.values()) == {"e2m1"} and not turned
    k = shape_of(op.a.type)[1] * (2 if names["A"] == "e2m1" and "A" not in turned else 1)
    _check_k(op, k, hardware.SCALED_KIND.k * (2 if packed else 1), names["A"])
    if compute_capability(op) not in hardware.SCALED_TARGETS:
        return None
    if turned and set(names.values()) == {"e2m1"} and _element(op.a_scale) == "f8E4M3FN":
        return _report_not_k_major(op, turned[0], "nvfp4", "kind::mxf4nvf4 cannot transpose")
    for name, core in stored.items():
        if core and core.fp4_padded != (wanted := names[name] == "e2m1" and not packed):
            cause = (
                f"fp4 is padded unless both operands are K-major fp4, so {name} is read with the wrong stride"
            )
            OPERAND_LAYOUT.report(op, cause, fix=f"give {name}'s layout fp4_padded={wanted}")
    for name, scale, rows in zip("AB", (op.a_scale, op.b_scale), shape_of(op.d.type)):
        shape = shape_of(scale.type)
        if not cast(MemDescType, scale.type).in_tmem or len(shape) != 2 or not shape[1]:
            continue
        per_scale, allowed = k / shape[1], hardware.scale_vectors(packed, _element(scale))
        if per_scale not in allowed and Release.FB3_7 in candidates_of(op) and prod(shape):
            per_scale = k * rows / prod(shape)  # fbtriton may type the same bytes with another number of rows
        cause = f"{name} has one {_element(scale)} scale per {per_scale:g} elements of {names[name]}"
        if per_scale not in allowed:
            SCALES.report(op, f"{cause}, which no instruction takes")
        elif (_element(scale), per_scale) == ("i8", 16):
            failure = f"multiplies as if there were one e8m0 scale per 32 elements, and {name} has one per 16"
            return SCALES.report_unless(op, E8M0_PER_16, failure, "use one per 32, or tl.float8e4nv scales")
    return None
