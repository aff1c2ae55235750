"""The files that Triton leaves beside a dump."""

from __future__ import annotations

import json
from pathlib import Path

from xdsl.ir import Operation

from tritonlite.advice.profile import Compiled
from tritonlite.diagnostics import SourceFile, position_of, remark
from tritonlite.dialects.registry import new_context
from tritonlite.hardware.cubin import read_cubin
from tritonlite.ir.flow import functions
from tritonlite.syntax.parser import open_parser
from tritonlite.syntax.printer import module_text
from tritonlite.syntax.source import release_of


def compiled_beside(module: Operation, *, is_as_read: bool = False) -> Compiled | None:
    """`k.cubin` for `k.ttgir`, with `k.ptx` and `k.json` if they are there, unless it is another kernel's."""
    kernels = [function for function in functions(module) if function.is_public]
    position = position_of(kernels[0]) if len(kernels) == 1 else None
    if position is None or (dump := Path(position.file.name)).suffix != ".ttgir":
        return None
    cubin, ptx, metadata = (dump.with_suffix(suffix) for suffix in (".cubin", ".ptx", ".json"))
    if not cubin.is_file():
        return None
    try:
        code = read_cubin(cubin.read_bytes(), ptx.read_text("utf-8") if ptx.is_file() else None)
        if kernels[0].sym_name.data not in code.functions:
            raise ValueError("it holds another kernel")
        if not is_as_read and not _is_unchanged(module, position.file):
            raise ValueError("a pass has changed the kernel")
    except (OSError, ValueError) as failure:
        remark(kernels[0], f"registers and spills are estimated, and not read from {cubin}: {failure}")
        return None
    return Compiled(code, _shared_bytes(metadata))


def _is_unchanged(module: Operation, file: SourceFile) -> bool:
    parser = open_parser(new_context(True), file, release_of(module))
    return module_text(parser.located(parser.parse_module)) == module_text(module)


def _shared_bytes(metadata: Path) -> int | None:
    """A file of that name may be anything, such as a report."""
    try:
        return int(json.loads(metadata.read_bytes())["shared"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
