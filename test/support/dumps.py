"""The real dumps that are bundled with the tests."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "test" / "data"
INT8_GEMM = DATA / "triton-3.6.0" / "mixed_rowscale_sm90_i8_128x256x64_s3.ttgir"


def dumps(pattern="*/*"):
    """Paths under `test/data`, whose folders are named after the release that printed them."""
    return sorted(DATA.glob(f"{pattern}.ttgir"))


def dump_id(path):
    return f"{path.parent.name}/{path.stem}"
