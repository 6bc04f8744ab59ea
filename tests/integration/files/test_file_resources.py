"""What a device takes of the daemon, whether it is idle, busy or stalled."""

import os
from concurrent.futures import ThreadPoolExecutor
from random import randbytes

import pytest
from engines import AIO, contents, describe
from served import MIB, catch_up

from basalt import Client
from support.nvme import Status, commands
from support.storage import MEDIA, frozen, image
from support.waiting import wait_until


def thread_count(daemon):
    """Without the one io_uring helper that the kernel keeps for each reactor."""
    names = [thread["Name"] for thread in daemon.threads()]
    return len(names) - len({name for name in names if name.startswith("iou-wrk-")})


def is_blocked_in_the_kernel(daemon):
    return any("disk sleep" in thread["State"] for thread in daemon.threads())


def describe_io(daemon):
    return daemon.rpc.bdev_get_iostat(name="File0")["bdevs"][0]


# Resources


def test_an_idle_device_costs_one_descriptor(daemon, engine, storage):
    folder = storage.folder()
    daemon.rpc.bdev_get_bdevs()
    empty = daemon.descriptor_count()
    engine.create(daemon, image(folder))
    with_one = daemon.descriptor_count()

    for number in range(300):
        engine.create(daemon, image(folder, MIB, f"{number}.img"), f"More{number}")
    assert daemon.descriptor_count() <= with_one + 300
    for bdev in daemon.rpc.bdev_get_bdevs():
        engine.delete(daemon, bdev["name"])
    assert daemon.descriptor_count() <= empty


def test_threads_go_when_idle_and_return_when_needed(daemon, engine, storage, connect):
    quiet = thread_count(daemon)
    engine.create(daemon, storage.medium("disk"))
    _, queue = connect(daemon)

    for _ in range(2):
        wait_until(lambda: thread_count(daemon) <= quiet, "the threads to go")
        queue.write(1, 0, randbytes(4096))
        queue.run(commands.flush(1))
        assert thread_count(daemon) > quiet


@pytest.mark.parametrize("kind", MEDIA)
def test_a_device_can_be_deleted_under_load(daemon, engine, storage, nvme_load, kind):
    path = storage.medium(kind)
    engine.create(daemon, path)
    nvme_load.start(daemon.export("File0"), "-M", 50, "-c", 2, "-t", 10).ready()
    wait_until(lambda: daemon.rpc.bdev_get_iostat()["bdevs"][0]["num_write_ops"], "a write")

    engine.delete(daemon)
    engine.create(daemon, path)


# Stalls


def assert_others_are_served(daemon, nvme_load, export):
    """Enough connections to meet every reactor."""
    figures = nvme_load(export, "-V", "-M", 50, "-c", 4, "-q", 16, "-t", 0.3)
    assert figures["iops"] > 0
    assert figures["errors"] == 0
    assert daemon.rpc.bdev_get_iostat()["bdevs"]


@pytest.mark.parametrize("options", ["defaults", "data=journal"])
def test_a_frozen_file_system_delays_only_its_own_io(
    daemon, engine, storage, connect, nvme_load, options
):
    folder, _ = storage.ext4(options=options)
    path, late = image(folder, data=randbytes(MIB)), image(folder, name="late.img")
    engine.create(daemon, path)
    engine.create(daemon, storage.medium("disk"), "Healthy")
    healthy = daemon.export("Healthy")
    controller, queue = connect(daemon)
    writes = [commands.write(1, 8 * number, randbytes(4096)) for number in range(100)]
    create = f"bdev_{engine.name}_create", {"name": "Late", "filename": str(late)}

    with Client(daemon.socket) as client, ThreadPoolExecutor() as pool, frozen(folder):
        stalled = [queue.submit(command) for command in writes]
        stalled.append(queue.submit(commands.deallocate(1, [(4096, 8)])))
        creation = pool.submit(client.call, *create)
        assert_others_are_served(daemon, nvme_load, healthy)

        queued = queue.submit(commands.write(1, 8192, randbytes(4096)))
        queue.execute(commands.read(1, 1 << 40, 512))  # By its answer, the write has arrived.
        controller.admin.run(commands.abort(queue.qid, queued.cid))
        # io_uring takes a write at once, and waits in a thread of the kernel's.
        if engine is AIO or options == "data=journal":
            assert queue.wait(queued).status == Status.ABORT_REQUESTED
        assert not any(request.done for request in stalled)
        assert not creation.done()

    assert creation.result() == "Late"
    assert all(queue.wait(request).status == Status.SUCCESS for request in stalled)
    assert contents(path, 0, 100 * 4096) == b"".join(write.data for write in writes)


