"""Which part of a buffer a view describes, in the old spelling and the new."""

import pytest

import tritonlite
from tritonlite.analysis.memory.footprints import footprint_of
from tritonlite.analysis.memory.parts import Part, slice_origin, slot_of
from tritonlite.analysis.memory.views import is_view

KERNEL = """
#rows = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#columns = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#smem = #ttg.shared_memory
!ring = !ttg.memdesc<3x32x32xf16, #rows, #smem, mutable>
!tile = !ttg.memdesc<32x32xf16, #rows, #smem, mutable>
!half = !ttg.memdesc<16x32xf16, #rows, #smem, mutable, 32x32>
module attributes {"ttg.num-warps" = 4 : i32} {
tt.func @kernel(%n: i32) {
  %0 = arith.constant 0 : i32
  %2 = arith.constant 2 : i32
  %16 = arith.constant 16 : i32
  %ring = ttg.local_alloc : () -> !ring
  VIEWS
  %turned = ttg.memdesc_trans %last {order = array<i32: 1, 0>} : !tile -> !ttg.memdesc<32x32xf16, #columns, #smem, mutable>
  %words = ttg.memdesc_reinterpret %last : !tile -> !ttg.memdesc<32x16xf32, #rows, #smem, mutable>
  tt.return
}}
"""
VIEWS = {
    "3.4": """
  %last = ttg.memdesc_subview %ring[%2, %0, %0] : !ring -> !tile
  %any = ttg.memdesc_subview %ring[%n, %0, %0] : !ring -> !tile
  %top = ttg.memdesc_subview %last[%0, %0] : !tile -> !half
  %bottom = ttg.memdesc_subview %last[%16, %0] : !tile -> !half""",
    "3.6": """
  %last = ttg.memdesc_index %ring[%2] : !ring -> !tile
  %any = ttg.memdesc_index %ring[%n] : !ring -> !tile
  %top = ttg.memdesc_subslice %last[0, 0] : !tile -> !half
  %bottom = ttg.memdesc_subslice %last[16, 0] : !tile -> !half""",
}


@pytest.fixture(params=VIEWS)
def views(request):
    module = tritonlite.parse(KERNEL.replace("VIEWS", VIEWS[request.param]), request.param)
    made = [op.results[0] for op in module.walk() if op.name.startswith("ttg.")]
    return dict(zip(["ring", "last", "any", "top", "bottom", "turned", "words"], made, strict=True))


def part_of(view, number=None):
    if not is_view(op := view.owner):
        return Part.whole(view)
    return part_of(op.operands[0], number).through(op, lambda _: number)


def test_slots_and_slices(views):
    assert {slot_of(views[name]) for name in ("last", "bottom", "turned")} == {(views["ring"], 2)}
    assert slot_of(views["any"]).number is views["any"].owner.operands[1]
    assert slot_of(views["ring"]) is None
    assert slice_origin(views["bottom"]) == (views["last"], (16, 0))
    assert slice_origin(views["last"]) is None


def test_an_index_must_be_known_and_in_bounds(views):
    assert [part_of(views["any"], number) for number in (None, -1, 3)] == [None] * 3
    assert part_of(views["any"], 2) == part_of(views["last"])


def test_parts_in_any_frame_compare_as_bytes(views):
    bytes_of = {name: footprint_of(part_of(view, 1)) for name, view in views.items()}
    overlapping = {name for name, own in bytes_of.items() if own & bytes_of["top"]}
    assert overlapping == {"ring", "last", "top", "turned", "words"}
    assert bytes_of["bottom"] == (1 << 1024) - 1 << 2 * 2048 + 1024
