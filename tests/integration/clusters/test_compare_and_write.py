"""Fused Compare and Write."""

import os
from dataclasses import replace

import pytest
from served import AN_HOUR_US, DIGESTS, DISK_BLOCKS, KIB, MIB, catch_up, noise

from support.nvme import Status, commands
from support.storage import image

OK, FAILED, MISSING = Status.SUCCESS, Status.FUSED_FAILED, Status.FUSED_MISSING
SWAPPED, MISMATCHED = (OK, OK), (Status.COMPARE_FAILURE, FAILED)
ZEROES, A, B = bytes(512), noise(512, 1), noise(512, 2)


def statuses(queue, requests):
    return tuple(queue.wait(request).status for request in requests)


@pytest.mark.parametrize("size", [512, 4 * KIB, 128 * KIB])
@pytest.mark.parametrize("in_capsule", [None, False])
def test_the_write_happens_only_if_the_compare_matches(target, size, in_capsule):
    controller = target.controller(**DIGESTS)
    queue, old, new = controller.io_queue(), noise(size, 1), noise(size, 2)
    assert controller.identity.fuses == 1
    queue.write(1, 7, old)
    almost = old[:-1] + bytes([old[-1] ^ 1])
    assert queue.compare_and_write(1, 7, almost, new, in_capsule=in_capsule) == MISMATCHED
    assert queue.read(1, 7, size) == old
    assert queue.compare_and_write(1, 7, old, new, in_capsule=in_capsule) == SWAPPED
    assert queue.read(1, 7, size) == new


def test_the_halves_may_come_in_different_turns(target):
    queue, other = target.queue(), target.queue()
    first, second = commands.compare_and_write(1, 0, A, B)
    request = queue.submit(first)
    other.write(1, 0, A)
    other.write(1, 8, noise(4 * KIB))
    assert statuses(queue, [request, queue.submit(second)]) == SWAPPED


def test_halves_that_do_not_belong_together_write_nothing(target):
    queue, invalid = target.queue(), Status.INVALID_FIELD
    first, second = commands.compare_and_write(1, 0, ZEROES, A)
    for batch, expected in [
        ([second], (MISSING,)),
        ([first, commands.flush(1), second], (MISSING, OK, MISSING)),
        ([first, first, replace(second, nsid=2)], (MISSING, invalid, invalid)),
        ([first, commands.compare_and_write(1, 1, ZEROES, A)[1]], (invalid, invalid)),
        ([first, commands.compare_and_write(1, 0, ZEROES, A + A)[1]], (invalid, invalid)),
        ([first, replace(first, flags=second.flags)], (invalid, invalid)),
        ([replace(second, flags=first.flags), second], (invalid, MISSING)),
        ([replace(second, flags=0x43)], (invalid,)),
        ([replace(first, data=A + A), second], (Status.SGL_LENGTH_INVALID, FAILED)),
        ([first, replace(second, data=A + A)], (FAILED, Status.SGL_LENGTH_INVALID)),
        (commands.compare_and_write(1, DISK_BLOCKS, ZEROES, A), (Status.LBA_OUT_OF_RANGE, FAILED)),
        (commands.compare_and_write(9, 0, ZEROES, A), (Status.INVALID_NAMESPACE, FAILED)),
    ]:
        assert statuses(queue, queue.execute_all(batch)) == expected
    assert queue.read(1, 0, 1024) == bytes(1024)


@pytest.mark.parametrize("spoiled", [0, 1])
def test_a_bad_digest_fails_both(target, spoiled):
    queue = target.queue(**DIGESTS)
    requests, capsules = zip(
        *map(queue.prepare, commands.compare_and_write(1, 0, ZEROES, A)), strict=True
    )
    for number, capsule in enumerate(capsules):
        wire = capsule.encode(queue.sending)
        queue.send_bytes(wire[:-1] + bytes([wire[-1] ^ (number == spoiled)]))
    outcome = statuses(queue, requests)
    assert (outcome[spoiled], outcome[1 - spoiled]) == (Status.TRANSIENT_TRANSPORT_ERROR, FAILED)
    assert queue.read(1, 0, 512) == ZEROES


@pytest.mark.parametrize("step", ["read", "write"])
def test_a_device_that_fails_lets_go_of_the_blocks(target, step):
    nsid, queue = target.add_faulty(), target.queue()
    target.inject(step, "failure", num=1)
    assert OK not in queue.compare_and_write(nsid, 0, ZEROES, A)
    assert queue.compare_and_write(nsid, 0, ZEROES, B) == SWAPPED


