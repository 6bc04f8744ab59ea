"""A client for the Basalt storage daemon."""

from .client import Client
from .errors import BasaltError, ConnectionLost, DaemonUnavailable, ReplyTimeout, RpcError

__all__ = [
    "BasaltError",
    "Client",
    "ConnectionLost",
    "DaemonUnavailable",
    "ReplyTimeout",
    "RpcError",
]
