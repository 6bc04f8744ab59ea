"""One parameter of a method, and the values that it takes."""

import json
import re
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..keys import CHAP_SECRETS, SECRET
from .errors import ConfigError

TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# 010 is 8 to some readers of YAML and 10 to others, so it is no number here.
NUMBER = re.compile(r"[-+]?(0|[1-9](_?[0-9]){0,30}|0[xX][0-9a-fA-F]+)")
UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
NIL_UUID = str(uuid.UUID(int=0))
STRING_BYTES = 4095


class Parameter(NamedTuple):
    type: str
    required: bool = False
    default: bool | int | str | None = None
    aliases: tuple[str, ...] = ()
    range: tuple[int, int] = (0, 0)
    choices: tuple[str, ...] = ()
    members: Mapping[str, "Parameter"] = {}
    unused: bool = False
    must_be_off: str = ""  # the reason, if it must

    def convert(self, name: str, value: object) -> Any:
        """Takes text for any scalar, since YAML and Ansible's templates supply nothing else."""
        if isinstance(value, float) and value.is_integer() and self.type != "string":
            value = int(value)
        if isinstance(value, str):
            _check_text(name, value)
        match self.type, value:
            case ("bool", bool()) | ("string", str()) | ("list", list()) | ("json", _):
                return value
            case "bool", str(text) if text.lower() in TRUTHS:
                return TRUTHS[text.lower()]
            case "integer", int() | str() if NUMBER.fullmatch(str(value)):
                if self.range[0] <= (number := int(str(value), 0)) <= self.range[1]:
                    return number
            case "port", int() | str() if not isinstance(value, bool):
                return str(value)
            case "uuid", str(text) if UUID.fullmatch(text):
                return None if text == NIL_UUID else text.lower()
            case "string_map", dict(members) if all(map(_is_scalar, members.values())):
                return {str(key): _as_text(f"{name}.{key}", each) for key, each in members.items()}
            case "enum", str(text):
                for choice in self.choices:
                    if choice.lower() == text.lower():
                        return choice
        is_secret = name.rpartition(".")[2] in (*CHAP_SECRETS, "secrets")
        is_secret |= self.type == "string_map"
        shown = "" if is_secret else f", not {self._shown(value)}"
        raise ConfigError(f"{name} must be {self._expected(value)}{shown}")

    def _expected(self, value: object) -> str:
        zeroes = ", with no leading zero" if re.fullmatch(r"0\d+", str(value)) else ""
        return {
            "bool": "true or false",
            "enum": f"one of {', '.join(self.choices)}",
            "integer": f"an integer from {self.range[0]} to {self.range[1]}{zeroes}",
            "list": "a list",
            "port": "a port's number",
            "string_map": "an object of strings",
            "uuid": "a UUID such as 3f2b8c1e-5a47-4d09-b6e3-7c1d9a0f4e52",
        }.get(self.type, "a string in quotes")

    def _shown(self, value: object) -> str:
        if isinstance(value, dict | list):
            return "a list" if isinstance(value, list) else "an object"
        return f"{json.dumps(value, default=str):.80}"


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float)


def _as_text(name: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    _check_text(name, text)
    return text


def _check_text(name: str, text: str) -> None:
    if SECRET.search(text):
        raise ConfigError(
            f"{name} holds a key itself; write it to a file, declare that with "
            "keyring_file_add_key, and give the key's name"
        )
    if len(text.encode(errors="replace")) > STRING_BYTES:
        raise ConfigError(f"{name} is longer than {STRING_BYTES} bytes; shorten it")
    if re.search("[\0\ud800-\udfff]", text):
        raise ConfigError(f"{name} holds a NUL or half of a surrogate pair; take that out")
