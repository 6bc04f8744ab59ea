"""Latency histograms, and the traffic of each host, against real NVMe/TCP commands."""

import base64
import os
import struct

import pytest
from served import DISK_BLOCKS, KIB, NQN, OTHER_HOST_NQN, catch_up

from basalt import RpcError
from support.nvme import HOST_NQN, Status, commands
from support.waiting import rounds, wait_until

# A little over 2^13 µs and 2^15 µs, so nothing can fall in an earlier bucket than 14 or 16.
READ_US, WRITE_US = 8300, 33000


def do_io(queue, reads=0, writes=0, length=4 * KIB, nsid=1):
    batch = [commands.read(nsid, 0, length)] * reads
    batch += [commands.write(nsid, 0, bytes(length))] * writes
    assert all(request.status == Status.SUCCESS for request in queue.execute_all(batch))


def counters(rpc, bdev="Malloc0", **params):
    return rpc.bdev_get_iostat(names=[bdev], latency_buckets=True, **params)["bdevs"][0]


def assert_buckets_hold(buckets, ticks, tick_rate):
    """The total time must lie between the sums of the buckets' lower and upper bounds."""
    upper = sum(count * 2**index for index, count in enumerate(buckets))
    lower = (upper - buckets[0]) / 2
    assert lower * 0.999 <= ticks / tick_rate * 1e6 <= upper * 1.001


def spdk_buckets(report):
    """(start, end, count) in ticks for each bucket in use, as SPDK's histogram.py reads them."""
    raw = base64.b64decode(report["histogram"], validate=True)
    per_row, rows = 1 << report["granularity"], report["max_range"] - report["min_range"] + 1
    counts = struct.unpack(f"<{rows * per_row}Q", raw)
    found, end = [], 0
    for position, count in enumerate(counts):
        row, index = divmod(position, per_row)
        start, end = end, (per_row + index + 1 << row - 1 if row else index + 1)
        end <<= report["min_range"]
        if count:
            found.append((start, end, count))
    return found


def histogram(rpc, bdev="Malloc0"):
    return spdk_buckets(rpc.bdev_get_histogram(name=bdev))


def histogram_total(rpc, bdev="Malloc0"):
    return sum(count for _, _, count in histogram(rpc, bdev))


def subsystem_stats(rpc, nqn=NQN):
    [found] = [each for each in rpc.nvmf_get_host_stats()["subsystems"] if each["nqn"] == nqn]
    return found


def summary(traffic):
    read, write = traffic["read"], traffic["write"]
    assert [sum(each["latency_buckets"]) for each in (read, write)] == [read["ops"], write["ops"]]
    return read["ops"], read["bytes"] // KIB, write["ops"], write["bytes"] // KIB, traffic["errors"]


def totals(rpc, nqn=NQN):
    """Reads, their KiB, writes, their KiB and errors: the subsystem's, and each host's."""
    stats = subsystem_stats(rpc, nqn)
    hosts = {host["nqn"]: summary(host["traffic"]) for host in stats["hosts"]}
    return summary(stats["traffic"]), hosts


def test_latency_buckets_count_each_read_and_write_once(target):
    queue, rpc = target.queue(), target.rpc
    do_io(queue, reads=7, writes=3)
    queue.run(commands.flush(1))
    queue.run(commands.write_zeroes(1, 0, 8))
    queue.execute(commands.read(1, DISK_BLOCKS, 512))
    assert "read_latency_buckets" not in target.counters()
    for mode, expected in [("maxmin", [7, 3]), ("all", [7, 3]), ("none", [0, 0])]:
        found = counters(rpc, reset_mode=mode)
        assert [sum(found[f"{op}_latency_buckets"]) for op in ("read", "write")] == expected


def test_a_delay_shows_in_the_buckets_of_device_and_host(target):
    nsid = target.add_delayed(read_us=READ_US, write_us=WRITE_US)
    do_io(target.queue(), reads=5, writes=2, nsid=nsid)
    device, rate = counters(target.rpc, "Delay0"), target.rpc.nvmf_get_host_stats()["tick_rate"]
    [host] = subsystem_stats(target.rpc)["hosts"]
    for op, count, earliest in [("read", 5, 14), ("write", 2, 16)]:
        seen = host["traffic"][op]
        for buckets, ticks in [
            (device[f"{op}_latency_buckets"], device[f"{op}_latency_ticks"]),
            (seen["latency_buckets"], seen["latency_ticks"]),
        ]:
            assert sum(buckets[earliest:]) == sum(buckets) == count
            assert_buckets_hold(buckets, ticks, rate)
        assert seen["latency_ticks"] >= device[f"{op}_latency_ticks"]


