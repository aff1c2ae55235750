"""The hook skips the parser where `optimize` would do nothing. This keeps the two in step."""

import subprocess
import sys

import tritonlite
from support.dumps import dumps
from tritonlite.hook.ladder import WORK_FOR_OPTIMIZE
from tritonlite.passes import OptimizePass


def test_optimize_has_no_step_for_a_dump_that_the_hook_skips():
    skipped = [text for dump in dumps() if not WORK_FOR_OPTIMIZE.search(text := dump.read_text())]
    assert skipped
    assert all(OptimizePass().steps(tritonlite.parse(text)) == [] for text in skipped)


def test_the_default_pipeline_is_keyed_without_importing_xdsl():
    script = (
        "import sys; from tritonlite.hook.settings import Settings;"
        "print(Settings.of('optimize', {}).digest != Settings.of(None, {}).digest, 'xdsl' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True False\n"
