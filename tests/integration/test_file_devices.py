"""Files and kernel block devices, through both engines."""

import ctypes
import errno
import fcntl
import os
import random
import re
import resource
import struct
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from served import KIB, MIB, catch_up

from basalt import Client
from basalt.errors import RpcError
from support.children import drop_capability
from support.nvme import Controller, Status, commands
from support.nvme.commands import FUA
from support.storage import MEDIA, frozen, image, run
from support.waiting import wait_until

PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 22, 38
CAP_DAC_OVERRIDE = 1
IO_URING_SETUP, IO_URING_ENTER = 425, 426  # The same on every architecture.
FDATASYNC = {"x86_64": 75}.get(os.uname().machine, 83)

libc = ctypes.CDLL(None)


def noise(size):
    return random.randbytes(size)


def contents(path, offset, size):
    with path.open("rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset)


def flushes_seen_by(disk):
    return int(Path(f"/sys/block/{disk.name}/stat").read_text().split()[15])


def thread_count(daemon):
    """Without the one io_uring helper that the kernel keeps for each reactor."""
    names = [thread["Name"] for thread in daemon.threads()]
    return len(names) - len({name for name in names if name.startswith("iou-wrk-")})


def open_flags(daemon, path):
    (fd,) = [fd for fd in Path(f"/proc/{daemon.pid}/fd").iterdir() if fd.resolve() == path]
    details = Path(f"/proc/{daemon.pid}/fdinfo/{fd.name}").read_text()
    return int(re.search(r"flags:\s+(\d+)", details)[1], 8)


def covering(path, substitute):
    """A command prefix under which the daemon alone sees the substitute at that path."""
    return [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount --bind {substitute} {path} && exec "$@"',
        "sh",
    ]


def forbid_system_call(number, error):
    """Returns a function that installs a seccomp filter, as a container runtime would."""
    load_number, jump_if_equal, give = 0x20, 0x15, 0x06
    steps = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, number),
        (give, 0, 0, 0x00050000 | error),
        (give, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))

    def install():
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        assert libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
        assert libc.prctl(PR_SET_SECCOMP, ctypes.c_ulong(2), program) == 0

    return install


@dataclass
class Engine:
    name: str

    def create(self, daemon, path, name="File0", **params):
        params = {"name": name, "filename": str(path), **params}
        assert daemon.rpc.call(f"bdev_{self.name}_create", params) == name
        return describe(daemon, name)

    def refusal(self, daemon, path, code, name="Refused", **params):
        """The message. bdev_uring_create has one code for every failure."""
        before = daemon.rpc.bdev_get_bdevs()
        with pytest.raises(RpcError) as failure:
            self.create(daemon, path, name, **params)
        assert failure.value.code == (-code if self.name == "aio" else -32603)
        assert daemon.rpc.bdev_get_bdevs() == before
        return failure.value.message

    def rescan(self, daemon, name="File0"):
        daemon.rpc.call(f"bdev_{self.name}_rescan", {"name": name})

    def delete(self, daemon, name="File0"):
        daemon.rpc.call(f"bdev_{self.name}_delete", {"name": name})


AIO, URING = Engine("aio"), Engine("uring")


def describe(daemon, name="File0"):
    return daemon.rpc.bdev_get_bdevs(name=name)[0]


@pytest.fixture(params=[AIO, URING], ids=lambda engine: engine.name)
def engine(request):
    if request.param is URING:
        ring = libc.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120))
        if ring < 0:
            pytest.skip("io_uring is forbidden here")
        os.close(ring)
    return request.param


