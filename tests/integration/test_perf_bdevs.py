"""basalt-perf on bdevs and files: its flags, workloads, reports and ways of ending."""

import os
import re
import signal
import zlib

import pytest
from perf_tool import CORES, TWO_CORES, needs_two_cores
from served import AN_HOUR_US, KIB, MIB, latencies, noise

from support.config_file import call, write_config
from support.storage import image

pytestmark = pytest.mark.both_builds


@pytest.fixture
def config(tmp_path):
    return lambda *calls: write_config(tmp_path, *calls)


def ram(name="Ram0"):
    return call("bdev_malloc_create", name=name, num_blocks=256, block_size=4096)


def delayed(read_us, write_us, base="Ram0"):
    params = latencies(read_us, write_us)
    return ram(base), call("bdev_delay_create", name="Slow0", base_bdev_name=base, **params)


def faulty(io_type, error_type, **params):
    fault = {"name": "EE_Ram0", "io_type": io_type, "error_type": error_type, **params}
    create = call("bdev_error_create", base_name="Ram0")
    return ram(), create, call("bdev_error_inject_error", **fault)


def places(report):
    return [(job["job"], job["core"]) for job in report["results"]]


@pytest.mark.parametrize("engine", ["", "-R"], ids=["aio", "uring"])
def test_a_file_is_written_only_in_its_range_with_data_that_does_not_compress(
    perf, storage, engine
):
    path = image(storage.folder(), 4 * MIB)
    report = perf.succeed(f"-w write -o 64k -d 100% --offset 1M --length 2M {engine}", path).report
    data = path.read_bytes()
    assert report["total"]["ios"] == 32
    assert data[:MIB] == data[3 * MIB :] == bytes(MIB)
    assert len(zlib.compress(data[MIB : 3 * MIB])) > 1.8 * MIB


@pytest.mark.parametrize(
    ("workload", "zeroed"), [("unmap", 8), ("write_zeroes", 8), ("flush", 0), ("read", 0)]
)
def test_what_a_workload_leaves_in_a_file(perf, storage, workload, zeroed):
    before = noise(MIB)
    path = image(storage.folder(), MIB, data=before)
    assert perf.succeed(f"-w {workload} -o 8k -d 8", path).report["total"]["ios"] == 8
    assert path.read_bytes() == bytes(zeroed * 8 * KIB) + before[zeroed * 8 * KIB :]


def test_the_figures_agree_with_each_other_and_with_a_known_latency(perf, config):
    path = config(*delayed(read_us=200, write_us=3000))
    report = perf.succeed("-w randrw -M 70 -o 8192 -q 64 -d 4000 -LL --seed 1 --json", path).report
    (job,), total = report["results"], report["total"]
    assert (job["job"], job["status"], job["queue_depth"]) == ("Slow0", "finished", 64)
    assert total["ios"] == total["reads"]["ios"] + total["writes"]["ios"] == 4000
    assert total["reads"]["ios"] == pytest.approx(2800, abs=120)
    assert total["iops"] * total["runtime"] == pytest.approx(4000)
    assert total["mibps"] == pytest.approx(total["iops"] * 8192 / MIB)
    assert sum(bucket["ios"] for bucket in total["histogram"]) == 4000
    assert total["reads"]["min_latency_us"] >= 199
    assert total["writes"]["min_latency_us"] >= 2999
    ladder = [total["min_latency_us"], *total["percentiles_us"].values(), total["max_latency_us"]]
    assert ladder == sorted(ladder)
    # Little's law: this is the mean number in flight.
    assert 1 < total["iops"] * total["avg_latency_us"] / 1e6 <= 64


def test_the_text_report_has_the_table_the_percentiles_and_the_histogram(perf, config):
    output = perf.succeed("--output-format text -w rw -d 500 -ll -c", config(ram())).output
    assert output.startswith("rw with 50% reads, 4096 bytes, depth 32, 1 job")
    table, percentiles, histogram = (part.splitlines() for part in output.split("\n\n")[1:])
    assert [line.split()[0] for line in table] == ["Device", "Ram0", "Total", "reads", "writes"]
    assert percentiles[-1].split()[0] == "99.9999"
    assert sum(int(line.split()[1]) for line in histogram[1:]) == 500


