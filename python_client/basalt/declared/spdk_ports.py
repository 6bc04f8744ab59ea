"""SPDK has TLS for a whole port or not at all, whatever its later listeners there say."""

import contextlib
from collections.abc import Iterable

from . import spelling
from .calls import Values, checked_values
from .entries import FOREIGN_TUNING, Entry
from .errors import ConfigError
from .kinds.target import LISTENER


def unmarked_listeners(entries: Iterable[Entry]) -> list[tuple[Entry, str]]:
    """Those without secure_channel on a port where another has it, each with its name."""
    listeners: list[tuple[Entry, Values]] = []
    for entry in entries:
        if entry.method == LISTENER.method:
            # Whatever makes the call reports a mistake in it.
            with contextlib.suppress(ConfigError):
                values = checked_values(entry.method, entry.params or {})
                LISTENER.tidy(values)
                listeners.append((entry, values))
    secure = {spelling.address_text(each) for _, each in listeners if each.get("secure_channel")}
    return [
        (entry, LISTENER.key(values))
        for entry, values in listeners
        if spelling.address_text(values) in secure and not values.get("secure_channel")
    ]


def warnings(entries: list[Entry]) -> list[str]:
    """For a file that SPDK saved. In Basalt's own, such listeners are meant."""
    if not any(entry.method in FOREIGN_TUNING for entry in entries):
        return []
    return [
        f"{name} admits hosts in the clear, though SPDK may have required TLS on its whole port; "
        "give it secure_channel, as rpc.py import does"
        for _, name in unmarked_listeners(entries)
    ]
