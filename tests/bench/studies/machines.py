"""Where a target or an initiator runs. All is done by shell commands, so any place will do."""

import shlex
import subprocess
from dataclasses import dataclass
from typing import Protocol

from bench.rig import BenchError


class Machine(Protocol):
    def run(self, command: str) -> str:
        """The output of a bash command, which must succeed."""


@dataclass(frozen=True)
class Shell:
    """A program that takes a command line as its last argument, as ssh does."""

    program: tuple[str, ...] = ("sh", "-c")

    def run(self, command: str) -> str:
        line = shlex.join(["bash", "-e", "-o", "pipefail", "-c", command])
        done = subprocess.run(
            [*self.program, line], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            raise BenchError(
                f"status {done.returncode} from: {command}\n{done.stdout}{done.stderr}"
            )
        return done.stdout.strip()


def mask(cores: list[int]) -> str:
    return hex(sum(1 << core for core in cores))


def until(condition: str) -> str:
    """A command that waits for another to succeed, for about a minute at most."""
    return (
        f"for ((tries = 0; ; tries++)); do {condition} && break; ((tries < 1200)); sleep 0.05; done"
    )


def cores_used(before: str, after: str, cores: list[int] | None) -> float:
    """From two readings of /proc/stat: the time that these cores, or all, were not idle."""

    def ticks(text: str) -> dict[int, tuple[int, int]]:
        rows = (line.split() for line in text.splitlines() if line[3:4].isdigit())
        # Idle, waiting for I/O and stolen are not work.
        return {
            int(name[3:]): (sum(map(int, row[:3] + row[5:7])), sum(map(int, row[:8])))
            for name, *row in rows
            if name.startswith("cpu")
        }

    first, last = ticks(before), ticks(after)
    return sum(
        (last[core][0] - first[core][0]) / max(last[core][1] - first[core][1], 1)
        for core in cores or last
    )
