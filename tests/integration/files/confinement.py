"""What a daemon meets in a container."""

import ctypes
import os
import struct

PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 22, 38
IO_URING_SETUP, IO_URING_ENTER = 425, 426  # The same on every architecture.
FDATASYNC = {"x86_64": 75}.get(os.uname().machine, 83)

libc = ctypes.CDLL(None)


def allows_io_uring():
    ring = libc.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120))
    if ring >= 0:
        os.close(ring)
    return ring >= 0


def covering(path, substitute):
    """A command prefix under which the daemon alone sees the substitute at that path."""
    return [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount --bind {substitute} {path} && exec "$@"',
        "sh",
    ]


def forbid_system_call(number, error):
    """Returns a function that installs a seccomp filter, as a container runtime would."""
    load_number, jump_if_equal, give = 0x20, 0x15, 0x06
    steps = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, number),
        (give, 0, 0, 0x00050000 | error),
        (give, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))

    def install():
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        assert libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
        assert libc.prctl(PR_SET_SECCOMP, ctypes.c_ulong(2), program) == 0

    return install
