"""`specialize-warps` and `overlap-dots`: what they make of a loop, and what they leave alone."""

import re

import pytest

import tritonlite
from support.attention_kernels import KEYS, Attention
from support.dumps import DATA
from support.remarks import rewritten
from support.wgmma_kernels import Gemm
from tritonlite.analysis.wgmma.schedule import Unit, schedules
from tritonlite.execute import compare

BOTH = "specialize-warps,overlap-dots"
REAL_ATTENTION = (DATA / "triton-3.6.0" / "attention_fwd_sm90_causal.ttgir").read_text()
END_OF_TRIP = "// end of a trip"


def assert_same(kernel, text, after, lengths):
    modules = [tritonlite.parse(each, kernel.release) for each in (text, after)]
    for length in lengths:
        outcome = compare(*modules, kernel.arguments(length), grid=1)
        assert outcome.equal and outcome.after.ok, outcome.describe()


def first_round(text):
    """The dots, waits, arrivals and exponentials of the first loop."""
    body = text[text.index("scf.for") : text.index("scf.yield", text.index("scf.for"))]
    found = re.findall(r"ttng\.(wait|arrive)_barrier|warp_group_(dot) |pendings = (\d)|math\.(exp2)", body)
    return " ".join(map("".join, found))


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ("specialize-warps", "wait dot 0 arrive exp2 exp2 wait dot 0 arrive"),
        (BOTH, "wait wait dot dot 1 arrive exp2 exp2 0 arrive"),
        ("overlap-dots", "wait wait dot dot 1 exp2 exp2 0"),
    ],
)
def test_the_order_of_a_round_of_attention(pipeline, expected):
    kernel = Attention()
    after, _ = rewritten(kernel.text(), pipeline)
    assert first_round(after) == expected
    assert_same(kernel, kernel.text(), after, [0, KEYS, 4 * KEYS + 5])
    assert rewritten(after, pipeline)[0] == after


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        (Attention(loads="plain", mask="causal", loops=2), "4 warps and 2 consumers"),
        (Attention(loads="gathered", mask="window", release="3.9"), "4 warps and 2 consumers"),
        (Attention(loads="plain tma", scaled=True, stores_by_tma=True), "1 warp and 2 consumers"),
        (Attention(warps=4, loads="cp.async", ahead=1), "4 warps and 1 consumer"),
    ],
)
def test_every_kind_of_load(kernel, shape):
    after, remarks = rewritten(kernel.text(), BOTH, kernel.release)
    assert f"a producer of {shape}" in remarks and "not overlapped" not in remarks
    assert after.count("ttng.init_barrier") == 3 * 2 * (1 if kernel.scaled else 2) + ("tma" in kernel.loads)
    assert_same(kernel, kernel.text(), after, [KEYS - 3, 7 * KEYS + 5])


def test_a_gemm_keeps_a_dot_in_flight_and_frees_its_slot_a_trip_later():
    gemm = Gemm(pendings=1, n=16)
    after, _ = rewritten(gemm.text(), "wgmma-subtile{k=32},specialize-warps{slots=2}")
    assert "pendings = 0" not in after[after.index("scf.for") : after.index("scf.yield")]
    assert re.search(r"ttng.arrive_barrier \S+, 1, %", after)
    assert_same(gemm, gemm.text(), after, [0, gemm.k, 5 * gemm.k])


def test_two_ctas_share_an_sm_where_one_warpgroup_computes():
    after, _ = rewritten(Attention(warps=4).text(), "specialize-warps")
    assert "ttg.maxnreg = 128" in after and "requestedRegisters = array<i32: 24>" in after
    assert "requestedRegisters = array<i32: 240, 24>" in rewritten(Attention().text(), "specialize-warps")[0]


def test_a_mask_between_a_product_and_its_sum_learns_neither_the_half_nor_the_trip():
    def hidden_integers(kernel, pipeline):
        return len(re.findall(r"tether.*packed_element = 1", rewritten(kernel.text(), pipeline)[0]))

    assert hidden_integers(Attention(), BOTH) == 0
    assert hidden_integers(Attention(mask="causal"), "specialize-warps") == 2
    assert hidden_integers(Attention(mask="causal"), "overlap-dots") == 1


def in_a_trip(lines):
    return lambda text: text.replace(END_OF_TRIP, lines)


def at_the_end(lines):
    return lambda text: text.replace("tt.return\n}", f"{lines}\ntt.return\n}}")


def substituted(pattern, new):
    return lambda text: re.sub(pattern, new, text, count=1)


