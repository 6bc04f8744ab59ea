"""Namespaces that only some hosts see."""

import pytest
from guarded import INVALID_PARAMS
from keeper import crash, missing, namespaces
from refusals import refusal
from served import (
    AN_HOUR_US,
    NAMESPACES_CHANGED,
    NQN,
    OTHER_HOST_NQN,
    catch_up,
    create_delay,
    noise,
)

from support.nvme import HOST_NQN, Status, commands
from support.nvme.commands import ALL_NAMESPACES, Cns, Feature, Log
from support.storage import image


def show(target, nsid, host=HOST_NQN):
    target.daemon.rpc.nvmf_ns_add_host(nqn=NQN, nsid=nsid, host=host)


def hide(target, nsid, host=HOST_NQN):
    target.daemon.rpc.nvmf_ns_remove_host(nqn=NQN, nsid=nsid, host=host)


def test_a_hidden_namespace_shows_in_no_way(shared_daemon, serve):
    target = serve(shared_daemon, ana_reporting=True)
    controller = target.controller()
    controller.enable_notices()
    queue, event = controller.io_queue(), controller.request_event()
    nsid = target.add_ram_disk("Hidden", no_auto_visible=True)
    show(target, nsid, OTHER_HOST_NQN)
    target.queue(host_nqn=OTHER_HOST_NQN).write(nsid, 0, noise(512))

    assert controller.active_namespaces() == [1]
    assert controller.admin.run(commands.identify(Cns.NAMESPACE, nsid)).data == bytes(4096)
    assert [group.nsids for group in controller.ana_log().groups.values()] == [[1]]
    assert controller.changed_namespaces() == []
    assert controller.log(Log.SMART, 512)[80] == 0
    assert not event.done
    for command in [
        commands.identify(Cns.DESCRIPTORS, nsid),
        commands.get_log(Log.SMART, 512, nsid=nsid),
        commands.get_feature(Feature.RESERVATION_PERSISTENCE, nsid=nsid),
        commands.set_feature(Feature.RESERVATION_PERSISTENCE, 0, nsid=nsid),
    ]:
        assert controller.admin.execute(command).status == Status.INVALID_NAMESPACE
    for command in [
        commands.read(nsid, 0, 512),
        commands.write(nsid, 0, bytes(512)),
        commands.flush(nsid),
        commands.copy(nsid, 0, [(1, 1)]),
        commands.reservation_report(nsid),
    ]:
        assert queue.execute(command).status == Status.INVALID_NAMESPACE
    queue.run(commands.flush(ALL_NAMESPACES))
    assert target.counters("Hidden")["num_write_ops"] == 1


def test_a_connected_host_is_told_of_each_change(target):
    nsid, controller = target.add_null(no_auto_visible=True), target.controller()
    controller.enable_notices()
    queue = controller.io_queue()
    for change, active, status in [
        (show, [1, nsid], Status.SUCCESS),
        (hide, [1], Status.INVALID_NAMESPACE),
    ]:
        event = controller.request_event()
        change(target, nsid)
        change(target, nsid)
        assert controller.wait_for_event(event) == NAMESPACES_CHANGED
        assert (controller.changed_namespaces(), controller.active_namespaces()) == ([nsid], active)
        assert queue.execute(commands.read(nsid, 0, 512)).status == status


def test_hiding_ends_that_hosts_commands_alone(target):
    target.rpc.bdev_malloc_create(name="Base", num_blocks=64, block_size=512)
    nsid = target.add_namespace(
        create_delay(target.rpc, "Slow", "Base", write_us=AN_HOUR_US), no_auto_visible=True
    )
    writes = []
    for host in (HOST_NQN, OTHER_HOST_NQN):
        show(target, nsid, host)
        queue = target.queue(host_nqn=host)
        writes.append((queue, queue.submit(commands.write(nsid, 0, noise(512)))))
        catch_up(queue)
    hide(target, nsid)
    for queue, _ in writes:
        catch_up(queue)
    assert [write.status for _, write in writes] == [Status.INVALID_NAMESPACE, None]


def test_a_new_namespace_inherits_no_host_with_its_id(target):
    nsid, controller = target.add_null(no_auto_visible=True), target.controller()
    show(target, nsid)
    assert namespaces(target.rpc)[nsid]["hosts"] == [HOST_NQN]
    target.call("remove_ns", nsid=nsid)
    assert target.add_null("Null1", no_auto_visible=True) == nsid
    assert controller.active_namespaces() == target.controller().active_namespaces() == [1]


@pytest.mark.parametrize(
    ("nsid", "host", "cause"),
    [
        (1, HOST_NQN, "visible to every host"),
        (9, HOST_NQN, "no namespace 9"),
        (2, "me", "not an NQN"),
    ],
)
def test_mistakes_are_explained(target, nsid, host, cause):
    target.add_null(no_auto_visible=True)
    for change in (show, hide):
        error = refusal(change, target, nsid, host)
        assert (error.code, cause in error.message) == (INVALID_PARAMS, True)


def test_hosts_return_with_a_namespace_that_was_missing(keeper, serve, tmp_path):
    target, file = serve(keeper), image(tmp_path)
    nsid = target.add_namespace(
        keeper.rpc.bdev_aio_create(name="File", filename=str(file)), no_auto_visible=True
    )
    for host in (HOST_NQN, OTHER_HOST_NQN):
        show(target, nsid, host)
    file.rename(tmp_path / "away")
    crash(keeper)
    hide(target, nsid, OTHER_HOST_NQN)
    (tmp_path / "away").rename(file)
    keeper.rpc.state_retry()
    assert missing(keeper.rpc) == {}
    assert target.controller().active_namespaces() == [1, nsid]
    assert target.controller(host_nqn=OTHER_HOST_NQN).active_namespaces() == [1]
