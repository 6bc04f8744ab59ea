"""Attaching controllers, following their changes, and saving them."""

import socket

import pytest
from gateway import GATEWAY_NQN
from served import NQN, OTHER_HOST_NQN, create_delay, noise

from basalt import RpcError
from support.daemon import DaemonExited, free_port
from support.nvme import Status, commands
from support.nvme.commands import Admin
from support.waiting import wait_until

ABSENT_SSD = "ffff:ff:1f.7"


def refusal(gateway, *arguments, **params):
    descriptors = gateway.daemon.descriptor_count()
    with pytest.raises(RpcError) as refused:
        gateway.attach(*arguments, **params)
    assert (gateway.paths(), gateway.bdevs()) == ([], {})
    assert gateway.daemon.descriptor_count() <= descriptors
    return refused.value.message


def test_a_failed_attach_says_why(target, gateway):
    assert "the connection is refused" in refusal(gateway, ("127.0.0.1", free_port()))
    assert "no such subsystem" in refusal(gateway, target.address, subnqn=NQN + "2")
    target.call("allow_any_host", allow_any_host=False)
    message = refusal(gateway, target.address, hostnqn=OTHER_HOST_NQN)
    assert f"the host {OTHER_HOST_NQN} is not allowed" in message
    target.call("add_host", host=OTHER_HOST_NQN)
    assert gateway.attach(target.address, hostnqn=OTHER_HOST_NQN) == ["Nvme0n1"]


def test_a_silent_port_is_given_up(gateway):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        message = refusal(gateway, silent.getsockname(), fabrics_connect_timeout_us=100000)
    assert "is silent for 0.1 s" in message


def test_a_name_that_is_taken_stops_the_attach(target, gateway):
    gateway.rpc.bdev_null_create(name="Nvme0n1", num_blocks=8, block_size=512)
    with pytest.raises(RpcError, match="Nvme0n1"):
        gateway.attach(target.address)
    assert gateway.paths() == []
    target.wait_for_queues(0)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "there is no PCI device with that address"),
        (["-u"], "--no-pci rules it out"),
        (["-B", ABSENT_SSD], "--pci-blocked rules it out"),
        (["-A", "ffff:ff:1f.6"], "--pci-allowed rules it out"),
        (["-A", "ffff:ff:1f.6", "-A", ABSENT_SSD], "there is no PCI device with that address"),
    ],
)
def test_flags_keep_the_daemon_from_ssds(start_daemon, flags, cause):
    with pytest.raises(RpcError, match=cause):
        start_daemon(*flags).rpc.bdev_nvme_attach_controller(
            name="Nvme0", trtype="pcie", traddr=ABSENT_SSD
        )


def test_a_flag_with_a_bad_address_stops_the_start(start_daemon):
    with pytest.raises(DaemonExited, match='"17:00" is not a PCI address'):
        start_daemon("-A", "17:00")


def test_bdevs_follow_the_namespaces(target, gateway):
    gateway.attach(target.address)
    nsid = target.add_ram_disk("Large", block_size=4096, nsid=7)
    added = wait_until(lambda: gateway.bdevs().get("Nvme0n7"), "the new bdev")
    [original] = target.rpc.bdev_get_bdevs(name="Large")
    for field in ("uuid", "block_size", "num_blocks"):
        assert added[field] == original[field]
    target.call("remove_ns", nsid=nsid)
    wait_until(lambda: list(gateway.bdevs()) == ["Nvme0n1"], "the bdev to go")


def test_a_bdev_grows_with_its_namespace(target, gateway):
    nsid = target.add_null()
    gateway.attach(target.address)
    target.rpc.bdev_null_resize(name="Null0", new_size=16)
    wait_until(lambda: gateway.bdevs()[f"Nvme0n{nsid}"]["num_blocks"] == 32768, "the new size")


