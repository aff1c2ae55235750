"""How the output that the manual shows is held against the real one."""


def assert_shows(output, shown):
    """Each line must occur, in order. `...` stands for any text, and all white space is alike."""
    rest = " ".join(output.split())
    for piece in (" ".join(piece.split()) for line in shown for piece in line.split("...")):
        assert piece in rest, f"did not print: {piece}\n{output[-3000:]}"
        rest = rest[rest.index(piece) + len(piece) :]
