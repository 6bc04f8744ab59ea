"""A busy machine can only slow I/O down, so these check the ceiling. The bench has the floor."""

import time

import pytest
from served import MIB, catch_up, noise

from basalt import RpcError
from support.nvme import Status, commands
from support.waiting import rounds


def limits(rpc):
    return rpc.bdev_get_bdevs(name="Malloc0")[0]["assigned_rate_limits"]


@pytest.mark.parametrize(
    ("limit", "reads", "counters", "most"),
    [
        ({"rw_ios_per_sec": 2000}, 50, ["num_read_ops", "num_write_ops"], 2000),
        ({"rw_mbytes_per_sec": 8}, 50, ["bytes_read", "bytes_written"], 8 * MIB),
        ({"r_mbytes_per_sec": 8}, 100, ["bytes_read"], 8 * MIB),
        ({"w_mbytes_per_sec": 8}, 0, ["bytes_written"], 8 * MIB),
    ],
)
def test_a_limit_holds_for_all_connections_together(
    target, nvme_load, limit, reads, counters, most
):
    began = time.monotonic()
    target.rpc.bdev_set_qos_limit(name="Malloc0", **limit)
    assert nvme_load(target.export, "-V", "-c", 4, "-q", 8, "-M", reads)["errors"] == 0
    done = sum(target.counters()[counter] for counter in counters)
    assert 0 < done <= 1.05 * most * (time.monotonic() - began)


def throttle(target, queue):
    """Leaves a minute's worth of writes waiting."""
    target.rpc.bdev_set_qos_limit(name="Malloc0", w_mbytes_per_sec=1)
    target.rpc.bdev_set_qos_limit(name="Malloc0", rw_ios_per_sec=1)
    return [queue.submit(commands.write(1, lba, noise(512, lba))) for lba in range(60)]


def test_a_new_limit_applies_to_what_is_waiting(target):
    queue = target.queue()
    writes = throttle(target, queue)
    queue.run(commands.flush(1))
    assert not writes[-1].done
    target.rpc.bdev_set_qos_limit(name="Malloc0", rw_ios_per_sec=0)
    assert {queue.wait(write).status for write in writes} == {Status.SUCCESS}
    assert queue.read(1, 59, 512) == noise(512, 59)
    assert limits(target.rpc) == {
        "rw_ios_per_sec": 0,
        "rw_mbytes_per_sec": 0,
        "r_mbytes_per_sec": 0,
        "w_mbytes_per_sec": 1,
    }


def test_a_limit_on_writes_holds_up_no_read(target):
    queue = target.queue()
    target.rpc.bdev_set_qos_limit(name="Malloc0", w_mbytes_per_sec=1)
    writes = [queue.submit(commands.write(1, 0, bytes(128 << 10))) for _ in range(100)]
    catch_up(queue)
    assert not writes[-1].done


def test_waiting_io_does_not_delay_a_removal(target):
    queue = target.queue()
    writes = throttle(target, queue)
    queue.run(commands.flush(1))
    target.rpc.bdev_malloc_delete(name="Malloc0", force=True)
    assert queue.wait(writes[-1]).status != Status.SUCCESS


def test_limits_change_under_verified_load(target, nvme_load):
    load = nvme_load.start(target.export, "-V", "-M", 50, "-c", 2, "-q", 16, "-t", 60).ready()
    target.wait_for_load()
    for _ in rounds(1):
        for rate in (1000, 0, 100000):
            target.rpc.bdev_set_qos_limit(name="Malloc0", rw_ios_per_sec=rate)
    assert load.finish()["errors"] == 0


def test_a_call_without_a_limit_is_refused(target):
    with pytest.raises(RpcError, match="No rate limits specified") as caught:
        target.rpc.bdev_set_qos_limit(name="Malloc0")
    assert caught.value.code == -22
