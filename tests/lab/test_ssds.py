"""The daemon drives QEMU's NVMe device, through VFIO and through uio, in a guest of their own."""

import hashlib
import os
import random
from contextlib import closing
from dataclasses import dataclass

import pytest

from basalt import RpcError
from linux_host import LinuxHost, fio_verify, python_command
from support import storage
from support.fixtures import closed_afterwards
from support.guest import Guest
from support.guest_daemon import GuestDaemon
from support.waiting import wait_until

MIB = 1 << 20
DEVICES = "/sys/bus/pci/devices"
BLOCK_SIZES = {1: 512, 2: 4096}
# A device that bypasses the IOMMU would lose its interrupts if they were remapped.
BUSES = """
    -device intel-iommu,intremap=off,aw-bits=48
    -device pxb-pcie,id=bypass,bus_nr=0x80,bypass_iommu=on,addr=1b.0
    -device pcie-root-port,id=bay,bus=bypass,chassis=1
    -device pci-testdev,bus=pcie.0,addr=1a.0
"""


@dataclass(frozen=True)
class Ssd:
    name: str
    address: str
    place: str
    driver: str


VFIO = Ssd("vfio", "0000:00:10.0", "bus=pcie.0,addr=10.0", "vfio-pci")
UIO = Ssd("uio", "0000:81:00.0", "bus=bay", "uio_pci_generic")
each_ssd = pytest.mark.parametrize("ssd", [VFIO, UIO], ids=lambda ssd: ssd.name)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return tmp_path_factory.mktemp("ssds")


@pytest.fixture(scope="module")
def guest(images):
    hardware = BUSES
    for ssd in (VFIO, UIO):
        # Transfers of 32 KiB at most, so that the driver has to split.
        hardware += f" -device nvme,id={ssd.name},serial={ssd.name},mdts=3,{ssd.place}"
        for nsid, size in BLOCK_SIZES.items():
            drive = f"{ssd.name}{nsid}"
            image = storage.image(images, 16 * MIB, drive)
            hardware += f"""
                -drive file={image},format=raw,if=none,id={drive},cache=unsafe,discard=on
                -device nvme-ns,drive={drive},bus={ssd.name},nsid={nsid}"""
            hardware += f",logical_block_size={size},physical_block_size={size}"
    with closing(Guest("--memory", "1536", "--qemu", hardware)) as guest:
        guest.run(
            "modprobe vfio_iommu_type1 allow_unsafe_interrupts=1;"
            "modprobe -a crc32c_generic nvme-tcp vfio-pci uio_pci_generic;"
            "echo 64 >/proc/sys/vm/nr_hugepages"
        )
        yield guest


def bind(guest, ssd, driver=None):
    device = f"{DEVICES}/{ssd.address}"
    guest.run(
        f"[[ -e {device} ]] || echo 1 >/sys/bus/pci/rescan;"
        f"[[ ! -e {device}/driver ]] || echo {ssd.address} >{device}/driver/unbind;"
        f"echo {driver or ssd.driver} >{device}/driver_override;"
        f"echo {ssd.address} >/sys/bus/pci/drivers_probe"
    )


@pytest.fixture
def start_daemon(guest, build):
    yield from closed_afterwards(lambda **options: GuestDaemon(guest, build, **options))


@pytest.fixture
def linux(guest, daemon):
    with closing(LinuxHost(guest, "127.0.0.1")) as host:
        yield host


@pytest.fixture
def disks(ssd, guest, daemon, linux):
    """The SSD's namespaces, as Linux has them from the daemon."""
    bind(guest, ssd)
    names = daemon.attach(ssd.address)
    assert names == ["Nvme0n1", "Nvme0n2"]
    linux.connect(daemon.export(*names))
    return {nsid: linux.wait_for_disk(nsid) for nsid in BLOCK_SIZES}


