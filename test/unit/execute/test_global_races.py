"""Races in global memory are found and name both ops. Each has a twin that is silent."""

import numpy as np
import pytest

from support.snippets import executed, findings, kernel, pointers
from tritonlite.diagnostics import Severity

BARRIER = "gpu.barrier"
MIRRORED = """
    %last = arith.constant dense<127> : !ints
    %back = arith.subi %last, %i : !ints
"""


def ints(count=128, start=1000):
    return np.arange(start, start + count, dtype=np.int32)


def race(later, earlier):
    return {("global-race", later, earlier)}


def read_back(between="", offsets="%back", stored="%i", used=True):
    body = f"""{MIRRORED}{pointers("%w", "%work")}{pointers("%r", "%work", offsets)}{pointers("%o", "%out")}
        tt.store %w, {stored} : !ptrs loc("k.py":3:1)
        {between}
        %x = tt.load %r : !ptrs loc("k.py":5:1)
        tt.store %o, {"%x" if used else "%i"} : !ptrs"""
    return kernel("%work: !ptr, %out: !ptr", body)


def test_a_warp_loads_what_another_stored():
    result = executed(read_back(), [ints(), ints()])
    assert findings(result) == race("tt.load", "tt.store")
    text = result.describe()
    assert "element 127 of work, which another warp writes" in text
    assert text.index("k.py:5") < text.index("k.py:3")


REDUCTION = """%sum = "tt.reduce"(%i) <{axis = 0 : i32}> ({
    ^bb0(%a: i32, %b: i32):
      %s = arith.addi %a, %b : i32
      tt.reduce.return %s : i32
    }) : (!ints) -> i32"""


@pytest.mark.parametrize(
    ("text", "work"),
    [
        (read_back(BARRIER), ints()),
        (read_back(REDUCTION), ints()),
        (read_back(offsets="%i"), ints()),
        (read_back(used=False), ints()),
        (read_back(), ints(start=0)),
    ],
    ids=["barrier", "barrier in a reduction", "same warp", "data unused", "stores what was there"],
)
def test_a_read_back_that_is_safe(text, work):
    assert executed(text, [work, ints()]).ok


@pytest.mark.parametrize(
    ("threads", "expected"),
    [(128, set()), (32, race("tt.load", "tt.store")), (96, {("deadlock", "ttng.wait_barrier_named", None)})],
)
def test_a_named_barrier_orders_only_the_warps_that_it_counts(threads, expected):
    meet = f"%count = arith.constant {threads} : i32\nttng.wait_barrier_named %c2, %count : i32, i32"
    assert findings(executed(read_back(meet), [ints(), ints()])) == expected


@pytest.mark.parametrize(("between", "expected"), [("", race("tt.store", "tt.load")), (BARRIER, set())])
def test_a_reversal_in_place(between, expected):
    body = f"""{MIRRORED}{pointers("%r", "%io", "%back")}{pointers("%w", "%io")}
        %x = tt.load %r : !ptrs
        {between}
        tt.store %w, %x : !ptrs"""
    assert findings(executed(kernel("%io: !ptr", body), [ints()])) == expected


def test_bytes_of_one_word_do_not_meet_but_bytes_and_their_word_do():
    def text(offset):
        body = f"""
            %byte = tt.bitcast %io : !ptr -> !tt.ptr<i8>
            %own = tt.addptr %byte, %pid : !tt.ptr<i8>, i32
            %at = arith.constant {offset} : i32
            %word = tt.addptr %io, %at : !ptr, i32
            %seen = tt.load %word : !ptr
            %narrow = arith.trunci %seen : i32 to i8
            tt.store %own, %narrow : !tt.ptr<i8>"""
        return kernel("%io: !ptr", body)

    assert executed(text(1), [ints()], 4).ok
    assert race("tt.store", "tt.load") <= findings(executed(text(0), [np.array([7, 0], np.int32)], 4))


def scalar_then_tensor(first, second):
    body = f"""{pointers("%o", "%out")}
        {first}
        %x = tt.load %one : !ptr
        {second}
        %all = tt.splat %x : i32 -> !ints
        tt.store %o, %all : !ptrs"""
    return executed(kernel("%one: !ptr, %out: !ptr", body), [ints(1), ints()])


def test_every_warp_loads_a_scalar_that_one_stores():
    store = "tt.store %one, %c2 : !ptr"
    assert [fault.severity for fault in scalar_then_tensor(store, "").faults] == [Severity.ERROR]
    assert [fault.severity for fault in scalar_then_tensor("", store).faults] == [Severity.WARNING]
    assert scalar_then_tensor(f"{store}\n{BARRIER}", "").ok


