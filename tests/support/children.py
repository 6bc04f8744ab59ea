"""Child processes that cannot outlive their parent."""

import ctypes
import signal

PR_SET_PDEATHSIG = 1
PR_CAPBSET_DROP = 24

_libc = ctypes.CDLL(None)


def die_with_parent(death_signal: int = signal.SIGKILL) -> None:
    """Call between fork and exec, and after any change of user, which would undo it."""
    _libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(death_signal))


def drop_capability(capability: int) -> None:
    """For the program that this process is about to become."""
    _libc.prctl(PR_CAPBSET_DROP, ctypes.c_ulong(capability))
