"""basalt-setup and gen_nvme, in a guest of their own.

Python starts slowly there, so each call is given as many cases as it can take.
"""

import json
from contextlib import closing

import pytest

from support import storage
from support.builds import ROOT
from support.guest import Guest
from support.waiting import wait_until

SETUP = ROOT / "systemd" / "basalt-setup"
DEVICES = "/sys/bus/pci/devices"
NETWORK_CARD = "0000:00:03.0"
SPARE_CARD = "0000:00:1a.0"
PLAIN = [f"0000:00:{slot:x}.0" for slot in range(0x10, 0x18)]
# Two functions of one slot share an IOMMU group. They are also two paths to one disk.
TWINS = ["0000:00:18.0", "0000:00:18.1"]
NO_IOMMU = "0000:81:00.0"
CONTROLLERS = [*PLAIN, *TWINS, NO_IOMMU]
SMALL = "max_ioqpairs=1,msix_qsize=2"
# A device that bypasses the IOMMU would lose its interrupts if they were remapped.
HARDWARE = f"""
    -device intel-iommu,intremap=off,aw-bits=48
    -device nvme-subsys,id=twins,nqn=twins
    -device nvme,serial=twins,subsys=twins,addr=18.0,multifunction=on,id=twin,{SMALL}
    -device nvme,serial=twins,subsys=twins,addr=18.1,{SMALL}
    -blockdev null-co,node-name=shared,size=16777216,read-zeroes=on
    -device nvme-ns,drive=shared,bus=twin,shared=on
    -device pci-testdev,addr=1a.0
    -device pxb-pcie,id=bypass,bus_nr=0x80,bypass_iommu=on,addr=1b.0
    -device pcie-root-port,id=bay,bus=bypass,chassis=1
    -device nvme,serial=bypass,bus=bay,{SMALL}
"""
# Maps a file, closes it, and says so. Python's own mmap would keep a descriptor.
MAPPER = """import ctypes, os, signal, sys
file = os.open(sys.argv[1], os.O_RDONLY)
ctypes.CDLL(None).mmap(None, ctypes.c_size_t(4096), 1, 1, file, ctypes.c_long(0))
os.close(file)
os.mkdir(f"/run/mapped{os.getpid()}")
signal.pause()"""


class Machine:
    def __init__(self, guest):
        self.guest = guest
        self.run = guest.run
        self._undo = []

    def setup(self, arguments, environment=""):
        return self.run(f"{environment} {SETUP} {arguments}")

    def refused(self, arguments, status=1, prefix=""):
        """Asserts that nothing changes, and returns the complaints."""
        before = self.drivers(), self.overrides(), self.hugepages()
        outcome = self.guest.attempt(f"{prefix} {SETUP} {arguments}")
        assert outcome.status == status, outcome
        assert (self.drivers(), self.overrides(), self.hugepages()) == before
        return outcome.errors

    def drivers(self):
        """Of the devices that have one."""
        links = self.run("echo /sys/bus/pci/drivers/*/0000:*").split()
        return {link.split("/")[-1]: link.split("/")[-2] for link in links}

    def moved(self):
        """The controllers that the kernel's driver does not have."""
        drivers = self.drivers()
        return {each: drivers.get(each) for each in CONTROLLERS if drivers.get(each) != "nvme"}

    def overrides(self):
        overrides = self.guest.read(f"{DEVICES}/*/driver_override")
        return {path.split("/")[-2]: text for path, text in overrides.items() if text != "(null)"}

    def hugepages(self):
        return int(self.run("echo $(</proc/sys/vm/nr_hugepages)"))

    def disk(self, address):
        found = f"{DEVICES}/{address}/nvme/*/nvme*n1"
        path = wait_until(lambda: self.guest.read(f"{found}/nsid"), f"the disk of {address}")
        name = next(iter(path)).split("/")[-2]
        return "/dev/" + (name.partition("c")[0] + "n1" if "c" in name else name)

    def group(self, address):
        return self.run(f"cd -P {DEVICES}/{address}/iommu_group; echo ${{PWD##*/}}")

    def change(self, command, undo):
        self.run(command)
        self._undo.append(undo)

    def hold(self, command):
        """Starts a process that lasts until release(), and returns its id."""
        process = self.run(f"{command} &>/dev/null & echo $!")
        self._undo.append(f"kill {process}; while [[ -e /proc/{process}/cwd ]]; do :; done")
        return process

    def hold_open(self, path):
        return self.hold(f"exec 7<{path}; sleep 600")

    def hold_mapped(self, path):
        process = self.hold(f"/usr/bin/python3 -IS -c '{MAPPER}' {path}")
        self.wait_for(f"/run/mapped{process}")
        return process

    def wait_for(self, path):
        wait_until(lambda: self.guest.attempt(f"[[ -e {path} ]]").status == 0, path)

    def release(self):
        while self._undo:
            self.run(self._undo.pop())


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    hardware = HARDWARE
    for index, address in enumerate(PLAIN):
        image = storage.image(tmp_path_factory.mktemp("nvme"), 16 << 20)
        hardware += f"""
            -drive file={image},format=raw,if=none,id=disk{index},cache=unsafe
            -device nvme,drive=disk{index},serial={index},bus=pcie.0,addr={address[-4:]},{SMALL}"""
    with closing(Guest("--memory", "1024", "--qemu", hardware)) as guest:
        guest.run("modprobe -a nvme crc32c_generic ext4 loop dm-mod nvmet")
        guest.run("mount -t configfs none /sys/kernel/config")
        wait_until(
            lambda: (
                list(guest.read("/sys/class/nvme/*/state").values()).count("live")
                == len(CONTROLLERS)
            ),
            "the controllers",
        )
        yield guest


