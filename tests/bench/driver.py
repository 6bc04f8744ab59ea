"""What the PCIe driver costs for each read, against a controller modelled in memory."""

import json

from bench import markdown
from bench.page import Block
from bench.rig import BenchError, Rig, output_of, progress
from bench.spread import Spread, spread_of
from bench.tools import OURS
from support.builds import RELEASE

KEY = "driver"
NAME = "Time to submit and complete a 4 KiB read in the PCIe driver"
PROGRAM = RELEASE.folder / "tests" / "model" / "pcie-bench"
UNDER_NANOSECONDS = 150


def table(nanoseconds: Spread) -> str:
    quartiles = f"{markdown.number(nanoseconds.low)} to {markdown.number(nanoseconds.high)}"
    figure = f"{markdown.quantity(nanoseconds.median, 'ns')} ({quartiles})"
    aim = markdown.verdict(f"under {UNDER_NANOSECONDS} ns", nanoseconds.median < UNDER_NANOSECONDS)
    return markdown.table(["Measure", "Basalt", "Aim"], [[NAME, figure, aim]])


def report(rig: Rig) -> Block:
    progress(NAME)
    if not PROGRAM.is_file():
        raise BenchError(f"{PROGRAM} is missing; it is built with the tests")
    rig.ask_version(rig.names[0], OURS)
    runs = (json.loads(output_of(PROGRAM))["nanoseconds_per_read"] for _ in range(rig.rounds))
    return Block(KEY, table(spread_of(runs)))
