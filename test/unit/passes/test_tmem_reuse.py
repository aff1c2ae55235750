"""tmem-reuse. The executor gives TLX's ops their meaning, and judges what they are lowered to."""

import re
from dataclasses import replace
from random import Random

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import tritonlite
from support.dumps import ROOT, dumps
from support.tmem import Desc, Kernel
from support.tmem_passes import apply, lowered
from tritonlite.diagnostics import TritonliteError
from tritonlite.execute import compare
from tritonlite.passes import TmemPackPass, TmemReusePass

INPUTS = ROOT / "test/lit/tmem/Inputs"
SPEC = "!tlx.storage_alias_spec<tmem>"


class Pool(Kernel):
    def __init__(self, size=None):
        super().__init__("3.7")
        self.spec = SPEC if size is None else f"!tlx.storage_alias_spec<tmem, {size}>"
        self.emit(
            f"tlx.storage_alias_spec storage = tmem{f', size = {size}' * bool(size)} : {self.spec}", "pool"
        )

    def member(self, name, width, slots, **shape):
        desc = Desc(f"%{name}", width, slots=slots, **shape)
        self.emit(f"tlx.storage_alias_local_alloc %pool : {self.spec} -> {desc.type}", name)
        return desc

    def group(self, kind, *children, size=1):
        pairs = [(child.name, child.type) if isinstance(child, Desc) else child for child in children]
        names, types = (", ".join(column) for column in zip(*pairs))
        type, repeat = f"!tlx.reuse_group<{kind}>", f", group_size = {size}" * (size > 1)
        return self.emit(f"tlx.reuse_group({names}) group_kind = {kind}{repeat} : ({types}) -> {type}"), type

    def overlap(self, group):
        self.lines.append(f"tlx.set_buffer_overlap(%pool, {group[0]}) : ({self.spec}, {group[1]}) -> ()")

    def read_all(self, desc):
        """Through a constant index, and then through one that depends on %n."""
        for index in range(desc.slots):
            self.load(self.slot(desc, index))
        self.load(self.slot(desc, self.emit(f"arith.remui %n, {self.int(desc.slots)} : i32")))


def assert_lowers_to(before, reference, **arguments):
    outcome = lowered(before)
    assert "tlx.storage_alias" not in outcome.text and "tlx.reuse_group" not in outcome.text
    result = compare(tritonlite.parse(reference), tritonlite.parse(outcome.text), arguments or None, grid=1)
    assert result.equal and not result.new_faults, result.describe()
    assert not lowered(outcome.text).changed
    return outcome


def unshared(text):
    """The same kernel with an allocation of its own for each member."""
    text = re.sub(r"tlx.storage_alias_local_alloc .* ->", "ttng.tmem_alloc : () ->", text)
    return "\n".join(line for line in text.splitlines() if "tlx." not in line)


@pytest.mark.parametrize(
    ("name", "columns", "slots"),
    [
        (
            "scales_and_data",
            256,
            {"acc": (0, 128), "p": (0, 128), "scale_a": (32, 160), "scale_b": (36, 164)},
        ),
        ("attention", 256, {"qk": (0, 128), "p": (0, 128), "alpha": (64, 192), "l": (65, 193)}),
        ("no_tree", 256, {"acc": (0, 128), "p": (0, 64)}),
        ("small_first", 196, {"a": (0,), "b": (128,), "scale": (192,)}),
        ("padded_past_512", 392, {"acc": (0, 196), "p": (128, 324), "scale": (192, 388)}),
        ("subtiles_collide", 256, {"qk": (0, 128), "p": (0, 32, 128, 160), "other": (64, 192)}),
        ("three_slots", 384, {"acc": (0, 128, 256), "p": (0, 128, 256)}),
        ("subtile3", 128, {"qk": (0,), "p": (0, 32, 64)}),
    ],
)
def test_trees_take_the_columns_they_need(name, columns, slots):
    text = (INPUTS / f"{name}.ttgir").read_text()
    for outcome in (lowered(text), apply(text, None, TmemReusePass(), TmemPackPass())):
        assert outcome.placement.columns == columns
        assert {name: buffer.slots for name, buffer in outcome.buffers.items()} == slots


def test_shared_memory_is_counted_in_bytes():
    outcome = lowered((INPUTS / "scales_and_data_smem.ttgir").read_text())
    assert "131072 bytes: %acc at 0, 65536; %p at 0, 65536; %scale_a at 16384, 81920" in outcome.messages
    assert outcome.placement is None


@pytest.mark.parametrize(
    "path", [*dumps("*/*.prealias"), *sorted(INPUTS.glob("*.prealias.ttgir"))], ids=lambda path: path.stem
)
def test_real_kernels_compute_the_same(path):
    assert_lowers_to(path.read_text(), path.read_text())


