"""The daemon as the global options describe it. Nothing connects until the first call."""

import argparse
import json
import time
from typing import Any

from ..connection import Connection, Params
from ..errors import DaemonUnavailable
from .output import warn

RETRY_INTERVAL = 0.2


class Session:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.runs_script = not options.command
        self._connections: dict[str | None, Connection] = {}

    def call(self, method: str, params: Params = None) -> Any:
        self._trace("request", {"method": method, "params": params or {}})
        result = self._connection().call(method, params or None)
        self._trace("result", result)
        return result

    def batch(self, calls: list[tuple[str, Params]]) -> list[Any]:
        self._trace("batch", [{"method": method, "params": params} for method, params in calls])
        outcomes = self._connection().batch(calls, return_errors=True)
        self._trace("results", outcomes)
        return outcomes

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _connection(self) -> Connection:
        """Each line of a script may have options of its own."""
        path = self.options.socket
        if path not in self._connections:
            self._connections[path] = self._connect()
        self._connections[path].timeout = self.options.timeout
        return self._connections[path]

    def _connect(self) -> Connection:
        for _ in range(self.options.retries):
            try:
                return Connection(self.options.socket, self.options.timeout)
            except DaemonUnavailable:
                time.sleep(RETRY_INTERVAL)
        return Connection(self.options.socket, self.options.timeout)

    def _trace(self, label: str, value: object) -> None:
        if self.options.verbose != "ERROR":
            warn(f"{label}: {json.dumps(value, indent=2, default=str)}")
