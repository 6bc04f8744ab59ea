"""apply, which brings the daemon to a configuration."""

import dataclasses

from .. import declared
from ..wording import counted
from . import config_file
from .display import printable
from .options import DECLARING_COMMANDS
from .output import warn
from .session import Session
from .usage import subcommand_parser


def run(session: Session, words: list[str]) -> None:
    parser = subcommand_parser("apply", DECLARING_COMMANDS["apply"], "apply basalt.yaml --dry-run")
    parser.add_argument(
        "file", help="What save_config prints, or the same in YAML; - for standard input."
    )
    parser.add_argument("--dry-run", action="store_true", help="Only show the difference.")
    parser.add_argument(
        "--prune",
        action="store_true",
        help="Also remove what the file leaves out, even if hosts are using it. "
        "Stored data is never destroyed.",
    )
    parser.add_argument(
        "--reread-keys",
        action="store_true",
        help="Have the daemon read each declared key from its file again.",
    )
    given = parser.parse(words)
    entries = declared.read_entries(*config_file.named_file(session, parser, given.file))
    scope = declared.PRUNING if given.prune else declared.ADDING
    scope = dataclasses.replace(scope, rereads=given.reread_keys)
    plan = declared.make_plan(declared.Snapshot(session), entries, scope)
    for change in plan.changes:
        print(printable(str(change)))
    for note in plan.notes:
        warn(f"note: {printable(note)}")
    declared.insist_on_sound(plan)
    count = counted(len(plan.changes), "change")
    if not plan.changes:
        print("No changes.")
    elif given.dry_run or session.options.dry_run:
        print(f"{count} to make; this was a dry run.")
    else:
        outcome = declared.carry_out(session, plan)
        for note in outcome.notes:
            warn(f"note: {printable(note)}")
        print(f"Made {counted(len(plan.changes) - len(outcome.needless), 'change')}.")
