"""basalt-perf's own speed, against SPDK's perf and bdevperf and against itself on more cores."""

import json
import math
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import markdown
from bench.devices import NULL, RAM, Device
from bench.page import Block
from bench.rig import BenchError, Rig, output_of, progress, take_turns
from bench.spread import paired_ratio
from support.builds import RELEASE
from support.config_file import call, write_config

KEY = "tools"
OURS = RELEASE.folder / "basalt-perf"
NVME_PERF, BDEVPERF, ONE_CORE = "spdk_nvme_perf", "bdevperf", "one core"
# Each has its own way to leave PCI devices alone, and its own flag for the cores, which follow.
PEER_FLAGS = {
    NVME_PERF: ["--env-context=--no-pci", "-c"],
    BDEVPERF: ["-u", "--no-rpc-server", "-m"],
}
# Unless it is given one, spdk_nvme_perf connects with an empty host NQN.
HOST_NQN = "nqn.2026-01.org.example:bench"


@dataclass(frozen=True)
class Row:
    device: Device
    load: str
    options: str  # which all three programs take
    rival: str
    aim: float

    @property
    def name(self) -> str:
        return f"{self.device}, {self.load}"


ROWS = [
    Row(NULL, "4 KiB read over TCP", "-q 128 -o 4096 -w randread", NVME_PERF, 1.3),
    Row(NULL, "4 KiB write over TCP", "-q 128 -o 4096 -w randwrite", NVME_PERF, 1.3),
    Row(RAM, "4 KiB read as a bdev", "-q 32 -o 4096 -w randread", BDEVPERF, 1.0),
    Row(RAM, "4 KiB write as a bdev", "-q 32 -o 4096 -w randwrite", BDEVPERF, 1.0),
    Row(NULL, "4 KiB write as a bdev", "-q 32 -o 4096 -w randwrite", BDEVPERF, 1.0),
    Row(NULL, "4 KiB read on two cores", "-q 32 -o 4096 -w randread", ONE_CORE, 1.8),
    Row(NULL, "4 KiB write on two cores", "-q 32 -o 4096 -w randwrite", ONE_CORE, 1.8),
]


def find_peer_program(peer: Path, name: str) -> Path | None:
    """Beside the daemon, or where SPDK's build puts its examples."""
    places = [peer.resolve().parent / name, peer.resolve().parents[1] / "examples" / name]
    return next((place for place in places if place.is_file()), None)


def peer_command(rig: Rig, name: str) -> list[str] | None:
    for peer in rig.contenders[1:2]:
        if program := find_peer_program(peer.program, name):
            rig.ask_version(peer.name, peer.program)
            return [str(program), *PEER_FLAGS[name]]
        progress(f"{name} is left out, since it was not built with {peer.program}")
    return None


def peer_iops(output: str) -> float:
    """Both of SPDK's programs end their table with a total, whose first figure this is."""
    if not (total := re.search(r"^\s*Total\s*:\s*([\d.]+)\s", output, re.MULTILINE)):
        raise BenchError(f"there is no total in this output:\n{output}")
    return float(total[1])


@contextmanager
def device_flags(rig: Rig, row: Row) -> Iterator[list[str]]:
    if row.rival == NVME_PERF:
        with rig.start(rig.contenders[0]) as daemon:
            export = row.device.serve(daemon)
            address = " ".join(f"{key}:{value}" for key, value in export.address.items())
            yield ["-r", f"{address} subnqn:{export.nqn} hostnqn:{HOST_NQN}"]
        return
    with tempfile.TemporaryDirectory(prefix="basalt-bench-") as folder:
        method, params = row.device.creation("Disk0")
        yield ["--json", str(write_config(Path(folder), call(method, **params)))]


def sides(rig: Rig, row: Row, flags: list[str]) -> list[Callable[[], float]]:
    """What measures our IOPS, and then the rival's if it is at hand."""
    one, two = hex(1 << rig.load_core), hex(1 << rig.load_core | 1 << rig.daemon_core)

    def ours(cores: str) -> float:
        report = json.loads(output_of(OURS, "--output-format=json", "-m", cores, *flags))
        return float(report["total"]["iops"])

    if row.rival == ONE_CORE:
        return [lambda: ours(two), lambda: ours(one)]
    if not (command := peer_command(rig, row.rival)):
        return [lambda: ours(one)]
    return [lambda: ours(one), lambda: peer_iops(output_of(*command, one, *flags))]


def measure(rig: Rig, row: Row) -> list[list[float]]:
    """For each side, its IOPS in each round."""
    progress(row.name)
    # SPDK's programs take whole seconds.
    flags = [*row.options.split(), "-t", str(math.ceil(rig.seconds))]
    with device_flags(rig, row) as device:
        return take_turns(sides(rig, row, flags + device), rig.rounds, lambda run: run())


def cells(row: Row, iops: list[list[float]]) -> list[str]:
    ours, *rival = (markdown.quantity(median(side), "IOPS") for side in iops)
    if not rival:
        return [row.name, ours, row.rival, *[markdown.ABSENT] * 3]
    ratio = paired_ratio(iops[0], iops[1])
    return [row.name, ours, row.rival, *rival, *markdown.judged(ratio, row.aim)]


def report(rig: Rig, rows: list[Row]) -> Block:
    rig.ask_version(rig.names[0], OURS)
    header = ["Workload", "basalt-perf", "Against", "Its speed", "Ratio", "Aim"]
    return Block(KEY, markdown.table(header, [cells(row, measure(rig, row)) for row in rows]))
