"""Runs the load generator, tests/tools/nvme-load.c."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any, Self

from support.builds import ROOT
from support.children import die_with_parent
from support.daemon import Export

SOURCE = ROOT / "tests" / "tools" / "nvme-load.c"

Figures = dict[str, Any]


def compile_load_generator(folder: Path) -> Path:
    program = folder / "nvme-load"
    if not program.exists() or program.stat().st_mtime < SOURCE.stat().st_mtime:
        # Another test run may be using the program, so it is replaced in one step.
        fresh = folder / f"nvme-load.{os.getpid()}"
        flags = ["-D_GNU_SOURCE=", "-O2", "-fno-strict-aliasing", "-Wall", "-Wextra", "-Werror"]
        subprocess.run(["cc", *flags, "-o", fresh, SOURCE, "-lisal"], check=True)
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.kill()

    def wait(self, check: bool = True) -> Figures:
        """Return the figures, or {"failed": why}. With check, assert that all went well."""
        output, _ = self.process.communicate()
        status = self.process.returncode
        assert status == 0 or not check, f"{' '.join(self.command)}: status {status}: {output}"
        figures: Figures = json.loads(output) if output else {"failed": f"status {status}"}
        return figures

    def kill(self) -> None:
        with self.process:
            self.process.kill()


class LoadGenerator:
    """Options are those at the top of nvme-load.c. A run lasts half a second unless -t is given.

    >>> nvme_load(export, "-V", "-M", 50)["iops"]
    >>> background = nvme_load.start(export, "-t", 3)
    >>> background.wait()["errors"]
    """

    def __init__(self, program: Path, core: int | None = None) -> None:
        self.program = program
        self._core = core
        self._loads: list[Load] = []

    def start(self, export: Export, *options: object) -> Load:
        arguments = [self.program, "-n", export.nqn, "-p", export.port, "-t", 0.5, *options]
        self._loads.append(Load([str(argument) for argument in arguments], self._core))
        return self._loads[-1]

    def __call__(self, export: Export, *options: object, check: bool = True) -> Figures:
        return self.start(export, *options).wait(check)

    def close(self) -> None:
        while self._loads:
            self._loads.pop().kill()
