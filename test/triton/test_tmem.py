"""Real Triton places tensor memory where we say that it does. Nothing here runs on a GPU."""

import re

import pytest
from triton._C import libtriton
from triton.compiler.compiler import make_backend

from support.dumps import ROOT, dumps
from support.real_tmem import allocate, store_addresses
from support.real_triton import RELEASE, compile_text, lower, parse, target_of
from support.tmem import Kernel, random_kernel
from support.tmem_passes import lowered, packed, usage_of
from tritonlite.analysis.tmem import TmemOverflow
from tritonlite.release import Release
from tritonlite.release.synchronization import TRACKS_TMEM

VERSION = RELEASE.value
INPUTS = ROOT / "test/lit/tmem/Inputs"
needs_tlx = pytest.mark.skipif(RELEASE is not Release.FB3_7, reason="needs fbtriton")
pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION", "ignore:Unknown Triton type")


def spots(placement):
    return [(buffer.row, buffer.slots[0]) for buffer in placement.buffers]


def stock(text):
    return usage_of(text, VERSION).stock(RELEASE)


@pytest.mark.parametrize("seed", range(12))
def test_we_predict_tritons_placement(seed):
    text = random_kernel(seed, VERSION, length=6).text()
    placement = stock(text).placement
    assert allocate(text) == (placement.allocated, spots(placement))


@pytest.mark.parametrize("seed", range(8))
def test_triton_keeps_the_form_for_every_release(seed):
    # The text must fit several releases for that form to be chosen, so its slices are not spelt for 3.9.
    text = next(
        text
        for attempt in range(100)
        if "tmem_subslice" not in (text := random_kernel(100 * seed + attempt, VERSION, length=5).text())
    )
    try:
        outcome = packed(text, None, portable=True, force=True)
    except TmemOverflow:
        pytest.skip("the generated kernel does not fit")
    size, real = allocate(outcome.text)
    after = stock(outcome.text)
    found = {buffer.name: spot for buffer, spot in zip(after.placement.buffers, real, strict=True)}
    assert size == outcome.placement.allocated and not after.clobbers
    assert [found[name] for name in outcome.buffers] == spots(outcome.placement)


@pytest.mark.parametrize("name", ["m18", "m31"])
def test_a_module_past_512_columns_now_fits(name):
    text = (INPUTS / f"{name}.ttgir").read_text()
    assert allocate(text)[0] > 512
    assert lower(packed(text, VERSION).text)[0]["tmem_size"] == 512


def test_the_stores_go_to_the_planned_rows_and_columns():
    kernel = Kernel(VERSION)
    shapes = [{"rows": 64}, {"slots": 3}, {"rows": 64, "slots": 2}, {"element": "f16"}, {"rows": 64}]
    buffers = [kernel.alloc(f"b{index}", 32, **shape) for index, shape in enumerate(shapes)]
    for desc in buffers:
        kernel.store(desc)
    for desc in buffers:
        kernel.load(kernel.slot(desc, 0))
    outcome = packed(kernel.text(), VERSION, force=True)
    planned = [(buffer.row, column) for buffer in outcome.placement.buffers for column in buffer.slots]
    assert any(row == 16 for row, _ in planned)
    assert store_addresses(lower(outcome.text)[1]) == planned


def test_a_barrier_stands_between_a_load_and_a_store_over_it():
    kernel = Kernel(VERSION)
    for desc in [kernel.alloc("first", 32), kernel.alloc("second", 32)]:
        kernel.store(desc)
        kernel.load(desc)
    # The stores to global memory would bring barriers of their own in some releases.
    kernel.lines.sort(key=lambda line: line.startswith("tt.store"))
    outcome = packed(kernel.text(), VERSION)
    assert ("gpu.barrier" in outcome.text) != RELEASE.has(TRACKS_TMEM)
    events = re.findall(r"tcgen05\.ld\.|tcgen05\.st\.|call void @llvm\.nvvm\.barrier", lower(outcome.text)[1])
    load = events.index("tcgen05.ld.")
    assert any("barrier" in event for event in events[load : events.index("tcgen05.st.", load)])


def test_attention_compiles_in_half_the_columns():
    text = (ROOT / "docs/examples/tmem_attention.ttgir").read_text()
    assert allocate(text)[0] == 512
    assert compile_text(packed(text, VERSION).text).metadata.tmem_size == 256


def test_a_cluster_takes_the_arena():
    kernel = Kernel(VERSION)
    for desc in [kernel.alloc("first", 32), kernel.alloc("second", 32)]:
        kernel.lines.append(f"ttng.tmem_store %data, {desc.name}, %true : {desc.tensor()} -> {desc.type}")
    kernel.lines.insert(0, f"%data = arith.constant dense<1.0> : {desc.tensor()}")
    split = (
        "CGALayout = [[1, 0]]" if RELEASE in (Release.FB3_7, Release.V3_8, Release.V3_9) else "CTASplitM = 2"
    )
    text = kernel.text().replace("128x32", "256x32").replace('num-ctas" = 1', 'num-ctas" = 2')
    text = text.replace("order = [0, 1]", "order = [0, 1], CGALayout = [[1, 0]]")
    metadata, lowered_text = lower(
        packed(text.replace("colStride = 1", f"colStride = 1, {split}"), VERSION).text
    )
    assert (metadata["tmem_size"], store_addresses(lowered_text)) == (32, [(0, 0), (0, 0)])


@needs_tlx
@pytest.mark.parametrize(
    "name",
    [
        "attention",
        "padded_past_512",
        "scales_and_data",
        "small_first",
        "subtile3",
        "subtiles_collide",
        "three_slots",
    ],
)
def test_fbtriton_stores_each_slot_where_we_put_it(name):
    outcome = lowered((INPUTS / f"{name}.ttgir").read_text())
    metadata, text = lower(outcome.text)
    assert metadata["tmem_size"] == outcome.placement.allocated
    assert store_addresses(text) == [
        (0, column) for buffer in outcome.placement.buffers for column in buffer.slots
    ]


def finish_ttgir(text, monkeypatch):
    """Runs the part of fbtriton's pipeline that follows its own storage-alias lowering."""
    reached = []

    def gated(add):
        return lambda *arguments: add(*arguments) if reached else None

    groups = [
        *vars(libtriton.passes).values(),
        *vars(libtriton.nvidia.passes).values(),
        libtriton.tlx.tlx_passes,
    ]
    with monkeypatch.context() as patch:
        for group in groups:
            for name in [name for name in dir(group) if name.startswith("add_")]:
                patch.setattr(group, name, gated(getattr(group, name)))
        patch.setattr(libtriton.tlx.tlx_passes, "add_tlx_storage_alias_lowering", reached.append)
        target = target_of(text)
        backend = make_backend(target)
        return backend.make_ttgir(parse(text), {}, backend.parse_options({}), target.arch).str()


@needs_tlx
@pytest.mark.parametrize(
    "path", [*dumps("*/*.prealias"), *sorted(INPUTS.glob("*.prealias.ttgir"))], ids=lambda path: path.stem
)
def test_a_real_kernel_compiles_with_our_pass_in_place_of_fbtritons(path, monkeypatch):
    outcome = lowered(path.read_text())
    kernel = compile_text(finish_ttgir(outcome.text, monkeypatch))
    assert kernel.asm["cubin"]
    assert not outcome.placement or kernel.metadata.tmem_size >= outcome.placement.allocated
