"""Asymmetric namespace access."""

import pytest
from served import ANA_CHANGED, NQN, noise

from basalt import RpcError
from support.nvme import Status, commands
from support.nvme.structures import ANA_INACCESSIBLE, ANA_NON_OPTIMIZED, ANA_OPTIMIZED

RETURN_GROUPS_ONLY = 1


@pytest.fixture
def target(shared_daemon, serve):
    return serve(shared_daemon, ana_reporting=True)


def set_state(target, state, **params):
    address = target.export.address
    target.call("listener_set_ana_state", listen_address=address, ana_state=state, **params)


def paths(controller):
    """The state of each namespace."""
    groups = controller.ana_log().groups.values()
    return {nsid: group.state for group in groups for nsid in group.nsids}


def test_identify_announces_ana(target):
    target.add_null(anagrpid=7)
    controller = target.controller()
    identity = controller.identity
    assert identity.cmic & 0b1010 == 0b1010
    assert identity.anacap & 0b111 == 0b111
    assert identity.oaes & 1 << 11
    assert identity.anatt > 0
    assert 0 < identity.mnan <= identity.nn, "or Linux refuses the controller"
    assert 0 < identity.nanagrpid <= identity.anagrpmax
    assert [controller.namespace(nsid).anagrpid for nsid in (1, 2)] == [1, 7]


def test_each_listener_has_its_own_state(target):
    first = target.controller()
    second = target.controller(target.listen(ana_state="non_optimized"))
    assert (paths(first), paths(second)) == ({1: ANA_OPTIMIZED}, {1: ANA_NON_OPTIMIZED})
    assert first.descriptors(1) == second.descriptors(1)
    first.io_queue().write(1, 0, noise(512))
    assert second.io_queue().read(1, 0, 512) == noise(512)


def test_an_inaccessible_path_refuses_io_until_it_returns(target):
    controller, other_path = target.controller(), target.queue(address=target.listen())
    queue = controller.io_queue()
    controller.enable_notices()
    event, before = controller.request_event(), controller.ana_log()

    set_state(target, "inaccessible")
    assert controller.wait_for_event(event) == ANA_CHANGED
    assert controller.ana_log().change_count > before.change_count
    assert paths(controller) == {1: ANA_INACCESSIBLE}
    for command in [commands.read(1, 0, 512), commands.write(1, 0, noise(8192))]:
        refused = queue.execute(command)
        assert (refused.status, refused.do_not_retry) == (Status.ANA_INACCESSIBLE, False)
    assert other_path.read(1, 0, 512) == bytes(512)

    event = controller.request_event()
    set_state(target, "optimized")
    assert controller.wait_for_event(event) == ANA_CHANGED
    assert queue.read(1, 0, 512) == bytes(512)


def test_a_namespace_follows_its_group(target):
    nsid = target.add_null()
    set_state(target, "inaccessible", anagrpid=5)
    [listener] = target.call("get_listeners")
    assert {"ana_group": 5, "ana_state": "inaccessible"} in listener["ana_states"]
    controller = target.controller()
    queue = controller.io_queue()
    queue.read(nsid, 0, 512)
    controller.enable_notices()
    event = controller.request_event()

    target.call("set_ns_ana_group", nsid=nsid, anagrpid=5)
    controller.wait_for_event(event)
    assert controller.namespace(nsid).anagrpid == 5
    assert paths(controller) == {1: ANA_OPTIMIZED, nsid: ANA_INACCESSIBLE}
    assert queue.execute(commands.read(nsid, 0, 512)).status == Status.ANA_INACCESSIBLE
    queue.read(1, 0, 512)


def test_the_log_is_sorted_and_can_leave_out_namespaces(target):
    for nsid, group in [(9, 4), (3, 4), (6, 2)]:
        target.add_null(f"Null{nsid}", nsid=nsid, anagrpid=group)
    controller = target.controller()
    groups = controller.ana_log().groups.values()
    assert [(g.id, g.nsids) for g in groups if g.nsids] == [(1, [1]), (2, [6]), (4, [3, 9])]
    bare = controller.ana_log(specific=RETURN_GROUPS_ONLY).groups
    assert bare.keys() >= {1, 2, 4}
    assert not any(group.count for group in bare.values())


def test_states_need_ana_reporting(shared_daemon, serve):
    with pytest.raises(RpcError, match="ana_reporting"):
        set_state(serve(shared_daemon), "inaccessible")


def test_4096_namespaces_fit_one_read_of_the_log(daemon, serve):
    target = serve(daemon, ana_reporting=True, max_namespaces=4096)
    watcher = target.controller()
    calls = []
    for name in (f"Null{i}" for i in range(4095)):
        calls.append(("bdev_null_create", {"name": name, "num_blocks": 8, "block_size": 512}))
        calls.append(("nvmf_subsystem_add_ns", {"nqn": NQN, "namespace": {"bdev_name": name}}))
    daemon.rpc.batch(calls)

    controller = target.controller()
    identity = controller.identity
    assert controller.ana_log_size() <= 4096 << identity.mdts
    assert paths(controller) == dict.fromkeys(range(1, 4097), ANA_OPTIMIZED)
    groups = controller.ana_log().groups
    assert len(groups) <= identity.nanagrpid
    assert max(groups) <= identity.anagrpmax
    assert controller.active_namespaces(after=3072) == list(range(3073, 4097))
    assert controller.io_queue().read(4096, 0, 512) == bytes(512)
    assert watcher.changed_namespaces() == [commands.ALL_NAMESPACES], "more than the list holds"
