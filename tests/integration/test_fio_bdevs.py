"""The fio engine on the bdevs of a configuration."""

import errno
import os
import signal
import subprocess

import pytest
from fio_tool import VERIFIED, moved
from served import latencies

from support.config_file import call
from support.storage import MIB, image
from support.waiting import wait_until


def ram(name="Ram", block_size=4096, size=16 * MIB):
    return call(
        "bdev_malloc_create", name=name, num_blocks=size // block_size, block_size=block_size
    )


def file_bdev(path, kind="aio", name="File", **params):
    return call(f"bdev_{kind}_create", name=name, filename=str(path), **params)


def slow(base="Ram", microseconds=200):
    delays = latencies(microseconds, microseconds)
    return call("bdev_delay_create", name="Slow", base_bdev_name=base, **delays)


def faulty(io_type, error_type, **params):
    fault = {"name": "EE_Ram", "io_type": io_type, "error_type": error_type, **params}
    create = call("bdev_error_create", base_name="Ram")
    return ram(), create, call("bdev_error_inject_error", **fault)


@pytest.mark.parametrize("kind", ["aio", "uring"])
def test_what_the_engine_writes_the_kernel_reads_and_the_reverse(fio, storage, kind):
    path = image(storage.folder())
    load = {**VERIFIED, "bsrange": "4k-256k", "size": 16 * MIB}
    kernel = {"ioengine": "psync", "filename": path, **load}
    engine = {
        "ioengine": fio.engine,
        "spdk_json_conf": fio.configure(file_bdev(path, kind)),
        "filename": "File",
        **load,
    }
    neither = {"ioengine": None, "spdk_json_conf": None}
    for seed, (writer, reader) in enumerate([(engine, kernel), (kernel, engine)]):
        fio.run(writer | {"do_verify": 0}, randseed=seed, **neither)
        (job,) = fio.run(reader | {"verify_only": 1}, randseed=seed, **neither)
        assert job["read"]["io_bytes"] == 16 * MIB


@pytest.mark.parametrize(
    "options",
    [
        {"iodepth": 1},
        {"iodepth": 128},
        {"iodepth_batch_submit": 8, "iodepth_batch_complete_min": 8},
        {"iodepth_batch_complete_min": 0, "iodepth_batch_complete_max": 16},
        {"iodepth_low": 2},
        {"verify_async": 2},
        {"create_serialize": 0},
        {"cpus_allowed": max(os.sched_getaffinity(0))},
    ],
    ids=lambda options: "-".join(options),
)
def test_jobs_verify_several_files_however_they_queue(fio, storage, options):
    fio.configure(ram(), slow(), ram("Fast", 512), file_bdev(image(storage.folder())))
    jobs = fio.run(
        {"numjobs": 3, "offset_increment": "1m"},
        filename="Slow:Fast:File",
        size="3m",
        **VERIFIED | options,
    )
    assert [moved(job) for job in jobs] == [(3 * MIB, 3 * MIB)] * 3


def test_data_outlasts_a_stonewall_and_a_delay(fio):
    fio.configure(ram())
    jobs = fio.run(
        {"do_verify": 0},
        {"stonewall": 1, "verify_only": 1, "numjobs": 2},
        {"startdelay": "1500ms", "wait_for": "job0", "verify_only": 1},
        filename="Ram",
        rw="write",
        verify="pattern",
        verify_pattern="%o",
    )
    assert [job["read"]["io_bytes"] for job in jobs[1:]] == [16 * MIB] * 3


def test_jobs_beyond_a_stonewall_take_over_the_reactors(fio):
    fio.configure(ram(size=MIB))
    count_reactors = "cat /proc/$PPID/task/*/comm | grep ^reactor_"
    jobs = fio.run(
        *[{"stonewall": 1, "numjobs": 3}] * 2, filename="Ram", exec_prerun=count_reactors
    )
    assert [job["read"]["io_bytes"] for job in jobs] == [MIB] * 6
    # One more keeps its own thread, for stores.
    assert len((fio.folder / "job0.prerun.txt").read_text().split()) == 3 + 1


@pytest.mark.parametrize("block_size", [4096, 1536])
@pytest.mark.parametrize("name", ["File", "Slow"])
def test_long_transfers_are_split(fio, storage, name, block_size):
    path = image(storage.folder("/dev/shm"), 48 * MIB)
    fio.configure(file_bdev(path, block_size=block_size), *[slow("File")] * (name == "Slow"))
    length = 21 * MIB + 12288
    load = {"rw": "write", "bs": length, "size": 2 * length, "verify": "crc32c", "iodepth": 2}
    assert moved(fio.run(filename=name, **load)[0]) == (2 * length, 2 * length)
    fio.run(ioengine="psync", spdk_json_conf=None, filename=path, verify_only=1, **load)
    assert not any(path.read_bytes()[2 * length :])


