"""Reads the TOML files into the model, and refuses any mistake in them."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .model import (
    BUILT_IN,
    JSON,
    STRING_MAP,
    UUID,
    Enum,
    ErrorOverride,
    Field,
    Integer,
    List,
    Method,
    Object,
    SchemaError,
    Type,
    types_of,
    types_within,
)
from .values import hint, problems

Table = dict[str, Any]
Keys = dict[str, type]

FILE_KEYS: Keys = {"title": str, "method": dict, "type": dict, "enum": dict, "shared": dict}
METHOD_KEYS: Keys = {
    "help": str,
    "aliases": list,
    "before_init": bool,
    "transient": bool,
    "params": dict,
    "result": str,
    "returns": str,
    "error": dict,
    "positional": str,
    "cli_prints": bool,
    "cli_words": bool,
    "example": dict,
}
FIELD_KEYS: Keys = {
    "like": str,
    "type": str,
    "default": object,
    "range": list,
    "aliases": list,
    "help": str,
    "unused": bool,
    "must_be_off": str,
    "cli": str,
    "cli_form": str,
}
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
RESERVED = {"method", "sink"}  # api.h has its own api_method and api_sink


@dataclass(frozen=True)
class Entry:
    """A named table, not yet interpreted."""

    kind: str
    where: str
    source: str
    chapter: str
    table: Table


def load(folder: Path) -> list[Method]:
    """The methods of every *.toml in the folder."""
    loader = Loader()
    for path in sorted(folder.glob("*.toml")):
        loader.read(path)
    return loader.methods()


def check_table(table: object, where: str, keys: Keys, *required: str) -> Table:
    if not isinstance(table, dict):
        raise SchemaError(f"{where} must be a table")
    for key, value in table.items():
        if key not in keys:
            raise SchemaError(f'{where} has the unknown key "{key}"{hint(key, keys)}')
        if not isinstance(value, keys[key]):
            raise SchemaError(f"{where}.{key} must be a {keys[key].__name__}, not {value!r}")
    for key in required:
        if key not in table:
            raise SchemaError(f'{where} lacks "{key}"')
    return table


def check_names(names: Iterable[object], where: str) -> None:
    seen = set()
    for name in names:
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            raise SchemaError(f"{where}: {name!r} is not a name; use letters, digits and _")
        if name.lower() in seen:
            raise SchemaError(f'{where}: "{name}" is declared twice')
        seen.add(name.lower())


def check_value(type_: Type, value: object, where: str) -> None:
    for problem in problems(type_, value, where):
        raise SchemaError(problem)


def prose(text: str) -> str:
    return " ".join(text.split())


def narrow(type_: Type, bounds: list[Any], where: str) -> Integer:
    if not isinstance(type_, Integer) or len(bounds) != 2:
        raise SchemaError(f"{where} must be [lowest, highest], on an integer")
    check_value(List(type_), bounds, where)
    if bounds[0] > bounds[1]:
        raise SchemaError(f"{where} is empty; put the lowest value first")
    return replace(type_, minimum=bounds[0], maximum=bounds[1])


class Loader:
    """Methods, types and enums share one set of names, which spans the files."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.shared: dict[str, Entry] = {}
        self.types = dict(BUILT_IN)
        self.resolving: set[str] = set()

    def read(self, path: Path) -> None:
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8"))
        except tomllib.TOMLDecodeError as error:
            raise SchemaError(f"{path.name}: {error}") from None
        check_table(document, path.name, FILE_KEYS, "title")
        for kind in ("shared", "enum", "type", "method"):
            entries = self.shared if kind == "shared" else self.entries
            for name, table in document.get(kind, {}).items():
                where = f"{path.name}: {kind}.{name}"
                check_names([name], where)
                if name in entries:
                    raise SchemaError(f"{where} is already declared, at {entries[name].where}")
                if kind != "shared" and (name in BUILT_IN or name in RESERVED):
                    raise SchemaError(f"{where}: that name is reserved; choose another")
                if not isinstance(table, dict):
                    raise SchemaError(f"{where} must be a table")
                entries[name] = Entry(kind, where, path.stem, document["title"], table)

    def methods(self) -> list[Method]:
        methods = [self.method(n, e) for n, e in self.entries.items() if e.kind == "method"]
        check_names((name for m in methods for name in (m.name, *m.aliases)), "methods and aliases")
        reached = {type_.name for type_ in types_of(methods)}
        for name, entry in self.entries.items():
            if name not in reached:
                raise SchemaError(f"{entry.where} is used by no method; delete it")
        return methods

    def method(self, name: str, entry: Entry) -> Method:
        where = entry.where
        table = check_table(entry.table, where, METHOD_KEYS, "help")
        params = self.named_type(name, where)
        assert isinstance(params, Object)
        for type_ in types_within([params], used_only=True):
            if type_ == JSON:
                raise SchemaError(f"{where}.params: only a result may have the type json")
            for field in type_.used_fields if isinstance(type_, Object) else ():
                if not field.help:
                    raise SchemaError(f'{where}: the parameter "{field.name}" lacks "help"')
        check_value(params, table.get("example", {}), f"{where}.example")
        result = table.get("result")
        error = None
        if "error" in table:
            check_table(table["error"], f"{where}.error", {"code": int, "phrase": str}, "code")
            error = ErrorOverride(table["error"]["code"], table["error"].get("phrase", ""))
        return Method(
            name=name,
            where=where,
            source=entry.source,
            chapter=entry.chapter,
            help=prose(table["help"]),
            aliases=tuple(table.get("aliases", ())),
            before_init=table.get("before_init", False),
            transient=table.get("transient", "_get_" in name),
            params=params,
            result=self.parse_type(result, f"{where}.result") if result is not None else None,
            returns=prose(table.get("returns", "")),
            error=error,
            positional=tuple(table.get("positional", "").split()),
            cli_prints=table.get("cli_prints", result is not None),
            cli_words=table.get("cli_words", False),
            example=table.get("example", {}),
        )

    def parse_type(self, text: str, where: str) -> Type:
        if text.startswith("[") and text.endswith("]"):
            return List(self.parse_type(text[1:-1], where))
        return self.named_type(text, where)

    def named_type(self, name: str, where: str) -> Type:
        """A method's name stands for the object of its parameters."""
        if name in self.types:
            return self.types[name]
        if name not in self.entries:
            known = [*BUILT_IN, *self.entries]
            raise SchemaError(f'{where}: there is no type "{name}"{hint(name, known)}')
        if name in self.resolving:
            raise SchemaError(f'{where}: the type "{name}" contains itself')
        self.resolving.add(name)
        entry = self.entries[name]
        if entry.kind == "enum":
            values = check_table(entry.table, entry.where, {"values": list}, "values")["values"]
            check_names(values, entry.where)
            self.types[name] = Enum(name, tuple(values))
        elif entry.kind == "type":
            self.types[name] = self.object_type(name, entry.table, entry.where)
        else:
            params = entry.table.get("params", {})
            self.types[name] = self.object_type(name, params, f"{entry.where}.params")
        return self.types[name]

    def object_type(self, name: str, table: Table, where: str) -> Object:
        fields = tuple(self.field(key, value, f"{where}.{key}") for key, value in table.items())
        check_names((key for field in fields for key in (field.name, *field.aliases)), where)
        return Object(name, fields)

    def field(self, name: str, declared: str | Table, where: str) -> Field:
        table: Table = {"type": declared} if isinstance(declared, str) else declared
        if like := check_table(table, where, FIELD_KEYS).get("like"):
            if like not in self.shared:
                raise SchemaError(f'{where}: there is no shared "{like}"{hint(like, self.shared)}')
            table = self.shared[like].table | table
        check_table(table, where, FIELD_KEYS, "type")

        type_ = self.parse_type(table["type"].removesuffix("?"), where)
        if "range" in table:
            type_ = narrow(type_, table["range"], f"{where}.range")
        marks = [mark for mark in ("default", "unused", "must_be_off") if mark in table]
        if len(marks) > 1:
            raise SchemaError(f"{where} cannot have both {marks[0]} and {marks[1]}")
        if "default" in table:
            if isinstance(type_, List | Object) or type_ in (UUID, JSON, STRING_MAP):
                raise SchemaError(f"{where}: a field of this type cannot have a default")
            check_value(type_, table["default"], f"{where}.default")
        return Field(
            name=name,
            type=type_,
            required=not (marks or table["type"].endswith("?")),
            default=table.get("default"),
            aliases=tuple(table.get("aliases", ())),
            help=prose(table.get("help", "")),
            unused=table.get("unused", False),
            must_be_off=prose(table.get("must_be_off", "")),
            cli=table.get("cli", ""),
            cli_form=table.get("cli_form", ""),
        )