@pytest.fixture
def connect():
    """Exports a bdev as namespace 1, and returns a host's controller and an I/O queue."""
    with ExitStack() as stack:

        def attach(daemon, name="File0"):
            export = daemon.export(name)
            controller = stack.enter_context(Controller(("127.0.0.1", export.port), export.nqn))
            return controller, controller.io_queue()

        yield attach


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
    old, new = noise(64 * KIB), noise(20 * KIB)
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
    data = noise(MIB)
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
    ballast = image(folder, 2 * MIB + 4 * KIB, "ballast", noise(2 * MIB + 4 * KIB))
    engine.create(daemon, path)
    _, queue = connect(daemon)
    data = noise(128 * KIB)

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

    across_the_limit = commands.write(1, MIB // 512 - 1, noise(1024))
    assert queue.execute(across_the_limit).status == Status.CAPACITY_EXCEEDED


# Durability


@pytest.mark.parametrize("kind", ["direct", "buffered", "block"])
def test_flush_and_fua_reach_the_disk(daemon, engine, storage, connect, kind):
    if kind == "block":
        path = disk = storage.medium("block")
    else:
        folder, disk = storage.ext4(options="data=journal" if kind == "buffered" else "defaults")
        path = image(folder, data=noise(MIB))
    engine.create(daemon, path)
    controller, queue = connect(daemon)
    zeroes = commands.write_zeroes(1, 8, 8)

    def flushes_for(command):
        before = flushes_seen_by(disk)
        queue.run(command)
        return flushes_seen_by(disk) - before

    assert controller.identity.vwc & 1
    assert flushes_for(commands.write(1, 0, noise(4096))) == 0
    assert flushes_for(commands.flush(1)) > 0
    assert flushes_for(commands.write(1, 0, noise(4096), fua=True)) > 0
    assert flushes_for(replace(zeroes, dwords=(*zeroes.dwords[:2], zeroes.dwords[2] | FUA))) > 0


@pytest.mark.parametrize("ending", ["delete", "stop"])
def test_closing_a_device_flushes_it(daemon, storage, connect, ending):
    folder, disk = storage.ext4()
    AIO.create(daemon, image(folder, data=noise(MIB)))
    connect(daemon)[1].write(1, 0, noise(4096))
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
    assert queue.execute(commands.write(1, 0, noise(512), fua=True)).status == Status.WRITE_FAULT
    run("chattr", "-i", path)
    queue.run(commands.flush(1))


def test_flushes_keep_failing_once_the_kernel_has_dropped_data(daemon, engine, storage, connect):
    folder = storage.mount("-ttmpfs", "-osize=1m", "none")
    ballast = image(folder, MIB, "ballast", noise(MIB))
    disk = storage.loop(image(folder))
    engine.create(daemon, disk)
    _, queue = connect(daemon)
    queue.run(commands.flush(1))

    with disk.open("r+b", buffering=0) as cached:
        cached.write(noise(4096))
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
    data = noise(4 * MIB)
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
    data = noise(4 * MIB)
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
    path = storage.medium("tmpfs", noise(MIB))
    assert not AIO.create(daemon, path, fallocate=False)["supported_io_types"]["unmap"]
    _, queue = connect(daemon)
    sectors_before = path.stat().st_blocks

    queue.run(commands.write_zeroes(1, 0, MIB // 512))
    assert contents(path, 0, MIB) == bytes(MIB)
    assert path.stat().st_blocks == sectors_before


# Geometry and identity


def test_the_block_size_is_detected(daemon, engine, storage):
    paths = {
        "memory": (storage.medium("tmpfs"), 512),
        "small": (image(storage.ext4()[0]), 512),
        "sparse": (image(storage.ext4(sector=4096)[0]), 4096),
        "written": (image(storage.ext4(sector=4096)[0], data=noise(MIB)), 4096),
        "disk": (storage.loop(image(storage.folder()), "--sector-size", 4096), 4096),
    }
    for name, (path, size) in paths.items():
        bdev = engine.create(daemon, path, name)
        assert (bdev["block_size"], bdev["num_blocks"]) == (size, 16 * MIB // size), name


def test_a_file_takes_blocks_smaller_than_its_disks(daemon, engine, storage, connect):
    path, data = image(storage.ext4(sector=4096)[0]), noise(512)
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
    write = commands.write(1, 20 * MIB // 512, noise(512))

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
    data = noise(4096)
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
        queue.write(1, 0, noise(4096))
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
    path, late = image(folder, data=noise(MIB)), image(folder, name="late.img")
    engine.create(daemon, path)
    engine.create(daemon, storage.medium("disk"), "Healthy")
    healthy = daemon.export("Healthy")
    controller, queue = connect(daemon)
    writes = [commands.write(1, 8 * number, noise(4096)) for number in range(100)]
    create = f"bdev_{engine.name}_create", {"name": "Late", "filename": str(late)}

    with Client(daemon.socket) as client, ThreadPoolExecutor() as pool, frozen(folder):
        stalled = [queue.submit(command) for command in writes]
        stalled.append(queue.submit(commands.deallocate(1, [(4096, 8)])))
        creation = pool.submit(client.call, *create)
        assert_others_are_served(daemon, nvme_load, healthy)

        queued = queue.submit(commands.write(1, 8192, noise(4096)))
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
        path = image(storage.ext4(parent=outer)[0], data=noise(16 * MIB))
    engine.create(daemon, path)
    engine.create(daemon, storage.medium("block"), "Healthy")
    healthy = daemon.export("Healthy")
    controller, first = connect(daemon)
    queues = [first, *(controller.io_queue() for _ in range(9))]

    with frozen(outer):
        stalled = [(first, first.submit(commands.write(1, 0, noise(4096))))]
        assert_others_are_served(daemon, nvme_load, healthy)
        for number in range(1, 1200):
            queue, lba = queues[number % len(queues)], 16 * number
            command = commands.read(1, lba, 4096)
            if number % 8 == 0:
                command = commands.write(1, lba, noise(4096))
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
    healthy, data = target.add_namespace("Healthy"), noise(4096)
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


def describe_io(daemon):
    return daemon.rpc.bdev_get_iostat(name="File0")["bdevs"][0]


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


def is_blocked_in_the_kernel(daemon):
    return any("disk sleep" in thread["State"] for thread in daemon.threads())
