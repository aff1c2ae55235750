"""Puts a kernel's ops in another order that the dependence graph allows."""

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.ir.flow import functions


def shuffle(module, pick, obeys=lambda edge: True):
    """`pick` chooses among the ops that may come next, which it gets in their old order."""
    for function in functions(module):
        graph = Dependences(function)
        blocks = [block for op in function.walk() for region in op.regions for block in region.blocks]
        needs = {
            op: {edge.first for edge in graph.edges_into(op, 0) if obeys(edge)}
            for block in blocks
            for op in block.ops
        }
        for block in blocks:
            *left, last = block.ops
            while left:
                waiting = set(left)
                op = pick([op for op in left if waiting.isdisjoint(needs[op])])
                left.remove(op)
                op.detach()
                block.insert_op_before(op, last)
