"""Reads a saved configuration into the calls that it lists."""

import json
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import BasaltError


class ConfigError(BasaltError):
    """A configuration that cannot be read, or does not suit the daemon."""


class Entry(NamedTuple):
    where: str
    method: str
    params: dict[str, Any] | None


def whole_config(source: str | None) -> list[Entry]:
    name, document = _read(source)
    sections = document.get("subsystems") if isinstance(document, dict) else None
    if not isinstance(sections, list):
        raise ConfigError(
            f'{name}: expected an object with a list "subsystems", as save_config prints; '
            "for a single section use load_subsystem_config"
        )
    return [
        entry
        for index, section in enumerate(sections)
        for entry in _section(section, f"{name}: subsystems[{index}]", ".")
    ]


def one_section(source: str | None) -> list[Entry]:
    name, document = _read(source)
    if isinstance(document, dict) and "subsystems" in document:
        raise ConfigError(f"{name} is a whole configuration; use load_config")
    return list(_section(document, name, ": "))


def _read(source: str | None) -> tuple[str, object]:
    """The source is a file's name, JSON text, or None for standard input."""
    if source is None:
        return "<stdin>", _parse("<stdin>", sys.stdin.buffer.read())
    if source.lstrip().startswith("{"):
        return "<argument>", _parse("<argument>", source.encode(errors="surrogateescape"))
    try:
        with open(source, "rb") as file:
            return source, _parse(source, file.read())
    except OSError as error:
        raise ConfigError(f"cannot read {source}: {error.strerror}") from None


def _parse(name: str, data: bytes) -> object:
    try:
        # Given bytes, json honours a byte-order mark, UTF-16's included.
        return json.loads(data)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at") if error.doc.strip() else "it is empty"
        raise ConfigError(f"{name}:{error.lineno}:{error.colno}: invalid JSON: {problem}") from None
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].decode(error.encoding, "replace").split("\n")
        raise ConfigError(
            f"{name}:{len(lines)}:{len(lines[-1]) + 1}: invalid text; save the file as UTF-8"
        ) from None
    except RecursionError:
        raise ConfigError(f"{name}: invalid JSON: nested too deeply") from None


def _section(section: object, where: str, joint: str) -> Iterator[Entry]:
    match section:
        case {"config": None}:
            return
        case {"config": list(items)}:
            yield from _entries(items, f"{where}{joint}config")
        case _:
            raise ConfigError(f'{where}: expected an object with a list "config"')


def _entries(items: list[object], where: str) -> Iterator[Entry]:
    for index, item in enumerate(items):
        here = f"{where}[{index}]"
        match item:
            case list(batch):  # from SPDK's save_config --with-batches
                yield from _entries(batch, here)
            case {"method": str(method), **rest}:
                yield Entry(here, method, _params(rest, here))
            case _:
                raise ConfigError(f'{here}: expected an object with a string "method"')


def _params(members: dict[Any, Any], where: str) -> dict[str, Any] | None:
    params = members.get("params")
    if params is not None and not isinstance(params, dict):
        raise ConfigError(f'{where}: "params" must be an object')
    return params
