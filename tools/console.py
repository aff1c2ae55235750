"""How a command ends: its exit status, and its last words in place of a traceback."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

DONE, INPUT_ERROR, BAD_USAGE, CANNOT_EXECUTE = 0, 1, 2, 3
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class UsageError(Exception):
    """The command line is wrong."""


def guarded(program: str, body: Callable[[], int]) -> int:
    """Runs a command so that neither a closed pipe, Ctrl-C, a bad path nor bad input prints a traceback."""
    if not sys.stderr:  # `print` would send every message to standard output in its place
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        status = body()
        if sys.stdout:
            sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit
        return _PIPE_CLOSED
    except UsageError as failure:
        print(f"{program}: error: {failure}", file=sys.stderr)
        return BAD_USAGE
    except OSError as failure:
        place = f"{failure.filename}: " if failure.filename else ""
        print(f"{program}: error: {place}{failure.strerror or failure}", file=sys.stderr)
        return BAD_USAGE
    except MemoryError:
        print(f"{program}: error: out of memory", file=sys.stderr)
        return INPUT_ERROR
    except Exception as failure:
        from tritonlite.diagnostics import TritonliteError  # which loads xDSL

        if not isinstance(failure, TritonliteError):
            raise
        print(failure, file=sys.stderr)
        return INPUT_ERROR
