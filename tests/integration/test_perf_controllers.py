"""basalt-perf on controllers, against the daemon."""

from collections import Counter
from contextlib import closing

import pytest
from meddler import Access, Meddler
from perf_tool import TWO_CORES, location, needs_two_cores
from served import DISK_BLOCKS, MIB, NQN

from support.config_file import call, write_config
from support.daemon import free_port
from support.waiting import wait_until

SPARE_BLOCK = DISK_BLOCKS - 8


@pytest.fixture
def direct(target):
    return location(target.export.port, NQN)


@pytest.fixture
def proxy(target):
    with closing(Meddler(target.address)) as server:
        server.location = location(server.address[1], NQN)
        yield server


def blocks_of(proxy):
    blocks = [access.block for access in proxy.accesses]
    proxy.accesses.clear()
    return blocks


def chi_squared(counts, weights):
    scale = counts.total() / sum(weights)
    return sum((counts[i] - scale * w) ** 2 / (scale * w) for i, w in enumerate(weights))


def test_the_target_counts_what_the_report_says(perf, target, direct):
    total = perf.succeed("-w randrw -M 30 -o 16k -q 200 -P 2 -t 0.1 -r", direct).report["total"]
    counters = target.counters()
    assert counters["num_read_ops"] == total["reads"]["ios"] > 0
    assert counters["num_write_ops"] == total["writes"]["ios"] > 0
    assert counters["bytes_written"] == 16384 * total["writes"]["ios"]


@pytest.mark.parametrize("workload", ["unmap", "write_zeroes"])
def test_zeroing_reaches_the_namespace(perf, target, direct, workload):
    queue = target.queue()
    queue.write(1, 0, b"x" * 8192)
    perf.succeed(f"-w {workload} -o 1k -d 3 --offset 512 -r", direct)
    assert queue.read(1, 0, 8192) == b"x" * 512 + bytes(3072) + b"x" * 4608


def test_flushes_reach_the_namespace(perf, target):
    place = location(target.export.port, NQN, f"ns:{target.add_faulty()}")
    target.inject("flush", "failure", num=2)
    outcome = perf.fail("-w flush -q 1 -d 5 -Q 1 -r", place)
    assert "a flush failed" in outcome.errors
    assert (outcome.report["total"]["ios"], outcome.report["total"]["io_failed"]) == (3, 2)


@pytest.mark.parametrize("flags", ["-o 512 -H -I", "-o 2M -q 2"], ids=["digests", "split"])
def test_verify_passes(perf, target, direct, flags):
    report = perf.succeed(f"-w verify -d 150% {flags} -r", direct).report
    assert report["total"]["status"] == "finished"
    assert target.counters()["bytes_written"] == 12 * MIB


def test_discovery_finds_every_subsystem_and_ns_chooses_one(perf, shared_daemon, target):
    port, other = target.export.port, "nqn.2026-01.org.example:other"
    target.add_null()
    target.rpc.bdev_null_create(name="Null1", num_blocks=64, block_size=4096)
    shared_daemon.export("Null1", nqn=other, port=port)

    def names(*arguments):
        return sorted(job["job"] for job in perf.succeed("-d 10", *arguments).report["results"])

    first, second, third = (
        f"{nqn} at 127.0.0.1:{port} ns {nsid}" for nqn, nsid in [(NQN, 1), (NQN, 2), (other, 1)]
    )
    assert names("-r", location(port)) == [first, second, third]
    assert names("-r", location(port, NQN, "ns:2"), "-r", location(port, other)) == [second, third]
    assert "has no namespace 3" in perf.fail("-r", location(port, NQN, "ns:3")).errors


@needs_two_cores
def test_two_paths_to_a_namespace_do_not_verify_over_each_other(perf, target, direct):
    second = location(target.listen()[1], NQN)
    report = perf.succeed(f"-w verify -d 200% -C -m {TWO_CORES} -r", direct, "-r", second).report
    assert len(report["results"]) == 4
    assert target.counters()["bytes_written"] == 16 * MIB


def test_sequential_io_wraps_within_its_range(perf, proxy):
    perf.succeed("-w read -q 2 -o 1k --offset 4k --length 3584 -d 7 -r", proxy.location)
    assert blocks_of(proxy) == [8, 10, 12, 8, 10, 12, 8]


