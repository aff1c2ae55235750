"""The part of a GEMM's source that loads, unpacks and scales one trip's weights."""

from __future__ import annotations

from tritonlite.tools.differential.grammar.gemm_traits import AWQ_ORDER, MX_GROUP, GemmTraits
from tritonlite.tools.differential.grammar.subject import NUMBER_TYPES
from tritonlite.tools.differential.grammar.writer import Side, SourceWriter, TileAccess, spread

_ASSEMBLY_BARRIER = "tl.inline_asm_elementwise('bar.sync 0; mov.b32 $0, 0;', '=r', [], tl.int32, False, 1)"


class WeightSource:
    """Needs `n0`, `rn` and `kb` before the loop, and `k0` and `ks` in it."""

    def __init__(self, traits: GemmTraits, write: SourceWriter, k: Side, n: Side) -> None:
        self._traits, self._format, self._write, self._k, self._n = traits, traits.weights, write, k, n
        self._axis = {"k": int(traits.operand == "a"), "n": int(traits.operand == "b")}
        """In the dot's operand."""
        sides = {"k": self._packed(k, "k"), "n": self._packed(n, "n")}
        inner = self._format.contiguous
        stride = "sw" if traits.strides == "arguments" else sides[inner].extent
        stored = sides["n" if inner == "k" else "k"], sides[inner]
        base = "We" if traits.gathered else "W"
        self.tile = TileAccess(write, base, stride, traits.w_style, stored, self._axis[inner] == 0)
        rows = f"tl.cdiv(K, {self._format.packing('k')})" if inner == "n" else stored[0].extent
        self._expert = f"We = W + expert * {rows} * {stride}"
        self._type = "tl.float32" if traits.in_f32 else NUMBER_TYPES[traits.activation].in_triton

    def prepare(self) -> None:
        traits, write = self._traits, self._write
        if traits.gathered:
            write(self._expert)
        self.tile.prepare()
        if traits.scale == "channel":
            write(f"s = {self.per_channel('S')}")

    def operand(self) -> None:
        """Defines `w`; and `s` for a scale on the product, or `e` for MX exponents."""
        traits, write = self._traits, self._write
        is_float = traits.w_type.startswith(("fp", "bf"))
        write(f"q = {self.tile.load(('0.0' if is_float else '0') if traits.fills or is_float else None)}")
        if self._format.format == "mxfp4":
            groups = f"k0 // {MX_GROUP} + tl.arange(0, {traits.bk // MX_GROUP})"
            mask = f", mask={spread(self._n.mask, 0)}, other=127" if self._n.mask else ""
            write(f"e = tl.load(Z + rn[:, None] * sz + {spread(groups, 1)}{mask})", "w = q")
            return
        if self._format.per_word > 1:
            self._unpack()
        if traits.extra == "scales through memory":
            self._pass_scales_through_memory()
        elif traits.is_grouped:
            write(f"s = {self._per_group('S', 'ss', 'rn')}")
        if traits.is_unconverted:
            write("w = q")
        else:
            write(f"w = {self._dequantized()}.to({NUMBER_TYPES[traits.activation].in_triton})")

    def per_channel(self, pointer: str) -> str:
        return spread(f"tl.load({pointer} + rn{self._masked(self._n.mask)})", self._axis["n"])

    def _packed(self, side: Side, axis: str) -> Side:
        """The side of the tile of words."""
        count, divided = self._format.packing(axis), self._write.divided
        if count == 1:
            return side
        start, extent = divided(side.start, count), f"({side.extent} // {count})"
        first_start = side.first_start and divided(side.first_start, count)
        if self._format.unpack == "element":
            index, first = divided(side.index, count), side.first_index and divided(side.first_index, count)
            return Side(side.size, start, index, extent, side.mask, side.step // count, first_start, first)
        size = side.size // count
        index, first = (f"({corner} + tl.arange(0, {size}))" for corner in (start, first_start or start))
        if axis == "n" and self._traits.n_edge == "wrap":
            index = first = f"({index} % {extent})"
        mask = side.mask and f"{index} < {extent}"
        return Side(size, start, index, extent, mask, side.step // count, first_start, first)

    def _shifts(self, position: str) -> str:
        """Of the weights at these positions along the packed axis."""
        write = self._write
        place = write.remainder(position, self._format.per_word)
        if self._format.awq:
            place = f"({write.remainder(place, 2)} * 4 + {write.divided(place, 2)})"
        return write.times(place, self._format.bits)

    def _field(self, word: str, shift: str) -> str:
        return f"(({word} >> {shift}) & {(1 << self._format.bits) - 1})"

    def _unpack(self) -> None:
        form, write = self._format, self._write
        axis, side = self._axis[form.along], self._k if form.along == "k" else self._n
        shape = (self._n.size, self._k.size) if self._traits.operand == "a" else (self._k.size, self._n.size)
        position = write.dice.pick(side.index, f"tl.arange(0, {side.size})")
        position = side.index if self._traits.trap == "starts" else position
        is_signed = form.format == "int4"
        if form.unpack == "element":
            write(f"q = {self._field('q', spread(self._shifts(position), axis))}")
        elif form.unpack == "broadcast":
            shifts = self._shifts(f"tl.arange(0, {form.per_word})")
            new_axis = ("[:, :, None]", "[None, None, :]") if axis else ("[:, None, :]", "[None, :, None]")
            write(f"q = {self._field('q' + new_axis[0], shifts + new_axis[1])}.reshape{shape}")
        elif form.unpack == "interleave" and write.dice.chance(0.5):
            write(*["q = q.T"] * (axis == 0))
            write(*["q = tl.interleave(q, q)"] * (form.per_word.bit_length() - 1))
            write(*["q = q.T"] * (axis == 0))
            write(f"q = {self._field('q', spread(self._shifts(position), axis))}")
        else:
            order = AWQ_ORDER if form.awq else range(form.per_word)
            fields = [self._field("q", str(place * form.bits)) for place in order]
            if is_signed and not form.words:
                fields, is_signed = ["(q << 4) >> 4", "q >> 4"], False
            self._merge(fields, axis, shape)
        if is_signed:
            write(write.dice.pick("q = (q ^ 8) - 8", "q = tl.where(q > 7, q - 16, q)"))

    def _merge(self, fields: list[str], axis: int, shape: tuple[int, int]) -> None:
        def tree(function: str, parts: list[str]) -> str:
            if len(parts) == 1:
                return parts[0]
            return f"{function}({tree(function, parts[::2])}, {tree(function, parts[1::2])})"

        if self._format.unpack == "interleave":
            turn = ["q = q.T"] * (axis == 0)
            self._write(*turn, f"q = {tree('tl.interleave', fields)}", *turn)
            return
        self._write(f"q = {tree('tl.join', fields)}")
        if axis == 0:
            self._write(
                f"q = q.reshape({shape[0] // len(fields)}, {shape[1]}, {len(fields)}).permute(0, 2, 1)"
            )
        self._write(f"q = q.reshape{shape}")

    def _masked(self, *masks: str | None) -> str:
        present = [f"({mask})" for mask in masks if mask]
        return f", mask={' & '.join(present)}{', other=0' * self._traits.fills}" if present else ""

    def _group_of(self, k: str) -> str:
        return f"({k} // G)" if self._traits.group_is_argument else self._write.divided(k, self._traits.group)

    def _per_group(self, base: str, stride: str, columns: str) -> str:
        """A load from a matrix with a row for each group, shaped to combine with the operand."""
        traits, k_axis, n_axis = self._traits, self._axis["k"], self._axis["n"]
        if traits.scale in ("trip", "product"):
            address = f"{base} + {self._group_of('k0')} * {stride} + {columns}"
            return spread(f"tl.load({address}{self._masked(self._n.mask)})", n_axis)
        count = traits.bk // traits.group
        rows, mask = self._group_of("ks"), self._k.mask
        if traits.trap == "shuffled groups":
            rows = self._group_of(f"tl.load(I + ks{f', mask={mask}, other=0' if mask else ''})")
        if traits.scale == "rows":
            rows = f"({self._group_of('k0')} + tl.arange(0, {count}))"
            mask = mask and f"{rows} * {traits.group} < K"
        masks = self._masked(mask and spread(mask, k_axis), self._n.mask and spread(self._n.mask, n_axis))
        value = f"tl.load({base} + {spread(rows, k_axis)} * {stride} + {spread(columns, n_axis)}{masks})"
        if traits.scale == "element":
            return value
        if k_axis:
            wide = f"{value}[:, :, None], ({traits.bn}, {count}, {traits.group})"
            return f"tl.broadcast_to({wide}).reshape({traits.bn}, {traits.bk})"
        wide = f"{value}[:, None, :], ({count}, {traits.group}, {traits.bn})"
        return f"tl.broadcast_to({wide}).reshape({traits.bk}, {traits.bn})"

    def _pass_scales_through_memory(self) -> None:
        """Each thread reads what another wrote, so the load must stay below the barrier."""
        bn, bk = self._traits.bn, self._traits.bk
        by_assembly = self._write.dice.chance(0.5) and self._traits.stages == 1  # Triton pipelines across it
        self._write(
            f"slot = U + (tile * tl.cdiv(K, {bk}) + k0 // {bk}) * {bn}",
            f"back = {bn - 1} - tl.arange(0, {bn})",
            f"tl.store(slot + back, tl.load(S + {self._group_of('k0')} * ss + n0 + back))",
            _ASSEMBLY_BARRIER if by_assembly else "tl.debug_barrier()",
            f"s = {spread(f'tl.load(slot + tl.arange(0, {bn}))', self._axis['n'])}",
        )

    def _dequantized(self) -> str:
        traits, write, to = self._traits, self._write, f".to({self._type})"
        if traits.zero == "constant":
            write(f"z = {1 << (self._format.bits - 1)}")
        elif traits.zero == "packed":
            words = self._per_group("Z", "sz", write.divided("rn", self._format.per_word))
            write(f"z = {self._field(words, spread(self._shifts('rn'), self._axis['n']))}")
        elif traits.zero != "none":
            write(f"z = {self._per_group('Z', 'sz', 'rn')}")
        if traits.formula == "q*s+z":
            forms = f"(q{to} * s{to} + z{to})", f"tl.fma(q{to}, s{to}, z{to})"
            return write.dice.pick(*forms)
        if traits.formula == "q-z*s":
            return f"(q{to} - z{to} * s{to})"
        value = f"q{to}"
        if traits.zero != "none":
            z = "z" if traits.zero == "constant" else "z.to({})"
            as_integers = f"(q.to(tl.int32) - {z.format('tl.int32')}){to}"
            as_floats = f"(q{to} - {z.format(self._type)})"
            value = as_floats if traits.zero == "float" else write.dice.pick(as_integers, as_floats)
        return value if traits.scale in ("none", "epilogue", "product") else f"({value} * s{to})"
