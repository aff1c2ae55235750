"""Real Triton judges our boxes, our messages, what tma-legalize emits, and what `check` calls valid."""

import random
import re

import pytest

import tritonlite
from support.dumps import dump_id, dumps
from support.mma_kernels import BITS, VALID
from support.real_triton import RELEASE, compile_text, lower, parse
from support.tma_kernels import STRATEGIES, Copy, nvmma, random_copy
from tritonlite.analysis.memory.shared_memory import shared_use
from tritonlite.analysis.tma import tma_copies
from tritonlite.ir.flow import functions
from tritonlite.release import spelling

WRAPPED = RELEASE.has(spelling.DESCRIPTOR_WRAPS_TENSOR)
pytestmark = pytest.mark.filterwarnings("ignore:(?s).*host descriptor")


def legalized(copy):
    return tritonlite.optimize(copy.text(), "tma-legalize", RELEASE)


@pytest.mark.parametrize("case", STRATEGIES)
def test_each_strategy_compiles(case):
    text = legalized(Copy(**vars(STRATEGIES[case][1]) | {"wrapped": WRAPPED}))
    assert compile_text(text).asm["cubin"]


@pytest.mark.parametrize("seed", range(40))
def test_generated_kernels_lower_with_our_boxes(seed):
    copy = random_copy(seed, WRAPPED)
    text = legalized(copy)
    descriptors = parse(text).get_tensordesc_metadata()
    assert lower(text)[1]
    ours = {found.kind: found.box for found in tma_copies(tritonlite.parse(text))}
    assert [tuple(found["block_size"]) for found in descriptors] == [ours["load"], ours["store"]] * (
        not copy.device
    )


@pytest.mark.parametrize("seed", range(25))
def test_messages_have_tritons_coordinates_and_offsets(seed):
    rng = random.Random(seed)
    element, swizzle = rng.choice(("i8", "f16", "f32")), rng.choice((0, 0, 32, 64, 128))
    outer = rng.choice([(8,), (32,), (512,), (2, 8), (1, 2, 4), (2, 1, 2, 2)])
    shape = (*outer, max(swizzle, 16) * 8 // BITS[element] << rng.randrange(2 if swizzle else 7))
    text = Copy(shape, element, load=nvmma(swizzle, BITS[element]), wrapped=WRAPPED).text()
    # With one warp and nothing else in shared memory but the barrier, every operand is a constant.
    text = re.sub(r"(?m)^.*(%staged|%values|#blocked =).*\n", "", text).replace('warps" = 4', 'warps" = 1')
    calls = re.findall(r"cp\.async\.bulk\.tensor\.\dd\.shared.*?\"\((.*)\)", lower(text)[1])
    theirs = []
    for call in calls:
        offset, coords = re.search(
            r"@global_smem(?:, i\d+ (\d+)\))?, ptr [^,]*((?:, i32 \d+)+)", call
        ).groups()
        theirs.append((tuple(map(int, re.findall(r" (\d+)", coords)))[::-1], int(offset or 0)))
    [load] = tma_copies(tritonlite.parse(text))
    assert [(message.coords, message.shared_offset) for message in load.message_list()] == theirs


@pytest.mark.parametrize("case", VALID)
def test_an_mma_that_check_accepts_lowers(case):
    assert re.search(r"wgmma\.mma_async|tcgen05\.mma", lower(VALID[case])[1])


@pytest.mark.parametrize("path", dumps(f"triton-{RELEASE}.*/m*_sm90*"), ids=dump_id)
def test_live_buffers_never_exceed_what_triton_allocates(path):
    text = path.read_text()
    [function] = functions(tritonlite.parse(text))
    assert 0 < max(shared_use(function).live_bytes()) <= lower(text)[0]["shared"]
