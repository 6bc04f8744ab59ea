"""The real fio, with a build's engine."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pytest
from outcome import Outcome

from support.children import die_with_parent
from support.config_file import write_config

FIO_RACES = Path(__file__).with_name("fio_races.txt")

VERIFIED = {"rw": "randwrite", "verify": "crc32c", "iodepth": 16}


def moved(job):
    return job["write"]["io_bytes"], job["read"]["io_bytes"]


class FioOutcome(Outcome):
    @property
    def jobs(self):
        """fio puts its own messages before the report."""
        return json.loads(self.output[self.output.index("{\n") :])["jobs"]


@functools.cache
def sanitizer_runtime(name):
    return subprocess.check_output(["cc", f"-print-file-name=lib{name}.so"], text=True).strip()


class Fio:
    """A job is a dict of fio's options. Keyword arguments are global options; None omits one."""

    def __init__(self, build, folder):
        self.engine = build.folder / "libbasalt-fio.so"
        if not self.engine.exists():
            pytest.fail(f"{self.engine} is missing; ./dev test builds it", pytrace=False)
        self.folder = folder
        self._defaults = {"ioengine": self.engine, "thread": 1}
        self._environment = {**os.environ, **build.environment}
        if build.name == "threads":
            once = build.folder / "tests" / "tools" / "libpreload-once.so"
            self._environment["LD_PRELOAD"] = f"{sanitizer_runtime('tsan')}:{once}"
            # fio allocates in its signal handler. And where it ends a function with an unlock, the
            # engine seems to be the caller, of a mutex that nobody was seen to lock.
            self._environment["TSAN_OPTIONS"] += (
                f":suppressions={FIO_RACES}:report_signal_unsafe=0:report_mutex_bugs=0"
            )
        elif build.sanitized:
            # fio itself leaks.
            self._environment |= {
                "LD_PRELOAD": sanitizer_runtime("asan"),
                "ASAN_OPTIONS": "detect_leaks=0",
            }
        self._processes = []

    def configure(self, *calls):
        """Later runs use the file."""
        path = self._defaults["spdk_json_conf"] = write_config(self.folder, *calls)
        return path

    def start(self, *jobs, **options):
        sections = {"global": self._defaults | options}
        sections |= {f"job{index}": job for index, job in enumerate(jobs or [{}])}
        with (self.folder / "jobs.fio").open("w") as file:
            for name, section in sections.items():
                print(f"[{name}]", file=file)
                for key, value in section.items():
                    if value is not None:
                        print(f"{key}={value}", file=file)
        process = subprocess.Popen(
            ["fio", "--output-format=json", "jobs.fio"],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=die_with_parent,
        )
        self._processes.append(process)
        return process

    def finish(self, process):
        return FioOutcome.of(process)

    def succeed(self, process):
        """Returns the report of each job."""
        outcome = self.finish(process)
        assert outcome.status == 0, outcome.errors
        assert not any(job["error"] for job in outcome.jobs), outcome.errors
        return outcome.jobs

    def run(self, *jobs, **options):
        return self.succeed(self.start(*jobs, **options))

    def fail(self, *jobs, **options):
        """Returns the errors."""
        outcome = self.finish(self.start(*jobs, **options))
        assert outcome.status != 0, outcome.errors
        return outcome.errors

    def close(self):
        for process in self._processes:
            if process.returncode is None:
                process.kill()
                process.communicate()