@pytest.fixture
def machine(guest):
    machine = Machine(guest)
    yield machine
    machine.release()
    if machine.moved():
        machine.setup("reset")
    machine.run("echo 0 >/proc/sys/vm/nr_hugepages")


def complaints(errors, address):
    return "\n".join(line for line in errors.splitlines() if f": {address}: " in line)


def test_only_the_named_controllers_go_to_user_space_and_come_back(machine):
    machine.run(f"echo precious | dd of={machine.disk(PLAIN[1])} status=none")
    machine.setup(f"bind 00:11.0 {NO_IOMMU} {PLAIN[1]}", "HUGEMEM=63")
    assert machine.moved() == {PLAIN[1]: "vfio-pci", NO_IOMMU: "uio_pci_generic"}
    assert machine.hugepages() == 32

    machine.change(
        f"echo vfio-pci >{DEVICES}/{SPARE_CARD}/driver_override;"
        f"echo {SPARE_CARD} >/sys/bus/pci/drivers_probe",
        f"echo >{DEVICES}/{SPARE_CARD}/driver_override;"
        f"echo {SPARE_CARD} >{DEVICES}/{SPARE_CARD}/driver/unbind",
    )
    config = json.loads(machine.run(f"/usr/bin/python3 {ROOT}/python_client/rpc.py gen_nvme"))
    assert [call["params"] for call in config["subsystems"][0]["config"]] == [
        {"name": "Nvme0", "trtype": "PCIe", "traddr": PLAIN[1]},
        {"name": "Nvme1", "trtype": "PCIe", "traddr": NO_IOMMU},
    ]

    machine.setup("reset")
    assert machine.moved() == {}
    assert machine.overrides() == {SPARE_CARD: "vfio-pci"}
    assert machine.drivers()[SPARE_CARD] == "vfio-pci"
    assert machine.run(f"head -n 1 {machine.disk(PLAIN[1])}") == "precious"


