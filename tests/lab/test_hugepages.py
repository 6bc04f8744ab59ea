"""In the guest, since the daemons of other tests would take the host's free hugepages."""

from contextlib import closing

import pytest

from linux_host import python_command
from support.guest_daemon import GuestDaemon

VHOST_GUEST = """
import os, sys
from support.vhost import BlockGuest, block

guest, data = BlockGuest(sys.argv[1], memory_flags=os.MFD_HUGETLB), os.urandom(4096)
assert (guest.write(0, data), guest.read(0, len(data))) == (block.OK, data)
"""


@pytest.fixture
def guest(running_guest):
    guest = running_guest()
    guest.run("echo 16 >/proc/sys/vm/nr_hugepages")
    yield guest
    if guest.is_up:
        guest.run("echo 0 >/proc/sys/vm/nr_hugepages")


@pytest.mark.parametrize("flags", ["", "--no-huge"], ids=["default", "no-huge"])
def test_free_hugepages_are_used_unless_declined(guest, build, flags):
    with closing(GuestDaemon(guest, build, flags)) as daemon:
        daemon.call("bdev_malloc_create", num_blocks=4096, block_size=4096)
        huge_kib = int(guest.run(f"grep HugetlbPages /proc/{daemon.pid}/status").split()[1])
    assert huge_kib == 0 if flags else huge_kib >= 16 * 1024


def test_a_vhost_guest_in_hugepages_is_served(guest, build):
    """Its memory takes all of the hugepages, so the daemon may have none."""
    latencies = {f"{a}_{b}_latency": 100 for a in ("avg", "p99") for b in ("read", "write")}
    with closing(GuestDaemon(guest, build, "--no-huge")) as daemon:
        ram = daemon.call("bdev_malloc_create", num_blocks=2048, block_size=512)
        slow = daemon.call("bdev_delay_create", name="Slow", base_bdev_name=ram, **latencies)
        daemon.call("vhost_create_blk_controller", ctrlr="disk", dev_name=slow)
        (controller,) = daemon.call("vhost_get_controllers")
        guest.run(python_command(VHOST_GUEST, controller["socket"]))
