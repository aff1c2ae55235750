"""What every family of kernels gives the fuzzer: source, launches, and the result in float64."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from tritonlite.hardware.alignment import ceil_div


class NumberType(NamedTuple):
    bytes: int
    in_triton: str
    in_arrays: str
    """NumPy's, ml_dtypes's and PyTorch's name."""


NUMBER_TYPES = {
    "i8": NumberType(1, "tl.int8", "int8"),
    "u8": NumberType(1, "tl.uint8", "uint8"),
    "i32": NumberType(4, "tl.int32", "int32"),
    "fp8e4nv": NumberType(1, "tl.float8e4nv", "float8_e4m3fn"),
    "fp8e5": NumberType(1, "tl.float8e5", "float8_e5m2"),
    "fp16": NumberType(2, "tl.float16", "float16"),
    "bf16": NumberType(2, "tl.bfloat16", "bfloat16"),
    "fp32": NumberType(4, "tl.float32", "float32"),
}

BUFFERS = ("X", "W", "S", "Z", "I", "O", "U")
SCALARS = ("M", "N", "K", "G", "sx", "sw", "ss", "sz", "so")
"""Every kernel takes these, so that Triton builds few launchers. O and U are written, and O is modelled."""
OUTPUTS = ("O", "U")
SHARED_BYTES = 200 * 1024
"""What a drawn kernel's stages may take, which leaves room for Triton's scratch."""
MULTIPROCESSORS = 132

Contents = Literal["bits", "normal", "whole", "scale", "power", "exponent", "order", "poison", "zeros"]


@dataclass(frozen=True)
class Matrix:
    """An argument in global memory."""

    type: str
    contents: Contents
    rows: int = 1
    columns: int = 16
    stride: int = 16
    block: tuple[int, int] | None = None
    """Set if the host passes a descriptor."""

    @property
    def size(self) -> int:
        return max(self.rows, 1) * max(self.stride, 1)


UNUSED = Matrix("i32", "zeros")


@dataclass(frozen=True)
class SubjectInputs:
    """One launch."""

    grid: tuple[int, int, int]
    matrices: Mapping[str, Matrix]
    scalars: Mapping[str, int]


Reader = Callable[[str], Any]
"""Gives an input by name, without its padding, as int64 or float64."""


@dataclass(frozen=True)
class Subject(ABC):
    """A kernel, as the traits that were drawn for it."""

    spelling: int
    """Seeds the choices that change no result, such as `// 8` or `>> 3`, and the sizes."""
    warps: int
    stages: int
    ctas: int
    maxnreg: int | None
    specialized: bool

    def plain(self) -> Self:
        """The same arithmetic with nothing in flight across trips, warps or CTAs, so nothing to race."""
        return replace(self, stages=1, ctas=1, maxnreg=None, specialized=False)

    @abstractmethod
    def source(self) -> str:
        """A module that defines `kernel`."""

    @abstractmethod
    def large(self) -> SubjectInputs:
        """Fills an H100 for some tens of microseconds."""

    @abstractmethod
    def small(self) -> list[SubjectInputs]:
        """A few programs, with as few trips as the kernel allows, and with more than it has stages."""

    @abstractmethod
    def expected(self, workload: SubjectInputs, read: Reader, xp: Any) -> Any:
        """O in float64. `xp` is NumPy or PyTorch."""


def padded(columns: int) -> int:
    """A stride that keeps rows aligned, and is never the width itself."""
    return ceil_div(columns, 128) * 128 + 128
