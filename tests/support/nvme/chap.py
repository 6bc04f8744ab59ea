"""A host's DH-HMAC-CHAP (base specification 2.0, section 8.13.5), a step at a time."""

import functools
import hashlib
import hmac
import secrets
import struct

from ..keys import HASHES
from . import commands
from .pdu import require

GROUPS = ["null", "ffdhe2048", "ffdhe3072", "ffdhe4096", "ffdhe6144", "ffdhe8192"]
NEGOTIATE, HOST_FAILURE, TARGET_FAILURE = 0x0000, 0xF000, 0xF100
CHALLENGE, REPLY, SUCCESS_1, SUCCESS_2 = 0x0101, 0x0201, 0x0301, 0x0401
HEADER = struct.Struct("<H2xHBxBBHI")


class Refused(Exception):
    """The target sent AUTH_Failure1."""

    def __init__(self, reason):
        super().__init__(f"refused for reason {reason}")
        self.reason = reason


@functools.cache
def prime(group):
    """From the digits of e, by the formulas of RFC 7919, appendix A."""
    bits = int(GROUPS[group].removeprefix("ffdhe"))
    offset = {2048: 560316, 3072: 2625351, 4096: 5736041, 6144: 15705020, 8192: 10965728}[bits]
    scaled_e, term, n = 0, 1 << (bits - 130 + 64), 0
    while term:
        scaled_e, n = scaled_e + term, n + 1
        term //= n
    return 2**bits - 2 ** (bits - 64) + ((scaled_e >> 64) + offset) * 2**64 - 1


class Chap:
    def __init__(self, queue, key, controller_key=None, hashes=(1, 2, 3), groups=range(6)):
        self.queue, self.key, self.controller_key = queue, key, controller_key
        self.hashes, self.groups = bytes(hashes), bytes(groups)
        self.transaction = secrets.randbits(16)
        self.exponent = secrets.randbits(256)

    def send(self, message):
        self.queue.run(commands.authentication_send(message), in_capsule=True)

    def receive(self, kind):
        message = self.queue.run(commands.authentication_receive(4096)).data
        got, transaction = struct.unpack_from("<H2xH", message)
        if got == TARGET_FAILURE:
            raise Refused(message[7])
        require((got, transaction) == (kind, self.transaction), f"message {message[:16].hex()}")
        return message

    def negotiate(self, concatenation=0):
        counts = len(self.hashes), len(self.groups)
        start = struct.pack("<H2xHBB", NEGOTIATE, self.transaction, concatenation, 1)
        return start + struct.pack("<BxBB30s30s", 1, *counts, self.hashes, self.groups)

    def take_challenge(self):
        message = self.receive(CHALLENGE)
        _, _, size, self.hash, self.group, value_size, self.sequence = HEADER.unpack_from(message)
        require(self.hash in self.hashes and self.group in self.groups, "not what was offered")
        require(self.sequence != 0, "a sequence number of 0")
        self.challenge = message[16 : 16 + size]
        self.target_value = int.from_bytes(message[16 + size : 16 + size + value_size], "big")
        self.value_size = (prime(self.group).bit_length() // 8) if self.group else 0
        require(value_size == self.value_size, f"a value of {value_size} bytes")

    def shared_secret(self):
        return pow(self.target_value, self.exponent, prime(self.group))

    def proof(self, key, label, own_nqn, other_nqn, challenge, sequence):
        name, secret = HASHES[self.hash], key.secret
        if key.hash:
            secret = hmac.digest(secret, own_nqn.encode() + b"NVMe-over-Fabrics", HASHES[key.hash])
        if self.group:
            shared = self.shared_secret().to_bytes(self.value_size, "big")
            challenge = hmac.digest(hashlib.new(name, shared).digest(), challenge, name)
        numbers = struct.pack("<IHx", sequence, self.transaction)
        return hmac.digest(
            secret, challenge + numbers + f"{label}{own_nqn}\0{other_nqn}".encode(), name
        )

    def reply(self, value=None, own_challenge=None):
        size, mutual = len(self.challenge), self.controller_key is not None
        self.own_challenge = own_challenge or (secrets.token_bytes(size) if mutual else bytes(size))
        if value is None:
            value = pow(2, self.exponent, prime(self.group)) if self.group else 0
        nqns = self.queue.host_nqn, self.queue.nqn
        return (
            HEADER.pack(REPLY, self.transaction, size, mutual, 0, self.value_size, 7 * mutual)
            + self.proof(self.key, "HostHost", *nqns, self.challenge, self.sequence)
            + self.own_challenge
            + value.to_bytes(self.value_size, "big")
        )

    def take_success(self):
        message = self.receive(SUCCESS_1)
        require(message[8] == (self.controller_key is not None), "RVALID is wrong")
        if self.controller_key:
            nqns = self.queue.nqn, self.queue.host_nqn
            expected = self.proof(self.controller_key, "Controller", *nqns, self.own_challenge, 7)
            require(message[16:].startswith(expected), "the subsystem's proof is wrong")

    def last_word(self, kind=SUCCESS_2):
        return HEADER.pack(kind, self.transaction, 0, 0, 0, 0, 0)

    def begin(self):
        self.send(self.negotiate())
        self.take_challenge()
        return self

    def finish(self):
        self.send(self.reply())
        self.take_success()
        if self.controller_key:
            self.send(self.last_word())
        return self

    def run(self):
        return self.begin().finish()
