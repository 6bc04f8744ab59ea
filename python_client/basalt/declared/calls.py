"""Converts between a call's parameters and flat values, by the method's signature.

Values leave out the objects that only group them, so namespace.nsid is "nsid".
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from .. import older
from ..connection import Params
from ..errors import RpcError
from ..keys import ROLES
from ..wording import hint
from .errors import ConfigError
from .parameter import Parameter
from .signatures import METHODS

Values = dict[str, Any]
Signature = Mapping[str, Parameter]

# An empty text for one of these declares that there is none, and becomes None.
CLEARABLE = {*ROLES, "ptpl_file"}
WHOLE = {"reservations", "discovery_auth", "config", "config_param"}  # objects that are one value
MAY_BE_EMPTY = {"alias_name"}


class Daemon(Protocol):
    def call(self, method: str, params: Params = None) -> Any: ...


def query(daemon: Daemon, method: str) -> Any:
    """Of a part that an older daemon may lack."""
    try:
        return daemon.call(method)
    except RpcError as error:
        return older.stand_in(error)


class Call(NamedTuple):
    method: str
    params: dict[str, Any]


def call(method: str, values: Values) -> Call:
    """Takes those of the values that the method has a parameter for."""
    return Call(method, _nest(METHODS[method], values))


def _nest(signature: Signature, values: Values) -> dict[str, Any]:
    params = {}
    for name, parameter in signature.items():
        members = _grouped(name, parameter)
        value = _nest(members, values) or None if members else values.get(name)
        if value is not None:
            params[name] = value
    return params


def _grouped(name: str, parameter: Parameter) -> Signature:
    return {} if name in WHOLE else parameter.members


def parameters_of(method: str) -> Iterator[tuple[str, Parameter]]:
    """By the names that its values have."""
    for name, parameter in METHODS[method].items():
        yield from _grouped(name, parameter).items() or [(name, parameter)]


def described_values(params: Mapping[str, Any]) -> Values:
    """Of a call that the daemon wrote. It may be newer than this client, so nothing is checked."""
    values: Values = {}
    for name, value in params.items():
        values.update(value if isinstance(value, dict) and name not in WHOLE else {name: value})
    return values


def checked_values(method: str, params: Mapping[str, Any]) -> Values:
    """Of a call that a person wrote. Drops what has no effect."""
    return _check(METHODS[method], params, "params")


def checked_items(signature: Signature, items: Iterable[object], path: str) -> list[Values]:
    """Of a list of objects, whose members no method's signature gives."""
    checked = []
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            raise ConfigError(f"{path}[{index}] must be an object, with {', '.join(signature)}")
        checked.append(_check(signature, item, f"{path}[{index}]"))
    return checked


def _check(signature: Signature, params: Mapping[str, Any], path: str) -> Values:
    given = _by_proper_name(signature, params, path)
    values: Values = {}
    for name in filter(given.__contains__, signature):
        parameter, value = signature[name], given[name]
        if parameter.members:
            if not isinstance(value, dict):
                raise ConfigError(f"{path}.{name} must be an object")
            members = _check(parameter.members, value, f"{path}.{name}")
            values.update({name: members} if name in WHOLE else members)
            continue
        value = parameter.convert(f"{path}.{name}", value)
        if parameter.must_be_off and value:
            raise ConfigError(f"{path}.{name} is set, but {parameter.must_be_off}; leave it out")
        if name in MAY_BE_EMPTY:
            values[name] = value
        elif value == "" and parameter.required:
            raise ConfigError(f"{path}.{name} is empty; give it a value")
        elif value == "" and name in CLEARABLE:
            values[name] = None
        elif value not in (None, "") and not (parameter.unused or parameter.must_be_off):
            values[name] = value
    for name, parameter in signature.items():
        if parameter.required and name not in given:
            raise ConfigError(f'{path} lacks "{name}", which is required')
    return values


def _by_proper_name(signature: Signature, params: Mapping[str, Any], path: str) -> dict[str, Any]:
    given = {}
    for key, value in params.items():
        name = key if key in signature else _unalias(signature, key, path)
        if value is None:
            continue
        if name in given:
            raise ConfigError(f'{path} has "{name}" under two spellings; keep one')
        given[name] = value
    return given


def _unalias(signature: Signature, key: str, path: str) -> str:
    for name, parameter in signature.items():
        if key in parameter.aliases:
            return name
    for name, parameter in signature.items():
        if key in parameter.members:
            raise ConfigError(f'{path} has "{key}", which belongs inside "{name}"')
    # In YAML, "psk:KEY" with no space is all one key.
    word, colon, _ = str(key).partition(":")
    if "secret" in signature and word not in signature and not hint(word, signature):
        # It may be the rest of a secret that has a comma.
        raise ConfigError(f"{path} has an unknown key; remove it, or put the secret in quotes")
    cure = "; put a space after the colon" if colon else hint(word, signature) or "; remove it"
    raise ConfigError(f'{path} has the unknown key "{word}"{cure}')
