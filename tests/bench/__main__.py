"""Measure Basalt's footprint and speed, alone or against SPDK. Nothing else should be running."""

import argparse
import math
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

from basalt import BasaltError
from bench import (
    blobfs,
    driver,
    footprint,
    limits,
    method,
    page,
    profile,
    rdma,
    speed,
    speed_report,
    tools,
    upgrade,
    vhost,
    volumes,
    workloads,
)
from bench.rig import BenchError, Contender, Rig, choose_cores
from bench.studies import plans, setting
from support.builds import RELEASE
from support.daemon import DaemonExited
from support.load import LoadGenerator, compile_load_generator


class Named(Protocol):
    @property
    def name(self) -> str: ...


Row = TypeVar("Row", bound=Named)


def program(text: str) -> Path:
    path = Path(text).absolute()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return path


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add(
        "--peer",
        type=program,
        metavar="SPDK_TGT",
        help="take turns with this daemon, and with the spdk_nvme_perf and bdevperf of its build",
    )
    add("--daemon", type=program, metavar="PATH", help="measure this in place of build/basaltd")
    add(
        "--only",
        default="",
        metavar="TEXT",
        help=f"measure one section ({', '.join(method.SECTION_KEYS)}), or else the rows whose name "
        "or section holds this text; with --write, their whole sections",
    )
    add("--rounds", type=int, default=15, metavar="N", help="runs of each row (%(default)s)")
    add("--seconds", type=float, default=0.5, metavar="S", help="a run's length (%(default)s)")
    add(
        "--disk-folder",
        type=Path,
        default=Path("/var/tmp"),
        metavar="FOLDER",
        help="where the files on disk go (%(default)s)",
    )
    add("--profile", action="store_true", help="run perf, as root, on each row that meets no aim")
    add("--write", action="store_true", help="put the results in docs/performance.md")
    setting.add_options(parser)
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.seconds < math.inf:
        parser.error("--rounds and --seconds must be above 0")
    if not options.disk_folder.is_dir():
        parser.error(f"--disk-folder: {options.disk_folder} is not a folder")
    if options.write and options.lab:
        parser.error("--write is not for --lab, whose speeds mean nothing")
    return options


def contenders(options: argparse.Namespace) -> list[Contender]:
    """Basalt first; every other one is a peer."""
    ours = Contender("Basalt", options.daemon or RELEASE.program)
    return [ours, Contender("SPDK", options.peer)] if options.peer else [ours]


def measure_section(rig: Rig, key: str, rows: list[workloads.Row]) -> page.Block:
    results = speed.measure(rig, rows)
    block = speed_report.report(key, rig.names, results)
    profiles: dict[workloads.Row, profile.Profile] = {}
    for row in rows if rig.profiles else []:
        shares_runs = any(results[row] is results[other] for other in profiles)
        if not shares_runs and not speed_report.meets_aim(row, results[row]):
            profiles[row] = profile.take(rig, row)
    return replace(block, text=f"{block.text}\n\n{profile.table(profiles)}") if profiles else block


def measure(rig: Rig, options: argparse.Namespace) -> Iterator[page.Block]:
    def choose(key: str, rows: Sequence[Row]) -> list[Row]:
        chosen = [row for row in rows if method.is_wanted(options.only, key, row.name)]
        return list(rows) if chosen and options.write else chosen

    if probes := choose(footprint.KEY, footprint.PROBES):
        yield footprint.report(rig, probes)
    for section in workloads.SECTIONS:
        if rows := choose(section.key, section.rows):
            yield measure_section(rig, section.key, rows)
    if studies := [
        (study, chosen) for study in plans.STUDIES if (chosen := choose(study.key, study.workloads))
    ]:
        with setting.arranged(rig, options) as arranged:
            yield from (plans.report(rig, arranged, *each) for each in studies)
    for part in vhost, volumes, blobfs, limits, upgrade, tools:
        if (its_rows := choose(part.KEY, part.ROWS)) and (block := part.report(rig, its_rows)):
            yield block
    if method.is_wanted(options.only, driver.KEY, driver.NAME):
        yield driver.report(rig)
    if bursts := choose(rdma.KEY, rdma.ROWS):
        yield rdma.report(rig, bursts)


def run(options: argparse.Namespace, scratch: Path) -> None:
    daemon_core, load_core = choose_cores()
    os.sched_setaffinity(0, {load_core})
    with closing(LoadGenerator(compile_load_generator(scratch), load_core)) as generator:
        rig = Rig(
            contenders(options),
            generator,
            daemon_core,
            load_core,
            options.rounds,
            options.seconds,
            options.disk_folder.absolute(),
            options.profile,
        )
        block = None
        for block in measure(rig, options):
            print(f"\n{block.key.capitalize()}\n\n{block.text}\n", flush=True)
            if options.write:
                page.write(block, caption=method.caption(rig, block.key))
                page.write(method.describe(rig))
        if block is None:
            raise BenchError(f"no row or section holds {options.only!r}; --help lists the sections")


def main() -> int:
    options = parse_options()
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="basalt-bench-") as scratch:
            run(options, Path(scratch))
    except (BenchError, BasaltError, DaemonExited, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
