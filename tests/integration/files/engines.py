"""The two ways in which a daemon serves a file or a kernel block device."""

import os
from dataclasses import dataclass

import pytest

from basalt.errors import RpcError


@dataclass
class Engine:
    name: str

    def create(self, daemon, path, name="File0", **params):
        params = {"name": name, "filename": str(path), **params}
        assert daemon.rpc.call(f"bdev_{self.name}_create", params) == name
        return describe(daemon, name)

    def refusal(self, daemon, path, code, name="Refused", **params):
        """The message. bdev_uring_create has one code for every failure."""
        before = daemon.rpc.bdev_get_bdevs()
        with pytest.raises(RpcError) as failure:
            self.create(daemon, path, name, **params)
        assert failure.value.code == (-code if self.name == "aio" else -32603)
        assert daemon.rpc.bdev_get_bdevs() == before
        return failure.value.message

    def rescan(self, daemon, name="File0"):
        daemon.rpc.call(f"bdev_{self.name}_rescan", {"name": name})

    def delete(self, daemon, name="File0"):
        daemon.rpc.call(f"bdev_{self.name}_delete", {"name": name})


AIO, URING = Engine("aio"), Engine("uring")


def describe(daemon, name="File0"):
    return daemon.rpc.bdev_get_bdevs(name=name)[0]


def contents(path, offset, size):
    with path.open("rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset)
