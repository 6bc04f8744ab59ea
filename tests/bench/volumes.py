"""What a volume costs beside its device, and how quickly stores allocate, create and load."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from bench import markdown
from bench.devices import BLOCK_BYTES, RAM, TMPFS_FOLDER, Device
from bench.meter import run_load, wait_for_hang_ups
from bench.page import Block
from bench.rig import BenchError, Contender, Rig, progress, take_turns
from bench.spread import paired_ratio
from bench.workloads import READ_AND_WRITE, SMALL
from support import nvme
from support.daemon import Daemon, Export

KEY = "volumes"
MIB, TIB = 1 << 20, 1 << 40
CLUSTER_BYTES, CLUSTERS, PIECE_BYTES = 4 * MIB, 120, 128 << 10
CHAIN, CREATIONS, MANY = 100, 1000, 6400
FIRST_WRITES, FIRST_WRITE_SECONDS = "-q 32 -M 0", 0.25
SLOW_ROUNDS = 5
# On tmpfs, SPDK fails some first writes to a volume of 2 TiB.
STORE_BYTES = 400 << 30

Cells = list[list[str]]


def create(daemon: Daemon, name: str, size: int) -> str:
    return daemon.rpc.bdev_lvol_create(
        lvs_name="pool", lvol_name=name, size_in_mib=size // MIB, thin_provision=True
    )


def free_clusters(daemon: Daemon) -> int:
    return daemon.rpc.bdev_lvol_get_lvstores()[0]["free_clusters"]


def fill(daemon: Daemon, export: Export, snapshots: int) -> None:
    """Each snapshot gets a cluster, so a read must look far back for its own."""
    piece = os.urandom(PIECE_BYTES)
    with nvme.Controller(("127.0.0.1", export.port), export.nqn) as controller:
        queue = controller.io_queue()
        for cluster in range(CLUSTERS):
            for at in range(cluster * CLUSTER_BYTES, (cluster + 1) * CLUSTER_BYTES, PIECE_BYTES):
                queue.write(export.nsid, at // BLOCK_BYTES, piece, block_size=BLOCK_BYTES)
            if cluster >= CLUSTERS - snapshots:
                daemon.rpc.bdev_lvol_snapshot(lvol_name="pool/a", snapshot_name=str(cluster))


def iops_of(rig: Rig, daemon: Daemon, options: str, export: Export) -> float:
    run = run_load(rig, daemon, export, options, rig.seconds)
    wait_for_hang_ups(daemon, export)
    return float(run.figures["iops"])


def beside_the_device(device: Device, snapshots: int, rig: Rig) -> Cells:
    rows = []
    with (
        device.backing_file(rig.disk_folder) as plain_file,
        device.backing_file(rig.disk_folder) as store_file,
        rig.start(rig.contenders[0]) as daemon,
    ):
        plain = device.serve(daemon, plain_file)
        device.create(daemon, "base", store_file)
        daemon.rpc.bdev_lvol_create_lvstore(bdev_name="base", lvs_name="pool")
        # A write goes to the volume's own cluster, whatever lies behind that.
        rows_of = {"read": READ_AND_WRITE["read"]} if snapshots else READ_AND_WRITE
        volume = daemon.export(create(daemon, "a", CLUSTERS * CLUSTER_BYTES))
        fill(daemon, volume, snapshots)
        fill(daemon, plain, 0)
        for name, mix in rows_of.items():
            iops = partial(iops_of, rig, daemon, f"{SMALL} {mix}")
            of_volume, of_plain = take_turns([volume, plain], rig.rounds, iops)
            rows.append(
                [
                    f"{device}, 4 KiB {name}"
                    + (f" through {snapshots} snapshots" * bool(snapshots)),
                    markdown.quantity(median(of_volume), "IOPS"),
                    f"its device: {markdown.number(median(of_plain))}",
                    *markdown.judged(paired_ratio(of_volume, of_plain), 0.9),
                ]
            )
    return rows


def attach(daemon: Daemon, path: str) -> None:
    daemon.rpc.bdev_aio_create(name="base", filename=path, block_size=BLOCK_BYTES, fallocate=True)


@contextmanager
def sparse_store(daemon: Daemon, folder: Path, size: int) -> Iterator[str]:
    with tempfile.NamedTemporaryFile(prefix="basalt-bench-", dir=folder) as file:
        file.truncate(size)
        attach(daemon, file.name)
        # The ratio spares SPDK gigabytes of metadata that it would not use.
        daemon.rpc.bdev_lvol_create_lvstore(
            bdev_name="base", lvs_name="pool", num_md_pages_per_cluster_ratio=5
        )
        yield file.name


def first_writes_per_second(rig: Rig, daemon: Daemon) -> float:
    free = free_clusters(daemon)
    export = daemon.export(create(daemon, "a", free * CLUSTER_BYTES))
    figures = run_load(rig, daemon, export, FIRST_WRITES, FIRST_WRITE_SECONDS).figures
    taken = free - free_clusters(daemon)
    return float(taken * figures["iops"] / figures["ios"])


def seconds_to_create(rig: Rig, daemon: Daemon) -> float:
    began = time.monotonic()
    for number in range(CREATIONS):
        create(daemon, str(number), 1024 * MIB)
    return time.monotonic() - began


def in_turns(rig: Rig, folder: Path, probe: Callable[[Rig, Daemon], float]) -> list[list[float]]:
    """Each contender's figures, each from a new daemon and a new store."""

    def measure(contender: Contender) -> float:
        with rig.start(contender) as daemon, sparse_store(daemon, folder, STORE_BYTES):
            return probe(rig, daemon)

    return take_turns(rig.contenders, min(rig.rounds, SLOW_ROUNDS), measure)


