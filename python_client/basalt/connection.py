"""JSON-RPC 2.0 over the daemon's Unix socket."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self

from . import sockets
from .errors import ConnectionLost, ReplyTimeout, RpcError

Params = Mapping[str, Any] | None

RECEIVE_SIZE = 64 * 1024


class Connection:
    """Calls methods by name. It serves one thread at a time."""

    def __init__(
        self, path: str | os.PathLike[str] | None = None, timeout: float | None = 60.0
    ) -> None:
        """Connect, or raise DaemonUnavailable.

        Args:
            path: The daemon's socket. Left out, $BASALT_SOCKET, else the socket of this user's
                daemon, else the service's.
            timeout: Seconds that each call may take; None waits for ever.
        """
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be above 0, or None to wait for ever, not {timeout}")
        self.timeout = timeout
        self._last_id = 0
        self._stream: socket.socket | None
        self._stream, self.path = sockets.connect(sockets.candidates(path), timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up. A later call connects to the same socket again."""
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def call(self, method: str, params: Params = None) -> Any:
        """Call a method and return its result, or raise RpcError."""
        request = self._request(method, params)
        outcome = self._outcome(request, self._exchange(request, method))
        if isinstance(outcome, RpcError):
            raise outcome
        return outcome

    def batch(
        self, calls: Iterable[tuple[str, Params]], *, return_errors: bool = False
    ) -> list[Any]:
        """Make many calls in one round trip, and return their results in order.

        The daemon runs every call, even after one has failed. The first failure is then raised;
        with return_errors, each failure's RpcError takes its result's place instead.
        """
        requests = [self._request(method, params) for method, params in calls]
        if not requests:
            return []
        replies = self._exchange(requests, f"a batch of {len(requests)} calls")
        if not isinstance(replies, list):
            raise self._outcome({"id": None, "method": ""}, replies)
        by_id = {reply.get("id"): reply for reply in replies if isinstance(reply, dict)}
        outcomes = [self._outcome(request, by_id.get(request["id"])) for request in requests]
        for outcome in outcomes:
            if isinstance(outcome, RpcError) and not return_errors:
                raise outcome
        return outcomes

    def _call_with(self, method: str, arguments: dict[str, Any]) -> Any:
        """Call with a typed method's locals(). A trailing _ escapes a Python keyword."""
        given = {
            name.removesuffix("_"): value
            for name, value in arguments.items()
            if name != "self" and value is not None
        }
        return self.call(method, given or None)

    def _request(self, method: str, params: Params) -> dict[str, Any]:
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method}
        if params is not None:
            request["params"] = dict(params) if isinstance(params, Mapping) else params
        return request

    def _outcome(self, request: dict[str, Any], reply: object) -> Any:
        call = (request["method"], request.get("params"), request["id"])
        match reply:
            case {"error": {"code": int(code), "message": str(message)}, "id": None}:
                # The daemon could not read the request at all, and will hang up.
                self.close()
                return RpcError(code, message, *call)
            case {"id": id_} if id_ is None or id_ != request["id"]:
                pass
            case {"error": {"code": int(code), "message": str(message)}}:
                return RpcError(code, message, *call)
            case {"result": result, "id": _}:
                return result
        raise self._not_a_reply(reply)

    def _not_a_reply(self, received: object) -> ConnectionLost:
        self.close()
        return ConnectionLost(
            f"{self.path} sent {received!r:.80}, which is not a JSON-RPC reply to the request; "
            "is it basaltd's socket?"
        )

    def _exchange(self, request: object, subject: str) -> Any:
        text = json.dumps(request, separators=(",", ":")).encode() + b"\n"
        if self._stream is None:
            self._stream, _ = sockets.connect([self.path], self.timeout)
        try:
            line = _send_and_receive(self._stream, text, self.timeout)
        except BaseException as error:
            # The reply may yet come, and must not be taken for the next call's.
            self.close()
            if isinstance(error, TimeoutError):
                raise ReplyTimeout(
                    f"the daemon at {self.path} did not answer {subject} within {self.timeout:g} s;"
                    " it may still carry it out, so check before retrying with a longer timeout"
                ) from None
            if isinstance(error, ConnectionError):
                raise ConnectionLost(
                    f"the daemon at {self.path} hung up before answering {subject}; "
                    "its log should say why"
                ) from None
            raise
        try:
            return json.loads(line)
        except ValueError:
            raise self._not_a_reply(bytes(line)) from None


def _send_and_receive(stream: socket.socket, text: bytes, timeout: float | None) -> bytearray:
    started = time.monotonic()
    timeout = None if timeout is None else min(timeout, sockets.LONGEST_WAIT)
    stream.settimeout(timeout)
    # A daemon that refuses a request says why before it hangs up, so read on.
    with contextlib.suppress(ConnectionError):
        stream.sendall(text, socket.MSG_NOSIGNAL)
    line = bytearray()
    while not line.endswith(b"\n"):
        if timeout is not None:
            remaining = started + timeout - time.monotonic()
            if remaining <= 0:
                raise TimeoutError
            stream.settimeout(remaining)
        received = stream.recv(RECEIVE_SIZE)
        if not received:
            raise ConnectionResetError
        line += received
    return line