@pytest.mark.parametrize(
    "shape", [{}, {"granularity": 1}, {"granularity": 10}, {"min_nsec": 10**5, "max_nsec": 10**11}]
)
def test_histogram_puts_each_latency_where_spdk_reads_it(target, shape):
    nsid = target.add_delayed(write_us=READ_US)
    rpc, queue = target.rpc, target.queue()
    rpc.bdev_enable_histogram(name="Delay0", enable=True, **shape)
    do_io(queue, reads=1, writes=1, nsid=nsid)
    report, exact = rpc.bdev_get_histogram(name="Delay0"), counters(rpc, "Delay0")
    assert report["granularity"] == shape.get("granularity", 7)
    assert report["tsc_rate"] == rpc.bdev_get_iostat()["tick_rate"]
    spans = [(start, end) for start, end, count in spdk_buckets(report) for _ in range(count)]
    latencies = sorted([exact["read_latency_ticks"], exact["write_latency_ticks"]])
    for (start, end), ticks in zip(spans, latencies, strict=True):
        assert start <= ticks < end


def test_histogram_keeps_what_is_too_slow_in_its_last_bucket(target):
    nsid = target.add_delayed(read_us=READ_US)
    target.rpc.bdev_enable_histogram(name="Delay0", enable=True, max_nsec=10**5)
    do_io(target.queue(), reads=3, nsid=nsid)
    raw = base64.b64decode(target.rpc.bdev_get_histogram(name="Delay0")["histogram"])
    assert raw == bytes(len(raw) - 8) + struct.pack("<Q", 3)


def test_histogram_counts_the_chosen_kind_from_each_start(target):
    rpc, queue = target.rpc, target.queue()
    do_io(queue, reads=1)
    for kind, expected in [(None, 11), ("read", 5), ("write", 3), ("flush", 2), ("unmap", 1)]:
        rpc.bdev_enable_histogram(name="Malloc0", enable=True, opc=kind)
        do_io(queue, reads=5, writes=3)
        queue.execute_all([commands.flush(1)] * 2 + [commands.deallocate(1, [(0, 8)])])
        assert histogram_total(rpc) == expected, kind
    rpc.bdev_enable_histogram(name="Malloc0", enable=False)
    do_io(queue, reads=1)
    with pytest.raises(RpcError, match="start one with bdev_enable_histogram"):
        histogram(rpc)
    with pytest.raises(RpcError, match="min_nsec must be less"):
        rpc.bdev_enable_histogram(name="Malloc0", enable=True, min_nsec=5, max_nsec=5)


def test_reads_that_wait_for_a_full_socket_count_once(target):
    rpc, queue = target.rpc, target.queue()
    rpc.bdev_enable_histogram(name="Malloc0", enable=True)
    requests = [queue.submit(commands.read(1, 0, 128 * KIB)) for _ in range(120)]
    target.wait_for_queues(2)
    for request in requests:
        queue.wait(request)
    found = counters(rpc)
    assert found["num_read_ops"] == sum(found["read_latency_buckets"]) == 120
    assert histogram_total(rpc) == 120
    assert totals(rpc)[0] == (120, 120 * 128, 0, 0, 0)


def test_each_host_and_subsystem_has_its_own_counts(target, serve):
    other = serve(target.daemon, nqn=NQN + "2", disk="Malloc1")
    mine, theirs = target.controller(), target.controller(host_nqn=OTHER_HOST_NQN)
    queue = mine.io_queue()
    do_io(queue, reads=3, writes=2)
    do_io(mine.io_queue(), reads=1, writes=1, length=64 * KIB)
    do_io(theirs.io_queue(), writes=5)
    do_io(other.queue(), reads=9)
    # Of these, only the I/O command that fails is counted.
    queue.execute_all([commands.flush(1), commands.write_zeroes(1, 0, 8)])
    assert queue.execute(commands.read(1, DISK_BLOCKS, 512)).status == Status.LBA_OUT_OF_RANGE
    assert mine.admin.execute(commands.identify(0xEE)).status != Status.SUCCESS
    assert totals(target.rpc) == (
        (4, 76, 8, 92, 1),
        {HOST_NQN: (4, 76, 3, 72, 1), OTHER_HOST_NQN: (0, 0, 5, 20, 0)},
    )
    assert totals(target.rpc, other.nqn) == ((9, 36, 0, 0, 0), {HOST_NQN: (9, 36, 0, 0, 0)})
    [controller] = subsystem_stats(target.rpc)["hosts"][0]["controllers"]
    assert (controller["cntlid"], controller["num_io_qpairs"]) == (mine.cntlid, 2)
    assert controller["listen_address"] == target.export.address
    assert controller["peer_address"]["trsvcid"] == str(mine.admin.socket.getsockname()[1])


