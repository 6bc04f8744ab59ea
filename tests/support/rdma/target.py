"""An NVMe/RDMA target that lets a test answer I/O. An NVMe/TCP target answers all the rest."""

import struct
from dataclasses import dataclass

from support import nvme
from support.nvme.commands import CONNECT, FABRICS, Admin
from support.rdma.host import KEYED, SGL_AT
from support.rdma.peer import Verb

COMMAND_BYTES = 64


def accept_data(receives=128, record_format=0):
    return struct.pack("<HH28x", record_format, receives)


@dataclass(frozen=True)
class Capsule:
    raw: bytes

    @property
    def cid(self):
        return struct.unpack_from("<H", self.raw, 2)[0]

    @property
    def memory(self):
        """The address, length and key of a keyed SGL."""
        address, rest = struct.unpack_from("<QQ", self.raw, SGL_AT)
        assert rest >> 56 & 0xF0 == KEYED
        return address, rest & 0xFFFFFF, rest >> 24 & 0xFFFFFFFF

    def completion(self, status=0, result=0, cid=None):
        return struct.pack("<QHHHH", result, 0, 0, self.cid if cid is None else cid, status << 1)


class RdmaTarget:
    def __init__(self, peer, address, helper_address):
        self.peer, self._helper_address = peer, helper_address
        self._helpers = []
        peer.listen(address)

    def close(self):
        for helper in self._helpers:
            helper.close()

    def serve_until(self, is_done):
        """Lets a host attach. Returns the links of its queues."""
        admin = self.peer.next_request()
        helper, links = self._accept(admin), [admin]
        while not is_done():
            while capsule := admin.receive(50):
                self._relay(admin, helper, Capsule(capsule))
            if link := self.peer.next_request(0):
                self._accept(link)
                links.append(link)
        return links

    def _accept(self, link):
        link.accept(accept_data())
        self._helpers.append(helper := nvme.Queue(self._helper_address))
        self._relay(link, helper, Capsule(link.receive()))
        helper.flow_control = False  # as the host asks
        return helper

    def _relay(self, link, helper, capsule):
        opcode, nsid, *dwords = struct.unpack_from("<B3xI32x6I", capsule.raw)
        if opcode == Admin.ASYNC_EVENT:
            return
        data = capsule.raw[COMMAND_BYTES:]
        address, length, key = (0, 0, 0) if data else capsule.memory
        if (opcode, nsid) == (FABRICS, CONNECT):
            data = data or link.read(address, length, key)[1]
            command = nvme.Command(opcode, nsid, tuple(dwords), data)
        else:
            command = nvme.Command(opcode, nsid, tuple(dwords), length=length)
        done = helper.execute(command)
        if done.data:
            assert link.post(Verb.WRITE, done.data, address, key) == 0
        assert link.post(Verb.SEND, capsule.completion(done.status, done.result)) == 0
