"""What is read off a cubin's bytes, held against Triton's disassembler."""

import re

import pytest

from tritonlite import hook
from tritonlite.hardware.cubin import read_cubin
from tritonlite.hardware.main_loop import cycles_alone, main_trip
from tritonlite.hardware.sass import Opcode
from tritonlite.tools.bench_hopper.build import build
from tritonlite.tools.bench_hopper.problems import Config, Contender, HopperProblem
from tritonlite.tools.sass_hazards import disassemble


@pytest.mark.parametrize(
    ("config", "instruction"),
    [(Config(64, 128, 64, 4, 3), "HGMMA"), (Config(32, 64, 64, 2, 1, tma=False), "HMMA")],
    ids=["wgmma", "mma.sync"],
)
def test_the_main_trip_agrees_with_the_listing(config, instruction):
    try:
        kernel = build(HopperProblem("gemm", "int8", 1024, 1024, 1024, ()), Contender(config, None))
    finally:
        hook.disable()
    sass = re.split(r"\*/\s+EXIT", disassemble(kernel.asm["cubin"]))[0]
    first = sass.index(f" {instruction}.")
    labels = re.findall(r"^(\.L\w+):", sass[:first], re.M)
    loops = (re.search(rf"^{label}:.*BRA `\({label}\)", sass, re.M | re.S) for label in reversed(labels))
    loop = next(found[0] for found in loops if found and found.end() > first)
    lines = re.findall(r"\*/\s+(?:@\S+\s+)?([A-Z]\w*)(.*);", loop + ";")
    (code,) = read_cubin(kernel.asm["cubin"], None).functions.values()
    trip = main_trip(code)
    names = {opcode.value: opcode.name for opcode in Opcode}
    assert [names.get(each.opcode) for each in trip] == [
        name if name in names.values() else None for name, _ in lines
    ]
    assert sum(each.products for each in trip) == config.bm * config.bn * config.bk // config.warps
    for each, (name, rest) in zip(trip, lines):
        wait = re.search(r"gsb0, 0x(\d)", rest)
        assert each.pending_groups == (wait and int(wait[1]))
        assert name != "HGMMA" or each.ends_group == ("gsb0" in rest)
    # Each loaded register is awaited through the scoreboard that its load holds.
    held = {each.scoreboard for each in trip if each.opcode == Opcode.LDS} - {None}
    assert held and held <= {number for each in trip for number in each.awaited}
    assert cycles_alone(trip) > sum(each.stall for each in trip) >= len(trip)
