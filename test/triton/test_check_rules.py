"""`check` refuses exactly what the installed Triton cannot compile, or compiles wrongly."""

import multiprocessing
import re
import subprocess
from dataclasses import replace

import pytest
import triton

from support.checking import diagnostics, findings
from support.mma_kernels import tcgen05_scaled
from support.real_triton import RELEASE, compile_text
from support.target_kernels import ASSEMBLY, HINTS, LOWERING, assembly, hinted
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.tools.bench_advice.pairs import PAIRS


def compiles(text):
    """In a fresh child: a failed assertion ends it, and 3.6 keeps the first target's fp8 conversions."""
    multiprocessing.set_forkserver_preload(["triton.compiler"])
    child = multiprocessing.get_context("forkserver").Process(target=compile_text, args=(text,))
    child.start()
    child.join()
    return child.exitcode == 0


@pytest.mark.parametrize("case", [*LOWERING, *HINTS])
def test_an_error_is_what_does_not_compile(case):
    text = LOWERING[case][0] if case in LOWERING else hinted(case, RELEASE)
    assert compiles(text) == (findings(text, RELEASE) == set())


@pytest.mark.parametrize("target", ["80", "89", "90a", "100a", "103a", "120a"])
def test_ptxas_refuses_the_assembly_that_check_does(target, tmp_path):
    lines = [text.replace("$0", "x").replace("$1", "y") for text in ASSEMBLY]
    head = f".version 8.8 .target sm_{target} .address_size 64 .entry k() {{ .reg .b32 x, y;"
    (path := tmp_path / "k.ptx").write_text("\n".join([head, *lines, "}"]))
    ptxas = triton.knobs.nvidia.ptxas_blackwell.path
    said = subprocess.run([ptxas, f"-arch=sm_{target}", path], cwd=tmp_path, capture_output=True, text=True)
    refused = {list(ASSEMBLY)[int(line) - 2] for line in re.findall(r"line (\d+); error", said.stderr)}
    assert refused == {text for text in ASSEMBLY if findings(assembly(text, target.rstrip("a")))} != set()


def test_e8m0_per_16_passes_only_where_the_instruction_reads_it_so():
    text = tcgen05_scaled("e2m1", k=256, vector=16)
    instruction = re.search(r"tcgen05\.mma\S+", compile_text(text).asm["ptx"])[0]
    assert ("mxf4nvf4" in instruction) == (findings(text, RELEASE) == set())


def test_the_stages_that_an_overflow_names_are_the_most_that_fit():
    def compiled(stages):
        return replace(PAIRS["slow-occupancy"][0], stages=stages).compiled()

    too_many = compiled(7)
    [found] = [each for each in diagnostics(too_many.asm["ttgir"]) if each.rule == "shared-memory-budget"]
    assert "num_stages=6" in found.fix
    assert compiled(6).metadata.shared <= shared_memory_limit(90) < too_many.metadata.shared
