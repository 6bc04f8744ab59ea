"""One run of the load generator, and what it cost the daemon."""

import ctypes
import json
import os
import signal
import time
from collections.abc import Sized
from dataclasses import dataclass

from bench.rig import BenchError, Rig
from support.daemon import Daemon, Export
from support.load import Figures, IscsiExport
from support.waiting import wait_until

_libc = ctypes.CDLL(None)


@dataclass(frozen=True)
class Usage:
    """Seconds: on the clock, of CPU in all of a daemon's threads, and busy in its reactor."""

    elapsed: float
    cpu: float
    busy: float

    def __sub__(self, earlier: "Usage") -> "Usage":
        return Usage(
            self.elapsed - earlier.elapsed, self.cpu - earlier.cpu, self.busy - earlier.busy
        )

    @property
    def cpu_percent(self) -> float:
        return 100 * self.cpu / self.elapsed


def cpu_seconds(pid: int) -> float:
    """From the process's clock, since /proc counts only hundredths of a second."""
    clock = ctypes.c_int()
    if error := _libc.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def usage_of(daemon: Daemon) -> Usage:
    stats = daemon.rpc.thread_get_stats()
    busy = sum(thread["busy"] for thread in stats["threads"]) / stats["tick_rate"]
    return Usage(time.monotonic(), cpu_seconds(daemon.pid), busy)


@dataclass(frozen=True)
class Run:
    figures: Figures
    usage: Usage

    @property
    def work_us(self) -> float:
        """The reactor's busy time for each I/O."""
        figures = self.figures
        ios: float = figures["ios"] * (1 + figures["stream_iops"] / figures["iops"])
        return 1e6 * self.usage.busy / ios


def run_load(rig: Rig, daemon: Daemon, export: Export, options: str, seconds: float) -> Run:
    """The generator waits at both ends, so that connecting and hanging up are not counted."""
    with rig.generator.start(export, "-w", "-t", seconds, *options.split()) as load:
        load.ready()
        before = usage_of(daemon)
        load.process.send_signal(signal.SIGUSR1)
        assert load.process.stdout
        report = load.process.stdout.readline()
        usage = usage_of(daemon) - before
        load.process.send_signal(signal.SIGUSR1)
        if load.process.wait():
            raise BenchError(f"{load}: {report.strip()}")
    return Run(json.loads(report), usage)


def wait_for_hang_ups(daemon: Daemon, export: Export) -> None:
    """So that one run's closing is not the next one's work."""

    def connections() -> Sized:
        if isinstance(export, IscsiExport):
            return daemon.rpc.iscsi_get_connections()
        return daemon.rpc.nvmf_subsystem_get_controllers(nqn=export.nqn)

    wait_until(lambda: not connections(), "the daemon to close its connections", interval=0.005)
