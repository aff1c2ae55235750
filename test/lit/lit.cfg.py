import os
import sys
import tempfile

import lit.formats

config = globals()["config"]
config.name = "tritonlite"
config.test_format = lit.formats.ShTest()
config.suffixes = [".ttir", ".ttgir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(
    tempfile.gettempdir(), f"tritonlite-lit-{os.environ.get('USER', 'user')}"
)
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
config.substitutions += [
    (r"\bFileCheck\b", "filecheck"),
    ("%data", os.path.join(os.path.dirname(config.test_source_root), "data")),
    ("%examples", os.path.join(config.test_source_root, "..", "..", "docs", "examples")),
    ("%python", sys.executable),
    # Prints the file, reads that again, and requires the same text.
    (
        "ROUND_TRIP",
        "tritonlite-opt %s -split-input-file -o %t && tritonlite-opt %t -split-input-file | diff - %t && cat %t",
    ),
]
