"""PDUs, and a socket that carries them."""

import socket
import struct
from dataclasses import dataclass
from enum import IntEnum

from support.nvme.pdu import crc32c

NO_TAG = 0xFFFFFFFF
IMMEDIATE = 0x40
FINAL, CONTINUES, READS, WRITES = 0x80, 0x40, 0x40, 0x20
OVERFLOW, UNDERFLOW, HAS_STATUS = 4, 2, 1
HEADER = struct.Struct(">BBBBI8sIIII16s")
PATIENCE_SECONDS = 20


class Opcode(IntEnum):
    NOP_OUT, COMMAND, MANAGEMENT, LOGIN, TEXT, DATA_OUT, LOGOUT = range(7)
    NOP_IN, RESPONSE, MANAGED, LOGGED_IN, TEXT_RESPONSE, DATA_IN, LOGGED_OUT = range(0x20, 0x27)
    R2T, REJECT = 0x31, 0x3F


class Closed(Exception):
    """The target has closed the connection."""


def words(*numbers):
    return struct.pack(f">{len(numbers)}I", *numbers).ljust(16, b"\0")


def digest(data):
    return crc32c(data).to_bytes(4, "little")


def pairs_to_wire(pairs):
    return b"".join(f"{key}={value}".encode() + b"\0" for key, value in pairs.items())


def pairs_from_wire(data):
    return [tuple(pair.split("=", 1)) for pair in data.decode().split("\0") if pair]


@dataclass
class Pdu:
    opcode: int
    flags: int = FINAL
    response: int = 0
    status: int = 0
    lun: bytes = bytes(8)
    tag: int = 0
    transfer_tag: int = 0  # or whatever else the opcode keeps there
    sn: int = 0
    expected_sn: int = 0
    tail: bytes = bytes(16)
    data: bytes = b""
    extra_header: bytes = b""

    def word(self, index):
        return struct.unpack_from(">I", self.tail, 4 * index)[0]

    max_cmd_sn = property(lambda self: self.word(0))
    data_sn = property(lambda self: self.word(1))
    offset = property(lambda self: self.word(2))
    count = property(lambda self: self.word(3))

    def encode(self, header_digest=False, data_digest=False):
        lengths = len(self.extra_header) // 4 << 24 | len(self.data)
        start = self.opcode, self.flags, self.response, self.status, lengths, self.lun
        rest = self.tag, self.transfer_tag, self.sn, self.expected_sn, self.tail
        header = HEADER.pack(*start, *rest) + self.extra_header
        data = self.data + bytes(-len(self.data) % 4)
        header += digest(header) if header_digest else b""
        return header + data + (digest(data) if data and data_digest else b"")


class Connection:
    def __init__(self, address, source=None, receive_buffer=None):
        self.socket = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        try:
            if source:
                self.socket.bind((source, 0))
            self.socket.connect(address)
        except OSError:
            self.close()
            raise
        self.digests = False, False

    def close(self):
        self.socket.close()

    def send(self, *pdus):
        self.socket.sendall(b"".join(pdu.encode(*self.digests) for pdu in pdus))

    def _take(self, count):
        data = bytearray()
        while len(data) < count:
            try:
                piece = self.socket.recv(count - len(data))
            except ConnectionResetError:
                piece = b""
            if not piece:
                raise Closed
            data += piece
        return bytes(data)

    def _take_checked(self, count, has_digest):
        data = self._take(count)
        assert not (has_digest and data) or self._take(4) == digest(data), "a digest is wrong"
        return data

    def receive(self):
        fields = HEADER.unpack(self._take_checked(HEADER.size, self.digests[0]))
        length = fields[4]
        data = self._take_checked(length + -length % 4, self.digests[1])
        return Pdu(*fields[:4], *fields[5:], data[:length])

    def last_words(self):
        """All that comes until the target closes the connection."""
        pdus = []
        try:
            while True:
                pdus.append(self.receive())
        except Closed:
            return pdus