def test_a_warm_up_is_shown_and_not_counted(perf, config):
    # At depth 1 the warm-up has time for 40 I/Os.
    path = config(*delayed(read_us=10_000, write_us=0))
    outcome = perf.succeed("-q 1 -a 0.4 -t 0.05 -S 0.01 --json", path)
    total = outcome.report["total"]
    assert re.search(r"warming up [\d.]+ s: \d+ IOPS, [\d.]+ MiB/s, mean latency", outcome.errors)
    assert total["runtime"] >= 0.05
    assert 1 <= total["ios"] <= total["runtime"] / 0.01 + 1


@needs_two_cores
@pytest.mark.parametrize(
    ("flags", "pairs"),
    [
        ("", [("A", 0), ("B", 1), ("C", 0)]),
        ("-T C", [("C", 0), ("C", 1)]),
        ("-T C -T A -C", [("C", 0), ("C", 1), ("A", 0), ("A", 1)]),
    ],
)
def test_devices_are_paired_with_cores(perf, config, flags, pairs):
    path = config(ram("A"), ram("B"), ram("C"))
    report = perf.succeed(f"-w verify -q 4 -d 1000 {flags} -c {TWO_CORES} -c", path).report
    assert places(report) == [(name, CORES[index]) for name, index in pairs]
    assert [int(job["core_mask"], 16) for job in report["results"]] == [
        1 << core for _, core in places(report)
    ]
    assert report["total"]["writes"]["ios"] == 1000 * len(pairs)


def test_verify_passes_on_a_file_and_reads_each_write_twice(perf, storage):
    total = perf.succeed("-w verify -o 12k -d 250%", image(storage.folder(), MIB)).report["total"]
    assert (total["writes"]["ios"], total["reads"]["ios"]) == (213, 426)


def test_verify_covers_every_block_though_some_ios_are_slow(perf, config, storage):
    path = image(storage.folder(), 4 * MIB)
    disk = call("bdev_aio_create", name="File0", filename=str(path), block_size=4096)
    delays = latencies(10, 10) | {"p99_read_latency": 50_000, "p99_write_latency": 50_000}
    uneven = call("bdev_delay_create", name="Slow0", base_bdev_name="File0", **delays)
    total = perf.succeed("-w verify -d 100% --json", config(disk, uneven)).report["total"]
    data = path.read_bytes()
    assert total["writes"]["ios"] == 1024
    assert [at for at in range(0, len(data), 4096) if not any(data[at : at + 4096])] == []


@pytest.mark.parametrize("io_type", ["read", "write"])
def test_verify_finds_one_flipped_bit(perf, config, io_type):
    path = config(*faulty(io_type, "corrupt_data", corrupt_offset=3000, corrupt_value=4))
    errors = perf.fail("-w verify -q 1 -d 10 --json", path).errors
    assert "the sector at byte 2560 is wrong in 1 of its 512 bytes: byte 3000 is" in errors


def test_verify_fails_on_a_device_that_keeps_nothing(perf, config):
    path = config(call("bdev_null_create", name="Null0", num_blocks=256, block_size=512))
    assert "is all zeroes" in perf.fail("-w verify --json", path).errors


def test_the_first_failure_ends_every_job_and_is_explained(perf, config):
    path = config(ram("Sound0"), *faulty("write", "nvme_failure", nvme_sct=2, nvme_sc=0x80))
    outcome = perf.fail("-w write -t 1000 --offset 8k --json", path)
    assert re.search(
        r"EE_Ram0, on core \d+: a write of 4096 bytes at byte 8192 failed: .*0x280", outcome.errors
    )
    assert [job["status"] for job in outcome.report["results"]] == ["terminated", "failed"]
    assert outcome.report["results"][1]["error"] in outcome.errors


def test_failures_can_be_counted_and_still_fail_the_run(perf, config):
    slow = delayed(read_us=1000, write_us=0, base="Ram1")
    path = config(*faulty("read", "failure", num=7), *slow)
    results = perf.fail("-f -q 1 -d 100 --json", path).report["results"]
    assert [(job["ios"], job["io_failed"], job["status"]) for job in results] == [
        (93, 7, "failed"),
        (100, 0, "finished"),
    ]


