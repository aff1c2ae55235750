"""What a target lacks, what a release cannot lower, and what is likely to be a mistake."""

import pytest

from support.advised_kernels import copy
from support.checking import diagnostics, findings
from support.dumps import DATA
from support.mma_kernels import tcgen05_scaled
from support.target_kernels import ASSEMBLY, HINTS, LOWERING, assembly, hinted, kernel, partitions


@pytest.mark.parametrize("case", LOWERING)
def test_each_release_is_held_to_its_own_lowering(case):
    text, *rules = LOWERING[case]
    assert [findings(text, release) for release in ("3.6", "3.9")] == [
        {f"error {rule}"} if rule else set() for rule in rules
    ]


@pytest.mark.parametrize("hints", HINTS)
def test_a_load_takes_one_kind_of_cache_hint(hints):
    assert [findings(hinted(hints, release), release) for release in ("3.6", "3.9")] == [
        {f"error {rule}"} if rule else set() for rule in HINTS[hints]
    ]


def test_it_is_a_warning_where_the_text_also_fits_a_release_that_can():
    [found] = diagnostics(LOWERING["scan_of_divided_rows"][0])
    assert found.severity.value == "warning" and found.fix == "use num_ctas=1, or upgrade to Triton 3.9"


@pytest.mark.parametrize(("release", "found"), [("3.7", {"error tcgen05-scales"}), ("3.8", set())])
def test_e8m0_per_16_is_miscompiled_before_3_8(release, found):
    assert findings(tcgen05_scaled("e2m1", k=256, vector=16), release) == found


@pytest.mark.parametrize("text", ASSEMBLY)
def test_assembly_needs_its_target(text):
    assert [findings(assembly(text, target)) for target in ASSEMBLY[text]] == [
        {"error target-mismatch"},
        set(),
    ]


def test_a_comment_in_assembly_needs_nothing():
    assert findings(assembly("mov.b32 $0, $1; // not griddepcontrol.wait", 80)) == set()


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (kernel("tt.grid_dependency_wait", target=89), "error target-mismatch"),
        (kernel("", warps=32), None),
        (kernel("", warps=64), "error too-many-threads"),
        (partitions([4] * 7), None),
        (partitions([4] * 7 + [1]), "error too-many-threads"),
        (kernel("", ctas=16), None),
        (kernel("", ctas=32), "error cluster-too-large"),
        (partitions([4, 4], [240, 240]), None),
        (partitions([4, 4], [248, 240]), "warning partition-registers"),
        (partitions([4, 4], [24, 24], maxnreg=176), "warning partition-registers"),
    ],
    ids=lambda value: "" if value and "module" in value else str(value),
)
def test_limits_of_a_launch(text, found):
    assert findings(text) == {found} - {None}


def tma(start, *, store=False, fp4=False, before=""):
    tile, padding = ("8x64xi8", ", fp4Padded = true") if fp4 else ("8x64xf16", "")
    layout = f"#ttg.nvmma_shared<{{swizzlingByteWidth = 128, transposed = false, elementBitWidth = {8 if fp4 else 16}{padding}}}>"
    aliases = f"""!tile = !ttg.memdesc<{tile}, {layout}, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<{tile}, {layout}>
!bar = !ttg.memdesc<1xi64, #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>, #ttg.shared_memory, mutable>"""
    move = f"""%bar = ttg.local_alloc : () -> !bar
    ttng.init_barrier %bar, 1 : !bar
    ttng.barrier_expect %bar, {512 if fp4 else 1024}, %true : !bar
    ttng.async_tma_copy_global_to_local %desc[%c0, %start] %tile, %bar, %true : !desc, !bar -> !tile
    ttng.wait_barrier %bar, %c0 : !bar"""
    if store:
        move = """ttng.async_tma_copy_local_to_global %desc[%c0, %start] %tile : !desc, !tile
    ttng.async_tma_store_wait {pendings = 0 : i32}"""
    constants = "".join(f"%c{n} = arith.constant {n} : i32\n" for n in (0, 16, 48, 50, 64))
    body = f"""{constants}%true = arith.constant true
    %program = tt.get_program_id x : i32
    {before}
    %start = {start} : i32
    %tile = ttg.local_alloc : () -> !tile
    {move}"""
    return kernel(body, "%desc: !desc, %n: i32", aliases=aliases, target=100)


COORDINATES = {
    "hop_of_50": (tma("arith.muli %program, %c50"), "warning tma-global-alignment"),
    "hop_of_48": (tma("arith.muli %program, %c48"), None),
    "unknown_hop": (tma("arith.muli %program, %n"), None),
    "wrapped_hop_of_50": (
        tma("arith.muli %column, %c50", before="%column = arith.remsi %program, %n : i32"),
        "warning tma-global-alignment",
    ),
    "constant_sum": (tma("arith.addi %c16, %c50"), "error tma-global-alignment"),
    "fp4_at_16": (tma("arith.constant 16", fp4=True), "error tma-padded-fp4"),
    "fp4_hop_of_64": (tma("arith.muli %program, %c64", fp4=True), None),
    "load_of_a_halo": (tma("arith.constant -16"), None),
    "store_of_a_halo": (tma("arith.constant -16", store=True), "error tma-negative-store"),
    "store_of_a_difference": (tma("arith.subi %n, %c16", store=True), None),
}