@pytest.mark.parametrize(
    "change",
    [
        commands.write(2, 2047, B + B),
        commands.write_zeroes(2, 0, DISK_BLOCKS),
        commands.deallocate(2, [(2048, 1)]),
        commands.copy(2, 2048, [(0, 1)]),
    ],
    ids=["write", "zeroes", "deallocate", "copy"],
)
def test_no_change_comes_between_the_compare_and_the_write(target, change):
    nsid, controller, other = target.add_faulty(), target.controller(), target.queue()
    queue = controller.io_queue()
    assert queue.compare_and_write(nsid, 2048, ZEROES, A) == SWAPPED
    target.inject("read", "pending", num=1)
    pair = queue.submit_fused(nsid, 2048, A, A)
    catch_up(queue)
    waiting = other.submit(change)
    other.write(nsid, 2049, A)
    assert other.read(nsid, 2048, 512) == A
    assert not waiting.done

    controller.admin.run(commands.abort(queue.qid, pair[1].cid))
    assert statuses(queue, pair) == (FAILED, Status.ABORT_REQUESTED)
    assert other.wait(waiting).status == OK
    assert other.read(nsid, 2048, 512) != A


@pytest.mark.parametrize("is_first", [True, False], ids=["first", "later"])
def test_it_waits_for_a_write_that_is_under_way(target, is_first):
    nsid, queue, other = target.add_delayed(write_us=200_000), target.queue(), target.queue()
    if not is_first:
        assert queue.compare_and_write(nsid, 0, A, A) == MISMATCHED
    write = other.submit(commands.write(nsid, 0, A))
    catch_up(other)
    assert queue.compare_and_write(nsid, 0, A, B) == SWAPPED
    catch_up(other)
    assert write.done


@pytest.mark.parametrize("end", ["remove_ns", "hang_up", "shut_down"])
def test_pairs_in_every_state_end_cleanly(target, end):
    nsid = target.add_delayed(read_us=AN_HOUR_US if end != "shut_down" else 1000)
    controllers = [target.controller() for _ in range(3)]
    for controller in controllers:
        queue = controller.io_queue()
        for _ in range(5):
            queue.submit_fused(nsid, 0, ZEROES, A)
            queue.submit(commands.write(nsid, 0, B))
        if end == "hang_up":
            queue.submit_fused(nsid, 0, ZEROES, A, in_capsule=False, answers_r2t=False)
        catch_up(queue)
        queue.submit(commands.compare_and_write(nsid, 0, ZEROES, A)[0])
    for controller in controllers:
        if end == "shut_down":
            controller.shut_down()
        elif end == "remove_ns" and controller is controllers[0]:
            target.call("remove_ns", nsid=nsid)
        controller.close()
    target.wait_for_queues(0)


def test_it_counts_against_a_limit_on_writes(target):
    target.rpc.bdev_set_qos_limit(name="Malloc0", w_mbytes_per_sec=1)
    queue, data = target.queue(), bytes(128 * KIB)
    pairs = [queue.submit_fused(1, 0, data, data) for _ in range(60)]
    assert statuses(queue, pairs[0]) == SWAPPED
    catch_up(queue)
    assert not pairs[-1][1].done


@pytest.mark.parametrize(("kind", "count"), [("ram", 100_000), ("file", 2000), ("volume", 2000)])
@pytest.mark.both_builds
def test_racing_increments_on_two_reactors_lose_none(
    start_daemon, serve, nvme_load, storage, kind, count
):
    cores = sorted(os.sched_getaffinity(0))[:2]
    target = serve(start_daemon("-m", hex(sum(1 << core for core in cores))))
    nsid, count = 1, count // (5 if target.daemon.build.sanitized else 1)
    if kind != "ram":
        file = image(storage.folder(), 64 * MIB)
        bdev = target.rpc.bdev_aio_create(name="File", filename=str(file), block_size=512)
        if kind == "volume":
            target.rpc.bdev_lvol_create_lvstore(bdev_name=bdev, lvs_name="pool")
            bdev = target.rpc.bdev_lvol_create(
                lvs_name="pool", lvol_name="a", size_in_mib=8, thin_provision=True
            )
        nsid = target.add_namespace(bdev)
    figures = nvme_load(replace(target.export, nsid=nsid), "-X", count, "-c", 5)
    assert (figures["counter"], figures["undone"]) == (count, 0)
    assert figures["rounds"] > 10
    assert all(each["io_qpairs"] for each in target.rpc.nvmf_get_stats()["poll_groups"])


def test_a_pair_passes_a_pool_that_a_stalled_device_has_filled(target):
    nsid = target.add_stalled()
    for queue in [target.queue() for _ in range(16)]:
        for _ in range(120):
            queue.submit(commands.read(nsid, 0, 128 * KIB))
    queue, (first, second) = target.queue(), commands.compare_and_write(1, 0, ZEROES, A)
    pair = [queue.submit(first, in_capsule=False), queue.submit(second)]
    assert statuses(queue, pair) == SWAPPED
