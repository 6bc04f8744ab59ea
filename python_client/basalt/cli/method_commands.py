"""The subcommands that make one call: from typed words to its parameters."""

import functools
from typing import Any, NamedTuple

from . import table, values
from .usage import Parser, subcommand_parser

METAVARS = {
    "strings": "A,B,...",
    "integers": "N,N,...",
    "members": "A,B,...",
    "json": "JSON",
    "pairs": "KEY=VALUE",
}


class Call(NamedTuple):
    method: str
    params: dict[str, Any]
    output: table.Output


def parse(command: table.Command, words: list[str]) -> Call:
    parser = _parser(command["name"])
    given = vars(parser.parse(words))
    params: dict[str, Any] = {}
    for argument in command["arguments"]:
        *parents, name = argument["path"]
        value = given[".".join(argument["path"])]
        if value is None:
            continue
        if argument["kind"] == "total_size":
            block_size = given[".".join([*parents, "block_size"])]
            if block_size <= 0:
                parser.error(f"argument block_size: {block_size} is too small; try 512 or 4096")
            value //= block_size
        elif argument["kind"] == "pairs":
            value = dict(value)
        holder = params
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = value
    return Call(command["name"], params, command["output"])


@functools.cache
def _parser(name: str) -> Parser:
    command = table.commands()[name]
    parser = subcommand_parser(name, command["help"], command["example"])
    for argument in command["arguments"]:
        (_add_switch if argument["kind"] == "bool" else _add_value)(parser, argument)
    return parser


def _help(argument: table.Argument) -> str:
    choices = ", ".join(argument["choices"])
    if argument["kind"] == "members":
        choices = f" Any of {choices}; or all."
    elif choices:
        choices = f" One of {choices}."
    return (argument["help"] + choices).replace("%", "%%")


def _add_value(parser: Parser, argument: table.Argument) -> None:
    dest = ".".join(argument["path"])
    convert = functools.partial(values.convert, argument)
    if argument["flags"]:
        parser.add_argument(
            *argument["flags"],
            dest=dest,
            action="append" if argument["kind"] == "pairs" else "store",
            type=convert,
            required=argument["required"],
            metavar=METAVARS.get(argument["kind"], argument["label"].upper()),
            help=_help(argument),
        )
    else:
        parser.add_argument(
            dest,
            type=convert,
            nargs=None if argument["required"] else "?",
            metavar=argument["label"],
            help=_help(argument),
        )


def _add_switch(parser: Parser, argument: table.Argument) -> None:
    dest = ".".join(argument["path"])
    on, off = argument["flags"], argument["off_flags"]
    add = parser.add_argument
    if on and off:
        add = parser.add_mutually_exclusive_group(required=argument["required"]).add_argument
    if on:
        add(*on, dest=dest, action="store_const", const=True, help=_help(argument))
    if off:
        text = f"The opposite of {on[0]}." if on else f"Turns this off: {_help(argument)}"
        add(*off, dest=dest, action="store_const", const=False, help=text)
