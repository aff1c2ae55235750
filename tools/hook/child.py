"""Runs a program so that its caller cannot tell us from it: signals go to it, and its end is ours."""

from __future__ import annotations

import ctypes
import os
import resource
import signal
import subprocess
from collections.abc import Mapping, Sequence

_FROM_THE_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    *_FROM_THE_KEYBOARD,
}
_SI_KERNEL = 0x80
_PR_SET_PDEATHSIG = 1


def run_to_its_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns its status, or minus the signal that ended it. Later signals are held, to spare the summary."""
    awaited = {signal.SIGCHLD, *_PASSED_ON}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask, prctl = signal.pthread_sigmask(signal.SIG_BLOCK, awaited), ctypes.CDLL(None).prctl

    def in_the_child() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # the one signal that we cannot pass on
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    child = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=in_the_child)
    while (status := child.poll()) is None:
        got = signal.sigwaitinfo(awaited)
        terminal_sent_it_to_both = got.si_signo in _FROM_THE_KEYBOARD and got.si_code == _SI_KERNEL
        if got.si_signo != signal.SIGCHLD and not terminal_sent_it_to_both:
            child.send_signal(got.si_signo)
    return status


def end_as(status: int) -> int:
    """Dies of the signal that the program died of. The first process of a container cannot, and returns."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the program's
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
    os.kill(os.getpid(), -status)
    return 128 - status
