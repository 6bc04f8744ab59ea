"""A method's command line.

A parameter gets the flag --its-name, and one for each alias, unless the method lists it under
`positional`. An object's members are flattened. `cli` adds flags: those after a slash set a bool
to false. `cli_form` names one of FORMS, for a value that is not typed as it is sent.
A result is printed unless it is the constant true; a method's `cli_prints` overrides that.
With `cli_words`, a list of strings is printed as words on one line.
"""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .model import BOOL, STRING, STRING_MAP, Field, Integer, List, Method, Object, SchemaError, Type
from .values import hint
from .wording import meaning_and_default

FORMS = {
    "total_size": "an integer beside a block_size",
    "nqn": "a string",
    "members": "an object of bools",
    "json": "an object",
    "words": "a list of strings",
    "luns": "a list of bdev_name and lun_id",
    "maps": "a list of pg_tag and ig_tag",
    "portals": "a list of host and port",
    "secrets": "a list of objects of strings",
}
PAIRS = {
    "luns": ("bdev_name", "lun_id"),
    "maps": ("pg_tag", "ig_tag"),
    "portals": ("host", "port"),
}
FLAG = re.compile(r"-[A-Za-z]|--[A-Za-z][A-Za-z0-9-]+")
MIB = 2**20


@dataclass(frozen=True)
class Argument:
    path: tuple[str, ...]
    field: Field
    required: bool
    flags: tuple[str, ...]
    off_flags: tuple[str, ...]

    @property
    def positional(self) -> bool:
        return not (self.flags or self.off_flags)

    @property
    def label(self) -> str:
        return "total_size" if self.field.cli_form == "total_size" else self.field.name

    @property
    def kind(self) -> str:
        """Which of the client's converters reads it."""
        return self.field.cli_form or _kind(self.field.type)

    @property
    def help(self) -> str:
        if self.kind == "total_size":
            return "The capacity, in MiB."
        return meaning_and_default(self.field)


def _kind(type_: Type) -> str:
    if isinstance(type_, List):
        return {"string": "strings", "integer": "integers"}.get(_kind(type_.item), "json")
    if isinstance(type_, Object):
        return "json"
    if isinstance(type_, Integer):
        return "integer"
    if type_ == STRING_MAP:
        return "pairs"
    return "bool" if type_ == BOOL else "string"


def arguments(method: Method) -> list[Argument]:
    """The positional ones come first, in the order in which they are typed."""
    found = {".".join(a.path): a for a in _flatten(method, method.params, (), required=True)}
    positional: list[Argument] = []
    for name in method.positional:
        where = f"{method.where}.positional"
        if name not in found:
            raise SchemaError(f'{where}: there is no parameter "{name}"{hint(name, found)}')
        if found[name].kind == "bool":
            raise SchemaError(f'{where}: "{name}" is a bool, so it must be a flag')
        if found[name].required and not all(earlier.required for earlier in positional):
            raise SchemaError(f'{where}: "{name}" is required, so put it before the optional ones')
        positional.append(found.pop(name))
    owners = {"-h": "help", "--help": "help"}
    for name, argument in found.items():
        for flag in (*argument.flags, *argument.off_flags):
            if flag in owners:
                raise SchemaError(f"{method.where}: {owners[flag]} and {name} both take {flag}")
            owners[flag] = name
    return [*positional, *found.values()]


def _flatten(
    method: Method, owner: Object, prefix: tuple[str, ...], *, required: bool
) -> Iterator[Argument]:
    for field in owner.fields:
        path = (*prefix, field.name)
        where = f"{method.where}.params.{'.'.join(path)}"
        _check_form(owner, field, where)
        needed = required and field.required
        if isinstance(field.type, Object) and not field.cli_form:
            yield from _flatten(method, field.type, path, required=needed)
        elif ".".join(path) in method.positional:
            yield Argument(path, field, needed, (), ())
        else:
            yield Argument(path, field, needed, *_flags(field, where))


def _check_form(owner: Object, field: Field, where: str) -> None:
    form, type_ = field.cli_form, field.type
    if not form:
        return
    if form not in FORMS:
        raise SchemaError(f'{where}: there is no cli_form "{form}"{hint(form, FORMS)}')
    item = type_.item if isinstance(type_, List) else None
    members = item.fields if isinstance(item, Object) else ()
    fits = {name: tuple(f.name for f in members) == pair for name, pair in PAIRS.items()} | {
        "words": item == STRING,
        "secrets": bool(members) and all(f.type == STRING for f in members),
        "total_size": isinstance(type_, Integer)
        and any(other.name == "block_size" and other.required for other in owner.fields),
        "nqn": type_ == STRING,
        "members": isinstance(type_, Object) and all(f.type == BOOL for f in type_.fields),
        "json": isinstance(type_, Object),
    }
    if not fits[form]:
        raise SchemaError(f'{where}: the cli_form "{form}" needs {FORMS[form]}')


def _flags(field: Field, where: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    on, _, off = (part.split() for part in field.cli.partition("/"))
    for flag in (*on, *off):
        if not FLAG.fullmatch(flag):
            raise SchemaError(f'{where}.cli: "{flag}" is not a flag; write -x or --long-name')
    if off and field.type != BOOL:
        raise SchemaError(f"{where}.cli: only a bool may have flags after a slash")
    derived = [f"--{name.replace('_', '-')}" for name in (field.name, *field.aliases)]
    on += [flag for flag in derived if flag not in (*on, *off)]
    if field.type == BOOL and not off and (field.required or field.default is True):
        raise SchemaError(f'{where}.cli: nothing turns it off; add "/ --no-{derived[0][2:]}"')
    return tuple(on), tuple(off)


def example_line(method: Method) -> str:
    """The words after rpc.py that send the method's example."""
    words = [method.name]
    for argument in arguments(method):
        *parents, name = argument.path
        holder = method.example
        for parent in parents:
            holder = holder.get(parent, {})
        if name not in holder:
            continue
        if argument.kind == "bool":
            words += (argument.flags if holder[name] else argument.off_flags)[:1]
        elif argument.kind == "pairs":
            for pair in holder[name].items():
                words += [argument.flags[0], "=".join(pair)]
        else:
            words += [*argument.flags[:1], _typed(argument, holder)]
    return shlex.join(words)


def _typed(argument: Argument, holder: dict[str, Any]) -> str:
    value = holder[argument.field.name]
    match argument.kind:
        case "total_size":
            return str(value * holder["block_size"] / MIB).removesuffix(".0")
        case "members":
            return ",".join(name for name, chosen in value.items() if chosen)
        case "strings" | "integers":
            return ",".join(map(str, value))
        case "words":
            return " ".join(value)
        case "luns" | "maps" | "portals":
            first, second = PAIRS[argument.kind]
            return " ".join(f"{item[first]}:{item[second]}" for item in value)
        case "secrets":
            return ",".join(" ".join(map(":".join, item.items())) for item in value)
        case "json":
            return json.dumps(value)
    return str(value)
