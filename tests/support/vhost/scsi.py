"""A virtio-scsi driver."""

import itertools
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from support.iscsi.cdb import Command, Status
from support.vhost.front_end import FrontEnd
from support.vhost.ring import PAGE, Chain, Piece, Ring, cut

CONTROL, EVENTS, FIRST_COMMANDS = range(3)
RESPONSE_BYTES = 108
ABORT_TASK, CLEAR_ACA, UNIT_RESET, QUERY_TASK = 0, 2, 5, 6
ADDED, REMOVED, RESIZED = (1, 1), (1, 2), (3, 0x092A)


class Response(IntEnum):
    OK, OVERRUN, ABORTED, BAD_TARGET, RESET = range(5)
    FAILURE, SUCCEEDED, REJECTED, INCORRECT_LUN = range(9, 13)


def address(target: int, lun: int = 0) -> bytes:
    return struct.pack(">BBH4x", 1, target, 0x4000 | lun)


@dataclass
class Task:
    ring: Ring
    chain: Chain
    tag: int
    room: Piece  # for the response, and then the data

    def wait(self) -> tuple[Response, int, bytes]:
        """The response, the status or else the sense, and the data."""
        written = self.ring.wait(self.chain)
        answer = self.ring.memory.read(self.room)
        _, self.residue, _, status, response = struct.unpack_from("<IIHBB", answer)
        if status == Status.CHECK_CONDITION:
            status = answer[14] << 16 | answer[24] << 8 | answer[25]
        return Response(response), status, answer[RESPONSE_BYTES:written]


class ScsiGuest(FrontEnd):
    def __init__(self, path: str | Path, queues: int = 1, ring_size: int = 128) -> None:
        super().__init__(path, FIRST_COMMANDS + queues, ring_size)
        self._tags = itertools.count(1)

    def header(self, command: Command, target: int = 0, lun: int = 0, tag: int = 0) -> bytes:
        return address(target, lun) + struct.pack("<Q3x32s", tag, command.cdb)

    def submit(
        self,
        command: Command,
        target: int = 0,
        lun: int = 0,
        queue: int = 0,
        cuts: Sequence[int] | None = None,
    ) -> Task:
        """Headers and data share descriptors if `cuts` gives the lengths of those."""
        ring, tag = self.rings[FIRST_COMMANDS + queue], next(self._tags)
        header = self.header(command, target, lun, tag)
        self.memory.top = self.memory.allocate(PAGE, PAGE) + PAGE - len(header)
        out = self.memory.out(header + command.out, 1)
        self.memory.top = self.memory.allocate(PAGE, PAGE) + PAGE - RESPONSE_BYTES
        room = self.memory.room(RESPONSE_BYTES + command.room, 1)
        if cuts is None:
            pieces = [*cut(out, len(header)), *cut(room, RESPONSE_BYTES)]
        else:
            pieces = [*cut(out, *cuts), *cut(room, *cuts)]
        return Task(ring, ring.submit([piece for piece in pieces if piece.length]), tag, room)

    def outcome(self, command: Command, target: int = 0, lun: int = 0) -> int:
        response, status, _ = self.submit(command, target, lun).wait()
        assert response == Response.OK
        return status

    def run(self, command: Command, target: int = 0, queue: int = 0) -> bytes:
        response, status, data = self.submit(command, target, queue=queue).wait()
        assert (response, status) == (Response.OK, Status.GOOD), (response, hex(status))
        return data

    def control(self, request: bytes, length: int = 1) -> bytes:
        ring, room = self.rings[CONTROL], self.memory.room(length)
        assert ring.wait(ring.submit([self.memory.out(request), room])) == length
        return self.memory.read(room)

    def manage(self, function: int, tag: int = 0, target: int = 0, lun: int = 0) -> Response:
        request = struct.pack("<II8sQ", 0, function, address(target, lun), tag)
        return Response(self.control(request)[0])

    def next_event(self) -> tuple[tuple[int, int], int]:
        """Its type and reason, and its target."""
        ring, room = self.rings[EVENTS], self.memory.room(16)
        assert ring.wait(ring.submit([room])) == 16
        kind, target, reason = struct.unpack("<IxB6xI", self.memory.read(room))
        return (kind, reason), target
