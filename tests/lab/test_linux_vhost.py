"""QEMU's vhost-user devices, under its firmware and then Linux's drivers, in a guest of their own.

The guest cannot reconnect its SCSI controller, so the tests that end the daemon come last.
"""

import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from basalt import RpcError
from linux_host import LinuxHost, fio_verify, kernel_warnings
from support.daemon import Daemon
from support.guest import Guest

MIB = 1 << 20
DISK, READ_ONLY, SCSI_DISK = "/dev/vda", "/dev/vdb", "/dev/sda"
MARK = b"read only".ljust(4096, b".")


class Machine(LinuxHost):
    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder
        rpc, sockets = daemon.rpc, daemon.folder / "vhost"
        (folder / "fixed").write_bytes(MARK)
        rpc.vhost_create_blk_controller(ctrlr="disk", dev_name=self.create("file"))
        rpc.vhost_create_blk_controller(
            ctrlr="fixed", dev_name=self.create("fixed", 4096), readonly=True
        )
        rpc.vhost_create_scsi_controller(ctrlr="host")
        self.add_target(0, self.create("lun"))
        devices = f"""
            -chardev socket,id=disk,path={sockets}/disk,reconnect=1
            -device vhost-user-blk-pci,chardev=disk,num-queues=2
            -chardev socket,id=fixed,path={sockets}/fixed,reconnect=1
            -device vhost-user-blk-pci,chardev=fixed
            -chardev socket,id=host,path={sockets}/host
            -device vhost-user-scsi-pci,chardev=host,num_queues=2
            -m slots=1,maxmem=2G -monitor unix:{daemon.folder}/monitor,server=on,wait=off
        """
        booted = threading.Event()
        with ThreadPoolExecutor() as pool:
            watch = pool.submit(self.most_queues_until, booted)
            try:
                super().__init__(Guest("--memory", "768", "--qemu", devices))
            finally:
                booted.set()
        self.queues_of_firmware = watch.result()
        self.load_drivers()

    def create(self, name, block_size=512):
        self.resize(name, 64 * MIB)
        path = str(self.folder / name)
        return self.daemon.rpc.bdev_aio_create(name=name, filename=path, block_size=block_size)

    def resize(self, name, size):
        with (self.folder / name).open("ab") as image:
            image.truncate(size)

    def add_target(self, number, bdev):
        self.daemon.rpc.vhost_scsi_controller_add_target(
            ctrlr="host", scsi_target_num=number, bdev_name=bdev
        )

    def queues(self):
        controllers = self.daemon.rpc.vhost_get_controllers()
        return {
            each["ctrlr"]: sum(session["max_queues"] for session in each["sessions"])
            for each in controllers
        }

    def most_queues_until(self, event):
        most = Counter()
        while not event.wait(0.05):
            most |= Counter(self.queues())
        return most

    def has(self, disk):
        return self.attempt(f"test -b {disk}").status == 0

    def load_drivers(self):
        self.run("modprobe -a virtio_blk virtio_scsi sd_mod")
        self.wait_until(lambda: all(map(self.has, [DISK, READ_ONLY, SCSI_DISK])), "the disks")

    def monitor(self, *commands):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(30)
            monitor.connect(str(self.daemon.folder / "monitor"))
            monitor.sendall("".join(f"{command}\n" for command in commands).encode())
            output = b""
            while output.count(b"(qemu)") <= len(commands):
                output += monitor.recv(1 << 16)
        assert b"Error" not in output, output

    def wait_for_writes(self):
        def writes():
            return self.daemon.rpc.bdev_get_iostat(name="file")["bdevs"][0]["num_write_ops"]

        before = writes()
        self.wait_until(lambda: writes() > before, "writes to go on")


