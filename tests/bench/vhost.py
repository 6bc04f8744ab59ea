"""vhost-user-blk, with SPDK's bdevperf as the front end of each daemon."""

import math
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import markdown, tools
from bench.devices import NULL, RAM, Device
from bench.page import Block
from bench.rig import Contender, Rig, output_of, progress, take_turns
from bench.spread import paired_ratio
from support.config_file import call, write_config
from support.daemon import Daemon

KEY = "vhost"
AIM = 1.0
# The front end must have all of its memory in few files, to share them.
FRONT_END_FLAGS = ["--single-file-segments", "--mem-size", "512"]


@dataclass(frozen=True)
class Row:
    device: Device
    load: str
    options: str

    @property
    def name(self) -> str:
        return f"{self.device}, {self.load}"


ROWS = [
    Row(NULL, "4 KiB write", "-q 128 -o 4096 -w randwrite"),
    Row(RAM, "4 KiB read", "-q 128 -o 4096 -w randread"),
    Row(RAM, "4 KiB write", "-q 128 -o 4096 -w randwrite"),
    Row(RAM, "4 KiB read at depth 1", "-q 1 -o 4096 -w randread"),
    Row(RAM, "128 KiB read", "-q 16 -o 131072 -w randread"),
    Row(RAM, "128 KiB write", "-q 16 -o 131072 -w randwrite"),
]


@contextmanager
def serving(rig: Rig, contender: Contender, device: Device) -> Iterator[tuple[Daemon, Path]]:
    """A daemon, which is stopped, and the front end's configuration file."""
    with (
        tempfile.TemporaryDirectory(prefix="basalt-bench-", dir="/tmp") as folder,
        rig.start(contender, "-S", folder) as daemon,
    ):
        device.create(daemon, "Disk0")
        daemon.rpc.call("vhost_create_blk_controller", {"ctrlr": "disk", "dev_name": "Disk0"})
        disk = {"name": "Guest", "trtype": "user", "traddr": f"{folder}/disk", "dev_type": "blk"}
        configuration = write_config(
            Path(folder),
            # To examine the disk would take its only queue.
            call("bdev_set_options", bdev_auto_examine=False),
            call("bdev_virtio_attach_controller", **disk),
        )
        os.kill(daemon.pid, signal.SIGSTOP)
        yield daemon, configuration


def measure(rig: Rig, row: Row, front_end: list[str]) -> list[list[float]]:
    """For each contender, its IOPS in each round."""
    progress(f"vhost, {row.name}")
    flags = [hex(1 << rig.load_core), *FRONT_END_FLAGS, *row.options.split()]
    command = [*front_end, *flags, "-t", str(math.ceil(rig.seconds)), "--json"]

    def iops(side: tuple[Daemon, Path]) -> float:
        daemon, configuration = side
        os.kill(daemon.pid, signal.SIGCONT)
        output = output_of(*command, configuration)
        os.kill(daemon.pid, signal.SIGSTOP)
        return tools.peer_iops(output)

    with ExitStack() as stack:
        sides = [stack.enter_context(serving(rig, each, row.device)) for each in rig.contenders]
        return take_turns(sides, rig.rounds, iops)


def cells(row: Row, iops: list[list[float]]) -> list[str]:
    ratio = paired_ratio(iops[0], iops[1])
    speeds = (markdown.quantity(median(side), "IOPS") for side in iops)
    return [row.name, f"`{row.options}`", *speeds, *markdown.judged(ratio, AIM)]


def report(rig: Rig, rows: list[Row]) -> Block | None:
    """None without a peer, since the front end is the peer's."""
    if not (front_end := tools.peer_command(rig, tools.BDEVPERF)):
        progress("vhost is left out, since its front end is the bdevperf of --peer")
        return None
    header = ["Workload", "Flags of bdevperf", *rig.names, "Ratio", "Aim"]
    lines = [cells(row, measure(rig, row, front_end)) for row in rows]
    return Block(KEY, markdown.table(header, lines))
