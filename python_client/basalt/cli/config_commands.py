"""save_config, load_config, and their forms for one section."""

import argparse
import posixpath
from typing import Any

from ..declared import spdk_ports
from ..declared.entries import FOREIGN_TUNING, Entry
from ..declared.errors import ConfigError
from ..declared.kinds import chap
from ..errors import RpcError
from ..keys import named_by
from ..wording import counted, hint
from . import config_file, values
from .display import printable
from .options import CONFIG_COMMANDS
from .output import print_json, print_request, warn
from .session import Session
from .usage import Parser, subcommand_parser

START = "framework_start_init"


def run(session: Session, name: str, words: list[str]) -> None:
    {
        "save_config": save_config,
        "load_config": load_config,
        "save_subsystem_config": save_subsystem_config,
        "load_subsystem_config": load_subsystem_config,
    }[name](session, words)


def save_config(session: Session, words: list[str]) -> None:
    parser = _saving_parser("save_config", "> basalt.json")
    parser.add_argument(
        "-s",
        "--subsystems",
        metavar="A,B,...",
        type=values.comma_list,
        help="Save only these sections and those that they depend on.",
    )
    given = parser.parse(words)
    if session.options.dry_run:
        print_request({"method": "framework_get_subsystems", "params": {}})
        return
    listed = session.call("framework_get_subsystems")
    needs = {section["subsystem"]: section["depends_on"] for section in listed}
    wanted = _with_dependencies(given.subsystems or list(needs), needs)
    sections = [_saved_section(session, name) for name in needs if name in wanted]
    print_json({"subsystems": sections}, given.indent)
    for name in _absent_keys(sections):
        warn(
            f'note: key "{printable(name)}" is named but has been removed, so this cannot be '
            "loaded until a key of that name is added"
        )
    if files := [file for call in _calls(sections) for file in chap.daemons_files(call["params"])]:
        warn(
            f"note: this names {counted(len(files), 'CHAP secret')} that the daemon wrote to "
            f"{printable(posixpath.dirname(files[0]))}, and removes with the user; copy that too"
        )


def _calls(sections: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"params": {}} | call for section in sections for call in section["config"] or []]


def _absent_keys(sections: list[dict[str, Any]]) -> list[str]:
    calls = _calls(sections)
    named = {name for call in calls for name in named_by(call["params"]).values()}
    added = {call["params"]["name"] for call in calls if call["method"] == "keyring_file_add_key"}
    return sorted(named - added)


def save_subsystem_config(session: Session, words: list[str]) -> None:
    parser = _saving_parser("save_subsystem_config", "-n bdev > bdev.json")
    parser.add_argument("-n", "--name", required=True, help="The section to save.")
    given = parser.parse(words)
    if session.options.dry_run:
        print_request({"method": "framework_get_config", "params": {"name": given.name}})
        return
    print_json(_saved_section(session, given.name), given.indent)


def load_config(session: Session, words: list[str]) -> None:
    parser = _loading_parser("load_config", "-j basalt.json")
    parser.add_argument(
        "-i",
        "--include-aliases",
        action="store_true",
        help="Unused: old spellings are always accepted.",
    )
    entries = config_file.whole_config(_source(session, parser, words))
    _load(session, [entry for entry in entries if entry.method != START], start=True)


def load_subsystem_config(session: Session, words: list[str]) -> None:
    parser = _loading_parser("load_subsystem_config", "-j bdev.json")
    _load(session, config_file.one_section(_source(session, parser, words)), start=False)


def _saving_parser(name: str, example: str) -> Parser:
    parser = subcommand_parser(name, CONFIG_COMMANDS[name], f"{name} {example}")
    parser.add_argument(
        "-i",
        "--indent",
        type=values.integer,
        default=2,
        help="Spaces for each level; below 0, print one line. Default: 2.",
    )
    parser.add_argument(
        "--with-batches",
        action=argparse.BooleanOptionalAction,
        help="Unused: the calls are always a flat list.",
    )
    return parser


def _saved_section(session: Session, name: str) -> dict[str, Any]:
    return {"subsystem": name, "config": session.call("framework_get_config", {"name": name})}


def _with_dependencies(names: list[str], needs: dict[str, list[str]]) -> set[str]:
    found = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in needs:
            raise ConfigError(
                f'there is no section "{name}"{hint(name, needs)}; choose from {", ".join(needs)}'
            )
        found.add(name)
        pending += [other for other in needs[name] if other in needs and other not in found]
    return found


def _loading_parser(name: str, example: str) -> Parser:
    parser = subcommand_parser(name, CONFIG_COMMANDS[name], f"{name} {example}")
    parser.add_argument(
        "-j",
        "--json-conf",
        metavar="FILE",
        help="A file, or the JSON itself. Default: standard input.",
    )
    return parser


def _source(session: Session, parser: Parser, words: list[str]) -> str | None:
    source: str | None = parser.parse(words).json_conf
    if source is None and session.runs_script:
        parser.error("standard input holds the commands, so name the configuration with -j")
    return source


def _load(session: Session, entries: list[Entry], *, start: bool) -> None:
    if session.options.dry_run:
        for entry in entries:
            print_request({"method": entry.method, "params": entry.params or {}})
        return
    known = _methods(session, current=False)
    foreign = {entry.method for entry in entries} & FOREIGN_TUNING - known
    if foreign:
        warn(f"skipped the tuning of parts that only SPDK has: {', '.join(sorted(foreign))}")
    for warning in spdk_ports.warnings(entries):
        warn(f"note: {printable(warning)}")
    entries = [entry for entry in entries if entry.method not in foreign]
    for where, method, _ in entries:
        if method not in known:
            raise ConfigError(
                f'{where}: the daemon has no method "{method}"{hint(method, known)}; '
                "nothing was loaded"
            )
    allowed = _methods(session, current=True)
    waiting = START in allowed and allowed != known
    remaining = _make_calls(session, entries, allowed)
    if waiting and start:
        session.call(START)
        remaining = _make_calls(session, remaining, _methods(session, current=True))
    if remaining:
        when = "after" if waiting and not start else "before"
        names = ", ".join(dict.fromkeys(entry.method for entry in remaining))
        warn(f"skipped the calls that the daemon takes only {when} {START}: {names}")


def _methods(session: Session, *, current: bool) -> set[str]:
    return set(session.call("rpc_get_methods", {"current": current, "include_aliases": True}))


def _make_calls(session: Session, entries: list[Entry], allowed: set[str]) -> list[Entry]:
    """Returns the entries that are not allowed now."""
    for where, method, params in entries:
        try:
            if method in allowed:
                session.call(method, params)
        except RpcError:
            warn(f"{where}: {method} failed, so loading stopped; the calls already made stand")
            raise
    return [entry for entry in entries if entry.method not in allowed]
