"""Follows docs/deploying.md as a reader with no GPU would, in one shell."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.dumps import ROOT
from support.manual import assert_shows, blocks_of

pytest.importorskip("torch")
COMMANDS = f"""
export PYTHONPATH='{ROOT}/tritonlite/autostart/site'${{PYTHONPATH:+:$PYTHONPATH}}
python() {{ '{sys.executable}' "$@"; }}
tritonlite-opt() {{ python -m tritonlite.tools.opt "$@"; }}
tritonlite-hook() {{ python -m tritonlite.tools.hook "${{@/#python/{sys.executable}}}"; }}
"""
"""For a checkout that is not installed."""


def test_the_walk_through(tmp_path):
    shutil.copy(ROOT / "docs/examples/serve.py", tmp_path)
    blocks = blocks_of("deploying.md")
    script = "".join(block for language, block in blocks if language == "sh")
    done = subprocess.run(
        ["bash", "-ec", COMMANDS + script],
        cwd=tmp_path,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert_shows(
        done.stdout, [line for language, block in blocks if language == "text" for line in block.splitlines()]
    )
    assert "slow-unpipelined-loop" not in done.stdout  # of the trips that widen-k leaves over
    checksums = re.findall(r"checksum \w+", done.stdout)
    assert checksums == checksums[:1] * 4 and (tmp_path / "kernels.html").exists()
