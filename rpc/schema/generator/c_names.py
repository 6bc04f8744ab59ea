"""How the schema's names and types are spelt in C."""

from .model import JSON, PORT, STRING, UUID, Enum, Field, List, Method, Object, Type

BANNER = "/* Generated from rpc/schema by generate.py. Do not edit. */"

SCALARS = {
    "bool": "bool",
    "string": "const char *",
    "port": "const char *",
    "uuid": "struct uuid",
    "json": "void *",
    "string_map": "struct api_string_map",
    "u8": "uint8_t",
    "u16": "uint16_t",
    "u32": "uint32_t",
    "u64": "uint64_t",
    "i32": "int32_t",
    "i64": "int64_t",
}
# Keywords, and the lower-case macros of the compiler and the C library.
TAKEN = """
    asm auto bool break case char const continue default do double else enum errno extern false
    float for goto if inline int linux long register restrict return short signed sizeof static
    stderr stdin stdout struct switch true typedef typeof union unix unsigned void volatile while
"""


def c_type(type_: Type) -> str:
    if isinstance(type_, Enum):
        return f"enum api_{type_.name}"
    if isinstance(type_, List | Object):
        return f"struct api_{type_.name}"
    return SCALARS[type_.name]


def declare(type_: Type, declarator: str) -> str:
    spelt = c_type(type_)
    return f"{spelt}{'' if spelt.endswith('*') else ' '}{declarator}"


def member(owner: Object, field: Field) -> str:
    name = field.name.lower()
    flags = (presence_flag(sibling) for sibling in owner.used_fields)
    return f"{name}_" if name in TAKEN.split() or name in flags else name


def presence_flag(field: Field) -> str | None:
    """Pointers and UUIDs need none: they are absent when zero."""
    if field.may_be_absent and field.type not in (STRING, PORT, UUID, JSON):
        return f"has_{field.name.lower()}"
    return None


def enumerator(enum: Enum, value: str) -> str:
    return f"API_{enum.name}_{value}".upper()


def method_id(method: Method) -> str:
    return f"API_METHOD_{method.name.upper()}"
