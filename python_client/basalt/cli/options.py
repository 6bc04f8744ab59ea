"""The options that come before the subcommand."""

import argparse
import functools

from . import table, values
from .usage import PROGRAM, Parser

CONFIG_COMMANDS = {
    "save_config": "Print the daemon's configuration.",
    "load_config": "Make the calls of a saved configuration.",
    "save_subsystem_config": "Print one section of the daemon's configuration.",
    "load_subsystem_config": "Make the calls of one saved section.",
}
DECLARING_COMMANDS = {
    "apply": "Make only the changes that bring the daemon to a configuration in JSON or YAML.",
    "import": "Print the configuration for a kernel target's JSON, or SPDK's JSON or INI file.",
}
WATCHING_COMMANDS = {
    "status": "Draw the subsystems and their hosts, the stores, and what is missing.",
    "iostat": "Print the I/O rates of devices and hosts, and the load of each reactor.",
    "top": "Show the busiest devices and hosts, and the load of each reactor, as they change.",
}
HOST_COMMANDS = {
    "doctor": "Check this machine's settings and the daemon's keys, and say what to change.",
    "gateway": "Serve JSON-RPC and Prometheus metrics over HTTP or HTTPS.",
    "gen_nvme": "Print a configuration that attaches the NVMe controllers bound for user space.",
}
# The commands that are not one method's call.
OWN_CHAPTERS = {
    "Saving and loading": CONFIG_COMMANDS | DECLARING_COMMANDS,
    "Watching": WATCHING_COMMANDS,
    "This machine": HOST_COMMANDS,
}
OWN_COMMANDS = {name: text for chapter in OWN_CHAPTERS.values() for name, text in chapter.items()}


class GlobalParser(Parser):
    def format_help(self) -> str:
        chapters = {
            chapter["title"]: {command["name"]: command["help"] for command in chapter["commands"]}
            for chapter in table.chapters()
        } | OWN_CHAPTERS
        width = max(len(name) for commands in chapters.values() for name in commands)
        text = super().format_help()
        for title, commands in chapters.items():
            text += f"\n{title}:\n"
            for name, summary in commands.items():
                text += f"  {name:{width}}  {summary.partition('. ')[0].rstrip('.')}\n"
        return text


@functools.cache
def global_parser() -> Parser:
    parser = GlobalParser(
        prog=PROGRAM,
        usage="%(prog)s [options] COMMAND [arguments]",
        description="Control the Basalt storage daemon. COMMAND -h describes a command. "
        "With no command, commands are read from standard input, one a line.",
        # Abbreviations would be matched against the subcommand's flags too.
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "-s",
        dest="socket",
        help="The daemon's socket, or its gateway's http:// or https:// URL. "
        "Default: $BASALT_SOCKET, else this user's socket, else the service's.",
    )
    add(
        "--credentials",
        dest="credentials_file",
        metavar="FILE",
        help="The gateway's user:password, which ps would show in a URL. "
        "Default: $BASALT_CREDENTIALS_FILE.",
    )
    add(
        "--ca-file",
        metavar="FILE",
        help="The certificate that vouches for the gateway's. Default: $BASALT_CA_FILE.",
    )
    add(
        "-t",
        dest="timeout",
        metavar="SECONDS",
        type=values.seconds,
        default=60.0,
        help="How long to wait for each reply, or for a long operation to advance. Default: 60.",
    )
    add(
        "-r",
        dest="retries",
        type=values.integer,
        default=0,
        help="Try to connect this many more times, 0.2 s apart.",
    )
    add("-p", dest="port", type=values.integer, help="Unused: a gateway's port is in its URL.")
    add(
        "-v",
        dest="verbose",
        action="store_const",
        const="INFO",
        default="ERROR",
        help="Copy requests and results to standard error.",
    )
    add(
        "--verbose",
        choices=["DEBUG", "INFO", "ERROR"],
        default="ERROR",
        help="DEBUG and INFO mean -v.",
    )
    add("--dry-run", action="store_true", help="Print each request, and do not connect.")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "-b",
        "--batch-mode",
        action=argparse.BooleanOptionalAction,
        help="Send the commands on standard input as one batch.",
    )
    mode.add_argument(
        "--server",
        action="store_true",
        help="Follow each command on standard input with **STATUS=0 or **STATUS=1, and carry on "
        "after a failure; for a shell's coproc.",
    )
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser
