"""Child processes that cannot outlive their parent."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

PR_SET_PDEATHSIG = 1
PR_CAPBSET_DROP = 24
PR_SET_CHILD_SUBREAPER = 36

_libc = ctypes.CDLL(None)


def die_with_parent(death_signal: int = signal.SIGKILL) -> None:
    """Call between fork and exec, and after any change of user, which would undo it."""
    _libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(death_signal))


def drop_capability(capability: int) -> None:
    """For the program that this process is about to become."""
    _libc.prctl(PR_CAPBSET_DROP, ctypes.c_ulong(capability))


@contextmanager
def adopting_orphans() -> Iterator[None]:
    _libc.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        yield
    finally:
        _libc.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


class Orphan:
    """One that has been adopted, with as much of Popen as tests need."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def wait(self, timeout: float = float("inf")) -> int:
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(0.002)
        return status
