"""Running short of descriptors, memory and buffers, and hosts that stall."""

import re
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest
from raw_rpc import RawRpc, request
from served import KIB, MIB, catch_up, noise

from basalt import RpcError
from support.nvme import Closed, CommandFailed, Status, commands
from support.waiting import wait_until

pytestmark = pytest.mark.both_builds

LARGE = 128 * KIB


@contextmanager
def lowered(daemon, kind, limit):
    before = resource.prlimit(daemon.pid, kind)
    resource.prlimit(daemon.pid, kind, (limit, before[1]))
    try:
        yield
    finally:
        resource.prlimit(daemon.pid, kind, before)


@pytest.fixture
def cramped(start_daemon, serve):
    """A target with buffers for only 16 large commands."""
    return serve(start_daemon("-s", "2"))


def stop_reading(target, nsid=1):
    """A queue that has asked for far more than the sockets between it and the target hold."""
    queue = target.queue()
    reads = [queue.submit(commands.read(nsid, 0, LARGE)) for _ in range(127)]
    queue.process()
    return queue, reads


def test_with_the_last_descriptor_gone_all_newcomers_are_refused(daemon, serve):
    target = serve(daemon)
    queue = target.queue()
    with lowered(daemon, resource.RLIMIT_NOFILE, daemon.descriptor_count()):
        for _ in range(3):
            with pytest.raises(Closed):
                target.unconnected_queue()
            with RawRpc(daemon) as newcomer:
                assert newcomer.is_at_end()
        with pytest.raises(RpcError, match="ulimit"):
            daemon.rpc.bdev_malloc_create(num_blocks=8, block_size=512)
        catch_up(queue)
    catch_up(target.queue())


def test_hosts_are_refused_before_they_take_the_operators_descriptors(daemon, serve):
    target = serve(daemon)
    queue = target.queue()
    with lowered(daemon, resource.RLIMIT_NOFILE, daemon.descriptor_count() + 24):
        admitted = []
        with pytest.raises(Closed):
            for _ in range(50):
                admitted.append(target.unconnected_queue())
        for _ in range(20):
            with pytest.raises(Closed):
                target.unconnected_queue()
        with RawRpc(daemon) as operator:
            assert "result" in operator.exchange(request())
        catch_up(queue)

        full = daemon.descriptor_count()
        for connection in admitted:
            connection.close()
        wait_until(lambda: daemon.descriptor_count() <= full - len(admitted), "free descriptors")
        catch_up(target.queue())


def test_without_memory_newcomers_are_refused_and_the_rest_go_on(build, start_daemon, serve):
    if build.sanitized:
        pytest.skip("a sanitizer's allocator ends a process that cannot map memory")
    daemon = start_daemon()
    daemon.rpc.nvmf_create_transport(trtype="TCP", max_queue_depth=4096)
    target = serve(daemon)
    controller = target.controller()
    queue = controller.io_queue()
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    data_bytes = KIB * int(re.search(r"VmData:\s+(\d+)", status)[1])
    with lowered(daemon, resource.RLIMIT_DATA, data_bytes + MIB):
        with pytest.raises((Closed, CommandFailed)):
            for _ in range(100):
                controller.io_queue(entries=4096)
        catch_up(queue)
    catch_up(controller.io_queue(entries=4096))


def test_few_buffers_slow_a_load_without_failing_it(cramped, nvme_load):
    cramped.call("remove_ns", nsid=1)
    cramped.add_delayed(read_us=100, write_us=100)
    figures = nvme_load(cramped.export, "-V", "-M", 50, "-o", LARGE, "-c", 2, "-q", 32)
    assert (figures["errors"], figures["miscompares"]) == (0, 0)


def test_data_is_not_asked_for_until_there_is_a_buffer(cramped):
    controller = cramped.controller()
    queue = controller.io_queue()
    writes = [
        queue.submit(commands.write(1, 256 * i, noise(LARGE, i)), answers_r2t=False)
        for i in range(64)
    ]
    queue.wait_for_r2t(writes[0])
    controller.keep_alive()
    with pytest.raises(TimeoutError):
        while True:
            queue.process(timeout=0.2)
    solicited = [write for write in writes if write.r2t]
    assert len(solicited) <= 2 * MIB // LARGE

    # These lie in the stream ahead of the data that would free a buffer.
    small = [queue.submit(commands.write(1, 0, noise(LARGE, 0)[:4096])) for _ in range(32)]
    for write in writes:
        write.answers_r2t = True
    for write in solicited:
        queue.send_solicited(write)
    assert {queue.wait(write).status for write in writes + small} == {Status.SUCCESS}
    for i in range(64):
        assert queue.read(1, 256 * i, LARGE) == noise(LARGE, i)


def test_the_buffers_of_a_host_that_vanishes_go_to_those_waiting(cramped):
    for _ in range(4):
        with cramped.queue() as hoarder:
            writes = [
                hoarder.submit(commands.write(1, 0, bytes(LARGE)), answers_r2t=False)
                for _ in range(32)
            ]
            hoarder.wait_for_r2t(writes[0])
            controller = cramped.controller()
            queues = [controller.io_queue(), controller.io_queue()]
            waiting = [queue.submit(commands.write(1, 0, noise(LARGE))) for queue in queues]
        for queue, write in zip(queues, waiting, strict=True):
            assert queue.wait(write).status == Status.SUCCESS


@pytest.mark.parametrize("which", ["target", "cramped"])
def test_a_host_that_stops_reading_holds_up_no_other(request, build, which):
    target = request.getfixturevalue(which)
    target.queue().write(1, 0, noise(LARGE))
    stalled, reads = stop_reading(target)
    controller = target.controller()
    for queue in [controller.io_queue(), controller.io_queue()]:
        queue.write(1, 256, noise(LARGE, 1))
        assert queue.read(1, 256, LARGE) == noise(LARGE, 1)
    expected = noise(LARGE)
    assert all(stalled.wait(read).data == expected for read in reads)


def test_a_host_that_stops_reading_does_not_hold_up_a_removal(target):
    expected = noise(LARGE)
    target.queue().write(1, 0, expected)
    stalled, reads = stop_reading(target)
    target.rpc.bdev_malloc_delete(name="Malloc0", force=True)
    for read in reads:
        stalled.wait(read)
        assert read.data == (expected if read.status == Status.SUCCESS else b"")


def test_a_host_that_stops_reading_does_not_hold_up_deletion_or_exit(daemon, serve):
    target, other = serve(daemon), serve(daemon, "nqn.2026-01.org.example:other", "Malloc1")
    stop_reading(target)
    stop_reading(other)
    daemon.rpc.nvmf_delete_subsystem(nqn=target.nqn)
    daemon.stop()


def test_a_stuck_namespace_starves_no_other_of_buffers(build, start_daemon, serve):
    target = serve(start_daemon("-s", "2", "-m", hex(1 << build.cores[0])))
    stalled = target.add_stalled()
    healthy = target.add_ram_disk("Healthy", nsid=stalled + 16)
    queue = target.queue()
    for _ in range(32):
        queue.submit(commands.read(stalled, 0, LARGE))
    catch_up(queue)
    write = queue.submit(commands.write(healthy, 0, bytes(LARGE)))
    assert queue.wait(write).status == Status.SUCCESS
