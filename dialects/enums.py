"""The choices behind enum properties, with Triton's numbers. Each is spelt as its name in lower case."""

from enum import IntEnum, IntFlag


class CmpIPredicate(IntEnum):
    EQ = 0
    NE = 1
    SLT = 2
    SLE = 3
    SGT = 4
    SGE = 5
    ULT = 6
    ULE = 7
    UGT = 8
    UGE = 9


class CmpFPredicate(IntEnum):
    FALSE = 0
    OEQ = 1
    OGT = 2
    OGE = 3
    OLT = 4
    OLE = 5
    ONE = 6
    ORD = 7
    UEQ = 8
    UGT = 9
    UGE = 10
    ULT = 11
    ULE = 12
    UNE = 13
    UNO = 14
    TRUE = 15


class ArithRounding(IntEnum):
    TO_NEAREST_EVEN = 0
    DOWNWARD = 1
    UPWARD = 2
    TOWARD_ZERO = 3
    TO_NEAREST_AWAY = 4


class CacheModifier(IntEnum):
    NONE = 1
    CA = 2
    CG = 3
    WB = 4
    CS = 5
    WT = 6
    CV = 7


class EvictionPolicy(IntEnum):
    EVICT_NORMAL = 1
    EVICT_FIRST = 2
    EVICT_LAST = 3


class MemSemantic(IntEnum):
    RELAXED = 1
    ACQUIRE = 2
    RELEASE = 3
    ACQ_REL = 4


class MemSyncScope(IntEnum):
    GPU = 1
    CTA = 2
    SYS = 3


class PaddingOption(IntEnum):
    ZERO = 1
    NAN = 2


class RMWKind(IntEnum):
    AND = 1
    OR = 2
    XOR = 3
    ADD = 4
    FADD = 5
    MAX = 6
    MIN = 7
    UMAX = 8
    UMIN = 9
    EXCH = 10


class DescriptorReduceKind(IntEnum):
    NONE = 0
    ADD = 1
    MIN = 2
    MAX = 3
    INC = 4
    DEC = 5
    AND = 6
    OR = 7
    XOR = 8


class ProgramDim(IntEnum):
    X = 0
    Y = 1
    Z = 2


class RoundingMode(IntEnum):
    RTZ = 0
    RTNE = 1
    RS = 2
    """Stochastic."""


class InputPrecision(IntEnum):
    TF32 = 0
    TF32X3 = 1
    IEEE = 2
    BF16X3 = 3
    BF16X6 = 4


class ScaleDotElemType(IntEnum):
    E4M3 = 0
    E5M2 = 1
    E2M3 = 2
    E3M2 = 3
    E2M1 = 4
    BF16 = 5
    FP16 = 6


class TensorMode(IntEnum):
    TILED = 0
    IM2COL = 1


class TMEMWaitKind(IntEnum):
    LOAD = 0
    STORE = 1


class PackedArithKind(IntEnum):
    ADD = 0
    SUB = 1
    MUL = 2
    FMA = 3
    MIN = 4
    MAX = 5


class StorageKind(IntEnum):
    SMEM = 0
    TMEM = 1


class ReuseGroupKind(IntEnum):
    SHARED = 0
    DISTINCT = 1


class PropagateNan(IntEnum):
    NONE = 0
    ALL = 0xFFFF


class AddressSpace(IntEnum):
    DESCRIPTOR = 0
    GLOBAL = 1
    CONSTANT = 4


class BarrierSpace(IntFlag):
    """What a `ttg.barrier` orders."""

    NONE = 0
    LOCAL = 1
    GLOBAL_READ = 2
    GLOBAL_WRITE = 4
    TENSOR_READ = 8
    TENSOR_WRITE = 16
    ALL = 31
