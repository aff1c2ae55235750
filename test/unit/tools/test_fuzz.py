"""The quick, seeded form of `python -m tritonlite.tools.fuzz`."""

from itertools import islice

import pytest

from support.dumps import dumps
from tritonlite.tools.fuzz import cases, try_case


@pytest.mark.parametrize("seed", range(4))
def test_mutated_dumps_give_output_or_a_located_error(seed):
    runs = [try_case(case) for case in islice(cases([path.read_text() for path in dumps()], seed), 100)]
    assert sum(run is not None and run.output is not None for run in runs) >= 10
    assert sum(run is None or run.output is None for run in runs) >= 10
