"""Linux's iSCSI initiator, through open-iscsi."""

import pytest

from linux_host import fio_verify
from support.guest import HOST_ADDRESS
from support.iscsi import INITIATOR, IQN, Target

MIB = 1 << 20
SECRETS = {"user": "host", "secret": "first-secret", "muser": "disk", "msecret": "second-secret"}
CHAP = {
    "authmethod": "CHAP",
    "username": SECRETS["user"],
    "password": SECRETS["secret"],
    "username_in": SECRETS["muser"],
    "password_in": SECRETS["msecret"],
}
NEWS = "Power-on or device reset occurred|Capacity data has changed"
CONNECTION_LOSS = "detected conn error|sendpage|sendmsg"
# Linux has one task for all of a login's requests. If an answer comes before the thread that sent
# the request has let go of it, the next request is refused unsent, and iscsid logs in again.
QUICK_ANSWER = "Login/Text in progress"


class OpenIscsi:
    def __init__(self, linux, target):
        self.linux, self.portal = linux, f"-p {HOST_ADDRESS}:{target.address[1]}"
        self.node = f"iscsiadm -m node -T {IQN} {self.portal}"
        linux.expect_warnings(f"{NEWS}|{QUICK_ANSWER}")
        linux.run(
            "modprobe -a iscsi_tcp sd_mod; mkdir -p /etc/iscsi /run/lock;"
            f"echo InitiatorName={INITIATOR} >/etc/iscsi/initiatorname.iscsi;"
            "iscsid -f &>/run/iscsid.log & echo $! >/run/iscsid.pid"
        )

    def configure(self, record, prefix, settings):
        updates = " ".join(f"-n {prefix}{name} -v {value}" for name, value in settings.items())
        self.linux.run(f"{record} -o new; {record} -o update {updates}")

    def log_in(self, **settings):
        """Returns the disk."""
        self.configure(
            self.node, "node.", {f"session.auth.{k}": v for k, v in CHAP.items()} | settings
        )
        self.linux.run(f"{self.node} --login")
        (path,) = self.linux.wait_until(
            lambda: self.linux.guest.read("/sys/block/sd*/size"), "the disk"
        )
        disk = "/dev/" + path.split("/")[3]
        self.linux.wait_until(lambda: self.linux.attempt(f"test -b {disk}").status == 0, "its node")
        return disk

    def close(self):
        self.linux.attempt(f": >/run/stop; {self.node} --logout")
        self.linux.run("kill -KILL $(</run/iscsid.pid); rm -rf /etc/iscsi/{nodes,send_targets}")


@pytest.fixture
def daemon(start_daemon, tmp_path):
    return start_daemon("--state-dir", tmp_path / "state")


@pytest.fixture
def initiator(daemon, linux, create_disk):
    daemon.rpc.iscsi_create_auth_group(tag=1, secrets=[SECRETS])
    guard = {"require_chap": True, "mutual_chap": True, "chap_group": 1}
    daemon.rpc.iscsi_set_discovery_auth(**guard)
    initiator = OpenIscsi(linux, Target(daemon, create_disk("aio"), **guard))
    yield initiator
    if linux.guest.is_up:
        initiator.close()


def test_linux_logs_in_with_chap_and_its_data_verifies(daemon, linux, initiator, image):
    discovery = f"iscsiadm -m discoverydb -t sendtargets {initiator.portal}"
    initiator.configure(discovery, "discovery.sendtargets.auth.", CHAP)
    assert IQN in linux.run(f"{discovery} --discover -o nonpersistent")
    initiator.configure(initiator.node, "node.session.auth.", CHAP | {"password": "another-secret"})
    assert "authorization failure" in linux.attempt(f"{initiator.node} --login").errors

    disk = initiator.log_in(**{"conn[0].iscsi.HeaderDigest": "CRC32C"})
    (connection,) = daemon.rpc.iscsi_get_connections()
    assert (connection["chap_user"], connection["header_digest"]) == ("host", True)
    assert [linux.attribute(disk, f"queue/{name}") for name in ("fua", "rotational")] == ["1", "0"]
    linux.run(fio_verify(disk, "--rw=randwrite --bsrange=4k-2m --size=24M"))
    linux.run(f"blkdiscard --zeroout --length {MIB} {disk}")
    linux.run(f"blkdiscard --offset {MIB} --length {MIB} {disk}")
    assert image.read_bytes()[: 2 * MIB] == bytes(2 * MIB)

    with image.open("ab") as file:
        file.truncate(80 * MIB)
    daemon.rpc.bdev_aio_rescan(name="aio")
    linux.checksum(disk, 4096)
    linux.run(f"{initiator.node} --rescan")
    assert linux.size(disk) == 80 * MIB


def test_a_load_rides_out_an_upgrade_and_a_crash(daemon, linux, initiator):
    linux.expect_warnings(CONNECTION_LOSS)
    load = linux.start_verified_load(initiator.log_in())
    for disturb in daemon.upgrade, lambda: (daemon.kill(), daemon.start()):
        disturb()
        linux.wait_until(
            lambda: daemon.rpc.bdev_get_iostat()["bdevs"][0]["num_write_ops"], "writes to resume"
        )
    linux.finish_verified_load(load)
