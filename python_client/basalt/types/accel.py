# Generated from rpc/schema by generate.py. Do not edit.
from typing import Literal, NotRequired, TypedDict

AccelModule = Literal["ioat", "dsa", "skeleton"]


class AccelAssignments(TypedDict):
    # The module whose engines are in use, or software for the CPU.
    copy: str


class AccelOperation(TypedDict):
    opcode: str
    module_name: str
    executed: int
    # The CPU has made these again.
    failed: int
    num_bytes: int


class AccelEngine(TypedDict):
    name: str
    # The core of its reactor.
    lcore: int
    in_use: bool
    # How it has failed.
    fault: NotRequired[str]
    # The copies that it has made.
    executed: int
    num_bytes: int
    # Copies left to the CPU, since it had no room.
    ring_full: int
    # Copies left to the CPU, since it cannot reach their memory.
    unreachable: int
    # Copies that it had when it was stopped, and that the CPU made.
    redone: int


class AccelStats(TypedDict):
    # Empty until an engine has been given a copy.
    operations: list[AccelOperation]
    # SPDK lacks this.
    engines: list[AccelEngine]