@each_ssd
def test_linux_verifies_its_data_across_resets(ssd, daemon, linux, disks, images):
    for nsid, disk in disks.items():
        assert int(linux.attribute(disk, "queue/logical_block_size")) == BLOCK_SIZES[nsid]
        linux.run(fio_verify(disk, f"--rw=randwrite --bsrange={BLOCK_SIZES[nsid]}-256k --size=8M"))
        written = linux.write_random(disk, MIB)
        image = images / f"{ssd.name}{nsid}"
        assert hashlib.sha256(image.read_bytes()[:MIB]).hexdigest() == written
        linux.run(f"blkdiscard -f -l 64K {disk}; blkdiscard -f -z -o 64K -l 64K {disk}")
        assert image.read_bytes()[: 128 << 10] == bytes(128 << 10)

    def writes():
        return daemon.call("bdev_get_iostat", name="Nvme0n1")["bdevs"][0]["num_write_ops"]

    load = linux.start_verified_load(disks[1])
    for _ in range(3):
        before = writes()
        daemon.call("bdev_nvme_reset_controller", name="Nvme0")
        linux.wait_until(lambda before=before: writes() > before + 10, "more writes")
    linux.finish_verified_load(load)
    health = daemon.call("bdev_nvme_get_controller_health_info", name="Nvme0")
    assert health["serial_number"] == ssd.name
    assert health["host_write_commands"] >= writes() - 20
    assert "warning" not in daemon.log()


@each_ssd
def test_an_ssd_that_is_removed_under_load_takes_only_its_bdevs(ssd, daemon, linux, disks):
    linux.expect_warnings(".")
    load = linux.guest.start(
        f"! fio --name=load --filename={disks[1]} --direct=1 --ioengine=libaio --iodepth=16 "
        "--rw=randwrite --thread --time_based --runtime=60 --clocksource=gettimeofday"
    )
    linux.wait_until(lambda: int(linux.attribute(disks[1], "stat").split()[4]), "fio to write")
    linux.run(f"echo 1 >{DEVICES}/{ssd.address}/remove")
    load.wait()
    wait_until(lambda: not daemon.call("bdev_nvme_get_controllers"), "the controller to go")
    assert daemon.call("bdev_get_bdevs") == []
    daemon.wait_for_log(f"NVMe controller {ssd.address} is lost")

    # It comes back with its registers at 4 GiB, where the driver would put its first buffer.
    bind(linux.guest, ssd)
    assert daemon.attach(ssd.address) == ["Nvme0n1", "Nvme0n2"]


@each_ssd
def test_a_killed_daemons_ssd_can_be_taken_up_again(ssd, guest, build, start_daemon):
    bind(guest, ssd)
    first = start_daemon()
    first.attach(ssd.address)
    perf = f"{build.folder}/basalt-perf -r 'trtype:PCIe traddr:{ssd.address}' -q 32 -o 65536"
    assert "another process has the device" in guest.attempt(f"{perf} -w read -t 1").errors
    first.kill()
    guest.run(f"{perf} -w verify -t 1")


def test_an_ssd_that_the_kernel_takes_from_uio_is_left_to_it(guest, start_daemon):
    daemon = start_daemon()
    bind(guest, UIO)
    daemon.attach(UIO.address)
    bus_master = f"printf '\\6' | dd of={DEVICES}/{UIO.address}/config bs=1 seek=4 status=none"
    with daemon.stopped():
        bind(guest, UIO, "none")
        guest.run(bus_master)
    wait_until(lambda: not daemon.call("bdev_nvme_get_controllers"), "the controller to go")
    assert int(guest.run(f"od -An -tu1 -j4 -N1 {DEVICES}/{UIO.address}/config")) == 6