def test_controllers_in_use_are_refused_and_their_users_named(machine):
    disks = [machine.disk(address) for address in PLAIN]
    shared = machine.disk(TWINS[0])
    served = "/sys/kernel/config/nvmet/subsystems/served"
    machine.run(
        f"""mkdir -p /run/{{part,private,lazy}}; addpart {disks[0]} 1 2048 16384
        for disk in {disks[0]}p1 {disks[1]} {disks[2]}; do mkfs.ext2 -qF $disk 1M; done
        mkswap -q {disks[3]} 1024"""
    )
    machine.change(f"mount {disks[0]}p1 /run/part", "umount /run/part")
    private = machine.hold(
        f"unshare -m sh -c 'mount {disks[1]} /run/private; mkdir /run/mounted; exec sleep 600'"
    )
    machine.wait_for("/run/mounted")  # Or its namespace could copy the next mount too.
    machine.hold(f"mount {disks[2]} /run/lazy; cd /run/lazy; sleep 600")
    machine.run("umount -l /run/lazy")
    machine.change(f"swapon {disks[3]}", f"swapoff {disks[3]}")
    machine.change(
        f"dmsetup create --noudevsync volume --table '0 8 linear {disks[4]} 0'",
        "dmsetup remove --noudevsync volume",
    )
    machine.change(f"losetup /dev/loop0 {disks[5]}", "losetup -d /dev/loop0")
    machine.change(
        f"mkdir -p {served}/namespaces/1; cd {served}/namespaces/1;"
        f"echo {disks[6]} >device_path; echo 1 >enable",
        f"rmdir {served}/namespaces/1 {served}",
    )
    reader = machine.hold_open(shared)
    manager = machine.hold_open(f"/dev/$(ls {DEVICES}/{NO_IOMMU}/nvme)")

    errors = machine.refused(f"bind --hugemem 8 {' '.join(reversed(CONTROLLERS))}")
    expected = {
        PLAIN[0]: f"{disks[0]}p1 is mounted on '/run/part'; unmount it",
        PLAIN[1]: f"mounted on '/run/private' in the namespace of process {private} ",
        PLAIN[2]: f"{disks[2]} is held by the kernel",
        PLAIN[3]: f"is swap; run swapoff {disks[3]}",
        PLAIN[4]: f"{disks[4]} is part of volume",
        PLAIN[5]: "run losetup -d /dev/loop0",
        PLAIN[6]: "served by the kernel's NVMe target",
        TWINS[0]: f"process {reader} ('sleep') has {shared} open",
        TWINS[1]: f"process {reader} ('sleep') has {shared} open",
        NO_IOMMU: f"process {manager} ('sleep') has /dev/nvme",
    }
    for address, text in expected.items():
        assert text in complaints(errors, address), errors
    assert not complaints(errors, PLAIN[7])

    rows = {line.split()[0]: line for line in machine.setup("status").splitlines()}
    assert list(rows) == ["Hugepages:", "ADDRESS", *CONTROLLERS]
    assert rows[PLAIN[3]].endswith(f"{disks[3]} is swap")
    assert rows[PLAIN[7]].split()[1:] == ["nvme", machine.group(PLAIN[7]), "-", disks[7][5:], "-"]


def test_users_that_take_no_claim_and_have_no_descriptor_in_dev_are_found(machine):
    disks = [machine.disk(address) for address in PLAIN[:4]]
    controller = "/dev/" + machine.run(f"ls {DEVICES}/{PLAIN[0]}/nvme")
    passed = "/sys/kernel/config/nvmet/subsystems/passed"
    machine.change(
        f"mkdir {passed}; cd {passed}/passthru; echo -n {controller} >device_path; echo 1 >enable",
        f"rmdir {passed}",
    )
    mapper = machine.hold_mapped(disks[1])
    machine.change("mkdir -p /run/jail/dev; mount -B /dev /run/jail/dev", "umount -l /run/jail/dev")
    jailed = machine.hold_open(f"/run/jail{disks[2]}")
    machine.change(f"losetup /dev/loop1 /run/jail{disks[3]}", "losetup -d /dev/loop1")

    errors = machine.refused(f"bind {' '.join(PLAIN[:4])}")
    assert f"{controller} is served by the kernel's" in complaints(errors, PLAIN[0])
    assert f"process {mapper} ('python3') has {disks[1]} mapped" in complaints(errors, PLAIN[1])
    assert f"process {jailed} ('sleep') has /run/jail{disks[2]}" in complaints(errors, PLAIN[2])
    assert "run losetup -d /dev/loop1" in complaints(errors, PLAIN[3])


def test_unsuitable_devices_and_drivers_are_refused(machine):
    absent = "0000:7f:00.0"
    errors = machine.refused(
        f"bind --driver vfio-pci {PLAIN[0]} {absent} {NETWORK_CARD} {TWINS[0]} {NO_IOMMU}"
    )
    assert "no such PCI device" in complaints(errors, absent)
    assert "not an NVMe controller" in complaints(errors, NETWORK_CARD)
    assert f"not viable, since {TWINS[1]} is in it" in complaints(errors, TWINS[0])
    assert "no IOMMU group" in complaints(errors, NO_IOMMU)

    # It passes for an I/OAT engine.
    for name, number in ("vendor", "0x8086"), ("device", "0x6f2e"):
        file = f"{DEVICES}/{SPARE_CARD}/{name}"
        machine.change(f"echo {number} >/run/{name}; mount -B /run/{name} {file}", f"umount {file}")
    errors = machine.refused(f"bind --driver uio_pci_generic --user nobody {PLAIN[0]} {SPARE_CARD}")
    assert "a DMA engine needs vfio-pci" in complaints(errors, SPARE_CARD)
    assert "the IOMMU would block its DMA" in errors
    assert "only root can drive it" in errors


