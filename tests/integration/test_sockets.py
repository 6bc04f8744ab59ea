"""Socket options: the receive window, and zero-copy sends."""

import re
import resource
from dataclasses import replace
from pathlib import Path

import pytest
from served import DIGESTS, KIB, MIB, catch_up, noise

from support.children import drop_capability
from support.nvme import Closed, Status, commands
from support.storage import run
from support.waiting import wait_until

LARGE = 128 * KIB
READS = 60
CAP_IPC_LOCK = 14


def socket_memory(queue, field):
    """One of the figures that ss gives for the target's end of the connection."""
    ours, targets = queue.socket.getsockname()[1], queue.socket.getpeername()[1]
    report = run("ss", "-tmH", f"sport = :{targets} and dport = :{ours}")
    return int(re.search(rf"[(,]{field}(\d+)", report)[1])


def has_zero_copy_sends_pending(queue):
    return socket_memory(queue, "o") > 0  # The kernel charges its reports to the options' memory.


def serve_with_zero_copy(daemon, serve, **options):
    """Namespace 2 lends nothing, so its reads go through I/O buffers."""
    daemon.rpc.sock_impl_set_options(impl_name="posix", enable_zerocopy_send_server=True, **options)
    target = serve(daemon)
    assert target.add_faulty() == 2
    return target


@pytest.fixture
def zero_copy(daemon, serve):
    return serve_with_zero_copy(daemon, serve)


def stall(target, nsid=2, **negotiation):
    """A host that has stopped reading, with its reads. Read number n must give noise(LARGE, n)."""
    controller = target.controller(**negotiation)
    queue = controller.io_queue()
    filler = controller.io_queue()
    filler.execute_all(commands.write(nsid, 256 * n, noise(LARGE, n)) for n in range(READS))
    reads = [queue.submit(commands.read(nsid, 256 * n, LARGE)) for n in range(READS)]
    wait_until(lambda: socket_memory(queue, "w") > 2 * LARGE, "the socket to fill")
    return queue, reads


def soil_the_buffers(target):
    controller = target.controller()
    for queue in [controller.io_queue() for _ in range(4)]:
        queue.execute_all([commands.write(2, 256 * READS, b"\xee" * LARGE)] * 100)


def test_the_receive_window_has_room_for_a_queue_of_long_writes(target):
    most = int(Path("/proc/sys/net/ipv4/tcp_rmem").read_text().split()[2])
    assert socket_memory(target.queue(), "rb") >= min(4 * MIB, most // 2)


def test_a_given_receive_buffer_is_kept(daemon, serve):
    daemon.rpc.sock_impl_set_options(impl_name="posix", recv_buf_size=64 * KIB)
    assert socket_memory(serve(daemon).queue(), "rb") == 2 * 64 * KIB  # Linux doubles it.


def test_sends_are_copied_by_default(target):
    queue, _ = stall(target, target.add_faulty())
    assert not has_zero_copy_sends_pending(queue)


@pytest.mark.parametrize("negotiation", [{}, DIGESTS], ids=["plain", "digests"])
def test_a_buffer_is_not_used_again_while_the_kernel_sends_from_it(zero_copy, negotiation):
    queue, reads = stall(zero_copy, **negotiation)
    assert has_zero_copy_sends_pending(queue)
    soil_the_buffers(zero_copy)

    for number, read in enumerate(reads):
        assert queue.wait(read).data == noise(LARGE, number)
    wait_until(lambda: not has_zero_copy_sends_pending(queue), "the reports to be collected")


def test_a_ram_disks_own_memory_is_never_sent_by_reference(zero_copy):
    queue, _ = stall(zero_copy, nsid=1)
    assert not has_zero_copy_sends_pending(queue)


def test_sends_under_the_threshold_are_copied(daemon, serve):
    queue, _ = stall(serve_with_zero_copy(daemon, serve, zerocopy_threshold=64 * MIB))
    assert not has_zero_copy_sends_pending(queue)


@pytest.mark.parametrize("ending", ["removal", "bad PDU"])
def test_a_host_that_is_disconnected_gets_no_bytes_of_others(zero_copy, ending):
    queue, reads = stall(zero_copy)
    if ending == "removal":
        zero_copy.call("remove_listener", listen_address=zero_copy.export.address)
        zero_copy.listen(port=zero_copy.export.port)
    else:
        queue.send_bytes(b"\xff" * 8)
        zero_copy.wait_for_queues(2)
    soil_the_buffers(zero_copy)

    with pytest.raises(Closed):
        queue.wait(reads[-1])
    for number, read in enumerate(reads):
        assert read.data in (b"", noise(LARGE, number))


@pytest.mark.parametrize("hang_up", ["close", "reset"])
def test_a_host_that_hangs_up_frees_its_buffers(zero_copy, hang_up):
    """A buffer that was not freed fails the daemon's exit."""
    queue, _ = stall(zero_copy)
    getattr(queue, hang_up)()
    zero_copy.wait_for_queues(2)
    catch_up(zero_copy.queue())


def test_the_daemon_stops_with_sends_pending(zero_copy):
    queue, _ = stall(zero_copy)
    assert has_zero_copy_sends_pending(queue)
    zero_copy.daemon.stop()


def test_without_the_right_to_pin_pages_sends_are_copied(start_daemon, serve):
    daemon = start_daemon(preexec=forbid_pinning)
    queue, reads = stall(serve_with_zero_copy(daemon, serve))
    assert not has_zero_copy_sends_pending(queue)
    assert {queue.wait(read).status for read in reads} == {Status.SUCCESS}
    assert reads[-1].data == noise(LARGE, READS - 1)


def forbid_pinning():
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))
    drop_capability(CAP_IPC_LOCK)


@pytest.mark.parametrize("size", [512, 4 * KIB, LARGE])
def test_a_verified_load_finds_no_error_with_few_buffers(start_daemon, serve, nvme_load, size):
    daemon = start_daemon("-s", "2")
    target = serve_with_zero_copy(daemon, serve, zerocopy_threshold=1, send_buf_size=48 * KIB)
    export = replace(target.export, nsid=2)
    figures = nvme_load(export, "-V", "-d", "-M", 70, "-o", size, "-c", 2, "-q", 32)
    assert (figures["errors"], figures["miscompares"]) == (0, 0)
