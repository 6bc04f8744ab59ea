"""A JSON-RPC server whose answers a test chooses."""

import contextlib
import json
import socket
import socketserver
import threading


class Refusal(Exception):
    """Takes a code and a message."""


class MockDaemon(socketserver.ThreadingUnixStreamServer):
    """`results` maps a method to its result, a Refusal, or a function of the parameters.

    Other methods give true. For a daemon that misbehaves, replace `serve` or `respond`.
    """

    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(str(path), None)
        self.path = path
        self.results = {}
        self.calls = []
        self.messages = []
        self.streams = []
        threading.Thread(target=self.serve_forever, args=(0.002,)).start()

    @property
    def methods(self):
        return [method for method, _ in self.calls]

    def stop(self):
        self.shutdown()
        for stream in self.streams:
            with contextlib.suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def finish_request(self, request, client_address):
        self.streams.append(request)
        with contextlib.suppress(ConnectionError):
            self.serve(request)

    def serve(self, stream):
        received = b""
        while chunk := stream.recv(1 << 16):
            received += chunk
            try:
                message = json.loads(received)
            except ValueError:
                continue
            received = b""
            self.messages.append(message)
            self.respond(stream, message)

    def respond(self, stream, message):
        stream.sendall(encode(self.reply(message)))

    def reply(self, message):
        if isinstance(message, list):
            return [self.reply(request) for request in message]
        params = message.get("params")
        self.calls.append((message["method"], params))
        outcome = self.results.get(message["method"], True)
        outcome = outcome(params or {}) if callable(outcome) else outcome
        envelope = {"jsonrpc": "2.0", "id": message["id"]}
        if isinstance(outcome, Refusal):
            return envelope | {"error": {"code": outcome.args[0], "message": outcome.args[1]}}
        return envelope | {"result": outcome}


def encode(reply):
    return json.dumps(reply, ensure_ascii=False).encode() + b"\n"
