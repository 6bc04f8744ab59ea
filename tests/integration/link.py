"""A network link between the host driver and a target, which a test can watch, cut or corrupt."""

import socket
import socketserver
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass

from support.nvme.commands import CONNECT, FABRICS
from support.nvme.pdu import COMMON_HEADER, Type

DO_NOT_RETRY = 1 << 14
COMMAND_ID_AT = {Type.CAPSULE_RESP: 20, Type.C2H_DATA: 8, Type.R2T: 8}


@dataclass(frozen=True)
class Sent:
    """A command that the driver has sent."""

    queue_id: int
    opcode: int
    dwords: tuple  # from CDW10 on


@dataclass(frozen=True)
class Answer:
    command: Sent | None
    wire: bytes

    @property
    def type(self):
        return self.wire[0]

    @property
    def is_io(self):
        return bool(self.command and self.command.queue_id and self.command.opcode != FABRICS)

    def patched(self, offset, layout, *values):
        wire = bytearray(self.wire)
        struct.pack_into(layout, wire, offset, *values)
        return bytes(wire)


def pdus(connection):
    with connection.makefile("rb") as stream:
        while len(header := stream.read(COMMON_HEADER.size)) == COMMON_HEADER.size:
            length = COMMON_HEADER.unpack(header)[-1]
            if len(wire := header + stream.read(length - len(header))) == length:
                yield wire


def hang_up(*connections):
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        link, self.commands = self.server, {}
        with suppress(OSError), socket.create_connection(link.target) as target:
            for end in (self.request, target):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.ends.append(self.request)
            if link.is_cut:
                return
            answers = threading.Thread(target=self.pass_answers, args=[target])
            answers.start()
            with suppress(OSError):
                self.pass_requests(target)
            hang_up(target)
            answers.join()

    def pass_requests(self, target):
        queue_id = 0
        for wire in pdus(self.request):
            if wire[0] == Type.CAPSULE_CMD:
                opcode, command_id, kind, *dwords = struct.unpack_from("<BxHB35x6I", wire, 8)
                if (opcode, kind) == (FABRICS, CONNECT):
                    queue_id = dwords[0] >> 16
                self.commands[command_id] = Sent(queue_id, opcode, tuple(dwords))
                wire = self.server.pass_on(self.commands[command_id], wire)
            elif wire[0] == Type.H2C_TERM_REQ:
                self.server.terminations.append(struct.unpack_from("<H", wire, 8)[0])
            if not self.server.is_silent:
                target.sendall(wire)

    def pass_answers(self, target):
        with suppress(OSError):
            for wire in pdus(target):
                at = COMMAND_ID_AT.get(wire[0])
                command = at and self.commands[struct.unpack_from("<H", wire, at)[0]]
                if not self.server.is_silent:
                    self.server.deliver(self.request, self.server.tamper(Answer(command, wire)))
        if not self.server.is_silent:
            hang_up(self.request)


class Link(socketserver.ThreadingTCPServer):
    """Read `commands` and `terminations`. Set `is_silent`, `tamper` and `deliver`."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target, self.address = target, self.server_address
        self.commands, self.terminations, self.ends = [], [], []
        self.deliver = socket.socket.sendall
        self.mend()
        self._thread = threading.Thread(target=self.serve_forever, args=[0.01])
        self._thread.start()

    def close(self):
        self.shutdown()
        self._thread.join()
        self.cut()
        self.server_close()

    def pass_on(self, command, capsule):
        """Returns what the target is to get."""
        self.commands.append(command)
        return capsule

    def cut(self):
        self.is_cut = True
        hang_up(*self.ends)

    def mend(self):
        self.is_cut = self.is_silent = False
        self.tamper = lambda answer: answer.wire

    def tamper_once(self, is_chosen, change):
        """Returns a list, which will hold the answer that was changed."""
        victims = []

        def tamper(answer):
            if victims or not is_chosen(answer):
                return answer.wire
            victims.append(answer)
            return change(answer)

        self.tamper = tamper
        return victims

    def io_commands(self, opcode):
        return [sent for sent in self.commands if sent.queue_id and sent.opcode == opcode]