@pytest.fixture(scope="module")
def running_machine(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vhost")
    with closing(Daemon(build, "--state-dir", folder / "state")) as daemon:
        machine = Machine(daemon, folder)
        with closing(machine.guest):
            yield machine


@pytest.fixture
def machine(running_machine):
    yield running_machine
    print(running_machine.daemon.log())
    assert " warning: " not in running_machine.daemon.log()
    warnings = kernel_warnings(running_machine.run(": >/run/stop; dmesg --raw; dmesg --clear"))
    assert [text for text in warnings if "reset occurred" not in text] == []


def test_linux_takes_the_devices_over_from_the_firmware(machine):
    # It has no use for a disk with large blocks.
    assert machine.queues_of_firmware == {"disk": 1, "host": 1}
    assert machine.queues() == {"disk": 2, "fixed": 2, "host": 4}
    names = "serial", "ro", "queue/logical_block_size", "queue/write_cache"
    assert [machine.attribute(DISK, name) for name in names] == ["file", "0", "512", "write back"]
    assert [machine.attribute(READ_ONLY, name) for name in names[:3]] == ["fixed", "1", "4096"]
    assert machine.run(f"head -c 4096 {READ_ONLY}").encode() == MARK


@pytest.mark.parametrize(("disk", "image"), [(DISK, "file"), (SCSI_DISK, "lun")])
def test_data_verifies_and_can_be_erased(machine, disk, image):
    halves = "--size=12M --numjobs=2 --offset_increment=12M --cpus_allowed=0,1"
    spread = f"{halves} --cpus_allowed_policy=split --fsync=16"
    machine.run(fio_verify(disk, f"--rw=randwrite --bsrange=512-2m {spread}"))
    machine.write_random(disk, 3 * MIB)
    machine.run(f"blkdiscard --zeroout --length {MIB} {disk}")
    machine.run(f"blkdiscard --offset {MIB} --length {MIB} {disk}")
    stored = (machine.folder / image).read_bytes()
    assert stored[: 2 * MIB] == bytes(2 * MIB)
    assert stored[2 * MIB : 2 * MIB + 512] != bytes(512)


def test_disks_grow_and_targets_come_and_go(machine):
    rpc = machine.daemon.rpc
    for disk, name in (DISK, "file"), (SCSI_DISK, "lun"):
        machine.resize(name, 80 * MIB)
        rpc.bdev_aio_rescan(name=name)
        machine.wait_until(lambda disk=disk: machine.size(disk) == 80 * MIB, "the new size")
    machine.add_target(3, machine.create("more"))
    machine.wait_until(lambda: machine.has("/dev/sdb"), "the new target")
    machine.write_random("/dev/sdb", MIB)
    rpc.bdev_aio_delete(name="more")
    machine.wait_until(lambda: not machine.has("/dev/sdb"), "the target to go")
    machine.run("dmesg --clear")


def test_the_guest_resets_its_devices(machine):
    written = [machine.write_random(disk, MIB) for disk in (DISK, SCSI_DISK)]
    machine.run("rmmod virtio_blk virtio_scsi")
    assert machine.queues() == {"disk": 0, "fixed": 0, "host": 0}
    machine.load_drivers()
    assert [machine.checksum(disk, MIB) for disk in (DISK, SCSI_DISK)] == written


def test_loads_ride_out_a_pause_and_new_memory(machine):
    loads = [machine.start_verified_load(disk) for disk in (DISK, SCSI_DISK)]
    machine.monitor("stop", "cont")
    machine.wait_for_writes()
    machine.monitor(
        "object_add memory-backend-memfd,id=more,size=128M,share=on",
        "device_add pc-dimm,memdev=more",
    )
    machine.wait_for_writes()
    for load in loads:
        machine.finish_verified_load(load)


def test_a_block_load_rides_out_an_upgrade_a_restart_and_a_crash(machine):
    daemon = machine.daemon
    with pytest.raises(RpcError, match="give force"):
        daemon.rpc.framework_upgrade()
    machine.run("rmmod virtio_scsi")

    def crash_with_requests_in_flight():
        daemon.rpc.bdev_set_qos_limit(name="file", w_mbytes_per_sec=1)
        machine.wait_until(
            lambda: (
                daemon.rpc.vhost_get_controllers(name="disk")[0]["sessions"][0]["inflight_task_cnt"]
                > 4
            ),
            "requests to pile up",
        )
        daemon.kill()
        daemon.start()
        daemon.rpc.bdev_set_qos_limit(name="file", w_mbytes_per_sec=0)

    load = machine.start_verified_load(DISK)
    for disturb in (
        lambda: daemon.upgrade(force=True),
        daemon.restart,
        crash_with_requests_in_flight,
    ):
        disturb()
        machine.wait_for_writes()
    machine.finish_verified_load(load)
