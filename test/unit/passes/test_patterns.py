"""xDSL's own walker, traits and passes, on our IR."""

import pytest
from xdsl.context import Context
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.traits import CallableOpInterface, Commutative, ConstantLike, SymbolTable, is_speculatable
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination

import tritonlite
from support.dumps import DATA
from tritonlite.dialects import arith
from tritonlite.execute import compare
from tritonlite.passes.editing import replace
from tritonlite.passes.patterns import apply_patterns

KERNEL = """
tt.func @k(%p: !tt.ptr<i32>, %x: i32) {
  %two = arith.constant 2 : i32
  %unused = tt.load %p : !tt.ptr<i32>
  %twice = arith.muli %two, %x : i32 loc("k.py":3:1)
  %4 = arith.muli %twice, %two : i32 loc("k.py":4:1)
  %half = arith.divsi %4, %x : i32
  tt.store %p, %half : !tt.ptr<i32>
  gpu.barrier
  tt.return
}"""


class Doubling(RewritePattern):
    """Knows only what stock xDSL can tell it, and gives its op no location."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.MulIOp, rewriter):
        for value, factor in [(op.lhs, op.rhs), *[(op.rhs, op.lhs)] * op.has_trait(Commutative)]:
            if (held := ConstantLike.get_constant_value(factor)) and held.value.data == 2:
                rewriter.replace(op, arith.AddIOp.make(lhs=value, rhs=value))
                return


def test_the_stock_walker_rewrites_and_removes_only_dead_ops():
    module = tritonlite.parse(KERNEL)
    assert PatternRewriteWalker(GreedyRewritePatternApplier([Doubling()])).rewrite_module(module)
    module.verify()
    assert [op.name for op in module.walk()][2:] == [
        *("arith.addi", "arith.addi", "arith.divsi", "tt.store", "gpu.barrier", "tt.return")
    ]


def test_apply_patterns_keeps_names_and_locations():
    module = tritonlite.parse(KERNEL)
    assert apply_patterns(module, Doubling()) == 2
    text = tritonlite.to_text(module)
    assert '%twice = arith.addi %x, %x : i32 loc("k.py":3:1)' in text
    assert '%4 = arith.addi %twice, %twice : i32 loc("k.py":4:1)' in text


def test_a_pattern_may_replace_its_op_with_the_toolkit():
    class Dropping(RewritePattern):
        def match_and_rewrite(self, op, rewriter):
            if isinstance(op, arith.MulIOp):
                replace(op, op.rhs)

    module = tritonlite.parse(KERNEL)
    assert apply_patterns(module, Dropping(), Doubling()) == 2
    assert "arith.divsi %two, %x" in tritonlite.to_text(module)


def test_functions_are_symbols_and_divisions_may_not_be_speculated():
    module = tritonlite.parse(KERNEL)
    function = SymbolTable.lookup_symbol(module, "k")
    assert len(function.get_trait(CallableOpInterface).get_argument_types(function)) == 2
    assert [op.name for op in function.body.ops if is_speculatable(op)][:-1] == [
        *("arith.constant", "arith.muli", "arith.muli")
    ]


@pytest.mark.parametrize("name", ["matmul_sm90", "gluon_tmem_staging_sm100"])
def test_stock_cleanups_keep_a_kernels_results_and_its_waits(name):
    before = tritonlite.parse((DATA / "triton-3.6.0" / f"{name}.ttgir").read_text(), "3.6")
    after = before.clone()
    for stock in (CommonSubexpressionElimination(), DeadCodeElimination()):
        stock.apply(Context(), after)
    outcome = compare(before, after, grid=1)
    assert outcome.equal and not outcome.new_faults
