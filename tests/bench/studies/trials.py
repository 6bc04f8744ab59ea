"""One load of one target by one initiator."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from bench.studies.initiators import Device, Figures, Initiator, Load
from bench.studies.machines import cores_used, until
from bench.studies.setting import Setting
from bench.studies.targets import Target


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
        load = replace(self.load, seconds=self.load.seconds + 1)
        at, connections = setting.endpoint, len(load.cores) * load.connections
        is_loaded = (
            "sleep 0.5"
            if setting.ssd
            else until(f"(({at.sockets('established')} > {connections}))")
        )
        with self._ready(setting, load) as command:
            files = setting.here.run("mktemp -d /tmp/basalt-bench-XXXXXX")
            setting.here.run(
                f"cd {files}; {{ {command} >output && echo 0 >status || echo 1 >status; }}"
                " </dev/null &>errors &"
            )
            try:
                before, after = at.machine.run(
                    f"{is_loaded}; sleep 0.2; grep ^cpu /proc/stat; echo +;"
                    f"sleep {self.load.seconds}; grep ^cpu /proc/stat"
                ).split("+")
            finally:
                output = setting.here.run(
                    f"cd {files}; {until('[[ -s status ]]')}; cat errors >&2; cat output;"
                    f"status=$(<status); rm -r {files}; exit $status"
                )
        # A machine that is only the target has its interrupts counted too, wherever they land.
        cores = load.cores if setting.ssd else None if setting.is_remote else self.target_cores
        return self.initiator.read(output).iops / cores_used(before, after, cores)
