"""Text for a person at a terminal."""

import sys
from typing import TYPE_CHECKING

from ..wording import host_and_port

if TYPE_CHECKING:
    from ..types import Address, TransportId


def printable(text: str) -> str:
    """Hosts and users choose names, which must not break a line or steer the terminal."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    encoding = sys.stdout.encoding
    return text.encode(encoding, "backslashreplace").decode(encoding)


def place(address: "Address | TransportId") -> str:
    return f"{address['trtype']} {endpoint(address)}"


def endpoint(address: "Address | TransportId") -> str:
    host, port = address["traddr"], address.get("trsvcid")
    return host_and_port(host, port) if port else host
