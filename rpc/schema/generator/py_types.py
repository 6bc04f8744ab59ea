"""The package basalt.types: a TypedDict for each object and a Literal for each enum."""

import keyword
from collections.abc import Iterator

from .model import Enum, Field, Method, Object, Type, by_source, types_within
from .py_names import (
    BANNER,
    bracketed,
    class_name,
    param_annotation,
    params_class_name,
    quoted,
    result_annotation,
    typing_import,
    used_names,
    wrap,
)


def result_types(methods: list[Method]) -> list[Type]:
    return list(types_within((method.result for method in methods), used_only=True))


def modules(methods: list[Method]) -> dict[str, list[str]]:
    """A type lives with the first file that needs it, so imports cannot form a cycle."""
    results = set(result_types(methods))
    homes: dict[str, list[str]] = {}
    files = {}
    for source, group in by_source(methods).items():
        placed = {name for names in homes.values() for name in names}
        own = {name: code for name, code in _definitions(group, results) if name not in placed}
        if not own:
            continue
        body = [line for code in own.values() for line in ("", "", *code)][2:]
        head = typing_import(body, "Any", "Literal", "NotRequired", "TypedDict")
        if borrowed := _imports(homes, used_names(body)):
            head += [*borrowed, ""]
        gap = [""] if body[0].startswith("class ") else []
        files[f"{source}.py"] = [BANNER, *head, *gap, *body]
        homes[source] = list(own)
    names = {name for names in homes.values() for name in names}
    files["__init__.py"] = [
        BANNER,
        '"""The shapes of results, and of the objects that methods take (named ...Params)."""',
        "",
        *_imports(homes, names),
        "",
        *bracketed("__all__ = [", [quoted(name) for name in sorted(names)], "]"),
    ]
    return files


def _imports(homes: dict[str, list[str]], wanted: set[str]) -> list[str]:
    lines = []
    for source, names in homes.items():
        if found := sorted(wanted.intersection(names), key=str.lower):
            wrapped = bracketed(f"from .{source} import (", found, ")")
            lines += wrapped if wrapped[1:] else [f"from .{source} import {', '.join(found)}"]
    return lines


def _definitions(methods: list[Method], results: set[Type]) -> Iterator[tuple[str, list[str]]]:
    taken = set(types_within(field.type for method in methods for field in method.params.fields))
    for type_ in types_within(root for m in methods for root in (m.params, m.result)):
        name = class_name(type_.name)
        if isinstance(type_, Enum):
            yield name, bracketed(f"{name} = Literal[", list(map(quoted, type_.values)), "]")
        if isinstance(type_, Object) and type_ in results:
            members = [
                (field, result_annotation(field.type), field.may_be_absent)
                for field in type_.used_fields
            ]
            yield name, _typed_dict(name, members)
        if isinstance(type_, Object) and type_ in taken:
            members = [
                (field, param_annotation(field.type, results), not field.required)
                for field in type_.fields
            ]
            yield params_class_name(type_), _typed_dict(params_class_name(type_), members)


def _typed_dict(name: str, members: list[tuple[Field, str, bool]]) -> list[str]:
    typed = [(field, f"NotRequired[{text}]" if absent else text) for field, text, absent in members]
    if any(keyword.iskeyword(field.name) for field, _ in typed):
        entries = [f"        {quoted(field.name)}: {text}," for field, text in typed]
        return [f"{name} = TypedDict(", f"    {quoted(name)},", "    {", *entries, "    },", ")"]
    lines = []
    for field, text in typed:
        lines += [*wrap(field.help, "    # ", "    # "), f"    {field.name}: {text}"]
    return [f"class {name}(TypedDict):", *(lines or ["    pass"])]
