"""The host driver over RDMA, against Linux's target, the daemon, and a target that misbehaves."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from basalt import RpcError
from linux_host import LinuxHost, fio_verify
from support.builds import RELEASE
from support.nvme import Status, commands
from support.rdma.host import RdmaHost
from support.rdma.lab import ADDRESS, ADDRESSES, NQN, PORT, disguise
from support.rdma.peer import REMOTE_ACCESS_ERROR, Verb
from support.rdma.target import Capsule, RdmaTarget, accept_data
from support.waiting import wait_until

CONFIG = "/sys/kernel/config/nvmet"
LINUX_PORT, ROGUE_PORT = 4421, 4422
each_way_to_lend = pytest.mark.parametrize("device", [None, "card"], ids=["stages", "windows"])
# Too long for a stage, so that it gets a region of its own.
LONG = 132 << 10


@pytest.fixture
def linux_target(guest):
    subsystem, port = f"{CONFIG}/subsystems/{NQN}", f"{CONFIG}/ports/1"
    guest.run(
        "modprobe nvmet-rdma; modprobe brd rd_nr=1 rd_size=32768;"
        "mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config;"
        f"mkdir {subsystem} {subsystem}/namespaces/1 {port}; cd {subsystem};"
        "echo 1 >attr_allow_any_host; echo /dev/ram0 >namespaces/1/device_path;"
        f"echo 1 >namespaces/1/enable; cd {port}; echo rdma >addr_trtype; echo ipv4 >addr_adrfam;"
        f"echo {ADDRESS} >addr_traddr; echo {LINUX_PORT} >addr_trsvcid;"
        f"ln -s {subsystem} subsystems/"
    )
    yield
    if guest.is_up:
        guest.run(f"rm {port}/subsystems/*; rmdir {port} {subsystem}/namespaces/1 {subsystem}")


@pytest.fixture
def linux_over_tcp(guest, start_guest_daemon):
    host = LinuxHost(guest, "127.0.0.1")
    host.expect_warnings("speed is unknown|rxe")
    yield host
    host.close()


def verify(guest, build, device, port, sizes):
    """By discovery."""
    environment = " ".join(f"{name}={value}" for name, value in build.environment.items())
    perf = f"{environment} {disguise(device) or ''} {build.folder}/basalt-perf"
    location = f"trtype:RDMA adrfam:IPv4 traddr:{ADDRESS} trsvcid:{port}"
    for size in sizes:
        depth = 8 if size > 1 << 16 else 64
        report = guest.run(f"{perf} -r '{location}' -q {depth} -o {size} -w verify -d {4 * depth}")
        assert NQN in report


@each_way_to_lend
def test_the_load_tool_verifies_linuxs_target(guest, build, linux_target, device):
    verify(guest, build, device, LINUX_PORT, [512, 12288, 1 << 20])


@pytest.mark.parametrize("device", [None, "card", "iwarp", "tiny"])
def test_the_load_tool_verifies_the_daemon(guest, build, start_guest_daemon, device):
    target = start_guest_daemon(device=device)
    target.serve()
    verify(guest, build, device, PORT, [4096, 384 << 10])
    assert "warning" not in target.log()


def test_the_fio_engine_verifies_the_daemon(guest, target):
    target.serve()
    name = f"trtype=RDMA traddr={ADDRESS} trsvcid={PORT} subnqn={NQN} ns=1".replace(":", "\\:")
    guest.run(
        f"cd /run; {disguise('card')} fio --name=job --thread --filename='{name}' --iodepth=16"
        f" --ioengine={RELEASE.folder}/libbasalt-fio.so --rw=randwrite --bsrange=512-192k"
        " --size=8M --verify=crc32c --verify_fatal=1 --clocksource=gettimeofday"
    )
    assert target.call("bdev_get_iostat")["bdevs"][0]["bytes_read"] >= 7 << 20


@each_way_to_lend
def test_a_bdev_on_linuxs_target_stores_what_linux_writes(
    linux_target, start_guest_daemon, linux_over_tcp, device
):
    gateway, linux = start_guest_daemon(device=device), linux_over_tcp
    assert gateway.attach_rdma(port=LINUX_PORT) == ["Nvme0n1"]
    disk = linux.attach(gateway.export("Nvme0n1"))
    linux.run(fio_verify(disk, "--rw=randwrite --bsrange=512-128k --size=4M"))
    written = linux.write_random(disk, 1 << 20)
    assert linux.checksum("/dev/ram0", 1 << 20) == written
    linux.run(f"blkdiscard -f -z -l 64k {disk}; cmp -n 64k /dev/ram0 /dev/zero")
    assert "warning" not in gateway.log()


@pytest.mark.parametrize(("device", "requests"), [("card", 2), ("iwarp", 3)])
def test_the_host_closes_a_window_only_if_the_target_cannot(
    start_guest_daemon, peer, device, requests
):
    """A read takes a bind and a send, and perhaps an invalidation."""
    target, gateway = start_guest_daemon(device=device), start_guest_daemon(device="card")
    target.serve()
    gateway.call("bdev_nvme_set_options", keep_alive_timeout_ms=0)
    gateway.serve(*gateway.attach_rdma(), hosts=ADDRESSES[1:])
    user = RdmaHost(peer, ADDRESSES[1]).io_queue()
    before = gateway.counts()
    for lba in range(10):
        user.run(commands.read(1, lba, 512))
    assert (gateway.counts() - before)["total_send_wrs"] == 10 * requests


def last_error(gateway):
    return gateway.call("bdev_nvme_get_controllers")[0]["ctrlrs"][0].get("last_error", "")


def paths_up(gateway):
    (group,) = gateway.call("bdev_nvme_get_controllers")
    return [path["state"] == "enabled" for path in group["ctrlrs"]]


def test_a_load_loses_nothing_while_devices_go_and_return(
    guest, start_guest_daemon, linux_over_tcp
):
    target, gateway = start_guest_daemon(), start_guest_daemon(device="card")
    target.serve(hosts=ADDRESSES)
    for host in ADDRESSES:
        gateway.attach_rdma(host)
    gateway.call("bdev_nvme_set_multipath_policy", name="Nvme0n1", policy="active_active")
    load = linux_over_tcp.start_verified_load(linux_over_tcp.attach(gateway.export("Nvme0n1")))
    for index in (0, 1):
        guest.remove_device(index)
    wait_until(lambda: paths_up(gateway) == [False, False], "both paths to fail")
    wait_until(lambda: "there is no RDMA device" in last_error(gateway), "the cause to show")
    for index in (0, 1):
        guest.add_device(index)
    wait_until(lambda: paths_up(gateway) == [True, True], "both paths to return", 30)
    linux_over_tcp.finish_verified_load(load)


@pytest.mark.usefixtures("linux_target")
def test_a_controller_of_linuxs_target_comes_back_from_a_reset(start_guest_daemon):
    """Linux has no room for data in the capsules of an admin queue."""
    gateway = start_guest_daemon()
    gateway.attach_rdma(port=LINUX_PORT)
    gateway.call("bdev_nvme_reset_controller", name="Nvme0")
    assert paths_up(gateway) == [True]


def test_a_daemon_on_its_own_listener_resets_and_restores(guest, start_guest_daemon):
    daemon = start_guest_daemon(device="card")
    daemon.serve(no_srq=True, max_srq_depth=77)
    daemon.attach_rdma(hostaddr=ADDRESS)
    before = guest.resources(daemon.pid)
    for _ in range(10):
        daemon.call("bdev_nvme_reset_controller", name="Nvme0")
    wait_until(lambda: guest.resources(daemon.pid) == before, "the old queues to go")

    def saved(source):
        names = [each["subsystem"] for each in source.call("framework_get_subsystems")]
        return [
            {"subsystem": name, "config": source.call("framework_get_config", name=name)}
            for name in names
        ]

    sections = saved(daemon)
    guest.run(f"cat >/run/saved.json <<'END'\n{json.dumps({'subsystems': sections})}\nEND")
    daemon.close()
    successor = start_guest_daemon("--json /run/saved.json")
    assert saved(successor) == sections
    (options,) = successor.call("nvmf_get_transports")
    assert (options["no_srq"], options["max_srq_depth"]) == (True, 77)
    assert paths_up(successor) == [True]


def test_a_failed_attach_says_why(target, peer):
    def refusal(**params):
        with pytest.raises(RpcError) as refused:
            target.attach_rdma(**params)
        return refused.value.message

    assert "the connection is refused; check that the target runs" in refusal()
    assert "no RDMA device leads to that address" in refusal(host="10.0.2.15")
    peer.listen((ADDRESS, PORT))
    with ThreadPoolExecutor() as pool:
        message = pool.submit(refusal)
        peer.next_request().reject(struct.pack("<HH", 0, 4))
        assert "saying that the queue size is out of range" in message.result()
        message = pool.submit(refusal)
        peer.next_request().accept(accept_data(record_format=1))
        assert "does not answer as an NVMe/RDMA target" in message.result()


class Rogue:
    """The test's own target, with a daemon attached that serves its namespace in turn."""

    def __init__(self, gateway, target, peer):
        self.gateway = gateway
        gateway.call("bdev_set_options", bdev_auto_examine=False)
        gateway.call("bdev_nvme_set_options", keep_alive_timeout_ms=0)
        with ThreadPoolExecutor() as pool:
            attached = pool.submit(gateway.attach_rdma, port=ROGUE_PORT)
            self.admin_link, self.link = target.serve_until(attached.done)
        gateway.serve(*attached.result(), max_io_size=1 << 20)
        self.user = RdmaHost(peer).io_queue()

    def start(self, command):
        """Returns the command as it reaches this target."""
        self.offset = self.user.submit(command)
        return Capsule(self.link.receive())

    def wait_for_fault(self):
        return wait_until(lambda: last_error(self.gateway), "the path to fail")


