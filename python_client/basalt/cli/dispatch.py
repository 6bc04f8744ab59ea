"""Runs one subcommand."""

import importlib

from ..wording import hint
from . import method_commands, table
from .options import CONFIG_COMMANDS, OWN_COMMANDS
from .output import print_request, print_result
from .session import Session
from .usage import PROGRAM, UsageError


def parse_call(words: list[str]) -> method_commands.Call:
    name, *arguments = words
    commands = table.commands()
    if name not in commands:
        nearest = hint(name, [*commands, *OWN_COMMANDS])
        raise UsageError(f'there is no command "{name}"{nearest}; {PROGRAM} -h lists them')
    return method_commands.parse(commands[name], arguments)


def run(session: Session, words: list[str]) -> None:
    if words[0] in CONFIG_COMMANDS:
        from . import config_commands  # most calls need not load it

        config_commands.run(session, words[0], words[1:])
        return
    if words[0] in OWN_COMMANDS:
        module = "import_" if words[0] == "import" else words[0]
        importlib.import_module(f".{module}", __package__).run(session, words[1:])
        return
    method, params, output = parse_call(words)
    if session.options.dry_run:
        print_request({"method": method, "params": params})
    else:
        print_result(session.call(method, params), output)
