"""The .deb and its services, under systemd in a guest of their own.

The tests tell one story, from installation to purge, so each needs those before it.
"""

import json
import re
import shlex
import shutil
from contextlib import closing

import pytest

from linux_host import CONNECTION_LOSS, LinuxHost, fio_verify
from support.daemon import Export
from support.guest import Guest
from support.packages import package, release_build
from support.rdma.lab import ADDRESS as RDMA_ADDRESS
from support.storage import run
from support.waiting import wait_until

SOCKET = "/run/basalt/rpc.sock"
IMAGE = "/srv/disk.img"
SSD, ABSENT_SSD = "0000:00:10.0", "0000:00:1e.0"
EXPORT = Export("nqn.2026-01.org.example:service", 4420, 1)
NAMESPACES = {"File": 1, "Aio": 2, "Uring": 3, "Ssdn1": 4}
BLOCK_DEVICES = ["/dev/ram0", "/dev/ram1"]
MARK_BYTES = 1 << 18  # written to the start of each namespace, and read after the restarts
GATEWAY = "/etc/basalt/gateway"
CURL = (
    f"curl --silent --show-error --fail --noproxy '*' --cacert {GATEWAY}/cert.pem "
    "--user operator:secret https://127.0.0.1:9009"
)
ERROR, NOTICE = 3, 5
# What udev and an operator would have done. The host's own policy may forbid starting services.
PREPARE = f"""
    rm -f /usr/sbin/policy-rc.d
    modprobe -a crc32_generic crc32c_generic dummy nvme-rdma nvme-tcp rdma_rxe rdma_ucm
    modprobe brd rd_nr=2 rd_size=16384
    chgrp disk /dev/ram[01]; chmod 660 /dev/ram[01]
    ip link add net0 up mtu 9000 type dummy
    ip address add {RDMA_ADDRESS}/24 dev net0
    rdma link add rxe0 type rxe netdev net0
"""
OPTIONS = f"""
BASALT_OPTIONS="-m 0x3"
BASALT_SSDS="{ABSENT_SSD} {SSD}"
HUGEMEM=64
BASALT_GATEWAY_OPTIONS="--tls-cert gateway_cert.pem --tls-key gateway_key.pem"
"""
CONFIGURE = f"""
    nvmf_create_transport -t TCP --sock-priority 7
    nvmf_create_transport -t RDMA --max-srq-depth 256
    bdev_aio_create {IMAGE} File
    bdev_aio_create {BLOCK_DEVICES[0]} Aio
    bdev_uring_create {BLOCK_DEVICES[1]} Uring
    bdev_nvme_attach_controller -b Ssd -t PCIe -a {SSD}
    nvmf_create_subsystem {EXPORT.nqn} --allow-any-host
    nvmf_subsystem_add_listener {EXPORT.nqn} -t tcp -a 127.0.0.1 -s {EXPORT.port}
    nvmf_subsystem_add_listener {EXPORT.nqn} -t rdma -a {RDMA_ADDRESS} -s {EXPORT.port}
""" + "".join(f"nvmf_subsystem_add_ns {EXPORT.nqn} {b} -n {n}\n" for b, n in NAMESPACES.items())


class Machine(Guest):
    def __init__(self, deb):
        super().__init__("--systemd", "--nvme", "1", "--memory", "1536")
        self.deb = deb
        self.checksums = []

    def hasten_dpkg(self, folder):
        """Emulated, each run would spend a minute on the host's database and on compiling Python.

        So dpkg learns only of the dependencies, and of base-files, which owns /lib.
        """
        depends = run("dpkg-deb", "--field", self.deb, "Depends").split(",")
        known = {"base-files", *(re.match(r" ?([^ :\n]+)", each)[1] for each in depends)}
        for name in "info", "triggers", "updates":
            (folder / name).mkdir()
        (folder / "status").write_text(run("dpkg-query", "--status", *known) + "\n")
        (folder / "info" / "format").write_text("1\n")
        for name in run("dpkg-query", "-Wf", "${binary:Package} ", *known).split():
            shutil.copy(f"/var/lib/dpkg/info/{name}.list", folder / "info")
        self.run(f"cp -r {folder} /run/dpkg; mount --bind /run/dpkg /var/lib/dpkg")
        self.run("rm /usr/bin/py3compile")

    def write(self, path, text):
        self.run(f"install -D -m 600 /dev/stdin {path} <<<{shlex.quote(text)}")

    def show(self, name, unit="basalt"):
        return self.run(f"systemctl show --value --property {name} {unit}")

    def request(self, method, **params):
        return shlex.quote(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )

    def attempt_call(self, method, **params):
        """Through socat, since Python takes seconds to start here."""
        request = self.request(method, **params)
        return json.loads(self.run(f"socat -t 60 - UNIX-CONNECT:{SOCKET} <<<{request}"))

    def call(self, method, **params):
        reply = self.attempt_call(method, **params)
        assert "result" in reply, reply
        return reply["result"]

    def journal(self, unit="basalt"):
        """The priority and text of each line by a unit, or by systemd about it."""
        lines = self.run(f"journalctl --sync; journalctl --output json --unit {unit}").splitlines()
        return [(int(entry["PRIORITY"]), entry["MESSAGE"]) for entry in map(json.loads, lines)]

    def priorities(self, text, unit="basalt"):
        return [priority for priority, line in self.journal(unit) if text in line]

    def wait_for_successor(self, pid):
        def has_one():
            return self.show("MainPID") != pid and self.show("SubState") == "running"

        wait_until(has_one, "systemd to restart the daemon", 120, 0.5)

    def served(self):
        (subsystem,) = self.call("nvmf_get_subsystems", nqn=EXPORT.nqn)
        return subsystem

    def served_by_gateway(self):
        request = self.request("nvmf_get_subsystems", nqn=EXPORT.nqn)
        (subsystem,) = json.loads(self.run(f"{CURL} --json {request}"))["result"]
        return subsystem


