"""A TCP connection that carries PDUs."""

import contextlib
import select
import socket
import struct
import time

from . import pdu
from .pdu import require
from .tls import Tls


class Closed(ConnectionError):
    """The target closed the connection."""


class Terminated(Closed):
    """The target sent a terminate request."""

    def __init__(self, request):
        self.fes, self.fei = struct.unpack_from("<HI", request.specific)
        self.header = request.data
        super().__init__(f"terminated with FES {self.fes}, FEI {self.fei:#x}")


class Connection:
    def __init__(self, address, timeout=15.0, psk=None, source=None):
        self.socket = socket.create_connection(address, timeout, source and (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.timeout = timeout
        self.sending = self.receiving = pdu.Framing()
        self.max_h2c_data = 0
        self._received = bytearray()
        try:
            self.stream = Tls(self.socket, psk, timeout) if psk else self.socket
        except BaseException:
            self.socket.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.stream.close()
        self.socket.close()

    def reset(self):
        """Close with a TCP reset, as a host that has crashed would."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def initialize(self, *, header_digest=False, data_digest=False, hpda=0):
        self.send(pdu.ic_req(hpda=hpda, header_digest=header_digest, data_digest=data_digest))
        reply = self.receive()
        require(reply.type == pdu.Type.IC_RESP, f"{reply.type.name} in answer to ICReq")
        pfv, cpda, digests, self.max_h2c_data = struct.unpack_from("<HBBI", reply.specific)
        require(pfv == 0 and cpda < 32, f"ICResp with PFV {pfv} and CPDA {cpda}")
        require(digests == header_digest | data_digest << 1, f"ICResp with digests {digests}")
        require(self.max_h2c_data >= 4096 and self.max_h2c_data % 4 == 0, "bad MAXH2CDATA")
        self.sending = pdu.Framing(header_digest, data_digest, 4 * (cpda + 1))
        self.receiving = pdu.Framing(header_digest, data_digest, 4 * (hpda + 1))

    def send(self, unit, **faults):
        """Send a PDU, with any of the faults that Pdu.encode takes, and return its bytes."""
        wire = unit.encode(self.sending, **faults)
        self.send_bytes(wire)
        return wire

    def send_bytes(self, wire):
        rest, deadline = memoryview(wire), time.monotonic() + self.timeout
        while rest:
            try:
                rest = rest[self.stream.send(rest, socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                # The target may be waiting for us to read before it reads more.
                if self._wait(select.POLLIN | select.POLLOUT, deadline) & select.POLLIN:
                    self._fill(deadline)
            except ConnectionError:
                return  # The next receive tells why.

    def receive(self, timeout=None):
        """The next PDU. Raises Terminated, Closed or TimeoutError."""
        deadline = time.monotonic() + (self.timeout if timeout is None else timeout)
        while len(self._received) < pdu.COMMON_HEADER.size:
            self._fill(deadline)
        length = pdu.COMMON_HEADER.unpack_from(self._received)[-1]
        require(24 <= length <= 1 << 25, f"PLEN {length}")
        while len(self._received) < length:
            self._fill(deadline)
        wire = bytes(self._received[:length])
        del self._received[:length]
        unit = pdu.decode(wire, self.receiving)
        if unit.type == pdu.Type.C2H_TERM_REQ:
            raise Terminated(unit)
        return unit

    def wait_terminated(self):
        """The terminate request, which must be the next PDU and the last."""
        try:
            unit = self.receive()
        except Terminated as termination:
            self.socket.shutdown(socket.SHUT_WR)
            require(not self.wait_closed(), "bytes after the terminate request")
            return termination
        raise pdu.ProtocolError(f"{unit.type.name} {unit.specific.hex()}, not a terminate request")

    def wait_closed(self, timeout=None):
        """Wait until the target closes, and return the bytes that were still unread."""
        deadline = time.monotonic() + (self.timeout if timeout is None else timeout)
        with contextlib.suppress(Closed):
            while True:
                self._fill(deadline)
        return bytes(self._received)

    def _wait(self, events, deadline):
        poller = select.poll()
        poller.register(self.socket, events)
        ready = poller.poll(max(deadline - time.monotonic(), 0) * 1000)
        if not ready:
            raise TimeoutError("the target is silent")
        return ready[0][1]

    def _fill(self, deadline):
        self._wait(select.POLLIN, deadline)
        try:
            received = self.stream.recv(1 << 18)
        except BlockingIOError:
            return  # Part of a TLS record.
        except ConnectionError:
            received = b""
        if not received:
            raise Closed("the target closed the connection")
        self._received += received
