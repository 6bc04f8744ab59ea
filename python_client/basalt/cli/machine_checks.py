"""Judges a machine's settings. docs/watching.md lists the checks."""

import math
from collections.abc import Callable, Iterator
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from ..wording import counted, size
from .machine import UIO, VFIO, Machine
from .values import MIB

HUGEPAGES = "sys/kernel/mm/hugepages/hugepages-2048kB"
RDMA_DEVICES = "sys/class/infiniband/*"
REACTOR_BUFFER_BYTES = 256 * MIB  # basaltd's default
# The least value of each setting's last number, and what a lower one costs.
TCP_FLOORS = {
    "net.ipv4.tcp_rmem": (4 * MIB, "a queue of long writes will stall"),
    "net.ipv4.tcp_wmem": (4 * MIB, "a queue of long reads will stall"),
    "net.ipv4.tcp_window_scaling": (1, "a connection has only 64 KiB in flight"),
    "net.ipv4.tcp_sack": (1, "lost packets are slow to be made good"),
    "net.core.somaxconn": (4096, "hosts that reconnect together may have to try again"),
}


class Level(Enum):
    OK = "ok"
    UNKNOWN = "unknown"
    ADVICE = "advice"
    PROBLEM = "PROBLEM"  # something that has been set up cannot work


class Finding(NamedTuple):
    level: Level
    fact: str
    cure: str = ""


def hugepages(machine: Machine) -> Iterator[Finding]:
    total, free = (
        2 * MIB * sum(machine.numbers(f"{HUGEPAGES}/{name}_hugepages")) for name in ("nr", "free")
    )
    wanted = total // MIB + 1024
    cure = f"run basalt-setup hugepages {wanted}, or set HUGEMEM={wanted} in /etc/default/basalt"
    on_uio = [ssd.address for ssd in machine.ssds() if ssd.driver == UIO]
    if free:
        yield Finding(Level.OK, f"{size(free)} free of {size(total)}")
        return
    if total:
        yield Finding(Level.ADVICE, f"all {size(total)} are in use", cure)
    elif on_uio:
        yield Finding(Level.PROBLEM, f"none, and {UIO} needs them for {', '.join(on_uio)}", cure)
    else:
        yield Finding(Level.ADVICE, "none of 2 MiB; the daemon will use ordinary memory", cure)
    transparent = "sys/kernel/mm/transparent_hugepage/enabled"
    if "[never]" in machine.text(transparent):
        fact = "transparent hugepages are off too, so I/O buffers get small pages"
        yield Finding(Level.ADVICE, fact, f"echo madvise > /{transparent}")


def iommu(machine: Machine) -> Iterator[Finding]:
    cure = "enable it in the firmware (VT-d, AMD-Vi or SMMU)"
    if "GenuineIntel" in machine.text("proc/cpuinfo"):
        cure = "enable VT-d in the firmware, and boot with intel_iommu=on"
    for word in machine.text("proc/cmdline").split():
        if word.endswith("iommu=off"):
            cure = f"take {word} off the kernel's command line"
    if not (ssds := machine.ssds()):
        state = "on" if machine.has("sys/class/iommu/*") else "off"
        yield Finding(Level.OK, f"{state}; there is no NVMe SSD to need it")
    for ssd in ssds:
        if ssd.driver == UIO and ssd.is_translated:
            fact = f"{ssd.address} is bound to {UIO}, whose transfers the IOMMU blocks"
            yield Finding(
                Level.PROBLEM, fact, f"run basalt-setup bind --driver {VFIO} {ssd.address}"
            )
        elif ssd.has_iommu:
            yield Finding(Level.OK, f"on for {ssd.address}")
        elif ssd.driver == VFIO:
            yield Finding(Level.PROBLEM, f"off for {ssd.address}, which is bound to {VFIO}", cure)
        else:
            fact = f"off for {ssd.address}, so only root can drive it, through {UIO}"
            yield Finding(Level.ADVICE, fact, cure)


def locked_memory(machine: Machine) -> Iterator[Finding]:
    is_needed = machine.has(RDMA_DEVICES) or any(ssd.driver == VFIO for ssd in machine.ssds())
    cure = (
        "run ulimit -l unlimited before basaltd, or give its unit LimitMEMLOCK=infinity, "
        "as basalt.service has"
    )
    for process in machine.daemons() or ["self"]:
        who = "a daemon started from here" if process == "self" else f"basaltd (process {process})"
        limit = machine.lockable_bytes(process)
        if limit is None:
            yield Finding(Level.UNKNOWN, f"cannot read /proc/{process}/limits")
        elif limit == math.inf:
            yield Finding(Level.OK, f"{who} has no limit")
        elif limit >= REACTOR_BUFFER_BYTES:
            fact = f"{who} may lock {size(limit)}: the I/O buffers of "
            yield Finding(Level.OK, fact + counted(int(limit // REACTOR_BUFFER_BYTES), "reactor"))
        else:
            # Without a daemon, the next one may well be the service's, which has no limit.
            level = Level.PROBLEM if is_needed and process != "self" else Level.ADVICE
            fact = f"{who} may lock only {size(limit)}, too little for RDMA or VFIO"
            yield Finding(level, fact, cure)


def rdma(machine: Machine) -> Iterator[Finding]:
    if not (devices := machine.find(RDMA_DEVICES)):
        cure = "for RDMA, load the card's driver, or run rdma link add rxe0 type rxe netdev eth0"
        yield Finding(Level.OK, "no device; NVMe/TCP needs none", cure)
        return
    for device in devices:
        for port in machine.find(f"{device}/ports/*"):
            state = machine.text(f"{port}/state").rpartition(" ")[2]
            link = machine.text(f"{port}/link_layer")
            fact = f"{Path(device).name} port {Path(port).name} ({link}) is {state.lower()}"
            if state == "ACTIVE":
                yield Finding(Level.OK, fact)
            elif state == "INIT":
                yield Finding(Level.ADVICE, fact, "start a subnet manager, such as opensm")
            else:
                yield Finding(Level.ADVICE, fact, "check its cable, and bring its interface up")
    for path, part, cure in [
        (
            "sys/class/infiniband_verbs/uverbs*",
            "the kernel's verbs interface",
            "modprobe ib_uverbs",
        ),
        ("sys/class/misc/rdma_cm", "the connection manager", "modprobe rdma_ucm"),
        ("etc/libibverbs.d/*.driver", "the user-space driver", "install ibverbs-providers"),
    ]:
        if not machine.has(path):
            yield Finding(Level.PROBLEM, f"{part} is missing", cure)


def tcp(machine: Machine) -> Iterator[Finding]:
    for name, (floor, cost) in TCP_FLOORS.items():
        if not (numbers := machine.numbers(f"proc/sys/{name.replace('.', '/')}")):
            yield Finding(Level.UNKNOWN, f"cannot read {name}")
            continue
        fact = f"{name} is {' '.join(map(str, numbers))}"
        if numbers[-1] >= floor:
            yield Finding(Level.OK, fact)
        else:
            wanted = " ".join(map(str, [*numbers[:-1], floor]))
            cure = f"run sysctl -w '{name}={wanted}', and put the same in /etc/sysctl.d"
            yield Finding(Level.ADVICE, f"{fact}, so {cost}", cure)


CHECKS: dict[str, Callable[[Machine], Iterator[Finding]]] = {
    "Hugepages": hugepages,
    "IOMMU": iommu,
    "Locked memory": locked_memory,
    "RDMA": rdma,
    "TCP": tcp,
}
