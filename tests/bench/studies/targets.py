"""What a study loads: a null device behind NVMe/TCP."""

import json
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench.devices import DEVICE_MIB, NULL
from bench.studies.machines import Machine, mask, until
from support.daemon import tcp_address

NQN = "nqn.2026-01.org.example:study"
NVMET = "/sys/kernel/config/nvmet"


@dataclass(frozen=True)
class Endpoint:
    machine: Machine
    address: str
    port: int

    def sockets(self, state: str) -> str:
        """A command that counts them."""
        return f"$(ss -Htn state {state} 'sport = :{self.port}' | wc -l)"


class Target(Protocol):
    def serving(self, at: Endpoint, cores: list[int]) -> AbstractContextManager[None]: ...


@dataclass(frozen=True)
class UserTarget:
    """Basalt or SPDK. It runs only in its own turn, since SPDK never sleeps."""

    program: Path

    @contextmanager
    def serving(self, at: Endpoint, cores: list[int]) -> Iterator[None]:
        method, params = NULL.creation("Null0")
        listener = {"nqn": NQN, "listen_address": tcp_address(at.port, at.address)}
        calls: dict[str, list[tuple[str, object]]] = {
            "bdev": [(method, params)],
            "nvmf": [
                ("nvmf_create_transport", {"trtype": "TCP"}),
                ("nvmf_create_subsystem", {"nqn": NQN, "allow_any_host": True}),
                ("nvmf_subsystem_add_ns", {"nqn": NQN, "namespace": {"bdev_name": "Null0"}}),
                ("nvmf_subsystem_add_listener", listener),
            ],
        }
        sections = [
            {"subsystem": name, "config": [{"method": m, "params": p} for m, p in each]}
            for name, each in calls.items()
        ]
        folder = at.machine.run("mktemp -d /tmp/basalt-bench-XXXXXX")
        pid = at.machine.run(
            f"cd {folder}; echo {shlex.quote(json.dumps({'subsystems': sections}))} >config;"
            f"taskset {mask(cores)} {shlex.quote(str(self.program))} -u -m {mask(cores)}"
            f" -r {folder}/rpc -c config </dev/null &>log & echo $!"
        )
        has_ended = f"! grep -qs '^State:.[^Z]' /proc/{pid}/status"
        try:
            at.machine.run(
                until(f"{{ (({at.sockets('listening')})) || {has_ended}; }}")
                + f"; if {has_ended}; then cat {folder}/log; exit 1; fi"
            )
            yield
        finally:
            at.machine.run(f"kill {pid} || :; {until(has_ended)}; rm -r {folder}")


class LinuxTarget:
    """It works on whichever cores receive its packets, so only their interrupts can confine it."""

    @contextmanager
    def serving(self, at: Endpoint, cores: list[int]) -> Iterator[None]:
        disk, subsystem = "/sys/kernel/config/nullb/study", f"{NVMET}/subsystems/{NQN}"
        port, namespace = f"{NVMET}/ports/{at.port}", f"{subsystem}/namespaces/1"
        settings = {
            f"{disk}/size": DEVICE_MIB,
            f"{disk}/blocksize": 4096,
            f"{disk}/irqmode": 0,
            f"{disk}/power": 1,
            f"{subsystem}/attr_allow_any_host": 1,
            f"{namespace}/device_path": "/dev/study",
            f"{namespace}/enable": 1,
            f"{port}/addr_trtype": "tcp",
            f"{port}/addr_adrfam": "ipv6" if ":" in at.address else "ipv4",
            f"{port}/addr_traddr": shlex.quote(at.address),
            f"{port}/addr_trsvcid": at.port,
        }
        at.machine.run(
            "modprobe -a crc32c nvmet-tcp; modprobe null_blk nr_devices=0;"
            "mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config;"
            f"mkdir {disk} {subsystem} {namespace} {port}"
        )
        try:
            writes = "".join(f"echo {value} >{path};" for path, value in settings.items())
            at.machine.run(f"{writes} ln -s {subsystem} {port}/subsystems/")
            yield
        finally:
            at.machine.run(
                f"rm -f {port}/subsystems/{NQN}; rmdir {port} {namespace} {subsystem} {disk}"
            )
