"""Finds the calls that a saved configuration lists."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..wording import hint
from . import documents
from .errors import ConfigError

# SPDK saves these in every file.
FOREIGN_TUNING = {
    "accel_set_options",
    "bdev_iscsi_set_options",
    "bdev_nvme_set_hotplug",
    "bdev_raid_set_options",
    "framework_set_scheduler",
    "fsdev_set_opts",
    "nvmf_set_crdt",
    "sock_set_default_impl",
}


class Entry(NamedTuple):
    where: str
    method: str
    params: dict[str, Any] | None


def read_entries(name: str, data: bytes) -> list[Entry]:
    """From the bytes of a file in JSON or YAML."""
    return entries_of(name, documents.parse(name, documents.decode(name, data)))


def entries_of(name: str, document: object) -> list[Entry]:
    sections = document.get("subsystems") if isinstance(document, dict) else None
    if not isinstance(sections, list):
        single = isinstance(document, dict) and "config" in document
        raise ConfigError(
            f'{name}: expected an object with a list "subsystems", as save_config prints'
            + ("; for a single section use load_subsystem_config" if single else "")
        )
    return [
        entry
        for index, section in enumerate(sections)
        for entry in entries_of_section(section, f"{name}: subsystems[{index}]", ".")
    ]


def entries_of_section(section: object, where: str, joint: str) -> Iterator[Entry]:
    match section:
        case {"config": None | [], "method": _}:
            raise ConfigError(f'{_place(section, where)}: indent "method" as an item of "config"')
        case {"config": None}:
            return
        case {"config": list(items)}:
            yield from _entries(items, f"{where}{joint}config")
        case {"nqn": _}:
            raise ConfigError(f"{where}: this is a kernel target's; rpc.py import converts it")
        case _:
            raise ConfigError(f'{_place(section, where)}: expected an object with a list "config"')


def _place(item: object, otherwise: str) -> str:
    return item.where if isinstance(item, documents.NumberedDict) else otherwise


def _entries(items: list[object], where: str) -> Iterator[Entry]:
    for index, item in enumerate(items):
        here = _place(item, f"{where}[{index}]")
        match item:
            case list(batch):  # from SPDK's save_config --with-batches
                yield from _entries(batch, here)
            case {"method": str(method), **rest}:
                yield Entry(here, method, _params(rest, here))
            case _:
                raise ConfigError(f'{here}: expected an object with a string "method"')


def _params(members: dict[Any, Any], where: str) -> dict[str, Any] | None:
    # Left unseen, a misspelt "params" or a parameter indented too little would mean the default.
    for key in members.keys() - {"params", "id", "jsonrpc"}:
        if "comment" not in str(key).lower():
            cure = hint(str(key), ["params"]) or '; a parameter belongs inside "params"'
            raise ConfigError(f'{where} has the unknown key "{key}"{cure}')
    params = members.get("params")
    if params is not None and not isinstance(params, dict):
        raise ConfigError(f'{where}: "params" must be an object')
    return params
