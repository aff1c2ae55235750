"""Runs the user's command on candidates."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import IO

from tritonlite.wording import counted

_SHOWN_BYTES = 2000


@dataclass
class Trials:
    command: str
    folder: Path
    name: str
    """That of the input, since Triton tells the kind of a file by its ending."""
    timeout: float | None
    count: int = 0
    last_outcome: str = ""
    started: float = field(default_factory=monotonic)

    @staticmethod
    @contextmanager
    def of(command: str, name: str, timeout: float | None) -> Generator[Trials]:
        with tempfile.TemporaryDirectory(prefix="tritonlite-", ignore_cleanup_errors=True) as folder:
            yield Trials(command, Path(folder), "stdin.ttgir" if name == "<stdin>" else name, timeout)

    def passes(self, text: str) -> bool:
        (candidate := self.folder / self.name).write_text(text, "utf-8")
        self.count, started = self.count + 1, monotonic()
        with tempfile.TemporaryFile() as said:
            status = self._run(candidate, said)
            said.seek(max(0, said.tell() - _SHOWN_BYTES))
            words = said.read().decode(errors="replace").rstrip()
        self.timeout = self.timeout or 10 + 10 * (monotonic() - started)
        ended = f"took over {self.timeout:g} s" if status is None else f"exits {status}"
        self.last_outcome = ended + f" after printing:\n{words}" * bool(words)
        return status == 0

    def _run(self, candidate: Path, said: IO[bytes]) -> int | None:
        """In a session of its own, so that whatever it starts ends with it."""
        command = ["sh", "-c", f'{self.command.strip()} "$1"', "sh", str(candidate)]
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=said, stderr=said, start_new_session=True
        )
        try:
            return child.wait(self.timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()

    def __str__(self) -> str:
        return f"{monotonic() - self.started:.0f} s, {counted(self.count, 'test')}"
