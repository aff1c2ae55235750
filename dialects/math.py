"""MLIR's `math` ops that Triton emits."""

from __future__ import annotations

from xdsl.irdl import operand_def, opt_prop_def, result_def, traits_def

from tritonlite.dialects.arith import FASTMATH, FloatBinaryOp, FloatUnaryOp
from tritonlite.dialects.constraints import FLOAT_LIKE, INT_LIKE
from tritonlite.dialects.traits import ELEMENTWISE, PURE
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import TritonOp
from tritonlite.syntax.rules import ANYTHING


class AbsFOp(FloatUnaryOp):
    name = "math.absf"


class CeilOp(FloatUnaryOp):
    name = "math.ceil"


class FloorOp(FloatUnaryOp):
    name = "math.floor"


class RoundOp(FloatUnaryOp):
    name = "math.round"


class RoundEvenOp(FloatUnaryOp):
    name = "math.roundeven"


class TruncOp(FloatUnaryOp):
    name = "math.trunc"


class CosOp(FloatUnaryOp):
    name = "math.cos"


class SinOp(FloatUnaryOp):
    name = "math.sin"


class TanOp(FloatUnaryOp):
    name = "math.tan"


class TanhOp(FloatUnaryOp):
    name = "math.tanh"


class ErfOp(FloatUnaryOp):
    name = "math.erf"


class ExpOp(FloatUnaryOp):
    name = "math.exp"


class Exp2Op(FloatUnaryOp):
    name = "math.exp2"


class ExpM1Op(FloatUnaryOp):
    name = "math.expm1"


class LogOp(FloatUnaryOp):
    name = "math.log"


class Log2Op(FloatUnaryOp):
    name = "math.log2"


class Log10Op(FloatUnaryOp):
    name = "math.log10"


class Log1pOp(FloatUnaryOp):
    name = "math.log1p"


class SqrtOp(FloatUnaryOp):
    name = "math.sqrt"


class RsqrtOp(FloatUnaryOp):
    name = "math.rsqrt"


class PowFOp(FloatBinaryOp):
    name = "math.powf"


class CopySignOp(FloatBinaryOp):
    name = "math.copysign"


class AbsIOp(TritonOp):
    name = "math.absi"
    operand = operand_def(INT_LIKE)
    result = result_def(INT_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, Syntax(" $operand{} : @operand", result="operand"))


class FmaOp(TritonOp):
    name = "math.fma"
    a = operand_def(FLOAT_LIKE)
    b = operand_def(FLOAT_LIKE)
    c = operand_def(FLOAT_LIKE)
    result = result_def(FLOAT_LIKE)
    fastmath = opt_prop_def(ANYTHING)
    traits = traits_def(
        PURE, ELEMENTWISE, Syntax(" $a, $b, $c&fastmath{} : @a", fastmath=FASTMATH, b="a", c="a", result="a")
    )
