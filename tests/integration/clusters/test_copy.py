"""The Copy command."""

import random
from dataclasses import replace

import pytest
from disks import thin_volume
from served import AN_HOUR_US, DISK_BLOCKS, KIB, MIB, catch_up, noise

from support.nvme import Status, commands
from support.storage import image

STEP = 128 * KIB


def contents(queue, nsid, size):
    reads = queue.execute_all(commands.read(nsid, at // 512, STEP) for at in range(0, size, STEP))
    return b"".join(read.data for read in reads)


@pytest.mark.parametrize("kind", ["ram", "file", "volume"])
def test_random_copies_match_a_model_even_where_ranges_overlap(target, tmp_path, kind):
    nsid, rng, model = 1, random.Random(1), bytearray(noise(4 * MIB))
    if kind != "ram":
        file = image(tmp_path, 64 * MIB)
        bdev = target.rpc.bdev_aio_create(name="File", filename=str(file), block_size=512)
        if kind == "volume":
            bdev = thin_volume(target.rpc, bdev, 4, 64 * KIB)
        nsid = target.add_namespace(bdev)
    queue = target.queue()
    for at in range(0, len(model), STEP):
        queue.write(nsid, at // 512, bytes(model[at : at + STEP]))
    for _ in range(20):
        count, longest = rng.choice([(1, 5000), (3, 600), (128, 16)])
        ranges = [(rng.randrange(2048), rng.randint(1, longest)) for _ in range(count)]
        at = 512 * (destination := rng.randrange(2048))
        queue.run(commands.copy(nsid, destination, ranges, fua=rng.random() < 0.2))
        for source, blocks in ranges:
            model[at : at + 512 * blocks] = model[512 * source : 512 * (source + blocks)]
            at += 512 * blocks
        assert contents(queue, nsid, len(model)) == model


def test_it_is_advertised_and_counted(target):
    controller = target.controller()
    limits = controller.namespace(1)
    assert (controller.identity.oncs >> 8 & 1, controller.identity.ocfs) == (1, 1)
    assert (limits.msrc, limits.mssrl, limits.mcl) == (127, 65535, 1 << 21)
    controller.io_queue().run(commands.copy(1, 100, [(0, 3), (9, 1)]))
    assert (target.counters()["num_copy_ops"], target.counters()["bytes_copied"]) == (2, 2048)


def test_a_bad_command_copies_nothing(target):
    target.rpc.bdev_null_create(name="Huge", num_blocks=1 << 30, block_size=512)
    huge, queue, good = target.add_namespace("Huge"), target.queue(), (0, 1)
    queue.write(1, 0, noise(512))
    for command, status in [
        (commands.copy(1, 8, [good, (DISK_BLOCKS, 1)]), Status.LBA_OUT_OF_RANGE),
        (commands.copy(1, 8, [good, (2**64 - 1, 2)]), Status.LBA_OUT_OF_RANGE),
        (commands.copy(1, 8, [good, (0, DISK_BLOCKS - 8)]), Status.LBA_OUT_OF_RANGE),
        (commands.copy(1, 2**64 - 1, [good, good]), Status.LBA_OUT_OF_RANGE),
        (commands.copy(1, 8, [good] * 129), Status.COPY_TOO_LARGE),
        (commands.copy(huge, 8, [(0, 65536)]), Status.COPY_TOO_LARGE),
        (commands.copy(huge, 8, [(0, 65535)] * 33), Status.COPY_TOO_LARGE),
        (commands.copy(1, 8, [good], descriptor_format=1), Status.INVALID_FIELD),
        (replace(commands.copy(1, 8, [good] * 2), data=bytes(63)), Status.SGL_LENGTH_INVALID),
    ]:
        assert queue.execute(command).status == status
    assert queue.read(1, 8, 512) == bytes(512)


def test_a_failure_names_the_first_range_that_was_not_copied(target):
    target.rpc.bdev_malloc_create(name="Base", num_blocks=DISK_BLOCKS, block_size=512)
    target.rpc.bdev_lvol_create_lvstore(bdev_name="Base", lvs_name="pool", cluster_sz=MIB)
    (store,) = target.rpc.bdev_lvol_get_lvstores()
    volume = target.rpc.bdev_lvol_create(
        lvs_name="pool", lvol_name="a", size_in_mib=64, thin_provision=True
    )
    request = target.queue().execute(
        commands.copy(target.add_namespace(volume), 0, [(1 << 16, 2048)] * 16)
    )
    assert (request.status, request.result) == (Status.CAPACITY_EXCEEDED, store["free_clusters"])


@pytest.mark.parametrize("step", ["read", "write"])
def test_a_step_that_lacks_memory_is_repeated_alone(target, step):
    nsid, queue, data = target.add_faulty(), target.queue(), noise(MIB + STEP)
    for at in range(0, len(data), STEP):
        queue.write(nsid, at // 512, data[at : at + STEP])
    target.inject(step, "nomem", num=3)
    queue.run(commands.copy(nsid, 0, [(8, 2048)]))
    assert contents(queue, nsid, MIB) == data[4 * KIB : 4 * KIB + MIB]


def test_a_long_copy_takes_turns_under_a_rate_limit(target):
    target.rpc.bdev_set_qos_limit(name="Malloc0", r_mbytes_per_sec=1)
    queue = target.queue()
    copy = queue.submit(commands.copy(1, 0, [(0, DISK_BLOCKS)]))
    queue.write(1, 0, bytes(512))
    assert not copy.done


def test_a_stalled_copy_goes_with_its_namespace(target):
    nsid, queue = target.add_delayed(read_us=AN_HOUR_US), target.queue()
    copies = [queue.submit(commands.copy(nsid, 4096, [(0, 4096)])) for _ in range(100)]
    catch_up(queue)
    target.call("remove_ns", nsid=nsid)
    assert {queue.wait(copy).status for copy in copies} == {Status.INVALID_NAMESPACE}
