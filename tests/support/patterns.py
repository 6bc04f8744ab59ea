"""Matches JSON values against the patterns of tests/rpc_cases.

An object may have keys that its pattern lacks; "<absent>" forbids one. A list matches in any
order, and may have more items only if its pattern holds "...". "<uuid>", "<int>", "<str>" and
"<bool>" match by type, and "<uuid:x>" also saves the value under the name x.
"""

import json
import re
from typing import Any

ABSENT = "<absent>"
MORE = "..."
TYPES = {"uuid": str, "int": int, "str": str, "bool": bool}
PLACEHOLDER = re.compile(r"<(uuid|int|str|bool)(?::(\w+))?>")
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def mismatch(pattern: Any, value: Any, saved: dict[str, Any], at: str = "result") -> str:
    """Describe the first place where the value departs from the pattern; "" if it does not."""
    if isinstance(pattern, dict) and isinstance(value, dict):
        found = (mismatch(p, value.get(k, ABSENT), saved, f"{at}.{k}") for k, p in pattern.items())
        return next(filter(None, found), "")
    if isinstance(pattern, list) and isinstance(value, list):
        return _list_mismatch(pattern, value, saved, at)
    if isinstance(pattern, str) and (placeholder := PLACEHOLDER.fullmatch(pattern)):
        kind, name = placeholder.groups()
        well_formed = UUID.fullmatch(str(value)) if kind == "uuid" else value != ABSENT
        if type(value) is TYPES[kind] and well_formed:
            if name:
                saved[name] = value
            return ""
    elif type(pattern) is type(value) and pattern == value:
        return ""
    return f"{at}: want {json.dumps(pattern):.300}, got {json.dumps(value):.300}"


def _list_mismatch(patterns: list[Any], values: list[Any], saved: dict[str, Any], at: str) -> str:
    rest = list(values)
    for pattern in (each for each in patterns if each != MORE):
        problems = [mismatch(pattern, value, {}, f"{at}[]") for value in rest]
        if "" not in problems:
            return f"{at}: nothing matches {json.dumps(pattern)}: {problems}"
        mismatch(pattern, rest.pop(problems.index("")), saved)
    return f"{at}: unexpected {json.dumps(rest):.300}" if rest and MORE not in patterns else ""
