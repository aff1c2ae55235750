"""Run straight-line inline PTX for many threads at once."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from tritonlite.execute import numerics
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.numerics import Array, DType
from tritonlite.execute.ptx.arithmetic import PtxType, compute, low_bits, types_of
from tritonlite.execute.ptx.syntax import Instruction, parse_ptx

_REGISTER_BITS = 32
_CONSTRAINT_BITS = {"b": 1, "c": 8, "h": 16, "r": 32, "f": 32, "l": 64, "d": 64}
_INTEGER = re.compile(r"(-?)(0[xX][\da-fA-F]+|0[bB][01]+|0[0-7]*|[1-9]\d*)U?")
_DECIMAL = re.compile(r"-?\d+\.\d*([eE][-+]?\d+)?")
_FLOAT_BITS = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}")


class Surroundings:
    """What PTX sees beyond its own registers. By default there is nothing."""

    def symbol(self, name: str) -> Array:
        """Each thread's value of a special register or of a variable's address."""
        raise Unsupported(f"the PTX name '{name}', which is unknown or read before it is written")

    def perform(self, instruction: Instruction, threads: Threads, active: Array) -> bool:
        """Carry out an instruction that reaches outside the registers, or return false."""
        return False


class Threads:
    """The registers of `count` threads that run the same instructions."""

    def __init__(self, count: int, surroundings: Surroundings) -> None:
        self.count = count
        self.surroundings = surroundings
        self.registers: dict[str, Array] = {}

    def read(self, name: str, type_: PtxType | None = None) -> Array:
        if name in self.registers:
            return self.registers[name]
        if name.startswith("!"):
            return self.read(name[1:]) ^ 1
        if match := _INTEGER.fullmatch(name):
            octal = match[2].startswith("0") and match[2].isdigit()
            word = int(match[1] + match[2], 8 if octal else 0) % (1 << 64)
        elif _FLOAT_BITS.fullmatch(name):
            word = int(name[2:], 16)
        elif type_ and numerics.is_float(type_.dtype) and _DECIMAL.fullmatch(name):
            word = int(type_.encode(np.array([[float(name)]]))[0])
        else:
            return self.surroundings.symbol(name).astype(np.uint64)
        return np.full(self.count, word, np.uint64)

    def address(self, operand: str) -> Array:
        """The value of `[name]` or `[name+offset]`."""
        terms = [self.read(term) for term in operand.strip("[]").split("+")]
        return np.stack(terms).astype(np.int64).sum(axis=0)

    def write(self, name: str, words: Array, active: Array) -> None:
        if not active.all():
            words = np.where(active, words, self.registers.get(name, np.uint64(0)))
        self.registers[name] = words

    def run(self, text: str) -> None:
        for instruction in parse_ptx(text):
            guard = instruction.guard
            active = self.read(guard) != 0 if guard else np.ones(self.count, np.bool_)
            if not self.surroundings.perform(instruction, self, active):
                self._compute(instruction, active)

    def _compute(self, instruction: Instruction, active: Array) -> None:
        type_ = types_of(instruction)[-1]
        names = [name for operand in instruction.operands for name in operand]
        packs = len(names) > len(instruction.operands)
        if len(names) < 2 or (packs and instruction.opcode != "mov") or any("[" in name for name in names):
            raise instruction.refuse()
        targets, *operands = instruction.operands
        words = compute(instruction, [self._pack(operand, type_) for operand in operands])
        if len(targets) == 1:
            self.write(targets[0], words, active)
            return
        width = type_.bits // len(targets)
        for position, name in enumerate(targets):
            self.write(name, (words >> (position * width)) & low_bits(width), active)

    def _pack(self, names: tuple[str, ...], type_: PtxType) -> Array:
        if len(names) == 1:
            return self.read(names[0], type_)
        width = type_.bits // len(names)
        parts = [(self.read(name) & low_bits(width)) << (i * width) for i, name in enumerate(names)]
        return np.bitwise_or.reduce(parts)


def run_registers(
    text: str, constraints: str, inputs: Sequence[Array], outputs: int, threads: Threads
) -> list[Array]:
    """Bind one array of words to each input operand, run `text`, and return the output operands."""
    kinds = [kind.strip() for kind in constraints.split(",") if kind.strip() and "~" not in kind]
    if len(kinds) != outputs + len(inputs) or sum(kind[0] == "=" for kind in kinds) != outputs:
        raise Unsupported(
            f"inline PTX with the constraints '{constraints}' for {outputs} outputs and {len(inputs)} inputs"
        )
    for number, words in enumerate(inputs, outputs):
        kind = kinds[number]
        if kind.isdigit():
            threads.registers[f"${kind}"] = words
        threads.registers[f"${number}"] = words & low_bits(_CONSTRAINT_BITS.get(kind, 64))
    with np.errstate(all="ignore"):
        threads.run(text)
    return [threads.read(f"${number}") for number in range(outputs)]


def run_elementwise(
    text: str,
    constraints: str,
    pack: int,
    inputs: Sequence[Array],
    result_types: Sequence[DType],
    threads: Threads | None = None,
) -> list[Array]:
    """Run `text` as `tt.elementwise_inline_asm` does, on each `pack` neighbours of the flat inputs.

    Elements narrower than 32 bits share a register, the first in the low bits.
    """
    threads = threads or Threads(inputs[0].size // pack, Surroundings())
    operands: list[Array] = []
    for values in inputs:
        words = np.ascontiguousarray(values).reshape(-1, pack).view(_register_type(values.dtype, pack))
        operands.extend(words.astype(np.uint64).T)
    counts = [pack * dtype.itemsize // _register_type(dtype, pack).itemsize for dtype in result_types]
    outputs = iter(run_registers(text, constraints, operands, sum(counts), threads))
    results: list[Array] = []
    for dtype, count in zip(result_types, counts):
        words = np.stack([next(outputs) for _ in range(count)], axis=1)
        results.append(words.astype(_register_type(dtype, pack)).view(dtype).reshape(-1))
    return results


def _register_type(dtype: DType, pack: int) -> DType:
    elements = min(max(_REGISTER_BITS // (8 * dtype.itemsize), 1), pack)
    if elements & (elements - 1) or pack % elements:
        raise Unsupported(f"inline PTX that packs {pack} elements of {dtype}")
    return numerics.unsigned_type(elements * dtype.itemsize)
