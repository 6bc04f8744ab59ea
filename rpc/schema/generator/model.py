"""The schema, once it has been read and checked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


class SchemaError(Exception):
    """A mistake in the schema. The text says where it is and how to mend it."""


@dataclass(frozen=True)
class Scalar:
    name: str


@dataclass(frozen=True)
class Integer:
    name: str
    minimum: int
    maximum: int


@dataclass(frozen=True)
class Enum:
    name: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class List:
    item: Type

    @property
    def name(self) -> str:
        return f"{self.item.name}_list"


@dataclass(frozen=True, eq=False)
class Object:
    name: str
    fields: tuple[Field, ...]

    @property
    def used_fields(self) -> list[Field]:
        return [field for field in self.fields if field.used]


Type = Scalar | Integer | Enum | List | Object

BOOL = Scalar("bool")
STRING = Scalar("string")
PORT = Scalar("port")  # a string that may be sent as a number
UUID = Scalar("uuid")
JSON = Scalar("json")
STRING_MAP = Scalar("string_map")  # an object of strings, with any keys

BUILT_IN: dict[str, Type] = {
    built_in.name: built_in
    for built_in in (
        BOOL,
        STRING,
        PORT,
        UUID,
        JSON,
        STRING_MAP,
        Integer("u8", 0, 2**8 - 1),
        Integer("u16", 0, 2**16 - 1),
        Integer("u32", 0, 2**32 - 1),
        Integer("u64", 0, 2**63 - 1),  # jansson's integers are signed
        Integer("i32", -(2**31), 2**31 - 1),
        Integer("i64", -(2**63), 2**63 - 1),
    )
}


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    required: bool
    default: bool | int | str | None
    aliases: tuple[str, ...]
    help: str
    unused: bool
    must_be_off: str  # the reason, if it must
    cli: str
    cli_form: str

    @property
    def used(self) -> bool:
        """Whether handlers see it."""
        return not (self.unused or self.must_be_off)

    @property
    def may_be_absent(self) -> bool:
        """Whether it can lack a value once defaults have been filled in."""
        return not self.required and self.default is None


@dataclass(frozen=True)
class ErrorOverride:
    code: int
    phrase: str


@dataclass(frozen=True)
class Method:
    name: str
    where: str
    source: str  # the stem of its schema file
    chapter: str
    help: str
    aliases: tuple[str, ...]
    before_init: bool
    transient: bool  # it changes no setting, so it never waits for the disk
    params: Object
    result: Type | None  # None is the constant true
    returns: str
    error: ErrorOverride | None
    positional: tuple[str, ...]
    cli_prints: bool  # whether the command line shows the result
    cli_words: bool  # and shows its strings as a shell's words
    example: dict[str, Any]


def types_within(roots: Iterable[Type | None], *, used_only: bool = False) -> Iterator[Type]:
    """Each type that the roots reach, once, and after the types that it is made of."""
    seen: set[Type] = set()

    def visit(type_: Type) -> Iterator[Type]:
        if type_ in seen:
            return
        seen.add(type_)
        if isinstance(type_, List):
            yield from visit(type_.item)
        elif isinstance(type_, Object):
            for field in type_.used_fields if used_only else type_.fields:
                yield from visit(field.type)
        yield type_

    for root in roots:
        if root is not None:
            yield from visit(root)


def types_of(methods: Iterable[Method], *, used_only: bool = False) -> Iterator[Type]:
    roots = (root for method in methods for root in (method.params, method.result))
    return types_within(roots, used_only=used_only)


def by_source(methods: Iterable[Method]) -> dict[str, list[Method]]:
    groups: dict[str, list[Method]] = {}
    for method in methods:
        groups.setdefault(method.source, []).append(method)
    return groups
