"""Turns one typed word into a parameter's value."""

import json
import math
from argparse import ArgumentTypeError

from ..wording import hint
from .table import Argument

DISCOVERY_NQN = "nqn.2014-08.org.nvmexpress.discovery"
MIB = 2**20
SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.01, 10**8


def convert(argument: Argument, text: str) -> object:
    choices = argument["choices"]
    match argument["kind"]:
        case "integer":
            return integer(text)
        case "integers":
            return [integer(item) for item in comma_list(text)]
        case "strings":
            return comma_list(text)
        case "nqn":
            return DISCOVERY_NQN if text == "discovery" else text
        case "total_size":
            return _mebibytes(text)
        case "members":
            chosen = [_choice(item, ["all", *choices]) for item in comma_list(text)]
            return dict.fromkeys(choices if "all" in chosen else chosen, True)
        case "json":
            return _json(text)
        case "words":
            return text.replace(",", " ").split()
        case "luns":
            return [{"bdev_name": a, "lun_id": integer(b)} for a, b in _pairs(text, "Malloc0:0")]
        case "maps":
            return [{"pg_tag": integer(a), "ig_tag": integer(b)} for a, b in _pairs(text, "1:2")]
        case "portals":
            return [{"host": a, "port": b} for a, b in _pairs(text, "192.0.2.1:3260")]
        case "pairs":
            key, equals, value = text.partition("=")
            if not key or not equals:
                raise ArgumentTypeError("write it as KEY=VALUE")
            return key, value
        case "secrets":
            return [_secret(item) for item in comma_list(text)]
    return _choice(text, choices) if choices else text


def integer(text: str) -> int:
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise ArgumentTypeError(f'"{text}" is not a whole number') from None


def seconds(text: str) -> float:
    if not _number(text) > 0:
        raise ArgumentTypeError(f'"{text}" is not a number of seconds above 0')
    return float(text)


def interval(text: str) -> float:
    if not SHORTEST_INTERVAL <= _number(text) <= LONGEST_INTERVAL:
        raise ArgumentTypeError(
            f'"{text}" is not a number of seconds from {SHORTEST_INTERVAL} to {LONGEST_INTERVAL}'
        )
    return float(text)


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _pairs(text: str, example: str) -> list[tuple[str, str]]:
    """The first of a pair may have colons of its own."""
    pairs = []
    for word in text.split():
        first, _, second = word.rpartition(":")
        if not first or not second:
            raise ArgumentTypeError(f'"{word}" is not a pair such as {example}')
        pairs.append((first, second))
    return pairs


def _secret(text: str) -> dict[str, str]:
    members = [word.partition(":") for word in text.split()]
    if not all(colon for _, colon, _ in members):
        raise ArgumentTypeError('write each as "user:NAME secret:TEXT", with commas between them')
    return {name: value for name, _, value in members}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _mebibytes(text: str) -> int:
    """Returns bytes."""
    size = _number(text) * MIB
    if not 0 <= size < math.inf:
        raise ArgumentTypeError(f'"{text}" is not a size; give a number of MiB, such as 64 or 0.5')
    return int(size)


def _choice(text: str, choices: list[str]) -> str:
    for choice in choices:
        if choice.lower() == text.lower():
            return choice
    raise ArgumentTypeError(f'"{text}" is not one of {", ".join(choices)}{hint(text, choices)}')


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ArgumentTypeError(f"not JSON: {error}") from None
