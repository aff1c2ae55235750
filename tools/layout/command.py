"""The command line of `tritonlite-layout`."""

from __future__ import annotations

import json
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from tritonlite.diagnostics import TritonliteError, collecting
from tritonlite.layout.errors import LayoutError
from tritonlite.report.typed_layout import Explanation, explain
from tritonlite.tools.console import DONE, INPUT_ERROR, UsageError, guarded
from tritonlite.tools.inputs import read_dump
from tritonlite.tools.layout.subjects import find_type, typed_layout
from tritonlite.tools.outputs import write_output
from tritonlite.version import VERSION

_PROGRAM = "tritonlite-layout"
_MOST_CELLS = 1024
_EXAMPLES = """\
OTHER is a type, a bare encoding, or a value or alias of the dump.

examples:
  tritonlite-layout kernel.ttgir %acc --svg acc.svg
  tritonlite-layout kernel.ttgir %x --shared '#shared' --to '#mma'
  tritonlite-layout --json < types.txt
"""


@dataclass
class _Arguments:
    subject: str | None = None
    value: str | None = None
    json: bool = False
    svg: str | None = None
    element: tuple[int, ...] | None = None
    shared: str | None = None
    to: str | None = None
    origin: tuple[int, ...] = ()
    rows: int = 32
    columns: int | None = None


def _coordinates(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.strip("[]()").split(","))
    except ValueError:
        raise ArgumentTypeError(f"expected coordinates such as 3,5, not '{text}'") from None


def _cells(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text[:9]) <= _MOST_CELLS:
        raise ArgumentTypeError(f"expected a number from 1 to {_MOST_CELLS}, not '{text}'")
    return int(text)


def _parse_arguments(argv: Sequence[str] | None) -> _Arguments:
    parser = ArgumentParser(
        _PROGRAM,
        usage="%(prog)s [options] TYPE\n       %(prog)s [options] DUMP VALUE\n       %(prog)s --json < TYPES",
        description="Explains a tensor or memdesc type, as the newest Triton lays it out.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("subject", nargs="?", metavar="TYPE | DUMP", help="a type, or a .ttgir file (- is standard input)")
    add("value", nargs="?", metavar="VALUE", help="a value of the dump, or a type that uses its aliases")
    add("--json", action="store_true", help="print JSON; with no TYPE, answer each line of standard input")
    add("--svg", metavar="FILE", help="draw into FILE (- is standard output) in place of the terminal")
    add("--element", type=_coordinates, metavar="I,J", help="list everything that holds this element")
    add("--shared", metavar="OTHER", help="vector width and bank conflicts against this shared layout")
    add("--to", metavar="OTHER", help="the cost of converting to this register layout")
    add("--origin", type=_coordinates, metavar="I,J", help="the first element to draw")
    add("--rows", type=_cells, metavar="N", help="rows to draw (default: 32)")
    add("--columns", type=_cells, metavar="N", help="columns to draw (default: what fits; 64 in an SVG)")
    add("--version", action="version", version=f"%(prog)s {VERSION}")
    return parser.parse_intermixed_args(argv, _Arguments())


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse_arguments(argv)
    return guarded(_PROGRAM, lambda: _run(arguments))


def _run(arguments: _Arguments) -> int:
    if arguments.json and arguments.svg == "-":
        raise UsageError("--json and --svg=- cannot share standard output")
    if arguments.subject is None:
        if not arguments.json or arguments.svg:
            raise UsageError("give a type, or a dump and the name of a value; see --help")
        return _answer_lines(arguments)
    if arguments.value is None and (
        os.path.isfile(arguments.subject) or arguments.subject.endswith(".ttgir")
    ):
        raise UsageError(f"name a value of {arguments.subject} too, such as %acc")
    try:
        if arguments.value is None:
            _show(_explain(arguments.subject, None, arguments), arguments)
        else:
            with collecting():
                dump = read_dump(arguments.subject)
            _show(_explain(arguments.value, dump, arguments), arguments)
    except (TritonliteError, LayoutError) as failure:
        if arguments.json:
            print(json.dumps(_refusal(failure)))
        located = isinstance(failure, TritonliteError)
        print(failure if located else f"{_PROGRAM}: error: {failure}", file=sys.stderr)
        return INPUT_ERROR
    return DONE


def _answer_lines(arguments: _Arguments) -> int:
    """A refusal is an answer too, so it does not change the exit status."""
    for line in sys.stdin.buffer:
        try:
            answer = _explain(line.decode("utf-8-sig", errors="replace"), None, arguments).as_json()
        except (TritonliteError, LayoutError) as failure:
            answer = _refusal(failure)
        print(json.dumps(answer), flush=True)
    return DONE


def _refusal(failure: TritonliteError | LayoutError) -> dict[str, object]:
    return {"error": failure.diagnostics[0].message if isinstance(failure, TritonliteError) else str(failure)}


def _explain(text: str, dump: ModuleOp | None, arguments: _Arguments) -> Explanation:
    with collecting() as sink:
        type = find_type(text, dump)
        shared, target = (
            None if other is None else typed_layout(find_type(other, dump, type), dump)
            for other in (arguments.shared, arguments.to)
        )
    if sink.errors:
        raise TritonliteError(*sink.errors)
    return explain(typed_layout(type, dump), arguments.element, shared, target)


def _show(explanation: Explanation, arguments: _Arguments) -> None:
    if arguments.svg:
        from tritonlite.drawing.svg import to_svg

        picture = explanation.subject.picture(arguments.rows, arguments.columns or 64, arguments.origin)
        write_output(arguments.svg, to_svg(picture) + "\n")
    if arguments.json:
        print(json.dumps(explanation.as_json()))
    elif arguments.svg != "-":
        write_output("-", _as_text(explanation, arguments))


def _as_text(explanation: Explanation, arguments: _Arguments) -> str:
    from tritonlite.report.layout_text import drawing, sections
    from tritonlite.report.terminal import rendered

    subject, window = explanation.subject, (arguments.rows, arguments.columns, arguments.origin)
    return rendered(
        sys.stdout,
        lambda width: sections(explanation) + ([] if arguments.svg else [drawing(subject, *window, width)]),
    )
