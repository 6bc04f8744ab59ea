"""The initiator's side of a login."""

import hashlib
import os
from dataclasses import dataclass
from enum import IntEnum

from support.iscsi.pdu import FINAL, IMMEDIATE, Opcode, Pdu, pairs_from_wire, pairs_to_wire

INITIATOR = "iqn.2026-01.org.example:host"
SECURITY, OPERATIONAL, FULL_FEATURE = 0, 1, 3
HASHES = {5: "md5", 6: "sha1", 7: "sha256", 8: "sha3_256"}


class LoginStatus(IntEnum):
    MALFORMED, NOT_PROVED, FORBIDDEN, NOT_FOUND = range(0x200, 0x204)
    BAD_VERSION, TOO_MANY_CONNECTIONS, MISSING_KEY = range(0x205, 0x208)
    BAD_SESSION_TYPE, NO_SUCH_SESSION, OUT_OF_PLACE = range(0x209, 0x20C)
    TRY_LATER, OUT_OF_RESOURCES = 0x301, 0x302


class LoginRefused(Exception):
    def __init__(self, status):
        self.status = LoginStatus(status)
        super().__init__(self.status.name)


@dataclass(frozen=True)
class Chap:
    user: str
    secret: str
    target_user: str | None = None
    target_secret: str | None = None
    algorithm: int = 5

    def response(self, identifier, secret, challenge):
        proof = bytes([int(identifier)]) + secret.encode() + challenge
        return "0x" + hashlib.new(HASHES[self.algorithm], proof).hexdigest()


class Login:
    def __init__(self, connection, isid=1, tsih=0, cid=0, cmd_sn=1):
        self.connection, self.cid, self.cmd_sn = connection, cid, cmd_sn
        self.session_id = (0x80 << 40 | isid).to_bytes(6) + tsih.to_bytes(2)
        self.answers, self.last = {}, None

    def request(self, stage, pairs, next_stage=None):
        flags = stage << 2 | (FINAL | next_stage if next_stage else 0)
        pdu = Pdu(Opcode.LOGIN | IMMEDIATE, flags, lun=self.session_id, sn=self.cmd_sn)
        pdu.transfer_tag, pdu.data = self.cid << 16, pairs_to_wire(pairs)
        return pdu

    def exchange(self, request):
        self.connection.send(request)
        return self.receive()

    def receive(self):
        self.last = self.connection.receive()
        assert self.last.opcode == Opcode.LOGGED_IN
        if status := self.last.data_sn >> 16:
            raise LoginRefused(status)
        answers = dict(pairs_from_wire(self.last.data))
        self.answers |= answers
        return answers

    def step(self, stage, pairs, next_stage=None):
        return self.exchange(self.request(stage, pairs, next_stage))

    def challenge(self, names, chap):
        """Goes as far as the target's challenge, and returns the pairs that answer it."""
        assert self.step(SECURITY, names | {"AuthMethod": "CHAP"})["AuthMethod"] == "CHAP"
        asked = self.step(SECURITY, {"CHAP_A": chap.algorithm})
        challenge = bytes.fromhex(asked["CHAP_C"][2:])
        return {
            "CHAP_N": chap.user,
            "CHAP_R": chap.response(asked["CHAP_I"], chap.secret, challenge),
        }

    def authenticate(self, names, chap):
        if not chap:
            self.step(SECURITY, names | {"AuthMethod": "None"}, OPERATIONAL)
            return
        proof, own = self.challenge(names, chap), os.urandom(16)
        if chap.target_user:
            proof |= {"CHAP_I": 7, "CHAP_C": "0x" + own.hex()}
        answers = self.step(SECURITY, proof, OPERATIONAL)
        if chap.target_user:
            assert answers["CHAP_N"] == chap.target_user
            assert answers["CHAP_R"] == chap.response(7, chap.target_secret, own)
