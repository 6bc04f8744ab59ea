"""Runs basalt-perf."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest
from outcome import Outcome

from support.children import die_with_parent

CORES = sorted(os.sched_getaffinity(0))[:2]
TWO_CORES = hex(sum(1 << core for core in CORES))
needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="it needs two cores")
UNTIL_STOPPED = "-t 1000 -S 0.01"


def location(port, nqn=None, more=""):
    subsystem = f" subnqn:{nqn}" if nqn else ""
    return f"trtype:TCP adrfam:IPv4 traddr:127.0.0.1 trsvcid:{port}{subsystem} {more}"


class PerfOutcome(Outcome):
    @property
    def report(self):
        return json.loads(self.output)


class Perf:
    """In each method, `flags` is split at spaces, and further arguments are passed whole."""

    def __init__(self, build):
        self.program = build.folder / "basalt-perf"
        self.environment = {**os.environ, **build.environment}

    @contextmanager
    def start(self, flags, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            [self.program, "--output-format=json", *flags.split(), *arguments],
            text=True,
            env=self.environment,
            preexec_fn=die_with_parent,
            **pipes | options,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def running(self, flags, *arguments):
        """Yields the process once it has shown progress."""
        with self.start(f"{UNTIL_STOPPED} {flags}", *arguments) as process:
            assert any(line.startswith("running ") for line in process.stderr)
            yield process

    @staticmethod
    def outcome(process):
        return PerfOutcome.of(process)

    def run(self, flags, *arguments, **options):
        with self.start(flags, *arguments, **options) as process:
            return self.outcome(process)

    def succeed(self, flags, *arguments):
        outcome = self.run(flags, *arguments)
        assert outcome.status == 0, outcome.errors
        return outcome

    def fail(self, flags, *arguments):
        outcome = self.run(flags, *arguments)
        assert outcome.status == 1, outcome.errors
        return outcome
