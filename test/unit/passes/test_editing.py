"""The builder, slices and loop-carried values."""

import numpy as np
import pytest
from xdsl.dialects.builtin import f32
from xdsl.ir import Block

import tritonlite
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.traits import is_pure
from tritonlite.execute import run
from tritonlite.ir.slices import backward_slice, forward_slice, in_order
from tritonlite.passes.editing import Builder, add_carried, erase, set_operands
from tritonlite.syntax.names import source_name

KERNEL = """
tt.func public @k(%p: !tt.ptr<i32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %c0) -> (i32) : i32 {
    %at = tt.addptr %p, %i : !tt.ptr<i32>, i32 loc("k.py":3:1)
    %odd = arith.trunci %i : i32 to i1
    %x = tt.load %at : !tt.ptr<i32> loc("k.py":4:1)
    %twice = arith.addi %x, %x {tt.divisibility = dense<2> : tensor<1xi32>} : i32
    %y = scf.if %odd -> i32 {
      %square = arith.muli %twice, %twice : i32 loc("k.py":6:1)
      scf.yield %square : i32
    } else {
      scf.yield %c1 : i32
    } loc("k.py":5:1)
    %next = arith.addi %acc, %y : i32
    scf.yield %next : i32
  }
  tt.store %p, %sum : !tt.ptr<i32>
  tt.return
}"""


@pytest.fixture
def kernel():
    module = tritonlite.parse(KERNEL)
    return module, {source_name(value): value for op in module.walk() for value in op.results}


def names(ops):
    return [source_name(op.results[0]) if op.results else op.name for op in ops]


def test_slices_stay_in_their_block_and_see_into_regions(kernel):
    _, v = kernel
    body = v["sum"].owner.body.block
    assert names(backward_slice([v["next"]], body)) == ["at", "odd", "x", "twice", "y", "next"]
    assert names(backward_slice([v["twice"]], body, is_pure)) == ["x", "twice"]
    assert names(backward_slice([v["sum"]], v["sum"].owner.parent)) == ["c0", "c1", "sum"]
    assert names(forward_slice([v["x"]], body)) == ["twice", "y", "next", "scf.yield"]
    assert names(forward_slice([body.args[0]], body, lambda op: not op.regions and is_pure(op))) == [
        *("at", "odd", "x", "y")
    ]
    assert names(in_order([v[name].owner for name in ("x", "next", "at")])) == ["at", "x", "next"]


def test_a_builder_repeats_only_ops_with_effects(kernel):
    _, v = kernel
    build = Builder(v["next"].owner)
    once = build.make(arith.MulIOp, lhs=v["x"], rhs=build.constant(3))
    assert build.make(arith.MulIOp, lhs=v["x"], rhs=build.constant(3)) is once
    assert build.make(tt.LoadOp, ptr=v["at"]) is not build.make(tt.LoadOp, ptr=v["at"])
    assert build.constant(0.0, f32) is not build.constant(-0.0, f32)
    first = build.make(arith.SubIOp, lhs=v["x"], rhs=v["y"])
    assert build.make(arith.SubIOp, rhs=v["x"], lhs=v["y"]) is not first
    with pytest.raises(TypeError, match="StoreOp has no result"):
        build.make(tt.StoreOp, ptr=v["at"], value=once)
    erase(once.owner)
    assert build.make(arith.MulIOp, lhs=v["x"], rhs=build.constant(3)).owner.parent is not None


def test_new_ops_take_a_location_and_a_name(kernel):
    module, v = kernel
    build = Builder(v["y"].owner)
    build.make(arith.SubIOp, "gap", lhs=v["x"], rhs=v["c1"])
    build.make(arith.XOrIOp, v["x"], lhs=v["x"], rhs=v["c1"])
    build.copy(v["twice"].owner, [v["c1"], v["x"]], [v["x"].type])
    text = tritonlite.to_text(module)
    assert '%gap = arith.subi %x, %c1 : i32 loc("k.py":5:1)' in text
    assert '%x_0 = arith.xori %x, %c1 : i32 loc("k.py":4:1)' in text
    assert "%twice_0 = arith.addi %c1, %x : i32" in text


def test_a_clone_keeps_locations_and_reads_through_the_map(kernel):
    module, v = kernel
    values = {v["twice"]: v["x"]}
    clone = Builder(v["next"].owner).clone(v["y"].owner, values)
    assert values[v["y"]] is clone.results[0]
    text = tritonlite.to_text(module)
    assert 'arith.muli %x, %x : i32 loc("k.py":6:1)' in text and text.count('} loc("k.py":5:1)') == 2


def test_a_builder_fills_a_new_block(kernel):
    _, v = kernel
    build = Builder(block := Block(), v["x"].owner)
    last = build.op(scf.YieldOp, values=[build.constant(2)])
    build.constant(3)
    assert len(block.ops) == 3 and block.last_op is last and last.location == v["x"].owner.location


def test_a_carried_value_goes_round_the_loop(kernel):
    module, v = kernel
    loop = v["sum"].owner
    largest = add_carried(loop, v["c0"])
    largest.set_next(Builder(loop.terminator).make(arith.MaxSIOp, lhs=largest.argument, rhs=v["x"]))
    set_operands(loop.next_op, value=largest.result)
    assert run(module, [np.array([3, 9, 4], np.int32), 3], grid=1).arrays["p"][0] == 9


def test_operands_are_set_by_name(kernel):
    module, v = kernel
    set_operands(v["x"].owner, mask=v["odd"], other=v["c1"])
    assert "tt.load %at, %odd, %c1 :" in tritonlite.to_text(module)
    set_operands(v["x"].owner, other=None)
    assert "tt.load %at, %odd :" in tritonlite.to_text(module)
    with pytest.raises(TypeError, match="no operand 'pred'; it has ptr, mask, other"):
        set_operands(v["x"].owner, pred=v["odd"])


def test_arithmetic_takes_numbers_and_skips_what_changes_nothing(kernel):
    module, values = kernel
    store = next(op for op in module.walk() if isinstance(op, tt.StoreOp))
    build, total = Builder(store), values["sum"]
    assert build.binary(arith.MulIOp, total, 1) is build.binary(arith.SubIOp, total, values["c0"]) is total
    set_operands(store, value=build.binary(arith.SubIOp, 0, build.binary(arith.AddIOp, total, 1)))
    assert run(module, {"p": np.array([5, 3], np.int32), "n": 2}, grid=1).arrays["p"][0] == -(1 + 36 + 1)
