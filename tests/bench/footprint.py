"""What the daemon costs to start, to leave idle and to fill."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench import markdown, state
from bench.devices import NULL
from bench.meter import run_load, usage_of
from bench.page import Block
from bench.rig import BenchError, Contender, Rig, progress, take_turns
from bench.spread import Spread, paired_ratio, spread_of
from support.daemon import RPC_PY, Daemon, Export

KEY = "footprint"
SUBSYSTEMS = 1000
NAMESPACES, CONNECTIONS = 4096, 2048
FEW_IDLE, WEIGHED_IDLE, MANY_IDLE = 100, 512, 2000
# A small share of a core takes longer to measure than a speed does.
CPU_WINDOW_RUNS = 4
SHORT_RUNS = 8  # in the time of one


def seconds_to_answer(rig: Rig, contender: Contender) -> float:
    started = time.monotonic()
    with rig.start(contender):
        return time.monotonic() - started


def empty_mib(rig: Rig, contender: Contender) -> float:
    with rig.start(contender) as daemon:
        daemon.rpc.framework_wait_init()
        return daemon.resident_bytes() / 2**20


def idle_cpu(rig: Rig, contender: Contender) -> float:
    with rig.start(contender) as daemon, rig.holding(NULL.serve(daemon), FEW_IDLE):
        before = usage_of(daemon)
        time.sleep(CPU_WINDOW_RUNS * rig.seconds)
        return (usage_of(daemon) - before).cpu_percent


def paced_cpu(iops: int, rig: Rig, contender: Contender) -> float:
    with rig.start(contender) as daemon:
        run = run_load(rig, daemon, NULL.serve(daemon), f"-r {iops}", CPU_WINDOW_RUNS * rig.seconds)
    if run.figures["iops"] < 0.95 * iops:
        raise BenchError(f"{contender.name} served {run.figures['iops']} of {iops} paced IOPS")
    return run.usage.cpu_percent


def seconds_for_subsystems(rig: Rig, contender: Contender) -> float:
    with rig.start(contender) as daemon:
        daemon.ensure_transport()
        started = time.monotonic()
        for number in range(SUBSYSTEMS):
            daemon.rpc.nvmf_create_subsystem(nqn=f"nqn.2026-01.org.example:{number}")
        return time.monotonic() - started


def seconds_for_a_command(rig: Rig, contender: Contender) -> Spread:
    times = []
    with rig.start(contender) as daemon:
        command = [sys.executable, str(RPC_PY), "-s", str(daemon.socket), "bdev_get_bdevs"]
        for _ in range(rig.rounds):
            started = time.monotonic()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            times.append(time.monotonic() - started)
    return spread_of(times)


def mib_when_full(rig: Rig, contender: Contender) -> float:
    """Fails unless every namespace and every connection answers."""
    with rig.start(contender) as daemon:
        for nsid in range(1, NAMESPACES + 1):
            NULL.create(daemon, f"null{nsid}")
        first = daemon.export("null1", max_namespaces=NAMESPACES)
        for nsid in range(2, NAMESPACES + 1):
            daemon.rpc.nvmf_subsystem_add_ns(nqn=first.nqn, namespace={"bdev_name": f"null{nsid}"})
        with rig.holding(Export(first.nqn, first.port, NAMESPACES), CONNECTIONS, "-A", "-F"):
            return daemon.resident_bytes() / 2**20


def kib_per_connection(rig: Rig, contender: Contender) -> float:
    with rig.start(contender) as daemon:
        export = NULL.serve(daemon)
        # The first host bears the costs that come only once.
        with rig.holding(export, 2, "-F"):
            before = daemon.resident_bytes()
            with rig.holding(export, WEIGHED_IDLE, "-F"):
                return (daemon.resident_bytes() - before) / WEIGHED_IDLE / 1024


def crowded_ratio(rig: Rig, contender: Contender) -> Spread:
    """The difference to find is small, so the runs of a pair follow each other closely."""

    def iops(daemon: Daemon) -> float:
        run = run_load(rig, daemon, exports[daemon], "-q 128", rig.seconds / SHORT_RUNS)
        return float(run.figures["iops"])

    with rig.start(contender) as crowded, rig.start(contender) as empty:
        exports = {daemon: NULL.serve(daemon) for daemon in (crowded, empty)}
        with rig.holding(exports[crowded], MANY_IDLE):
            beside_many, alone = take_turns([crowded, empty], SHORT_RUNS * rig.rounds, iops)
    return paired_ratio(beside_many, alone)


Measure = Callable[[Rig, Contender], Spread]


def repeated(times: int, measure: Callable[[Rig, Contender], float]) -> Measure:
    """Never more often than there are rounds."""
    return lambda rig, contender: spread_of(
        measure(rig, contender) for _ in range(min(times, rig.rounds))
    )


@dataclass(frozen=True)
class Probe:
    name: str
    measure: Measure
    unit: str | None  # None for a ratio
    under: float | None = None
    over: float | None = None
    peers_too: bool = True

    def show(self, spread: Spread) -> str:
        return markdown.quantity(spread.median, self.unit) if self.unit else markdown.ratio(spread)

    def judge(self, value: float) -> str:
        if self.under is not None:
            unit = self.unit if self.unit == "%" else f" {self.unit}"
            return markdown.verdict(f"under {self.under:g}{unit}", value < self.under)
        if self.over is not None:
            return markdown.verdict(f"over {self.over:g}", value > self.over)
        return markdown.verdict("all answer", True)


PROBES = [
    Probe("Time from start to first RPC answer", repeated(5, seconds_to_answer), "s", under=0.5),
    Probe("Memory when empty", repeated(1, empty_mib), "MiB", under=64),
    Probe(f"CPU with {FEW_IDLE} idle connections", repeated(1, idle_cpu), "%", under=1),
    Probe("CPU at 1,000 IOPS", repeated(1, partial(paced_cpu, 1000)), "%", under=10),
    Probe("CPU at 10,000 IOPS", repeated(1, partial(paced_cpu, 10_000)), "%", under=40),
    Probe(
        f"Time to create {SUBSYSTEMS:,} subsystems, one call at a time",
        repeated(1, seconds_for_subsystems),
        "s",
        under=1,
    ),
    Probe(
        f"Memory holding {NAMESPACES:,} namespaces and {CONNECTIONS:,} connections",
        repeated(1, mib_when_full),
        "MiB",
        peers_too=False,
    ),
    Probe("Memory per idle connection", repeated(1, kib_per_connection), "KiB", under=64),
    Probe(
        f"IOPS beside {MANY_IDLE:,} idle connections, as a ratio to none",
        crowded_ratio,
        None,
        over=0.95,
        peers_too=False,
    ),
    Probe(
        "Time for one call with `rpc.py`", seconds_for_a_command, "s", under=0.1, peers_too=False
    ),
    *(
        Probe(
            f"Time to restore {state.NAMESPACES:,} namespaces on as many {kind}",
            partial(state.seconds_to_restore, kind == "files"),
            "s",
            under=2,
            peers_too=False,
        )
        for kind in ("null devices", "files")
    ),
    Probe(
        f"Changes saved a second beside {state.NAMESPACES:,} namespaces, as a ratio to none",
        state.crowded_change_ratio,
        None,
        over=0.9,
        peers_too=False,
    ),
]


def report(rig: Rig, probes: list[Probe]) -> Block:
    ours, *peers = rig.contenders
    rows = []
    for probe in probes:
        progress(probe.name)
        result = probe.measure(rig, ours)
        theirs = [
            probe.show(probe.measure(rig, peer)) if probe.peers_too else markdown.ABSENT
            for peer in peers
        ]
        rows.append([probe.name, probe.show(result), *theirs, probe.judge(result.median)])
    return Block(KEY, markdown.table(["Measure", *rig.names, "Aim"], rows))
