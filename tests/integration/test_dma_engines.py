"""Long copies through dmadev, on DPDK's software engine. tests/unit has its faults."""

import pytest
from keeper import configuration, crash, missing
from served import DIGESTS, KIB, MIB, noise

from basalt import RpcError
from support.nvme import commands
from support.waiting import wait_until

LONG = 128 * KIB
SCAN = {"method": "skeleton_scan_accel_module"}


@pytest.fixture
def engine(shared_daemon):
    """Returns how many bytes the engines have copied since it was last called."""
    rpc, seen = shared_daemon.rpc, [0]

    def copied():
        seen.append(total(rpc, "num_bytes"))
        return seen[-1] - seen[-2]

    rpc.skeleton_scan_accel_module()
    yield copied
    assert rpc.accel_get_opc_assignments() == {"copy": "skeleton"}
    rpc.accel_disable_module(module="skeleton")


def total(rpc, counter="executed"):
    return sum(each[counter] for each in rpc.accel_get_stats()["engines"])


def wait_for_copies(rpc):
    before = total(rpc)
    wait_until(lambda: total(rpc) > before, "an engine's copy", interval=0.005)


def test_a_ram_disk_leaves_only_long_copies_to_the_engine(target, engine):
    queue, data = target.queue(), noise(LONG)
    queue.write(1, 0, data[: 32 * KIB])
    assert engine() == 0
    queue.write(1, 1, data)
    assert engine() == LONG
    # A loan needs no copy at all.
    assert queue.read(1, 1, LONG) == data
    assert engine() == 0
    # But the engine could change it after its digest was computed.
    assert target.queue(**DIGESTS).read(1, 1, LONG) == data
    assert engine() == LONG
    queue.run(commands.copy(1, 1000, [(1, LONG // 512)]))
    assert queue.read(1, 1000, LONG) == data
    assert engine() == 2 * LONG
    queue.run(commands.write_zeroes(1, 0, 4 * LONG // 512))
    assert (engine(), total(target.rpc, "unreachable")) == (0, 0)

    stats = target.rpc.accel_get_stats()
    assert stats["operations"] == [
        {"opcode": "copy", "module_name": "skeleton", "executed": 4, "failed": 0}
        | {"num_bytes": 4 * LONG}
    ]
    assert [each["lcore"] for each in stats["engines"]] == list(target.daemon.build.cores)
    wait_until(target.daemon.is_asleep, "the reactors' sleep")


def test_copy_on_write_goes_through_the_engine(target, engine):
    rpc, data = target.rpc, noise(LONG)
    rpc.bdev_malloc_create(name="Pool", num_blocks=64 * KIB, block_size=512)
    rpc.bdev_lvol_create_lvstore(bdev_name="Pool", lvs_name="pool", cluster_sz=MIB)
    rpc.bdev_lvol_create(lvs_name="pool", lvol_name="a", size_in_mib=2, thin_provision=True)
    volume, queue = target.add_namespace("pool/a"), target.queue()
    for at in range(0, 2 * MIB, LONG):
        queue.write(volume, at // 512, data)
    rpc.bdev_lvol_snapshot(lvol_name="pool/a", snapshot_name="s")
    engine()

    # A cluster is read and then written.
    queue.write(volume, 1, bytes(512))
    assert engine() == 2 * MIB
    rpc.bdev_lvol_inflate(name="pool/a")
    assert engine() == 2 * MIB

    def content(nsid):
        return b"".join(queue.read(nsid, at // 512, LONG) for at in range(0, 2 * MIB, LONG))

    whole = data * (2 * MIB // LONG)
    assert content(volume) == whole[:512] + bytes(512) + whole[1024:]
    assert content(target.add_namespace("pool/s")) == whole


def test_verified_load_outlasts_every_change_of_engine(keeper, nvme_load):
    rpc = keeper.rpc
    rpc.bdev_malloc_create(name="Disk", num_blocks=64 * KIB, block_size=512)
    options = "-V", "-d", "-M", 50, "-o", LONG, "-c", 2, "-q", 16, "-t", 60
    load = nvme_load.start(keeper.export("Disk"), *options).ready()
    for _ in range(3):
        rpc.skeleton_scan_accel_module()
        wait_for_copies(rpc)
        rpc.accel_disable_module(module="skeleton")
    rpc.skeleton_scan_accel_module()
    wait_for_copies(rpc)
    keeper.upgrade()
    wait_for_copies(rpc)
    assert load.finish()["errors"] == 0

    nvme_load.start(
        keeper.export(rpc.bdev_malloc_create(num_blocks=64 * KIB, block_size=512)), *options
    )
    wait_for_copies(rpc)
    rpc.bdev_malloc_delete(name="Malloc0", force=True)

    crash(keeper)
    assert rpc.accel_get_opc_assignments() == {"copy": "skeleton"}
    assert SCAN in configuration(rpc)
    assert missing(rpc) == {}


def test_a_scan_that_finds_nothing_is_kept_and_leaves_the_cpu_to_copy(start_daemon, tmp_path):
    daemon = start_daemon("--no-pci", "--wait-for-rpc", "--state-dir", tmp_path / "state")
    rpc = daemon.rpc
    rpc.ioat_scan_accel_module()
    rpc.call("dsa_scan_accel_module", {"config_kernel_mode": False})
    rpc.framework_start_init()
    daemon.wait_for_log("no ioat engine is bound to vfio-pci")
    assert rpc.accel_get_opc_assignments() == {"copy": "software"}
    assert rpc.accel_get_stats() == {"operations": [], "engines": []}
    with pytest.raises(RpcError, match="not through the kernel's work queues"):
        rpc.call("dsa_scan_accel_module", {"config_kernel_mode": True})

    rpc.accel_disable_module(module="ioat")
    with pytest.raises(RpcError, match="module ioat is not enabled"):
        rpc.accel_disable_module(module="ioat")
    crash(daemon)
    rpc.framework_start_init()
    assert rpc.framework_get_config(name="accel") == [{"method": "dsa_scan_accel_module"}]
