"""doctor, which looks at this machine and at the daemon if one runs."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from .. import sockets, urls
from ..errors import BasaltError
from ..wording import counted
from . import access_checks, iscsi_checks
from .display import printable
from .machine import Machine
from .machine_checks import CHECKS, Finding, Level
from .options import HOST_COMMANDS
from .session import Session
from .usage import subcommand_parser


def run(session: Session, words: list[str]) -> None:
    parser = subcommand_parser("doctor", HOST_COMMANDS["doctor"], "doctor")
    parser.add_argument(
        "--root",
        metavar="FOLDER",
        type=Path,
        default=Path("/"),
        help="Where the machine's proc and sys are, such as /host in a container. Default: /.",
    )
    root = parser.parse(words).root
    machine = Machine(root)
    if not (machine.has("proc/sys") and machine.has("sys/kernel")):
        raise BasaltError(f"proc and sys are not mounted in {root}; name their folder with --root")
    problems = 0
    for title, findings in _chapters(session, machine):
        print(title)
        for level, fact, cure in findings:
            print(printable(f"  {level.value:8} {fact}"))
            if cure:
                print(printable(f"  {'':8} -> {cure}"))
            problems += level is Level.PROBLEM
    if problems:
        raise BasaltError(f"found {counted(problems, 'problem')}; the line below each has its cure")


def _chapters(session: Session, machine: Machine) -> Iterator[tuple[str, Iterable[Finding]]]:
    yield from ((title, check(machine)) for title, check in CHECKS.items())
    places = sockets.candidates(session.options.socket)
    is_remote = urls.is_url(places[0])
    is_expected = is_remote or session.options.socket or any(map(os.path.exists, places))
    if is_expected and not session.options.dry_run:
        root = None if is_remote else machine.root
        yield "Access", access_checks.findings(session, root)
        if findings := iscsi_checks.findings(session, root):
            yield "iSCSI", findings
