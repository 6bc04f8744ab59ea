"""Reads nvmetcli's JSON, and keeps track of what has not been looked at."""

import re
from collections.abc import Iterator
from typing import Any

from ..declared.errors import ConfigError

# How the kernel reports an attribute that nobody has set.
UNSET = {"", "0", "-1", "0x000000", "none", "not specified"}


class Node:
    """An object of the file. Its groups, such as "attr", are reached as in "attr.serial"."""

    def __init__(self, where: str, members: object) -> None:
        if not isinstance(members, dict):
            raise ConfigError(f"{where} must be an object, as nvmetcli saves it")
        self.where = where
        self._unread: dict[str, Any] = {}
        for key, value in members.items():
            group = value if isinstance(value, dict) else {"": value}
            self._unread |= {f"{key}.{name}".rstrip("."): each for name, each in group.items()}

    def text(self, key: str, default: str | None = "") -> str:
        """With no default, it is required."""
        value = self._unread.pop(key, None)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, dict | list | float):
            raise ConfigError(f'{self.where}: "{key}" must be a string or a whole number')
        text = "" if value is None else str(value).strip()
        if not text and default is None:
            raise ConfigError(f'{self.where} lacks "{key}"; save the file with nvmetcli')
        return text or default or ""

    def number(self, key: str, default: int | None = None) -> int:
        text = self.text(key, None if default is None else str(default))
        if not re.fullmatch(r"-?[0-9]{1,10}", text):
            raise ConfigError(f'{self.where}: "{key}" must be a number, not "{text}"')
        return int(text)

    def flag(self, key: str) -> bool:
        text = self.text(key, "0").lower()
        if text not in ("0", "1", "false", "true", "n", "y"):
            raise ConfigError(f'{self.where}: "{key}" must be 0 or 1, not "{text}"')
        return text in ("1", "true", "y")

    def names(self, key: str) -> list[str]:
        names = self._list(key)
        if not all(isinstance(name, str) for name in names):
            raise ConfigError(f'{self.where}: "{key}" must be a list of NQNs')
        return list(dict.fromkeys(name.strip() for name in names))

    def children(self, key: str) -> "list[Node]":
        joint = "." if self.where.endswith("]") else ": "
        items = enumerate(self._list(key))
        return [Node(f"{self.where}{joint}{key}[{index}]", item) for index, item in items]

    def mentions(self, word: str) -> bool:
        """Whether it is in an unread key, even one that is not set."""
        return any(word in key for key in self._unread)

    def unread(self) -> Iterator[str]:
        """The keys alone, since a value may be a secret."""
        for key, value in self._unread.items():
            if value and str(value).strip().lower() not in UNSET:
                yield key

    def _list(self, key: str) -> list[Any]:
        items = self._unread.pop(key, None) or []
        if not isinstance(items, list):
            raise ConfigError(f'{self.where}: "{key}" must be a list')
        return items