def first_writes(medium: str, rig: Rig) -> Cells:
    folder = TMPFS_FOLDER if medium == "tmpfs" else rig.disk_folder
    ours, *peers = in_turns(rig, folder, first_writes_per_second)
    row = [f"aio on {medium}, first writes", markdown.quantity(median(ours), "a second")]
    if not peers:
        return [row + [markdown.ABSENT] * 3]
    peer = f"SPDK: {markdown.number(median(peers[0]))}"
    return [[*row, peer, *markdown.judged(paired_ratio(ours, peers[0]), 1.0)]]


def creations(rig: Rig) -> Cells:
    ours, *peers = in_turns(rig, rig.disk_folder, seconds_to_create)
    return [
        [
            f"aio on disk, {CREATIONS:,} thin volumes created",
            markdown.quantity(median(ours), "s"),
            f"SPDK: {markdown.number(median(peers[0]))}" if peers else markdown.ABSENT,
            markdown.ratio(paired_ratio(ours, peers[0], True)) if peers else markdown.ABSENT,
            markdown.verdict("under 3 s", median(ours) < 3),
        ]
    ]


def allocate_a_tebibyte(rig: Rig, daemon: Daemon) -> float:
    """Returns how many it has come to."""
    free = free_clusters(daemon)
    volumes = [create(daemon, str(number), TIB) for number in range(MANY)]
    while (taken := (free - free_clusters(daemon)) * CLUSTER_BYTES) < TIB:
        run_load(rig, daemon, daemon.export(volumes.pop()), FIRST_WRITES, 0.1)
    return taken / TIB


def loading(rig: Rig) -> Cells:
    loads = []
    with (
        rig.start(rig.contenders[0]) as daemon,
        sparse_store(daemon, rig.disk_folder, 8 * TIB) as path,
    ):
        tebibytes = allocate_a_tebibyte(rig, daemon)
        for _ in range(min(rig.rounds, SLOW_ROUNDS)):
            daemon.kill()
            daemon.start()
            resident, began = daemon.resident_bytes(), time.monotonic()
            attach(daemon, path)
            seconds, memory = time.monotonic() - began, daemon.resident_bytes() - resident
            reads = daemon.rpc.bdev_get_iostat(name="base")["bdevs"][0]["num_read_ops"]
            loads.append((seconds, reads, memory / MIB / tebibytes))
            if len(daemon.rpc.bdev_lvol_get_lvols()) != MANY:
                raise BenchError("not every volume was loaded")
        # The last to close the file waits until it is freed, which the daemon should not.
        daemon.kill()
    aims = [("time", "s", 2), ("reads", "reads", 2000), ("memory for each TiB", "MiB", 64)]
    return [
        [
            f"8 TiB with {MANY:,} volumes loaded after a kill, {name}",
            markdown.quantity(median(figures), unit),
            markdown.ABSENT,
            markdown.ABSENT,
            markdown.verdict(f"under {most:,}", median(figures) < most),
        ]
        for (name, unit, most), figures in zip(aims, zip(*loads, strict=True), strict=True)
    ]


@dataclass(frozen=True)
class Probe:
    name: str
    measure: Callable[[Rig], Cells]


ROWS = [
    *(
        Probe(f"{device}, {snapshots} snapshots", partial(beside_the_device, device, snapshots))
        for device in (RAM, Device("aio", "tmpfs"), Device("aio", "disk"))
        for snapshots in (0, CHAIN)
    ),
    *(Probe(f"first writes on {each}", partial(first_writes, each)) for each in ("tmpfs", "disk")),
    Probe("creating", creations),
    Probe("loading", loading),
]


def report(rig: Rig, probes: list[Probe]) -> Block:
    rows = []
    for probe in probes:
        progress(f"{KEY}: {probe.name}")
        rows += probe.measure(rig)
    return Block(KEY, markdown.table(["Workload", "Basalt", "Beside", "Ratio", "Aim"], rows))
