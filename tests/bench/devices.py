"""The devices that the benchmark serves."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from bench.machine import file_system
from bench.rig import BenchError
from support import load
from support.daemon import Daemon, Export, tcp_address
from support.iscsi import Target
from support.ports import free_port

BLOCK_BYTES = 4096
DEVICE_MIB = 512
TMPFS_FOLDER = Path("/dev/shm")


@dataclass(frozen=True)
class Device:
    module: Literal["null", "malloc", "aio", "uring"]
    medium: Literal["tmpfs", "disk"] | None = None
    tls: bool = False
    iscsi: bool = False

    def __str__(self) -> str:
        if self.medium:
            return f"{self.module} on {self.medium}"
        return "RAM" if self.module == "malloc" else self.module

    @contextmanager
    def backing_file(self, disk_folder: Path) -> Iterator[str | None]:
        """A file with no holes, which all contenders share; None if the device needs none."""
        if not self.medium:
            yield None
            return
        folder = TMPFS_FOLDER if self.medium == "tmpfs" else disk_folder
        if self.medium == "disk" and file_system(folder) == "tmpfs":
            raise BenchError(f"{folder} is on tmpfs; name a folder on a disk with --disk-folder")
        with tempfile.NamedTemporaryFile(prefix="basalt-bench-", dir=folder) as file:
            mebibyte = os.urandom(1 << 20)
            try:
                file.writelines([mebibyte] * DEVICE_MIB)
                file.flush()
                os.fsync(file.fileno())
            except OSError as error:
                raise BenchError(f"cannot write {DEVICE_MIB} MiB in {folder}: {error}") from None
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            yield file.name

    def creation(self, name: str, file: str | None = None) -> tuple[str, dict[str, Any]]:
        """The method and its parameters."""
        source = {"filename": file} if file else {"num_blocks": (DEVICE_MIB << 20) // BLOCK_BYTES}
        return f"bdev_{self.module}_create", {"name": name, "block_size": BLOCK_BYTES, **source}

    def create(self, daemon: Daemon, name: str, file: str | None = None) -> None:
        daemon.rpc.call(*self.creation(name, file))

    def serve(self, daemon: Daemon, file: str | None = None) -> Export:
        self.create(daemon, self.module, file)
        if self.iscsi:
            target = Target(daemon, self.module)
            return load.IscsiExport(target.name, target.address[1], 0)
        export = daemon.export(self.module, allow_any_host=not self.tls)
        if not self.tls:
            return export
        key, port = load.TLS_KEY.add(daemon.rpc, daemon.folder, "psk"), free_port()
        daemon.rpc.nvmf_subsystem_add_host(nqn=export.nqn, host=load.HOST_NQN, psk=key)
        daemon.rpc.nvmf_subsystem_add_listener(
            nqn=export.nqn, listen_address=tcp_address(port), secure_channel=True
        )
        return replace(export, port=port)


NULL = Device("null")
RAM = Device("malloc")
SECURE_RAM = Device("malloc", tls=True)
ISCSI_NULL = Device("null", iscsi=True)
ISCSI_RAM = Device("malloc", iscsi=True)
FILES = [
    Device("aio", "tmpfs"),
    Device("uring", "tmpfs"),
    Device("aio", "disk"),
    Device("uring", "disk"),
]