def test_a_write_never_reaches_a_namespace_that_replaced_its_own(target, gateway):
    link = gateway.attach_through_link(target.address)
    queue = gateway.queue()
    link.cut()
    gateway.wait_for_paths(False)
    write = queue.submit(commands.write(1, 0, noise(512)))
    target.call("remove_ns", nsid=1)
    target.add_ram_disk("Another", nsid=1)
    link.mend()
    assert queue.wait(write).status != Status.SUCCESS
    assert target.counters("Another")["num_write_ops"] == 0
    [another] = target.rpc.bdev_get_bdevs(name="Another")
    wait_until(lambda: gateway.bdevs().get("Nvme0n1", {}).get("uuid") == another["uuid"], "a bdev")


def test_a_bdev_waits_for_a_namespace_that_a_returning_target_lacks(target, gateway):
    link = gateway.attach_through_link(target.address)
    queue = gateway.queue()
    link.cut()
    gateway.wait_for_paths(False)
    write = queue.submit(commands.write(1, 0, noise(512)))
    target.call("remove_ns", nsid=1)
    link.mend()
    gateway.wait_for_paths(True)
    target.add_namespace("Malloc0")
    assert queue.wait(write).status == Status.SUCCESS


def test_a_namespace_that_stays_away_loses_its_bdev(target, gateway):
    link = gateway.attach_through_link(target.address, ctrlr_loss_timeout_sec=1)
    link.tamper_once(lambda answer: answer.command.opcode == Admin.ASYNC_EVENT, lambda _: b"")
    target.call("remove_ns", nsid=1)
    gateway.rpc.bdev_nvme_reset_controller(name="Nvme0")
    wait_until(lambda: not gateway.bdevs(), "the bdev to go")
    gateway.wait_for_paths(True)


def test_a_fixed_port_is_free_again_for_each_reset(target, gateway):
    port = str(free_port())
    gateway.attach(target.address, hostaddr="127.0.0.1", hostsvcid=port)
    for _ in range(10):
        gateway.rpc.bdev_nvme_reset_controller(name="Nvme0")
    assert port in [queue["peer_address"]["trsvcid"] for queue in target.call("get_qpairs")]


def test_keep_alives_keep_an_idle_controller(target, gateway):
    gateway.rpc.bdev_nvme_set_options(keep_alive_timeout_ms=1000)
    link = gateway.attach_through_link(target.address)
    wait_until(
        lambda: [sent.opcode for sent in link.commands].count(Admin.KEEP_ALIVE) > 5, "keep-alives"
    )
    assert "last_error" not in gateway.paths()[0]


def test_a_dead_target_is_tried_ever_less_often_and_logged_twice(target, daemon, gateway_on):
    gateway = gateway_on(daemon)
    link = gateway.attach_through_link(target.address)
    connections = len(link.ends)
    link.cut()
    wait_until(lambda: len(link.ends) >= connections + 6, "six attempts")
    assert len(link.ends) < connections + 9
    wait_until(lambda: gateway.log().count("NVMe controller") >= 2, "the log")
    assert gateway.log().count("NVMe controller") == 2
    with pytest.raises(RpcError, match="is down"):
        gateway.rpc.bdev_nvme_get_controller_health_info(name="Nvme0")
    with pytest.raises(RpcError, match="did not come back"):
        gateway.rpc.bdev_nvme_reset_controller(name="Nvme0")


def test_a_target_that_comes_and_goes_is_logged_only_at_first(target, daemon, gateway_on):
    gateway = gateway_on(daemon)
    link = gateway.attach_through_link(target.address)
    for _ in range(5):
        link.cut()
        gateway.wait_for_paths(False)
        link.mend()
        gateway.wait_for_paths(True)
    wait_until(lambda: "further news is for the debug log" in gateway.log(), "the last line")
    assert gateway.log().count("NVMe controller") == 6


