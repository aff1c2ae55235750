"""How the output that the manual shows is held against the real one."""

import re

from support.dumps import ROOT


def blocks_of(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)


def assert_shows(output, shown):
    """Each line must occur, in order. `...` stands for any text, and all white space is alike."""
    rest = " ".join(output.split())
    for piece in (" ".join(piece.split()) for line in shown for piece in line.split("...")):
        assert piece in rest, f"did not print: {piece}\n{output[-3000:]}"
        rest = rest[rest.index(piece) + len(piece) :]