def test_a_scalar_that_stays_a_scalar_is_the_first_warps_alone():
    body = "%x = tt.load %one : !ptr\n%y = arith.addi %x, %c1 : i32\ntt.store %one, %y : !ptr"
    assert executed(kernel("%one: !ptr", body), [ints(1)]).ok
    assert findings(executed(kernel("%one: !ptr", body), [ints(1)], 2)) >= race("tt.store", "tt.store")


WAIT = "%done = ttg.async_wait %group {num = 0 : i32}"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("", WAIT, race("tt.store", "ttg.async_copy_global_to_local")), (WAIT, "", set())],
)
def test_a_store_under_a_pipelined_copy(first, second, expected):
    body = f"""{pointers("%p", "%io")}
        %slot = ttg.local_alloc : () -> !buffer
        %copy = ttg.async_copy_global_to_local %p, %slot : !ptrs -> !buffer
        %group = ttg.async_commit_group tokens %copy
        {first}
        tt.store %p, %i : !ptrs
        {second}"""
    assert findings(executed(kernel("%io: !ptr", body), [ints()])) == expected


STORE_WAIT = "ttng.async_tma_store_wait {pendings = 0 : i32}"
READ_WAIT = "ttng.async_tma_store_wait {pendings = 0 : i32, read_only}"


def ptx_wait(text):
    return f"""%none = tt.elementwise_inline_asm "cp.async.bulk.wait_group{text}; mov.b32 $0, 0;"
        {{constraints = "=r", packed_element = 1 : i32, pure = false}} -> i32
        {STORE_WAIT}"""


@pytest.mark.parametrize(
    ("wait", "is_safe"),
    [
        ("", False),
        (STORE_WAIT, False),
        (ptx_wait(".read 0"), False),
        (ptx_wait(" 1"), False),
        (ptx_wait(" 0"), True),
    ],
)
def test_a_load_before_a_bulk_store_is_waited_for(wait, is_safe):
    body = f"""{pointers("%p", "%work")}{pointers("%o", "%out")}
        %size = arith.constant 512 : i32
        %slot = ttg.local_alloc %i : (!ints) -> !buffer
        ttng.fence_async_shared {{bCluster = false}}
        {BARRIER}
        ttng.async_store %slot, %work, %size : !buffer, !ptr
        {wait}
        %x = tt.load %p : !ptrs
        {STORE_WAIT}
        tt.store %o, %x : !ptrs"""
    result = executed(kernel("%work: !ptr, %out: !ptr", body), [ints(), ints()])
    assert findings(result) == (set() if is_safe else race("tt.load", "ttng.async_store"))
    assert result.arrays["out"].tolist() == list(range(128))


def test_programs_that_store_to_one_place():
    def text(value):
        body = f"{pointers('%o', '%out')} %x = tt.splat {value} : i32 -> !ints\ntt.store %o, %x : !ptrs"
        return kernel("%out: !ptr", body)

    result = executed(text("%pid"), [ints()], 2)
    assert findings(result) == race("tt.store", "tt.store")
    assert "in program 1,0,0, tt.store writes element 0 of out, which program 0,0,0" in result.describe()
    assert executed(text("%c2"), [ints()], 2).ok
    assert result.faults[0].severity is Severity.ERROR
    assert [fault.severity for fault in executed(text("%pid"), [ints()], None).faults] == [Severity.WARNING]


def test_a_split_sum_that_one_program_clears():
    def text(clears):
        body = f"""{pointers("%o", "%out")}
            %zero = arith.constant dense<0> : !ints
            %first = arith.cmpi eq, %pid, {clears} : i32
            scf.if %first {{ tt.store %o, %zero : !ptrs }}
            %old = tt.atomic_rmw add, acq_rel, gpu, %o, %i : (!ptrs, !ints) -> !ints"""
        return kernel("%out: !ptr", body)

    zeros = np.zeros(128, np.int32)
    assert findings(executed(text("%c0"), [zeros], 2)) == race("tt.atomic_rmw", "tt.store")
    assert findings(executed(text("%c1"), [zeros], 2)) == race("tt.store", "tt.atomic_rmw")
    assert executed(text("%c2"), [zeros], 2).ok


def spin(poll, again="ne, %seen, %c1"):
    return f"""
        scf.while : () -> () {{
          %seen = {poll}
          %again = arith.cmpi {again} : i32
          scf.condition(%again)
        }} do {{
          scf.yield
        }}"""


