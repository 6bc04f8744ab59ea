"""Spells values as the daemon reports them, so that equal things compare equal."""

import re
import socket

from ..wording import host_and_port
from .calls import Values
from .errors import ConfigError

DISCOVERY_NQN = "nqn.2014-08.org.nvmexpress.discovery"
NQN = re.compile(r"nqn\.\d{4}-\d\d\.[^:\x00-\x1f\x7f][^\x00-\x1f\x7f]*")
NQN_BYTES = 223
PCI_ADDRESS = re.compile(r"(?:([0-9a-f]{1,8})[:.])?([0-9a-f]{1,2})[:.]([01]?[0-9a-f])[:.]([0-7])")
HOST_NAME = re.compile(r"(?![0-9.]+$)[\w.-]+", re.ASCII)
CORES = re.compile(r"[0-9]{1,4}(-[0-9]{1,4})?(,[0-9]{1,4}(-[0-9]{1,4})?)*")
FABRICS = ("TCP", "RDMA")


def is_nqn(text: str) -> bool:
    return bool(NQN.fullmatch(text)) and len(text.encode(errors="replace")) <= NQN_BYTES


def nqn(text: str) -> str:
    if text == "discovery":
        return DISCOVERY_NQN
    if not is_nqn(text):
        raise ConfigError(
            f'"{text}" is not an NQN, which has the form nqn.YYYY-MM.DOMAIN:NAME '
            f"and at most {NQN_BYTES} bytes"
        )
    return text


def transport(text: str, choices: tuple[str, ...] = FABRICS) -> str:
    for choice in choices:
        if choice.lower() == text.lower():
            return choice
    raise ConfigError(f'trtype "{text}" is no transport; use {" or ".join(choices)}')


def ip_address(text: str) -> str:
    # An interface's name is looked up on the daemon's machine, which may not be this one.
    host, percent, zone = text.removeprefix("[").removesuffix("]").partition("%")
    try:
        found = socket.getaddrinfo(host.encode("ascii"), None, flags=socket.AI_NUMERICHOST)
    except (OSError, ValueError):
        raise ConfigError(
            f'"{text}" is not an IP address; give one such as 192.0.2.1 or ::1, with no port'
        ) from None
    return f"{found[0][4][0]}{percent}{zone}"


def port(text: str, usual: int = 4420) -> str:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= 65535:
        raise ConfigError(f'"{text}" is not a port; give 1 to 65535, usually {usual}')
    return str(int(text))


def tidy_address(values: Values) -> None:
    values["trtype"] = transport(values["trtype"])
    values["traddr"] = ip_address(values["traddr"])
    values["trsvcid"] = port(values["trsvcid"])
    family = "IPv6" if ":" in values["traddr"] else "IPv4"
    if (given := values.pop("adrfam", family)).lower() != family.lower():
        raise ConfigError(
            f'adrfam "{given}" does not fit {values["traddr"]}; give {family} or leave it out'
        )


def address_text(values: Values) -> str:
    return f"{values['trtype']} {host_and_port(values['traddr'], values['trsvcid'])}"


def pci_address(text: str) -> str:
    if not (found := PCI_ADDRESS.fullmatch(text.lower())):
        raise ConfigError(f'"{text}" is not a PCI address; give one such as 0000:17:00.0')
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*(int(part, 16) for part in found.groups("0")))


def cpumask(text: str) -> str:
    """Of a mask in hexadecimal, or of a list of cores."""
    mask = 0
    if re.fullmatch(r"(0[xX])?[0-9a-fA-F]+", text):
        mask = int(text, 16)
    elif CORES.fullmatch(listed := text.replace(" ", "").removeprefix("[").removesuffix("]")):
        spans = [[int(end) for end in span.split("-")] for span in listed.split(",")]
        if all(span[0] <= span[-1] for span in spans):
            mask = sum({1 << core for span in spans for core in range(span[0], span[-1] + 1)})
    if not mask:
        raise ConfigError(
            f'cpumask "{text}" names no cores; give a mask such as 0x3, or a list such as "[0,2-3]"'
        )
    return hex(mask)


def identifier(name: str, text: str, digits: int) -> str | None:
    """None for all zeroes, which means that there is none."""
    bare = re.sub("[-:]", "", text).upper()
    if not re.fullmatch(f"[0-9A-F]{{{digits}}}", bare):
        raise ConfigError(f'{name} "{text}" is not {digits} hexadecimal digits')
    return bare if bare.strip("0") else None