def test_a_host_keeps_its_counts_while_it_has_a_controller(target):
    rpc = target.rpc
    first, second = target.controller(), target.controller(target.listen())
    for queue in [first.io_queue(), first.io_queue(), second.io_queue()]:
        do_io(queue, reads=2, writes=1)
    counts = (6, 24, 3, 12, 0)
    for end, queues_left in [(first.queues[0].close, 4), (first.close, 2), (second.disable, 1)]:
        end()
        target.wait_for_queues(queues_left)
        assert totals(rpc) == (counts, {HOST_NQN: counts})
    second.close()
    target.wait_for_queues(0)
    assert totals(rpc) == (counts, {})
    do_io(target.queue(), reads=1)
    assert totals(rpc) == ((7, 28, 3, 12, 0), {HOST_NQN: (1, 4, 0, 0, 0)})


def test_counts_outlast_a_namespace_and_a_listener_but_not_their_subsystem(target):
    rpc, queue, nsid = target.rpc, target.queue(), target.add_stalled()
    do_io(queue, writes=2)
    stalled = queue.submit(commands.read(nsid, 0, 512))
    catch_up(queue)
    target.call("remove_ns", nsid=nsid)
    assert queue.wait(stalled).status != Status.SUCCESS
    counts = (1, 0, 2, 8, 1)
    assert totals(rpc) == (counts, {HOST_NQN: counts})
    target.call("remove_listener", listen_address=target.export.address)
    wait_until(lambda: totals(rpc) == (counts, {}), "the host to go")
    rpc.nvmf_delete_subsystem(nqn=NQN)
    assert rpc.nvmf_get_host_stats()["subsystems"] == []
    rpc.nvmf_create_subsystem(nqn=NQN)
    assert totals(rpc) == ((0, 0, 0, 0, 0), {})


def test_the_shares_of_several_reactors_add_up(start_daemon, serve):
    if len(cores := sorted(os.sched_getaffinity(0))[:2]) < 2:
        pytest.skip("needs two cores")
    target = serve(start_daemon("-m", f"[{cores[0]},{cores[1]}]"))
    rpc, controller = target.rpc, target.controller()
    rpc.bdev_enable_histogram(name="Malloc0", enable=True)
    for reads in (1, 2, 4, 8):
        do_io(controller.io_queue(), reads=reads, writes=1)
    shares = rpc.bdev_get_iostat(name="Malloc0", per_channel=True, latency_buckets=True)["channels"]
    assert [sum(each["read_latency_buckets"]) for each in shares] == [
        each["num_read_ops"] for each in shares
    ]
    assert len(shares) == 2 and all(each["num_read_ops"] for each in shares)
    assert sum(counters(rpc)["read_latency_buckets"]) == 15
    assert histogram_total(rpc) == 19
    assert totals(rpc) == ((15, 60, 4, 16, 0), {HOST_NQN: (15, 60, 4, 16, 0)})


def test_counts_only_grow_while_hosts_and_histograms_come_and_go(target, nvme_load):
    rpc, seen = target.rpc, []
    load = nvme_load.start(target.export, "-c", 2, "-M", 50, "-t", 60).ready()
    target.wait_for_load()
    for number in rounds(0.5):
        rpc.bdev_enable_histogram(name="Malloc0", enable=True, granularity=1 + number % 4)
        with target.controller() as visitor:
            do_io(visitor.io_queue(), reads=1)
        assert histogram_total(rpc) >= 1
        seen.append(totals(rpc)[0])
    load.finish()
    assert all(list(each) == sorted(each) for each in zip(*seen, strict=True))
    target.wait_for_queues(0)
    device = counters(rpc)
    reads, _, writes, _, errors = totals(rpc)[0]
    assert (reads, writes, errors) == (device["num_read_ops"], device["num_write_ops"], 0)
