"""Linux's native multipath, over two daemons that serve one RBD image."""

from contextlib import closing
from hashlib import sha256

import pytest

from linux_host import CONNECTION_LOSS
from support.ceph import POOL, USER, Ceph

MIB = 1 << 20
NQN = "nqn.2026-01.org.example:disk0"


@pytest.fixture
def ceph(tmp_path_factory):
    with closing(Ceph(tmp_path_factory.mktemp("ceph"))) as cluster:
        yield cluster


def test_linux_leaves_a_daemon_that_cannot_open_its_image(
    ceph, daemon, start_daemon, linux, tmp_path
):
    linux.expect_warnings(CONNECTION_LOSS)
    ceph.rbd("create", "disk0", "--size", 8, "--image-feature", "layering")
    keyring = tmp_path / "keyring"
    keyring.write_text(ceph.keyring.read_text())
    daemons = daemon, start_daemon()
    for each, first_id in zip(daemons, (1, 1001), strict=True):
        config = {"mon_host": ceph.mon_host, "keyring": str(keyring)}
        each.rpc.bdev_rbd_create(
            pool_name=POOL, rbd_name="disk0", block_size=512, user_id=USER, config=config
        )
        ids = {"min_cntlid": first_id, "max_cntlid": first_id + 999}
        linux.connect(each.export("Ceph0", nqn=NQN, ana_reporting=True, **ids))
    linux.wait_until(lambda: len(linux.guest.read("/sys/block/nvme*c*n*/nsid")) == 2, "both paths")
    disk = linux.wait_for_disk(1)

    def writes(each):
        return each.rpc.bdev_get_iostat(names=["Ceph0"])["bdevs"][0]["num_write_ops"]

    def write():
        job = f"dd if=/dev/urandom of={disk} bs=64k count=16 oflag=direct status=none"
        linux.run(f"{job} & timeout 20 tail --pid=$! -s 0.1 -f /dev/null && wait $!")

    write()
    spare, chosen = sorted(daemons, key=writes)
    assert writes(spare) == 0
    # Without its key it stays out, as it would with its IP address blocklisted.
    keyring.unlink()
    ceph.blocklist(chosen.rpc.bdev_get_bdevs()[0]["driver_specific"]["rbd"]["client_address"])
    linux.wait_until(lambda: write() or writes(spare) >= 16, "writes on the other path")
    assert "has blocklisted" in chosen.log()
    assert linux.checksum(disk, MIB) == sha256(ceph.export("disk0")[:MIB]).hexdigest()
