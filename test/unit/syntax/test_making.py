"""`make`, against the types that Triton gave the same ops."""

from collections import Counter

import pytest
from xdsl.dialects.builtin import f16, f32, i32
from xdsl.ir import Block

import tritonlite
from support.dumps import dumps
from tritonlite.dialects import arith, tt
from tritonlite.dialects.rules.layouts import layout_of
from tritonlite.dialects.types import element_of, encoding_of, shape_of, tensor_type
from tritonlite.layout.encodings import Blocked, DotOperand
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import schema_of

ROWS = Blocked((1, 4), (4, 8), (4, 1), (1, 0))


def value(shape, encoding=ROWS, element=f32):
    return Block(arg_types=[tensor_type(shape, element, encoding)]).args[0]


def remade(op):
    schema, result = schema_of(type(op)), op.results[0].type
    operands = {field.name: schema.split(op)[field.name] for field in schema.operands}
    properties = {name: op.properties.get(key) for name, (key, _) in schema.properties.items()}
    told = {"shape": shape_of(result), "element": element_of(result), "encoding": encoding_of(result)}
    told["mutable"] = getattr(result, "mutable", False)
    return op.make(op, **operands, **properties, **{name: told[name] for name in schema.maker.keywords})


def test_inferred_types_are_tritons():
    held = Counter()
    for path in dumps("triton-3.[69].0/*"):
        module = tritonlite.parse(path.read_text(), path.parent.name.removeprefix("triton-"))
        inferred = (op for op in module.walk() if op.results and op.get_trait(Infers))
        for op in {(op.name, *map(id, op.operand_types)): op for op in inferred}.values():
            if "allow_reorder" in op.properties or (op.name.endswith("_alloc") and not op.operands):
                continue
            ours, theirs = remade(op).results[0].type, op.results[0].type
            # Triton's later passes may spell a layout otherwise, and it drops a slice's 'mutable'.
            if isinstance(encoding_of(theirs), DotOperand) or op.name in (
                "tt.broadcast",
                "ttg.memdesc_subslice",
            ):
                ours, theirs = ((shape_of(t), element_of(t), layout_of(t)) for t in (ours, theirs))
            assert ours == theirs, (path.name, op.name)
            held[op.name] += 1
    assert all(held[f"tt.{name}"] for name in ("reshape", "trans", "join", "split", "reduce", "expand_dims"))


def test_a_blocked_encoding_stays_blocked_where_it_can():
    cut = tt.ReshapeOp.make(src=value((64, 64)), shape=(64, 2, 32))
    assert encoding_of(cut.result.type) == Blocked((1, 1, 4), (4, 1, 8), (4, 1, 1), (2, 1, 0))


def test_ttir_needs_no_encodings():
    pairs = tt.JoinOp.make(lhs=value((4, 8), None), rhs=value((4, 8), None))
    turned = tt.TransOp.make(src=pairs, order=(1, 0, 2))
    assert tt.SplitOp.make(src=turned).result_types == (tensor_type((8, 4), f32, None),) * 2
    assert tt.SplitOp.make(src=value((2,), None)).result_types == (f32, f32)


@pytest.mark.parametrize(
    ("kind", "fields", "said"),
    [
        (arith.AddFOp, {"lhs": value((4, 8))}, "AddFOp needs the operand 'rhs'"),
        (arith.AddFOp, {"lhs": value((4, 8)), "rhs": 1.0}, "takes values, .* as 'rhs', not float"),
        (arith.NegFOp, {"operand": [value((4, 8))] * 2}, "takes one value as 'operand', not 2"),
        (tt.TransOp, {"src": value((4, 8))}, "needs the property 'order'"),
        (tt.ReshapeOp, {"src": value((4, 8))}, "needs 'shape', or the type of 'result'"),
        (arith.TruncFOp, {"src": value((4, 8)), "element": f16, "result": i32}, "not both"),
        (tt.ReshapeOp, {"src": value((4, 8)), "shape": (4, 4)}, "4x8 and 4x4 differ"),
        (tt.TransOp, {"src": value((4, 8)), "order": (0, 0)}, "not an order of the axes of 4x8"),
        (tt.SplitOp, {"src": value((4, 8))}, "last dimension of 4x8 must be 2"),
        (
            tt.SplitOp,
            {"src": value((64, 2), Blocked((1, 1), (16, 2), (4, 1), (1, 0)))},
            "one thread must hold",
        ),
        (tt.ExpandDimsOp, {"src": value((4, 8)), "axis": 0}, "must be a slice with dim = 0"),
    ],
)
def test_a_bad_op_is_refused_and_leaves_no_use(kind, fields, said):
    with pytest.raises((TypeError, ValueError), match=said):
        kind.make(**fields)
    assert not any(getattr(given, "first_use", None) for given in fields.values())
