"""top: the busiest devices, hosts and reactors, on a screen that keeps itself up to date."""

import contextlib
import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ..errors import BasaltError
from ..wording import counted
from . import queries, rate_tables, rates, values
from .display import printable
from .options import WATCHING_COMMANDS
from .session import Session
from .usage import subcommand_parser

FIRST_SECONDS = 0.25  # so that a long interval does not begin with a blank screen
BAR = 20
METER_WIDTH = len(f"core 127 [{'':{BAR}}] 100%  ")


def run(session: Session, words: list[str]) -> None:
    parser = subcommand_parser("top", WATCHING_COMMANDS["top"], "top -i 2")
    parser.add_argument(
        "-i",
        "--interval",
        metavar="SECONDS",
        type=values.interval,
        default=1.0,
        help="Update this often. Default: 1.",
    )
    interval = parser.parse(words).interval
    if session.options.dry_run:
        queries.print_requests(rates.QUERIES)
        return
    meter = rates.Meter(session)
    console = Console()
    if not sys.stdout.isatty() or console.is_dumb_terminal:
        raise BasaltError("top needs a terminal that it can draw on; iostat -i 1 prints plain text")
    # Rich's stand-in for standard output has no encoding, which printable() asks for.
    live = Live(console=console, screen=True, auto_refresh=False, redirect_stdout=False)
    with _keyboard() as keys, live:
        pause = min(interval, FIRST_SECONDS)
        while not _asked_to_quit(keys, pause):
            pause = interval
            try:
                lines = _screen(meter.read(), *console.size)
                screen = Text("\n", no_wrap=True, overflow="crop").join(lines)
            except BasaltError as error:
                screen = Text(printable(f"Trying again; q quits. {error}"), "bold red")
            live.update(screen, refresh=True)


@contextlib.contextmanager
def _keyboard() -> Iterator[list[int]]:
    """Its descriptor, if there is one. The terminal is put back however the program ends."""
    with contextlib.ExitStack() as stack:
        former = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, former)
        keys = [sys.stdin.fileno()] if sys.stdin.isatty() else []
        for each in keys:
            stack.callback(termios.tcsetattr, each, termios.TCSAFLUSH, termios.tcgetattr(each))
            tty.setcbreak(each)
        yield keys


def _asked_to_quit(keys: list[int], seconds: float) -> bool:
    """Any other key ends the wait, and so updates the screen."""
    ready, _, _ = select.select(keys, [], [], seconds)
    if not ready:
        return False
    typed = os.read(ready[0], 256)
    return not typed or b"q" in typed.lower()


def _screen(activity: rates.Activity, width: int, height: int) -> Iterator[Text]:
    devices, hosts = _busiest(activity.devices), _busiest(activity.hosts)
    host_count = len({host for host, _ in activity.hosts})
    census = [
        counted(len(activity.loads), "reactor"),
        counted(len(devices), "device"),
        counted(host_count, "host"),
    ]
    yield Text(f"Basalt at {time.strftime('%T')}: {', '.join(census)}; q quits", "bold")
    meters = _meters(activity.loads, max(width // METER_WIDTH, 1), max(height // 4, 1))
    yield from meters
    # Each table has a blank line and its titles. Either may have the room that the other leaves.
    room = max(height - 1 - len(meters) - 4, 2)
    for_devices = min(len(devices), max(room - len(hosts), (room + 1) // 2))
    for heading, rows in [
        (rate_tables.DEVICE, devices[:for_devices]),
        (rate_tables.HOST, hosts[: room - for_devices]),
    ]:
        titles, *lines = rate_tables.table(heading, rows, activity, width)
        yield Text()
        yield Text(titles, "reverse")
        for line, (_, counts) in zip(lines, rows, strict=True):
            yield Text(line, "red" if counts.errors else "")


def _busiest(counts: dict[rates.Names, rates.Counts]) -> list[tuple[rates.Names, rates.Counts]]:
    return sorted(counts.items(), key=lambda row: -(row[1].reads + row[1].writes + row[1].errors))


def _meters(loads: dict[int, float], columns: int, most_lines: int) -> list[Text]:
    cores = sorted(sorted(loads, key=lambda core: -loads[core])[: columns * most_lines])
    meters = [
        Text.assemble(
            f"core {core:<3} [",
            (f"{'|' * round(loads[core] * BAR):{BAR}}", "red" if loads[core] > 0.9 else "green"),
            f"] {loads[core]:4.0%}  ",
        )
        for core in cores
    ]
    return [Text().join(meters[at : at + columns]) for at in range(0, len(meters), columns)]
