"""The reference page, docs/rpc.md."""

import json
from collections.abc import Iterator
from pathlib import Path

from .cli_model import Argument, arguments, example_line
from .model import (
    BUILT_IN,
    STRING_MAP,
    Enum,
    Field,
    Integer,
    List,
    Method,
    Object,
    Type,
    by_source,
    types_within,
)

INTRODUCTION = Path(__file__).with_name("reference_intro.md")
BANNER = "<!-- Generated from rpc/schema by generate.py. Do not edit. -->"


def page(methods: list[Method]) -> list[str]:
    groups = by_source(methods).values()
    lines = [BANNER, *INTRODUCTION.read_text(encoding="utf-8").splitlines(), ""]
    links = [[g[0].chapter, ", ".join(f"[{m.name}](#{m.name})" for m in g)] for g in groups]
    lines += _table(["Chapter", "Methods"], links)
    for group in groups:
        lines += [f"## {group[0].chapter}", ""]
        for method in group:
            lines += _method(method)
    return [*lines, *_objects(methods)]


def _table(heading: list[str], rows: list[list[str]]) -> list[str]:
    cells = (heading, ["---"] * len(heading), *rows)
    return [*("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in cells), ""]


def _code(*names: str) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _method(method: Method) -> list[str]:
    sends = f" sends `{json.dumps(method.example)}`" if method.example else ""
    example = f"Example: `rpc.py {example_line(method)}`{sends}"
    lines = [f"### {method.name}", " ".join(_summary(method)) + "<br>", example, ""]
    if rows := _parameter_rows(method):
        lines += _table(["Parameter", "Command line", "Type", "Default", "Meaning"], rows)
    return lines


def _summary(method: Method) -> Iterator[str]:
    yield method.help
    if method.aliases:
        yield f"Alias: {_code(*method.aliases)}."
    if method.before_init:
        yield "May be called before `framework_start_init`."
    yield f"Result: {_type(method.result) if method.result else '`true`'}."
    if method.returns:
        yield method.returns
    if method.error:
        phrase = f' and begins "{method.error.phrase}"' if method.error.phrase else ""
        yield f"An error has the code {method.error.code}{phrase}."


def _parameter_rows(method: Method) -> list[list[str]]:
    """Those that Basalt does not act on share a row for each reason."""
    rows = []
    set_aside: dict[str, list[Argument]] = {}
    for index, argument in enumerate(arguments(method), 1):
        field = argument.field
        if field.must_be_off:
            set_aside.setdefault(f"**Must be off**: {field.must_be_off}.", []).append(argument)
        elif field.unused:
            set_aside.setdefault("**Unused.**", []).append(argument)
        else:
            default = "" if field.default is None else _code(json.dumps(field.default))
            default = "required" if argument.required else default
            typed = _typed_as(argument, index)
            rows.append([_names(argument), typed, _type(field.type), default, field.help])
    for reason, group in set_aside.items():
        flags = "<br>".join(_flags(argument) for argument in group)
        types = "<br>".join(_type(argument.field.type, linked=False) for argument in group)
        rows.append(["<br>".join(map(_names, group)), flags, types, "", reason])
    return rows


def _names(argument: Argument) -> str:
    aliases = f" (or {_code(*argument.field.aliases)})" if argument.field.aliases else ""
    return _code(".".join(argument.path)) + aliases


def _typed_as(argument: Argument, position: int) -> str:
    where = f"argument {position}" if argument.positional else _flags(argument)
    return f"{where}, in MiB" if argument.kind == "total_size" else where


def _flags(argument: Argument) -> str:
    off = f"false: {_code(*argument.off_flags)}" if argument.off_flags else ""
    return ", ".join(filter(None, (_code(*argument.flags), off)))


def _type(type_: Type, *, linked: bool = True) -> str:
    if isinstance(type_, List):
        return f"list of {_type(type_.item, linked=linked)}"
    if isinstance(type_, Enum):
        return f"one of {_code(*type_.values)}"
    if isinstance(type_, Object):
        if linked:
            return f"[{type_.name}](#object-{type_.name})"
        return f"object of {_code(*(field.name for field in type_.fields))}"
    if isinstance(type_, Integer) and type_ != BUILT_IN[type_.name]:
        return f"{type_.name}, {type_.minimum:,} to {type_.maximum:,}"
    return "object of strings" if type_ == STRING_MAP else type_.name


def _objects(methods: list[Method]) -> list[str]:
    results = [method.result for method in methods]
    # A parameter that is an object is spelt out in its method's table, unless it is typed whole.
    whole = [a.field.type for method in methods for a in arguments(method) if a.field.used]
    found = types_within([*results, *whole], used_only=True)
    rows = [
        [f'<a id="object-{type_.name}"></a>{type_.name}', _members(type_)]
        for type_ in sorted(found, key=lambda type_: type_.name)
        if isinstance(type_, Object)
    ]
    note = "A member marked `?` may be absent."
    return ["## Objects", "", note, "", *_table(["Object", "Members"], rows)]


def _members(type_: Object) -> str:
    return "<br>".join(map(_member, type_.used_fields))


def _member(field: Field) -> str:
    name = field.name + ("?" if field.may_be_absent else "")
    return f"`{name}` ({_type(field.type)}) {field.help}".strip()
