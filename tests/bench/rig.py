"""What every measurement shares: the contenders, their core, and the load generator."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from support.builds import RELEASE
from support.daemon import Daemon, Export
from support.load import LoadGenerator

T = TypeVar("T")
R = TypeVar("R")

LONGEST_HOLD_SECONDS = 1_000_000


class BenchError(Exception):
    """A measurement cannot be made."""


@dataclass(frozen=True)
class Contender:
    """A target that takes SPDK's flags and RPC methods."""

    name: str
    program: Path


@dataclass
class Rig:
    contenders: list[Contender]
    generator: LoadGenerator
    daemon_core: int
    load_core: int
    rounds: int
    seconds: float
    disk_folder: Path
    profiles: bool
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [contender.name for contender in self.contenders]

    def note_version(self, name: str, version: str) -> None:
        self.versions[name] = " ".join(version.split()[:2])

    def ask_version(self, name: str, program: Path) -> None:
        self.note_version(name, output_of(program, "--version"))

    @contextmanager
    def start(self, contender: Contender, *flags: str | Path) -> Iterator[Daemon]:
        """A daemon that has answered a call, with its helper threads on its reactor's core."""
        daemon = Daemon(
            RELEASE,
            "-u",
            "-m",
            hex(1 << self.daemon_core),
            *flags,
            program=contender.program,
            preexec=lambda: os.sched_setaffinity(0, {self.daemon_core}),
        )
        # Stopped gently even after a failure, since a killed SPDK leaves files behind.
        with closing(daemon):
            self.note_version(contender.name, daemon.rpc.spdk_get_version()["version"])
            try:
                yield daemon
            except Exception:
                progress(f"{contender.name}'s log:\n{daemon.log()}")
                raise

    @contextmanager
    def holding(self, export: Export, connections: int, *options: str) -> Iterator[None]:
        """Idle connections, each of which must answer a command before and after."""
        hold = ("-H", connections, "-t", LONGEST_HOLD_SECONDS)
        with self.generator.start(export, *hold, *options) as load:
            load.ready()
            yield
            load.release()


def in_turn(sides: Sequence[T], round_number: int) -> Sequence[T]:
    """Every other round runs backwards, so that a drifting machine favours no side."""
    return sides[::-1] if round_number % 2 else sides


def take_turns(sides: Sequence[T], rounds: int, measure: Callable[[T], R]) -> list[list[R]]:
    """For each side, its result in each round."""
    results: list[list[R]] = [[] for _ in sides]
    for number in range(rounds):
        for side, its_results in in_turn(list(zip(sides, results, strict=True)), number):
            its_results.append(measure(side))
    return results


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise BenchError(f"{command[0]} exited with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def choose_cores() -> tuple[int, int]:
    """One for the daemon and one for the load, not two threads of one core if that can be."""

    def siblings(cpu: int) -> str:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()

    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise BenchError("it needs two cores, one for the daemon and one for the load")
    return first, min(others, key=lambda cpu: siblings(cpu) == siblings(first))


def progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)
