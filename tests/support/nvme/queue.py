"""A queue pair: commands in flight, and the transfers that belong to them."""

import struct
from dataclasses import dataclass, field

from . import commands, pdu
from .commands import Command, Status
from .connection import Connection
from .pdu import Flag, require

ADMIN_IN_CAPSULE_SIZE = 8192


@dataclass
class Request:
    command: Command
    cid: int
    in_capsule: bool
    answers_r2t: bool = True
    r2t: tuple | None = None  # The latest (tag, offset, length).
    solicited: int = 0
    data: bytes = field(default=b"", repr=False)
    status: Status | None = None
    result: int = 0
    do_not_retry: bool = False
    sq_head: int | None = None  # Stays None when the data stood for the completion.

    @property
    def done(self):
        return self.status is not None


class CommandFailed(Exception):
    def __init__(self, request):
        super().__init__(f"opcode {request.command.opcode:#x} failed with {request.status.name}")
        self.request = request
        self.status = request.status


class Queue(Connection):
    """An initialized connection. It is a queue once connect() has succeeded."""

    def __init__(self, address, *, timeout=15.0, psk=None, source=None, **negotiation):
        super().__init__(address, timeout, psk, source)
        self.qid = 0
        self.entries = 0
        self.flow_control = True
        self.in_capsule_size = ADMIN_IN_CAPSULE_SIZE
        self.outstanding = {}
        self._next_cid = 0
        try:
            self.initialize(**negotiation)
        except BaseException:
            self.close()
            raise

    def connect(self, nqn, host_nqn, *, qid=0, entries=32, flow_control=True, **fields):
        """Send Connect, and return the controller's ID."""
        request = self.run(
            commands.connect(
                nqn, host_nqn, qid=qid, entries=entries, flow_control=flow_control, **fields
            )
        )
        self.qid, self.entries = qid, entries
        self.nqn, self.host_nqn = nqn, host_nqn
        self.must_authenticate = bool(request.result >> 17 & 1)
        self.flow_control = flow_control or request.sq_head != 0xFFFF
        return request.result & 0xFFFF

    def prepare(self, command, *, in_capsule=None, answers_r2t=True):
        """Count a command as outstanding. Returns its request, and the PDU that is yet to go."""
        if in_capsule is None:
            in_capsule = 0 < len(command.data) <= self.in_capsule_size
        while self._next_cid in self.outstanding:
            self._next_cid = (self._next_cid + 1) % 0xFFFF
        cid, self._next_cid = self._next_cid, (self._next_cid + 1) % 0xFFFF
        request = self.outstanding[cid] = Request(command, cid, in_capsule, answers_r2t)
        data = command.data if in_capsule else b""
        return request, pdu.capsule(command.encode(cid, in_capsule), data)

    def submit(self, command, **options):
        request, capsule = self.prepare(command, **options)
        self.send(capsule)
        return request

    def wait(self, request, timeout=None):
        while not request.done:
            self.process(timeout)
        return request

    def wait_for_r2t(self, request):
        while request.r2t is None:
            require(not request.done, f"completed with {request.status!r} before any R2T")
            self.process()
        return request.r2t

    def execute(self, command, **options):
        """Carry out a command, whatever its status turns out to be."""
        return self.wait(self.submit(command, **options))

    def run(self, command, **options):
        """Carry out a command that must succeed."""
        request = self.execute(command, **options)
        if request.status != Status.SUCCESS:
            raise CommandFailed(request)
        return request

    def execute_all(self, batch):
        """Carry out many commands, with as many outstanding as the queue holds."""
        requests = []
        for command in batch:
            while len(self.outstanding) >= self.entries - 1:
                self.process()
            requests.append(self.submit(command))
        return [self.wait(request) for request in requests]

    def read(self, nsid, lba, length, **fields):
        return self.run(commands.read(nsid, lba, length, **fields)).data

    def write(self, nsid, lba, data, **fields):
        self.run(commands.write(nsid, lba, data, **fields))

    def submit_fused(self, nsid, lba, expected, replacement, **options):
        pair = commands.compare_and_write(nsid, lba, expected, replacement)
        requests, capsules = zip(*(self.prepare(half, **options) for half in pair), strict=True)
        self.send_bytes(b"".join(capsule.encode(self.sending) for capsule in capsules))
        return requests

    def compare_and_write(self, *arguments, **options):
        """The status of each."""
        return tuple(self.wait(half).status for half in self.submit_fused(*arguments, **options))

    def process(self, timeout=None):
        """Receive one PDU and act on it."""
        unit = self.receive(timeout)
        handlers = {
            pdu.Type.CAPSULE_RESP: self._take_response,
            pdu.Type.C2H_DATA: self._take_data,
            pdu.Type.R2T: self._take_r2t,
        }
        require(unit.type in handlers, f"unexpected {unit.type.name}")
        handlers[unit.type](unit)

    def send_solicited(self, request, piece_size=None):
        """Send what the request's latest R2T asked for."""
        tag, start, length = request.r2t
        end, step = start + length, piece_size or self.max_h2c_data
        for offset in range(start, end, step):
            piece = request.command.data[offset : min(offset + step, end)]
            self.send(pdu.h2c_data(request.cid, tag, offset, piece, last=offset + step >= end))

    def _request(self, cid):
        require(cid in self.outstanding, f"command {cid} is not outstanding")
        return self.outstanding[cid]

    def _take_response(self, unit):
        result, sq_head, _, cid, status = struct.unpack("<QHHHH", unit.specific)
        request = self._request(cid)
        request.result, request.sq_head = result, sq_head
        request.do_not_retry = bool(status >> 15)
        if self.entries and self.flow_control:
            require(sq_head < self.entries, f"SQHD {sq_head} in a queue of {self.entries}")
        self._complete(request, Status(status >> 1 & 0x7FF))

    def _take_data(self, unit):
        cid, offset, length = struct.unpack("<H2xII4x", unit.specific)
        request = self._request(cid)
        require(length == len(unit.data) > 0, f"DATAL {length} with {len(unit.data)} bytes")
        require(offset == len(request.data), f"DATAO {offset} after {len(request.data)} bytes")
        require(offset + length <= request.command.length, "more data than was asked for")
        request.data += unit.data
        is_last = len(request.data) == request.command.length
        require(bool(unit.flags & Flag.LAST) == is_last, "LAST_PDU is wrong")
        if unit.flags & Flag.SUCCESS:
            require(is_last, "SUCCESS before the last PDU")
            require(not self.flow_control, "SUCCESS although SQ flow control is on")
            self._complete(request, Status.SUCCESS)

    def _take_r2t(self, unit):
        cid, tag, offset, length = struct.unpack("<HHII4x", unit.specific)
        request = self._request(cid)
        require(not request.in_capsule, "R2T for data that came in the capsule")
        require(offset == request.solicited, f"R2TO {offset} after {request.solicited} bytes")
        require(0 < length <= len(request.command.data) - offset, f"R2TL {length}")
        request.r2t = (tag, offset, length)
        request.solicited += length
        if request.answers_r2t:
            self.send_solicited(request)

    def _complete(self, request, status):
        if status == Status.SUCCESS:
            require(len(request.data) == request.command.length, "success without all the data")
        request.status = status
        del self.outstanding[request.cid]