@pytest.mark.parametrize("kind", ["file", "block"])
def test_a_stalled_disk_delays_only_its_own_io(daemon, engine, storage, connect, nvme_load, kind):
    """A loop device stalls, for reads too, once it writes to a frozen file system."""
    outer, _ = storage.ext4(128 * MIB)
    if kind == "block":
        path = storage.loop(image(outer))
    else:
        path = image(storage.ext4(parent=outer)[0], data=randbytes(16 * MIB))
    engine.create(daemon, path)
    engine.create(daemon, storage.medium("block"), "Healthy")
    healthy = daemon.export("Healthy")
    controller, first = connect(daemon)
    queues = [first, *(controller.io_queue() for _ in range(9))]

    with frozen(outer):
        stalled = [(first, first.submit(commands.write(1, 0, randbytes(4096))))]
        assert_others_are_served(daemon, nvme_load, healthy)
        for number in range(1, 1200):
            queue, lba = queues[number % len(queues)], 16 * number
            command = commands.read(1, lba, 4096)
            if number % 8 == 0:
                command = commands.write(1, lba, randbytes(4096))
            stalled.append((queue, queue.submit(command)))
        assert_others_are_served(daemon, nvme_load, healthy)
        assert describe_io(daemon)["num_write_ops"] == 0

    assert all(queue.wait(request).status == Status.SUCCESS for queue, request in stalled)


def test_many_stalled_devices_leave_a_way_for_a_healthy_one(start_daemon, engine, storage, serve):
    """Together they fill the ring. The last write to the first one has not entered it."""
    daemon = start_daemon("-m", f"[{min(os.sched_getaffinity(0))}]")
    target, folder = serve(daemon), storage.ext4()[0]
    for number in range(12):
        engine.create(daemon, image(folder, 2 * MIB, f"{number}.img"), f"Stalled{number}")
    engine.create(daemon, storage.medium("disk"), "Healthy")
    stalled = [target.add_namespace(f"Stalled{number}") for number in range(12)]
    healthy, data = target.add_namespace("Healthy"), randbytes(4096)
    controller = target.controller()
    queues = [controller.io_queue() for _ in range(10)]
    namespaces = [stalled[0]] * 600 + [nsid for nsid in stalled[1:] for _ in range(60)]

    with frozen(folder):
        writes = []
        for number, nsid in enumerate(namespaces):
            queue = queues[number % len(queues)]
            writes.append((queue, queue.submit(commands.write(nsid, 0, data))))
            if number % 60 >= 50:
                catch_up(queue)
        for queue in queues:
            queue.write(healthy, 0, data)
            assert queue.read(healthy, 0, 4096) == data
        queue, waiting = writes.pop(599)
        controller.admin.run(commands.abort(queue.qid, waiting.cid))
        assert queue.wait(waiting).status == Status.ABORT_REQUESTED

    assert all(queue.wait(write).status == Status.SUCCESS for queue, write in writes)


def test_deleting_a_subsystem_frees_its_healthy_devices_at_once(daemon, storage, serve):
    target, folder = serve(daemon), storage.ext4()[0]
    AIO.create(daemon, image(folder))
    stuck = target.add_namespace("File0")
    target.add_ram_disk("Healthy")
    queue = target.queue()
    with Client(daemon.socket) as client, ThreadPoolExecutor() as pool, frozen(folder):
        queue.submit(commands.write(stuck, 0, bytes(4096)))
        queue.execute(commands.write(1, 0, bytes(4096)))
        wait_until(lambda: is_blocked_in_the_kernel(daemon), "the write to meet the freeze")
        deletion = pool.submit(client.nvmf_delete_subsystem, nqn=target.nqn)
        wait_until(lambda: not describe(daemon, "Healthy")["claimed"], "the claim to end")
        assert not deletion.done()
    assert deletion.result()
