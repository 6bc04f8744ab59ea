"""Passes requests to the daemon as they are, so that HTTP and the socket behave alike."""

import functools
import json
from dataclasses import dataclass
from socket import socket as Socket
from typing import Any

from .. import patience, sockets
from ..connection import Connection
from ..errors import ConnectionLost, ReplyTimeout

PARSE_ERROR = -32700
NOT_PERMITTED = -1
# Prometheus gives up after 10 s, and should learn before then that the daemon is stuck.
SCRAPE_SECONDS = 8.0


@dataclass(frozen=True)
class Relay:
    """Each request has its own connection: none waits for another, and none outlives a daemon."""

    socket: str | None
    timeout: float

    def connect(self) -> Connection:
        return Connection(self.socket, min(self.timeout, SCRAPE_SECONDS))

    def forward(self, text: bytes) -> bytes:
        """The reply, which is empty for notifications."""
        try:
            # On a stream, no value or several would be no mistake. In a body they are.
            request = json.loads(text.decode())
        except (ValueError, RecursionError) as error:
            fault = {"code": PARSE_ERROR, "message": f"Parse error: {error}"}
            return json.dumps({"jsonrpc": "2.0", "id": None, "error": fault}).encode() + b"\n"
        if any(call.get("method") == patience.UPGRADE for call in _calls(request)):
            return _refuse_upgrade(request)
        stream, path = sockets.connect(sockets.candidates(self.socket), self.timeout)
        try:
            with stream:
                reply = self._exchange(stream, request, text)
            if reply.endswith(b"\n") or (not reply and _is_notification(request)):
                return reply
        except TimeoutError:
            raise ReplyTimeout(
                f"the daemon at {path} did not answer within {self.timeout:g} s, and may still "
                "carry the call out; the gateway's --timeout sets that limit"
            ) from None
        except ConnectionError:
            pass
        raise ConnectionLost(
            f"the daemon at {path} hung up before answering; its log should say why"
        )

    def _exchange(self, stream: Socket, request: Any, text: bytes) -> bytes:
        if not patience.is_long(request):
            return sockets.send_and_receive(stream, text, self.timeout, last=True)
        exchange = functools.partial(sockets.send_and_receive, stream, text, None, last=True)
        try:
            return patience.await_reply(request, exchange, self.connect, self.timeout)
        finally:
            sockets.hang_up(stream)


def _calls(request: object) -> list[dict[str, Any]]:
    calls = request if isinstance(request, list) else [request]
    return [call for call in calls if isinstance(call, dict)]


def _refuse_upgrade(request: object) -> bytes:
    """No call of a batch is made, since the rest may count on the upgrade."""
    fault = {
        "code": NOT_PERMITTED,
        "message": f"Operation not permitted: {patience.UPGRADE} runs a program, so the gateway "
        "passes on no request that has it; call it on the daemon's socket",
    }
    ids = [call["id"] for call in _calls(request) if "id" in call] or [None]
    replies = [{"jsonrpc": "2.0", "id": id_, "error": fault} for id_ in ids]
    return json.dumps(replies if isinstance(request, list) else replies[0]).encode() + b"\n"


def _is_notification(request: object) -> bool:
    calls = request if isinstance(request, list) else [request]
    return all(isinstance(call, dict) and call.get("id") is None for call in calls)
