"""Runs commands from standard input, one a line."""

import argparse
import contextlib
import io
import re
import shlex
import sys
from collections.abc import Iterator

from ..errors import BasaltError, RpcError
from ..urls import hide_passwords
from . import dispatch
from .method_commands import Call
from .options import OWN_COMMANDS, global_parser
from .output import print_request, print_result, report
from .session import Session
from .usage import HelpShown, UsageError

# A CHAP secret may follow any spelling of its flag, so all that follows the tag is hidden.
SECRET_ARGUMENTS = re.compile(r"(iscsi_(?:create_auth_group|auth_group_\w+_secret)(?: +\d+)?) .*")


def run_in_turn(session: Session) -> int:
    """Stops at the first failure."""
    outer = session.options
    history: list[str] = []
    for where, line in _lines():
        history.append(SECRET_ARGUMENTS.sub(r"\1 ***", hide_passwords(line)))
        try:
            _run_line(session, outer, line)
        except BasaltError as error:
            if isinstance(error, RpcError):
                print("Exception:", *history[:-1], f"{history[-1]} <<<", sep="\n")
            return report(error, where)
        sys.stdout.flush()
    return 0


def serve(session: Session) -> int:
    """The daemon may be restarted between lines, so each has its own connection."""
    outer = session.options
    for where, line in _lines():
        failed = False
        try:
            _run_line(session, outer, line)
        except BasaltError as error:
            report(error, where)
            failed = True
        session.close()
        print(f"**STATUS={int(failed)}", flush=True)
    return 0


def run_as_batch(session: Session) -> int:
    """Sends nothing unless every line is well formed."""
    calls = []
    for where, line in _lines():
        try:
            if words := _split(line):
                calls.append(_batch_call(words))
        except UsageError as error:
            return report(error, where)
    if not calls:
        return 0
    if session.options.dry_run:
        print_request([{"method": call.method, "params": call.params} for call in calls])
        return 0
    status = 0
    outcomes = session.batch([(call.method, call.params or None) for call in calls])
    for call, outcome in zip(calls, outcomes, strict=True):
        if isinstance(outcome, RpcError):
            status = report(outcome)
        else:
            print_result(outcome, call.output)
    return status


def _batch_call(words: list[str]) -> Call:
    if words[0] in OWN_COMMANDS or words[0].startswith("-"):
        raise UsageError(f"{words[0]} cannot be part of a batch; run this line without -b")
    return dispatch.parse_call(words)


def _lines() -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after the prefix for a message about it."""
    for number, raw in enumerate(sys.stdin.buffer, 1):
        if line := raw.decode("utf-8-sig", "surrogateescape").strip():
            yield f"<stdin>:{number}: ", line


def _split(line: str) -> list[str]:
    # shlex's own comments would also start at a # inside a word, such as a file's name.
    stream = io.StringIO(line)
    lexer = shlex.shlex(stream, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    words = []
    try:
        while not line[stream.tell() :].lstrip().startswith("#"):
            if (word := lexer.get_token()) is None:
                break
            words.append(word)
    except ValueError as error:
        raise UsageError(str(error).lower()) from None
    return words


def _run_line(session: Session, outer: argparse.Namespace, line: str) -> None:
    if not (words := _split(line)):
        return
    with contextlib.suppress(HelpShown):
        session.options = global_parser().parse(words, outer)
        if not session.options.command:
            raise UsageError("the line has options but no command")
        dispatch.run(session, session.options.command)