STORE = "tt.store %table, %one : !tt.ptr<i32>"
TID = '%t = tt.elementwise_inline_asm "mov.u32 $0, %tid.x;" {constraints = "=r", packed_element = 1 : i32, pure = true} -> i32'
SPIN = """scf.while : () -> () {
%seen = tt.atomic_cas acquire, gpu, %table, %zero, %one : (!tt.ptr<i32>, i32, i32) -> i32
%again = arith.cmpi ne, %seen, %zero : i32
scf.condition(%again)
} do {
scf.yield
}"""


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (in_a_trip(STORE), "copies may not run ahead of this 'tt.store'"),
        (in_a_trip("gpu.barrier"), "copies may not run ahead of this 'gpu.barrier'"),
        (at_the_end(TID), "depends on how many threads"),
        (at_the_end(SPIN), "may wait for another program"),
        (substituted(r"(ttng.wait_barrier \S+, %v\d+) :", r"\1, %maybe :"), "not every trip waits"),
        (substituted(r"arith.constant -1 :", "arith.constant 0 :"), "not a ring that is read in the order"),
        (
            substituted('"ttg.num-ctas"', '"ttg.maxnreg" = 200 : i32, "ttg.num-ctas"'),
            "the launch sets maxnreg",
        ),
    ],
)
def test_what_is_not_specialized(change, reason):
    maybe = "%true = arith.constant true\n%maybe = arith.cmpi slt, %one, %length : i32"
    text = change(Attention(warps=4).text().replace("%true = arith.constant true", maybe))
    after, remarks = rewritten(text, "specialize-warps")
    assert reason in remarks and after == tritonlite.to_text(tritonlite.parse(text, "3.6"))


def test_a_kernel_that_polls_is_not_specialized():
    poll = "%seen = tt.atomic_poll acquire, gpu, %table, %one : !tt.ptr<i32>, i32 -> i1"
    text = at_the_end(poll)(Attention(warps=4, release="3.9").text())
    after, remarks = rewritten(text, "specialize-warps", "3.9")
    assert "may wait for another program" in remarks and "warp_specialize" not in after


def test_rings_that_do_not_fit_are_not_made():
    after, remarks = rewritten(Attention(warps=4).text(), "specialize-warps{slots=30}")
    assert "bytes of shared memory" in remarks and "warp_specialize" not in after


def test_a_load_that_cp_async_would_fill_with_other_values_stays_a_load():
    kernel = Attention(loads="plain", warps=4)
    text = re.sub(r"dense<0.0> (: tensor<32x64xbf16)", r"dense<-0.0> \1", kernel.text())
    assert "copies no tile" in rewritten(text, "specialize-warps")[1]


LOADED = """%at = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32, COLUMNS>
%base = tt.splat %scales : !tt.ptr<bf16> -> tensor<64x!tt.ptr<bf16>, COLUMNS>
%from = tt.addptr %base, %at : tensor<64x!tt.ptr<bf16>, COLUMNS>, tensor<64xi32, COLUMNS>
%old = tt.load %from : tensor<64x!tt.ptr<bf16>, COLUMNS>
"""


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (
            '%sums = "tt.reduce"(ACC) <{axis = 0 : i32}> ({\n^bb0(%x: f32, %y: f32):\n%z = arith.addf %x, %y : f32\n'
            "tt.reduce.return %z : f32\n}) : (tensor<128x64xf32, #o>) -> tensor<64xf32, COLUMNS>\n"
            "%half = arith.truncf %sums : tensor<64xf32, COLUMNS> to tensor<64xbf16, COLUMNS>\n"
            "%at = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32, COLUMNS>\n"
            "%base = tt.splat %scales : !tt.ptr<bf16> -> tensor<64x!tt.ptr<bf16>, COLUMNS>\n"
            "%to = tt.addptr %base, %at : tensor<64x!tt.ptr<bf16>, COLUMNS>, tensor<64xi32, COLUMNS>\n"
            "tt.store %to, %half : tensor<64x!tt.ptr<bf16>, COLUMNS>",
            "the rows of this dot do not stay apart",
        ),
        (
            "%at = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32, COLUMNS>\n"
            "%base = tt.splat %out : !tt.ptr<bf16> -> tensor<64x!tt.ptr<bf16>, COLUMNS>\n"
            "%to = tt.addptr %base, %at : tensor<64x!tt.ptr<bf16>, COLUMNS>, tensor<64xi32, COLUMNS>\n"
            "%zeros = arith.constant dense<0.0> : tensor<64xbf16, COLUMNS>\n"
            "gpu.barrier\ntt.store %to, %zeros : tensor<64x!tt.ptr<bf16>, COLUMNS>",
            "'gpu.barrier' can go neither before the partitions nor into them",
        ),
        (
            LOADED + '%peak = "tt.reduce"(%old) <{axis = 0 : i32}> ({\n^bb0(%x: bf16, %y: bf16):\n'
            "%z = arith.maxnumf %x, %y : bf16\ntt.reduce.return %z : bf16\n}) : (tensor<64xbf16, COLUMNS>) -> bf16\n"
            "%peaks = tt.splat %peak : bf16 -> tensor<64xbf16, COLUMNS>\n"
            "%new = arith.subf %old, %peaks : tensor<64xbf16, COLUMNS>\n"
            "tt.store %from, %new : tensor<64x!tt.ptr<bf16>, COLUMNS>",
            "the other warpgroup may store over what this loads",
        ),
    ],
)
def test_warpgroups_that_need_each_other_stay_together(lines, reason):
    kernel = Attention()
    acc = re.findall(r"arith.divf (\S+),", kernel.text())[0]
    text = at_the_end(lines.replace("ACC", acc).replace("COLUMNS", "#ttg.slice<{dim = 0, parent = #o}>"))(
        kernel.text()
    )
    after, remarks = rewritten(text, BOTH)
    assert f"the warpgroups stay together: {reason}" in remarks and "1 consumer" in remarks
    assert_same(kernel, text, after, [3 * KEYS])


