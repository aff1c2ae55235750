"""Which launches `check` traces, what it calls certain, and where it says that it gave up."""

import pytest

from support.checking import diagnostics, findings
from support.racing_kernels import RACING_KERNELS, RacingKernel
from support.snippets import kernel

BARRIERS = "!ttg.memdesc<3x1xi64, #flat, #smem, mutable>"
RING = "!ttg.memdesc<3x128xi32, #flat, #smem, mutable>"


def side(trips, body, waits, signals, flip):
    """One partition's loop round a ring of three."""
    return f"""
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %three = arith.constant 3 : i32
        %flip = arith.constant {flip} : i32
        %data = arith.constant dense<1> : !ints
        scf.for %trip = %zero to {trips} step %one : i32 {{
          %at = arith.remsi %trip, %three : i32
          %lap = arith.divsi %trip, %three : i32
          %odd = arith.andi %lap, %one : i32
          %phase = arith.xori %odd, %flip : i32
          %awaited = ttg.memdesc_index {waits}[%at] : {BARRIERS} -> !bar
          ttng.wait_barrier %awaited, %phase : !bar
          {body}
          %signalled = ttg.memdesc_index {signals}[%at] : {BARRIERS} -> !bar
          ttng.arrive_barrier %signalled, 1 : !bar
        }}"""


def pipeline(counting, *, consumed="%trips", first="", last=""):
    """`counting` defines `%trips`, which the producer makes."""
    inits = "".join(
        f"%{name}{at} = ttg.memdesc_index %{name}[%c{at}] : {BARRIERS} -> !bar\nttng.init_barrier %{name}{at}, 1 : !bar\n"
        for name in ("full", "empty")
        for at in range(3)
    )
    slot = f"%slot = ttg.memdesc_index %RING[%at] : {RING} -> !buffer\n"
    load = slot.replace("RING", "ring") + "%x = ttg.local_load %slot : !buffer -> !ints"
    store = slot.replace("RING", "own") + "ttg.local_store %data, %slot : !ints -> !buffer"
    body = f"""{counting}
        %ring = ttg.local_alloc : () -> {RING}
        %full = ttg.local_alloc : () -> {BARRIERS}
        %empty = ttg.local_alloc : () -> {BARRIERS}
        {inits}
        ttg.warp_specialize(%ring, %full, %empty, %trips) default {{
          {first}
          {side(consumed, load, "%full", "%empty", 0)}
          {last}
          ttg.warp_yield
        }} partition0(%own: {RING}, %filled: {BARRIERS}, %free: {BARRIERS}, %count: i32) num_warps(4) {{
          {side("%count", store, "%free", "%filled", 1)}
          ttg.warp_return
        }} : ({RING}, {BARRIERS}, {BARRIERS}, i32) -> ()"""
    return kernel("%n: i32", body)


BY_ARGUMENT = "%trips = arith.addi %n, %c0 : i32"
PEELED_WAIT = "ttng.wait_barrier %full0, %c0 : !bar"
OWN_BARRIER = "%name = arith.constant 9 : i32\nttng.wait_barrier_named %name, %c128 : i32, i32\n"


@pytest.mark.parametrize("beside", ["", OWN_BARRIER])
def test_a_hang_with_no_work_is_a_warning_that_names_the_launch(beside):
    assert findings(pipeline(BY_ARGUMENT, first=beside), "3.7+fb") == set()
    [found] = diagnostics(pipeline(BY_ARGUMENT, first=beside + PEELED_WAIT), "3.7+fb")
    assert (found.severity.value, found.rule) == ("warning", "barrier-never-completes")
    assert "n = 0" in found.message


def test_a_hang_in_every_launch_is_an_error():
    text = pipeline(f"{BY_ARGUMENT}\n%more = arith.addi %trips, %c1 : i32", consumed="%more")
    assert findings(text, "3.6") == {"error barrier-never-completes"}


def test_a_split_with_no_tiles_hangs():
    """There is always one tile, but not for every program."""
    counting = """%c4 = arith.constant 4 : i32
        %all = arith.maxsi %n, %c1 : i32
        %split = arith.remsi %pid, %c4 : i32
        %rest = arith.subi %all, %split : i32
        %trips = arith.ceildivsi %rest, %c4 : i32"""
    assert findings(pipeline(counting), "3.6") == set()
    [found] = diagnostics(pipeline(counting, first=PEELED_WAIT), "3.6")
    assert found.rule == "barrier-never-completes" and "program 15" in found.message


