"""How well the RDMA target batches. Counts, unlike times, mean something over Soft-RoCE."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from statistics import median

from bench import markdown
from bench.page import Block
from bench.rig import BenchError, Rig, progress
from support.builds import RELEASE
from support.nvme import Status, commands
from support.rdma.host import RdmaHost, RdmaQueue
from support.rdma.lab import RdmaDaemon, RdmaGuest
from support.rdma.peer import Peer

KEY = "rdma"
WAITING = 128
UNDER = 0.25
READ, WRITE = commands.read(1, 0, 4096), commands.write(1, 0, bytes(4096))


@dataclass(frozen=True)
class Row:
    name: str
    command: commands.Command
    in_capsule: bool = False
    no_srq: bool = False


ROWS = [
    Row("4 KiB read", READ),
    Row("4 KiB read, with no_srq", READ, no_srq=True),
    Row("4 KiB write in the capsule", WRITE, in_capsule=True),
    Row("4 KiB write by RDMA READ", WRITE),
]


def count_one_burst(daemon: RdmaDaemon, queue: RdmaQueue, row: Row) -> Counter[str]:
    before = daemon.counts()
    with daemon.stopped():
        for _ in range(WAITING):
            queue.submit(row.command, in_capsule=row.in_capsule)
    if (statuses := {queue.answer().status for _ in range(WAITING)}) != {Status.SUCCESS}:
        raise BenchError(f"{row.name}: the statuses are {statuses}")
    counts: Counter[str] = daemon.counts() - before
    return counts


def cells(rig: Rig, guest: RdmaGuest, row: Row) -> list[str]:
    progress(f"RDMA, {row.name}")
    ours = rig.contenders[0]
    with (
        closing(RdmaDaemon(guest, RELEASE, program=ours.program, echo_log=False)) as daemon,
        closing(Peer(guest)) as peer,
    ):
        rig.note_version(ours.name, daemon.call("spdk_get_version")["version"])
        daemon.serve(no_srq=row.no_srq)
        queue = RdmaHost(peer).io_queue(WAITING)
        bursts = [count_one_burst(daemon, queue, row) for _ in range(rig.rounds)]
    doorbells = [each["send_doorbell_updates"] + each["recv_doorbell_updates"] for each in bursts]
    polls = [each["polls"] - each["idle_polls"] for each in bursts]
    figures = [
        f"{markdown.number(median(counts) / WAITING)} ({markdown.number(max(counts) / WAITING)})"
        for counts in (doorbells, polls)
    ]
    met = max(median(doorbells), median(polls)) / WAITING < UNDER
    return [row.name, *figures, markdown.verdict(f"each under {UNDER}", met)]


def report(rig: Rig, rows: list[Row]) -> Block:
    header = ["Workload", "Doorbells per I/O", "Non-empty polls per I/O", "Aim"]
    with closing(RdmaGuest()) as guest:
        return Block(KEY, markdown.table(header, [cells(rig, guest, row) for row in rows]))
