"""The program's entry point."""

import contextlib
import os
import signal
import sys

from ..errors import BasaltError
from . import dispatch
from .options import global_parser
from .output import report, warn
from .session import Session
from .usage import HelpShown

OPTIONAL_LIBRARIES = {"cheroot", "prometheus_client", "requests", "rich", "yaml"}


def main(argv: list[str] | None = None) -> int:
    try:
        status = _run_and_report(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has gone, as head does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status


def _run_and_report(argv: list[str]) -> int:
    try:
        with contextlib.closing(Session(global_parser().parse(argv))) as session:
            return _run(session)
    except HelpShown:
        return 0
    except BasaltError as error:
        return report(error)
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in OPTIONAL_LIBRARIES:
            raise
        package = f"python3-{library.replace('_', '-')}"
        warn(
            f"error: this needs the Python module {library}; run pip install on the client's wheel "
            f"with [all], apt install {package}, or ./dev build in a checkout"
        )
        return 1


def _run(session: Session) -> int:
    options = session.options
    if options.command:
        if options.server:
            global_parser().error("--server reads its commands from standard input")
        dispatch.run(session, options.command)
        return 0
    from . import script  # most calls need not load it

    if options.server:
        return script.serve(session)
    if sys.stdin.isatty():
        global_parser().print_help()
        return 1
    return script.run_as_batch(session) if options.batch_mode else script.run_in_turn(session)