# It writes from pages in reverse order, and reads into blocks that are not on page boundaries.
VHOST_GUEST = """
import os, random, sys
from support.vhost import BlockGuest, block
from support.vhost.ring import cut

def locked():
    with open(f"/proc/{sys.argv[2]}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmLck"))

for flags in 0, os.MFD_HUGETLB:
    guest = BlockGuest(sys.argv[1], memory_flags=flags)
    data = random.Random(flags).randbytes(1 << 17)
    assert guest.submit(block.FLUSH).wait() == block.OK
    before = locked()
    pages = [guest.memory.out(data[at : at + 4096], 4096) for at in range(len(data))[::4096][::-1]]
    assert guest.submit(block.WRITE, 0, pages[::-1]).wait() == block.OK
    room = cut(guest.memory.room(len(data) + 512, 4096), 512)[1]
    assert guest.submit(block.READ, 0, cut(room, 512, 1024)).wait() == block.OK
    assert guest.memory.read(room) == data
    print(before, locked() - before)
    guest.close()
"""


def test_an_ssd_reaches_a_vhost_guests_memory_only_if_that_is_hugepages(guest, daemon, images):
    bind(guest, VFIO)
    daemon.attach(VFIO.address)
    daemon.call("vhost_create_blk_controller", ctrlr="disk", dev_name="Nvme0n1", cpumask="0x1")
    (controller,) = daemon.call("vhost_get_controllers")
    kibibytes = guest.run(python_command(VHOST_GUEST, controller["socket"], daemon.pid))
    _, pinned_of_ordinary, before, pinned_of_huge = kibibytes.split()
    assert (pinned_of_ordinary, pinned_of_huge) == ("0", "2048")
    stored = (images / "vfio1").read_bytes()[: 1 << 17]
    assert stored == random.Random(os.MFD_HUGETLB).randbytes(1 << 17)
    wait_until(lambda: not daemon.call("vhost_get_controllers")[0]["sessions"], "the guest to go")
    assert guest.run(f"grep VmLck /proc/{daemon.pid}/status").split()[1] == before


def refusal(daemon, address):
    with pytest.raises(RpcError) as refused:
        daemon.attach(address)
    return refused.value.message


def test_a_failed_attach_says_why(guest, start_daemon):
    daemon = start_daemon(flags="--no-huge")
    assert "it is not an NVMe controller" in refusal(daemon, "0000:00:00.0")
    bind(guest, UIO)
    assert "without an IOMMU it needs hugepages" in refusal(daemon, UIO.address)
    bind(guest, VFIO, "uio_pci_generic")
    assert "it is behind an IOMMU" in refusal(daemon, VFIO.address)
    guest.run("modprobe nvme")
    bind(guest, VFIO, "nvme")
    assert "still bound to the kernel's nvme driver" in refusal(daemon, VFIO.address)
    bind(guest, UIO, "vfio-pci")
    assert "it has no IOMMU group" in refusal(daemon, UIO.address)
    bind(guest, VFIO)
    guest.run("modprobe -r nvme")
    assert daemon.attach(VFIO.address) == ["Nvme0n1", "Nvme0n2"], "VFIO needs no hugepages"


def test_a_dma_engine_that_does_not_copy_is_refused_and_let_go(guest, start_daemon):
    """QEMU has no I/OAT, so a device that does nothing passes for one in sysfs."""
    engine = Ssd("engine", "0000:00:1a.0", "", "vfio-pci")
    device = f"{DEVICES}/{engine.address}"
    for name, number in ("vendor", "0x8086"), ("device", "0x2021"):
        guest.run(f"echo {number} >/run/{name}; mount --bind /run/{name} {device}/{name}")
    bind(guest, engine)
    bind(guest, VFIO)
    daemon = start_daemon()
    with pytest.raises(RpcError, match=f"DMA engine {engine.address}: it has failed a trial copy"):
        daemon.call("ioat_scan_accel_module")
    with pytest.raises(RpcError, match="its driver has given it up"):
        daemon.call("ioat_scan_accel_module")
    assert daemon.call("framework_get_config", name="accel") == []
    # A group opens only once, so DPDK has neither kept the engine nor taken the SSD.
    guest.run(f": <>/dev/vfio/$(basename $(readlink {device}/iommu_group))")
    assert daemon.attach(VFIO.address)
