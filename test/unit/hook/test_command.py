"""`tritonlite-hook` is invisible to the program's caller. What it does to kernels is in test/triton."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "tritonlite.tools.hook"]


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=60, **options
    )


def python(script):
    return ["--", sys.executable, "-c", script]


def test_streams_arguments_and_status_pass_through(tmp_path):
    script = "import sys; print(input(), sys.argv[1:]); sys.exit(7)"
    done = run("--summary", tmp_path / "s.json", *python(script), "--tune", "--", "a b", input="hello\n")
    assert (done.returncode, done.stdout) == (7, "hello ['--tune', '--', 'a b']\n")
    assert done.stderr == "tritonlite: no Triton kernel was compiled or loaded\n"
    assert json.loads((tmp_path / "s.json").read_text()) == {"version": 1, "kernels": []}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGKILL])
def test_a_signal_reaches_the_program_and_ends_the_command(number):
    script = "import signal, time; signal.signal(2, signal.SIG_DFL); print(flush=True); time.sleep(60)"
    with subprocess.Popen(
        [*COMMAND, *python(script)], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as command:
        command.stdout.readline()
        command.send_signal(number)
        said = command.communicate(timeout=30)[1]  # the pipes close only when the program has gone too
    assert command.returncode == -number and (b"tritonlite:" in said) == (number != signal.SIGKILL)


def test_ctrl_c_arrives_once():
    script = "import signal; signal.pthread_sigmask(0, [2]); print(flush=True); signal.sigwait([2]); exit(4 if signal.sigtimedwait([2], 0.5) else 3)"
    ours, theirs = pty.openpty()
    with subprocess.Popen([*COMMAND, *python(script)], preexec_fn=lambda: os.login_tty(theirs)) as command:
        os.read(ours, 1)
        os.write(ours, b"\x03")
        assert command.wait(30) == 3
    os.close(ours), os.close(theirs)


def test_a_users_sitecustomize_runs_and_nothing_heavy_is_imported(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = 1; print('mine')")
    script = "import sitecustomize, sys; print(sitecustomize.MINE, sorted(name for name in sys.modules if name.startswith(('triton', 'xdsl', 'numpy'))))"
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    done = run(*python(script), env=os.environ | {"PYTHONPATH": path})
    light = ["tritonlite", "tritonlite.autostart", "tritonlite.imports", "tritonlite.version"]
    assert done.stdout == f"mine\nmine\n1 {light}\n"  # the command's own Python runs it too


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "give a command"),
        (["--", "no-such-program"], 127, "no-such-program: No such file"),
        (["--", "/"], 126, "Permission denied"),
        (["--summary", "no/such/folder.json", "--", "echo", "ran"], 2, "cannot write the summary"),
        (["--store", "s.json", "--", "echo", "ran"], 2, "need --tune"),
        (["--tune", "--tune-seconds", "nan", "--", "echo", "ran"], 2, "invalid seconds"),
        (["--records", "no/such/folder"], 2, "no such folder"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(arguments, status, message):
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr
