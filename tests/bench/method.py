"""The account of the hardware and the method in docs/performance.md."""

import datetime

from bench import (
    blobfs,
    driver,
    footprint,
    limits,
    machine,
    markdown,
    rdma,
    tools,
    upgrade,
    vhost,
    volumes,
    workloads,
)
from bench.devices import DEVICE_MIB
from bench.page import Block
from bench.rig import Rig
from bench.studies import plans

SECTION_KEYS = [
    footprint.KEY,
    *(each.key for each in workloads.SECTIONS),
    *(each.key for each in plans.STUDIES),
    vhost.KEY,
    volumes.KEY,
    blobfs.KEY,
    limits.KEY,
    upgrade.KEY,
    tools.KEY,
    driver.KEY,
    rdma.KEY,
]
METHOD = f"""\
- **Cores.** The daemon starts confined to one core, with its default settings. The load generator,
  `tests/tools/nvme-load.c`, runs on another and connects over loopback, so no network card takes
  part. Devices hold {DEVICE_MIB} MiB and are accessed at random. Both daemons serve the same file,
  which has no holes. The iSCSI rows use `tests/tools/iscsi-load.c`, with the same options.
- **Turns.** After a warm-up, each round runs the workload once on each daemon while the other is
  stopped. The order reverses from one round to the next.
- **Figures** are medians over the rounds. A **ratio** is taken within each round, and is shown as
  its median, then its quartiles. Above 1 is in Basalt's favour, for latency and work too.
- **Work per I/O** is the reactor's busy time, from `thread_get_stats`, divided by the I/Os done.
  It includes the reactor's system calls, and leaves out idle polling, other threads, and the
  opening and closing of connections. Beside a stream, it averages the small and large reads.
- **Daemon CPU** is the CPU time of all of the process's threads, idle polling included, as a share
  of one core. Above 100%, some threads ran on another core, as io_uring's kernel workers may.
- **Generator busy** is the share of the load generator's time that it spent sending and receiving,
  without idle polling or waiting on a full socket. Time that the hypervisor takes lowers it.
- A **profile** samples the daemon's whole core with perf, in a run of its own.
- **Footprint** rows each start a fresh daemon. Memory is resident pages plus hugepages, without the
  kernel's socket buffers. Idle connections are controllers of one admin queue and up to 63 I/O
  queues of depth 128, with keep-alive off; each must answer before the measurement and after it.
  Before their memory is measured, the I/O queues are filled once with reads. For the speed beside
  idle connections, a daemon that holds them and one that holds none take many short turns.
- **The studies** load a null device, and start the target and the initiator afresh for each run
  of whole seconds, in at most {plans.ROUNDS} rounds. Every target is loaded by `basalt-perf`, and
  every initiator loads `basaltd`, except that latency is that of a contender's own pair. Target
  scaling has four connections for each core, of depth 64, or 8 for 128 KiB; initiator scaling has
  one of depth 128. As connections grow, each has depth 16, and the cores used are the time that
  the target's were not idle, by `/proc/stat`, so polling counts as use.
- **The state** is kept on the disk. A restore is timed from the start of a daemon that was killed
  to its first RPC answer, with the page cache warm. Its namespaces are in one subsystem.
- **Volumes** have clusters of 4 MiB. A written volume takes turns with a plain device of the same
  kind in one daemon, under `{workloads.SMALL}`. If it has snapshots, its clusters are spread over
  them all. First writes go to a new thin volume in a sparse file of 400 GiB, and count as
  clusters taken, under `{volumes.FIRST_WRITES}`. Volumes are created one call at a time. A load is
  timed as the call that creates the store's bdev, with a TiB allocated; its memory is all that the
  daemon gains. These three have at most {volumes.SLOW_ROUNDS} rounds.
- **RocksDB** is `tests/tools/rocksdb-load.cc` on two cores, with direct I/O and without a block
  cache or compression. Its blobfs lies in a sparse file beside the kernel's database, and both are
  new in each of at most {blobfs.ROUNDS} rounds. A fill writes {blobfs.KEYS:,} keys of 16
  bytes with values of 400, and is timed until no compaction is due. Reads come from a new process,
  so blobfs's cache is empty; the bytes beside their rate are what the disk gave for each.
- **Rate limits** are on a null device, with a reactor on each core. Each has at most
  {limits.ROUNDS} runs of {limits.SECONDS} s.
- **Upgrades** follow each other, one a round, under one verified load on {upgrade.CONNECTIONS}
  connections. Both daemons share one core. The pause runs from the old one's first step to stop
  hosts until it hears that the new one serves them. The slowest command is the load generator's
  longest wait in the whole run, its time in the queue included.
- **Load tools** start afresh for each run, with the same flags, on the load generator's core. A run
  lasts whole seconds, since SPDK's programs take no less, and has no warm-up. The IOPS are each
  program's own count. Over TCP both use one connection to the same basaltd, on the daemon's core.
- **vhost** rows have SPDK's bdevperf as the front end, with one queue, on the load generator's
  core. It polls, so no interrupts are counted. It starts afresh for each run of whole seconds.
- **The PCIe driver's** figure is the median over the rounds, and then the quartiles.
- **RDMA** runs in a QEMU guest, over Soft-RoCE. In each round the daemon is stopped, a host that
  takes 16 RDMA reads at once sends {rdma.WAITING} commands for a RAM disk, and the daemon is
  continued. The counts are from `nvmf_get_stats`: the median round, and then the worst. Doorbells
  are those of the send queue and the receive queue together."""
OPTIONS_KEY = """\
Below, `-c` is connections (1 unless given), `-q` the depth of each, `-o` bytes, `-M` the
percentage of reads, `-d` header and data digests, `-T` TLS, and `-S` the depth of the stream."""


def is_wanted(only: str, key: str, name: str) -> bool:
    """Whether --only chooses the row of this name, in the section of this key."""
    text = only.lower()
    return text == key if text in SECTION_KEYS else text in f"{key} {name}".lower()


def options_table() -> str:
    """Rows that differ only in their device share a line."""
    rows = []
    for section in workloads.SECTIONS:
        loads = {row.load: row.options for row in section.rows}
        rows += [[section.key, load, f"`{options}`"] for load, options in loads.items()]
    return markdown.table(["Section", "Workload", "Options of `nvme-load`"], rows)


def tool_options_table() -> str:
    rows = [[row.name, f"`{row.options}`"] for row in tools.ROWS]
    return markdown.table(["Workload", "Flags of the load tools"], rows)


def describe(rig: Rig) -> Block:
    hardware = [
        ["Processor", machine.processor()],
        ["Memory", machine.memory()],
        ["System", machine.system()],
        ["File system on disk", machine.file_system(rig.disk_folder)],
    ]
    parts = [
        markdown.table(["Part", "In the latest run"], hardware),
        METHOD,
        OPTIONS_KEY,
        options_table(),
        tool_options_table(),
    ]
    return Block("method", "\n\n".join(parts))


def caption(rig: Rig, key: str) -> str:
    """Each section has its own, since sections can be measured apart."""
    peer = " --peer SPDK_TGT" if len(rig.contenders) > 1 else ""
    peer += " --profile" if rig.profiles else ""
    command = f"./dev bench{peer} --only {key} --rounds {rig.rounds} --seconds {rig.seconds:g}"
    versions = " and ".join(rig.versions.values())
    return f"{versions} on {machine.processor()}, {datetime.date.today()}:\n`{command}`."
