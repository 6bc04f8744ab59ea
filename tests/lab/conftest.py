"""One guest serves all the lab's tests, and each test gets its own daemon."""

from contextlib import closing

import pytest

from linux_host import LinuxHost, kept_running
from support import storage
from support.guest import BOOT_SECONDS, Guest

DISK_BYTES = 64 << 20


def pytest_itemcollected(item):
    # Any test may be the one that waits for the boot.
    item.add_marker(pytest.mark.timeout(BOOT_SECONDS + 120))


def boot():
    guest = Guest("--memory", "1024")
    guest.run("modprobe -a crc32c_generic drbg ext4 nvme-tcp sha512_generic")
    return guest


@pytest.fixture(scope="session")
def running_guest():
    with kept_running(boot) as get:
        yield get


@pytest.fixture
def linux(running_guest, daemon):
    """Depends on the daemon so as to disconnect before the daemon stops."""
    with closing(LinuxHost(running_guest())) as host:
        yield host


@pytest.fixture
def image(tmp_path):
    """An empty file, through which a test sees what really was stored."""
    return storage.image(tmp_path, DISK_BYTES)


@pytest.fixture
def create_disk(daemon, image):
    """Creates a bdev of a kind (ram, aio or uring), and returns its name."""

    def create(kind, block_size=4096):
        if kind == "ram":
            blocks = DISK_BYTES // block_size
            return daemon.rpc.bdev_malloc_create(num_blocks=blocks, block_size=block_size)
        params = {"name": kind, "filename": str(image), "block_size": block_size}
        return daemon.rpc.call(f"bdev_{kind}_create", params)

    return create