def test_a_trim_clears_its_range_alone(fio, storage):
    path = image(storage.folder("/dev/shm"), data=b"x" * 16 * MIB)
    fio.configure(file_bdev(path))
    fio.run(filename="File", rw="randtrim", bs="2m", offset="4m", size="8m", iodepth=4)
    assert path.read_bytes() == b"x" * 4 * MIB + bytes(8 * MIB) + b"x" * 4 * MIB


def test_a_write_does_not_overtake_the_trim_before_it(fio, storage):
    """On tmpfs a write ends inline, while a trim goes to a worker."""
    fio.configure(file_bdev(image(storage.folder("/dev/shm"))))
    (job,) = fio.run(filename="File", size="1m", **VERIFIED | {"rw": "randtrimwrite"})
    assert (job["trim"]["io_bytes"], *moved(job)) == (MIB, MIB, MIB)


def test_a_trim_from_the_backlog_does_not_overtake_the_write_before_it(fio):
    fio.configure(ram(), slow())
    load = VERIFIED | {"rw": "trimwrite", "trim_percentage": 50, "trim_backlog": 4}
    (job,) = fio.run(filename="Slow", size="1m", **load)
    assert job["trim"]["io_bytes"] > job["write"]["io_bytes"] == job["read"]["io_bytes"] > 0


@pytest.mark.parametrize("option", ["fsync", "fdatasync", "end_fsync", "fsync_on_close"])
def test_a_sync_reaches_the_bdev_and_its_failure_fails_the_job(fio, option):
    load = {"filename": "EE_Ram", "rw": "write", "size": "64k", "iodepth": 4, option: 1}
    fio.configure(*faulty("read", "failure"))
    assert fio.run(**load)[0]["write"]["io_bytes"] == 64 << 10
    fio.configure(*faulty("flush", "failure"))
    assert "EE_Ram: cannot flush" in fio.fail(**load)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (faulty("write", "failure"), "Input/output error: write offset="),
        (faulty("read", "nvme_failure", nvme_sct=2, nvme_sc=0x81), "status 0x281"),
        (faulty("write", "corrupt_data", corrupt_offset=99, corrupt_value=1), "verify failed"),
    ],
    ids=["failure", "status", "corruption"],
)
def test_a_fault_in_one_part_fails_the_job(fio, fault, complaint):
    fio.configure(*fault)
    assert complaint in fio.fail(filename="EE_Ram", bs="2m", **VERIFIED)


def test_a_job_can_carry_on_after_errors(fio):
    fio.configure(*faulty("read", "failure", num=3))
    (job,) = fio.finish(fio.start(filename="EE_Ram", iodepth=8, continue_on_error="io")).jobs
    assert (job["total_err"], job["first_error"]) == (3, errno.EIO)


def test_latency_includes_the_device_s(fio):
    fio.configure(ram(), slow(microseconds=3000))
    (job,) = fio.run(filename="Slow", iodepth=8, size="1m")
    assert job["read"]["clat_ns"]["min"] > 2_900_000


def test_a_log_is_replayed(fio, storage):
    path = image(storage.folder())
    fio.configure(file_bdev(path))
    (fio.folder / "log").write_text(
        "fio version 2 iolog\nFile add\nFile open\nFile write 4096 8192\nFile sync 0 0\n"
        "File close\n"
    )
    fio.run(read_iolog="log", iodepth=4, buffer_pattern='"x"')
    assert path.read_bytes()[:16384] == bytes(4096) + b"x" * 8192 + bytes(4096)


def test_an_interrupt_ends_a_job_whose_io_is_stuck(fio):
    fio.configure(*faulty("read", "pending"))
    process = fio.start(filename="EE_Ram", exec_prerun="mkdir started")
    wait_until((fio.folder / "started").exists, "the job")
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    process.send_signal(signal.SIGINT)
    assert "the I/O was aborted" in fio.finish(process).errors


def test_a_job_whose_io_is_stuck_gives_up(fio):
    fio.configure(*faulty("read", "pending"))
    errors = fio.fail(filename="EE_Ram", iodepth=4, stall_timeout="200ms")
    assert "stopped answering; to wait longer, raise stall_timeout" in errors


def test_a_job_that_is_slow_has_not_stalled(fio):
    fio.configure(ram(), slow(microseconds=20_000))
    assert moved(fio.run(filename="Slow", size="256k", stall_timeout="1")[0]) == (0, 256 << 10)


