"""The estimate of a main loop, on machine code that is written here."""

import pytest

from tritonlite.hardware.main_loop import LoopTraffic, main_loop_cost
from tritonlite.hardware.sass import Opcode

LDS, ADD, NONE = 0x184, 0x010, 7


def word(opcode, holds=NONE, awaits=None, more=0):
    awaited = 0 if awaits is None else 1 << awaits
    return opcode | NONE << 12 | 1 << 105 | holds << 110 | awaited << 116 | more


def cost(*body):
    """Of a loop with one `mma.sync` after `body`. That makes 2048 products, so each figure is half a trip's."""
    words = [*body, word(Opcode.HMMA)]
    back = -4 * (len(words) + 1) % (1 << 56)
    words.append(word(Opcode.BRA, more=(back & 255) << 16 | back >> 8 << 34))
    return main_loop_cost(b"".join(each.to_bytes(16, "little") for each in words))


def copy_and_wait(pending):
    return word(Opcode.LDGSTS), word(Opcode.LDGDEPBAR, holds=0), word(Opcode.DEPBAR, more=pending << 38)


def test_a_loop_that_waits_for_nothing_takes_its_stalls():
    assert cost(*[word(ADD)] * 8).alone == 10 / 2


def test_copies_in_flight_share_their_latency():
    none, one, three = (cost(*copy_and_wait(pending)).alone for pending in (0, 1, 3))
    assert none > 100 and (one, three) == pytest.approx((none / 2, none / 4), rel=0.02)


def test_a_load_that_shares_a_scoreboard_is_waited_for_before_the_copy_starts():
    def prefetching(scoreboard):
        uses_last_load, uses_shared = word(ADD, awaits=2), word(ADD, awaits=1)
        loads = word(LDS, holds=1), word(Opcode.LDG, holds=scoreboard)
        return cost(uses_last_load, *loads, uses_shared, *copy_and_wait(0)).alone

    assert prefetching(1) > 1.3 * prefetching(2)


@pytest.mark.parametrize(
    "opcode",
    [Opcode.I2F, Opcode.MUFU, Opcode.LDL, Opcode.STL, Opcode.LDGSTS, Opcode.BAR],
    ids=lambda op: op.name,
)
def test_what_costs_more_than_an_addition(opcode):
    dear, plain = (
        cost(*[word(each)] * 16).cycles(LoopTraffic(), resident_warps=16) for each in (opcode, ADD)
    )
    assert dear > 2 * plain


def test_resident_warps_hide_waits_and_not_wavefronts():
    loop = cost(*copy_and_wait(0))
    assert loop.cycles(LoopTraffic(), resident_warps=16) < loop.cycles(LoopTraffic(), resident_warps=4) / 3
    assert loop.cycles(LoopTraffic(1000), resident_warps=16) > 0.9 * loop.cycles(
        LoopTraffic(1000), resident_warps=4
    )


def skipping(*body):
    return word(Opcode.BRA, more=4 * len(body) % 256 << 16 | 4 * len(body) >> 8 << 34), *body


def test_a_scalar_atomic_waits_on_every_trip_and_an_epilogue_does_not():
    fence, of_one_cta = word(Opcode.MEMBAR, more=1 << 77), word(Opcode.MEMBAR)
    assert cost(*skipping(fence, word(ADD))).alone > 100
    assert (
        cost(*skipping(of_one_cta, word(ADD))).alone == cost(*skipping(fence, *[word(ADD)] * 100)).alone < 5
    )
