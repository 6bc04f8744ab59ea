"""Stands where a successor would, and passes messages to and from a real one, up to a point.

Usage: go_between.py STEP ACTION BASALTD [FLAG]...
When the message with that number is due, the action is to kill or stop the successor, to raise the
message's format, or to wait until the file `go` exists in the working directory.
The action `study` applies to every message: it lists the fields in the file `fields`, and adds some
that no release knows.
"""

import contextlib
import os
import select
import signal
import socket
import struct
import sys
import time
from pathlib import Path

LINE_FD = 3
HEADER = struct.Struct("<8sIII")


def act(action, pid, header):
    Path("reached").touch()
    if action == "kill":
        os.kill(pid, signal.SIGKILL)
        sys.exit()
    if action == "stop":
        os.kill(pid, signal.SIGSTOP)
        select.select([os.pidfd_open(pid)], [], [])
        sys.exit()
    while action == "wait" and Path("reached").exists() and not Path("go").exists():
        time.sleep(0.002)
    magic, version, *rest = HEADER.unpack(header)
    return HEADER.pack(magic, version + (action == "raise"), *rest)


def study(body_fd):
    body, kind = os.pread(body_fd, os.fstat(body_fd).st_size, 0), ""
    with open("fields", "a") as fields:
        while body:
            key, _, body = body.partition(b"\0")
            end = 4 + int.from_bytes(body[:4], "little")
            kind = kind if key else body[4:end].split(b" ")[0].decode()
            print(kind, key.decode(), file=fields)
            body = body[end:]
    later = b"\0\7\0\0\0later \0" + b"novelty\0\1\0\0\0\1"
    os.pwrite(body_fd, later, os.fstat(body_fd).st_size)


def relay(step, action, pid, ends):
    while True:
        for source in select.select(ends, [], [])[0]:
            header, fds, *_ = socket.recv_fds(source, HEADER.size, 253)
            if not header:
                return
            if action == "study":
                study(fds[0])
            elif HEADER.unpack(header)[2] == step:
                header = act(action, pid, header)
            socket.send_fds(ends[source is ends[0]], [header], fds)
            for fd in fds:
                os.close(fd)


def main(step, action, *command):
    """The successor keeps this process, so that the daemon sees its true end."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    pid = os.getpid()
    if os.fork():
        os.dup2(theirs.fileno(), LINE_FD)
        os.execv(command[0], command)
    theirs.close()
    with contextlib.suppress(ConnectionError):
        relay(int(step), action, pid, [socket.socket(fileno=LINE_FD), ours])


if __name__ == "__main__":
    main(*sys.argv[1:])
