"""Finds races on wgmma registers in machine code: `python -m tritonlite.tools.sass_hazards FILE.cubin...`.

Until a wait retires its group, a wgmma reads the registers of its A and writes those of its accumulator.
A write to the first or any other use of the second, on any path, is a hazard. The search is a dataflow over
the SASS's branches.
"""

from __future__ import annotations

import argparse
import importlib
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_LINE = re.compile(r"\s*(?:(?P<label>\.L\w+):|/\*(?P<address>[0-9a-f]{4,})\*/\s+(?P<text>[^;]*?)\s*;)")
_INSTRUCTION = re.compile(r"(?P<guard>@!?U?P\w\s+)?(?P<name>\S+)\s*(?P<operands>.*)")
_A_REGISTERS = 4
_ONLY_READ_FIRST_OPERAND = ("BAR", "BRX", "CALL", "JMX", "NANOSLEEP", "RET", "WARPSYNC")
_WRITE_AFTER_A_PREDICATE = ("ATOM", "LOP3", "MATCH", "SHFL")

_READS_SINGLE_REGISTERS = re.compile(
    r"(F2FP|[FH](ADD|FMA|MUL)2?|IADD3|IMAD(?!.WIDE)|ISETP|LEA|LOP3|MOV|SEL|SHF|VIADD)\b"
)
_WIDEST_OPERAND = 4
"""Of any other instruction, whose text names only the first register."""
_BYTES = 4

InFlight = dict[tuple[Literal["a", "accumulator", "copied byte"], int], int]
"""For each register that a wgmma may still use, the fewest commits since that wgmma was issued.

ptxas fills the unused bytes of a permutation from any register. So a byte that one copies from a running
accumulator is a hazard only once something else reads it. No wait mends it, and its count stays 0.
"""


@dataclass(frozen=True)
class SassInstruction:
    address: str
    text: str
    name: str
    operands: tuple[str, ...]
    guarded: bool

    @property
    def is_wgmma(self) -> bool:
        return self.name[1:].startswith("GMMA")


def disassemble(cubin: bytes) -> str:
    """Uses the nvdisasm that Triton's wheel ships."""
    tool: str = importlib.import_module("triton").knobs.nvidia.nvdisasm.path
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.run([tool, "-c", file.name], capture_output=True, text=True, check=True).stdout


def hazards(sass: str) -> list[SassInstruction]:
    """The instructions that may race with a wgmma in flight."""
    code, labels = _parse(sass)
    before: dict[int, InFlight] = {0: {}} if code else {}
    pending = list(before)
    while pending:
        index = pending.pop()
        after = _step(code[index], before[index])
        for successor in _successors(code, labels, index):
            known = before.get(successor)
            merged = (
                after if known is None else known | {r: min(n, known.get(r, n)) for r, n in after.items()}
            )
            if merged != known:
                before[successor] = merged
                pending.append(successor)
    return [code[i] for i in sorted(before) if _races(code[i], before[i])]


