"""What is read off a cubin's bytes, held against Triton's disassembler."""

import re

import pytest

from tritonlite import hook
from tritonlite.hardware.cubin import read_cubin
from tritonlite.hardware.main_loop import issue_slots
from tritonlite.tools.bench_hopper.build import build
from tritonlite.tools.bench_hopper.problems import Config, Contender, HopperProblem
from tritonlite.tools.sass_hazards import disassemble

SLOTS = {"F2F": 4, "I2F": 4, "MUFU": 4, "LDG": 5, "LDL": 5, "STL": 5}


@pytest.mark.parametrize(
    ("config", "instruction"),
    [(Config(64, 128, 64, 4, 3), "HGMMA"), (Config(32, 64, 64, 2, 1, tma=False), "HMMA")],
    ids=["wgmma", "mma.sync"],
)
def test_issue_slots_agree_with_the_listing(config, instruction):
    try:
        kernel = build(HopperProblem("gemm", "int8", 1024, 1024, 1024, ()), Contender(config, None))
    finally:
        hook.disable()
    sass = re.split(r"\*/\s+EXIT", disassemble(kernel.asm["cubin"]))[0]
    first = sass.index(f" {instruction}.")
    labels = re.findall(r"^(\.L\w+):", sass[:first], re.M)
    loops = (re.search(rf"^{label}:.*BRA `\({label}\)", sass, re.M | re.S) for label in reversed(labels))
    loop = next(found[0] for found in loops if found and found.end() > first)
    names = re.findall(r"\*/\s+(?:@\S+\s+)?([A-Z]\w*)", loop)
    slots = sum(SLOTS.get(name, 1) for name in names)
    (code,) = read_cubin(kernel.asm["cubin"], None).functions.values()
    products = config.bm * config.bn * config.bk // config.warps
    assert issue_slots(code) == pytest.approx(1024 * slots / products, abs=0.001)