def locked(take="acquire, gpu", give="release, gpu", before_giving=BARRIER, gives=True):
    release = f"%gone = tt.atomic_rmw exch, {give}, %lock, %c0 : (!ptr, i32) -> i32"
    body = f"""{pointers("%p", "%sum")}
        {spin(f"tt.atomic_cas {take}, %lock, %c0, %c1 : (!ptr, i32, i32) -> i32", "eq, %seen, %c1")}
        %x = tt.load %p : !ptrs
        %y = arith.addi %x, %i : !ints
        tt.store %p, %y : !ptrs
        {before_giving}
        {release if gives else ""}"""
    return kernel("%lock: !ptr, %sum: !ptr", body)


def under_lock(text, release="3.6"):
    return executed(text, [np.zeros(1, np.int32), ints()], 3, release)


def test_a_lock_orders_programs():
    result = under_lock(locked())
    assert result.ok and result.arrays["sum"].tolist() == (ints() + 3 * np.arange(128)).tolist()


@pytest.mark.parametrize(
    "mistake",
    [
        {"take": "relaxed, gpu"},
        {"give": "relaxed, gpu"},
        {"take": "acquire, cta"},
        {"give": "release, cta"},
        {"before_giving": ""},
    ],
    ids=str,
)
def test_a_lock_that_does_not(mistake):
    assert findings(under_lock(locked(**mistake))) >= race("tt.load", "tt.store")


def test_triton_3_9_has_its_own_barrier_before_a_release():
    assert under_lock(locked(before_giving=""), "3.9").ok


def test_fences_make_relaxed_atomics_order():
    fence = 'ttng.fence {scope = "gpu"}'
    assert under_lock(locked("relaxed, gpu", "relaxed, gpu", f"{fence}\n{BARRIER}"), "3.7+fb").ok


def test_a_lock_that_is_kept_is_a_deadlock():
    result = under_lock(locked(gives=False))
    assert findings(result) == {("deadlock", "scf.while", "tt.atomic_cas")} and not result.finished


ACQUIRE = spin("tt.atomic_rmw or, acquire, gpu, %flag, %c0 : (!ptr, i32) -> i32")


def handed_back(wait=ACQUIRE, giver="%c2"):
    """The first program needs a scalar of the last, as the owner of a tile does in stream-K."""
    body = f"""
        %takes = arith.cmpi eq, %pid, %c0 : i32
        scf.if %takes {{
          {wait}
          %x = tt.load %part : !ptr
          tt.store %out, %x : !ptr
        }}
        %gives = arith.cmpi eq, %pid, {giver} : i32
        scf.if %gives {{
          tt.store %part, %c128 : !ptr
          %old = tt.atomic_rmw exch, release, gpu, %flag, %c1 : (!ptr, i32) -> i32
        }}"""
    zero = np.zeros(1, np.int32)
    release = "3.9" if "atomic_poll" in wait else "3.6"
    return executed(kernel("%flag: !ptr, %part: !ptr, %out: !ptr", body), [zero, zero, zero], 3, release)


COUNTING = """
    %tries = scf.while (%n = %c0) : (i32) -> i32 {
      %seen = tt.atomic_rmw or, acquire, gpu, %flag, %c0 : (!ptr, i32) -> i32
      %unset = arith.cmpi eq, %seen, %c0 : i32
      %patient = arith.cmpi slt, LIMITED, %c128 : i32
      %again = arith.andi %unset, %patient : i1
      scf.condition(%again) %n : i32
    } do {
    ^bb0(%n: i32):
      %next = arith.addi %n, %c1 : i32
      scf.yield %next : i32
    }"""
POLL = "%ok = tt.atomic_poll acquire, gpu, %flag, %c1 TIMEOUT : !ptr, i32 -> i1"
IN_PTX = spin("""tt.elementwise_inline_asm "ld.acquire.gpu.global.b32 $0, [$1];"
    {constraints = "=r,l", packed_element = 1 : i32, pure = false} %flag : !ptr -> i32""")


@pytest.mark.parametrize(
    "wait", [ACQUIRE, IN_PTX, COUNTING.replace("LIMITED", "%c0"), POLL.replace("TIMEOUT", "")]
)
def test_a_program_waits_for_a_later_one_or_for_ever(wait):
    result = handed_back(wait)
    assert result.ok and result.arrays["out"] == 128
    (fault,) = handed_back(wait, giver="%c128").faults
    assert fault.kind == "deadlock" and "program 0,0,0 spins for ever" in fault.message


@pytest.mark.parametrize(
    "wait",
    [
        COUNTING.replace("LIMITED", "%n"),
        "%ns = arith.constant 9 : i64\n" + POLL.replace("TIMEOUT", "timeout %ns"),
    ],
)
def test_a_wait_that_gives_up_is_no_deadlock(wait):
    assert handed_back(wait, giver="%c128").ok


