"""The sentences about a parameter that docstrings and --help share."""

import json

from .model import Field

UNUSED = "Unused: accepted for SPDK's clients, and has no effect."


def _meaning(field: Field) -> str:
    if field.unused:
        return f"{field.help} {UNUSED}".strip()
    if field.must_be_off:
        return f"{field.help} Must be off: {field.must_be_off}.".strip()
    return field.help


def meaning_and_default(field: Field) -> str:
    default = "" if field.default is None else f" Default: {json.dumps(field.default)}."
    return _meaning(field) + default
