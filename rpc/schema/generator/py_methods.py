"""The package basalt.methods: a typed keyword method for each RPC."""

from .model import Method, Type, by_source
from .py_names import (
    BANNER,
    WIDTH,
    argument_name,
    bracketed,
    class_name,
    param_annotation,
    quoted,
    result_annotation,
    typing_import,
    used_names,
    wrap,
)
from .py_types import result_types
from .wording import meaning_and_default

BODY = " " * 8


def modules(methods: list[Method]) -> dict[str, list[str]]:
    results = set(result_types(methods))
    groups = by_source(methods)
    classes = {source: f"{class_name(source)}Methods" for source in groups}
    files = {}
    for source, group in groups.items():
        body = [f"class {classes[source]}(Connection):", f'    """{group[0].chapter}."""']
        for method in group:
            body += ["", *_signature(method, results), *_docstring(method), *_call(method)]
        files[f"{source}.py"] = [
            BANNER,
            *typing_import(body, "Any"),
            *(["from .. import types"] if "types" in used_names(body) else []),
            "from ..connection import Connection",
            "",
            "",
            *body,
        ]
    files["__init__.py"] = [
        BANNER,
        *(f"from .{source} import {name}" for source, name in classes.items()),
        "",
        "",
        *bracketed("class Methods(", list(classes.values()), "):"),
        '    """Every RPC."""',
    ]
    return files


def _returned(method: Method) -> str:
    return result_annotation(method.result, "types.") if method.result else "bool"


def _signature(method: Method, results: set[Type]) -> list[str]:
    arguments = [
        f"{argument_name(field)}: {param_annotation(field.type, results, 'types.')}"
        + ("" if field.required else " | None = None")
        for field in method.params.fields
    ]
    return bracketed(
        f"def {method.name}(",
        ["self", "*", *arguments] if arguments else ["self"],
        f") -> {_returned(method)}:",
        "    ",
    )


def _docstring(method: Method) -> list[str]:
    lines = wrap(_escaped(method.help), f'{BODY}"""', BODY)
    if method.params.fields:
        lines += ["", f"{BODY}Args:"]
    for field in method.params.fields:
        text = f"{argument_name(field)}: {meaning_and_default(field)}"
        lines += wrap(_escaped(text), f"{BODY}    ", f"{BODY}        ")
    if method.returns:
        lines += ["", f"{BODY}Returns:", *wrap(_escaped(method.returns), *[f"{BODY}    "] * 2)]
    if len(lines) == 1 and len(lines[0]) + 3 <= WIDTH:
        return [f'{lines[0]}"""']
    return [*lines, f'{BODY}"""']


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\")


def _call(method: Method) -> list[str]:
    opening = f"result: {_returned(method)} = self._call_with("
    return [
        *bracketed(opening, [quoted(method.name), "locals()"], ")", BODY),
        f"{BODY}return result",
    ]