def test_so_does_one_whose_tiles_are_a_constant():
    counting = "%c13 = arith.constant 13 : i32\n%trips = arith.subi %c13, %pid : i32"
    assert findings(pipeline(counting), "3.6") == set()
    assert findings(pipeline(counting, first=PEELED_WAIT), "3.6") == {"warning barrier-never-completes"}


@pytest.mark.parametrize(("predicate", "hangs"), [("sgt", False), ("sge", True)])
def test_a_launch_keeps_to_what_the_kernel_assumes(predicate, hangs):
    assumed = f"%claim = arith.cmpi {predicate}, %n, %c0 : i32\nllvm.intr.assume %claim : i1\n{BY_ARGUMENT}"
    assert bool(findings(pipeline(assumed, first=PEELED_WAIT), "3.6")) == hangs


def test_launches_above_an_assumed_bound_still_differ():
    """The consumer takes one tile too many where their number is odd."""
    counting = f"""%c64 = arith.constant 64 : i32
        %claim = arith.cmpi sge, %n, %c64 : i32
        llvm.intr.assume %claim : i1
        {BY_ARGUMENT}
        %odd_one = arith.andi %n, %c1 : i32
        %even = arith.addi %n, %odd_one : i32"""
    assert findings(pipeline(counting, consumed="%even"), "3.6") == {"warning barrier-never-completes"}


TILE = """%ones = arith.constant dense<1.0> : !tile
    «ttng.async_tma_store_wait {pendings = 0 : i32}»
    ttg.local_store %ones, %b : !tile -> !b
    ttng.fence_async_shared {bCluster = false}
    ttng.async_tma_copy_local_to_global %out[%tile, %c0] %b : !desc, !b"""
TILE_LOOPS = {
    "for": f"scf.for %tile = %pid to %tiles step %step : i32 {{ {TILE} }}",
    "while": f"""%last = scf.while (%at = %pid) : (i32) -> i32 {{
          %more = arith.cmpi slt, %at, %tiles : i32
          scf.condition(%more) %at : i32
        }} do {{
        ^bb0(%tile: i32):
          {TILE}
          %next = arith.addi %tile, %step : i32
          scf.yield %next : i32
        }}""",
    "for each of its share": f"""%share = arith.ceildivsi %tiles, %step : i32
        scf.for %tile = %c0 to %share step %c1 : i32 {{ {TILE} }}""",
}


def persistent(loop, step, *, sound):
    body = f"""%grid = tt.get_num_programs x : i32
        %step = {step}
        {TILE_LOOPS[loop]}
        ttng.async_tma_store_wait {{pendings = 0 : i32}}"""
    signature = "@f(%tiles: i32, %sms: i32 {tt.divisibility = 16 : i32}, "
    return RacingKernel(None, body).text(sound=sound).replace("@f(", signature)


@pytest.mark.parametrize("loop", TILE_LOOPS)
@pytest.mark.parametrize(
    "step",
    [
        "arith.addi %grid, %c0 : i32",
        "arith.divsi %grid, %c2 : i32",
        "arith.addi %sms, %c0 : i32",
        "arith.constant 132 : i32",
    ],
)
def test_a_persistent_loop_gets_to_its_second_tile(loop, step):
    assert diagnostics(persistent(loop, step, sound=True), "3.6") == []
    assert [found.rule for found in diagnostics(persistent(loop, step, sound=False), "3.6")] == [
        "async-overwrite"
    ]


def test_or_it_says_so():
    step = "arith.addi %sms, %tiles : i32"
    [found] = diagnostics(persistent("for", step, sound=False), "3.6")
    assert found.rule == "async-unchecked" and "twice" in found.message


def test_a_threads_number_is_not_guessed():
    elected = """%thread = gpu.thread_id x
        %number = arith.index_cast %thread : index to i32
        %leads = arith.cmpi eq, %number, %c0 : i32
        scf.if %leads { ttng.arrive_barrier %full0, 1 : !bar }"""
    [found] = diagnostics(pipeline(BY_ARGUMENT, first=elected), "3.7+fb")
    assert found.rule == "async-unchecked" and "different paths" in found.message


