"""The Hopper passes keep every result bit for bit, and leave no race, stray read or endless wait."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tritonlite
from support.wgmma_kernels import FACTORS, Gemm
from tritonlite.execute import compare

SEEDED = {"derandomize": True, "deadline": None, "database": None, "phases": [Phase.generate]}

subtiles = st.builds(
    "wgmma-subtile{{k={} loads-ahead={}}}".format,
    st.sampled_from([32, 16, 64, 0]),
    st.sampled_from([1, 0, 8]),
)
prefetches = st.builds(
    "wgmma-prefetch{{subtiles={} convert={}}}".format,
    st.sampled_from([1, 2, 8]),
    st.sampled_from(["true", "false"]),
)
groupings = st.sampled_from(["group-barriers", "group-barriers{early-expects=false early-refills=false}"])


def gemms():
    return st.builds(
        Gemm,
        m=st.sampled_from([64, 128]),
        n=st.sampled_from([16, 64, 128]),
        k=st.sampled_from([64, 128]),
        weights=st.sampled_from(["i8", "f8E4M3FN", "int4", "fp4"]),
        factors=st.lists(st.sampled_from(FACTORS), max_size=3, unique=True).map(tuple),
        tma=st.booleans(),
        ahead=st.integers(1, 3),
        pendings=st.sampled_from([1, 0]),
        blocked=st.booleans(),
        dots=st.integers(1, 2),
        use_c=st.booleans(),
        store=st.sampled_from(["never", "sometimes", "always"]),
    )


def lengths(gemm):
    """No trip, one, fewer than are copied ahead, and enough to wrap every ring with a ragged last tile."""
    return 0, gemm.k, 2 * gemm.k - 32, 5 * gemm.k + 32


def assert_preserved(gemm, pipeline, ks):
    text = gemm.text()
    rewritten = tritonlite.optimize(text, pipeline, gemm.release)
    before, after = (tritonlite.parse(each, gemm.release) for each in (text, rewritten))
    for k in ks:
        outcome = compare(before, after, gemm.arguments(k), grid=1)
        assert outcome.equal and outcome.after.ok, f"K = {k}: {outcome.describe()}"
    return rewritten


@settings(max_examples=25, **SEEDED)
@given(gemms(), subtiles, subtiles)
def test_cutting_and_cutting_again(gemm, first, second):
    rewritten = assert_preserved(gemm, f"{first},{second}", [3 * gemm.k + 32])
    step = int(second.split("=")[1].split()[0]) or gemm.k
    # An A that is needed whole, in other threads, has no work that could be sliced.
    if not (gemm.blocked and gemm.dots == 2):
        assert rewritten.count("ttng.warp_group_dot ") == gemm.dots * gemm.k // step
    assert tritonlite.optimize(rewritten, second, gemm.release) == rewritten


@settings(max_examples=25, **SEEDED)
@given(gemms(), subtiles, prefetches, groupings)
def test_prefetching_on_any_number_of_trips(gemm, subtile, prefetch, grouping):
    rewritten = assert_preserved(gemm, f"{subtile},{prefetch},{grouping}", lengths(gemm))
    assert tritonlite.optimize(rewritten, f"{prefetch},{grouping}", gemm.release) == rewritten


@settings(max_examples=15, **SEEDED)
@given(gemms())
def test_optimize(gemm):
    rewritten = assert_preserved(gemm, "optimize", [0, 3 * gemm.k + 32])
    assert tritonlite.optimize(rewritten, "optimize", gemm.release) == rewritten


@pytest.mark.parametrize("tma", [True, False])
@pytest.mark.parametrize("ahead", [1, 2, 3])
def test_the_prefetch_overlaps_the_last_dot_only_where_the_next_tile_is_on_its_way(tma, ahead):
    gemm = Gemm(tma=tma, ahead=ahead, pendings=1, factors=("row",))
    rewritten = assert_preserved(gemm, "wgmma-subtile{k=32},wgmma-prefetch", lengths(gemm))
    body = rewritten[rewritten.index("scf.for") : rewritten.index("scf.yield")]
    assert body.rindex("ttg.local_load") > body.rindex("ttng.warp_group_dot ")
    assert (body.rindex("ttg.local_load") < body.rindex("ttng.warp_group_dot_wait")) == (ahead > 1)


@pytest.mark.parametrize(("store", "loads"), [("never", 1), ("sometimes", 2), ("always", 1)])
def test_scales_that_the_loop_overwrites_are_read_after_the_store(store, loads):
    gemm = Gemm(factors=("row",), store=store)
    rewritten = assert_preserved(gemm, "wgmma-prefetch{subtiles=0}", lengths(gemm))
    body = rewritten[rewritten.index("scf.for") : rewritten.index("scf.yield")]
    assert body.count("tt.load") == loads
    assert (body.index("tt.load") < body.index("ttng.warp_group_dot ")) == (store != "always")
