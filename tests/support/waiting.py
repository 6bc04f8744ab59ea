"""Waiting for a condition instead of for a fixed time."""

import time
from collections.abc import Callable, Iterator
from itertools import count, takewhile
from typing import TypeVar

T = TypeVar("T")


def wait_until(
    condition: Callable[[], T], what: str, timeout: float = 20, interval: float = 0.02
) -> T:
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return value


def rounds(seconds: float, least: int = 2) -> Iterator[int]:
    """Counts from 0 for that long, and for as much longer as a busy machine needs for `least`."""
    deadline = time.monotonic() + seconds
    return takewhile(lambda done: done < least or time.monotonic() < deadline, count())