@pytest.mark.parametrize(
    ("name", "threads", "expected"),
    [
        (0, 128, set()),
        (0, 256, {"warning barrier-name"}),
        (1, 128, {"warning barrier-name"}),
        (2, 128, {"warning barrier-name"}),
        (3, 128, set()),
        (16, 128, {"error barrier-name"}),
    ],
)
def test_a_named_barrier_that_triton_uses_too(name, threads, expected):
    wait = f"""%name = arith.constant {name} : i32
        %threads = arith.constant {threads} : i32
        ttng.wait_barrier_named %name, %threads : i32, i32"""
    assert {
        each for each in findings(pipeline(BY_ARGUMENT, first=wait), "3.7+fb") if "name" in each
    } == expected


@pytest.mark.parametrize("trips", [128, 512, 100_001])
def test_partitions_skip_the_trips_of_a_long_loop_in_step(trips):
    counting = f"%trips = arith.constant {trips} : i32\n%fewer = arith.constant {trips - 1} : i32"
    assert diagnostics(pipeline(counting), "3.6") == []
    late = f"""%at = arith.constant {(trips - 1) % 3} : i32
        %slot = ttg.memdesc_index %ring[%at] : {RING} -> !buffer
        %x = ttg.local_load %slot : !buffer -> !ints"""
    assert findings(pipeline(counting, consumed="%fewer", last=late), "3.6") == {
        "warning async-partition-race"
    }


def test_it_says_where_it_gives_up():
    asm = '%r = tt.elementwise_inline_asm "bar.sync 7; // $0" {constraints = "=r", packed_element = 1 : i32, pure = false} -> i32'
    text = pipeline(BY_ARGUMENT, first=asm)
    [found] = diagnostics(text, "3.6")
    assert "not all checked" in found.message and asm in text.splitlines()[found.to_json()["line"] - 1]


@pytest.mark.parametrize(("release", "is_fenced"), [("3.6", False), ("3.7", True), ("3.7+fb", True)])
def test_a_fence_that_the_release_adds_is_not_asked_for(release, is_fenced):
    text = RACING_KERNELS["store with no fence"].text(sound=False)
    assert findings(text, release) == (set() if is_fenced else {"warning async-proxy-fence"})


@pytest.mark.parametrize(("stride", "expected"), [(1, set()), (2, {"warning async-warp-race"})])
def test_a_slot_of_tensor_memory_has_its_own_layout(stride, expected):
    """fbtriton indexes an unpacked ring as a packed slot, which ends before the columns of the other view."""

    def view(shape, columns, stride=1):
        encoding = f"#ttng.tensor_memory_encoding<blockM = 128, blockN = {columns}, colStride = {stride}>"
        return f"!ttg.memdesc<{shape}, {encoding}, #ttng.tensor_memory, mutable>"

    pool, ring = view("1x128x32xf32", 32), view("1x128x32xf16", 32, 2)
    whole, slot = view("128x32xf32", 32), view("128x32xf16", 32, stride)
    upper = view("128x16xf32", 16).replace("mutable", "mutable, 128x32")
    lanes = "lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [64, 0], [0, {}]], block = []"
    narrow = f"tensor<128x16xf32, #ttg.linear<{{register = [[0, 1], [0, 2], [0, 4]], {lanes.format(8)}}}>>"
    wide = f"tensor<128x32xf16, #ttg.linear<{{register = [[0, 1], [0, 2], [0, 4], [0, 8]], {lanes.format(16)}}}>>"
    text = f"""module attributes {{"ttg.num-warps" = 8 : i32, ttg.target = "cuda:100"}} {{
      tt.func public @f(%p: {wide}, %on: i1) {{
        %c0 = arith.constant 0 : i32
        %pool = ttng.tmem_alloc : () -> {pool}
        %whole = ttg.memdesc_index %pool[%c0] : {pool} -> {whole}
        %upper = ttng.tmem_subslice %whole {{N = 16 : i32}} : {whole} -> {upper}
        %ring = ttg.memdesc_reinterpret %pool : {pool} -> {ring}
        %slot = ttg.memdesc_index %ring[%c0] : {ring} -> {slot}
        %x = ttng.tmem_load %upper : {upper} -> {narrow}
        ttng.tmem_store %p, %slot, %on : {wide} -> {slot}
        tt.return
      }}
    }}"""
    assert findings(text, "3.7+fb") == expected
