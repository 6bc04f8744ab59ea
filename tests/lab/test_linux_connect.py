"""Linux finds a subsystem, connects to it, and stays connected."""

import hashlib
import time

import pytest

from linux_host import CONNECTION_LOSS, HOST_NQN, fabric_options
from support.daemon import tcp_address
from support.ports import free_port

DISCOVERY_NQN = "nqn.2014-08.org.nvmexpress.discovery"


def offered(linux, port):
    return [record for record in linux.discover(port) if record["subtype"] == "nvme subsystem"]


def listen_for_discovery(daemon):
    port = free_port()
    daemon.ensure_transport()
    daemon.rpc.nvmf_subsystem_add_listener(nqn=DISCOVERY_NQN, listen_address=tcp_address(port))
    return port


def test_discovery_lists_a_subsystem(daemon, linux, create_disk):
    export = daemon.export(create_disk("ram"))
    (record,) = offered(linux, listen_for_discovery(daemon))
    assert record["subnqn"] == export.nqn
    assert (record["trtype"], record["adrfam"]) == ("tcp", "ipv4")
    assert (record["traddr"], record["trsvcid"]) == ("127.0.0.1", str(export.port))


def test_discovery_lists_a_referral(daemon, linux):
    port, elsewhere = listen_for_discovery(daemon), free_port()
    daemon.rpc.nvmf_discovery_add_referral(address=tcp_address(elsewhere))
    referrals = [r for r in linux.discover(port) if "referral" in r["subtype"]]
    assert [record["trsvcid"] for record in referrals] == [str(elsewhere)]


def test_only_an_admitted_host_sees_and_reaches_a_subsystem(daemon, linux, create_disk):
    linux.expect_warnings(f"is not allowed|{CONNECTION_LOSS}")
    export = daemon.export(create_disk("ram"), allow_any_host=False)
    port = listen_for_discovery(daemon)
    assert offered(linux, port) == []
    assert linux.attempt(f"nvme connect {fabric_options(export.port)} -n {export.nqn}").status
    assert "is not allowed" in linux.run("dmesg")

    daemon.rpc.nvmf_subsystem_add_host(nqn=export.nqn, host=HOST_NQN)
    assert len(offered(linux, port)) == 1
    controller = linux.connect(export)
    linux.wait_for_disk(export.nsid)

    daemon.rpc.nvmf_subsystem_remove_host(nqn=export.nqn, host=HOST_NQN)
    linux.wait_until(lambda: linux.state(controller) != "live", "the host to be dropped")


@pytest.mark.parametrize(
    "options",
    ["", "--hdr-digest", "--data-digest", "--hdr-digest --data-digest", "--disable-sqflow"],
)
def test_data_reaches_the_file_and_comes_back(daemon, linux, create_disk, image, options):
    disk = linux.attach(daemon.export(create_disk("aio")), options)
    # One size travels in the command's capsule, and the other waits to be asked for.
    for size in (4096, 2 << 20):
        written = linux.write_random(disk, size)
        assert hashlib.sha256(image.read_bytes()[:size]).hexdigest() == written
        assert linux.checksum(disk, size) == written


def test_keep_alives_hold_an_idle_connection(daemon, linux, create_disk):
    export = daemon.export(create_disk("ram"))
    controller = linux.connect(export, "--keep-alive-tmo=3")
    before = daemon.rpc.nvmf_subsystem_get_controllers(nqn=export.nqn)
    time.sleep(7)
    assert linux.state(controller) == "live"
    assert daemon.rpc.nvmf_subsystem_get_controllers(nqn=export.nqn) == before


def test_disconnecting_leaves_no_controller(daemon, linux, create_disk):
    export = daemon.export(create_disk("ram"))
    linux.attach(export)
    (controller,) = daemon.rpc.nvmf_subsystem_get_controllers(nqn=export.nqn)
    assert controller["hostnqn"] == HOST_NQN
    linux.run(f"nvme disconnect -n {export.nqn}")
    linux.wait_until(
        lambda: not daemon.rpc.nvmf_subsystem_get_controllers(nqn=export.nqn), "its removal"
    )
