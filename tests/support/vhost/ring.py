"""A guest's memory, and the driver's side of a split virtqueue."""

import mmap
import os
import select
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from support.waiting import wait_until

NEXT, WRITE, INDIRECT = 1, 2, 4
PAGE = 4096


def is_readable(fd: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return bool(poll.poll(1000 * seconds))


class Piece(NamedTuple):
    address: int
    length: int
    flags: int = 0


class Memory:
    """Guest addresses are offsets in one file. Nothing is ever freed."""

    def __init__(self, size: int, flags: int = 0) -> None:
        self.size = size
        self.fd = os.memfd_create("guest", flags)
        os.ftruncate(self.fd, size)
        self.bytes = mmap.mmap(self.fd, size)
        # Unlike slices and struct, its items are stored whole.
        self.halves = memoryview(self.bytes).cast("H")
        self.top = PAGE

    def allocate(self, length: int, alignment: int = 16) -> int:
        address = -(-self.top // alignment) * alignment
        self.top = address + length
        assert self.top <= self.size
        return address

    def out(self, data: bytes, alignment: int = 16) -> Piece:
        address = self.allocate(len(data), alignment)
        self.bytes[address : address + len(data)] = data
        return Piece(address, len(data))

    def room(self, length: int, alignment: int = 16) -> Piece:
        return self.out(b"\xee" * length, alignment)._replace(flags=WRITE)

    def read(self, *pieces: Piece) -> bytes:
        return b"".join(self.bytes[p.address : p.address + p.length] for p in pieces)

    def close(self) -> None:
        self.halves.release()
        self.bytes.close()
        os.close(self.fd)


def cut(piece: Piece, *lengths: int) -> list[Piece]:
    """Pieces of these lengths, and then the rest."""
    pieces = []
    for length in lengths:
        pieces.append(piece._replace(length=length))
        piece = Piece(piece.address + length, piece.length - length, piece.flags)
    return [*pieces, piece]


def descriptor(piece: Piece, following: int | None = None) -> bytes:
    flags = piece.flags | (0 if following is None else NEXT)
    return struct.pack("<QIHH", piece.address, piece.length, flags, following or 0)


@dataclass
class Chain:
    slots: list[int]
    written: int | None = None


class Ring:
    def __init__(self, memory: Memory, size: int) -> None:
        self.memory, self.size = memory, size
        self.table = memory.allocate(16 * size, PAGE)
        self.available = memory.allocate(6 + 2 * size)
        self.used = memory.allocate(6 + 8 * size, PAGE)
        self.kick_fd, self.call_fd = (os.eventfd(0, os.EFD_NONBLOCK) for _ in range(2))
        self.offered = self.seen = 0
        self.free = list(range(size))
        self.chains: dict[int, Chain] = {}

    def set_used_index(self, count: int) -> None:
        self.memory.halves[self.used // 2 + 1] = count % 65536

    @property
    def used_index(self) -> int:
        return self.memory.halves[self.used // 2 + 1]

    @property
    def wants_kicks(self) -> bool:
        return not self.memory.halves[self.used // 2] & 1

    def write(self, slot: int, raw: bytes) -> None:
        self.memory.bytes[self.table + 16 * slot : self.table + 16 * (slot + 1)] = raw

    def indirect(self, pieces: Sequence[Piece]) -> Piece:
        links = [*range(1, len(pieces)), None]
        table = self.memory.out(b"".join(map(descriptor, pieces, links)))
        return table._replace(flags=INDIRECT)

    def add(self, pieces: Sequence[Piece]) -> Chain:
        """Writes its descriptors, and does not yet offer it."""
        slots = [self.free.pop(0) for _ in pieces]
        for slot, piece, following in zip(slots, pieces, [*slots[1:], None], strict=True):
            self.write(slot, descriptor(piece, following))
        self.chains[slots[0]] = Chain(slots)
        return self.chains[slots[0]]

    def offer(self, head: int, advance: int = 1) -> None:
        self.memory.halves[self.available // 2 + 2 + self.offered % self.size] = head
        self.offered += advance
        self.memory.halves[self.available // 2 + 1] = self.offered % 65536
        os.getppid()  # A system call orders that store before this load.
        if self.wants_kicks:
            os.eventfd_write(self.kick_fd, 1)

    def submit(self, pieces: Sequence[Piece]) -> Chain:
        chain = self.add(pieces)
        self.offer(chain.slots[0])
        return chain

    def collect(self) -> None:
        while self.seen % 65536 != self.used_index:
            at = self.used + 4 + 8 * (self.seen % self.size)
            head, written = struct.unpack_from("<II", self.memory.bytes, at)
            assert head in self.chains, f"{head} is answered, but was not in flight"
            chain = self.chains.pop(head)
            chain.written = written
            self.free += chain.slots
            self.seen += 1

    def take_interrupts(self, seconds: float = 0) -> int:
        return os.eventfd_read(self.call_fd) if is_readable(self.call_fd, seconds) else 0

    def wait(self, chain: Chain) -> int:
        """Looks at the ring only after an interrupt, as a driver does."""

        def has_ended() -> bool:
            if chain.written is None and self.take_interrupts(0.1):
                self.collect()
            return chain.written is not None

        wait_until(has_ended, "an answer", interval=0)
        assert chain.written is not None
        return chain.written

    def close(self) -> None:
        os.close(self.kick_fd)
        os.close(self.call_fd)
