"""Runs the manual's examples.

In a `console` block, each line after a command must occur in its output, in order; `...` stands for any text.
A `python` block must run. Both run from the root of the repository.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.dumps import ROOT
from support.manual import assert_shows
from tritonlite.passes import PASS_NAMES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "COLUMNS": "200",
}


def blocks(language):
    for page in PAGES:
        text = page.read_text("utf-8")
        for match in re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            yield pytest.param(match[1], id=f"{page.name}:{text.count(chr(10), 0, match.start()) + 1}")


def run(command, **options):
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    return subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, timeout=300, **options)


@pytest.mark.parametrize("block", list(blocks("console")))
def test_a_command_prints_what_the_manual_shows(block):
    for example in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, *shown = example.splitlines()
        done = run(command, shell=True)
        assert done.returncode == 0 or (shown and "Traceback" not in done.stdout), done.stdout
        assert_shows(done.stdout, shown)


@pytest.mark.parametrize("block", list(blocks("python")))
def test_a_program_of_the_manual_runs(block):
    done = run([sys.executable, "-c", block])
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], name


def test_the_manual_lists_every_page_and_pass():
    readme, passes = PAGES[0].read_text("utf-8"), (ROOT / "docs" / "passes.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in PASS_NAMES if f"`{name}`" not in passes] == []
