"""Files, loop devices and file systems for a daemon to serve."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

MIB = 1 << 20


def run(*command):
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def image(folder, size=16 * MIB, name="disk.img", data=b""):
    path = folder / name
    with path.open("wb") as file:
        file.write(data)
        file.truncate(size)
        os.fsync(file.fileno())
    return path


class Storage:
    """Makes folders, loop devices and file systems, and removes them afterwards."""

    def __init__(self, stack):
        self.stack = stack

    def folder(self, parent="/var/tmp"):
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(dir=parent)))

    def mount(self, *arguments):
        if os.geteuid() != 0:
            pytest.skip("mounting needs root")
        folder = self.folder()
        run("mount", *arguments, folder)
        # Lazily, since the daemon may outlast this fixture.
        self.stack.callback(run, "umount", "--lazy", folder)
        return folder

    def loop(self, backing, *options):
        if not os.access("/dev/loop-control", os.W_OK):
            pytest.skip("loop devices need root")
        device = Path(run("losetup", "--find", "--show", *options, backing))
        self.stack.callback(run, "losetup", "--detach", device)
        return device

    def ext4(self, size=64 * MIB, parent=None, options="defaults", sector=512):
        """Returns its folder and its disk, which sees no I/O that the test did not cause."""
        disk = self.loop(image(parent or self.folder(), size), "--sector-size", sector)
        run("mkfs.ext4", "-q", "-b", 4096, "-E", "lazy_itable_init=0,lazy_journal_init=0", disk)
        return self.mount("-o", f"commit=600,{options}", disk), disk

    def medium(self, kind, data=b""):
        """16 MiB to serve. Each kind takes another way through the daemon."""
        if kind == "block":
            return self.loop(image(self.folder(), data=data))
        if kind == "buffered":
            return image(self.ext4(options="data=journal")[0], data=data)
        return image(self.folder("/dev/shm" if kind == "tmpfs" else "/var/tmp"), data=data)


MEDIA = ["tmpfs", "disk", "buffered", "block"]


@contextmanager
def frozen(folder):
    run("fsfreeze", "--freeze", folder)
    try:
        yield
    finally:
        run("fsfreeze", "--unfreeze", folder)
