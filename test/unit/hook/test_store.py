"""The tuner's store opens whole, whatever its writers do."""

import json
import subprocess
import sys
import time

import pytest

from tritonlite.hook.tuning import store

WRITER = """
import itertools, sys
from tritonlite.hook.tuning import store
for number in itertools.islice(itertools.count(), int(sys.argv[2])):
    store.keep(f"{sys.argv[1]}-{number}", {"padding": "x" * 3000})
    print(number, flush=True)
"""


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITONLITE_TUNE_STORE", str(path := tmp_path / "folder" / "store.json"))
    return path


def writers(count, entries):
    commands = ([sys.executable, "-c", WRITER, str(name), str(entries)] for name in range(count))
    return [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]


def test_eight_writers_lose_nothing():
    assert [writer.communicate() and writer.returncode for writer in writers(8, 10)] == [0] * 8
    assert len(store.choices()) == 80


def test_killed_writers_leave_all_that_they_finished(file):
    running, finished = writers(4, 10**6), set()
    for name, writer in enumerate(running):
        first = writer.stdout.readline()
        time.sleep(0.013 * name)
        writer.kill()
        finished |= {f"{name}-{int(number)}" for number in (first + writer.communicate()[0]).split()}
        assert finished <= set(json.loads(file.read_text())["choices"])
    store.keep("after", {})
    assert "after" in store.choices()


def test_the_first_choice_stands():
    assert store.keep("key", {"by": "first"}) == store.keep("key", {"by": "second"}) == {"by": "first"}


def test_version_1_opens_and_keeps_what_it_does_not_know(file):
    file.parent.mkdir()
    file.write_text('{"version": 1, "note": "ours", "choices": {"old": {"recipe": null}}}', "utf-8-sig")
    store.keep("new", {})
    assert json.loads(file.read_text()) == {
        "version": 1,
        "note": "ours",
        "choices": {"old": {"recipe": None}, "new": {}},
    }


@pytest.mark.parametrize("text", ['{"version": 2, "choices": {"key": {}}}', '{"version": 1, "cho', "[]"])
def test_a_file_that_is_not_ours_is_named_and_left_as_it_is(text, file, caplog):
    file.parent.mkdir()
    file.write_text(text)
    assert store.choices() == {} and store.keep("key", {"mine": 1}) == {"mine": 1}
    assert file.read_text() == text and str(file) in caplog.text