@pytest.fixture(scope="module")
def running_machine(pytestconfig, tmp_path_factory):
    with closing(Machine(package(release_build(pytestconfig), ".deb"))) as machine:
        machine.run(PREPARE)
        machine.hasten_dpkg(tmp_path_factory.mktemp("dpkg"))
        yield machine


@pytest.fixture
def machine(running_machine):
    yield running_machine
    if running_machine.is_up:
        print(running_machine.run("journalctl --cursor-file /run/seen --quiet"))


@pytest.fixture
def linux(machine):
    with_tcp = LinuxHost(machine, "127.0.0.1")
    with_tcp.expect_warnings(f"{CONNECTION_LOSS}|speed is unknown")
    yield with_tcp
    with_tcp.close()


def attach_over_rdma(machine):
    host = LinuxHost(machine, RDMA_ADDRESS, "rdma")
    host.connect(EXPORT)
    return host, [host.wait_for_disk(nsid) for nsid in NAMESPACES.values()]


def test_installing_enables_the_daemon_and_starts_nothing(machine):
    machine.run(f"dpkg --install {machine.deb}")
    assert machine.show("UnitFileState") == "enabled"
    assert machine.show("UnitFileState", "basalt-gateway") == "disabled"
    assert machine.run("systemctl list-units --no-legend 'basalt*'") == ""


def test_bad_flags_are_not_tried_again(machine):
    machine.write("/etc/default/basalt", "BASALT_OPTIONS=--no-such-flag")
    assert machine.attempt("systemctl start basalt").status != 0
    assert (machine.show("SubState"), machine.show("ExecMainStatus")) == ("failed", "2")


def test_it_starts_as_its_own_user_though_an_ssd_is_absent(machine):
    machine.write("/etc/default/basalt", OPTIONS)
    machine.run("systemctl start basalt")
    pid = machine.show("MainPID")
    assert machine.run(f"ps -o user= -p {pid}") == "basalt"
    assert machine.run(f"stat -c '%U:%G %a' {SOCKET}") == "basalt:basalt 660"
    assert "Seccomp:\t2" in machine.run(f"cat /proc/{pid}/status")
    assert machine.priorities(f"{ABSENT_SSD}: there is no such PCI device", "basalt-setup")


def test_the_installed_client_configures_it(machine):
    # The file system is mounted after the start.
    machine.run(f"mount -t tmpfs tmpfs /srv; truncate -s 16M {IMAGE}")
    refusal = machine.attempt_call("bdev_aio_create", filename=IMAGE, name="File")
    assert "may not read and write" in refusal["error"]["message"]

    machine.run(f"chown basalt {IMAGE}; rpc.py <<<{shlex.quote(CONFIGURE)}")
    assert {
        each["bdev_name"]: each["nsid"] for each in machine.served()["namespaces"]
    } == NAMESPACES


def test_the_gateway_needs_credentials(machine):
    assert machine.attempt("systemctl start basalt-gateway").status != 0
    cure = f"write lines of user:password to {GATEWAY}/credentials"
    assert set(machine.priorities(cure, "basalt-gateway")) == {ERROR}
    assert machine.run(f"stat -c '%U %a' {GATEWAY}") == "root 700"

    machine.run(f"""
        openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=basalt \\
            -addext subjectAltName=IP:127.0.0.1 -out {GATEWAY}/cert.pem -keyout {GATEWAY}/key.pem
        echo operator:secret >{GATEWAY}/credentials
        systemctl restart basalt-gateway
    """)


