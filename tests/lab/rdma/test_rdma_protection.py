"""DH-HMAC-CHAP and the commands of clusters, over RDMA."""

import pytest

from basalt import RpcError
from linux_host import AUTHENTICATION, CONNECTION_LOSS, HOST_NQN, fabric_options
from support.daemon import Export
from support.keys import Key
from support.nvme import Status, commands
from support.rdma.host import RdmaHost
from support.rdma.lab import ADDRESS, NQN, PORT

EXPORT = Export(NQN, PORT, 1)
KEYS = {"dhchap_key": Key.chap("host"), "dhchap_ctrlr_key": Key.chap("controller", 3, 64)}
NAMES = {name: name for name in KEYS}


def add_keys(daemon):
    for name, key in KEYS.items():
        daemon.guest.run(f"(umask 077; echo {key.text} >/run/{name})")
        daemon.call("keyring_file_add_key", name=name, path=f"/run/{name}")


def guard(target, **options):
    target.serve(**options)
    add_keys(target)
    target.call("nvmf_subsystem_add_host", nqn=NQN, host=HOST_NQN, **NAMES)


def test_linux_authenticates_and_reserves(target, linux):
    linux.run("modprobe -a drbg sha512_generic")
    linux.expect_warnings(f"{AUTHENTICATION}|{CONNECTION_LOSS}")
    guard(target)
    host, controller = (key.text for key in KEYS.values())
    connect = f"nvme connect {fabric_options(PORT, ADDRESS, 'rdma')} -n {NQN}"
    assert linux.attempt(connect).status
    assert linux.attempt(f"{connect} -S {controller}").status

    disk = linux.attach(EXPORT, f"-S {host} -C {controller}")
    linux.run(f"nvme resv-register {disk} -n 1 --nrkey=7; nvme resv-acquire {disk} -n 1 -c 7 -t 2")
    assert linux.nvme(f"resv-report {disk} -n 1 --eds")["rtype"] == 2
    written = linux.write_random(disk, 1 << 18)
    assert linux.checksum(disk, 1 << 18) == written


def test_the_initiator_authenticates(target, start_guest_daemon):
    gateway = start_guest_daemon(device="card")
    guard(target, in_capsule_data_size=0)
    add_keys(gateway)
    with pytest.raises(RpcError, match="rejects the dhchap_key"):
        gateway.attach_rdma(hostnqn=HOST_NQN, dhchap_key="dhchap_ctrlr_key")
    assert gateway.attach_rdma(hostnqn=HOST_NQN, **NAMES) == ["Nvme0n1"]
    queues = target.call("nvmf_subsystem_get_qpairs", nqn=NQN)
    assert [each["auth"]["state"] for each in queues].count("completed") > 1


def test_compare_and_write(target, peer):
    target.serve()
    queue, old = RdmaHost(peer).io_queue(), bytes(1024)
    for number, in_capsule in enumerate([(True, True), (False, False), (False, True)], 1):
        new = bytes([number]) * 1024
        for expected in [Status.SUCCESS] * 2, [Status.COMPARE_FAILURE, Status.FUSED_FAILED]:
            for half, way in zip(
                commands.compare_and_write(1, 0, old, new), in_capsule, strict=True
            ):
                queue.submit(half, in_capsule=way)
            assert [queue.answer().status for _ in expected] == expected
        assert queue.run(commands.read(1, 0, 1024)) == new
        old = new
