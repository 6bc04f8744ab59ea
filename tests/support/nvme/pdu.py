"""NVMe/TCP protocol data units (NVMe over Fabrics 1.1, section 7.4)."""

import struct
from dataclasses import dataclass
from enum import IntEnum, IntFlag

COMMON_HEADER = struct.Struct("<BBBBI")
DIGEST_SIZE = 4


class ProtocolError(AssertionError):
    """The target sent something that the specification forbids."""


def require(condition, complaint):
    if not condition:
        raise ProtocolError(complaint)


class Type(IntEnum):
    IC_REQ = 0
    IC_RESP = 1
    H2C_TERM_REQ = 2
    C2H_TERM_REQ = 3
    CAPSULE_CMD = 4
    CAPSULE_RESP = 5
    H2C_DATA = 6
    C2H_DATA = 7
    R2T = 9


class Flag(IntFlag):
    HDGST = 1
    DDGST = 2
    LAST = 4
    SUCCESS = 8


class Fes(IntEnum):
    """The fatal error status of a terminate request."""

    INVALID_HEADER_FIELD = 1
    SEQUENCE_ERROR = 2
    HEADER_DIGEST_ERROR = 3
    DATA_OUT_OF_RANGE = 4
    DATA_LIMIT_EXCEEDED = 5
    UNSUPPORTED_PARAMETER = 6


class Offset(IntEnum):
    """Where header fields lie, which is how a terminate request names them."""

    TYPE = 0
    FLAGS = 1
    HLEN = 2
    PDO = 3
    PLEN = 4
    PFV = 8
    HPDA = 10
    CCCID = 8
    TTAG = 10
    DATAO = 12
    DATAL = 16


# These carry no digests or padding, whatever was negotiated.
BARE_TYPES = {Type.IC_REQ, Type.IC_RESP, Type.H2C_TERM_REQ, Type.C2H_TERM_REQ}
TARGET_HEADER_SIZES = {
    Type.IC_RESP: 128,
    Type.C2H_TERM_REQ: 24,
    Type.CAPSULE_RESP: 24,
    Type.C2H_DATA: 24,
    Type.R2T: 24,
}


def _crc_of_byte(value):
    for _ in range(8):
        value = (value >> 1) ^ (0x82F63B78 if value & 1 else 0)
    return value


_CRC_TABLE = [_crc_of_byte(value) for value in range(256)]


def crc32c(data):
    crc, table = 0xFFFFFFFF, _CRC_TABLE
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF


def digest(data, wrong=False):
    return struct.pack("<I", crc32c(data) ^ wrong)


@dataclass(frozen=True)
class Framing:
    """What was negotiated for one direction of a connection."""

    header_digest: bool = False
    data_digest: bool = False
    alignment: int = 4


@dataclass(frozen=True)
class Pdu:
    type: int
    specific: bytes  # The header, after its common part.
    data: bytes = b""
    flags: int = 0

    def encode(self, framing=None, *, bad_header_digest=False, bad_data_digest=False, **lies):
        """The bytes to send. Give type, flags, hlen, pdo or plen to misstate that field alone."""
        if framing is None or self.type in BARE_TYPES:
            framing = Framing()
        has_data_digest = framing.data_digest and bool(self.data)
        hlen = COMMON_HEADER.size + len(self.specific)
        header_end = hlen + DIGEST_SIZE * framing.header_digest
        padding = -header_end % framing.alignment if self.data else 0
        fields = {
            "type": self.type,
            "flags": self.flags | Flag.HDGST * framing.header_digest | Flag.DDGST * has_data_digest,
            "hlen": hlen,
            "pdo": header_end + padding if self.data and self.type not in BARE_TYPES else 0,
            "plen": header_end + padding + len(self.data) + DIGEST_SIZE * has_data_digest,
        }
        header = COMMON_HEADER.pack(*(fields | lies).values()) + self.specific
        if framing.header_digest:
            header += digest(header, bad_header_digest)
        trailer = digest(self.data, bad_data_digest) if has_data_digest else b""
        return header + bytes(padding) + self.data + trailer


def decode(wire, framing):
    """Parse one whole PDU from a target, and check its framing."""
    kind, flags, hlen, pdo, plen = COMMON_HEADER.unpack_from(wire)
    require(TARGET_HEADER_SIZES.get(kind) == hlen, f"PDU type {kind} with HLEN {hlen}")
    specific = wire[COMMON_HEADER.size : hlen]
    if kind in BARE_TYPES:
        require(flags == 0 and pdo == 0, f"PDU type {kind} with flags {flags:#x} and PDO {pdo}")
        require(plen <= (128 if kind == Type.IC_RESP else 152), f"type {kind} with PLEN {plen}")
        return Pdu(Type(kind), specific, wire[hlen:])

    header_end = hlen + DIGEST_SIZE * framing.header_digest
    require(bool(flags & Flag.HDGST) == framing.header_digest, "HDGST is not as negotiated")
    if framing.header_digest:
        require(wire[hlen:header_end] == digest(wire[:hlen]), "wrong header digest")
    if kind != Type.C2H_DATA:
        require(plen == header_end and pdo == 0, f"type {kind} with PDO {pdo} and PLEN {plen}")
        require(flags & ~Flag.HDGST.value == 0, f"PDU type {kind} with flags {flags:#x}")
        return Pdu(Type(kind), specific, b"", flags)

    require(bool(flags & Flag.DDGST) == framing.data_digest, "DDGST is not as negotiated")
    require(pdo == header_end + -header_end % framing.alignment, f"PDO {pdo} does not follow HPDA")
    require(not any(wire[header_end:pdo]), "the padding is not zeroes")
    data_end = plen - DIGEST_SIZE * framing.data_digest
    data = wire[pdo:data_end]
    if framing.data_digest:
        require(wire[data_end:] == digest(data), "wrong data digest")
    return Pdu(Type(kind), specific, data, flags)


def ic_req(*, pfv=0, hpda=0, header_digest=False, data_digest=False, maxr2t=0):
    digests = header_digest | data_digest << 1
    return Pdu(Type.IC_REQ, struct.pack("<HBBI112x", pfv, hpda, digests, maxr2t))


def capsule(entry, data=b""):
    return Pdu(Type.CAPSULE_CMD, entry, data)


def h2c_data(cid, tag, offset, data, *, last=True, length=None):
    specific = struct.pack("<HHII4x", cid, tag, offset, len(data) if length is None else length)
    return Pdu(Type.H2C_DATA, specific, data, Flag.LAST * last)


def h2c_term_req(fes, fei=0, header=b""):
    return Pdu(Type.H2C_TERM_REQ, struct.pack("<HI10x", fes, fei), header)