def test_files_may_be_wherever_its_user_can_write(machine):
    for folder in "/home", "/tmp", "/var/tmp", "/dev/shm", "/mnt", "/var/lib/basalt":
        path = f"{folder}/basalt-test.img"
        machine.run(f"truncate -s 1M {path}; chown basalt {path}")
        machine.call("bdev_aio_create", filename=path, name="Elsewhere")
        machine.call("bdev_aio_delete", name="Elsewhere")


def test_the_vhost_group_reaches_controllers_and_not_rpc(machine):
    def ask_features(path, group):
        request = r"\1\0\0\0\1\0\0\0\0\0\0\0"
        client = f"setpriv --reuid nobody --regid nogroup --groups {group} socat -t 30"
        address = f"UNIX:{path},shut-none,readbytes=20"
        return machine.attempt(f"printf '{request}' | {client} - {address} | wc -c")

    machine.call("vhost_create_scsi_controller", ctrlr="host")
    (controller,) = machine.call("vhost_get_controllers")
    assert ask_features(controller["socket"], "basalt-vhost").output == "20"
    assert "Permission denied" in ask_features(controller["socket"], "nogroup").errors
    assert "Permission denied" in ask_features(SOCKET, "basalt-vhost").errors
    machine.call("vhost_delete_controller", ctrlr="host")


def test_each_kind_of_device_takes_writes_over_rdma(machine, linux):
    host, disks = attach_over_rdma(machine)
    machine.checksums = [host.write_random(disk, MARK_BYTES) for disk in disks]
    # The two that the kernel can read too.
    assert [host.checksum(path, MARK_BYTES) for path in BLOCK_DEVICES] == machine.checksums[1:3]
    assert machine.run("grep HugePages_Free /proc/meminfo").split()[1] != "32"


def test_a_verified_load_rides_out_sigkill(machine, linux):
    disk = linux.attach(EXPORT, "--reconnect-delay=1")
    assert "class_id:0x7" in machine.run(f"ss --tcp --tos sport = {EXPORT.port}")
    pid, served = machine.show("MainPID"), machine.served()

    def writes():
        return machine.call("bdev_get_iostat", name="File")["bdevs"][0]["num_write_ops"]

    before = writes()
    options = f"--rw=randwrite --bs=4k --offset={MARK_BYTES} --size=4M --rate_iops=,200"
    load = machine.start(fio_verify(disk, options))
    linux.wait_until(lambda: writes() > before + 50, "fio to write")
    machine.run(f"kill -KILL {pid}")
    machine.wait_for_successor(pid)
    load.wait()

    assert writes() > 0, "fio had finished before the kill"
    assert machine.served() == served


def test_a_verified_load_goes_on_through_a_reload(machine, linux):
    """The file passes to the successor. I/O to the SSD waits while that is attached again."""
    linux.connect(EXPORT)
    disks = [linux.wait_for_disk(NAMESPACES[name]) for name in ("File", "Ssdn1")]
    pid, served, restarts = machine.show("MainPID"), machine.served(), machine.show("NRestarts")
    before = machine.call("nvmf_subsystem_get_controllers", nqn=EXPORT.nqn)
    machine.run("dmesg --clear")
    options = f"--rw=randrw --bs=4k --offset={MARK_BYTES} --size=1M --rate_iops=20,20"
    loads = [
        machine.start(f"until test -e /run/reloaded; do {fio_verify(disk, options)} || exit; done")
        for disk in disks
    ]

    def writes():
        return machine.call("bdev_get_iostat", name="Ssdn1")["bdevs"][0]["num_write_ops"]

    first = writes()
    linux.wait_until(lambda: writes() > first, "fio to write")
    machine.run("systemctl reload basalt; touch /run/reloaded")
    for load in loads:
        load.wait()

    assert machine.run("pgrep -x basaltd") == machine.show("MainPID") != pid
    assert (machine.show("SubState"), machine.show("NRestarts")) == ("running", restarts)
    assert machine.served() == served
    assert machine.call("nvmf_subsystem_get_controllers", nqn=EXPORT.nqn) == before
    assert not re.search("(?i)reconnect|error|timeout|fail", machine.run("dmesg"))
    assert not machine.priorities("not our child"), "systemd would kill it at its next stop"
    fed = machine.show("WatchdogTimestampMonotonic")
    wait_until(lambda: machine.show("WatchdogTimestampMonotonic") != fed, "the watchdog", 60, 1)


