import io
import math
import tarfile
import zipfile
from dataclasses import replace

import pytest

from tritonlite.tools.bench_libraries.cases import CASES, at_other_tiles
from tritonlite.tools.bench_libraries.lifting import LiftingError, lift
from tritonlite.tools.bench_libraries.modes import CompileMode
from tritonlite.tools.bench_libraries.results import HUMMING, CaseRow, Entry, means_table, speed_table
from tritonlite.tools.bench_libraries.sources import SOURCES, KernelSource
from tritonlite.tools.bench_libraries.store import LibraryStore
from tritonlite.tools.bench_libraries.verdicts import Accuracy, CheckVerdict, Deviation, judge, judge_alone

KERNEL = """\
def kernel(x,
           y):  # oddly  spaced
    return helper(x) +  y"""
FILES = {
    "toy/kernels.py": f"import absent\n\n@absent.autotune(\n    1)\n@triton.jit(debug=True)\n{KERNEL}\n\ndef unused():\n    pass\n",
    "toy/utils.py": "@triton.jit\ndef helper(x):\n    return helper(x)\n\ndef kernel():\n    shadowed\n",
}
SOURCE = KernelSource("toy==1.0", tuple(FILES), ("kernel",), ("alias = helper",))


def wheel(folder):
    with zipfile.ZipFile(folder / "toy-1.0-py3-none-any.whl", "w") as archive:
        for name, text in FILES.items():
            archive.writestr(name, text)
    return folder / "toy-1.0-py3-none-any.whl"


def sdist(folder):
    with tarfile.open(folder / "toy-1.0.tar.gz", "w:gz") as archive:
        for name, text in FILES.items():
            member = tarfile.TarInfo(f"toy-1.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return folder / "toy-1.0.tar.gz"


@pytest.mark.parametrize("pack", [wheel, sdist])
def test_lifting_keeps_the_text_of_what_is_called_and_nothing_else(tmp_path, pack):
    text = lift(pack(tmp_path), SOURCE)
    assert f"\n@triton.jit(debug=True)\n{KERNEL}\n" in text
    assert "@triton.jit\ndef helper(x):" in text
    assert text.endswith("alias = helper\n")
    assert not any(word in text for word in ("absent", "unused", "shadowed"))


@pytest.mark.parametrize("pack", [wheel, sdist])
def test_lifting_names_what_is_missing(tmp_path, pack):
    archive = pack(tmp_path)
    with pytest.raises(LiftingError, match="has no file toy/moved.py"):
        lift(archive, replace(SOURCE, files=("toy/moved.py",)))
    with pytest.raises(LiftingError, match="does not define renamed"):
        lift(archive, replace(SOURCE, entry_points=("renamed",)))
    archive.write_bytes(archive.read_bytes()[:40])
    with pytest.raises(LiftingError, match="damaged"):
        lift(archive, SOURCE)


def test_a_filled_cache_needs_no_archive_until_the_version_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    (folder := tmp_path / "archives" / "toy-1.0").mkdir(parents=True)
    archive, store = wheel(folder), LibraryStore(tmp_path)
    store.prepare_kernel("toy", SOURCE)
    archive.unlink()
    store.prepare_kernel("toy", SOURCE)
    assert KERNEL in (tmp_path / "kernels" / "toy.py").read_text()
    with pytest.raises(LiftingError, match="could not fetch toy==2.0"):
        store.prepare_kernel("toy", replace(SOURCE, requirement="toy==2.0"))


def accuracy(from_stock, error, peak=None):
    from_float64 = None if error is None else Deviation(error, peak or error)
    return Accuracy(from_stock == 0, Deviation(from_stock, from_stock), from_float64)


STEADY, SPREAD, MISCOMPILED = accuracy(0, 1e-3), accuracy(5e-4, 1e-3), accuracy(0, 0.5)


@pytest.mark.parametrize(
    ("ours", "stock", "keeps_bits", "atomics", "verdict"),
    [
        (STEADY, STEADY, True, False, "same bits"),
        (accuracy(1e-9, 1e-4), STEADY, True, False, "WRONG"),
        (accuracy(1e-3, 2e-3), STEADY, False, False, "as accurate"),
        (accuracy(1e-3, 2.1e-3, 1e-3), STEADY, False, False, "WRONG"),
        (accuracy(1e-3, 1e-3, 0.3), STEADY, False, False, "WRONG"),
        (accuracy(math.nan, math.nan), STEADY, False, False, "WRONG"),
        (accuracy(9e-4, 1e-3), SPREAD, True, True, "within spread"),
        (accuracy(9e-4, 1.1e-3), STEADY, True, True, "as accurate"),
        (accuracy(2e-3, 1.9e-3), SPREAD, True, True, "WRONG"),
        (accuracy(2e-3, 1.9e-3), SPREAD, False, True, "as accurate"),
        (accuracy(math.nan, math.nan), SPREAD, True, True, "WRONG"),
        (accuracy(0.5, 1e-3), MISCOMPILED, True, False, "right"),
        (MISCOMPILED, MISCOMPILED, True, False, "WRONG"),
        (accuracy(1e-3, None), accuracy(0, None), False, False, "unchecked"),
        (accuracy(1e-3, None), accuracy(0, None), True, False, "WRONG"),
        (accuracy(0.1, None), accuracy(0, None), False, False, "WRONG"),
    ],
)
def test_verdicts(ours, stock, keeps_bits, atomics, verdict):
    assert judge(ours, stock, keeps_bits=keeps_bits, atomics=atomics) == verdict


def test_stock_may_vary_only_with_atomics():
    assert judge_alone(SPREAD, may_vary=True) == "right"
    assert judge_alone(SPREAD, may_vary=False) == "WRONG"


def test_only_reordering_modes_may_change_bits():
    names = [
        "optimize",
        "optimize{reorder=false}",
        "optimize{reorder=true}",
        "reorder",
        "tune",
        "merge-scales",
    ]
    assert [CompileMode(name).keeps_bits for name in names] == [True, True, False, False, False, False]


def row(case, microseconds, verdict=CheckVerdict.SAME_BITS):
    entries = {"stock": Entry(80, CheckVerdict.RIGHT), "optimize": Entry(microseconds, verdict, MISCOMPILED)}
    return CaseRow(case, entries)


def test_a_wrong_kernel_is_a_fault_and_earns_no_speedup():
    rows = [row(CASES[0], 40), row(CASES[1], 10), row(CASES[2], 1, CheckVerdict.WRONG)]
    assert "| int4 | 3 | 4.00x (2.00x), of only 2 |" in means_table(rows, ["optimize"])
    assert "| 80.0 | 1.0 (wrong) | right, WRONG |" in speed_table(rows, ["optimize"])
    assert [each.is_faulty() for each in rows] == [False, False, True]


def test_a_library_that_fails_is_reported_and_is_no_fault():
    measured = row(CASES[0], 40)
    measured.entries[HUMMING] = Entry(failure="no compiler")
    assert "| 40.0 (2.00x) | failed |" in speed_table([measured], ["optimize"])
    assert measured.remarks() == [f"{CASES[0]}: Humming: no compiler"]
    assert not measured.is_faulty()


def test_every_tile_divides_its_weights():
    assert {case.kernel for case in CASES} == set(SOURCES)
    for case in (tiled for own in CASES if own.is_gemm for tiled in (own, *at_other_tiles(own))):
        assert case.n % case.tile.n == case.k % (case.tile.k * case.tile.split_k) == 0, case
