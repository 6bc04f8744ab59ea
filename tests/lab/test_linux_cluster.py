"""Two Linux machines that share a disk."""

from contextlib import closing

import pytest

from linux_host import CONNECTION_LOSS, HOST_NQN, LinuxHost
from support.guest import Guest
from support.waiting import wait_until

CONFLICT = "reservation conflict|Reservation Conflict|I/O Error|async event result"


@pytest.fixture
def daemon(start_daemon, tmp_path):
    return start_daemon("--state-dir", tmp_path / "state")


@pytest.fixture
def other_linux(daemon):
    with closing(Guest("--memory", "512")) as guest:
        guest.run("modprobe -a crc32c_generic nvme-tcp")
        host = LinuxHost(guest, host_id="0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d")
        yield host
        host.close()


class Node:
    def __init__(self, linux, export, key):
        self.linux, self.key = linux, key
        linux.expect_warnings(f"{CONFLICT}|{CONNECTION_LOSS}")
        self.disk = linux.attach(export, "--reconnect-delay=1")

    def resv(self, verb, options):
        return self.linux.attempt(f"nvme resv-{verb} {self.disk} -n 1 {options}").status == 0

    def register(self):
        return self.resv("register", f"--rrega=0 --nrkey={self.key} --cptpl=3")

    def acquire(self, kind, action=0, victim=0):
        return self.resv(
            "acquire", f"-c {self.key} --rtype={kind} --racqa={action} --prkey={victim}"
        )

    def can_write(self):
        write = f"yes {self.key} | dd of={self.disk} bs=4k count=1 iflag=fullblock oflag=direct"
        return self.linux.attempt(f"set +o pipefail; {write}").status == 0

    def can_read(self):
        return (
            self.linux.attempt(f"dd if={self.disk} of=/dev/null bs=4k count=1 iflag=direct").status
            == 0
        )

    def report(self):
        report = self.linux.nvme(f"resv-report {self.disk} -n 1 --eds")
        return report["rtype"], [(each["rkey"], each["rcsts"]) for each in report["regctlext"]]


def test_two_hosts_fence_each_other(daemon, linux, other_linux, create_disk, image):
    export = daemon.export(create_disk("aio"))
    first, second = Node(linux, export, 1), Node(other_linux, export, 2)
    assert first.register() and second.register() and first.acquire(kind=1)
    assert not second.acquire(kind=1)
    assert (first.can_write(), second.can_write(), second.can_read()) == (True, False, True)

    assert second.acquire(kind=2, action=2, victim=first.key)
    assert (first.can_write(), first.can_read(), second.can_write()) == (False, False, True)
    assert first.linux.nvme(f"resv-notif-log {first.disk}")["rn_log_type"] == 1

    daemon.kill()
    daemon.start()
    assert not first.can_write()
    wait_until(lambda: first.resv("report", "--eds"), "Linux to reconnect")
    assert first.report() == (2, [(second.key, 1)])
    assert image.read_bytes()[:4] == b"2\n2\n"

    assert first.register() and first.acquire(kind=3, action=1, victim=second.key)
    assert (first.can_write(), second.can_write()) == (True, False)
    assert first.resv("release", f"-c {first.key} --rtype=3")
    assert second.can_write()
    assert first.resv("release", f"-c {first.key} --rrela=1")
    assert second.report() == (0, [])


def test_linux_copies(daemon, linux, create_disk):
    disk = linux.attach(daemon.export(create_disk("ram")))
    written = linux.write_random(disk, 8192)
    linux.run(f"nvme copy {disk} --sdlba=100 --slbs=0,1 --blocks=0,0")
    read = f"dd if={disk} bs=4k skip=100 count=2 iflag=direct status=none | sha256sum"
    assert linux.run(read).split()[0] == written


def test_a_disk_comes_and_goes_as_it_is_shown(daemon, linux, create_disk):
    export = daemon.export(create_disk("ram"), ana_reporting=True)
    hidden = {"bdev_name": create_disk("aio"), "no_auto_visible": True}
    nsid = daemon.rpc.nvmf_subsystem_add_ns(nqn=export.nqn, namespace=hidden)
    linux.attach(export)
    assert list(linux.disks()) == [export.nsid]
    daemon.rpc.nvmf_ns_add_host(nqn=export.nqn, nsid=nsid, host=HOST_NQN)
    linux.write_random(linux.wait_for_disk(nsid), 4096)
    daemon.rpc.nvmf_ns_remove_host(nqn=export.nqn, nsid=nsid, host=HOST_NQN)
    linux.wait_until(lambda: nsid not in linux.disks(), "the disk to go")
