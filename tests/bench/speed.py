"""Runs the speed rows, with the contenders taking turns."""

import itertools
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from basalt import RpcError
from bench.devices import RAM, Device
from bench.meter import Run, run_load, wait_for_hang_ups
from bench.rig import Contender, Rig, progress, take_turns
from bench.workloads import LARGE, Row
from support.daemon import Daemon, Export

# For each contender's name, its run in each round.
Rounds = dict[str, list[Run]]


@dataclass(frozen=True)
class Target:
    """A daemon that is stopped except during its own runs, since SPDK never sleeps."""

    name: str
    daemon: Daemon
    export: Export

    def pause(self) -> None:
        os.kill(self.daemon.pid, signal.SIGSTOP)

    def resume(self) -> None:
        os.kill(self.daemon.pid, signal.SIGCONT)

    def run(self, rig: Rig, options: str, seconds: float) -> Run:
        self.resume()
        run = run_load(rig, self.daemon, self.export, options, seconds)
        wait_for_hang_ups(self.daemon, self.export)
        self.pause()
        return run


@contextmanager
def targets_serving(
    rig: Rig, device: Device, contenders: list[Contender]
) -> Iterator[list[Target]]:
    with device.backing_file(rig.disk_folder) as file, ExitStack() as stack:
        targets: list[Target] = []
        for contender in contenders:
            with ExitStack() as attempt:
                daemon = attempt.enter_context(rig.start(contender))
                try:
                    target = Target(contender.name, daemon, device.serve(daemon, file))
                except RpcError as error:
                    # SPDK is often built without io_uring.
                    if contender is contenders[0] or not file:
                        raise
                    progress(f"{contender.name} is left out of {device}: {error}")
                    continue
                stack.push(attempt.pop_all())
            target.pause()
            targets.append(target)
            if device.module == RAM.module:
                # Memory that was never written may read faster than it should.
                shape = "-o 8192" if device.iscsi else f"{LARGE} {'-T' * device.tls}"
                target.run(rig, f"{shape} -M 0", 4 * rig.seconds)
        yield targets


def run_rounds(rig: Rig, targets: list[Target], options: str) -> Rounds:
    for target in targets:
        target.run(rig, options, rig.seconds / 2)  # to warm up
    runs = take_turns(targets, rig.rounds, lambda target: target.run(rig, options, rig.seconds))
    return {target.name: each for target, each in zip(targets, runs, strict=True)}


def measure(rig: Rig, rows: list[Row]) -> dict[Row, Rounds]:
    results = {}
    for device, device_rows in itertools.groupby(rows, lambda row: row.device):
        with targets_serving(rig, device, rig.contenders) as targets:
            by_options: dict[str, Rounds] = {}
            for row in device_rows:
                progress(row.name)
                if row.options not in by_options:
                    by_options[row.options] = run_rounds(rig, targets, row.options)
                results[row] = by_options[row.options]
    return results
