"""What the daemon makes of a file that it opens, and which it refuses."""

import errno
import fcntl
import os
import re
import uuid
from pathlib import Path
from random import randbytes

import pytest
from confinement import IO_URING_ENTER, IO_URING_SETUP, covering, forbid_system_call
from engines import AIO, URING, contents, describe
from served import MIB

from basalt.errors import RpcError
from support.children import drop_capability
from support.nvme import Status, commands
from support.storage import image, run

CAP_DAC_OVERRIDE = 1


# Geometry and identity


def test_the_block_size_is_detected(daemon, engine, storage):
    paths = {
        "memory": (storage.medium("tmpfs"), 512),
        "small": (image(storage.ext4()[0]), 512),
        "sparse": (image(storage.ext4(sector=4096)[0]), 4096),
        "written": (image(storage.ext4(sector=4096)[0], data=randbytes(MIB)), 4096),
        "disk": (storage.loop(image(storage.folder()), "--sector-size", 4096), 4096),
    }
    for name, (path, size) in paths.items():
        bdev = engine.create(daemon, path, name)
        assert (bdev["block_size"], bdev["num_blocks"]) == (size, 16 * MIB // size), name


def test_a_file_takes_blocks_smaller_than_its_disks(daemon, engine, storage, connect):
    path, data = image(storage.ext4(sector=4096)[0]), randbytes(512)
    engine.create(daemon, path, block_size=512)
    connect(daemon)[1].write(1, 1, data)
    assert contents(path, 0, 1536) == bytes(512) + data + bytes(512)


def test_a_disk_refuses_blocks_smaller_than_its_own(daemon, engine, storage):
    disk = storage.loop(image(storage.folder()), "--sector-size", 4096)
    message = engine.refusal(daemon, disk, errno.EINVAL, block_size=512)
    assert re.search(f"block_size 512 .* 4096-byte .*{disk}", message)


@pytest.mark.parametrize("kind", ["disk", "block"])
def test_rescan_takes_up_growth_and_refuses_to_shrink(daemon, engine, storage, connect, kind):
    backing = storage.medium("disk")
    path = storage.loop(backing) if kind == "block" else backing
    engine.create(daemon, path)
    controller, queue = connect(daemon)
    write = commands.write(1, 20 * MIB // 512, randbytes(512))

    def resize(size):
        os.truncate(backing, size)
        if kind == "block":
            run("losetup", "--set-capacity", path)
        engine.rescan(daemon)

    assert queue.execute(write).status == Status.LBA_OUT_OF_RANGE
    resize(32 * MIB)
    assert controller.namespace(1).nsze == 32 * MIB // 512
    queue.run(write)
    assert contents(path, 20 * MIB, 512) == write.data
    with pytest.raises(RpcError, match="cannot shrink"):
        resize(8 * MIB)
    assert describe(daemon)["num_blocks"] == 32 * MIB // 512


def test_the_uuid_follows_the_file(daemon, engine, storage):
    folder = storage.folder()
    first, second, link = image(folder), image(folder, name="second.img"), folder / "link"
    link.symlink_to(first)
    identity = engine.create(daemon, first)["uuid"]

    daemon.restart()
    assert uuid.UUID(identity).int != 0
    assert engine.create(daemon, second)["uuid"] != identity
    assert AIO.create(daemon, link, "Renamed")["uuid"] == identity


def test_a_disks_uuid_follows_the_link_that_named_it(daemon, storage):
    link = storage.folder() / "by-id"
    identities = set()
    for disk in (storage.medium("block"), storage.medium("block")):
        link.symlink_to(disk)
        identities.add(AIO.create(daemon, link)["uuid"])
        AIO.delete(daemon)
        link.unlink()
    assert len(identities) == 1


def test_a_saved_disk_is_refused_when_another_has_taken_its_name(start_daemon, engine, storage):
    disk, sysfs = storage.medium("block"), storage.folder()
    number = disk.stat().st_rdev
    wwid = sysfs / f"{os.major(number)}:{os.minor(number)}" / "wwid"
    wwid.parent.mkdir()
    wwid.write_bytes(b"t10.ATA  First\xff\n")
    daemon = start_daemon(prefix=covering("/sys/dev/block", sysfs))
    bdev = engine.create(daemon, disk)
    calls = daemon.rpc.framework_get_config(name="bdev")
    (saved,) = [call["params"] for call in calls if call["method"].endswith("_create")]
    del saved["filename"]
    engine.delete(daemon)
    assert engine.create(daemon, disk, **saved)["uuid"] == bdev["uuid"]
    engine.delete(daemon)

    wwid.write_text("naa.5000\n")
    message = engine.refusal(daemon, disk, errno.ENXIO, **saved)
    assert 'has the WWID "naa.5000", not "t10.ATA  First_"' in message
    assert engine.create(daemon, disk)["uuid"] != bdev["uuid"]


def test_the_uuid_differs_between_machines(start_daemon, storage):
    if os.geteuid() != 0 or not Path("/etc/machine-id").exists():
        pytest.skip("needs root, and a machine ID to cover")
    path = storage.medium("tmpfs")
    other_id = image(storage.folder(), 32, "machine-id", uuid.uuid4().hex.encode())
    here = start_daemon()
    elsewhere = start_daemon(prefix=covering("/etc/machine-id", other_id))

    first, second = (AIO.create(each, path, readonly=True)["uuid"] for each in (here, elsewhere))
    assert first != second


def test_the_description_recreates_the_device(daemon, engine, storage):
    method = f"bdev_{engine.name}_create"
    options = {"readonly": True, "fallocate": False} if engine is AIO else {}
    path = os.path.relpath(storage.medium("disk"))
    bdev = engine.create(daemon, path, block_size=4096, uuid=str(uuid.uuid4()), **options)
    calls = daemon.rpc.call("framework_get_config", {"name": "bdev"})
    (params,) = [call["params"] for call in calls if call["method"] == method]

    daemon.restart()
    daemon.rpc.call(method, params)
    assert describe(daemon) == bdev
    assert Path(params["filename"]).is_absolute()


# Locks


@pytest.mark.parametrize("kind", ["disk", "block"])
def test_a_second_writer_is_told_of_the_first(daemon, engine, storage, kind):
    path, link = storage.medium(kind), storage.folder() / "link"
    link.symlink_to(path)
    engine.create(daemon, path, "First")

    assert 'in use by bdev "First"' in engine.refusal(daemon, link, errno.EBUSY)
    assert 'in use by bdev "First"' in AIO.refusal(daemon, path, errno.EBUSY, readonly=True)
    engine.delete(daemon, "First")
    engine.create(daemon, link)


def test_another_daemon_is_kept_out_until_the_first_dies(start_daemon, engine, storage):
    first, second, path = start_daemon(), start_daemon(), storage.medium("tmpfs")
    engine.create(first, path)
    assert f"locked by process {first.pid} " in engine.refusal(second, path, errno.EBUSY)
    first.kill()
    engine.create(second, path)


@pytest.mark.parametrize("lock", [fcntl.flock, fcntl.lockf])
def test_both_kinds_of_lock_are_honoured_and_held(daemon, engine, storage, lock):
    path = storage.medium("tmpfs")
    with path.open("r+b") as file:
        lock(file, fcntl.LOCK_EX)
        assert f"locked by process {os.getpid()} " in engine.refusal(daemon, path, errno.EBUSY)
    engine.create(daemon, path)
    with path.open("rb") as file, pytest.raises(BlockingIOError):
        lock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)


@pytest.mark.parametrize("kind", ["disk", "block"])
def test_read_only_devices_share_a_file(daemon, storage, connect, kind):
    data = randbytes(4096)
    path = storage.medium(kind, data)
    for name in ("First", "Second"):
        AIO.create(daemon, path, name, readonly=True)
        _, queue = connect(daemon, name)
        assert queue.execute(commands.write(1, 0, bytes(512))).status == Status.WRITE_PROTECTED
        assert queue.read(1, 0, 4096) == data
    assert 'in use by bdev "First"' in AIO.refusal(daemon, path, errno.EBUSY)


def test_a_mounted_disk_is_refused(daemon, engine, storage):
    folder, disk = storage.ext4()
    assert f"mounted on {folder}" in engine.refusal(daemon, disk, errno.EBUSY)


# Refusals


def test_each_refusal_names_the_path_and_the_fault(daemon, engine, storage):
    folder = storage.folder()
    os.mkfifo(folder / "fifo")
    cases = [
        (folder / "missing", errno.ENOENT, "does not exist"),
        (folder, errno.EISDIR, "is a directory"),
        (folder / "fifo", errno.EINVAL, "is a FIFO"),
        (Path("/dev/null"), errno.EINVAL, "is a character device"),
        (image(folder, 0, "empty"), errno.EINVAL, "has 0 bytes"),
        (image(folder, 4095, "short"), errno.EINVAL, "has 4095 bytes, less than one block of 4096"),
    ]
    daemon.rpc.bdev_get_bdevs()
    descriptors = daemon.descriptor_count()
    for path, code, fault in cases:
        assert f'"{path}" {fault}' in engine.refusal(daemon, path, code, block_size=4096)
    assert "filename is empty" in engine.refusal(daemon, "", errno.EINVAL)
    assert "check the path" in engine.refusal(daemon, "/" + "x" * 300, errno.ENAMETOOLONG)
    assert "block_size 1000" in engine.refusal(daemon, image(folder), errno.EINVAL, block_size=1000)
    assert daemon.descriptor_count() <= descriptors


def test_a_file_without_permission_is_refused(start_daemon, engine, storage):
    path = storage.medium("disk")
    path.chmod(0o444)
    daemon = start_daemon(preexec=lambda: drop_capability(CAP_DAC_OVERRIDE))
    assert f'may not read and write "{path}"' in engine.refusal(daemon, path, errno.EACCES)
    AIO.create(daemon, path, readonly=True)


def test_a_write_protected_disk_is_refused(daemon, engine, storage):
    disk = storage.loop(image(storage.folder()), "--read-only")
    assert f'"{disk}" is read-only' in engine.refusal(daemon, disk, errno.EROFS)


@pytest.mark.parametrize("error", [errno.EPERM, errno.ENOSYS], ids=errno.errorcode.get)
def test_where_io_uring_is_forbidden_libaio_still_serves(start_daemon, storage, nvme_load, error):
    daemon = start_daemon(preexec=forbid_system_call(IO_URING_SETUP, error))
    path = storage.medium("disk")

    assert "use bdev_aio_create" in URING.refusal(daemon, path, error)
    AIO.create(daemon, path)
    assert nvme_load(daemon.export("File0"), "-V", "-M", 50)["errors"] == 0


@pytest.mark.parametrize("engine", [URING], indirect=True, ids=["uring"])
def test_io_that_a_ring_refuses_is_done_by_workers(start_daemon, engine, storage, nvme_load):
    daemon = start_daemon(preexec=forbid_system_call(IO_URING_ENTER, errno.EAGAIN))
    engine.create(daemon, storage.medium("disk"))
    figures = nvme_load(daemon.export("File0"), "-V", "-M", 50)
    assert figures["iops"] > 0
    assert figures["errors"] == 0