def test_an_io_that_never_ends_fails_the_run(perf, config):
    outcome = perf.fail("-d 100 --timeout 0.3 --json", config(*faulty("read", "pending")))
    assert "no I/O has ended for 0.3 s, with 1 in flight" in outcome.errors
    assert (outcome.report["total"]["ios"], outcome.report["total"]["io_failed"]) == (99, 1)


@pytest.mark.parametrize(
    ("stop", "latency_us"),
    [(signal.SIGINT, 0), (signal.SIGTERM, AN_HOUR_US)],
    ids=["busy", "stuck"],
)
def test_a_signal_ends_the_run_with_a_report(perf, config, stop, latency_us):
    with perf.running("--json", config(*delayed(latency_us, 0))) as process:
        process.send_signal(stop)
        outcome = perf.outcome(process)
    assert (outcome.status, outcome.report["total"]["status"]) == (0, "terminated")
    assert (outcome.report["total"]["ios"] > 0) == (latency_us == 0)


def test_a_report_that_cannot_be_written_is_a_failure(perf, config):
    with open("/dev/full", "w") as full:
        outcome = perf.run("-d 1 --json", config(ram()), stdout=full)
    assert outcome.status == 1
    assert "cannot write the report: No space left on device" in outcome.errors


def test_names_stay_text(perf, tmp_path):
    name = 'a"%n\x1b[2J\n'
    path = image(tmp_path, MIB, name)
    assert places(perf.succeed("-d 1", path).report)[0][0] == str(path)
    path = path.rename(tmp_path / os.fsdecode(b"\xff\x1b"))
    assert places(perf.succeed("-d 1", path).report)[0][0].endswith(r"\377\033")
    assert r"\377\033" in perf.succeed("-d 1 --output-format text", path).output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o 512", "Ram0: -o 512 is not a multiple of its blocks of 4096 bytes"),
        ("--offset 1k", "--offset 1024 is not a multiple"),
        ("--offset 512k --length 1M", "pass its end, at byte 1048576"),
        ("-o 1M --offset 4k", "-o 1048576 is more than the 1044480 bytes to be used"),
        ("-o 2M", "more than the 1048576 bytes that Ram0 takes at once"),
        ("-w verify -q 257", "each of 257 I/Os at once, and there are 256"),
        ("-T Rum0", 'did you mean "Ram0"?'),
        ("/nowhere/disk.img", "/nowhere/disk.img"),
    ],
)
def test_a_run_that_the_device_cannot_take_is_refused(perf, config, flags, message):
    outcome = perf.fail(f"{flags} --json", config(ram()))
    assert message in outcome.errors
    assert outcome.output == ""


def test_a_read_only_bdev_is_not_written(perf, config, tmp_path):
    path = str(image(tmp_path, MIB))
    bdev = call("bdev_aio_create", name="Disk0", filename=path, readonly=True)
    assert "Disk0 is read-only" in perf.fail("-w randrw --json", config(bdev)).errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-w randraed x", 'did you mean "randread"?'),
        ("-w verify", "verify destroys data, so name its devices"),
        ("-q 0 x", "-q takes a whole number from 1 to 65536"),
        ("-q -1 x", "-q takes a whole number"),
        ("-o 4x x", "-o takes a size"),
        ("-o 18014398509481988k x", "-o takes a size"),
        ("-t nan x", "-t takes a number"),
        ("-M 101 x", "-M takes a whole number from 0 to 100"),
        ("-d 5%% x", "-d takes a count"),
        ("-d 5 -a 1 x", "cannot go with a warm-up"),
        ("-w verify -f x", "-f cannot go with verify"),
        ("-w read -F 1.2 x", "-F needs randread"),
        ("-H x", "-H is for the controllers that -r names"),
        ("-T Ram0 x", "give one with --json"),
        ("-c a.json --json b.json", "a second configuration"),
        ("-r colour:red", "colour"),
    ],
)
def test_a_mistake_in_the_flags_is_explained(perf, flags, message):
    outcome = perf.run(flags)
    assert outcome.status == 2
    assert message in outcome.errors
