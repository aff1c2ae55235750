"""libdevice's rarer functions, against values worked out from their definitions."""

import math

import numpy as np
import pytest

from tritonlite.execute.libdevice.math_functions import apply, libdevice_name

INF, NAN = math.inf, math.nan
ULP, LARGEST = 2.0**-23, float(np.finfo(np.float32).max)


def called(symbol, operands, types):
    *given, result = (np.dtype(name) for name in types.split())
    given *= len(operands) // len(given)
    arrays = [np.array([number]).astype(dtype) for number, dtype in zip(operands, given)]
    with np.errstate(all="ignore"):
        (value,) = apply(libdevice_name(f"__nv_{symbol}"), arrays, result).tolist()
    return value


@pytest.mark.parametrize(
    ("symbol", "operands", "types", "expected"),
    [
        ("fadd_ru", (1, 1e-30), "f4 f4", 1 + ULP),
        ("fadd_rd", (1, 1e-30), "f4 f4", 1.0),
        ("fadd_rd", (1, -1), "f4 f4", -0.0),
        ("fadd_rd", (0, 0), "f4 f4", 0.0),
        ("fsub_rz", (-1, -1e-30), "f4 f4", -1 + ULP / 2),
        ("fmul_rz", (1e30, 1e30), "f4 f4", LARGEST),
        ("fmul_ru", (1e30, 1e30), "f4 f4", INF),
        ("fmul_ru", (1e-30, 1e-30), "f4 f4", 2.0**-149),
        ("fdiv_rz", (1, 0), "f4 f4", INF),
        ("fdiv_rd", (1, 3), "f4 f4", 11184810 / 2**25),
        ("drcp_ru", (3,), "f8 f8", math.nextafter(1 / 3, 1)),
        ("dsqrt_rd", (2,), "f8 f8", math.nextafter(math.sqrt(2), 0)),
        ("fsqrt_ru", (4,), "f4 f4", 2.0),
        ("fsqrt_ru", (-4,), "f4 f4", NAN),
        ("fmaf_ru", (1 + ULP, 1 + ULP, 0), "f4 f4", 1 + 3 * ULP),
        ("mulhi", (-2, 3), "i4 i4", -1),
        ("umulhi", (-2, 3), "i4 i4", 2),
        ("umul64hi", (-1, -1), "i8 i8", -2),
        ("mul24", (0x1FFFFFF, 5), "i4 i4", -5),
        ("umul24", (0x1000002, 5), "i4 i4", 10),
        ("hadd", (2**31 - 1, 2**31 - 2), "i4 i4", 2**31 - 2),
        ("urhadd", (-1, -2), "i4 i4", -1),
        ("sad", (-3, 4, 10), "i4 i4", 17),
        ("byte_perm", (0x33221100, 0x77665544, 0x1740), "i4 i4", 0x11774400),
        ("brev", (3,), "i4 i4", -(2**30)),
        ("double2hiint", (1.0,), "f8 i4", 0x3FF00000),
        ("hiloint2double", (0x3FF00000, -(2**31)), "i4 f8", 1 + 2.0**-21),
        ("llroundf", (-2.5,), "f4 i8", -3),
        ("sinpif", (-3.0,), "f4 f4", -0.0),
        ("sinpif", (1.5,), "f4 f4", -1.0),
        ("cospi", (2.0**60,), "f8 f8", 1.0),
        ("cospif", (1.5,), "f4 f4", 0.0),
        ("remainderf", (7, 2), "f4 f4", -1.0),
        ("logbf", (0.3,), "f4 f4", -2.0),
        ("ilogbf", (0.0,), "f4 i4", -(2**31)),
        ("rnorm4df", (1, 1, 1, 1), "f4 f4", 0.5),
        ("fdimf", (1, 2), "f4 f4", 0.0),
    ],
)
def test_an_exact_result(symbol, operands, types, expected):
    assert repr(called(symbol, operands, types)) == repr(expected)


@pytest.mark.parametrize(
    ("symbol", "operands", "expected"),
    [
        ("j0", (0.5,), sum((-1) ** k / 16**k / math.factorial(k) ** 2 for k in range(12))),
        ("jn", (2, 2.0), sum((-1) ** k / math.factorial(k) / math.factorial(k + 2) for k in range(20))),
        ("cyl_bessel_i1", (-2.0,), -sum(1 / math.factorial(k) / math.factorial(k + 1) for k in range(20))),
        ("y0", (0.0,), -INF),
        ("y1", (-1.0,), NAN),
        ("erfinv", (math.erf(0.3),), 0.3),
        ("erfinv", (2.0,), NAN),
        ("erfcinv", (math.erfc(20),), 20),
        ("normcdfinv", (math.erfc(3 / math.sqrt(2)) / 2,), -3),
        ("erfcx", (1e10,), 1e-10 / math.sqrt(math.pi)),
        ("erfcx", (INF,), 0),
    ],
)
def test_a_special_function(symbol, operands, expected):
    pytest.importorskip("mpmath")
    assert called(symbol, operands, "f8 f8") == pytest.approx(expected, rel=1e-13, abs=0, nan_ok=True)
