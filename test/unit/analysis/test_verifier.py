"""What the lit tests cannot show of the verifier: IR that passes make, releases, and any shape of input."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import f16, i1
from xdsl.ir import Block, Region
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

import tritonlite
from support.every_op import MODULES
from tritonlite.analysis.verify import verify
from tritonlite.diagnostics import TritonliteError, collecting
from tritonlite.dialects import arith, cf, tt
from tritonlite.dialects.registry import MLIR_DIALECTS, TRITON_DIALECTS, load_dialect
from tritonlite.driver.reading import parse_type
from tritonlite.ir.dominance import dominator_tree
from tritonlite.passes.editing import erase
from tritonlite.release import Release, until
from tritonlite.syntax.printer import module_text
from tritonlite.syntax.source import candidates_of

SUM = """tt.func @f(%a: f32, %b: f32) {
  %x = arith.negf %b : f32
  %sum = arith.addf %a, %x : f32
  tt.return
}"""
OLD_SLOT = """#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
tt.func @f(%ring: !ttg.memdesc<2x8xf32, #s, #ttg.shared_memory>, %i: i32) {
  %0 = ttg.memdesc_index %ring[%i] : !ttg.memdesc<2x8xf32, #s, #ttg.shared_memory> -> !ttg.memdesc<8xf32, #s, #ttg.shared_memory, 2x8>
  tt.return
}"""


def first(module, kind):
    return next(op for op in module.walk() if isinstance(op, kind))


def test_the_lit_test_uses_every_op():
    used = {op.name for text in MODULES.values() for op in tritonlite.parse(text).walk()}
    known = {op.name for name in TRITON_DIALECTS + MLIR_DIALECTS for op in load_dialect(name).operations}
    assert known - used == set()


def test_a_retyped_operand_is_caught_though_the_text_would_hide_it():
    module = tritonlite.parse(SUM)
    Rewriter.replace_value_with_new_type(first(module, arith.NegFOp).result, f16)
    with pytest.raises(TritonliteError, match="'rhs' has the type f32, not f16"):
        verify(module)
    with pytest.raises(VerifyException, match="'result' has the type f32, not f16"):
        module.verify()


def test_a_use_of_an_erased_op_is_caught():
    module = tritonlite.parse(SUM)
    erase(first(module, arith.NegFOp))
    with pytest.raises(TritonliteError, match="definition is not in the module"):
        verify(module)


@pytest.mark.parametrize("name", MODULES)
def test_xdsl_verifies_what_we_do(name):
    module = tritonlite.parse(MODULES[name])
    text = tritonlite.to_text(module)
    module.verify()
    assert tritonlite.to_text(module) == text


def test_descriptor_types_compare_by_their_fields():
    small, large = "!tt.tensordesc<4xf32>", "!tt.tensordesc<8xf32>"
    assert parse_type(small) == parse_type("!tt.tensordesc<tensor<4xf32>>") != parse_type(large)


def test_a_rule_of_some_releases_narrows_the_guess():
    assert candidates_of(tritonlite.parse(OLD_SLOT)) == {Release.V3_5}
    with pytest.raises(
        TritonliteError, match=r"alloc shape matches its shape \(in Triton 3.6; 3.3, 3.4, 3.5 would"
    ):
        tritonlite.parse(OLD_SLOT, "3.6")


def test_it_is_an_error_once_no_candidate_is_left():
    with pytest.raises(TritonliteError, match="alloc shape matches"):
        tritonlite.parse(OLD_SLOT.replace("tt.return", "ttg.barrier all\n  tt.return"))


def test_nonsense_that_old_releases_miss_does_not_make_the_text_old():
    text = (
        "tt.func @f(%t: tensor<4xf32>) {\n %0 = tt.cat %t, %t : tensor<4xf32> -> tensor<4xf32>\n tt.return\n}"
    )
    with pytest.raises(TritonliteError, match="8 elements of both operands"):
        tritonlite.parse(text)
    assert candidates_of(tritonlite.parse(text, "3.6")) <= until("3.6")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.integers(1, 8).flatmap(
        lambda n: st.lists(st.lists(st.integers(0, n - 1), max_size=2), min_size=n, max_size=n)
    )
)
def test_a_block_dominates_those_that_cannot_be_reached_without_it(edges):
    blocks = [Block(arg_types=[i1]) for _ in edges]
    for block, targets in zip(blocks, edges):
        kind = (tt.ReturnOp, cf.BranchOp, cf.CondBranchOp)[len(targets)]
        block.add_op(kind.create(successors=[blocks[target] for target in targets]))
    tree = dominator_tree(Region(blocks))

    def reached(without):
        seen, pending = set(), [0]
        while pending:
            if (index := pending.pop()) != without and index not in seen:
                seen.add(index)
                pending += edges[index]
        return {blocks[index] for index in seen}

    def below(block):
        return {block}.union(*map(below, tree[block]))

    assert set(tree) == reached(None)
    for index, block in enumerate(blocks):
        if block in tree:
            assert below(block) == reached(None) - reached(index)


DAMAGE = (
    (r"<\{.*?\}>", ""),
    (r"\((%\w+)(?:, %\w+)*\)(.* : \()([^,()]*)[^()]*\)", r"(\1)\2\3)"),
    (r"\b\d+x", "1x"),
    (r"\b\d+x", ""),
    (r"= \d+ : i32", "= -1 : i32"),
    (r"\bi32\b", "f16"),
    (r"\) : \(", ") ({}) : ("),
    (r"^.*$", ""),
)


@pytest.mark.parametrize("name", MODULES)
def test_damaged_generic_text_is_refused_or_prints_and_reads_back(name):
    rng = random.Random(name)
    lines = module_text(tritonlite.parse(MODULES[name]), generic=True).splitlines()
    refused = 0
    for _ in range(12):
        index, (pattern, new) = rng.randrange(len(lines)), rng.choice(DAMAGE)
        text = "\n".join([*lines[:index], re.sub(pattern, new, lines[index], count=1), *lines[index + 1 :]])
        with collecting():
            try:
                printed = tritonlite.to_text(tritonlite.parse(text))
            except TritonliteError as failure:
                assert all(found.position for found in failure.diagnostics)
                refused += 1
            else:
                assert tritonlite.to_text(tritonlite.parse(printed)).split() == printed.split()
    assert refused < 12
