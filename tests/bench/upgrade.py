"""How long an upgrade keeps busy hosts waiting."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench import markdown
from bench.page import Block
from bench.rig import BenchError, Rig
from support.daemon import Daemon, Export

KEY = "upgrade"
CONNECTIONS, AIM_MS = 64, 200
SIZE_MIB = 256
SETTLING_SECONDS = 0.2


@dataclass(frozen=True)
class Row:
    name: str
    kinds: tuple[str, ...]
    options: str


SMALL, LARGE = "-V -M 70 -q 32", "-V -M 70 -q 8 -o 131072"
ALL = ("ram", "file", "volume")
ROWS = [
    Row("RAM disk", ("ram",), SMALL),
    Row("File", ("file",), SMALL),
    Row("Thin volume in a file", ("volume",), SMALL),
    Row("All three", ALL, SMALL),
    Row("All three, 128 KiB", ALL, LARGE),
]


def serve(daemon: Daemon, kind: str, folder: Path) -> Export:
    rpc = daemon.rpc
    if kind == "ram":
        rpc.bdev_malloc_create(name=kind, num_blocks=SIZE_MIB << 8, block_size=4096)
        return daemon.export(kind)
    with (folder / kind).open("wb") as file:
        file.truncate((2 * SIZE_MIB if kind == "volume" else SIZE_MIB) << 20)
    rpc.bdev_aio_create(name=kind, filename=file.name, block_size=4096)
    if kind == "file":
        return daemon.export(kind)
    rpc.bdev_lvol_create_lvstore(bdev_name=kind, lvs_name="store")
    return daemon.export(
        rpc.bdev_lvol_create(
            lvs_name="store", lvol_name="thin", size_in_mib=SIZE_MIB, thin_provision=True
        )
    )


def measure(rig: Rig, row: Row) -> list[str]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=rig.disk_folder)))
        daemon = stack.enter_context(rig.start(rig.contenders[0], "--state-dir", folder / "state"))
        loads = []
        for number, kind in enumerate(row.kinds):
            share = len(range(number, CONNECTIONS, len(row.kinds)))
            options = ["-c", share, "-t", 1000, *row.options.split()]
            loads.append(
                stack.enter_context(rig.generator.start(serve(daemon, kind, folder), *options))
            )
            loads[-1].ready()
        for _ in range(rig.rounds):
            time.sleep(SETTLING_SECONDS)
            daemon.upgrade()
        longest_ms = max(load.finish()["max_us"] for load in loads) / 1000
        pauses = sorted(daemon.pauses_ms())
    if len(pauses) != rig.rounds:
        raise BenchError("the log does not tell of each pause")
    figures = [f"{ms:.0f} ms" for ms in (pauses[len(pauses) // 2], pauses[-1], longest_ms)]
    verdict = markdown.verdict(f"under {AIM_MS} ms", pauses[-1] < AIM_MS)
    return [row.name, f"`{row.options}`", *figures, verdict]


def report(rig: Rig, rows: list[Row]) -> Block:
    header = ["Namespaces", "Load", "Median pause", "Longest pause", "Slowest command", "Aim"]
    return Block(KEY, markdown.table(header, [measure(rig, row) for row in rows]))