def test_a_wait_that_counts_its_trips_lets_the_others_run():
    result = handed_back(COUNTING.replace("LIMITED", "%n"))
    assert result.ok and result.arrays["out"] == 128


@pytest.mark.parametrize(("wait", "is_safe"), [(READ_WAIT, False), (STORE_WAIT, True)])
def test_a_tile_that_is_announced_before_it_has_landed(wait, is_safe):
    aliases = """
        #plain = #ttg.nvmma_shared<{swizzlingByteWidth = 0, transposed = false, elementBitWidth = 32, rank = 1}>
        !map = !tt.tensordesc<128xi32, #plain>
        !tile = !ttg.memdesc<128xi32, #plain, #smem, mutable>"""
    body = f"""{pointers("%o", "%out")}
        %gives = arith.cmpi eq, %pid, %c1 : i32
        scf.if %gives {{
          %slot = ttg.local_alloc %i : (!ints) -> !tile
          ttng.async_tma_copy_local_to_global %letter[%c0] %slot : !map, !tile
          {wait}
          %old = tt.atomic_rmw exch, release, gpu, %flag, %c1 : (!ptr, i32) -> i32
        }} else {{
          {ACQUIRE}
          %x = tt.descriptor_load %letter[%c0] : !map -> !ints
          tt.store %o, %x : !ptrs
        }}"""
    text = kernel("%letter: !map, %size: i32, %step: i64, %flag: !ptr, %out: !ptr", body, aliases=aliases)
    result = executed(text, [ints(), np.zeros(1, np.int32), ints()], 2, "3.9")
    expected = race("tt.descriptor_load", "ttng.async_tma_copy_local_to_global")
    assert findings(result) == (set() if is_safe else expected)
    assert is_safe or "read_only" in result.describe()


@pytest.mark.parametrize(
    "wait", [spin("tt.load %flag {isVolatile = true} : !ptr"), IN_PTX.replace("acquire.gpu", "volatile")]
)
def test_a_volatile_poll_acquires_nothing(wait):
    assert findings(handed_back(wait)) == race("tt.load", "tt.store")


@pytest.mark.parametrize(
    ("order", "expected"), [("acq_rel", set()), ("relaxed", race("tt.load", "tt.store"))]
)
def test_the_last_program_to_count_reads_all_parts(order, expected):
    body = f"""{pointers("%p", "%parts")}{pointers("%o", "%out")}
        %own = tt.addptr %parts, %pid : !ptr, i32
        tt.store %own, %pid : !ptr
        %count = tt.atomic_rmw add, {order}, gpu, %counter, %c1 : (!ptr, i32) -> i32
        %is_last = arith.cmpi eq, %count, %c2 : i32
        scf.if %is_last {{
          %x = tt.load %p : !ptrs
          tt.store %o, %x : !ptrs
        }}"""
    text = kernel("%counter: !ptr, %parts: !ptr, %out: !ptr", body)
    assert findings(executed(text, [np.zeros(1, np.int32), ints(), ints()], 3, "3.6")) == expected


def rows(start):
    """Each program fills 1024 elements from `start`."""
    body = f"""
        {start}
        %row = tt.addptr %out, %start : !ptr, i32
        %j = tt.make_range {{start = 0 : i32, end = 1024 : i32}} : tensor<1024xi32, #row>
        %base = tt.splat %row : !ptr -> tensor<1024x!tt.ptr<i32>, #row>
        %p = tt.addptr %base, %j : tensor<1024x!tt.ptr<i32>, #row>, tensor<1024xi32, #row>
        %x = tt.splat %pid : i32 -> tensor<1024xi32, #row>
        tt.store %p, %x : tensor<1024x!tt.ptr<i32>, #row>"""
    return kernel("%out: !ptr, %stride: i32", body)


def test_an_overlap_that_comes_of_seeded_numbers_is_no_race():
    text = rows("%part = arith.shrsi %stride, %c2 : i32\n%start = arith.muli %pid, %part : i32")
    seeded = executed(text, grid=2)
    assert seeded.ok
    assert findings(executed(text, dict(seeded.scalars), 2)) == race("tt.store", "tt.store")
    assert findings(executed(rows("%start = arith.muli %stride, %c2 : i32"), grid=2)) == race(
        "tt.store", "tt.store"
    )


def test_an_overlap_is_no_race_in_a_kernel_that_runs_only_on_round_numbers():
    start = """%rest = arith.remsi %stride, %c128 : i32
        %is_odd = arith.cmpi ne, %rest, %c0 : i32
        scf.while : () -> () { scf.condition(%is_odd) } do { scf.yield }
        %start = arith.muli %pid, %stride : i32"""
    assert executed(rows(start), grid=2).ok
