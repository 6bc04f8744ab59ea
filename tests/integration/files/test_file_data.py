"""What reaches a file or a kernel block device, and when it is durable."""

import errno
import os
import re
import resource
from dataclasses import replace
from pathlib import Path
from random import randbytes

import pytest
from confinement import FDATASYNC, forbid_system_call
from engines import AIO, contents
from served import KIB, MIB

from support.nvme import Status, commands
from support.nvme.commands import FUA
from support.storage import MEDIA, image, run


def flushes_seen_by(disk):
    return int(Path(f"/sys/block/{disk.name}/stat").read_text().split()[15])


def open_flags(daemon, path):
    (fd,) = [fd for fd in Path(f"/proc/{daemon.pid}/fd").iterdir() if fd.resolve() == path]
    details = Path(f"/proc/{daemon.pid}/fdinfo/{fd.name}").read_text()
    return int(re.search(r"flags:\s+(\d+)", details)[1], 8)


# Data


@pytest.mark.parametrize("kind", MEDIA)
def test_a_verified_load_finds_no_error(daemon, engine, storage, nvme_load, kind):
    engine.create(daemon, storage.medium(kind))
    export = daemon.export("File0")
    for size in (512, 4 * KIB, 24 * KIB, 128 * KIB):
        figures = nvme_load(export, "-V", "-M", 50, "-o", size, "-c", 2, "-q", 32, "-t", 0.25)
        assert figures["iops"] > 0
        assert figures["errors"] == 0


@pytest.mark.parametrize("kind", ["block", "disk"])
def test_more_io_than_the_rings_hold_is_served(daemon, engine, storage, nvme_load, kind):
    engine.create(daemon, storage.medium(kind))
    figures = nvme_load(daemon.export("File0"), "-V", "-M", 50, "-o", 512, "-c", 12, "-q", 127)
    assert figures["iops"] > 0
    assert figures["errors"] == 0


@pytest.mark.parametrize("kind", MEDIA)
def test_hosts_and_the_file_see_the_same_bytes(daemon, engine, storage, connect, kind):
    old, new = randbytes(64 * KIB), randbytes(20 * KIB)
    path = storage.medium(kind, old)
    engine.create(daemon, path)
    _, queue = connect(daemon)

    assert queue.read(1, 0, 128 * KIB) == old + bytes(64 * KIB)
    queue.write(1, 3, new)
    assert contents(path, 0, len(old)) == old[:1536] + new + old[1536 + len(new) :]
    queue.run(commands.compare(1, 3, new))
    assert queue.execute(commands.compare(1, 4, new)).status == Status.COMPARE_FAILURE


def test_direct_io_is_used_only_where_the_file_system_has_it(daemon, engine, storage):
    paths = {
        "direct": image(storage.ext4()[0]),
        "block": storage.medium("block"),
        "buffered": storage.medium("buffered"),
    }
    for name, path in paths.items():
        engine.create(daemon, path, name)
        assert bool(open_flags(daemon, path) & os.O_DIRECT) == (name != "buffered")


@pytest.mark.parametrize("kind", ["tmpfs", "disk", "buffered"])
def test_a_read_past_a_truncation_fails_and_carries_no_data(daemon, engine, storage, connect, kind):
    data = randbytes(MIB)
    path = storage.medium(kind, data)
    engine.create(daemon, path)
    _, queue = connect(daemon)
    os.truncate(path, 6000)

    for lba in (0, 8, 64):
        request = queue.execute(commands.read(1, lba, 8 * KIB))
        assert request.status != Status.SUCCESS
        assert request.data == b""
    assert queue.read(1, 0, 4 * KIB) == data[: 4 * KIB]


