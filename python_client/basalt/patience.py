"""Waits for the reply to a long call on volumes, for as long as the daemon's work advances."""

import re
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from .errors import BasaltError

if TYPE_CHECKING:
    from .connection import Connection
    from .types import LvolOperation

# For each, its activity in bdev_lvol_get_status, and the parameter that names its subject.
LONG_METHODS = {
    "bdev_lvol_create_lvstore": ("format", "lvs_name"),
    "bdev_lvol_delete_lvstore": ("delete", "lvs_name"),
    "bdev_lvol_delete": ("clear", "name"),
    "bdev_lvol_resize": ("clear", "name"),
    "bdev_lvol_inflate": ("inflate", "name"),
    "bdev_lvol_decouple_parent": ("decouple", "name"),
}
UPGRADE = "framework_upgrade"
# Its timeout_sec by default, and the most that its other steps take.
PREPARING_SECONDS, HANDING_OVER_SECONDS = 240, 120
SHOWING_SECONDS = 0.25
POLLS_PER_TIMEOUT = 4
LONGEST_PAUSE = 15.0

# It is told of the operation again and again, and then of None.
Observer = Callable[["LvolOperation | None"], None]


def is_long(request: object) -> bool:
    return isinstance(request, dict) and str(request.get("method")) in LONG_METHODS


def limit_for(request: object, timeout: float | None) -> float | None:
    """An upgrade shows no progress, but the daemon limits each of its steps."""
    if timeout is None or not (isinstance(request, dict) and request.get("method") == UPGRADE):
        return timeout
    params = request.get("params")
    given = params.get("timeout_sec") if isinstance(params, dict) else None
    preparing = given if isinstance(given, int) and 0 < given < 2**32 else PREPARING_SECONDS
    return max(timeout, preparing + HANDING_OVER_SECONDS)


def await_reply(
    request: Mapping[str, object],
    exchange: Callable[[], bytes],
    connect: Callable[[], "Connection"],
    timeout: float | None,
    observer: Observer | None = None,
) -> bytes:
    """Runs `exchange`, which must have no timeout, on a thread of its own.

    Raises TimeoutError after `timeout` seconds without progress, and leaves that thread waiting.
    """
    import threading  # most calls need not load it

    outcome: list[bytes | Exception] = []

    def run() -> None:
        try:
            outcome.append(exchange())
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    limit = timeout or float("inf")
    pause = min(SHOWING_SECONDS if observer else LONGEST_PAUSE, limit / POLLS_PER_TIMEOUT)
    deadline, seen = time.monotonic() + limit, None
    try:
        thread.join(pause)
        while not outcome:
            if operations := _operations(request, connect, pause):
                if operations != seen:
                    deadline, seen = time.monotonic() + limit, operations
                if observer:
                    observer(operations[0])
            if time.monotonic() >= deadline and not outcome:
                raise TimeoutError
            thread.join(min(pause, deadline - time.monotonic()))
    finally:
        if observer:
            observer(None)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def _operations(
    request: Mapping[str, object], connect: Callable[[], "Connection"], pause: float
) -> "list[LvolOperation]":
    """Those that may be the request's."""
    activity, parameter = LONG_METHODS[str(request["method"])]
    params = request.get("params")
    name = str(params.get(parameter) or "") if isinstance(params, dict) else ""
    # The daemon tells of names, and a volume that is being cleared has no UUID any more.
    is_named = name and not re.fullmatch(r"[0-9a-fA-F-]{36}", name)
    try:
        with connect() as daemon:
            daemon.timeout = max(pause, 1.0)
            running: list[LvolOperation] = daemon.call("bdev_lvol_get_status")["operations"]
    except BasaltError:
        return []
    return [
        each
        for each in running
        if each["activity"] == activity and (each["name"] == name or not is_named)
    ]
