"""Spells iSCSI's names, networks and portals as the daemon compares them."""

import ipaddress
import re
import string

from ..wording import host_and_port
from . import spelling
from .errors import ConfigError

NAME_BYTES = 223
ANY = ("ANY", "ALL")
WILDCARDS = {"*": "0.0.0.0", "[*]": "::"}
LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def folded(name: str) -> str:
    return name.translate(LOWER_CASE)


def name(what: str, text: str) -> str:
    if not 0 < len(text.encode()) <= NAME_BYTES or re.search(r"[\x00- ,\x7f]", text):
        raise ConfigError(
            f'{what} "{text}" is no iSCSI name, which has 1 to {NAME_BYTES} bytes and no space '
            "or comma"
        )
    return text


def _is_whole(text: str) -> bool:
    return folded(text).startswith(("iqn.", "eui.", "naa."))


def full_name(text: str, node_base: str) -> str:
    if _is_whole(text):
        return text
    if not _is_whole(node_base):
        raise ConfigError(
            f'node_base "{node_base}" does not start with iqn., eui. or naa., so it makes no '
            f'iSCSI name of "{text}"; give the whole name, or another node_base'
        )
    return f"{node_base}:{text}"


def initiator(text: str) -> str:
    bare = name("the initiator", text.removeprefix("!"))
    return text.upper() if bare.upper() in ANY else folded(text)


def network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    """None stands for every address."""
    if text.upper() in ANY:
        return None
    host, slash, bits = text.partition("/")
    try:
        if "%" in host or (slash and not bits.isdecimal()):
            raise ValueError
        return ipaddress.ip_network(host.removeprefix("[").removesuffix("]") + slash + bits, False)
    except ValueError:
        raise ConfigError(
            f'"{text}" is not a network; give one such as 192.0.2.0/24 or [2001:db8::]/64, or ANY'
        ) from None


def portal(host: str, port: str) -> str:
    address = spelling.ip_address(WILDCARDS.get(host, host))
    return host_and_port(address, spelling.port(port, 3260))