def test_health_comes_from_the_controller(shared_daemon, serve, gateway):
    target = serve(shared_daemon, serial_number="SERIAL1", model_number="Model One")
    gateway.attach(target.address)
    gateway.queue().write(1, 0, noise(512))
    health = gateway.rpc.bdev_nvme_get_controller_health_info(name="Nvme0")
    assert (health["serial_number"], health["model_number"]) == ("SERIAL1", "Model One")
    assert health["host_write_commands"] == 1


def test_options_cannot_change_under_a_controller(target, gateway):
    gateway.rpc.bdev_nvme_set_options(bdev_retry_count=5)
    gateway.attach(target.address)
    gateway.rpc.bdev_nvme_set_options(bdev_retry_count=5)
    with pytest.raises(RpcError, match='detach "Nvme0"'):
        gateway.rpc.bdev_nvme_set_options(bdev_retry_count=6)


def test_a_daemon_attached_to_itself_survives_the_namespaces_removal(
    daemon, serve, gateway_on, nvme_load
):
    target, gateway = serve(daemon), gateway_on(daemon)
    gateway.attach(target.address)
    assert nvme_load(gateway.export, "-V", "-M", 50, "-t", 0.2)["iops"] > 0
    load = nvme_load.start(gateway.export, "-M", 50, "-t", 60).ready()
    target.wait_for_load()
    target.call("remove_ns", nsid=1)
    wait_until(lambda: list(gateway.bdevs()) == ["Malloc0"], "the bdev to go")
    load.finish(check=False)
    target.add_namespace("Malloc0")
    wait_until(lambda: "Nvme0n1" in gateway.bdevs(), "the bdev to return")


def test_a_daemon_attached_to_itself_stops_under_load(daemon, serve, gateway_on, nvme_load):
    target, gateway = serve(daemon), gateway_on(daemon)
    gateway.attach(target.address)
    nvme_load.start(gateway.export, "-M", 50, "-o", 131072, "-q", 32, "-t", 30).ready()
    target.wait_for_load()
    daemon.stop()


@pytest.mark.parametrize("to_itself", [False, True], ids=["remote", "to itself"])
def test_a_saved_config_attaches_again(
    shared_daemon, daemon, serve, gateway_on, tmp_path, to_itself
):
    target, gateway = serve(daemon if to_itself else shared_daemon), gateway_on(daemon)
    gateway.rpc.bdev_nvme_set_options(timeout_us=5 * 10**6)
    gateway.attach(target.address, hdgst=True, ctrlr_loss_timeout_sec=60)
    gateway.attach(target.listen())
    gateway.rpc.bdev_nvme_set_multipath_policy(name="Nvme0n1", policy="active_active")
    assert gateway.export.nqn == GATEWAY_NQN
    saved = tmp_path / "saved.json"
    saved.write_text(daemon.saved_config())
    daemon.restart("--json", saved)
    assert daemon.saved_config() == saved.read_text()
    assert gateway.current_paths() == [True, True]
    assert gateway.queue().read(1, 0, 512) == bytes(512)


def test_a_saved_config_serves_a_subsystem_before_what_rests_on_it(
    daemon, serve, gateway_on, tmp_path
):
    daemon.rpc.nvmf_create_subsystem(nqn=GATEWAY_NQN)
    target, gateway = serve(daemon), gateway_on(daemon)
    gateway.attach(target.address)
    create_delay(daemon.rpc, "Delay0", "Nvme0n1")
    daemon.rpc.nvmf_subsystem_add_ns(nqn=GATEWAY_NQN, namespace={"bdev_name": "Delay0"})
    target.call("allow_any_host", allow_any_host=False)
    target.call("remove_listener", listen_address=target.export.address)
    gateway.wait_for_paths(False)
    target.listen(*target.address)
    saved = tmp_path / "saved.json"
    saved.write_text(
        daemon.saved_config().replace('"allow_any_host": false', '"allow_any_host": true')
    )
    daemon.restart("--json", saved)
    assert set(gateway.bdevs()) == {"Malloc0", "Nvme0n1", "Delay0"}
