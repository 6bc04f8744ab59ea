"""Successors that a test can stop at any step."""

import shlex
import subprocess
import sys
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

from raw_rpc import RawRpc, request

from support.waiting import wait_until

Step = IntEnum(
    "Step", "PREPARE PREPARED CATCH_UP CAUGHT_UP TAKE TAKEN COMMIT RESUMED LET_GO SERVING"
)


def script(daemon, text):
    path = daemon.folder / "successor"
    path.write_text(f"#!/bin/sh\ncd {daemon.folder}\n{text}\n")
    path.chmod(0o755)
    return str(path)


def meddled(daemon, step, action):
    """The path to give to framework_upgrade."""
    between = Path(__file__).with_name("go_between.py")
    command = [sys.executable, between, int(step), action, daemon.build.program]
    return script(daemon, f'exec {shlex.join(map(str, command))} "$@"')


@contextmanager
def held_at(daemon, step):
    """Runs the block while an upgrade waits at that step, which must then succeed."""
    with RawRpc(daemon) as caller, daemon.succeeded():
        caller.send(request("framework_upgrade", params={"path": meddled(daemon, step, "wait")}))
        wait_until((daemon.folder / "reached").exists, f"step {step.name}", interval=0.002)
        yield
        (daemon.folder / "go").touch()
        assert caller.receive().get("result") is True


def children(pid):
    """Zombies too."""
    command = ["ps", "-o", "pid=", "--ppid", str(pid)]
    listed = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    return [int(child) for child in listed.split()]
