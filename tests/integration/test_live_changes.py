"""Namespaces that come, grow and go while hosts use them and their neighbours."""

import pytest
from served import MIB, NAMESPACES_CHANGED, NQN, WAYS_TO_STALL, catch_up, noise

from basalt import RpcError
from support.nvme import Status, commands
from support.waiting import rounds

GONE = (Status.INVALID_NAMESPACE, Status.INVALID_FIELD)
ENDED = (*GONE, Status.ABORT_REQUESTED, Status.NAMESPACE_NOT_READY)


def test_a_host_sees_a_namespace_appear_grow_and_go(target):
    controller = target.controller()
    controller.enable_notices()
    queue = controller.io_queue()
    last_block = commands.read(2, 64 * MIB // 512 - 1, 512)

    def assert_announced(change):
        event = controller.request_event()
        assert not event.done
        change()
        assert controller.wait_for_event(event) == NAMESPACES_CHANGED
        assert controller.changed_namespaces() == [2]

    assert_announced(target.add_null)
    assert controller.active_namespaces() == [1, 2]
    assert queue.execute(last_block).status == Status.LBA_OUT_OF_RANGE

    assert_announced(lambda: target.rpc.bdev_null_resize(name="Null0", new_size=64))
    assert controller.namespace(2).nsze == 64 * MIB // 512
    queue.run(last_block)

    assert_announced(lambda: target.call("remove_ns", nsid=2))
    assert controller.active_namespaces() == [1]
    assert queue.execute(last_block).status in GONE

    assert_announced(lambda: target.add_namespace("Null0"))
    assert_announced(lambda: target.rpc.bdev_null_delete(name="Null0"))
    assert controller.active_namespaces() == [1]


def test_changes_do_not_disturb_a_load_on_another_namespace(target, nvme_load):
    load = nvme_load.start(target.export, "-V", "-M", 50, "-c", 2, "-q", 16, "-o", 8192, "-t", 60)
    queue = target.queue()
    target.wait_for_load()
    for number in rounds(1.5):
        nsid = target.add_null()
        requests = [queue.submit(commands.write(nsid, 0, noise(8192))) for _ in range(8)]
        target.rpc.bdev_null_resize(name="Null0", new_size=16)
        requests += [queue.submit(commands.read(nsid, 0, 8192)) for _ in range(8)]
        if number % 2:
            target.call("remove_ns", nsid=nsid)
        target.rpc.bdev_null_delete(name="Null0")
        assert {queue.wait(request).status for request in requests} <= {Status.SUCCESS, *ENDED}

    figures = load.finish()
    assert (figures["errors"], figures["miscompares"]) == (0, 0)


def test_a_namespace_can_be_removed_under_its_own_load(target, nvme_load):
    bystander, nsid = target.queue(), target.add_null()
    nvme_load.start(target.export, "-M", 50, "-c", 2, "-q", 32, "-o", 16384, "-t", 60)
    target.wait_for_load()
    target.call("remove_ns", nsid=1)
    target.rpc.bdev_malloc_delete(name="Malloc0")
    assert bystander.read(nsid, 0, 512) == bytes(512)


@pytest.mark.parametrize("way", WAYS_TO_STALL)
def test_stuck_io_holds_up_no_change_and_is_ended_by_removal(target, way):
    stalled = target.add_stalled(way)
    controller = target.controller()
    queues = [controller.io_queue(), controller.io_queue()]
    stuck = []
    for queue in queues:
        write = queue.submit(commands.write(stalled, 0, noise(8192)))
        queue.wait_for_r2t(write)
        stuck += [(queue, write), (queue, queue.submit(commands.read(stalled, 0, 512)))]
        catch_up(queue)

    nsid = target.add_null()
    target.rpc.bdev_null_resize(name="Null0", new_size=16)
    queues[0].read(nsid, 0, 512)
    target.call("remove_ns", nsid=nsid)
    controller.keep_alive()
    assert not any(request.done for _, request in stuck)

    target.call("remove_ns", nsid=stalled)
    for queue, request in stuck:
        assert queue.wait(request).status in ENDED
        catch_up(queue)


@pytest.mark.parametrize("way", WAYS_TO_STALL)
def test_a_namespace_grows_while_its_own_io_is_stuck(target, way):
    rpc = target.rpc
    rpc.bdev_null_create(name="Base", num_blocks=2048, block_size=512)
    nsid = target.add_stalled(way)
    controller = target.controller()
    queue = controller.io_queue()
    stuck = queue.submit(commands.read(nsid, 0, 512))
    catch_up(queue)
    rpc.bdev_null_resize(name="Base", new_size=16)
    assert controller.namespace(nsid).nsze == 16 * MIB // 512
    catch_up(queue)
    assert not stuck.done


@pytest.mark.parametrize("way", WAYS_TO_STALL)
def test_deleting_the_device_under_stuck_io_ends_it(target, way):
    nsid = target.add_stalled(way)
    controller = target.controller()
    queue = controller.io_queue()
    stuck = queue.submit(commands.read(nsid, 0, 512))
    catch_up(queue)
    target.rpc.bdev_malloc_delete(name="Base", force=True)
    assert queue.wait(stuck).status in ENDED
    assert controller.active_namespaces() == [1]
    assert [bdev["name"] for bdev in target.rpc.bdev_get_bdevs()] == ["Malloc0"]


@pytest.mark.parametrize("way", WAYS_TO_STALL)
def test_a_host_that_leaves_stuck_io_behind_is_forgotten(target, way):
    nsid = target.add_stalled(way)
    queue = target.queue()
    queue.submit(commands.write(nsid, 0, noise(4096)))
    catch_up(queue)
    target.close()
    target.wait_for_queues(0)


def test_late_data_does_not_reach_the_next_owner_of_a_namespace_id(target):
    nsid = target.add_ram_disk("Old")
    queue = target.queue()
    write = queue.submit(commands.write(nsid, 0, noise(8192)), answers_r2t=False)
    queue.wait_for_r2t(write)
    target.call("remove_ns", nsid=nsid)
    target.rpc.bdev_malloc_delete(name="Old")
    target.add_ram_disk("New", nsid=nsid)
    queue.send_solicited(write)
    assert queue.wait(write).status in ENDED
    assert queue.read(nsid, 0, 8192) == bytes(8192)


def test_a_ram_disk_in_use_is_deleted_only_by_force(target):
    controller = target.controller()
    queue = controller.io_queue()
    with pytest.raises(RpcError) as refused:
        target.rpc.bdev_malloc_delete(name="Malloc0")
    assert refused.value.code == -16
    for phrase in ["Malloc0", controller.host_nqn, NQN, "force"]:
        assert phrase in refused.value.message
    catch_up(queue)
    target.rpc.bdev_malloc_delete(name="Malloc0", force=True)
    assert queue.execute(commands.read(1, 0, 512)).status in GONE


def test_a_ram_disk_is_in_use_through_the_devices_stacked_on_it(target):
    target.add_delayed()
    target.queue()
    with pytest.raises(RpcError) as refused:
        target.rpc.bdev_malloc_delete(name="Base")
    assert refused.value.code == -16


def test_a_ram_disk_is_free_once_its_hosts_have_gone(target):
    target.queue()
    target.close()
    target.wait_for_queues(0)
    target.rpc.bdev_malloc_delete(name="Malloc0")
    assert target.rpc.nvmf_get_subsystems(nqn=NQN)[0]["namespaces"] == []