@pytest.mark.parametrize("case", COORDINATES)
def test_tma_coordinates(case):
    text, found = COORDINATES[case]
    assert findings(text) == {found} - {None}


def test_a_computed_coordinate_names_its_program():
    [found] = diagnostics(COORDINATES["hop_of_50"][0])
    assert found.message.startswith("program 1 starts its TMA load at column 50, byte 100")


@pytest.mark.parametrize(
    ("type", "fill", "width", "stride", "found"),
    [
        (14, 0, 256, 128, None),
        (14, 0, 192, 128, "error tma-padded-fp4"),
        (14, 0, 256, 144, "error tma-padded-fp4"),
        (6, 1, 192, 400, None),
        (14, 1, 256, 128, "error tma-nan-padding"),
        (0, 1, 256, 256, "error tma-nan-padding"),
    ],
)
def test_tensor_maps(type, fill, width, stride, found):
    body = f"""%one = arith.constant 1 : i32
    %box = arith.constant 128 : i32
    %width = arith.constant {width} : i32
    %stride = arith.constant {stride} : i64
    ttng.tensormap_create %map, %base, [%box, %box], [%width, %box], [%stride], [%one, %one] {{elem_type = {type} : i32, fill_mode = {fill} : i32, interleave_layout = 0 : i32, swizzle_mode = 3 : i32}} : (!tt.ptr<i8>, !tt.ptr<i8>, i32, i32, i32, i32, i64, i32, i32) -> ()"""
    assert findings(kernel(body, "%map: !tt.ptr<i8>, %base: !tt.ptr<i8>", target=100)) == {found} - {None}


def gather(index, offset, bits):
    body = f"""%slot = tt.load %slots : !tt.ptr<i32>
    %program = tt.get_program_id x : i32
    %wide_slot = arith.extsi %slot : i32 to i64
    %wide_stride = arith.extsi %stride : i32 to i64
    %narrow = arith.muli {index}, %stride : i32
    %late = arith.extsi %narrow : i32 to i64
    %early = arith.muli %wide_slot, %wide_stride : i64
    %row = tt.addptr %slots, {offset} : !tt.ptr<i32>, i{bits}
    tt.store %row, %program : !tt.ptr<i32>"""
    return kernel(body, "%slots: !tt.ptr<i32>, %stride: i32")


@pytest.mark.parametrize(
    ("case", "warns"),
    [
        (("%slot", "%narrow", 32), True),
        (("%slot", "%late", 64), True),
        (("%slot", "%early", 64), False),
        (("%program", "%narrow", 32), False),
    ],
)
def test_a_loaded_index_must_be_widened_before_its_product(case, warns):
    assert ("warning offset-overflow" in findings(gather(*case))) == warns


def summed(steps, other=0.0, masked=True):
    after = f"""%mean = tt.load %q : !tt.ptr<f32>
    %means = tt.splat %mean : f32 -> !x
    %centred = arith.subf %x, %means : !x
    {steps}
    %sum = "tt.reduce"(%y) <{{axis = 0 : i32}}> ({{
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tt.reduce.return %c : f32
    }}) : (!x) -> f32"""
    text = copy(
        f"%other = arith.constant dense<{other}> : !x\n%at = arith.addi %i, %i : !i",
        element="f32",
        masked=masked,
        after=after,
    )
    return text.replace("tt.load %from, %mask", "tt.load %from, %mask, %other")


SUMS = {
    "variance": (summed("%y = arith.mulf %centred, %centred : !x"), True),
    "softmax_padded_with_zero": (summed("%y = math.exp %centred : !x"), True),
    "softmax": (summed("%y = math.exp %centred : !x", other="0xFF800000"), False),
    "masked_again": (summed("%y = arith.select %mask, %centred, %other : tensor<1024xi1, #b>, !x"), False),
    "times_a_padded_load": (summed("%y = arith.mulf %centred, %x : !x"), False),
    "scaled": (summed("%y = arith.mulf %x, %means : !x"), False),
    "not_padded": (summed("%y = arith.mulf %centred, %centred : !x", masked=False), False),
}


@pytest.mark.parametrize("case", SUMS)
def test_padding_must_be_zero_in_a_sum(case):
    text, warns = SUMS[case]
    assert ("warning padding-in-sum" in findings(text)) == warns


def test_an_overflow_names_its_buffers_and_the_stages_that_fit():
    text = (DATA / "triton-3.6.0/matmul_sm90.ttgir").read_text().replace("memdesc<3x", "memdesc<9x")
    [found] = diagnostics(text)
    assert "num_stages=4" in found.fix
    assert [note.message for note in found.notes] == [
        "`y` takes 294912 bytes, in 9 slots",
        "`x` takes 147456 bytes, in 9 slots",
    ]


def test_a_target_with_no_known_limit_is_not_passed_in_silence():
    text = (DATA / "triton-3.6.0/matmul_sm90.ttgir").read_text().replace("memdesc<3x", "memdesc<9x")
    assert "warning shared-memory-budget" in findings(text.replace("cuda:90", "cuda:107"))
