"""One guest serves all the lab's tests, and each test gets its own daemon."""

import pytest

from linux_host import LinuxHost
from support.guest import BOOT_SECONDS, Guest

DISK_BYTES = 64 << 20


def pytest_itemcollected(item):
    # Any test may be the one that waits for the boot.
    item.add_marker(pytest.mark.timeout(BOOT_SECONDS + 120))


@pytest.fixture(scope="session")
def running_guest():
    """Gives the guest, booting another if a test has left it hung."""
    guests = []

    def get():
        if not (guests and guests[-1].is_up):
            guests.append(Guest("--memory", "1024"))
            guests[-1].run("modprobe -a crc32c_generic drbg ext4 nvme-tcp sha512_generic")
        return guests[-1]

    yield get
    for guest in guests:
        guest.close()


@pytest.fixture
def linux(running_guest, daemon):
    """Depends on the daemon so as to disconnect before the daemon stops."""
    host = LinuxHost(running_guest())
    yield host
    if host.guest.is_up:
        host.clean_up()


@pytest.fixture
def image(tmp_path):
    """An empty file, through which a test sees what really was stored."""
    path = tmp_path / "disk.img"
    with path.open("wb") as file:
        file.truncate(DISK_BYTES)
    return path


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
