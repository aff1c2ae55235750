"""A layer imports only from those above it."""

import ast
import subprocess
import sys

from support.dumps import DATA, ROOT

LAYERS = [
    "version",
    "wording",
    "graphs",
    "imports",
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


def imports():
    for folder in ("tritonlite", "dialects", "passes", "tools"):
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            layer = parts[folder == "tritonlite"]
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Import | ast.ImportFrom) and layer != "__init__":
                    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    yield from ((path, layer, (prefix + alias.name).split(".")) for alias in node.names)


IMPORTS = list(imports())


def test_no_layer_imports_one_below_it():
    ours = [
        (path, layer, name[1])
        for path, layer, name in IMPORTS
        if name[0] == "tritonlite" and set(name[1:2]) & set(LAYERS)
    ]
    assert len(ours) > 500
    assert [
        (str(path), other) for path, layer, other in ours if LAYERS.index(other) > LAYERS.index(layer)
    ] == []


def test_heavy_libraries_stay_in_their_layers():
    users = lambda *libraries: {layer for _, layer, name in IMPORTS if name[0] in libraries}  # noqa: E731
    assert "layout" not in users("xdsl")
    assert users("numpy", "ml_dtypes") - {"tools"} == {"execute"}
    assert users("triton", "torch") <= {"hook", "tools"}


def test_optimizing_loads_no_heavy_library():
    script = (
        "import sys; from tritonlite.tools.opt import main; main(sys.argv[1:]);"
        "print({'numpy', 'rich', 'jinja2', 'triton'} & set(sys.modules))"
    )
    dump = DATA / "triton-3.6.0" / "mixed_fp8_tma_sm90.ttgir"
    done = subprocess.run([sys.executable, "-c", script, dump, "--optimize"], capture_output=True, text=True)
    assert "tt.func" in done.stdout and done.stdout.endswith("set()\n")
