"""Writes api/api.h and api/api.c: plain structs, which know nothing of JSON."""

from collections.abc import Iterator

from .c_names import BANNER, c_type, declare, enumerator, member, method_id, presence_flag
from .model import Enum, List, Method, Object, types_of

STRING_MAP = """\
struct api_string_pair {
	const char *key;
	const char *value;
};

struct api_string_map {
	struct api_string_pair *items;
	size_t count;
};
"""
SINK = """\
/* An object describes itself by emitting the calls that would recreate it. */
struct api_sink {
	void (*emit)(struct api_sink *sink, enum api_method method, const void *params);
	bool for_state; /* the calls are for this daemon's next start */
};
"""


def header(methods: list[Method]) -> Iterator[str]:
    yield from (BANNER, "#pragma once", "", '#include "core/uuid.h"', "", STRING_MAP)
    for type_ in types_of(methods, used_only=True):
        if isinstance(type_, Enum):
            yield f"{c_type(type_)} {{"
            yield from (f"\t{enumerator(type_, value)}," for value in type_.values)
            yield from ("};", "", f"{_name_function(type_)};", "")
        elif isinstance(type_, List):
            yield f"{c_type(type_)} {{"
            yield from (f"\t{declare(type_.item, '*items')};", "\tsize_t count;", "};", "")
        elif isinstance(type_, Object) and type_.used_fields:
            yield from _struct(type_)
    yield "enum api_method {"
    yield from (f"\t{method_id(method)}," for method in methods)
    yield from ("\tAPI_METHOD_COUNT", "};", "", SINK)
    for method in methods:
        if method.params.used_fields:
            params = f"const {c_type(method.params)} *params"
            yield f"static inline void api_emit_{method.name}(struct api_sink *sink, {params})"
            yield from ("{", f"\tsink->emit(sink, {method_id(method)}, params);", "}", "")


def source(methods: list[Method]) -> Iterator[str]:
    yield from (BANNER, '#include "api/api.h"')
    for type_ in types_of(methods, used_only=True):
        if isinstance(type_, Enum):
            names = ", ".join(f'"{value}"' for value in type_.values)
            yield from ("", _name_function(type_), "{")
            yield f"\tstatic const char *const names[] = {{{names}}};"
            yield from ("", "\tassert((size_t)value < ARRAY_SIZE(names));")
            yield from ("\treturn names[value];", "}")


def _name_function(enum: Enum) -> str:
    return f"const char *api_{enum.name}_name({c_type(enum)} value)"


def _struct(type_: Object) -> Iterator[str]:
    yield f"{c_type(type_)} {{"
    for field in type_.used_fields:
        if flag := presence_flag(field):
            yield f"\tbool {flag};"
        comment = f" /* {field.help} */" if field.help else ""
        yield f"\t{declare(field.type, member(type_, field))};{comment}"
    yield from ("};", "")
