"""Several paths to one subsystem, as the host driver's bdevs use them."""

import time

import pytest
from link import DO_NOT_RETRY
from served import noise

from basalt import RpcError
from support.daemon import tcp_address
from support.nvme import Status, commands
from support.nvme.commands import FABRICS, Io
from support.waiting import rounds, wait_until


@pytest.fixture
def target(shared_daemon, serve):
    return serve(shared_daemon, ana_reporting=True)


@pytest.fixture
def listeners(target):
    return [target.address, target.listen()]


@pytest.fixture
def links(gateway, listeners):
    return [gateway.attach_through_link(address) for address in listeners]


def set_state(target, listener, state):
    address = tcp_address(listener[1])
    target.call("listener_set_ana_state", listen_address=address, ana_state=state)


def reads_by_path(queue, links, count=8):
    before = [len(link.io_commands(Io.READ)) for link in links]
    for _ in range(count):
        queue.read(1, 0, 512)
    return [len(link.io_commands(Io.READ)) - old for link, old in zip(links, before, strict=True)]


def test_io_follows_ana(target, gateway, listeners, links):
    queue = gateway.queue()
    for states, current in [
        (["optimized", "optimized"], [True, False]),
        (["non_optimized", "optimized"], [False, True]),
        (["non_optimized", "inaccessible"], [True, False]),
    ]:
        for listener, state in zip(listeners, states, strict=True):
            set_state(target, listener, state)
        wait_until(lambda wanted=current: gateway.current_paths() == wanted, f"{states} to show")
        assert reads_by_path(queue, links) == [8 * on for on in current]


def test_io_waits_while_no_path_is_accessible(target, gateway, listeners, links):
    queue = gateway.queue()
    for listener in listeners:
        set_state(target, listener, "inaccessible")
    write = queue.submit(commands.write(1, 0, noise(512)))
    wait_until(lambda: gateway.current_paths() == [False, False], "both paths to be left")
    set_state(target, listeners[1], "non_optimized")
    assert queue.wait(write).status == Status.SUCCESS


def test_an_ana_error_turns_io_away_before_any_event_does(target, gateway, listeners, links):
    queue = gateway.queue()
    async_event = commands.Admin.ASYNC_EVENT
    links[0].tamper_once(lambda answer: answer.command.opcode == async_event, lambda answer: b"")
    set_state(target, listeners[0], "inaccessible")
    assert reads_by_path(queue, links) == [1, 8]


def test_round_robin_takes_turns(gateway, links):
    queue = gateway.queue()
    policy = {"name": "Nvme0n1", "policy": "active_active"}
    gateway.rpc.bdev_nvme_set_multipath_policy(**policy)
    assert gateway.current_paths() == [True, True]
    assert reads_by_path(queue, links) == [4, 4]
    gateway.rpc.bdev_nvme_set_multipath_policy(**policy, rr_min_io=100)
    assert sorted(reads_by_path(queue, links)) == [0, 8]


def test_queue_depth_avoids_the_path_that_is_behind(gateway, links):
    gateway.rpc.bdev_nvme_set_multipath_policy(
        name="Nvme0n1", policy="active_active", selector="queue_depth"
    )
    queue = gateway.queue()
    dropped = links[0].tamper_once(lambda answer: answer.is_io, lambda answer: b"")
    write = queue.submit(commands.write(1, 9, noise(512)))
    wait_until(lambda: dropped, "the write to stick")
    assert reads_by_path(queue, links) == [0, 8]
    links[0].cut()
    assert queue.wait(write).status == Status.SUCCESS


@pytest.mark.parametrize("policy", ["active_passive", "active_active"])
def test_a_load_loses_nothing_when_each_path_is_cut_in_turn(
    target, gateway, listeners, nvme_load, policy
):
    for listener in listeners:
        gateway.attach(listener, multipath_opts={"policy": policy})
    load = nvme_load.start(gateway.export, "-V", "-M", 50, "-c", 2, "-o", 16384, "-t", 60).ready()
    for index, (host, port) in enumerate(listeners):
        gateway.wait_for_load()
        target.call("remove_listener", listen_address=tcp_address(port))
        gateway.wait_for_paths(index != 0, index != 1)
        gateway.wait_for_load()
        target.listen(host, port)
        gateway.wait_for_paths(True, True)
    gateway.wait_for_load()
    load.finish()


def test_a_load_loses_nothing_when_a_path_falls_silent(gateway, listeners, nvme_load):
    gateway.rpc.bdev_nvme_set_options(keep_alive_timeout_ms=1000)
    link = gateway.attach_through_link(listeners[0])
    gateway.attach(listeners[1])
    load = nvme_load.start(gateway.export, "-V", "-M", 50, "-q", 32, "-t", 60).ready()
    wait_until(lambda: link.io_commands(Io.WRITE), "writes on the first path")
    link.is_silent = True
    assert "keep-alive unanswered" in gateway.wait_for_fault()
    load.finish()


