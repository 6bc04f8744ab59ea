"""QEMU's side of the vhost-user protocol."""

import os
import socket
import struct
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

from support.vhost.ring import Memory, Ring, is_readable

MIB = 1 << 20
PATIENCE_SECONDS = 20
VERSION, WANTS_ACK = 1, 8
HAS_CHANNEL, HAS_INFLIGHT = 1 << 5, 1 << 12
OWN_ADDRESS = 0x7F00_0000_0000  # where it claims to have mapped the guest


class Message(IntEnum):
    GET_FEATURES, SET_FEATURES, SET_OWNER, RESET_OWNER, SET_MEM_TABLE, SET_LOG_BASE = range(1, 7)
    SET_VRING_NUM, SET_VRING_ADDR, SET_VRING_BASE, GET_VRING_BASE = range(8, 12)
    SET_VRING_KICK, SET_VRING_CALL = 12, 13
    GET_PROTOCOL_FEATURES, SET_PROTOCOL_FEATURES, GET_QUEUE_NUM, SET_VRING_ENABLE = range(15, 19)
    SET_BACKEND_REQ_FD, GET_CONFIG, GET_INFLIGHT_FD, SET_INFLIGHT_FD = 21, 24, 31, 32


class Closed(Exception):
    """The back end has hung up."""


def number(value: int) -> bytes:
    return struct.pack("=Q", value)


def state(index: int, value: int = 0) -> bytes:
    return struct.pack("=II", index, value)


def memory_table(*regions: tuple[int, int]) -> bytes:
    """Each region is a start and a length, in the guest and in the file alike."""
    entries = (struct.pack("=4Q", at, length, OWN_ADDRESS + at, at) for at, length in regions)
    return state(len(regions)) + b"".join(entries)


class FrontEnd:
    """Connects and starts its rings. Its memory is two regions, which meet at `seam`."""

    def __init__(
        self,
        path: str | Path,
        queues: int = 1,
        ring_size: int = 128,
        refused_features: int = 0,
        memory_flags: int = 0,
    ) -> None:
        self.path, self.refused_features = str(path), refused_features
        self.memory = Memory(32 * MIB, memory_flags)
        self.seam = self.memory.size // 2
        self.regions = [(0, self.seam), (self.seam, self.seam)]
        self.rings = [Ring(self.memory, ring_size) for _ in range(queues)]
        self.inflight: tuple[bytes, int] | None = None
        self.socket, self.channel = socket.socketpair()
        self.reconnect()

    def hang_up(self) -> None:
        self.socket.close()
        self.channel.close()

    def connect(self) -> None:
        self.hang_up()
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.connect(self.path)
        self.features = self.ask_number(Message.GET_FEATURES)
        self.protocol_features = self.ask_number(Message.GET_PROTOCOL_FEATURES)
        self.tell(Message.SET_PROTOCOL_FEATURES, number(self.protocol_features))
        self.tell(Message.SET_OWNER)
        if self.protocol_features & HAS_CHANNEL:
            self.channel, theirs = socket.socketpair()
            self.channel.settimeout(PATIENCE_SECONDS)
            with theirs:
                self.tell(Message.SET_BACKEND_REQ_FD, fds=[theirs.fileno()])

    def reconnect(self) -> None:
        self.connect()
        self.start()

    def send(
        self, kind: int, payload: bytes = b"", fds: Sequence[int] = (), flags: int = 0
    ) -> None:
        header = struct.pack("=III", kind, VERSION | flags, len(payload))
        socket.send_fds(self.socket, [header + payload], fds)

    def receive(self) -> tuple[bytes, list[int]]:
        try:
            header, fds, _, _ = socket.recv_fds(self.socket, 12, 1)
        except ConnectionResetError:
            raise Closed from None
        if not header:
            raise Closed
        return self.socket.recv(struct.unpack("=III", header)[2]), fds

    def has_answer(self, seconds: float = 0.1) -> bool:
        return is_readable(self.socket.fileno(), seconds)

    def ask(self, kind: int, payload: bytes = b"") -> bytes:
        self.send(kind, payload)
        return self.receive()[0]

    def ask_number(self, kind: int) -> int:
        return int.from_bytes(self.ask(kind), "little")

    def tell(self, kind: int, payload: bytes = b"", fds: Sequence[int] = ()) -> None:
        self.send(kind, payload, fds, WANTS_ACK)
        assert self.receive()[0] == number(0)

    def send_memory(self) -> None:
        table, fds = memory_table(*self.regions), [self.memory.fd] * len(self.regions)
        self.send(Message.SET_MEM_TABLE, table, fds, WANTS_ACK)

    def start(self) -> None:
        self.tell(Message.SET_FEATURES, number(self.features & ~self.refused_features))
        if self.protocol_features & HAS_INFLIGHT:
            if not self.inflight:
                shape = struct.pack("=QQHH4x", 0, 0, len(self.rings), self.rings[0].size)
                self.send(Message.GET_INFLIGHT_FD, shape)
                shape, (fd,) = self.receive()
                self.inflight = shape, fd
            self.tell(Message.SET_INFLIGHT_FD, self.inflight[0], [self.inflight[1]])
        self.send_memory()
        self.receive()
        for index in range(len(self.rings)):
            self.start_ring(index)

    def start_ring(self, index: int) -> None:
        ring = self.rings[index]
        places = (OWN_ADDRESS + at for at in (ring.table, ring.used, ring.available))
        self.tell(Message.SET_VRING_NUM, state(index, ring.size))
        self.tell(Message.SET_VRING_BASE, state(index, ring.used_index))
        self.tell(Message.SET_VRING_ADDR, state(index) + struct.pack("=4Q", *places, 0))
        self.tell(Message.SET_VRING_KICK, number(index), [ring.kick_fd])
        self.tell(Message.SET_VRING_CALL, number(index), [ring.call_fd])
        self.tell(Message.SET_VRING_ENABLE, state(index, 1))

    def stop(self) -> list[int]:
        """Returns where each ring has stopped."""
        answers = [self.ask(Message.GET_VRING_BASE, state(i)) for i in range(len(self.rings))]
        return [struct.unpack("=II", answer)[1] for answer in answers]

    def _forget_rings(self) -> None:
        for ring in self.rings:
            ring.close()
        if self.inflight:
            os.close(self.inflight[1])
        self.inflight = None

    def reset(self, queues: int = 1, ring_size: int = 128) -> None:
        """As a new driver does: other rings, and no record of the last one's requests."""
        self.stop()
        self._forget_rings()
        self.rings = [Ring(self.memory, ring_size) for _ in range(queues)]
        self.start()

    def close(self) -> None:
        self.hang_up()
        self._forget_rings()
        self.memory.close()
