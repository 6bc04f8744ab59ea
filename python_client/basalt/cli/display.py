"""Text for a person at a terminal."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..types import Address, TransportId


def printable(text: str) -> str:
    """Hosts and users choose names, which must not break a line or steer the terminal."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    encoding = sys.stdout.encoding
    return text.encode(encoding, "backslashreplace").decode(encoding)


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"):
        if count < 1024 or unit == "EiB":
            break
        count /= 1024
    return f"{count:.1f}".removesuffix(".0") + f" {unit}"


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def place(address: "Address | TransportId") -> str:
    return f"{address['trtype']} {endpoint(address)}"


def endpoint(address: "Address | TransportId") -> str:
    host, port = address["traddr"], address.get("trsvcid")
    if not port:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
