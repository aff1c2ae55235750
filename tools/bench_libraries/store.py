"""The cache folder. Once it holds `kernels/` and `site/`, a run needs neither `archives/` nor a network."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tritonlite.tools.bench_libraries.lifting import LiftingError, heading, lift
from tritonlite.tools.bench_libraries.sources import KernelSource

# Only source text is read, so every machine takes the same archives, whatever its own Python.
_ARCHIVE_TAGS = (
    "--python-version=3.11",
    *(f"--platform=manylinux{glibc}_x86_64" for glibc in ("_2_34", "_2_28", "2014")),
)


@dataclass
class LibraryStore:
    folder: Path
    _refusals: dict[str, LiftingError] = field(default_factory=dict[str, LiftingError])

    def prepare_kernel(self, name: str, source: KernelSource) -> None:
        """Fetches and lifts, unless that is done. Raises LiftingError."""
        file = self._kernel_file(name)
        if not (file.exists() and file.read_text("utf-8").startswith(heading(source))):
            text = lift(self._archive(source.requirement), source)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")

    def kernel_module(self, name: str) -> Any:
        return _imported(self._kernel_file(name))

    def prepare_package(self, requirement: str) -> Path:
        """Installs one package, without what it depends on, and gives the folder to import it from."""
        site = self.folder / "site" / _folder_name(requirement)
        if not site.exists():
            self._pip(requirement, "install", "--no-compile", f"--target={site}")
        return site

    def _kernel_file(self, name: str) -> Path:
        return self.folder / "kernels" / f"{name}.py"

    def _archive(self, requirement: str) -> Path:
        folder = self.folder / "archives" / _folder_name(requirement)
        if not any(folder.glob("*")):
            self._pip(requirement, "download", *_ARCHIVE_TAGS, f"--dest={folder}")
        return next(folder.glob("*"))

    def _pip(self, requirement: str, *arguments: str) -> None:
        if requirement not in self._refusals:
            print(f"fetching {requirement}", file=sys.stderr, flush=True)
            command = [sys.executable, "-m", "pip", *arguments, "--no-deps", "--retries=1", requirement]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode == 0:
                return
            last_line = done.stderr.strip().rpartition("\n")[2]
            self._refusals[requirement] = LiftingError(f"pip could not fetch {requirement}: {last_line}")
        raise self._refusals[requirement]


def _folder_name(requirement: str) -> str:
    return requirement.replace("==", "-")


@cache
def _imported(file: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"lifted_{file.stem}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
