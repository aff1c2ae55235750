import os
import sys
import tempfile

import lit.formats

config = globals()["config"]
config.name = "my-passes"
config.test_format = lit.formats.ShTest()
config.suffixes = [".ttir", ".ttgir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = tempfile.mkdtemp()
config.environment["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
config.substitutions.append(("FileCheck", "filecheck"))
