import pytest

from tritonlite.tools.sass_hazards import hazards

DOT = "HGMMA.64x16x16.F32.BF16 R24, R8, gdesc[UR4], R24, gsb0"
OTHER_DOT = "HGMMA.64x16x16.F32.BF16 R24, R12, gdesc[UR4], R24, gsb0"
WRITE = "PRMT R9, R2, 0x4140, RZ"
LOOP_BACK = "@P0 BRA `(.L_x_0)"


def wait(pending):
    return f"WARPGROUP.DEPBAR.LE gsb0, {pending:#x}"


def found(*lines):
    listing = (
        line if line.endswith(":") else f"  /*{16 * n:04x}*/  {line} ;" for n, line in enumerate(lines)
    )
    return [instruction.text for instruction in hazards("\n".join(listing))]


@pytest.mark.parametrize(
    "lines",
    [
        [DOT, WRITE],
        [DOT, wait(1), WRITE],
        [DOT.removesuffix(", gsb0"), wait(0), WRITE],
        [".L_x_0:", WRITE, DOT, OTHER_DOT, wait(2), LOOP_BACK],
        [DOT, "@P0 BRA `(.L_x_1)", wait(0), ".L_x_1:", WRITE],
    ],
    ids=["no wait", "wait too weak", "not committed", "next trip", "wait skipped"],
)
def test_hazard(lines):
    assert found(*lines) == [WRITE]


@pytest.mark.parametrize(
    "lines",
    [
        [DOT, wait(0), WRITE],
        [".L_x_0:", WRITE, DOT, OTHER_DOT, wait(1), LOOP_BACK],
        [DOT.replace("R8, ", ""), WRITE],
        [DOT, "EXIT", WRITE],
        [DOT, "STS [R8], R9", "ISETP.GT.AND P0, PT, R8, R9, PT", "MOV R12, R8", "LDS.64 R6, [R1]"],
    ],
    ids=["waited", "older group retired", "A in shared memory", "unreachable", "reads and neighbours"],
)
def test_no_hazard(lines):
    assert found(*lines) == []


@pytest.mark.parametrize("use", ["F2FP.BF16.F32.PACK_AB R2, R27, R26", "MOV R31, RZ", "STS [R1], R24"])
def test_an_accumulator_is_not_to_be_touched_before_its_wait(use):
    assert found(DOT, OTHER_DOT, wait(1), use, wait(0)) == [use]
    assert found(DOT, OTHER_DOT, wait(0), use) == []


@pytest.mark.parametrize(
    "write", ["LDSM.16.M88.4 R5, [R1]", "IMAD.WIDE R7, R1, R2, R4", "SHFL.BFLY PT, R11, R1, 0x1, 0x1f"]
)
def test_wide_and_second_results_count(write):
    assert found(DOT, write) == [write]


TAKES_BYTE_0 = "PRMT R7, R24, 0x7650, R6"


@pytest.mark.parametrize(
    ("between", "user", "is_hazard"),
    [
        ([], "STS [R2], R7", True),
        ([OTHER_DOT, wait(0)], "STS [R2], R7", True),
        ([], "STS.128 [R40], R4", True),
        (["PRMT R5, R3, 0x4000, R7"], "STS [R2], R5", True),
        (["@P0 MOV R7, RZ"], "STS [R2], R7", True),
        (["PRMT R5, R3, 0x7650, R7"], "FADD R3, R5, R5", False),
        (["MOV R7, RZ"], "STS [R2], R7", False),
        (["LOP3.LUT R5, R7, 0xff00ff, RZ, 0xc0, !PT"], "FADD R3, R5, R5", True),
        (["LOP3.LUT R5, R7, 0xff00ff, RZ, 0xc0, !PT", "PRMT R5, R5, 0x7732, RZ"], "FADD R3, R5, R5", False),
    ],
    ids=[
        "used",
        "after the wait",
        "in a vector",
        "passed on",
        "perhaps replaced",
        "dropped",
        "replaced",
        "masked",
        "masked and dropped",
    ],
)
def test_a_byte_of_a_running_accumulator_is_a_hazard_where_it_is_used(between, user, is_hazard):
    assert found(DOT, TAKES_BYTE_0, *between, user) == [user] * is_hazard


@pytest.mark.parametrize(
    "user",
    ["STSM.16.M88.4 [R2], R4", "HGMMA.64x16x16.F32 R0, gdesc[UR4], R0", "DADD R40, R6, R42", "RET.REL R20"],
)
def test_a_copied_byte_is_read_without_being_named(user):
    assert found(DOT, TAKES_BYTE_0, wait(0), user) == [user]
