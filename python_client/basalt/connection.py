"""JSON-RPC 2.0, over the daemon's Unix socket or through its gateway."""

import copy
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Self

from . import patience, sockets, urls
from .errors import BasaltError, ConnectionLost, ReplyTimeout, RpcError

Params = Mapping[str, Any] | None
FileName = str | os.PathLike[str]


class Link(Protocol):
    """Carries a request's text to the daemon, and brings back the reply's."""

    path: str

    def exchange(self, text: bytes, timeout: float | None) -> bytes:
        """Raises a BasaltError, or else a plain TimeoutError or ConnectionError."""

    def close(self) -> None: ...

    def abandon(self) -> None:
        """Close for good, though another thread may be in exchange()."""

    def twin(self) -> "Link":
        """Another to the same place, which connects when it is first used."""


class Connection:
    """Calls methods by name. It serves one thread at a time."""

    def __init__(
        self,
        path: FileName | None = None,
        timeout: float | None = 60.0,
        *,
        user: str | None = None,
        password: str | None = None,
        credentials_file: FileName | None = None,
        ca_file: FileName | None = None,
    ) -> None:
        """Connect, or raise DaemonUnavailable. A gateway is first reached by the first call.

        Args:
            path: The daemon's socket, or its gateway's URL. Left out, $BASALT_SOCKET, else the
                socket of this user's daemon, else the service's.
            timeout: Seconds that each call may take; None waits for ever. A long operation on
                volumes may take any time, but only this long without progress.
            user: For a gateway. Left out, the URL's, else the first in credentials_file.
            password: Left out, the URL's, else the user's in credentials_file.
            credentials_file: Has `user:password` lines. Left out, $BASALT_CREDENTIALS_FILE.
            ca_file: The certificates to trust, in place of the public authorities'. Left out,
                $BASALT_CA_FILE.
        """
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be above 0, or None to wait for ever, not {timeout}")
        self.timeout = timeout
        self.on_progress: patience.Observer | None = None
        self._last_id = 0
        self._link: Link
        places = sockets.candidates(path)
        if urls.is_url(places[0]):
            from .http_link import HttpLink  # requests takes longer to load than a call takes

            self._link = HttpLink(places[0], user, password, credentials_file, ca_file)
        else:
            self._link = sockets.SocketLink(places, timeout)
        self.path = self._link.path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up. A later call connects to the same place again."""
        self._link.close()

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
            f"is it basaltd's {'gateway' if urls.is_url(self.path) else 'socket'}?"
        )

    def _twin(self) -> Self:
        twin = copy.copy(self)
        twin._link = self._link.twin()
        return twin

    def _exchange_patiently(self, request: dict[str, Any], text: bytes) -> bytes:
        link = self._link
        try:
            return patience.await_reply(
                request,
                lambda: link.exchange(text, None),
                self._twin,
                self.timeout,
                self.on_progress,
            )
        except BaseException:
            # A thread may still be waiting on it.
            self._link = link.twin()
            link.abandon()
            raise

    def _exchange(self, request: object, subject: str) -> Any:
        text = json.dumps(request, separators=(",", ":")).encode() + b"\n"
        timeout = patience.limit_for(request, self.timeout)
        try:
            if isinstance(request, dict) and patience.is_long(request):
                reply = self._exchange_patiently(request, text)
            else:
                reply = self._link.exchange(text, timeout)
        except BaseException as error:
            # The reply may yet come, and must not be taken for the next call's.
            self.close()
            if isinstance(error, BasaltError):
                raise
            if isinstance(error, TimeoutError):
                limit = f"within {timeout:g} s" if timeout else "in time"
                raise ReplyTimeout(
                    f"the daemon at {self.path} did not answer {subject} {limit};"
                    " it may still carry it out, so check before retrying with a longer timeout"
                ) from None
            if isinstance(error, ConnectionError):
                raise ConnectionLost(
                    f"the daemon at {self.path} hung up before answering {subject}; "
                    "its log should say why"
                ) from None
            raise
        try:
            return json.loads(reply)
        except ValueError:
            raise self._not_a_reply(reply) from None