def test_a_write_that_a_lost_path_may_still_store_is_held_off(daemon, gateway_on, listeners):
    gateway = gateway_on(daemon)
    first, second = (gateway.attach_through_link(address) for address in listeners)
    queue = gateway.queue()
    first.tamper = lambda answer: b""
    write = queue.submit(commands.write(1, 0, noise(512)))
    read = queue.submit(commands.read(1, 1, 512))
    wait_until(lambda: first.io_commands(Io.READ), "both to be sent")
    cut_at = time.monotonic()
    first.cut()
    assert queue.wait(write).status == Status.SUCCESS
    assert time.monotonic() - cut_at >= 1
    assert read.done
    assert [sent.opcode for sent in second.commands if sent.queue_id][-2:] == [Io.READ, Io.WRITE]


def test_after_silence_a_write_also_outwaits_the_targets_keep_alive(gateway, listeners):
    gateway.rpc.bdev_nvme_set_options(keep_alive_timeout_ms=1000)
    first, _ = (gateway.attach_through_link(address) for address in listeners)
    queue = gateway.queue()
    silent_at = time.monotonic()
    first.is_silent = True
    queue.write(1, 0, noise(512))
    assert time.monotonic() - silent_at >= 1.9


def test_a_reset_that_is_not_confirmed_holds_writes_as_silence_does(gateway, listeners):
    def refuse(answer):
        is_admin = answer.command and answer.command.queue_id == 0
        if is_admin and answer.command.opcode == FABRICS:
            refused_at.append(time.monotonic())
            first.mend()
            return answer.patched(22, "<H", Status.INVALID_FIELD << 1)
        return b"" if answer.is_io else answer.wire

    gateway.rpc.bdev_nvme_set_options(keep_alive_timeout_ms=1000)
    first = gateway.attach_through_link(listeners[0])
    queue, refused_at = gateway.queue(), []
    first.tamper = refuse
    write = queue.submit(commands.write(1, 0, noise(512)))
    wait_until(lambda: first.io_commands(Io.WRITE), "the write to be sent")
    gateway.rpc.bdev_nvme_reset_controller(name="Nvme0")
    assert queue.wait(write).status == Status.SUCCESS
    assert time.monotonic() - refused_at[0] >= 1


def test_a_held_write_does_not_use_up_the_time_for_reconnecting(gateway, listeners):
    gateway.rpc.bdev_nvme_set_options(write_holdoff_ms=1200)
    link = gateway.attach_through_link(listeners[0], ctrlr_loss_timeout_sec=1)
    queue = gateway.queue()
    link.tamper = lambda answer: b""
    write = queue.submit(commands.write(1, 0, noise(512)))
    wait_until(lambda: link.io_commands(Io.WRITE), "the write to be sent")
    link.cut()
    link.mend()
    assert queue.wait(write).status == Status.SUCCESS


def test_a_flush_takes_every_path_that_has_carried_a_write(gateway, links):
    def flushes():
        queue.run(commands.flush(1))
        return [len(link.io_commands(Io.FLUSH)) for link in links]

    queue = gateway.queue()
    queue.write(1, 0, noise(512))
    assert flushes() == [1, 0]
    gateway.rpc.bdev_nvme_set_multipath_policy(name="Nvme0n1", policy="active_active")
    for _ in range(2):
        queue.write(1, 0, noise(512))
    assert flushes() == [2, 1]
    links[0].cut()
    gateway.wait_for_paths(False, True)
    assert flushes() == [2, 2]


def test_a_namespace_that_one_path_denies_is_sought_on_the_other(gateway, links):
    def deny(answer):
        status = (Status.INVALID_NAMESPACE | DO_NOT_RETRY) << 1
        return answer.patched(22, "<H", status) if answer.is_io else answer.wire

    queue, write = gateway.queue(), commands.write(1, 0, noise(512))
    links[0].tamper = deny
    assert queue.execute(write).status == Status.SUCCESS
    links[1].tamper = deny
    assert queue.execute(write).status == Status.INVALID_NAMESPACE
    links[0].mend()
    assert queue.execute(commands.flush(1)).status == Status.SUCCESS
    assert links[1].io_commands(Io.FLUSH)


def test_a_saved_config_loads_while_one_path_is_dead(daemon, gateway_on, listeners, tmp_path):
    gateway = gateway_on(daemon)
    first, _ = (gateway.attach_through_link(address) for address in listeners)
    gateway.queue().write(1, 0, noise(512))
    saved = tmp_path / "saved.json"
    saved.write_text(daemon.saved_config())
    first.cut()
    daemon.restart("--json", saved)
    assert gateway.queue().read(1, 0, 512) == noise(512)
    assert daemon.saved_config() == saved.read_text()
    first.mend()
    wait_until(lambda: gateway.current_paths() == [True, False], "the first path to return")


def test_paths_come_and_go_under_load(gateway, listeners, nvme_load):
    gateway.attach(listeners[0])
    load = nvme_load.start(gateway.export, "-V", "-M", 50, "-c", 2, "-t", 60).ready()
    gateway.wait_for_load()
    for _ in rounds(1):
        assert gateway.attach(listeners[1]) == ["Nvme0n1"]
        gateway.rpc.bdev_nvme_detach_controller(name="Nvme0", trsvcid=str(listeners[0][1]))
        listeners.reverse()
    load.finish()


def test_a_path_to_another_namespace_is_refused(target, daemon, serve, gateway):
    gateway.attach(target.address)
    with pytest.raises(RpcError, match="paths must lead to the same namespaces"):
        gateway.attach(serve(daemon).address)
    assert len(gateway.paths()) == 1
