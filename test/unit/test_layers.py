"""A layer imports only from those above it, and each name has one home."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from inspect import get_annotations

from xdsl.context import Context
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from support.dumps import DATA, ROOT

LAYERS = [
    "version",
    "wording",
    "graphs",
    "imports",
    "drawing",
    "layout",
    "hardware",
    "release",
    "diagnostics",
    "syntax",
    "dialects",
    "ir",
    "sync",
    "analysis",
    "checks",
    "advice",
    "execute",
    "passes",
    "universe",
    "driver",
    "api",
    "report",
    "hook",
    "autostart",
    "tools",
]


ANALYSIS_ROOMS = ["memory", "values", "wgmma", "dependence", "tma", "tmem", "cluster", "async_order"]
TREES = {
    (folder != "tritonlite") * ("tritonlite",) + path.relative_to(ROOT).with_suffix("").parts: ast.parse(
        path.read_text("utf-8")
    )
    for folder in ("tritonlite", "dialects", "passes", "tools")
    for path in (ROOT / folder).rglob("*.py")
}
KINDS = {ast.Import, ast.ImportFrom, ast.Call, ast.Attribute, ast.ClassDef}
NODES = [(module, node) for module, tree in TREES.items() for node in ast.walk(tree) if type(node) in KINDS]


def imported(module, node):
    """By a statement or by name. What is computed in a name comes out as `*`."""
    match node:
        case ast.Import():
            return [alias.name for alias in node.names]
        case ast.ImportFrom():
            assert not node.level, f"{module} has a relative import"
            return [f"{node.module}.{alias.name}" for alias in node.names]
        case ast.Call(
            ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"), [name, *_]
        ):
            own = {"{__name__}": ".".join(module[:-1]), "{__package__}": ".".join(module[:-1])}
            parts = name.values if isinstance(name, ast.JoinedStr) else [name]
            return [
                "".join(
                    p.value if isinstance(p, ast.Constant) else own.get(ast.unparse(p), "*") for p in parts
                )
            ]
    return []


IMPORTS = [
    (module, module[1], tuple(name.split(".")))
    for module, node in NODES
    for name in imported(module, node)
    if module[1] != "__init__"
]


def upward(prefix, order):
    """The imports among the parts of one package that go against `order`."""
    at = len(prefix)
    inside = [(module, name) for module, _, name in IMPORTS if module[:at] == name[:at] == prefix]
    ranked = [(module, name) for module, name in inside if {module[at], *name[at : at + 1]} <= set(order)]
    assert len(ranked) > 50
    return [
        (".".join(module), ".".join(name))
        for module, name in ranked
        if name[at:] and order.index(name[at]) > order.index(module[at])
    ]


def test_no_layer_imports_one_below_it():
    assert {module[1] for module in TREES} == {*LAYERS, "__init__"}
    assert upward(("tritonlite",), LAYERS) == []


def test_no_room_of_analysis_imports_one_below_it():
    assert {module[2] for module in TREES if module[1] == "analysis" and module[3:]} == set(ANALYSIS_ROOMS)
    assert upward(("tritonlite", "analysis"), ANALYSIS_ROOMS) == []


def test_an_import_by_name_shows_which_layer_it_reaches():
    """The hook and the tools also load what the user names."""
    computed = [(layer, name) for _, layer, name in IMPORTS if "*" in "".join(name)]
    hidden = {layer for layer, name in computed if "*" in "".join(name[:2])}
    assert len(computed) > 3 and hidden <= {"hook", "tools"}


def test_the_modules_of_layout_import_no_circle():
    needs = defaultdict(set)
    for module, layer, name in IMPORTS:
        if layer == "layout" and name[:2] == ("tritonlite", "layout"):
            needs[module[2]].add(name[2])
    assert len(list(TopologicalSorter(needs).static_order())) > 15


def test_only_syntax_touches_private_parts_of_xdsl():
    kinds = (Operation, Block, Region, SSAValue, Attribute, IRDLOperation, Parser, Printer, Context)
    names = {
        name for kind in kinds for base in kind.__mro__ for name in (*vars(base), *get_annotations(base))
    }
    private = {name for name in names if re.match("_[a-z]", name)}
    touching = {
        module[1]
        for module, node in NODES
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"
    }
    touching |= {layer for _, layer, name in IMPORTS if name[0] == "xdsl" and name[-1].startswith("_")}
    assert touching == {"syntax"}


def test_no_two_classes_share_a_name():
    """But for ops, which go by their dialect's name as well, as `arith.BitcastOp` and `tt.BitcastOp` do."""
    homes = defaultdict(list)
    for module, node in NODES:
        is_op = module[1] == "dialects" and getattr(node, "name", "").endswith("Op")
        if isinstance(node, ast.ClassDef) and not is_op:
            homes[node.name].append(".".join(module[1:]))
    assert len(homes) > 300
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_heavy_libraries_stay_in_their_layers():
    users = lambda *libraries: {layer for _, layer, name in IMPORTS if name[0] in libraries}  # noqa: E731
    assert "layout" not in users("xdsl")
    assert users("numpy", "ml_dtypes") - {"tools"} == {"execute"}
    assert users("triton", "torch") <= {"hook", "autostart", "tools"}


def test_optimizing_loads_no_heavy_library():
    script = (
        "import sys; from tritonlite.tools.opt import main; main(sys.argv[1:]);"
        "print({'numpy', 'rich', 'jinja2', 'triton'} & set(sys.modules))"
    )
    dump = DATA / "triton-3.6.0" / "mixed_fp8_tma_sm90.ttgir"
    done = subprocess.run([sys.executable, "-c", script, dump, "--optimize"], capture_output=True, text=True)
    assert "tt.func" in done.stdout and done.stdout.endswith("set()\n")
