"""The daemon's initiator against Linux's NVMe/TCP target, which runs in a guest of its own."""

from contextlib import closing

import pytest

from basalt import RpcError
from support.daemon import tcp_address
from support.guest import Guest
from support.keys import Key
from support.ports import free_port
from support.waiting import wait_until

NQN = "nqn.2026-01.org.example:linux"
CONFIG = "/sys/kernel/config/nvmet"
SUBSYSTEM = f"{CONFIG}/subsystems/{NQN}"


class LinuxTarget:
    """One subsystem on two ports. Namespace N is the RAM disk N - 1."""

    def __init__(self):
        self.ports = [free_port(), free_port()]
        forwards = [word for port in self.ports for word in ("--forward", str(port))]
        self.guest = Guest("--memory", "1024", *forwards)
        self.close, self.run = self.guest.close, self.guest.run

    def configure(self):
        self.run(
            "modprobe -a crc32c_generic drbg nvmet-tcp sha512_generic;"
            "modprobe brd rd_nr=2 rd_size=65536;"
            "mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config;"
            f"mkdir {SUBSYSTEM}; echo 1 >{SUBSYSTEM}/attr_allow_any_host"
        )
        self.add_namespace(1)
        for index, port in enumerate(self.ports):
            self.run(
                f"mkdir {CONFIG}/ports/{index}; cd {CONFIG}/ports/{index}; echo tcp >addr_trtype;"
                f"echo ipv4 >addr_adrfam; echo 0.0.0.0 >addr_traddr; echo {port} >addr_trsvcid"
            )
            self.listen(index)

    def add_namespace(self, nsid):
        folder = f"{SUBSYSTEM}/namespaces/{nsid}"
        self.run(
            f"mkdir {folder}; cd {folder}; echo /dev/ram{nsid - 1} >device_path; echo 1 >enable"
        )

    def listen(self, index):
        self.run(f"ln -s {SUBSYSTEM} {CONFIG}/ports/{index}/subsystems/")

    def cut(self, index):
        self.run(f"rm {CONFIG}/ports/{index}/subsystems/{NQN}")

    def set_ana_state(self, index, state):
        self.run(f"echo {state} >{CONFIG}/ports/{index}/ana_groups/1/ana_state")

    def attach(self, daemon, index, **params):
        address = tcp_address(self.ports[index])
        return daemon.rpc.bdev_nvme_attach_controller(name="Nvme0", subnqn=NQN, **address, **params)


@pytest.fixture(scope="module")
def target():
    with closing(LinuxTarget()) as target:
        target.configure()
        yield target


def current_paths(daemon):
    reactor = daemon.rpc.bdev_nvme_get_io_paths(name="Nvme0n1")["poll_groups"][0]
    return [path["current"] for path in reactor["io_paths"]]


def wait_for_paths(daemon, *current):
    wait_until(lambda: tuple(current_paths(daemon)) == current, f"I/O to take {current}")


def wait_for_load(daemon):
    def reads():
        return daemon.rpc.bdev_get_iostat(names=["Nvme0n1"])["bdevs"][0]["num_read_ops"]

    before = reads()
    wait_until(lambda: reads() > before + 50, "more I/O")


@pytest.mark.parametrize("digests", [False, True], ids=["plain", "digests"])
def test_a_load_reads_what_it_wrote(target, daemon, nvme_load, digests):
    assert target.attach(daemon, 0, hdgst=digests, ddgst=digests) == ["Nvme0n1"]
    export = daemon.export("Nvme0n1")
    for size in (512, 16384, 131072):
        assert nvme_load(export, "-V", "-M", 50, "-q", 16, "-o", size)["iops"] > 0
    assert "warning" not in daemon.log()


def test_a_load_loses_nothing_when_ana_changes_and_a_path_is_cut(target, daemon, nvme_load):
    for index in (0, 1):
        target.attach(daemon, index)
    load = nvme_load.start(daemon.export("Nvme0n1"), "-V", "-M", 50, "-q", 32, "-t", 6).ready()
    for change, current in [
        (lambda: target.set_ana_state(0, "inaccessible"), (False, True)),
        (lambda: target.set_ana_state(0, "optimized"), (True, False)),
        (lambda: target.cut(0), (False, True)),
    ]:
        wait_for_load(daemon)
        change()
        wait_for_paths(daemon, *current)
    wait_for_load(daemon)
    target.listen(0)
    wait_for_paths(daemon, True, False)
    assert load.wait()["iops"] > 0


def test_bdevs_follow_the_namespaces(target, daemon):
    target.attach(daemon, 0)
    target.add_namespace(2)
    wait_until(lambda: len(daemon.rpc.bdev_get_bdevs()) == 2, "a second bdev")
    target.run(f"rmdir {SUBSYSTEM}/namespaces/2")
    wait_until(lambda: len(daemon.rpc.bdev_get_bdevs()) == 1, "the second bdev to go")


def test_the_load_tool_finds_the_subsystem_and_verifies_it(target, build):
    """In the guest, since discovery names an address that means nothing outside it."""
    location = f"trtype:TCP traddr:127.0.0.1 trsvcid:{target.ports[1]}"
    perf = f"{build.folder}/basalt-perf -r '{location}' -q 8 -o 262144 -w verify -t 1"
    assert NQN in target.run(perf)


def test_the_initiator_and_linux_prove_themselves_to_each_other(
    target, daemon, nvme_load, tmp_path
):
    host_nqn, host, controller = f"{NQN}-host", Key.chap("host"), Key.chap("controller", 2, 48)
    folder, allowed = f"{CONFIG}/hosts/{host_nqn}", f"{SUBSYSTEM}/allowed_hosts/{host_nqn}"
    keys = {
        "dhchap_key": host.add(daemon.rpc, tmp_path, "host"),
        "dhchap_ctrlr_key": controller.add(daemon.rpc, tmp_path, "controller"),
    }
    target.run(
        f"mkdir {folder}; cd {folder}; echo {host.text} >dhchap_key;"
        f"echo {controller.text} >dhchap_ctrl_key;"
        f"echo 0 >{SUBSYSTEM}/attr_allow_any_host; ln -s {folder} {allowed}"
    )
    try:
        # Linux starts to close the connection before it sends its refusal, which is at times lost.
        for _ in range(5):
            with pytest.raises(RpcError) as refusal:
                target.attach(daemon, 0, hostnqn=host_nqn, dhchap_key="controller")
            if "the target closed the connection" not in str(refusal.value):
                break
        refusal.match("rejects the dhchap_key")
        for digest, group in [("256", "null"), ("384", "ffdhe2048"), ("512", "ffdhe8192")]:
            target.run(
                f"cd {folder}; echo 'hmac(sha{digest})' >dhchap_hash; echo {group} >dhchap_dhgroup"
            )
            target.attach(daemon, 0, hostnqn=host_nqn, **keys)
            daemon.rpc.bdev_nvme_set_keys(name="Nvme0", **keys)
            export = daemon.export("Nvme0n1", nqn=f"{NQN}-{digest}")
            assert nvme_load(export, "-V", "-M", 50, "-q", 4)["iops"] > 0
            daemon.rpc.bdev_nvme_detach_controller(name="Nvme0")
    finally:
        target.run(f"rm {allowed}; rmdir {folder}; echo 1 >{SUBSYSTEM}/attr_allow_any_host")
