"""The RPC socket without a client, for what no client would send."""

import contextlib
import json
import select
import socket


def request(method="spdk_get_version", id_=1, **members):
    return {"jsonrpc": "2.0", "id": id_, "method": method, **members}


class RawRpc:
    def __init__(self, daemon):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(20)
        self.socket.connect(str(daemon.socket))
        self._lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self._lines.close()
        self.socket.close()

    def send(self, *messages):
        wire = b"".join(m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages)
        # A daemon that refuses a request need not read the rest of it.
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(wire, socket.MSG_NOSIGNAL)

    def receive(self):
        line = self._lines.readline()
        assert line.endswith(b"\n"), f"no whole reply: {line!r}"
        return json.loads(line)

    def exchange(self, message):
        self.send(message)
        return self.receive()

    def has_reply(self):
        return bool(select.select([self.socket], [], [], 0)[0])

    def is_at_end(self):
        try:
            return self._lines.read() == b""
        except ConnectionResetError:
            return True
