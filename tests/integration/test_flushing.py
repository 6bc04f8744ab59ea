"""Shutdown, and the other commands that flush more than they name."""

import pytest
from served import catch_up, noise, pending_io

from support.nvme import Closed, Status, commands
from support.nvme.commands import Property
from support.waiting import wait_until

pytestmark = pytest.mark.both_builds

CSTS_FATAL = 1 << 1


def test_shutdown_closes_the_io_queues_and_keeps_the_data(target):
    controller = target.controller()
    queue = controller.io_queue()
    queue.write(1, 0, noise(4096))
    controller.begin_shutdown()
    with pytest.raises(Closed):
        queue.read(1, 0, 4096)
    queue.close()
    wait_until(controller.is_shut_down, "the shutdown")
    assert not controller.get_property(Property.CSTS) & CSTS_FATAL
    assert target.queue().read(1, 0, 4096) == noise(4096)


@pytest.mark.parametrize("stuck", ["write", "flush"])
def test_shutdown_is_acknowledged_at_once_and_complete_only_after_the_devices(target, stuck):
    nsid = target.add_faulty()
    target.inject(stuck, "pending")
    controller = target.controller()
    queue = controller.io_queue()
    write = queue.submit(commands.write(nsid, 0, noise(512)))
    catch_up(queue)
    controller.begin_shutdown()
    wait_until(lambda: pending_io(target.rpc), f"the {stuck} to stick")
    assert not controller.is_shut_down()
    target.rpc.bdev_error_resume_pending(name="EE_Base")
    assert queue.wait(write).status == Status.SUCCESS
    wait_until(controller.is_shut_down, "the shutdown")


def test_a_shutdown_whose_flush_fails_is_fatal(target):
    target.add_faulty()
    target.inject("flush", "failure")
    controller = target.controller()
    controller.shut_down()
    assert controller.get_property(Property.CSTS) & CSTS_FATAL


@pytest.mark.parametrize("way", ["shutdown", "flush of all"])
def test_a_host_that_leaves_takes_its_stuck_flushes_with_it(target, way):
    target.add_faulty()
    target.inject("flush", "pending")
    controller = target.controller()
    if way == "shutdown":
        controller.begin_shutdown()
    else:
        controller.io_queue().submit(commands.flush(commands.ALL_NAMESPACES))
    wait_until(lambda: pending_io(target.rpc), "the flush to stick")
    target.close()
    wait_until(lambda: not pending_io(target.rpc), "the flush to be dropped")


def test_a_stuck_flush_keeps_no_other_namespace_unflushed_and_can_be_aborted(target):
    target.add_faulty()
    target.inject("flush", "pending")
    target.rpc.bdev_error_create(
        base_name=target.rpc.bdev_malloc_create(num_blocks=8, block_size=512, name="Later")
    )
    target.add_namespace("EE_Later")
    target.rpc.bdev_error_inject_error(name="EE_Later", io_type="flush", error_type="pending")
    controller = target.controller()
    queue = controller.io_queue()
    flush = queue.submit(commands.flush(commands.ALL_NAMESPACES))
    catch_up(queue)
    assert pending_io(target.rpc) == 2
    controller.admin.run(commands.abort(queue.qid, flush.cid))
    assert queue.wait(flush).status == Status.ABORT_REQUESTED


def test_a_read_with_fua_flushes_first(target):
    nsid = target.add_faulty()
    queue = target.queue()
    queue.write(nsid, 8, noise(4096))
    target.inject("flush", "pending")
    read = queue.submit(commands.read(nsid, 8, 4096, fua=True))
    catch_up(queue)
    assert not read.done
    target.rpc.bdev_error_resume_pending(name="EE_Base")
    assert queue.wait(read).data == noise(4096)