@pytest.fixture
def start_rogue(daemon, start_guest_daemon, start_peer):
    daemon.rpc.nvmf_create_transport(trtype="TCP", max_io_size=1 << 20)
    ram = daemon.rpc.bdev_malloc_create(num_blocks=2048, block_size=512)
    helper_address = ("127.0.0.1", daemon.export(ram, nqn=NQN).port)
    with ExitStack() as stack:

        def start(device):
            peer = start_peer()
            target = RdmaTarget(peer, (ADDRESS, ROGUE_PORT), helper_address)
            stack.enter_context(closing(target))
            return Rogue(start_guest_daemon("-m 0x1", device=device), target, peer)

        yield start


@pytest.mark.parametrize(
    ("device", "invalidates"), [(None, False), ("card", False), ("card", True)]
)
def test_a_key_dies_with_its_command(start_rogue, device, invalidates):
    rogue = start_rogue(device)
    for data in (b"a" * LONG, b"b" * LONG):
        read = rogue.start(commands.read(1, 0, LONG))
        address, length, key = read.memory
        assert length == LONG
        assert rogue.link.post(Verb.WRITE, data, address, key) == 0
        verb = Verb.SEND_WITH_INVALIDATE if invalidates else Verb.SEND
        rogue.link.post(verb, read.completion(), key=key)
        assert rogue.user.answer().status == Status.SUCCESS
        assert rogue.user.peer.get(rogue.offset, LONG) == data
    assert rogue.link.post(Verb.WRITE, b"late", address, key) == REMOTE_ACCESS_ERROR


