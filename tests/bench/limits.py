"""How closely a saturated device keeps to its rate limits."""

from contextlib import closing
from dataclasses import dataclass

from bench import markdown
from bench.devices import NULL
from bench.meter import run_load
from bench.page import Block
from bench.rig import Rig
from bench.spread import spread_of
from support.builds import RELEASE
from support.daemon import Daemon

KEY = "limits"
ROUNDS, SECONDS = 3, 2


@dataclass(frozen=True)
class Row:
    name: str
    rate: int
    io_bytes: int
    reads: int

    @property
    def iops(self) -> float:
        return self.rate if "ios" in self.name else (self.rate << 20) / self.io_bytes


ROWS = [
    Row("rw_ios_per_sec", 1000, 4096, 50),
    Row("rw_ios_per_sec", 100_000, 4096, 50),
    Row("rw_mbytes_per_sec", 200, 16384, 50),
    Row("r_mbytes_per_sec", 500, 131072, 100),
    Row("w_mbytes_per_sec", 10, 4096, 0),
]


def measure(rig: Rig, row: Row) -> list[str]:
    """A reactor on each core, since they must share the limit."""
    mask = hex(1 << rig.daemon_core | 1 << rig.load_core)
    options = f"-c 4 -q 8 -o {row.io_bytes} -M {row.reads}"
    with closing(Daemon(RELEASE, "-m", mask, program=rig.contenders[0].program)) as daemon:
        rig.note_version(rig.names[0], daemon.rpc.spdk_get_version()["version"])
        export = NULL.serve(daemon)
        daemon.rpc.call("bdev_set_qos_limit", {"name": NULL.module, row.name: row.rate})
        share = spread_of(
            run_load(rig, daemon, export, options, SECONDS).figures["iops"] / row.iops
            for _ in range(min(rig.rounds, ROUNDS))
        )
    verdict = markdown.verdict("within 5%", abs(share.median - 1) <= 0.05)
    return [f"`{row.name}` of {row.rate:,}", f"`{options}`", markdown.ratio(share), verdict]


def report(rig: Rig, rows: list[Row]) -> Block:
    header = ["Limit", "Options of `nvme-load`", "Reached, as a share of the limit", "Aim"]
    return Block(KEY, markdown.table(header, [measure(rig, row) for row in rows]))
