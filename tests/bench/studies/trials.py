"""One load of one target by one initiator."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from bench.rig import BenchError
from bench.studies.initiators import Device, Figures, Initiator, Load
from bench.studies.machines import cores_used, until
from bench.studies.setting import Setting
from bench.studies.targets import Target

# By which a load outlasts its metering. A slow machine needs more, and gets another try.
SPARE_SECONDS = [1, 4, 16]


@dataclass(frozen=True)
class Trial:
    target: Target
    target_cores: list[int]
    initiator: Initiator
    load: Load

    @contextmanager
    def _ready(self, setting: Setting, load: Load) -> Iterator[str]:
        device: Device = setting.ssd or setting.endpoint
        with ExitStack() as stack:
            if not setting.ssd:
                stack.enter_context(self.target.serving(setting.endpoint, self.target_cores))
            stack.callback(self.initiator.finish, setting.here, device)
            yield self.initiator.prepare(setting.here, device, load)

    def run(self, setting: Setting) -> Figures:
        with self._ready(setting, self.load) as command:
            return self.initiator.read(setting.here.run(command))

    def iops_per_core(self, setting: Setting) -> float:
        """Of the target's cores, or with an SSD the initiator's, while the load is steady."""
        # A machine that is only the target has its interrupts counted too, wherever they land.
        cores = self.load.cores if setting.ssd else None if setting.is_remote else self.target_cores
        for spare in SPARE_SECONDS:
            load = replace(self.load, seconds=self.load.seconds + spare)
            with self._ready(setting, load) as command, self._metering(setting) as readings:
                output = setting.here.run(command)
            if len(readings) == 2:
                before, after = readings
                return self.initiator.read(output).iops / cores_used(before, after, cores)
        raise BenchError("each load ended before the use of the cores could be read")

    @contextmanager
    def _metering(self, setting: Setting) -> Iterator[list[str]]:
        """Afterwards the list has those of two readings of /proc/stat that fell within the load."""
        at, connections = setting.endpoint, len(self.load.cores) * self.load.connections
        is_loaded = "true" if setting.ssd else f"(({at.sockets('established')} > {connections}))"
        start = "sleep 0.5" if setting.ssd else until(is_loaded)
        read = "grep ^cpu /proc/stat"
        file, pid = at.machine.run(
            "file=$(mktemp /tmp/basalt-bench-XXXXXX);"
            f"{{ {start}; sleep 0.2; {read}; echo +; sleep {self.load.seconds}; {read};"
            f" {is_loaded} && echo +; }} </dev/null &>$file & echo $file $!"
        ).split()
        readings: list[str] = []
        try:
            yield readings
        finally:
            readings += at.machine.run(f"kill {pid} || :; cat {file}; rm {file}").split("+")[:-1]