@each_way_to_lend
@pytest.mark.parametrize("is_write", [False, True], ids=["read", "write"])
def test_a_key_is_for_one_direction(start_rogue, device, is_write):
    rogue = start_rogue(device)
    command = commands.write(1, 0, bytes(LONG)) if is_write else commands.read(1, 0, LONG)
    address, _, key = rogue.start(command).memory
    if is_write:
        assert rogue.link.post(Verb.WRITE, b"x", address, key) == REMOTE_ACCESS_ERROR
    else:
        assert rogue.link.read(address, 1, key)[0] == REMOTE_ACCESS_ERROR


@pytest.mark.parametrize("length", [4096, LONG], ids=["stage", "region"])
def test_a_key_reaches_no_further_than_its_data(start_rogue, length):
    rogue = start_rogue(None)
    address, _, key = rogue.start(commands.read(1, 0, length)).memory
    assert rogue.link.post(Verb.WRITE, b"x", address + length, key) == REMOTE_ACCESS_ERROR


@each_way_to_lend
def test_a_key_is_for_one_connection(start_rogue, device):
    rogue = start_rogue(device)
    address, _, key = rogue.start(commands.read(1, 0, 512)).memory
    assert rogue.link.post(Verb.WRITE, b"x", address, key) == 0
    assert rogue.user.link.post(Verb.WRITE, b"x", address, key) != 0
    assert rogue.admin_link.post(Verb.WRITE, b"x", address, key) == REMOTE_ACCESS_ERROR


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda read: read.completion(cid=read.cid + 1), "which is not in flight"),
        (lambda read: read.completion()[:15], "no capsule"),
        (lambda read: read.completion() + bytes(1), "the connection is broken"),
    ],
    ids=["stray", "short", "long"],
)
def test_a_bad_completion_fails_the_controller(start_rogue, answer, cause):
    rogue = start_rogue("card")
    rogue.link.post(Verb.SEND, answer(rogue.start(commands.read(1, 0, 512))))
    assert cause in rogue.wait_for_fault()
    assert rogue.link.is_closed()


def test_invalidating_another_commands_key_fails_the_controller(start_rogue):
    rogue = start_rogue("card")
    first, second = (rogue.start(commands.read(1, lba, 512)) for lba in (0, 1))
    rogue.link.post(Verb.SEND_WITH_INVALIDATE, first.completion(), key=second.memory[2])
    assert "it invalidated a key" in rogue.wait_for_fault()
