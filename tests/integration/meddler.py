"""A link that records where each read and write goes, and can send it elsewhere."""

import struct
from dataclasses import dataclass

from link import Link

from support.nvme.commands import Io

FIRST_BLOCK_AT = 48  # in the capsule


@dataclass(frozen=True)
class Access:
    writes: bool
    block: int


class Meddler(Link):
    """Read `accesses`, and replace `redirect`."""

    def __init__(self, target):
        self.accesses, self.redirect = [], lambda access: access.block
        super().__init__(target)

    def pass_on(self, command, capsule):
        capsule = bytearray(super().pass_on(command, capsule))
        if command.queue_id and command.opcode in (Io.READ, Io.WRITE):
            (block,) = struct.unpack_from("<Q", capsule, FIRST_BLOCK_AT)
            self.accesses.append(access := Access(command.opcode == Io.WRITE, block))
            struct.pack_into("<Q", capsule, FIRST_BLOCK_AT, self.redirect(access))
        return capsule
