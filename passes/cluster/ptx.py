"""The inline PTX that moves a thread's registers to and from the shared memory of a cluster.

Triton hands an asm `width` elements of each operand at a time, and packs narrow ones into 32-bit registers.
Only the first element's address, owner and turn are used: the others follow it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tritonlite.layout.gf2 import powers_below
from tritonlite.passes.inline_asm import InlineAsm

_CLOBBER = "~{memory}"


CLUSTER_BARRIER = InlineAsm(
    "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;", f"=r,{_CLOBBER}", pure=False
)


def shifted_masks(images: Sequence[int]) -> list[tuple[int, int]]:
    """The linear map that sends bit i to `images[i]`, as an xor of terms `(x & mask) << shift`."""
    masks = defaultdict[int, int](int)
    for bit, image in enumerate(images):
        for target in powers_below(1 << image.bit_length()):
            if image & target:
                masks[target.bit_length() - 1 - bit] |= 1 << bit
    return [(mask, shift) for shift, mask in sorted(masks.items())]


@dataclass(frozen=True)
class Vector:
    """What one instruction moves. A lone element narrower than a register sits in a register's low bits."""

    width: int
    element_bits: int

    @property
    def register_bits(self) -> int:
        return max(32, self.element_bits)

    @property
    def registers(self) -> int:
        return max(1, self.width * self.element_bits // self.register_bits)

    @property
    def carried_bits(self) -> int:
        """The width of the tensor's elements as the asm takes them."""
        return self.register_bits if self.width == 1 else self.element_bits

    def store(self, turn: int | None = None) -> InlineAsm:
        """Takes values, addresses and, with `turn`, turns. Triton insists on results, which mean nothing."""
        address = 2 * self.registers
        setup, guard = self._guard(turn, address + self.width)
        move = f"{guard}st.shared{self._suffix('b')} [${address}], {self._list(self.registers)};"
        return self._asm([*setup, move], self.registers, 1 + (turn is not None))

    def load(self, by_reader: Sequence[int] | None, turn: int | None = None) -> InlineAsm:
        """Takes addresses, then owners unless `by_reader` is None, and with `turn`, turns.

        The CTA that is read is the owner xor the reader's own id mapped through `by_reader`.
        Out of turn the result is 0.
        """
        address, indices = f"${self.registers}", 1 + (by_reader is not None)
        lines, guard = self._guard(turn, self.registers + indices * self.width)
        if guard:
            lines += (f"mov.b{self.register_bits} ${index}, 0;" for index in range(self.registers))
        space = "shared"
        if by_reader is not None:
            lines += _remote_address(address, f"${self.registers + self.width}", by_reader)
            address, space = "remote", "shared::cluster"
        lines.append(f"{guard}ld.{space}{self._suffix('u')} {self._list(0)}, [{address}];")
        return self._asm(lines, 0, indices + (turn is not None))

    def _suffix(self, narrow_kind: str) -> str:
        bits = min(self.register_bits, self.width * self.element_bits)
        count = f".v{self.registers}" if self.registers > 1 else ""
        return f"{count}.{narrow_kind if bits < 32 else 'b'}{bits}"

    def _list(self, first: int) -> str:
        names = ", ".join(f"${first + index}" for index in range(self.registers))
        return f"{{{names}}}" if self.registers > 1 else names

    @staticmethod
    def _guard(turn: int | None, operand: int) -> tuple[list[str], str]:
        if turn is None:
            return [], ""
        return [".reg .pred now;", f"setp.eq.u32 now, ${operand}, {turn};"], "@now "

    def _asm(self, lines: Sequence[str], values: int, indices: int) -> InlineAsm:
        kind = "l" if self.register_bits == 64 else "r"
        constraints = [f"={kind}"] * self.registers + [kind] * values + ["r"] * (indices * self.width)
        text = lines[0] if len(lines) == 1 else f"{{ {' '.join(lines)} }}"
        return InlineAsm(text, ",".join([*constraints, _CLOBBER]), self.width, pure=False)


def _remote_address(address: str, owner: str, by_reader: Sequence[int]) -> list[str]:
    lines = [".reg .b32 remote;"]
    if terms := shifted_masks(by_reader):
        lines += [".reg .b32 own, part, cta;", "mov.u32 own, %cluster_ctarank;", f"mov.b32 cta, {owner};"]
        for mask, shift in terms:
            lines.append(f"and.b32 part, own, {mask};")
            if shift:
                lines.append(f"{'shl.b32' if shift > 0 else 'shr.u32'} part, part, {abs(shift)};")
            lines.append("xor.b32 cta, cta, part;")
        owner = "cta"
    return [*lines, f"mapa.shared::cluster.u32 remote, {address}, {owner};"]
