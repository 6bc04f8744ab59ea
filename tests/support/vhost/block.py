"""A virtio-blk driver."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from support.vhost.front_end import FrontEnd, Message
from support.vhost.ring import PAGE, Chain, Piece, Ring

READ, WRITE, FLUSH, GET_ID, DISCARD, WRITE_ZEROES = 0, 1, 4, 8, 11, 13
OK, IO_ERROR, UNSUPPORTED = range(3)
IS_READ_ONLY, HAS_FLUSH = 1 << 5, 1 << 9


@dataclass
class Request:
    ring: Ring
    chain: Chain
    status: Piece

    @property
    def has_ended(self) -> bool:
        self.ring.collect()
        return self.chain.written is not None

    def wait(self) -> int:
        self.ring.wait(self.chain)
        return self.ring.memory.read(self.status)[0]


class BlockGuest(FrontEnd):
    def header(self, kind: int, sector: int = 0) -> Piece:
        return self.memory.out(struct.pack("<IIQ", kind, 0, sector))

    def submit(
        self,
        kind: int,
        sector: int = 0,
        data: Sequence[Piece] = (),
        queue: int = 0,
        indirect: bool = False,
    ) -> Request:
        ring, status = self.rings[queue], self.memory.room(1)
        pieces = [self.header(kind, sector), *data, status]
        return Request(ring, ring.submit([ring.indirect(pieces)] if indirect else pieces), status)

    def start_write(self, sector: int, data: bytes, queue: int = 0) -> Request:
        return self.submit(WRITE, sector, [self.memory.out(data, PAGE)], queue)

    def write(self, sector: int, data: bytes, queue: int = 0) -> int:
        return self.start_write(sector, data, queue).wait()

    def read(self, sector: int, length: int, queue: int = 0) -> bytes | int:
        """The data, or else the status."""
        room = self.memory.room(length, PAGE)
        request = self.submit(READ, sector, [room], queue)
        if status := request.wait():
            return status
        assert request.chain.written == length + 1
        return self.memory.read(room)

    def erase(self, kind: int, sector: int, count: int, flags: int = 0) -> int:
        extent = self.memory.out(struct.pack("<QII", sector, count, flags))
        return self.submit(kind, data=[extent]).wait()

    def shape(self) -> tuple[int, int]:
        """Its sectors, and the bytes in a block."""
        config = self.ask(Message.GET_CONFIG, struct.pack("=III", 0, 60, 0) + bytes(60))[12:]
        sectors, block_size = struct.unpack_from("<Q12xI", config)
        return sectors, block_size