def test_fio_keeps_its_affinity_and_its_signals(fio):
    fio.configure(ram())
    look = "grep -E '^(Cpus_allowed|SigCgt|SigIgn):' /proc/$PPID/status"
    options = {"filename": "Ram", "size": "4k", "exec_prerun": look}
    fio.run(**options)
    ours = (fio.folder / "job0.prerun.txt").read_text()
    fio.run(ioengine="null", spdk_json_conf=None, **options)
    assert ours == (fio.folder / "job0.prerun.txt").read_text() != ""


def test_unlink_leaves_a_file_with_the_bdev_s_name(fio):
    fio.configure(ram())
    (fio.folder / "Ram").write_text("precious")
    fio.run(filename="Ram", rw="write", unlink=1)
    fio.fail(filename="Ram", unlink=1, create_serialize=0, bs=100)
    assert (fio.folder / "Ram").read_text() == "precious"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"thread": None}, "add thread=1"),
        ({"thread": None, "create_serialize": 0}, "add thread=1"),
        ({"io_submit_mode": "offload"}, "leave out io_submit_mode"),
        ({"iomem": "mmap"}, "leave out iomem"),
        ({"pre_read": 1}, "leave out pre_read"),
        ({"zonemode": "zbd", "zonesize": "1m"}, "has no zones"),
        ({"iodepth": 1 << 20, "bs": "16m"}, "lower iodepth or bs"),
        ({"filename": "Rom"}, "config.json has Ram, Under, Slow, Fixed, Full"),
        ({"filename": "Under"}, "already claimed"),
        ({"spdk_json_conf": None}, "give spdk_json_conf=FILE"),
        ({"spdk_json_conf": "absent.json"}, "absent.json"),
        ({"bs": 512}, "Ram: bs is 512, but must be a multiple of the block size, 4096"),
        ({"bssplit": "4k/30:6k/30:8k/40"}, "a size in bssplit is 6144"),
        ({"rw": "randread", "blockalign": 512}, "blockalign is 512"),
        ({"bs": "4k,5000"}, "the largest bs is 5000"),
        ({"iomem_align": 8}, "iomem_align is 8"),
        ({"offset": 512}, "an I/O's offset is 512"),
        (VERIFIED | {"trim_percentage": 50, "trim_backlog": 8}, "use rw=trimwrite"),
        ({"rw": "trim", "verify": "crc32c", "experimental_verify": 1}, "no buffers"),
        ({"filename": "Fixed", "rw": "write"}, "read-only"),
        ({"filename": "Full", "rw": "trim"}, "ignores trims"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_mistakes_are_explained(fio, options, complaint):
    fio.configure(
        ram(),
        ram("Under"),
        slow("Under"),
        file_bdev(image(fio.folder, name="fixed"), name="Fixed", readonly=True),
        file_bdev(image(fio.folder, name="full"), name="Full", fallocate=False),
    )
    assert complaint in fio.fail(**{"filename": "Ram"} | options)


def test_a_mistake_is_explained_when_nrfiles_leaves_out_files(fio):
    fio.configure(ram())
    errors = fio.fail({"nrfiles": 1, "numjobs": 2}, filename="Rom:Ram:Ram")
    assert errors.count("Rom: no such bdev") == 2


def test_a_log_cannot_pass_the_end(fio):
    fio.configure(ram())
    (fio.folder / "log").write_text(
        f"fio version 2 iolog\nRam add\nRam open\nRam write {16 * MIB - 4096} 8192\n"
    )
    assert f"pass the end, at {16 * MIB}" in fio.fail(read_iolog="log")


def test_jobs_share_one_configuration(fio):
    path = fio.configure(ram())
    fio.run({}, {"spdk_json_conf": path}, filename="Ram", spdk_json_conf=None)
    assert "share one spdk_json_conf" in fio.fail({}, {"spdk_json_conf": "other"}, filename="Ram")


def test_only_the_entry_point_is_exported(fio):
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", fio.engine], text=True)
    assert symbols.split() == ["get_ioengine"]


def test_jobs_verify_thin_volumes_side_by_side(fio, tmp_path):
    store = {"bdev_name": "File", "lvs_name": "pool", "cluster_sz": 65536}
    volume = {"lvs_name": "pool", "size_in_mib": 4, "thin_provision": True}
    fio.configure(
        file_bdev(image(tmp_path)),
        call("bdev_lvol_create_lvstore", **store),
        *(call("bdev_lvol_create", lvol_name=name, **volume) for name in "ab"),
    )
    jobs = fio.run({"filename": "pool/a"}, {"filename": "pool/b"}, **VERIFIED)
    assert [moved(job) for job in jobs] == [(4 * MIB, 4 * MIB)] * 2
