"""Checks a value against a type, by the rules that the daemon's codec applies."""

import difflib
import re
from collections.abc import Iterable, Iterator

from .model import BOOL, JSON, PORT, STRING_MAP, UUID, Enum, Integer, List, Object, Type

UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def hint(typed: str, candidates: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(typed, list(candidates), n=1)
    return f' (did you mean "{nearest[0]}"?)' if nearest else ""


def problems(type_: Type, value: object, path: str) -> Iterator[str]:
    if isinstance(type_, Object) and isinstance(value, dict):
        yield from _member_problems(type_, value, path)
    elif isinstance(type_, List) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from problems(type_.item, item, f"{path}[{index}]")
    elif expected := _unmet_expectation(type_, value):
        yield f"{path} must be {expected}, not {value!r}"


def _member_problems(type_: Object, members: dict[str, object], path: str) -> Iterator[str]:
    fields = {key: field for field in type_.fields for key in (field.name, *field.aliases)}
    for key, value in members.items():
        if key not in fields:
            yield f'{path} has the unknown key "{key}"{hint(key, fields)}'
        elif fields[key].must_be_off and value:
            yield f"{path}.{key} must be off"
        else:
            yield from problems(fields[key].type, value, f"{path}.{key}")
    for field in type_.fields:
        if field.required and members.keys().isdisjoint((field.name, *field.aliases)):
            yield f'{path} lacks "{field.name}"'


def _unmet_expectation(type_: Type, value: object) -> str | None:
    if isinstance(type_, Object):
        return "an object"
    if isinstance(type_, List):
        return "a list"
    if isinstance(type_, Integer):
        fits = type(value) is int and type_.minimum <= value <= type_.maximum
        return None if fits else f"an integer from {type_.minimum} to {type_.maximum}"
    if isinstance(type_, Enum):
        fits = isinstance(value, str) and value.lower() in map(str.lower, type_.values)
        return None if fits else f"one of {', '.join(type_.values)}"
    if type_ == BOOL:
        return None if isinstance(value, bool) else "true or false"
    if type_ == UUID:
        return None if isinstance(value, str) and UUID_PATTERN.fullmatch(value) else "a UUID"
    if type_ == STRING_MAP:
        fits = isinstance(value, dict) and all(isinstance(each, str) for each in value.values())
        return None if fits else "an object of strings"
    if type_ == JSON or (type_ == PORT and type(value) is int):
        return None
    return None if isinstance(value, str) else "a string"