def test_a_host_on_rdma_reconnects_after_a_reload_and_sees_no_error(machine, linux):
    host = LinuxHost(machine, RDMA_ADDRESS, "rdma")
    disk = host.attach(EXPORT, "--reconnect-delay=1")
    options = f"--rw=randrw --bs=4k --offset={MARK_BYTES} --size=1M --rate_iops=20,20"
    load = machine.start(f"until test -e /run/again; do {fio_verify(disk, options)} || exit; done")
    machine.run("systemctl reload basalt; touch /run/again")
    load.wait()
    assert host.checksum(disk, MARK_BYTES) == machine.checksums[0]


def test_the_gateway_answers_over_https(machine):
    wait_until(lambda: machine.run("ss -Hltn sport = 9009"), "the gateway to listen", 80, 0.5)
    assert machine.served_by_gateway() == machine.served()
    assert '"Ssdn1"' in machine.run(f"{CURL}/metrics")
    assert int(machine.run(f"ps -o uid= -p {machine.show('MainPID', 'basalt-gateway')}")) != 0


def test_a_boot_finds_everything_as_it_was(machine):
    """This undoes what a real one would, which the guest's files would not outlast."""
    served, kills = machine.served(), machine.priorities("KILL")
    machine.run(f"""
        systemctl stop basalt
        test ! -e /run/basalt
        echo {SSD} >/sys/bus/pci/drivers/vfio-pci/unbind
        echo 0 >/proc/sys/vm/nr_hugepages
        systemctl start multi-user.target
    """)
    assert (machine.served(), machine.priorities("KILL")) == (served, kills)
    assert machine.run("cat /proc/sys/vm/nr_hugepages") == "32"


def test_the_watchdog_notices_one_stuck_reactor(machine):
    served = machine.served()
    assert machine.show("WatchdogUSec") == "30s"
    # Only this one run of the daemon gets so little time.
    drop_in = "/run/systemd/system/basalt.service.d/watchdog.conf"
    machine.write(drop_in, "[Service]\nWatchdogSec=6")
    machine.run(f"systemctl daemon-reload; systemctl restart basalt; rm {drop_in}")
    pid = machine.show("MainPID")
    thread = machine.run(f"grep -lx reactor_1 /proc/{pid}/task/*/comm").split("/")[4]
    machine.run(f"""
        cd /sys/fs/cgroup{machine.show("ControlGroup")}
        mkdir stuck
        echo threaded >stuck/cgroup.type
        echo {thread} >stuck/cgroup.threads
        echo 1 >stuck/cgroup.freeze
        systemctl daemon-reload
    """)
    machine.wait_for_successor(pid)

    assert set(machine.priorities("the reactor on core 1 is stuck")) == {ERROR}
    assert not machine.priorities("the reactor on core 0 is stuck")
    assert len(machine.priorities("Failed with result 'watchdog'")) == 1
    assert machine.priorities("status=6/ABRT"), "it did not die at once, or could leave no core"
    assert machine.served_by_gateway() == served


def test_each_kind_of_device_has_its_data_after_the_restarts(machine, linux):
    host, disks = attach_over_rdma(machine)
    assert [host.checksum(disk, MARK_BYTES) for disk in disks] == machine.checksums


def test_the_journal_has_each_line_once(machine):
    starts = len(machine.priorities("Started basalt.service"))
    upgrades = len(machine.priorities("has taken over"))
    assert starts > 0
    assert machine.priorities("takes RPC on") == [NOTICE] * (starts + upgrades)


def test_a_new_package_takes_over_and_restarts_the_gateway(machine, linux):
    disk = linux.attach(EXPORT)
    controllers = machine.call("nvmf_subsystem_get_controllers", nqn=EXPORT.nqn)
    daemon, gateway = machine.show("MainPID"), machine.show("MainPID", "basalt-gateway")
    assert "still serving" not in machine.run(f"dpkg --install {machine.deb}")
    assert machine.run("pgrep -x basaltd") == machine.show("MainPID") != daemon
    assert machine.run(f"readlink /proc/{machine.show('MainPID')}/exe") == "/usr/bin/basaltd"
    assert linux.checksum(disk, MARK_BYTES) == machine.checksums[0]
    assert machine.call("nvmf_subsystem_get_controllers", nqn=EXPORT.nqn) == controllers
    assert machine.show("MainPID", "basalt-gateway") not in (gateway, "0")
    assert machine.run("cat /etc/default/basalt").strip() == OPTIONS.strip()


def test_a_purge_stops_the_services_and_keeps_the_data(machine):
    list_data = f"sha256sum /var/lib/basalt/* {IMAGE}"
    data = machine.run(list_data)
    machine.run("dpkg --purge basalt")
    assert machine.attempt("pgrep --full 'bin/(basaltd|rpc.py)'").status == 1
    assert machine.run(list_data) == data
    machine.run(
        "id basalt; test ! -e /etc/default/basalt -a ! -e /usr/lib/python3/dist-packages/basalt"
    )
