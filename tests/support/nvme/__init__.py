"""A small NVMe/TCP host that shares nothing with the daemon, and checks all that it receives.

with Controller(("127.0.0.1", 4420), nqn) as controller:
    queue = controller.io_queue()
    queue.write(1, 0, bytes(512))
    assert queue.execute(commands.read(1, 1 << 40, 512)).status == Status.LBA_OUT_OF_RANGE
"""

from . import chap, commands, pdu, structures, tls
from .commands import Command, Status
from .connection import Closed, Connection, Terminated
from .controller import DISCOVERY_NQN, HOST_NQN, Controller, discover
from .pdu import ProtocolError
from .queue import CommandFailed, Queue, Request

__all__ = [
    "DISCOVERY_NQN",
    "HOST_NQN",
    "Closed",
    "Command",
    "CommandFailed",
    "Connection",
    "Controller",
    "ProtocolError",
    "Queue",
    "Request",
    "Status",
    "Terminated",
    "chap",
    "commands",
    "discover",
    "pdu",
    "structures",
    "tls",
]