@pytest.mark.parametrize(("flag", "consumers"), [("", "2 consumers"), ("allow_reorder", "1 consumer")])
def test_a_reshape_that_may_reorder_keeps_its_warps(flag, consumers):
    lines = LOADED + (
        f"%new = tt.reshape %old {flag} : tensor<64xbf16, COLUMNS> -> tensor<64xbf16, COLUMNS>\n"
        "tt.store %from, %new : tensor<64x!tt.ptr<bf16>, COLUMNS>\n"
    )
    lines = lines.replace("COLUMNS", "#ttg.slice<{dim = 0, parent = #blocked}>")
    text = Attention().text().replace("%true = arith.constant true", lines + "%true = arith.constant true")
    remarks = rewritten(text, "specialize-warps")[1]
    assert consumers in remarks and ("in another order" in remarks) == bool(flag)


def with_a_folding_peak(text):
    """With the first trip's peak known, `maximumf` is its other operand: a product, which `subf` takes."""
    peak = r"(%v\d+) = arith.maxnumf (%loop\S+), (%r\d+) : (.*)"
    return re.sub(peak, r"%p = arith.mulf \3, \3 : \4\n\1 = arith.maximumf \2, %p : \4", text)


@pytest.mark.parametrize(
    ("kernel", "change", "reason"),
    [
        (Gemm(), str, "no arithmetic waits for a dot's result"),
        (Attention(loads="plain tma"), str, "a buffer would have to hold two trips' tiles"),
        (Attention(), in_a_trip("gpu.barrier"), "must stay after the 'ttng.warp_group_dot'"),
        (Attention(), with_a_folding_peak, "round differently"),
    ],
)
def test_what_is_not_overlapped(kernel, change, reason):
    after, remarks = rewritten(text := change(kernel.text()), "overlap-dots")
    assert reason in remarks and after == tritonlite.to_text(tritonlite.parse(text, "3.6"))


def with_tanh(text):
    call = r'%capped = tt.extern_elementwise \2 {libname = "", libpath = "", pure = true, symbol = "__nv_tanhf"} : (\3) -> \3'
    return re.sub(
        r"(%\w+) = math.exp2 (%\w+) : (tensor<128x64xf32, #mma\d*>)",
        call + r"\n\1 = math.exp2 %capped : \3",
        text,
        count=1,
    )


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (REAL_ATTENTION, "overlap"),
        (with_tanh(REAL_ATTENTION), "none"),
        (Attention().text(), "none"),
        (Attention(warps=4).text(), "none"),
        ((DATA / "triton-3.6.0" / "matmul_sm90.ttgir").read_text(), "none"),
    ],
    ids=["one CTA", "tanh", "two CTAs", "one warpgroup", "GEMM"],
)
def test_what_optimize_chooses(text, kind):
    after, remarks = rewritten(text, "optimize")
    assert ("ttg.warp_specialize" in after) == ("overlapped: each round" in remarks) == (kind == "overlap")


def test_the_report_shows_partitions_and_stages():
    module = tritonlite.parse(rewritten(Attention().text(), BOTH)[0], "3.6")
    first, second, producer = schedules(module)
    assert (first.partition, producer.partition) == ("default, 4 warps", "partition1, 1 warp")
    assert [event.is_ahead for event in second.events if event.unit is Unit.WGMMA] == [True, False]
    assert not any(
        event.is_ahead for event in schedules(tritonlite.parse(Attention().text(), "3.6"))[0].events
    )


@pytest.mark.parametrize("loads", ["tma", "cp.async"])
def test_queries_are_held_in_registers(loads):
    kernel = Attention(loads=loads, loops=2)
    after, _ = rewritten(kernel.text(), "specialize-warps{hold-a},overlap-dots")
    assert "ttng.warp_group_dot " in after and not re.search(r"warp_group_dot .* : !ttg.memdesc", after)
    assert_same(kernel, kernel.text(), after, [0, 4 * KEYS + 5])


def test_queries_that_a_trip_overwrites_are_not_held():
    text = Attention(warps=4).text()
    q, type = re.search(r"warp_group_dot (%\w+), .* : (!ttg.memdesc<.*?>) \*", text).groups()
    tile = "tensor<64x64xbf16, #blocked>"
    store = f"%zeros = arith.constant dense<0.0> : {tile}\nttg.local_store %zeros, {q} : {tile} -> {type}"
    after, remarks = rewritten(in_a_trip(store)(text), "specialize-warps{hold-a}")
    assert "specialized: a producer" in remarks and "ttg.local_load" not in after
