"""What makes a study's load, on a target or on a local SSD."""

import json
import math
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench.rig import BenchError
from bench.studies.machines import Machine, mask, until
from bench.studies.targets import NQN, Endpoint
from bench.tools import HOST_NQN, peer_iops
from support.builds import ROOT

PERCENTILES = ["50", "99", "99.9", "99.99"]
SETUP = shlex.quote(str(ROOT / "systemd" / "basalt-setup"))

# A target, or the PCI address of an SSD.
Device = Endpoint | str


@dataclass(frozen=True)
class Workload:
    name: str
    pattern: str
    size: int
    read_percent: int


@dataclass(frozen=True)
class Load:
    workload: Workload
    cores: list[int]
    connections: int  # on each core
    depth: int  # of each connection
    seconds: float

    def perf_flags(self, device: Device) -> str:
        """As both basalt-perf and spdk_nvme_perf take them. The second has only whole seconds."""
        place = f"trtype:PCIe traddr:{device}"
        if isinstance(device, Endpoint):
            family = "IPv6" if ":" in device.address else "IPv4"
            place = f"trtype:TCP adrfam:{family} traddr:{device.address} trsvcid:{device.port}"
            place += f" subnqn:{NQN} hostnqn:{HOST_NQN}"
        mix = f"-M {self.workload.read_percent}" * self.workload.pattern.endswith("rw")
        return (
            f"-r {shlex.quote(place)} -c {mask(self.cores)} -P {self.connections}"
            f" -q {self.connections * self.depth} -o {self.workload.size}"
            f" -w {self.workload.pattern} {mix} -t {math.ceil(self.seconds)}"
        )


@dataclass(frozen=True)
class Figures:
    iops: float
    percentiles_us: list[float]


class Initiator(Protocol):
    def prepare(self, machine: Machine, device: Device, load: Load) -> str:
        """Gives the command that makes the load."""

    def finish(self, machine: Machine, device: Device) -> None: ...

    def read(self, output: str) -> Figures: ...


def take_from_kernel(machine: Machine, device: Device) -> None:
    if isinstance(device, str):
        driver = f"/sys/bus/pci/devices/{device}/driver"
        machine.run(f"[[ $(readlink {driver}) == *io[-_]pci* ]] || {SETUP} bind {device}")


@dataclass(frozen=True)
class BasaltPerf:
    program: Path

    def prepare(self, machine: Machine, device: Device, load: Load) -> str:
        take_from_kernel(machine, device)
        return (
            f"{shlex.quote(str(self.program))} -S 0 --output-format=json {load.perf_flags(device)}"
        )

    def finish(self, machine: Machine, device: Device) -> None:
        pass

    def read(self, output: str) -> Figures:
        total = json.loads(output[output.index("{") :])["total"]
        return Figures(total["iops"], [total["percentiles_us"][each] for each in PERCENTILES])


@dataclass(frozen=True)
class SpdkPerf:
    program: Path

    def prepare(self, machine: Machine, device: Device, load: Load) -> str:
        take_from_kernel(machine, device)
        devices = f"-b {device}" if isinstance(device, str) else "--env-context=--no-pci"
        return f"{shlex.quote(str(self.program))} {devices} -L {load.perf_flags(device)}"

    def finish(self, machine: Machine, device: Device) -> None:
        pass

    def read(self, output: str) -> Figures:
        rows = re.findall(r"^\s*([\d.]+)% :\s*([\d.]+)us", output, re.MULTILINE)
        found = {float(rank): float(microseconds) for rank, microseconds in rows}
        if not found.keys() >= set(map(float, PERCENTILES)):
            raise BenchError(f"there are no percentiles in this output:\n{output}")
        return Figures(peer_iops(output), [found[float(each)] for each in PERCENTILES])


class LinuxInitiator:
    """Its driver under fio. The driver has at most one queue for each core."""

    def prepare(self, machine: Machine, device: Device, load: Load) -> str:
        if isinstance(device, Endpoint):
            machine.run(
                f"modprobe -a crc32c nvme-tcp; nvme connect -t tcp -n {NQN} -q {HOST_NQN}"
                f" -a {shlex.quote(device.address)} -s {device.port}"
            )
            controller = f"$(dirname $(grep -lx {NQN} /sys/class/nvme/*/subsysnqn))"
        else:
            controller = f"/sys/bus/pci/devices/{device}/nvme/nvme*"
            machine.run(f"modprobe nvme; compgen -G '{controller}' || {SETUP} reset {device}")
        # With multipath, the disk's name is that of its path without the controller.
        find = f"disk=/dev/$(basename {controller}/nvme*n1 | sed 's/c[0-9]*n/n/')"
        disk = machine.run(f"{until(f'{find}; [[ -b $disk ]]')}; echo $disk")
        return (
            f"fio --name=study --output-format=json --filename={disk} --direct=1 --ioengine=libaio"
            f" --rw={load.workload.pattern} --rwmixread={load.workload.read_percent}"
            f" --bs={load.workload.size} --iodepth={load.connections * load.depth} --norandommap"
            f" --numjobs={len(load.cores)} --cpus_allowed={','.join(map(str, load.cores))}"
            f" --cpus_allowed_policy=split --thread --group_reporting --unified_rw_reporting=1"
            f" --lat_percentiles=1 --percentile_list={':'.join(PERCENTILES)}"
            f" --time_based --runtime={math.ceil(load.seconds)}"
        )

    def finish(self, machine: Machine, device: Device) -> None:
        if isinstance(device, Endpoint):
            machine.run(f"nvme disconnect -n {NQN}")

    def read(self, output: str) -> Figures:
        total = json.loads(output[output.index("{") :])["jobs"][0]["mixed"]
        ranks = total["lat_ns"]["percentile"]
        return Figures(total["iops"], [ranks[f"{float(each):f}"] / 1000 for each in PERCENTILES])
