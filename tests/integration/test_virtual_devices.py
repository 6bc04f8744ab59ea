"""Null, RAM, delay and error devices, as a host sees them."""

import time

import pytest
from keeper import bdev_names
from served import AN_HOUR_US, KIB, MIB, catch_up, create_delay, delay_reads, noise

from basalt import RpcError
from support.nvme import Status, commands
from support.waiting import wait_until

ONE_OF_EACH = {
    "read": lambda nsid: commands.read(nsid, 0, 512),
    "write": lambda nsid: commands.write(nsid, 0, noise(512)),
    "unmap": lambda nsid: commands.deallocate(nsid, [(8, 1)]),
    "flush": commands.flush,
}


def test_a_null_device_discards_writes_at_any_size(target):
    blocks = 1 << 50
    target.rpc.bdev_null_create(name="Vast", num_blocks=blocks, block_size=512)
    nsid, controller = target.add_namespace("Vast"), target.controller()
    queue = controller.io_queue()
    assert controller.namespace(nsid).nsze == blocks
    queue.write(nsid, blocks - 8, noise(4096))
    assert queue.read(nsid, blocks - 8, 4096) == bytes(4096)
    queue.run(commands.compare(nsid, 0, bytes(512)))
    assert queue.execute(commands.compare(nsid, 0, noise(512))).status == Status.COMPARE_FAILURE


def test_a_null_device_does_not_shrink(rpc):
    rpc.bdev_null_create(name="Null0", num_blocks=4096, block_size=512)
    with pytest.raises(RpcError, match="shrink"):
        rpc.bdev_null_resize(name="Null0", new_size=1)
    assert rpc.bdev_get_bdevs()[0]["num_blocks"] == 4096


def test_a_new_ram_disk_holds_nothing_of_an_old_one(target):
    queue = target.queue()
    for _ in range(2):
        nsid = target.add_ram_disk("Scratch")
        assert queue.read(nsid, 0, 128 * KIB) == bytes(128 * KIB)
        queue.write(nsid, 0, noise(128 * KIB))
        target.rpc.bdev_malloc_delete(name="Scratch", force=True)