def test_a_swizzled_pool_is_aligned_for_its_swizzle():
    assert (
        "alignment = 1024" in lowered((INPUTS / "tlx_smem_alias_matmul_sm90.prealias.ttgir").read_text()).text
    )


@settings(derandomize=True, deadline=None, max_examples=15, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10**6), st.integers(0, 5))
def test_what_is_distinct_behaves_as_separate_buffers(seed, n):
    """Of each shared group only one child is used, so the kernel cannot tell that anything is pooled."""
    random, pool = Random(seed), Pool()

    def tree(depth, slots):
        if depth == 2 or (depth and random.random() < 0.5):
            leaf = pool.member(pool.fresh("m")[1:], random.choice([1, 2, 8, 32]), slots)
            return leaf, [leaf]
        size, kind = random.choice([1, 1, 2, 3]), random.choice(["shared", "distinct", "distinct"])
        children, used = zip(*(tree(depth + 1, slots * size) for _ in range(random.randint(1, 3))))
        return pool.group(kind, *children, size=size), sum(used, []) if kind == "distinct" else random.choice(
            used
        )

    root, used = tree(0, random.randint(1, 2))
    pool.overlap(root)
    assume(sum(desc.slots for desc in used) < 25)
    for desc in used:
        pool.store(desc)
    for desc in used:
        pool.read_all(desc)
    assume(lowered(pool.text()).placement.fits)
    assert_lowers_to(pool.text(), unshared(pool.text()), n=n, flag=1)


def test_shared_buffers_do_overlap_slot_by_slot():
    pool = Pool()
    wide, narrow = pool.member("wide", 64, 2), pool.member("narrow", 32, 2)
    pool.overlap(pool.group("shared", narrow, wide))
    pool.store(wide)
    pool.load(pool.slot(narrow, 1))
    reference = Kernel("3.7")
    reference.count = 1
    whole = reference.alloc("wide", 64, slots=2)
    reference.store(whole)
    reference.load(reference.slice(reference.slot(whole, 1), 0, 32))
    assert_lowers_to(pool.text(), reference.text(), n=1, flag=1)


def two_apart(width=32, size=None):
    pool = Pool(size)
    first, second = pool.member("first", width, 2), pool.member("second", width, 2)
    pool.overlap(pool.group("distinct", first, second, pool.member("odd", 4, 2)))
    pool.store(first)
    pool.store(second)
    return pool, first, second


@pytest.mark.parametrize("width", [4, 32])
def test_a_whole_multi_buffer_may_be_captured_selected_and_carried(width):
    pool, first, second = two_apart(width)
    pool.read_all(pool.select(first, second))
    with pool.swapping_loop(first, second) as current:
        pool.read_all(current)
    pool.specialize(lambda: pool.read_all(first), lambda: pool.read_all(second), [second])
    assert_lowers_to(pool.text(), unshared(pool.text()), n=3, flag=0)


def test_an_alias_of_a_member_keeps_its_stride():
    pool, first, _ = two_apart()
    alias = replace(first, name="%alias", width=16)
    pool.emit(f"tlx.local_alias %first : {first.type} -> {alias.type}", "alias")
    pool.slot(alias, 1)
    assert re.search(
        r"memdesc_index %first\[%c17_i32\w*\].*\n.*-> !ttg.memdesc<128x16xf32", lowered(pool.text()).text
    )


def test_an_explicit_size_is_kept_or_refused():
    assert lowered(two_apart(size=256 * 512)[0].text()).placement.columns == 256
    with pytest.raises(TritonliteError, match=r"at least 69632 bytes \(136 columns of 128 rows\)"):
        lowered(two_apart(size=128 * 512)[0].text())


def test_an_absurd_size_is_an_error_and_not_a_long_wait():
    pool = Pool()
    pool.member("huge", 32, 10**7)
    for text in (pool.text(), two_apart(size=10**15)[0].text()):
        with pytest.raises(TritonliteError, match=r"\d{9} columns"):
            lowered(text)


def test_what_cannot_be_lowered_is_an_error():
    pool, first, _ = two_apart()
    pool.select(first, pool.alloc("plain", 32, slots=2))
    with pytest.raises(TritonliteError, match="slots are not the same distance apart"):
        lowered(pool.text())
    pool, first, _ = two_apart()
    pool.emit(f"ttg.memdesc_reinterpret %first : {first.type} -> {Desc('', 64).type}")
    with pytest.raises(TritonliteError, match="takes all of %first, whose slots lie apart"):
        lowered(pool.text())
    pool, first, _ = two_apart()
    pool.overlap(pool.group("shared", first))
    with pytest.raises(TritonliteError, match="already has a set_buffer_overlap"):
        lowered(pool.text())


def test_an_unused_pool_is_dropped_and_other_modules_are_untouched():
    outcome = lowered(Pool().text())
    assert "tlx" not in outcome.text and "no buffer is allocated" in outcome.messages
    assert not lowered((INPUTS / "m24.ttgir").read_text()).changed
