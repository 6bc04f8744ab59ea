"""How the schema's names, types and prose are spelt in Python."""

import ast
import json
import keyword
import textwrap

from .model import BOOL, JSON, PORT, STRING_MAP, Enum, Field, Integer, List, Object, Type

BANNER = "# Generated from rpc/schema by generate.py. Do not edit."
WIDTH = 100


def class_name(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))


def params_class_name(type_: Object) -> str:
    return f"{class_name(type_.name)}Params"


def argument_name(field: Field) -> str:
    return f"{field.name}_" if keyword.iskeyword(field.name) or field.name == "self" else field.name


def result_annotation(type_: Type, prefix: str = "") -> str:
    if isinstance(type_, List):
        return f"list[{result_annotation(type_.item, prefix)}]"
    if isinstance(type_, Enum | Object):
        return prefix + class_name(type_.name)
    if isinstance(type_, Integer):
        return "int"
    return {BOOL: "bool", JSON: "Any", STRING_MAP: "dict[str, str]"}.get(type_, "str")


def param_annotation(type_: Type, results: set[Type], prefix: str = "") -> str:
    """An object that some method returns may be passed back as it came."""
    if isinstance(type_, List):
        return f"list[{param_annotation(type_.item, results, prefix)}]"
    if isinstance(type_, Object):
        returned = f" | {result_annotation(type_, prefix)}" if type_ in results else ""
        return prefix + params_class_name(type_) + returned
    return "str | int" if type_ == PORT else result_annotation(type_, prefix)


def quoted(text: str) -> str:
    """A string literal, with the quotes that ruff's formatter would choose."""
    return repr(text) if text.count('"') > text.count("'") else json.dumps(text)


def wrap(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def bracketed(opening: str, items: list[str], closing: str, indent: str = "") -> list[str]:
    """On one line if it fits, else an item a line."""
    line = f"{indent}{opening}{', '.join(items)}{closing}"
    if len(line) <= WIDTH:
        return [line]
    return [indent + opening, *(f"{indent}    {item}," for item in items), indent + closing]


def used_names(code: list[str]) -> set[str]:
    return {node.id for node in ast.walk(ast.parse("\n".join(code))) if isinstance(node, ast.Name)}


def typing_import(code: list[str], *names: str) -> list[str]:
    """Imports those of the names that the code uses."""
    needed = sorted(used_names(code).intersection(names))
    return [f"from typing import {', '.join(needed)}", ""] if needed else []