def test_a_ram_disk_gives_its_memory_back(shared_daemon, rpc):
    before = shared_daemon.resident_bytes()
    name = rpc.bdev_malloc_create(num_blocks=128 * MIB // 512, block_size=512)
    assert shared_daemon.resident_bytes() > before + 120 * MIB
    rpc.bdev_malloc_delete(name=name)
    wait_until(lambda: shared_daemon.resident_bytes() < before + 32 * MIB, "the memory to go")


def test_io_across_a_ram_disks_boundary_is_split_correctly(target):
    target.rpc.bdev_malloc_create(
        name="Split", num_blocks=512, block_size=512, optimal_io_boundary=8
    )
    nsid, queue = target.add_namespace("Split"), target.queue()
    queue.write(nsid, 5, noise(64 * KIB))
    assert queue.read(nsid, 4, 65 * KIB) == bytes(512) + noise(64 * KIB) + bytes(512)


def test_a_delay_holds_io_at_least_as_long_as_asked(target):
    nsid, queue = target.add_delayed(read_us=50_000, write_us=100_000), target.queue()
    started = time.monotonic()
    queue.write(nsid, 0, noise(4096))
    written = time.monotonic()
    assert queue.read(nsid, 0, 4096) == noise(4096)
    assert written - started >= 0.1
    assert time.monotonic() - written >= 0.05


def test_a_new_latency_applies_to_new_io_of_its_kind(target):
    nsid, queue = target.add_delayed(), target.queue()
    queue.read(nsid, 0, 512)
    delay_reads(target.rpc, "Delay0", AN_HOUR_US)
    read = queue.submit(commands.read(nsid, 0, 512))
    queue.write(nsid, 0, noise(512))
    catch_up(queue)
    assert not read.done


def test_delayed_io_keeps_its_data_under_load(shared_daemon, rpc, nvme_load):
    rpc.bdev_malloc_create(name="Base", num_blocks=16384, block_size=512)
    export = shared_daemon.export(create_delay(rpc, "Delay0", "Base", read_us=200, write_us=300))
    figures = nvme_load(export, "-V", "-M", 50, "-c", 2, "-q", 64, "-t", 0.3)
    assert (figures["errors"], figures["miscompares"]) == (0, 0)


def test_no_second_device_is_left_waiting_for_a_base(rpc):
    uuid = "6f1c1c3e-8f7a-4d0e-9a55-0c2b7a1d9e10"
    create_delay(rpc, "First", "Late")
    with pytest.raises(RpcError, match='already awaited by bdev "First"'):
        create_delay(rpc, "Second", "Late")
    create_delay(rpc, "ByUuid", uuid)
    rpc.bdev_null_create(name="Late", num_blocks=64, block_size=4096, uuid=uuid)
    saved = str(rpc.framework_get_config(name="bdev"))
    assert "First" in saved
    assert "ByUuid" not in saved


def test_stacked_devices_wait_for_their_base_and_release_it(rpc):
    create_delay(rpc, "Delay0", "EE_Late")
    rpc.bdev_error_create(base_name="Late")
    assert bdev_names(rpc) == []
    rpc.bdev_null_create(name="Late", num_blocks=64, block_size=4096)
    rpc.bdev_wait_for_examine()
    assert set(bdev_names(rpc)) == {"Late", "EE_Late", "Delay0"}
    [top] = rpc.bdev_get_bdevs(name="Delay0")
    assert (top["num_blocks"], top["block_size"]) == (64, 4096)
    assert rpc.bdev_get_bdevs(name="Late")[0]["claimed"]

    rpc.bdev_delay_delete(name="Delay0")
    rpc.bdev_error_delete(name="EE_Late")
    assert [(bdev["name"], bdev["claimed"]) for bdev in rpc.bdev_get_bdevs()] == [("Late", False)]


@pytest.mark.parametrize("io_type", ONE_OF_EACH)
def test_failures_strike_the_chosen_kind_as_often_as_asked(target, io_type):
    nsid, queue = target.add_faulty(), target.queue()
    target.inject(io_type, "failure", num=2)
    for expected in ([io_type], [io_type], []):
        failed = [kind for kind, make in ONE_OF_EACH.items() if queue.execute(make(nsid)).status]
        assert failed == expected
    assert target.counters("EE_Base")["io_error"] == {"FAILED": 2}


def test_a_failed_write_stores_nothing_and_clear_stops_the_failures(target):
    nsid, queue = target.add_faulty(), target.queue()
    target.inject("all", "failure", num=100)
    assert queue.execute(commands.write(nsid, 0, noise(512))).status != Status.SUCCESS
    assert queue.execute(commands.read(nsid, 0, 512)).data == b""
    target.inject("clear", "failure")
    assert queue.read(nsid, 0, 512) == bytes(512)


def test_an_injected_nvme_status_reaches_the_host(target):
    nsid, queue = target.add_faulty(), target.queue()
    target.inject("read", "nvme_failure", nvme_sct=2, nvme_sc=0x81)
    assert queue.execute(commands.read(nsid, 0, 512)).status == Status.UNRECOVERED_READ_ERROR


@pytest.mark.parametrize(("io_type", "lasts"), [("read", False), ("write", True)])
def test_corruption_flips_the_chosen_bits(target, io_type, lasts):
    nsid, queue = target.add_faulty(), target.queue()
    target.inject(io_type, "corrupt_data", corrupt_offset=100, corrupt_value=0x81)
    spoilt = bytes(100) + b"\x81" + bytes(411)
    queue.write(nsid, 0, bytes(512))
    assert queue.read(nsid, 0, 512) == spoilt
    assert queue.read(nsid, 0, 512) == (spoilt if lasts else bytes(512))


def test_a_device_that_is_short_of_memory_is_tried_again(target):
    nsid, queue = target.add_faulty(), target.queue()
    target.inject("all", "nomem", num=3)
    queue.write(nsid, 0, noise(4096))
    assert queue.read(nsid, 0, 4096) == noise(4096)


def test_a_pending_write_keeps_its_data_until_it_is_resumed(target):
    nsid, queue = target.add_faulty(), target.queue()
    target.inject("write", "pending")
    write = queue.submit(commands.write(nsid, 0, noise(4096)))
    assert queue.read(nsid, 0, 4096) == bytes(4096)
    queue.execute_all([commands.write(1, 0, noise(4096, 1))] * 50)
    assert not write.done
    target.rpc.bdev_error_resume_pending(name="EE_Base")
    assert queue.wait(write).status == Status.SUCCESS
    assert queue.read(nsid, 0, 4096) == noise(4096)
