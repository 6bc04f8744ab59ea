"""RocksDB on blobfs against RocksDB on the kernel's file system, and look-ups among many files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import markdown
from bench.page import Block
from bench.rig import BenchError, Rig, in_turn, output_of, progress
from bench.spread import paired_ratio
from support.blobfs import make_blobfs, write_disk_config
from support.builds import RELEASE
from support.config_file import call, write_config

KEY = "blobfs"
TOOLS = RELEASE.folder / "tests" / "tools"
KEYS, SYNCED_KEYS, IMAGE_MIB, READ_MS, ROUNDS = 1_000_000, 2000, 2048, 1000, 9


@dataclass(frozen=True)
class Row:
    name: str
    command: str
    has_aim: bool = True


FILL = Row("RocksDB, random fill", f"fill {KEYS} 1 0")
LOOK_UPS = Row("look-ups among 100,000 files", "look-up")
ROWS = [
    FILL,
    Row("RocksDB, random read, 1 thread", f"read {KEYS} 1 {READ_MS}"),
    Row("RocksDB, random read, 16 threads", f"read {KEYS} 16 {READ_MS}"),
    Row("RocksDB, a sync for each write", f"fill {SYNCED_KEYS} 1 1", has_aim=False),
    LOOK_UPS,
]


def figures_of(rig: Rig, tool: str, place: Path, command: str) -> list[float]:
    """The reactor has one of the two cores, and the program's threads may use both."""
    if not (TOOLS / tool).is_file():
        raise BenchError(f"{TOOLS / tool} is missing; it is built with the tests")
    cores = f"{rig.daemon_core},{rig.load_core}"
    output = output_of("taskset", "--cpu-list", cores, TOOLS / tool, place, *command.split())
    return [float(word) for word in output.split()]


@contextmanager
def places(rig: Rig) -> Iterator[tuple[Path, Path]]:
    """A new blobfs in a file, and an empty folder beside it."""
    with tempfile.TemporaryDirectory(prefix="basalt-bench-", dir=rig.disk_folder) as name:
        folder = Path(name)
        image = folder / "disk.img"
        with image.open("wb") as file:
            file.truncate(IMAGE_MIB << 20)
        with rig.start(rig.contenders[0]) as daemon:
            make_blobfs(daemon, image)
        (folder / "kernel").mkdir()
        yield write_disk_config(image), folder / "kernel"


def rocksdb_rows(rig: Rig, rows: list[Row]) -> list[list[str]]:
    runs: dict[Row, tuple[list[list[float]], list[list[float]]]] = {
        row: ([], []) for row in ROWS if row in rows or row is FILL
    }
    for number in range(min(rig.rounds, ROUNDS)):
        progress(f"{KEY}: RocksDB, round {number + 1}")
        with places(rig) as both:
            for row, sides in runs.items():
                for place, figures in in_turn(list(zip(both, sides, strict=True)), number):
                    os.sync()
                    figures.append(figures_of(rig, "rocksdb-load", place, row.command))

    def cell(figures: list[list[float]]) -> str:
        rate, *bytes_read = map(median, zip(*figures, strict=True))
        each = "".join(f", {markdown.number(count)} bytes each" for count in bytes_read)
        return markdown.quantity(rate, "a second") + each

    table = []
    for row in rows:
        ours, theirs = runs[row]
        ratio = paired_ratio((run[0] for run in ours), (run[0] for run in theirs))
        aim = markdown.verdict("1.0", ratio.median >= 1) if row.has_aim else markdown.ABSENT
        table.append([row.name, cell(ours), f"kernel: {cell(theirs)}", markdown.ratio(ratio), aim])
    return table


def look_up_rows(rig: Rig) -> list[list[str]]:
    progress(f"{KEY}: {LOOK_UPS.name}")
    disk = call("bdev_malloc_create", name="Disk", num_blocks=65536, block_size=4096)
    with tempfile.TemporaryDirectory(prefix="basalt-bench-") as folder:
        config = write_config(Path(folder), disk)
        rounds = range(min(rig.rounds, ROUNDS))
        runs = [figures_of(rig, "blobfs-tool", config, LOOK_UPS.command) for _ in rounds]
    few, same, any_of_them = zip(*runs, strict=True)
    table = []
    for name, many in [("one of 1,000", same), ("any", any_of_them)]:
        ratio = paired_ratio(many, few, lower_is_better=True)
        table.append(
            [
                f"Look-up of {name} among 100,000 files",
                markdown.quantity(median(many), "ns"),
                f"among 1,000: {markdown.quantity(median(few), 'ns')}",
                markdown.ratio(ratio),
                markdown.verdict("0.9", ratio.median >= 0.9) if many is same else markdown.ABSENT,
            ]
        )
    return table


def report(rig: Rig, rows: list[Row]) -> Block:
    of_rocksdb = [row for row in rows if row is not LOOK_UPS]
    table = rocksdb_rows(rig, of_rocksdb) if of_rocksdb else []
    table += look_up_rows(rig) if LOOK_UPS in rows else []
    return Block(KEY, markdown.table(["Workload", "Basalt", "Beside", "Ratio", "Aim"], table))
