"""What the host driver has learnt on one RDMA connection must not spoil the next."""

import pytest
from test_rdma_initiator import LINUX_PORT, linux_target, paths_up  # noqa: F401


@pytest.mark.usefixtures("linux_target")
def test_a_controller_of_linuxs_target_comes_back_from_a_reset(start_guest_daemon):
    """Linux has no room for data in the capsules of an admin queue."""
    gateway = start_guest_daemon()
    gateway.attach_rdma(port=LINUX_PORT)
    gateway.call("bdev_nvme_reset_controller", name="Nvme0")
    assert paths_up(gateway) == [True]