def _races(instruction: SassInstruction, in_flight: InFlight) -> bool:
    written = _written(instruction)
    if any(("a", register) in in_flight for register in written):
        return True
    if instruction.is_wgmma:  # those on one accumulator run in order
        written, read = range(0), _registers(instruction.operands[1], _A_REGISTERS)
    else:
        named = [] if _permuted_bytes(instruction) else re.findall(r"\bR(\d+)", instruction.text)
        read = [int(number) for number in named[bool(written) :]]
    if any(("accumulator", register) in in_flight for register in (*written, *read)):
        return True
    copied = {byte // _BYTES for kind, byte in in_flight if kind == "copied byte"}
    if instruction.name.startswith(("CALL", "RET")):
        return bool(copied)
    if instruction.is_wgmma:
        return not copied.isdisjoint((*read, *_written(instruction)))
    if _is_bitwise(instruction):
        return False
    span = 1 if _READS_SINGLE_REGISTERS.match(instruction.name) else _WIDEST_OPERAND
    return any(first <= register < first + span for first in read for register in copied)


def _bytes(registers: range) -> range:
    return range(_BYTES * registers.start, _BYTES * registers.stop)


def _permuted_bytes(instruction: SassInstruction) -> list[int | None]:
    """For a permutation by a constant, the source of each byte of its result. None is no register's."""
    if instruction.name != "PRMT" or not instruction.operands[2].startswith("0x"):
        return []
    _, low, selector, high = instruction.operands
    sources = [byte for each in (low, high) for byte in _bytes(_registers(each, 1)) or [None] * _BYTES]
    return [sources[int(selector, 16) >> 4 * place & 7] for place in range(_BYTES)]


def _is_bitwise(instruction: SassInstruction) -> bool:
    """Each byte of its result comes from the same byte of its operands, and it sets no predicate."""
    return instruction.name == "LOP3.LUT" and instruction.operands[0].startswith("R")


def _parse(sass: str) -> tuple[list[SassInstruction], dict[str, int]]:
    code: list[SassInstruction] = []
    labels: dict[str, int] = {}
    for line in filter(None, map(_LINE.match, sass.splitlines())):
        if line["label"]:
            labels[line["label"]] = len(code)
        elif parts := _INSTRUCTION.fullmatch(line["text"]):
            operands = tuple(operand.strip() for operand in parts["operands"].split(","))
            code.append(
                SassInstruction(line["address"], line["text"], parts["name"], operands, bool(parts["guard"]))
            )
    return code, labels


def _successors(code: list[SassInstruction], labels: dict[str, int], index: int) -> list[int]:
    instruction = code[index]
    targets: list[int] = []
    if instruction.name.startswith(("BRA", "BRX", "CALL")):
        targets = [labels[label] for label in re.findall(r"\.L\w+", instruction.text)]
    jumps = instruction.name == "BRA" and len(instruction.operands) == 1
    if instruction.guarded or not (jumps or instruction.name == "EXIT"):
        targets.append(index + 1)
    return [target for target in targets if target < len(code)]


def _step(instruction: SassInstruction, in_flight: InFlight) -> InFlight:
    if instruction.is_wgmma:
        in_flight = dict(in_flight)
        in_flight.update((("a", each), 0) for each in _registers(instruction.operands[1], _A_REGISTERS))
        in_flight.update((("accumulator", each), 0) for each in _written(instruction))
        if "gsb0" in instruction.operands:
            return {held: commits + (held[0] != "copied byte") for held, commits in in_flight.items()}
    elif instruction.name.startswith("WARPGROUP.DEPBAR") and not instruction.guarded:
        allowed = int(instruction.operands[1], 16)
        return {register: commits for register, commits in in_flight.items() if commits <= allowed}
    else:
        return _with_copied_bytes(instruction, in_flight)
    return in_flight


def _with_copied_bytes(instruction: SassInstruction, in_flight: InFlight) -> InFlight:
    after, written = dict(in_flight), _bytes(_written(instruction))
    for byte in () if instruction.guarded else written:
        after.pop(("copied byte", byte), None)
    for byte, source in zip(written, _permuted_bytes(instruction)):
        if source is not None and (
            ("accumulator", source // _BYTES) in in_flight or ("copied byte", source) in in_flight
        ):
            after["copied byte", byte] = 0
    for operand in instruction.operands[1:] if _is_bitwise(instruction) else ():
        for byte, source in zip(written, _bytes(_registers(operand.lstrip("~"), 1))):
            if ("copied byte", source) in in_flight:
                after["copied byte", byte] = 0
    return after


def _written(instruction: SassInstruction) -> range:
    name, operands = instruction.name, instruction.operands
    if name.startswith(_ONLY_READ_FIRST_OPERAND):
        return range(0)
    skip = name.startswith(_WRITE_AFTER_A_PREDICATE) and operands[0].startswith("P")
    return _registers(operands[1 if skip else 0], _width(instruction))


def _width(instruction: SassInstruction) -> int:
    name, *modifiers = instruction.name.split(".")
    if instruction.is_wgmma:
        return int(modifiers[0].split("x")[1]) // (4 if modifiers[1] == "F16" else 2)
    if "128" in modifiers or (name == "LDSM" and modifiers[-1] == "4"):
        return 4
    pair = "64" in modifiers or "WIDE" in modifiers or (name == "LDSM" and modifiers[-1] == "2")
    return 2 if pair or (name == "CS2R" and "32" not in modifiers) else 1


def _registers(operand: str, count: int) -> range:
    match = re.match(r"R(\d+)\b", operand)
    return range(int(match[1]), int(match[1]) + count) if match else range(0)


def main() -> int:
    parser = argparse.ArgumentParser(description="Find races on the registers of a wgmma in flight.")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.cubin")
    files: list[Path] = parser.parse_args().files
    status = 0
    for file in files:
        try:
            found = hazards(disassemble(file.read_bytes()))
        except (OSError, ImportError, subprocess.CalledProcessError) as error:
            parser.error(f"cannot disassemble {file}: {error}")
        for instruction in found:
            print(f"{file}:{instruction.address}: races with a wgmma in flight: {instruction.text}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