@pytest.mark.parametrize("theta", [0, 0.7, 1, 1.5])
def test_random_offsets_follow_their_distribution(perf, proxy, theta):
    perf.succeed(f"-o 512 --length 25k -d 5000 -F {theta} --seed 1 -r", proxy.location)
    counts = Counter(blocks_of(proxy))
    assert max(counts) < 50
    # The mean is 49, and the deviation 10.
    assert 20 < chi_squared(counts, [(rank + 1) ** -theta for rank in range(50)]) < 90


def test_only_a_seed_repeats_a_run(perf, proxy):
    seed = perf.succeed("-q 1 -d 20 -r", proxy.location).report["seed"]
    first = blocks_of(proxy)
    perf.succeed(f"-q 1 -d 20 --seed {seed} -r", proxy.location)
    assert blocks_of(proxy) == first
    perf.succeed("-q 1 -d 20 -r", proxy.location)
    assert blocks_of(proxy) != first


def test_verify_covers_its_range_and_reads_each_write_early_and_late(perf, proxy):
    perf.succeed("-w verify -q 3 -o 512 --length 16k -d 600 -r", proxy.location)
    assert {access.block for access in proxy.accesses} == set(range(32))
    for block in range(32):
        writes = [access.writes for access in proxy.accesses if access.block == block]
        assert writes == [True, False, False] * (len(writes) // 3)


def test_verify_finds_a_lost_write(perf, proxy):
    def lose_the_third(access):
        lost = access == Access(True, 16) and proxy.accesses.count(access) == 3
        return SPARE_BLOCK if lost else access.block

    proxy.redirect = lose_the_third
    errors = perf.fail("-w verify -q 2 --length 64k -d 400% -r", proxy.location).errors
    assert "byte 8192 is stale: it holds write 2 to that place, not write 3" in errors


def test_verify_is_not_deceived_by_an_earlier_run(perf, proxy):
    flags = "-w verify -q 1 --length 64k -d 100% --seed 1 -r"
    perf.succeed(flags, proxy.location)
    proxy.redirect = lambda access: SPARE_BLOCK if access.writes else access.block
    assert "is stale: it holds what another run wrote" in perf.fail(flags, proxy.location).errors


def test_verify_finds_two_addresses_for_one_place_within_a_single_pass(perf, proxy):
    # Reading back at once cannot tell, since the read goes astray as the write did.
    proxy.redirect = lambda access: 8 if access.block == 72 else access.block
    errors = perf.fail("-w verify -q 1 --length 64k -d 100% -r", proxy.location).errors
    assert (
        "byte 4096 is misplaced: it holds what was written at byte 36864" in errors
        or "byte 36864 is misplaced: it holds what was written at byte 4096" in errors
    )


def test_a_failed_command_is_explained(perf, proxy):
    proxy.redirect = lambda access: DISK_BLOCKS
    errors = perf.fail("-w read -q 1 -r", proxy.location).errors
    assert "a read of 4096 bytes at byte 0 failed: " in errors
    assert "0x080" in errors


def test_a_target_that_is_not_there_is_an_error(perf):
    assert "refused" in perf.fail("-r", location(free_port(), NQN)).errors


@pytest.mark.parametrize("flags", ["", "-f"])
def test_a_target_that_dies_ends_the_run_with_a_report(perf, daemon, serve, flags):
    target = serve(daemon)
    with perf.running(f"{flags} --give-up 0.2 -r", location(target.export.port, NQN)) as process:
        target.wait_for_load()
        daemon.kill()
        outcome = perf.outcome(process)
    assert (outcome.status, outcome.report["total"]["status"]) == (1, "failed")
    assert "the controller's last fault: " in outcome.errors


def test_each_job_opens_its_queues_and_closes_them(perf, target, direct):
    with perf.running("-P 3 -r", direct) as process:
        assert len(target.call("get_qpairs")) == 4
        process.terminate()
        assert perf.outcome(process).status == 0
    wait_until(lambda: not target.call("get_controllers"), "the controller to go")


def test_a_bdev_that_is_removed_under_verify_fails_the_run(perf, target, tmp_path):
    attach = call("bdev_nvme_attach_controller", name="Nvme0", subnqn=NQN, **target.export.address)
    with perf.running("-w verify --json", write_config(tmp_path, attach)) as process:
        target.wait_for_load()
        target.call("remove_ns", nsid=1)
        outcome = perf.outcome(process)
    assert (outcome.status, outcome.report["total"]["status"]) == (1, "failed")
    assert outcome.report["results"][0]["job"] == "Nvme0n1"
    assert "verification failed" not in outcome.errors