@pytest.mark.parametrize("kind", ["tmpfs", "ext4"])
def test_a_full_file_system_fails_writes_until_there_is_room(
    daemon, engine, storage, connect, kind
):
    folder = storage.ext4()[0] if kind == "ext4" else storage.mount("-ttmpfs", "-osize=4m", "none")
    path = image(folder, 128 * MIB)
    ballast = image(folder, 2 * MIB + 4 * KIB, "ballast", randbytes(2 * MIB + 4 * KIB))
    engine.create(daemon, path)
    _, queue = connect(daemon)
    data = randbytes(128 * KIB)

    for lba in range(0, 128 * MIB // 512, 256):
        if (status := queue.execute(commands.write(1, lba, data)).status) != Status.SUCCESS:
            break
        assert contents(path, lba * 512, len(data)) == data
    assert status == Status.CAPACITY_EXCEEDED

    ballast.unlink()
    run("sync", "--file-system", folder)
    queue.write(1, lba, data)
    queue.run(commands.flush(1))
    assert contents(path, lba * 512, len(data)) == data


def test_a_limit_on_file_size_fails_the_write_and_spares_the_daemon(
    daemon, engine, storage, connect
):
    engine.create(daemon, storage.medium("tmpfs"))
    _, queue = connect(daemon)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (MIB, MIB))

    across_the_limit = commands.write(1, MIB // 512 - 1, randbytes(1024))
    assert queue.execute(across_the_limit).status == Status.CAPACITY_EXCEEDED


# Durability


@pytest.mark.parametrize("kind", ["direct", "buffered", "block"])
def test_flush_and_fua_reach_the_disk(daemon, engine, storage, connect, kind):
    if kind == "block":
        path = disk = storage.medium("block")
    else:
        folder, disk = storage.ext4(options="data=journal" if kind == "buffered" else "defaults")
        path = image(folder, data=randbytes(MIB))
    engine.create(daemon, path)
    controller, queue = connect(daemon)
    zeroes = commands.write_zeroes(1, 8, 8)

    def flushes_for(command):
        before = flushes_seen_by(disk)
        queue.run(command)
        return flushes_seen_by(disk) - before

    assert controller.identity.vwc & 1
    assert flushes_for(commands.write(1, 0, randbytes(4096))) == 0
    assert flushes_for(commands.flush(1)) > 0
    assert flushes_for(commands.write(1, 0, randbytes(4096), fua=True)) > 0
    assert flushes_for(replace(zeroes, dwords=(*zeroes.dwords[:2], zeroes.dwords[2] | FUA))) > 0


@pytest.mark.parametrize("ending", ["delete", "stop"])
def test_closing_a_device_flushes_it(daemon, storage, connect, ending):
    folder, disk = storage.ext4()
    AIO.create(daemon, image(folder, data=randbytes(MIB)))
    connect(daemon)[1].write(1, 0, randbytes(4096))
    before = flushes_seen_by(disk)
    if ending == "delete":
        AIO.delete(daemon)
    else:
        daemon.stop()
    assert flushes_seen_by(disk) > before


def test_a_flush_that_lacks_memory_fails_and_does_not_hang(start_daemon, storage, connect):
    daemon = start_daemon(preexec=forbid_system_call(FDATASYNC, errno.ENOMEM))
    AIO.create(daemon, storage.medium("disk"))
    assert connect(daemon)[1].execute(commands.flush(1)).status == Status.WRITE_FAULT


def test_a_failed_fua_write_that_synced_nothing_spares_later_flushes(daemon, storage, connect):
    path = storage.medium("buffered")
    AIO.create(daemon, path)
    _, queue = connect(daemon)
    run("chattr", "+i", path)
    assert (
        queue.execute(commands.write(1, 0, randbytes(512), fua=True)).status == Status.WRITE_FAULT
    )
    run("chattr", "-i", path)
    queue.run(commands.flush(1))


def test_flushes_keep_failing_once_the_kernel_has_dropped_data(daemon, engine, storage, connect):
    folder = storage.mount("-ttmpfs", "-osize=1m", "none")
    ballast = image(folder, MIB, "ballast", randbytes(MIB))
    disk = storage.loop(image(folder))
    engine.create(daemon, disk)
    _, queue = connect(daemon)
    queue.run(commands.flush(1))

    with disk.open("r+b", buffering=0) as cached:
        cached.write(randbytes(4096))
        assert queue.execute(commands.flush(1)).status != Status.SUCCESS
        ballast.unlink()
        with pytest.raises(OSError, match=r"Input/output error|No space"):
            os.fdatasync(cached.fileno())
        os.fdatasync(cached.fileno())  # The kernel has forgotten.
    assert queue.execute(commands.flush(1)).status != Status.SUCCESS
    daemon.wait_for_log("may have lost writes")


# Unmap and write zeroes


@pytest.mark.parametrize("kind", ["tmpfs", "disk", "block"])
def test_unmap_gives_the_space_back(daemon, engine, storage, connect, kind):
    data = randbytes(4 * MIB)
    path = storage.medium("tmpfs" if kind == "block" else kind, data)
    bdev = engine.create(daemon, storage.loop(path) if kind == "block" else path)
    controller, queue = connect(daemon)
    sectors_before = path.stat().st_blocks

    queue.run(commands.deallocate(1, [(8, 3 * MIB // 512)]))
    assert bdev["supported_io_types"]["unmap"]
    assert sectors_before - path.stat().st_blocks >= MIB // 512
    assert contents(path, 0, len(data)) == data[:4096] + bytes(3 * MIB) + data[4096 + 3 * MIB :]
    promises_zeroes = controller.namespace(1).dlfeat & 7 == 1
    assert promises_zeroes == (kind != "block")


@pytest.mark.parametrize("kind", [*MEDIA, "ramfs"])
def test_write_zeroes_clears_exactly_its_range(daemon, engine, storage, connect, kind):
    data = randbytes(4 * MIB)
    if kind == "ramfs":  # It has no fallocate.
        path = image(storage.mount("-tramfs", "none"), data=data)
    else:
        path = storage.medium(kind, data)
    bdev = engine.create(daemon, path)
    _, queue = connect(daemon)

    queue.run(commands.write_zeroes(1, 3, 5001))
    assert contents(path, 0, len(data)) == data[:1536] + bytes(5001 * 512) + data[5004 * 512 :]
    assert bdev["supported_io_types"]["unmap"] == (kind != "ramfs")


def test_without_fallocate_the_file_stays_allocated(daemon, storage, connect):
    path = storage.medium("tmpfs", randbytes(MIB))
    assert not AIO.create(daemon, path, fallocate=False)["supported_io_types"]["unmap"]
    _, queue = connect(daemon)
    sectors_before = path.stat().st_blocks

    queue.run(commands.write_zeroes(1, 0, MIB // 512))
    assert contents(path, 0, MIB) == bytes(MIB)
    assert path.stat().st_blocks == sectors_before
