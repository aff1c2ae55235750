import os
import time
from contextlib import closing

import pytest

from tritonlite.tools.bench_hopper.processes import CardProcess, Compiles
from tritonlite.tools.children import ChildFailure

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


def work(job):
    if job == "crash":
        os._exit(1)
    if job == "hang":
        time.sleep(60)
    return int(job)


def announced(job, announce):
    announce(f"step {job}")
    return work(job)


def test_a_failed_compile_loses_only_itself():
    compiles = Compiles(work, ["crash", "x", "7"])
    assert compiles.finish("7") == 7
    assert compiles.finish("crash") == ChildFailure("crashed")
    assert compiles.finish("x").reason.startswith("ValueError: invalid literal")


@pytest.mark.parametrize(("job", "reason", "silence"), [("crash", "crashed", 60), ("hang", "hung", 1)])
def test_the_card_names_the_step_that_failed_and_goes_on(job, reason, silence):
    with closing(CardProcess(announced, silence)) as card:
        assert card.run(job, lambda pipe: pipe.poll(0.1)) == ChildFailure(reason)
        assert card.last_step == f"step {job}"
        assert card.run("7", lambda pipe: pipe.poll(0.1)) == 7
