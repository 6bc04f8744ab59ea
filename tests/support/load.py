"""Runs the load generators, tests/tools/nvme-load.c and iscsi-load.c."""

import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from support.builds import ROOT
from support.children import die_with_parent
from support.daemon import Export
from support.keys import Key

TOOLS = ROOT / "tests" / "tools"
LIBRARIES = ["-lisal", "-lssl", "-lcrypto"]
HOST_NQN = "nqn.2014-08.org.nvmexpress:uuid:01000000-0000-0000-0000-000000000000"
TLS_KEY = Key("NVMeTLSkey-1", 0, b"k" * 32)

Figures = dict[str, Any]


@dataclass(frozen=True)
class IscsiExport(Export):
    """Its `nqn` is the target's name, and its `nsid` the LUN."""


def compile_load_generator(folder: Path, name: str = "nvme-load") -> Path:
    program, source = folder / name, TOOLS / f"{name}.c"
    changed = max(each.stat().st_mtime for each in TOOLS.glob(f"{name}*"))
    if not program.exists() or program.stat().st_mtime < changed:
        # Another test run may be using the program, so it is replaced in one step.
        fresh = folder / f"{name}.{os.getpid()}"
        flags = ["-D_GNU_SOURCE", "-O2", "-fno-strict-aliasing", "-Wall", "-Wextra", "-Werror"]
        subprocess.run(
            ["cc", *flags, "-Wno-missing-field-initializers", "-o", fresh, source, *LIBRARIES],
            check=True,
        )
        fresh.replace(program)
    return program


class Load:
    """One run, in the background."""

    def __init__(self, command: list[str], core: int | None) -> None:
        def prepare_child() -> None:
            die_with_parent()
            if core is not None:
                os.sched_setaffinity(0, {core})

        self.command = command
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, preexec_fn=prepare_child
        )
        assert self.process.stdout
        self._output = self.process.stdout
        self._last_line = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.kill()

    def ready(self) -> Self:
        """Wait until every connection is up and the load, or the holding, has begun."""
        self._last_line = self._last_line or self._output.readline()
        assert "ready" in json.loads(self._last_line), f"{self}: {self._last_line}"
        return self

    def wait(self, check: bool = True) -> Figures:
        """Return the figures, or {"failed": why}. With check, assert that all went well."""
        for line in self._output:
            self._last_line = line
        status = self.process.wait()
        assert status == 0 or not check, f"{self}: status {status}: {self._last_line}"
        figures: Figures = json.loads(self._last_line) if status >= 0 else {"failed": "killed"}
        return figures

    def release(self) -> Figures:
        """End a -H run, and assert that every connection still answers."""
        self.ready().process.send_signal(signal.SIGUSR1)
        return self.wait()

    def finish(self, check: bool = True) -> Figures:
        """End a load before its time, and wait()."""
        self.process.send_signal(signal.SIGUSR2)
        return self.wait(check)

    def __str__(self) -> str:
        return " ".join(self.command)

    def kill(self) -> None:
        with self.process:
            self.process.kill()


class LoadGenerator:
    """Options are those at the top of nvme-load.c. A run lasts half a second unless -t is given.

    >>> nvme_load(export, "-V", "-M", 50)["iops"]
    >>> background = nvme_load.start(export, "-t", 3).ready()
    >>> background.wait()["errors"]
    """

    def __init__(self, program: Path, core: int | None = None) -> None:
        self.program = program
        self._core = core
        self._loads: list[Load] = []

    def start(self, export: Export, *options: object) -> Load:
        target = ["-n", export.nqn, "-p", export.port, "-N", export.nsid]
        program = self.program
        if isinstance(export, IscsiExport):
            program = compile_load_generator(program.parent, "iscsi-load")
        arguments = [program, *target, "-a", "-t", 0.5, *options]
        self._loads.append(Load([str(argument) for argument in arguments], self._core))
        return self._loads[-1]

    def __call__(self, export: Export, *options: object, check: bool = True) -> Figures:
        return self.start(export, *options).wait(check)

    def close(self) -> None:
        while self._loads:
            self._loads.pop().kill()