def test_a_failure_half_way_is_undone(machine):
    # The override now goes nowhere, so the kernel's driver takes the controller again.
    override = f"{DEVICES}/{PLAIN[1]}/driver_override"
    machine.change(f"mount --bind /dev/null {override}", f"umount {override}")
    errors = machine.refused(f"bind --hugemem 8 {PLAIN[0]} {PLAIN[1]}")
    assert "vfio-pci did not take it" in complaints(errors, PLAIN[1])


def test_a_group_goes_to_a_user_and_is_not_taken_from_a_process(machine):
    machine.setup(f"bind --user nobody {PLAIN[0]} {' '.join(TWINS)}")
    machine.setup(f"bind {NO_IOMMU}")
    node = f"/dev/vfio/{machine.group(TWINS[0])}"
    machine.run(f"setpriv --reuid nobody sh -c ': <>{node}'")

    busy_node = f"/dev/vfio/{machine.group(PLAIN[0])}"
    driver = machine.hold_open(busy_node)
    mapper = machine.hold_mapped(f"{DEVICES}/{NO_IOMMU}/resource0")
    errors = machine.refused(f"reset {PLAIN[0]} {NO_IOMMU} {TWINS[0]} {NETWORK_CARD}")
    assert f"process {driver} ('sleep') has {busy_node} open" in complaints(errors, PLAIN[0])
    assert f"process {mapper} ('python3') has /sys/" in complaints(errors, NO_IOMMU)
    assert f"{TWINS[1]} shares its IOMMU group" in complaints(errors, TWINS[0])
    assert "not an NVMe controller" in complaints(errors, NETWORK_CARD)

    errors = machine.refused("reset", prefix="unshare --pid --fork --mount-proc")
    assert f"an unseen process has {busy_node} open" in complaints(errors, PLAIN[0])


def test_a_boot_binds_what_it_can_and_reports_the_rest(machine):
    absent, busy = "0000:7f:00.0", PLAIN[0]
    machine.hold_open(machine.disk(busy))
    wanted = f"{absent} {TWINS[0]} {busy} {NO_IOMMU} {PLAIN[1]} {TWINS[1]}"
    outcome = machine.guest.attempt(f"HUGEMEM=4096 {SETUP} boot --user nobody {wanted}")
    assert outcome.status == 1
    assert machine.moved() == dict.fromkeys([PLAIN[1], *TWINS], "vfio-pci")
    assert machine.run(f"stat -c %U /dev/vfio/{machine.group(TWINS[0])}") == "nobody"
    assert "no such PCI device" in complaints(outcome.errors, absent)
    assert "stop that process" in complaints(outcome.errors, busy)
    assert "enable the IOMMU" in complaints(outcome.errors, NO_IOMMU)
    assert "ask for less" in outcome.errors
    assert "nothing was changed" not in outcome.errors

    # As at a restart of the service, while other programs have come to count on more pages.
    machine.run("echo 20 >/proc/sys/vm/nr_hugepages")
    assert "already bound" in machine.setup(f"boot --hugemem 8 {PLAIN[1]}")
    assert machine.hugepages() == 20


def test_a_boot_goes_on_when_a_group_cannot_be_given_to_the_user(machine):
    machine.setup(f"bind {PLAIN[0]}")
    node = f"/dev/vfio/{machine.group(PLAIN[0])}"
    machine.change(f"mount --bind -o ro {node} {node}", f"umount {node}")
    outcome = machine.guest.attempt(f"{SETUP} boot --user nobody {PLAIN[0]} {PLAIN[1]}")
    assert outcome.status == 1 and f"cannot use {node}: Read-only" in outcome.errors
    assert machine.run(f"stat -c %U /dev/vfio/{machine.group(PLAIN[1])}") == "nobody"


def test_hugepages_are_set_exactly_or_not_at_all(machine):
    machine.run("echo 20 >/proc/sys/vm/nr_hugepages")
    assert machine.setup("hugepages 16") == "Hugepages: 16 MiB, 16 MiB free"
    assert machine.hugepages() == 8
    assert "ask for less" in machine.refused("hugepages", prefix="HUGEMEM=4096")
    assert "whole number of MiB" in machine.refused(f"bind {PLAIN[0]}", 2, "HUGEMEM=2G")
