"""Split straight-line inline PTX into instructions."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from tritonlite.execute.errors import Unsupported

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_STATEMENT = re.compile(r"(?:@(!?[\w$%]+)\s+)?([a-z][\w.:]*)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,\s][^,]*")
# `${2}` and `${2:r}` are other spellings of `$2`; `${:uid}` only makes names unique.
_BRACED_OPERAND = re.compile(r"\$\{(\d+)(?::\w+)?\}")


@dataclass(frozen=True)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[tuple[str, ...], ...]
    """Each operand's names or numbers: one, or several for a vector in braces."""
    guard: str | None

    @property
    def name(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    def refuse(self) -> Unsupported:
        return Unsupported(f"the PTX instruction '{self.name}'")


@lru_cache(maxsize=256)
def parse_ptx(text: str) -> tuple[Instruction, ...]:
    """The instructions in order. Scopes and `.reg` declarations carry no meaning here."""
    text = _BRACED_OPERAND.sub(r"$\1", _COMMENT.sub("", text).replace("${:uid}", ""))
    statements = (statement.lstrip("{} \t\r\n").rstrip() for statement in text.split(";"))
    return tuple(_instruction(s) for s in statements if s and not s.startswith(".reg"))


def _instruction(statement: str) -> Instruction:
    match = _STATEMENT.fullmatch(statement)
    if match is None or match[2].endswith(":"):
        raise Unsupported(f"the PTX statement '{' '.join(statement.split())}'")
    opcode, *modifiers = match[2].split(".")
    operands = tuple(
        tuple("".join(part.split()) for part in operand.strip("{}").split(","))
        for operand in _OPERAND.findall(match[3])
    )
    return Instruction(opcode, tuple(modifiers), operands, match[1])
